/* call.h: takes one message from a client through the gates, and its reply into history. Knows
 * nothing of the transport, which keeps the bytes and sends them on when it is told that it may. */
#pragma once

#include "mcp/asked.h"
#include "mcp/listing.h"
#include "policy/channel_client.h"

/* Set the first three, and zero the rest. It must outlive its calls. */
struct mcp_server {
    struct channel_client *channel;
    const char *name;
    bool remote; /* It is reached over HTTP, where `initialize` is decided too. */
    struct listings listings;
    struct asked asked; /* The transport notes each request of the server's here. */
};

void mcp_server_free(struct mcp_server *s);

/* Records that a client's message was refused for its form. */
void mcp_server_note_refusal(struct mcp_server *s);

struct mcp_call;

enum mcp_state {
    MCP_DECIDING,  /* May wait for a limit, or for the operator. Let later messages pass it. */
    MCP_DENIED,    /* Tell the client mcp_call_text, if the message was a request. */
    MCP_PERMITTED, /* Send it. */
    MCP_SETTLING,
    MCP_SETTLED,  /* Give the client the server's reply. */
    MCP_REPLACED, /* Give it mcp_call_text instead, which is a whole frame. */
};

struct mcp_setting {
    struct slice session;   /* As for asked.h. */
    const uint32_t *permit; /* Of the HTTP request that carries it, or null. */

    /* Called from channel_client_receive whenever the state changes there. May end the call. */
    void (*changed)(void *context);
    void *context;
};

/* Borrows nothing from the frame. The state may already be MCP_DENIED or MCP_PERMITTED. */
MUST_USE struct mcp_call *mcp_call_start(struct mcp_server *s, const struct frame *f,
                                         struct mcp_setting setting);

enum mcp_state mcp_call_state(const struct mcp_call *c);
const char *mcp_call_text(const struct mcp_call *c);
const char *mcp_call_method(const struct mcp_call *c); /* As it was decided. */
bool mcp_call_met_tool_gate(const struct mcp_call *c); /* Which of the two gates denied it. */

/* Once it is permitted: whether its reply must go through mcp_call_settle. */
bool mcp_call_needs_reply(const struct mcp_call *c);

/* Call once. Keeps what it needs of the reply. The state may change at once. */
void mcp_call_settle(struct mcp_call *c, const struct frame *reply);

/* Its client has gone, so it is denied rather than held for the operator. */
void mcp_call_withdraw(struct mcp_call *c);

/* At any time; takes null. A permitted call that has no reply is reported: as having failed unless
 * it was `sent`, and otherwise as lost. */
void mcp_call_end(struct mcp_call *c, bool sent);

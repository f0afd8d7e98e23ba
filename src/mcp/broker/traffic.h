/* traffic.h: the messages between one client and one server, from the line that brings each to the
 * outlet that takes it. Reads, writes and waits for nothing. */
#pragma once

#include "mcp/broker/lines.h"
#include "mcp/call.h"

#include <sys/queue.h>

enum {
    BACKLOG_MAX = 1 << 20, /* Past this, the peer that fills an outlet is not read. */
    REPLY_WAIT_MS = 30000, /* For initialize and tools/list. */
};

struct message;
TAILQ_HEAD(messages, message);

struct traffic {
    struct mcp_server server;
    const char *log;
    struct outlet to_client, to_server;
    bool (*is_disturbed)(const struct traffic *t); /* The client has told the server to end. */
    const char *ended;        /* Once the server has gone: completes "MCP server NAME ...". */
    size_t requests, replies; /* How many have come. */

    /* The rest is the module's own. */
    struct messages waiting;    /* From the client, for the monitor. */
    struct messages sent;       /* Requests that the server has yet to answer. */
    struct messages deliveries; /* For the client, in order, behind one that is being recorded. */
    void *ids;                  /* A tree of the requests whose ids are taken. */
    size_t id_count, waiting_count, waiting_bytes, delivery_bytes, timed_count;
    size_t error_bytes; /* Made here, since the client last kept up. */
};

/* Set the first five members beforehand. */
void traffic_begin(struct traffic *t);

/* Each deals with the inlet's line. The second is false if it was no message, and then `fault`
 * says why, and the line is still there. */
void traffic_from_client(struct traffic *t, struct inlet *in);
bool traffic_from_server(struct traffic *t, struct inlet *in, struct frame_fault *fault);

/* Whether there is room for more of what each sends. */
bool traffic_hears_client(struct traffic *t);
bool traffic_hears_server(const struct traffic *t);

/* Call at least once a second while `timed_count` is not 0. */
void traffic_expire(struct traffic *t, int64_t now_ms);

/* Fails every open request, and each later one. */
void traffic_end(struct traffic *t, const char *how);

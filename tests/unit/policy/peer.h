/* peer.h: clients and their server, over the fixture's policy, in one thread. */
#pragma once

#include "fixture.h"
#include "policy/channel_client.h"
#include "policy/channel_server.h"

/* One call, and its answer once that has come. Lasts until the test ends. */
struct heard {
    bool answered;
    struct channel_answer answer;
    const char *text;
};

struct link {
    int sockets[2]; /* The client's, then the server's. */
    struct channel_client *client;
    struct channel_peer *served;
    struct link *next;
};

struct peer {
    struct arena arena;
    struct channel_server *server;
    struct link *gateway, *links; /* The peer_ calls use the first. */
    struct buf noticed;           /* What the `notice` hook was given, a line each. */
    struct buf told;              /* What the `denied` hook was given, a line each. */
    void (*deciding)(void);       /* Run by that hook, if set. */
};

extern struct peer peer;

void peer_start(const char *policy_text); /* Stops the run before, if any. */
void peer_serve(void);                    /* For a run that the fixture has started. */
void peer_stop(void);                     /* Ends the run too. */
int peer_tear_down(void **state);
#define PEER_CASE(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, peer_tear_down)

struct heard *peer_queue(struct channel_call call); /* Sends nothing yet. */
void peer_pump(void);                               /* Until neither side has more to say. */
void peer_pass(int seconds);                        /* Moves the clocks, ticks and pumps. */

/* These pump. */
struct heard *peer_call(struct channel_call call);
struct heard *ask(struct request r);
struct heard *recheck(const struct heard *permitted);
void finish(const struct heard *permitted, int status); /* Reports; the permit is kept. */

struct channel_call ask_call(struct request r);
struct channel_call report_call(const struct heard *permitted, int status);

/* The server's complaint about a call that must break the protocol. */
const char *peer_break(struct channel_call call);

/* More channels to the same server. Stopping the run closes them. */
struct link *link_open(const struct mcp_config *brokered);
void link_close(struct link *l);
struct heard *link_queue(struct link *l, struct channel_call call);
struct heard *link_call(struct link *l, struct channel_call call);
const char *link_break(struct link *l, struct channel_call call);

#define assert_permitted(heard) assert_true((heard)->answer.yes)
#define assert_waiting(heard) assert_false((heard)->answered)
void assert_denied(const struct heard *heard, const char *part);

#define FORBID_HTTP(id) \
    "@id(\"" id "\") forbid (principal, action == Box::Action::\"http:request\", resource)\n"
#define HTTP_EVENT "Box::Action::\"http:request\"::"

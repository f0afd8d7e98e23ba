/* channel.h: the messages between a confined process and the monitor, one to a SOCK_SEQPACKET
 * packet. Performs no I/O. Every call gets exactly one answer, in any order.
 *
 * A client keeps at most CHANNEL_WINDOW calls unanswered. That many answers fit in the socket, so
 * the monitor never waits to send one. */
#pragma once

#include "base/buf.h"
#include "policy/request.h"

enum {
    CHANNEL_WINDOW = 16,
    CHANNEL_PERMITS_MAX = 4096,
    CHANNEL_METHOD_MAX = 32,
    CHANNEL_PATH_MAX = 16384,
    CHANNEL_TEXT_MAX = 4096,
    CHANNEL_MESSAGE_MAX = CHANNEL_PATH_MAX + 1024,
};

/* The fixed checks that a client can cite. The words for each are the monitor's own. */
enum refusal {
    REFUSAL_LOOPBACK,
    REFUSAL_LINK_LOCAL,
    REFUSAL_NOT_UNICAST,
    REFUSAL_AUTHORITY,
    REFUSAL_PLACEHOLDER,
    REFUSAL_PLAINTEXT,
    REFUSAL_COMPRESSED,
    REFUSALS
};

enum call_kind { CALL_ASK, CALL_REFUSE, CALL_REPORT, CALL_KINDS };

struct channel_call {
    enum call_kind kind;
    struct request request; /* CALL_ASK, CALL_REFUSE: net:connect or http:request. */
    enum refusal refusal;   /* CALL_REFUSE */
    uint32_t permit;        /* CALL_REPORT */
    struct outcome outcome; /* CALL_REPORT */
};

struct channel_answer {
    bool yes;          /* The request is permitted, or the outcome is recorded. */
    uint32_t permit;   /* Names a permitted request in its report. */
    struct slice text; /* The denial text. */
};

/* A message is an id below CHANNEL_WINDOW, as one byte, and then what these append. */
void channel_put_call(struct buf *out, const struct channel_call *call);
void channel_put_answer(struct buf *out, const struct channel_answer *answer);

/* These refuse whatever is out of range or not canonical. *out borrows from the message. */
MUST_USE bool channel_get_call(struct slice message, uint8_t *id, struct channel_call *out);
MUST_USE bool channel_get_answer(struct slice message, uint8_t *id, struct channel_answer *out);

/* A token with no lower-case letter: some servers would take "post" for the "POST" of a rule. */
bool channel_method_is_valid(struct slice method);

/* channel.h: the messages between a confined process and the monitor. Performs no I/O.
 *
 * The socket is SOCK_SEQPACKET. The monitor's first packet is one byte, and encloses a file that
 * holds the epoch. Every other packet is one or more whole messages. Every call gets exactly one
 * answer, in any order, under the id that the client chose. The monitor reads no more calls while
 * its answers do not fit in the socket, so a client must read even when it cannot write. */
#pragma once

#include "base/arena.h"
#include "base/wire.h"
#include "policy/catalogue.h"
#include "policy/request.h"

enum {
    CHANNEL_PERMITS_MAX = 16384, /* Unreported or kept. An ask past this is denied. */
    CHANNEL_METHOD_MAX = 32,
    CHANNEL_PATH_MAX = 16384,
    CHANNEL_TEXT_MAX = 4096,
    CHANNEL_PACKET_MAX = 64 << 10,
    CHANNEL_PART_MAX = CHANNEL_PACKET_MAX - 16,
    CHANNEL_CALL_MAX = 20 << 20, /* The longest catalogue fits. */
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
    REFUSAL_ORIGIN,     /* The binding's `only` leaves this sandbox out. */
    REFUSAL_UNSIGNABLE, /* The request cannot be signed for AWS. */
    REFUSAL_FIELD,      /* A field is missing, repeated or ill-typed. */
    REFUSAL_PROTOCOL,   /* Of a net:connect: it carries neither TLS nor HTTP, and is no passthrough.
                         */
    REFUSAL_FRAME,      /* Of an mcp:call, whose method is then empty: the message is malformed. */
    REFUSALS
};

enum call_kind {
    CALL_ASK, /* The answer may be held back, to keep a limit exact or for the operator. */
    CALL_REFUSE,
    CALL_REPORT,
    CALL_RECHECK,   /* Whether each of `relies_on` still holds. Adds nothing to history. */
    CALL_RELEASE,   /* Gives up a kept permit, after its report. */
    CALL_CATALOGUE, /* Answered with `hidden`; or, if it is not accepted, with why. */
    CALL_WITHDRAW,  /* The client of an unanswered ask has gone, so the operator need not answer. */
    CALL_KINDS
};

enum { CHANNEL_RELIES_MAX = 3 };

struct channel_call {
    enum call_kind kind;
    struct request request; /* CALL_ASK, CALL_REFUSE: net:connect, http:request or mcp:call. */
    enum refusal refusal;   /* CALL_REFUSE */
    uint32_t permit;        /* CALL_REPORT, CALL_RELEASE */
    struct outcome outcome; /* CALL_REPORT */
    uint32_t ask;           /* CALL_WITHDRAW: its id. */

    struct catalogue catalogue; /* CALL_CATALOGUE */

    /* CALL_REPORT: the permit stays, so that it can be relied on, until CALL_RELEASE. */
    bool keep;

    /* CALL_ASK, CALL_RECHECK: permits, unreported or kept, under which this would go ahead. The
     * monitor decides again each one that was last found to hold in an earlier epoch. A net:connect
     * that relies on one is a dial, even without an address. An mcp:call relies on the HTTP
     * request that carries it, and never waits for that. */
    uint32_t relies_on[CHANNEL_RELIES_MAX];
    size_t relies_count;
};

struct channel_answer {
    bool yes;   /* Permitted, recorded or still holding. */
    bool stale; /* Not so, because one of `relies_on` no longer holds. Nothing was asked. */
    uint32_t
        permit; /* Names a permitted request in later calls. An mcp:call with no item has none. */
    bool by_tool_gate;   /* A tools/call was denied by its own action, and not by mcp:call. */
    struct slice hidden; /* A bit for each tool of a catalogue. */
    uint64_t epoch;      /* CALL_ASK, CALL_RECHECK: the one in which the answer was true. */
    struct slice text;   /* The denial text. */
};

/* Whether the tool is forbidden whatever its arguments and history. */
static inline bool channel_hides(const struct channel_answer *answer, size_t tool) {
    return tool / 8 < answer->hidden.len && (answer->hidden.ptr[tool / 8] >> tool % 8 & 1);
}

/* Each appends one message. */
void channel_put_call(struct buf *out, uint32_t id, const struct channel_call *call);
void channel_put_answer(struct buf *out, uint32_t id, const struct channel_answer *answer);

/* A call that is longer than a packet goes as a run of these messages. channel_get_part takes
 * nothing, and is false, unless one comes next. */
void channel_put_part(struct buf *out, struct slice part, bool last);
MUST_USE bool channel_get_part(struct wire *in, struct slice *part, bool *last);

struct channel_received {
    uint32_t id;
    struct channel_call call;
    struct request_field fields[FIELDS_MAX]; /* The call's. Their names are not checked. */
};

/* These take one message from the front of a packet, and refuse whatever is out of range or not
 * canonical. *out borrows from the packet, and from `a`. */
MUST_USE bool channel_get_call(struct wire *in, struct arena *a, struct channel_received *out);
MUST_USE bool channel_get_answer(struct wire *in, uint32_t *id, struct channel_answer *out);

/* A token with no lower-case letter: some servers would take "post" for the "POST" of a rule. */
bool channel_method_is_valid(struct slice method);

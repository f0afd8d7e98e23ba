/* frame.h: one JSON-RPC message of MCP. Performs no I/O. Both peers are hostile.
 *
 * A frame that passes goes on as the bytes that came, so whatever a server could read in another
 * way is refused. No fault quotes the input. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "policy/request.h"

#include <jansson.h>

enum {
    FRAME_MAX = 32 << 20,
    FRAME_VALUES_MAX = 1 << 20,
    FRAME_ID_MAX = 256, /* As JSON text. */
};

enum { RPC_PARSE_ERROR = -32700, RPC_INVALID = -32600, RPC_INTERNAL = -32603, RPC_DENIED = -32001 };

enum frame_kind { FRAME_REQUEST, FRAME_NOTIFICATION, FRAME_REPLY };
enum frame_source { FROM_CLIENT, FROM_SERVER };

/* Zeroed memory may be freed. */
struct frame {
    json_t *root;
    enum frame_kind kind;
    char id[FRAME_ID_MAX + 1]; /* As canonical JSON text. Empty if it has none. */
    const char *method;        /* Null for a reply. */
    json_t *params;            /* An object, or null. */
    const char *item;          /* From a client: the tool, prompt or URI that it names, or null. */
};

struct frame_fault {
    int code;
    struct err why; /* Completes "the message ...". */
};

/* In a client's text, line breaks become spaces and half a surrogate pair becomes U+FFFD, in place.
 * If it reads a resource, it is written anew where the URI is not canonical.
 * After a fault, skim.h can tell whom to answer. */
MUST_USE bool frame_parse(struct buf *text, enum frame_source from, struct frame *out,
                          struct frame_fault *fault);
void frame_free(struct frame *f); /* Fits SCOPED. */

/* Of a notifications/cancelled: the id that it names, as `id` has it. */
MUST_USE bool frame_cancels(const struct frame *f, char id[static FRAME_ID_MAX + 1]);

/* Appends an error reply, with no line break. An empty id is given as null. */
void frame_add_error(struct buf *out, const char *id, int code, const char *message);

/* Leaves `id` empty, and is false, if the value cannot be an id. */
bool frame_spell_id(const json_t *value, char id[static FRAME_ID_MAX + 1]);

/* Null unless it is a string with no NUL, of at most `most` bytes. */
const char *frame_text_of(const json_t *value, size_t most);

void frame_add_json(struct buf *out, const json_t *value, size_t flags);

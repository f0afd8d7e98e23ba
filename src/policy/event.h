/* event.h: requests and outcomes, spelt as rules see them. */
#pragma once

#include "base/arena.h"
#include "config/config.h"
#include "dogwood/value.h"
#include "policy/request.h"

#define EVENT_REQUEST SLICE("request")
#define EVENT_RESPONSE SLICE("response")
#define EVENT_ERROR SLICE("error")

/* A tools/call that reaches the second gate is also an event of the tool's own action, which comes
 * straight after its mcp:call, with the same kind, number and output. */
struct tool_part {
    struct slice type;         /* As "files::Action". Empty if there is no such event. */
    struct dw_value arguments; /* What history keeps of them. */
};

struct event {
    struct slice action; /* The bare id, such as "fs:read". */
    struct slice kind;
    uint64_t request;              /* The journal's number for the ::request; `requestId`. */
    struct dw_value input, output; /* Records. `output` may be null. */
    bool unsure;                   /* It may not have happened, and `output` is nominal. */
    struct tool_part tool;
};

struct slice event_action_id(enum action action);

/* The result lives in `a`, and borrows nothing from `r`. Its `request` is left 0. */
struct event event_of_request(struct arena *a, const struct request *r, const struct config *c);

/* What follows `asked`, from which the result borrows. Not for OUTCOME_NONE. */
struct event event_of_outcome(struct arena *a, const struct event *asked, struct outcome outcome);

/* `past` without the members of `input.fields` that are no longer declared with the same type. */
struct event event_with_declared_fields(struct arena *a, const struct event *past,
                                        const struct gateway_config *gateway);

/* What the event is about, for people: a path, a program, "host:port", "host:port/path",
 * "server/item" or an obligation's id. The bytes are hostile. */
struct slice event_subject(struct arena *a, const struct event *event);

/* A member of the input; empty, or 0, if it is absent or of another type. */
struct slice event_string(const struct event *event, const char *name);
int64_t event_number(const struct event *event, const char *name);

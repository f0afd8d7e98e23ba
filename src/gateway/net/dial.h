/* dial.h: a TCP connection to a server. This is the only code that resolves or dials. It decides
 * net:connect for the name before any lookup, and again for each address before dialling it. */
#pragma once

#include "gateway/http/target.h"
#include "gateway/net/stream.h"

struct proxy;
struct dial;

enum { DIAL_SECONDS = 10, DIAL_PROXY_SECONDS = 60, DIAL_PROXY_REPLY_MAX = 16384 };

enum dial_state { DIAL_PENDING, DIAL_REFUSED, DIAL_FAILED, DIAL_DONE };

/* A kept permit: see `keep` in policy/channel.h. Whoever takes it must release it. */
struct dial_result {
    enum dial_state state;
    struct slice why;      /* Once refused, the denial text; once failed, the cause. */
    struct stream *stream; /* Null after dial_decide_name. Its waker is the dial's. */
    bool has_permit;       /* Once it is done, and until it is taken. */
    bool stale;            /* It was refused because the name's permit has lapsed. */
    uint32_t permit;
    uint64_t epoch; /* When it was given. */
};

/* Each wakes once, when the state leaves DIAL_PENDING. `to->tls` is ignored.
 *
 * The first decides net:connect without `ip`. The second resolves, decides each address and
 * connects, if `name_permit`, from the first, still holds. It is done once that is recorded. */
MUST_USE struct dial *dial_decide_name(struct proxy *p, const struct endpoint *to,
                                       struct waker waker);
MUST_USE struct dial *dial_connect(struct proxy *p, const struct endpoint *to, uint32_t name_permit,
                                   struct waker waker);

/* For a place that the operator named in box.toml, such as a collector. Nothing is decided, there
 * is no permit, and `localhost` is the machine's. It may settle before it returns. */
MUST_USE struct dial *dial_for_operator(struct proxy *p, const struct endpoint *to,
                                        struct waker waker);

/* Once it is DIAL_DONE, the first call passes the stream and the permit to the caller. `why` lasts
 * until dial_free. */
struct dial_result dial_take(struct dial *d);

/* Its client has gone, so it is refused rather than held for the operator. */
void dial_withdraw(struct dial *d);

/* At any time: what is under way is given up and reported, and nobody is woken. Takes null. */
void dial_free(struct dial *d);

/* Whether `passthrough` lists it. */
bool dial_is_passthrough(const struct proxy *p, const struct endpoint *to);

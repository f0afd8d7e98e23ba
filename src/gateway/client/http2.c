/* Many requests at once from an HTTP/2 client. */
#include "gateway/client/inside.h"

/* Past EXCHANGES_MAX, a request is told why. Past this, even that would take too much memory. */
enum { LEGS_MAX = EXCHANGES_MAX + 1024 };

static struct leg *open_leg(void *context) {
    struct proxy *p = ((struct session *)context)->visitor->proxy;
    return p->draining || p->exchanges >= LEGS_MAX ? NULL : exchange_leg_new(p);
}

static void start_leg(void *context, struct leg *l) {
    struct session *s = context;
    exchange_start(s->visitor, l);
    if (s->visitor->verdict)
        h2_wind_down(s->h2);
}

bool step_http2(struct session *s) {
    struct stream *client = s->client;
    if (!s->h2)
        s->h2 = h2_new_to_client(&s->task, (struct h2_hooks){ open_leg, start_leg, s });
    bool changed = client->in.len > 0;
    h2_receive(s->h2, &client->in);
    changed |= h2_send(s->h2, &client->out);
    if (client->deaf || client->end != STREAM_OPEN || h2_ending(s->h2))
        return session_end(s, STREAM_CLOSED);
    if (!h2_is_within_head(s->h2))
        alarm_clear(&s->alarm);
    else if (alarm_await(&s->alarm, &s->visitor->proxy->loop, SESSION_HEAD_SECONDS, &s->task))
        return session_end(s, STREAM_CLOSED);
    return changed;
}

/* Opaque TCP, for the places that `passthrough` lists. */
#include "gateway/client/inside.h"

bool step_dial(struct session *s) {
    struct visitor *v = s->visitor;
    if (!s->dial)
        s->dial = dial_connect(v->proxy, &v->tunnel, v->pass->permit, task_waker(&s->task));
    struct dial_result r = dial_take(s->dial);
    if (r.state == DIAL_PENDING && s->client->end != STREAM_OPEN)
        dial_withdraw(s->dial);
    if (r.state == DIAL_PENDING)
        return false;
    if (r.state != DIAL_DONE) {
        SCOPED(drop_str) char *why = xformat("%.*s", SLICE_ARG(r.why));
        if (r.stale)
            pass_withdraw(v->pass);
        return session_decline(s, r.state == DIAL_REFUSED ? 403 : 502, why);
    }
    s->server = r.stream;
    stream_owe_end(s->server, &v->proxy->awaited);
    s->server_permit = r.permit;
    const struct warrant warrant = { { v->pass->permit, r.permit }, 2, r.epoch, 0 };
    s->guard = guard_new(v->proxy->channel, warrant, &s->task);
    return session_accept(s, STAGE_SPLICE);
}

static bool move(struct stream *from, struct stream *to, size_t len) {
    bool moves = len > 0 && stream_has_room(to);
    if (moves && len == from->in.len) {
        buf_pour(&to->out, &from->in);
    } else if (moves) {
        buf_add(&to->out, (struct slice){ from->in.ptr, len });
        buf_consume(&from->in, len);
    }
    if (from->end == STREAM_CLOSED && from->in.len == 0)
        stream_finish(to, STREAM_CLOSED);
    return moves;
}

bool step_splice(struct session *s) {
    struct stream *client = s->client, *server = s->server;
    size_t cleared = guard_clear(s->guard, s->spliced + client->in.len) - s->spliced;
    if (guard_lapse(s->guard))
        return session_end(s, STREAM_BROKEN);
    bool changed = move(client, server, cleared);
    if (changed)
        s->spliced += cleared;
    changed |= move(server, client, server->in.len);
    changed |= stream_pump(server);
    if (client->deaf || (server->end == STREAM_BROKEN && server->in.len == 0) ||
        (server->deaf && server->end != STREAM_OPEN && server->in.len == 0))
        return session_end(s, STREAM_BROKEN);
    if (client->end != STREAM_OPEN && server->end != STREAM_OPEN && !client->in.len &&
        !server->in.len)
        return session_end(s, STREAM_CLOSED);
    return changed;
}

void splice_free(struct session *s) {
    if (!s->server)
        return;
    guard_free(&s->guard);
    permit_release(s->visitor->proxy, s->server_permit);
    stream_close(s->server, s->how);
}

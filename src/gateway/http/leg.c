#include "gateway/http/leg.h"

static size_t charges;

struct leg *leg_new(void) {
    return xcalloc(1, sizeof(struct leg));
}

static void cut(struct leg *l, struct message *m, const char *problem) {
    if (m->state != MESSAGE_OPEN)
        return;
    m->state = MESSAGE_CUT;
    m->problem = arena_str(&l->arena, slice_of(problem));
}

static void tell_or_free(struct leg *l) {
    if (l->owner || l->carrier) {
        task_wake(l->owner ? l->owner : l->carrier);
        return;
    }
    if (l->census)
        --*l->census;
    charges -= l->charge;
    buf_free(&l->in.data);
    buf_free(&l->out.data);
    arena_free(&l->arena);
    free(l);
}

void leg_disown(struct leg *l) {
    cut(l, &l->out, "it was given up");
    buf_free(&l->in.data);
    l->in.taken = 0;
    l->owner = NULL;
    tell_or_free(l);
}

void leg_drop(struct leg *l, const char *problem) {
    cut(l, &l->in, problem);
    buf_free(&l->out.data);
    l->carrier = NULL;
    tell_or_free(l);
}

void leg_fault(struct leg *l, unsigned status, const char *problem) {
    if (l->in.state == MESSAGE_OPEN)
        l->in.fault = status;
    cut(l, &l->in, problem);
    task_wake(l->owner);
}

bool leg_take_reply(struct leg *l, const struct http_head *h) {
    struct message *m = &l->in;
    bool switches = h->status == 101;
    if (switches && !(l->upgrade && http_field_lists(h, "upgrade", SLICE("websocket")))) {
        leg_fault(l, 502, "it switches protocols unasked");
    } else if (switches || h->status >= 200) {
        m->head = *h;
        m->headed = true;
    } else if (m->interim_count == MESSAGE_INTERIMS_MAX) {
        leg_fault(l, 502,
                  arena_format(&l->arena, "more than %d interim replies come before it",
                               MESSAGE_INTERIMS_MAX));
    } else {
        *ARENA_PUSH(&l->arena, m->interims, m->interim_count) = *h;
    }
    return m->headed;
}

bool leg_charge(struct leg *l, size_t bytes) {
    if (charges + bytes > LEG_CHARGES_MAX)
        return false;
    charges += bytes;
    l->charge += bytes;
    return true;
}

void message_take(struct message *m, struct buf *to) {
    if (m->taken == 0 && m->data.len <= MESSAGE_PIECE) {
        buf_pour(to, &m->data);
        return;
    }
    size_t left = m->data.len - m->taken, len = left < MESSAGE_PIECE ? left : MESSAGE_PIECE;
    buf_add(to, (struct slice){ m->data.ptr + m->taken, len });
    m->taken += len;
    if (m->taken >= m->data.len / 2) { /* So that moving the rest costs no more than taking did. */
        buf_consume(&m->data, m->taken);
        m->taken = 0;
    }
}

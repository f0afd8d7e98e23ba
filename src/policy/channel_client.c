#include "policy/channel_client.h"

#include "base/io.h"
#include "base/mem.h"
#include "policy/epoch.h"
#include "policy/outbox.h"

#include <sys/socket.h>

/* By id. */
struct slot {
    bool in_use, asks;
    channel_answered *answered;
    void *context;
    uint32_t next_free;
};

struct channel_client {
    int fd;
    const struct shared *epoch; /* Null until the first packet. */
    struct outbox unsent;
    struct slot *slots;
    size_t slot_count, slot_cap, unanswered;
    uint32_t first_free; /* Only while some slot is. */
    char packet[CHANNEL_PACKET_MAX];
};

struct channel_client *channel_client_new(int fd) {
    struct channel_client *c = xcalloc(1, sizeof *c);
    c->fd = fd;
    return c;
}

void channel_client_free(struct channel_client *c) {
    epoch_unmap(c->epoch);
    outbox_free(&c->unsent);
    free(c->slots);
    free(c);
}

/* Replaces the message that begins at `start` with its parts. */
static void send_in_parts(struct outbox *o, size_t start) {
    SCOPED(buf_free) struct buf whole = { 0 };
    buf_add(&whole, (struct slice){ o->bytes.ptr + start, o->bytes.len - start });
    buf_truncate(&o->bytes, start);
    struct slice rest = buf_slice(&whole), part;
    while (rest.len > CHANNEL_PART_MAX && slice_take(&rest, CHANNEL_PART_MAX, &part)) {
        channel_put_part(&o->bytes, part, false);
        outbox_end_message(o);
    }
    channel_put_part(&o->bytes, rest, true);
}

void channel_client_call(struct channel_client *c, const struct channel_call *call,
                         channel_answered *answered, void *context) {
    uint32_t id = c->first_free;
    if (c->unanswered++ < c->slot_count) {
        c->first_free = c->slots[id].next_free;
    } else {
        c->slots = xgrow(c->slots, c->slot_count, &c->slot_cap, sizeof *c->slots);
        id = (uint32_t)c->slot_count++;
    }
    c->slots[id] = (struct slot){ true, call->kind == CALL_ASK, answered, context, 0 };
    size_t start = c->unsent.bytes.len;
    channel_put_call(&c->unsent.bytes, id, call);
    if (c->unsent.bytes.len - start > CHANNEL_PACKET_MAX)
        send_in_parts(&c->unsent, start);
    outbox_end_message(&c->unsent);
}

void channel_client_withdraw(struct channel_client *c, const void *context) {
    for (uint32_t id = 0; id < c->slot_count; id++)
        if (c->slots[id].asks && c->slots[id].context == context) {
            c->slots[id].asks = false;
            channel_client_call(c, &(struct channel_call){ CALL_WITHDRAW, .ask = id }, NULL, NULL);
            return;
        }
}

bool channel_client_send(struct channel_client *c, bool *full, struct err *e) {
    bool sound = outbox_send(&c->unsent, c->fd);
    *full = sound && !outbox_is_empty(&c->unsent);
    return sound || err_set(e, "write to the monitor: %m");
}

static bool take_epoch(struct channel_client *c, struct err *e) {
    SCOPED(enclosed_close) struct enclosed with = ENCLOSED_NONE;
    if (message_receive(c->fd, c->packet, sizeof c->packet, &with) < 0)
        return err_set(e, "read from the monitor: %m");
    c->epoch = epoch_map(with.fds[0], e);
    return c->epoch != NULL;
}

static bool take_answers(struct channel_client *c, size_t len, struct err *e) {
    for (struct wire in = { .rest = { c->packet, len } }; in.rest.len;) {
        uint32_t id;
        struct channel_answer answer;
        if (!channel_get_answer(&in, &id, &answer) || id >= c->slot_count || !c->slots[id].in_use)
            return err_set(e, "the monitor answered a call that was not made");
        struct slot slot = c->slots[id];
        c->slots[id] = (struct slot){ .next_free = c->first_free };
        c->first_free = id;
        c->unanswered--;
        if (slot.answered)
            slot.answered(slot.context, &answer);
    }
    return true;
}

bool channel_client_receive(struct channel_client *c, struct err *e) {
    /* message_receive would wait, so the first packet is only looked at here. */
    ssize_t len =
        recv(c->fd, c->packet, sizeof c->packet, MSG_DONTWAIT | (c->epoch ? 0 : MSG_PEEK));
    if (len < 0)
        return errno == EAGAIN || err_set(e, "read from the monitor: %m");
    if (len == 0)
        return err_set(e, "the monitor has gone");
    return c->epoch ? take_answers(c, (size_t)len, e) : take_epoch(c, e);
}

uint64_t channel_client_epoch(const struct channel_client *c) {
    return c->epoch ? c->epoch->count : 0; /* No answer is of epoch 0. */
}

bool channel_client_needs(const struct channel_client *c, unsigned what) {
    return !c->epoch || c->epoch->needs & what;
}

bool channel_client_is_idle(const struct channel_client *c) {
    return c->unanswered == 0;
}

#include "policy/outbox.h"

#include "base/mem.h"
#include "policy/channel.h"

#include <sys/socket.h>

static size_t start_of(const struct outbox *o, size_t packet) {
    return packet ? o->ends[packet - 1] : 0;
}

void outbox_end_message(struct outbox *o) {
    if (o->count == 0 || o->bytes.len - start_of(o, o->count - 1) > CHANNEL_PACKET_MAX)
        o->ends = xgrow(o->ends, o->count++, &o->cap, sizeof *o->ends);
    o->ends[o->count - 1] = o->bytes.len;
}

static void drop_packets(struct outbox *o, size_t sent) {
    size_t bytes = start_of(o, sent);
    buf_consume(&o->bytes, bytes);
    o->count -= sent;
    for (size_t i = 0; i < o->count; i++)
        o->ends[i] = o->ends[i + sent] - bytes;
}

bool outbox_send(struct outbox *o, int fd) {
    size_t sent = 0;
    for (; sent < o->count; sent++) {
        size_t start = start_of(o, sent);
        if (send(fd, o->bytes.ptr + start, o->ends[sent] - start, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
            break;
    }
    bool sound = sent == o->count || errno == EAGAIN;
    if (sent)
        drop_packets(o, sent);
    return sound;
}

void outbox_free(struct outbox *o) {
    buf_free(&o->bytes);
    free(o->ends);
    *o = (struct outbox){ 0 };
}

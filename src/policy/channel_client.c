#include "policy/channel_client.h"

#include "base/mem.h"

#include <sys/socket.h>

struct pending {
    struct pending *next;
    struct buf message;
    channel_answered *answered;
    void *context;
};

struct channel_client {
    int fd;
    struct pending *first, **last;        /* Not sent yet. */
    struct pending *sent[CHANNEL_WINDOW]; /* By id. */
    size_t unanswered;                    /* Of both kinds. */
};

struct channel_client *channel_client_new(int fd) {
    struct channel_client *c = xcalloc(1, sizeof *c);
    c->fd = fd;
    c->last = &c->first;
    return c;
}

static void pending_free(struct pending *p) {
    if (p)
        buf_free(&p->message);
    free(p);
}

static struct pending *dequeue(struct channel_client *c) {
    struct pending *p = c->first;
    c->first = p->next;
    if (!c->first)
        c->last = &c->first;
    return p;
}

void channel_client_free(struct channel_client *c) {
    while (c->first)
        pending_free(dequeue(c));
    for (size_t id = 0; id < CHANNEL_WINDOW; id++)
        pending_free(c->sent[id]);
    free(c);
}

void channel_client_call(struct channel_client *c, const struct channel_call *call,
                         channel_answered *answered, void *context) {
    struct pending *p = xcalloc(1, sizeof *p);
    *p = (struct pending){ .answered = answered, .context = context };
    buf_add_char(&p->message, 0); /* The id is chosen when it is sent. */
    channel_put_call(&p->message, call);
    *c->last = p;
    c->last = &p->next;
    c->unanswered++;
}

bool channel_client_send(struct channel_client *c, bool *full, struct err *e) {
    *full = false;
    for (size_t id = 0; id < CHANNEL_WINDOW && c->first; id++) {
        if (c->sent[id])
            continue;
        struct buf *message = &c->first->message;
        message->ptr[0] = (char)id;
        if (send(c->fd, message->ptr, message->len, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
            *full = errno == EAGAIN;
            return *full || err_set(e, "write to the monitor: %m");
        }
        c->sent[id] = dequeue(c);
    }
    return true;
}

bool channel_client_receive(struct channel_client *c, struct err *e) {
    for (;;) {
        char bytes[CHANNEL_MESSAGE_MAX];
        ssize_t len = recv(c->fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (len < 0)
            return errno == EAGAIN || err_set(e, "read from the monitor: %m");
        if (len == 0)
            return err_set(e, "the monitor has gone");
        uint8_t id;
        struct channel_answer answer;
        if (!channel_get_answer((struct slice){ bytes, (size_t)len }, &id, &answer) || !c->sent[id])
            return err_set(e, "the monitor answered a call that was not made");
        struct pending *p = c->sent[id];
        c->sent[id] = NULL;
        c->unanswered--;
        if (p->answered)
            p->answered(p->context, &answer);
        pending_free(p);
    }
}

bool channel_client_is_idle(const struct channel_client *c) {
    return c->unanswered == 0;
}

#include "gateway/permit/guard.h"

#include "base/mem.h"

struct guard {
    struct channel_client *channel;
    struct warrant warrant;
    struct task *task; /* Null once it is given up. */
    bool asking;
    uint64_t asked_about;
    char *lapse;
};

struct guard *guard_new(struct channel_client *c, struct warrant w, struct task *task) {
    struct guard *g = xcalloc(1, sizeof *g);
    *g = (struct guard){ .channel = c, .warrant = w, .task = task };
    return g;
}

void guard_free(struct guard **g) {
    if (*g && (*g)->asking) {
        (*g)->task = NULL;
    } else if (*g) {
        free((*g)->lapse);
        free(*g);
    }
    *g = NULL;
}

static void on_rechecked(void *context, const struct channel_answer *answer) {
    struct guard *g = context;
    g->asking = false;
    if (!g->task) {
        guard_free(&g);
        return;
    }
    if (answer->yes) {
        g->warrant.epoch = answer->epoch;
        g->warrant.read = g->asked_about;
    } else {
        g->lapse = xformat("%.*s", SLICE_ARG(answer->text));
    }
    task_wake(g->task);
}

uint64_t guard_clear(struct guard *g, uint64_t read) {
    struct warrant *w = &g->warrant;
    if (read <= w->read || g->asking || g->lapse)
        return read < w->read ? read : w->read;
    if (channel_client_epoch(g->channel) == w->epoch)
        return w->read = read;
    struct channel_call call = { .kind = CALL_RECHECK, .relies_count = w->count };
    memcpy(call.relies_on, w->permits, sizeof call.relies_on);
    g->asking = true;
    g->asked_about = read;
    channel_client_call(g->channel, &call, on_rechecked, g);
    return w->read;
}

const char *guard_lapse(const struct guard *g) {
    return g->lapse;
}

#include "gateway/loop/alarm.h"

#include "base/mem.h"

struct alarm {
    uv_timer_t timer;
    struct task *task;
    bool rang;
};

static void ring(uv_timer_t *timer) {
    struct alarm *a = timer->data;
    a->rang = true;
    task_wake(a->task);
}

bool alarm_await(struct alarm **a, uv_loop_t *loop, unsigned seconds, struct task *task) {
    if (*a)
        return (*a)->rang;
    *a = xcalloc(1, sizeof **a);
    (*a)->task = task;
    uv_timer_init(loop, &(*a)->timer);
    (*a)->timer.data = *a;
    /* It repeats, since one turn of a loop may run a timer that is due and then go to sleep. */
    uv_timer_start(&(*a)->timer, ring, seconds * 1000ull, 1000);
    return false;
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void alarm_clear(struct alarm **a) {
    if (*a)
        uv_close((uv_handle_t *)&(*a)->timer, on_closed);
    *a = NULL;
}

#include "gateway/loop/task.h"

static TAILQ_HEAD(, task) queue = TAILQ_HEAD_INITIALIZER(queue);

void task_wake(struct task *t) {
    if (!t || t->queued)
        return;
    t->queued = true;
    TAILQ_INSERT_TAIL(&queue, t, place);
}

void task_cancel(struct task *t) {
    if (t->queued)
        TAILQ_REMOVE(&queue, t, place);
    t->queued = false;
}

static void wake(void *task) {
    task_wake(task);
}

struct waker task_waker(struct task *t) {
    return (struct waker){ wake, t };
}

bool tasks_run(void) {
    bool any = !TAILQ_EMPTY(&queue);
    for (struct task *t; (t = TAILQ_FIRST(&queue));) {
        task_cancel(t);
        t->run(t->context);
    }
    return any;
}

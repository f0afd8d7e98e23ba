/* task.h: work that runs when the event loop is about to wait. Waking a task only queues it, so no
 * part of the gateway is entered while it is calling another. One thread only. */
#pragma once

#include "base/base.h"

#include <sys/queue.h>

/* Called from the event loop, never from a function that the owner called, when something changed.
 * It may close the thing that woke it. */
struct waker {
    void (*wake)(void *context);
    void *context;
};

/* Start with { .run, .context }. Cancel it before freeing it. */
struct task {
    void (*run)(void *context);
    void *context;
    bool queued;
    TAILQ_ENTRY(task) place;
};

void task_wake(struct task *t); /* Takes null. */
void task_cancel(struct task *t);
struct waker task_waker(struct task *t);

bool tasks_run(void); /* Until none is queued. False if none was. */

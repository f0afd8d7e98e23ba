/* alarm.h: wakes a task once, after a time. */
#pragma once

#include "gateway/loop/task.h"

#include <uv.h>

struct alarm;

/* Sets *a, unless it is already set. True once its time has passed. */
bool alarm_await(struct alarm **a, uv_loop_t *loop, unsigned seconds, struct task *task);

void alarm_clear(struct alarm **a); /* Leaves it null, as it may already be. */

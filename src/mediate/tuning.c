/* Calls that set the limits or the scheduling of a process by its number. With no pid namespace
 * that could be any of the user's, the monitor included, and Landlock does not cover them. With
 * one, a limit could still end init. What is checked lies in registers, so the kernel can be left
 * to make the call. */
#include "mediate/handlers.h"

#include "mediate/veil.h"

static long continue_if_inside(struct call *c, pid_t id) {
    if (!c->m->veil && id == mediator_inner_init(c->m))
        return -EPERM;
    if (c->m->veil && id > 0 && !veil_has_task(c->m, id))
        return -ESRCH;
    call_continue(c);
    return 0;
}

long on_tune(struct call *c) {
    return continue_if_inside(c, (pid_t)c->values[0]);
}

/* A group or a user takes in processes outside. */
long on_priority(struct call *c) {
    return (int)c->values[0] == c->flags ? continue_if_inside(c, (pid_t)c->values[1]) : -EPERM;
}

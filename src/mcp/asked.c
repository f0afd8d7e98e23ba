#include "mcp/asked.h"

#include "base/mem.h"

static char *remove_at(struct asked *a, size_t at) {
    struct question gone = a->items[at];
    memmove(&a->items[at], &a->items[at + 1], (--a->count - at) * sizeof gone);
    free(gone.session);
    free(gone.id);
    return gone.method;
}

char *asked_take(struct asked *a, struct slice session, const char *id) {
    for (size_t i = 0; i < a->count; i++)
        if (strcmp(a->items[i].id, id) == 0 && slice_is(session, a->items[i].session))
            return remove_at(a, i);
    return NULL;
}

void asked_note(struct asked *a, struct slice session, const struct frame *request) {
    free(asked_take(a, session, request->id));
    if (a->count == ASKED_MAX)
        free(remove_at(a, 0));
    a->items = xgrow(a->items, a->count, &a->cap, sizeof *a->items);
    a->items[a->count++] = (struct question){ xformat("%.*s", SLICE_ARG(session)),
                                              xstrdup(request->id), xstrdup(request->method) };
}

void asked_free(struct asked *a) {
    while (a->count)
        free(remove_at(a, a->count - 1));
    free(a->items);
    *a = (struct asked){ 0 };
}

#include "gateway/remote/openings.h"

#include "base/mem.h"

struct opening *opening_add(struct openings *o, struct slice session, const char *id,
                            struct errand *errand, bool cancels) {
    struct opening *added = xcalloc(1, sizeof *added);
    *added = (struct opening){ .errand = errand,
                               .cancels = cancels,
                               .session = xformat("%.*s", SLICE_ARG(session)),
                               .id = xstrdup(id) };
    if (TAILQ_EMPTY(&o->all))
        TAILQ_INIT(&o->all);
    TAILQ_INSERT_TAIL(&o->all, added, place);
    return added;
}

struct opening *opening_next(const struct openings *o, const struct opening *after,
                             struct slice session, const char *id) {
    struct opening *at = after ? TAILQ_NEXT(after, place) : TAILQ_FIRST(&o->all);
    while (at && !((!id || strcmp(at->id, id) == 0) && slice_is(session, at->session)))
        at = TAILQ_NEXT(at, place);
    return at;
}

void opening_close(struct openings *o, struct opening **at) {
    if (!*at)
        return;
    o->lost -= !(*at)->errand;
    TAILQ_REMOVE(&o->all, *at, place);
    free((*at)->session);
    free((*at)->id);
    free(*at);
    *at = NULL;
}

void opening_lose(struct openings *o, struct opening **at) {
    if (!*at)
        return;
    (*at)->errand = NULL;
    *at = NULL;
    if (++o->lost <= OPENINGS_LOST_MAX)
        return;
    struct opening *oldest = TAILQ_FIRST(&o->all);
    while (oldest && oldest->errand)
        oldest = TAILQ_NEXT(oldest, place);
    opening_close(o, &oldest);
}

#include "gateway/server/inside.h"

/* Those that could take another claim. The one that was last given back comes first. */
static TAILQ_HEAD(shelf, server) shelf = TAILQ_HEAD_INITIALIZER(shelf);
static size_t idle_count;

static size_t capacity(const struct server *s) {
    if (s->retired || s->manner == MANNER_UNDECIDED)
        return 0;
    if (s->h2)
        return h2_capacity(s->h2);
    return s->manner == MANNER_HTTP1 || s->reserved ? !s->leg : H2_STREAMS_MAX;
}

static void file(struct server *s) {
    bool listed = s->claim_count < capacity(s), idle = listed && s->claim_count == 0;
    if (s->listed && !listed)
        TAILQ_REMOVE(&shelf, s, place);
    if (listed && !s->listed)
        TAILQ_INSERT_HEAD(&shelf, s, place);
    idle_count += (size_t)idle - (size_t)s->idle;
    s->listed = listed;
    s->idle = idle;
}

static void close_unneeded(struct server *s) {
    server_close(s, CLAIM_LOST, "it was not needed");
    file(s);
}

static bool close_oldest_idle(void) {
    struct server *s = TAILQ_LAST(&shelf, shelf);
    while (s && !s->idle)
        s = TAILQ_PREV(s, shelf, place);
    if (s)
        close_unneeded(s);
    return s != NULL;
}

static bool is_deserted(const struct server *s) {
    const struct claim *c = LIST_FIRST(&s->claims);
    while (c && c->deserted)
        c = LIST_NEXT(c, place);
    return !c;
}

void pool_review(struct server *s) {
    if (s->dial && channel_client_needs(s->proxy->channel, NEEDS_WITHDRAWAL) && is_deserted(s)) {
        s->withdrawn = true;
        dial_withdraw(s->dial);
    }
    file(s);
    if (s->claim_count == 0 && (s->retired || s->state != CLAIM_READY) && !server_is_carrying(s))
        close_unneeded(s);
    if (s->state == CLAIM_READY)
        stream_limit_idle(s->stream, s->idle ? s->idle_seconds : STREAM_IDLE_SECONDS);
    /* Clients that pause together would otherwise each need a new connection afterwards. */
    if (idle_count > POOL_IDLE_MAX && idle_count > s->proxy->connections)
        close_oldest_idle();
}

static bool reaches(const struct server *s, const struct endpoint *to, const char *origin) {
    return s->origin == origin && endpoint_same_place(&s->to, to);
}

static struct server *find(const struct want *w) {
    struct server *under_way = NULL;
    for (struct server *s = TAILQ_FIRST(&shelf); s; s = TAILQ_NEXT(s, place)) {
        if (!reaches(s, w->to, w->origin) || s->to.tls != w->to->tls ||
            (w->manner != MANNER_EITHER && w->manner != s->manner))
            continue;
        if (s->state == CLAIM_READY)
            return s;
        if (w->deserted || !s->dial || !s->withdrawn)
            under_way = s;
    }
    return w->patient ? under_way : NULL;
}

bool pool_reaches(const struct endpoint *to, const char *origin) {
    const struct server *s = TAILQ_FIRST(&shelf);
    while (s && !(s->state == CLAIM_READY && reaches(s, to, origin)))
        s = TAILQ_NEXT(s, place);
    return s != NULL;
}

static struct server *adopt(const struct claim *spare, const struct want *w) {
    struct server *s = spare ? spare->server : NULL;
    if (!s || s->problem || !reaches(s, w->to, w->origin))
        return NULL;
    s->to.tls = w->to->tls;
    s->manner = w->manner;
    task_wake(&s->task);
    return s;
}

bool claim_make(struct claim *c, struct proxy *p, const struct want *w, struct claim *spare) {
    struct server *s = w->fresh ? NULL : adopt(spare, w);
    if (!s && !w->fresh)
        s = find(w);
    if (!s && (p->servers < p->servers_max || close_oldest_idle()))
        s = server_dial(p, w);
    if (s) {
        c->server = s;
        c->deserted = false;
        LIST_INSERT_HEAD(&s->claims, c, place);
        s->claim_count++;
        pool_review(s);
    }
    if (spare)
        claim_drop(spare);
    return s != NULL;
}

void claim_drop(struct claim *c) {
    struct server *s = c->server;
    if (!s)
        return;
    c->server = NULL;
    LIST_REMOVE(c, place);
    s->claim_count--;
    file(s);
    task_wake(&s->task);
}

void claim_desert(struct claim *c) {
    c->deserted = true;
    pool_review(c->server);
}

void claim_retire(struct claim *c) {
    c->server->retired = true;
    file(c->server);
}

enum claim_state claim_state(const struct claim *c) {
    const struct server *s = c->server;
    if (s->state != CLAIM_READY)
        return s->state;
    bool has_room =
        s->h2 ? h2_leg_count(s->h2) < h2_capacity(s->h2) : !s->leg && s->stream->in.len == 0;
    return has_room && s->stream->end == STREAM_OPEN && !s->stream->deaf ? CLAIM_READY : CLAIM_LOST;
}

const char *claim_problem(const struct claim *c) {
    const struct server *s = c->server;
    return s->problem ? s->problem : "the server takes no request on it";
}

uint32_t claim_permit(const struct claim *c) {
    return c->server->permit;
}

void claim_send(struct claim *c, struct leg *l) {
    struct server *s = c->server;
    if (s->h2)
        h2_request(s->h2, l);
    else
        http1_send(s, l);
    task_wake(&s->task);
}

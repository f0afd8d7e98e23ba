#include "gateway/remote/survey.h"

#include "gateway/exchange/exchange.h"
#include "gateway/http/sse.h"
#include "gateway/loop/alarm.h"
#include "mcp/lister.h"

enum { REPLY_SECONDS = 30, QUOTED_MAX = 200 };

/* Where the server may be. The config names its host, and need not name its URL. */
struct guess {
    struct endpoint at;
    const char *path;
};

/* The carrier of one leg at a time. It lasts as long as the gateway. */
struct survey {
    struct task task;
    struct proxy *proxy;
    const struct remote_server *server;
    struct arena arena;
    struct guess *guesses;
    size_t guess_count, tried;
    struct buf faults;

    struct lister lister;
    struct visitor *visitor;
    const char *session;
    struct leg *leg;
    struct sse event;
    struct alarm *patience;
};

static void add_guesses(struct survey *s, const struct destination *d, bool tls) {
    static const char *const usual[] = { "/mcp", "/" };
    struct guess guess = { { .port = d->port ? d->port : 443, .tls = tls }, d->path };
    if (d->subdomains || d->path_kind == PATH_SUFFIX ||
        !host_parse(slice_of(d->host), &guess.at.host))
        return;
    for (size_t i = 0; i < (d->path_kind == PATH_ANY ? COUNT(usual) : 1); i++) {
        guess.path = d->path_kind == PATH_ANY ? usual[i] : d->path;
        *ARENA_PUSH(&s->arena, s->guesses, s->guess_count) = guess;
    }
}

static void add_field(struct leg *l, const char *name, const char *value) {
    if (value && *value)
        http_add_field(&l->arena, &l->in.head, slice_of(name),
                       arena_copy(&l->arena, slice_of(value)));
}

static void post(struct survey *s, struct buf *body) {
    const struct guess *guess = &s->guesses[s->tried];
    SCOPED(buf_free) struct buf authority = { 0 };
    if (!s->visitor) {
        s->visitor = visitor_new(s->proxy, ORIGIN_OPERATOR);
        s->visitor->fixed = true;
        s->visitor->tunnel = guess->at;
    }
    struct leg *l = s->leg = exchange_leg_new(s->proxy);
    l->carrier = &s->task;
    l->in = (struct message){ .headed = true,
                              .head = { SLICE("POST"), slice_of(guess->path) },
                              .length = (int64_t)body->len,
                              .state = MESSAGE_WHOLE };
    buf_pour(&l->in.data, body);
    endpoint_add(&authority, &guess->at);
    add_field(l, "Host", buf_str(&authority));
    add_field(l, "User-Agent", "boxwood/" BOX_VERSION);
    add_field(l, "Content-Type", "application/json");
    add_field(l, "Accept", "application/json, text/event-stream");
    add_field(l, "MCP-Protocol-Version", s->lister.version);
    add_field(l, "Mcp-Method", s->lister.modern ? s->lister.method : NULL);
    add_field(l, "Mcp-Session-Id", s->session);
    exchange_start(s->visitor, l);
}

static void drop_leg(struct survey *s) {
    if (s->leg)
        leg_drop(s->leg, "the reply came first");
    s->leg = NULL;
    sse_next(&s->event);
    s->event = (struct sse){ 0 };
    alarm_clear(&s->patience);
}

/* A request of the server's goes unanswered, since a list should not depend on one. */
static void take_frame(struct survey *s) {
    SCOPED(frame_free) struct frame f = { 0 };
    SCOPED(buf_free) struct buf unsent = { 0 };
    struct frame_fault fault;
    if (!s->event.is_foreign && frame_parse(&s->event.data, FROM_SERVER, &f, &fault))
        lister_take(&s->lister, &f, &unsent);
}

static void refuse(struct survey *s, const struct message *reply) {
    const char *body = buf_str(&s->event.data);
    size_t len = strcspn(body, "\r\n");
    lister_refused(&s->lister, reply->headed && reply->state == MESSAGE_WHOLE
                                   ? arena_format(&s->arena, "status %u: %.*s", reply->head.status,
                                                  len < QUOTED_MAX ? (int)len : QUOTED_MAX, body)
                                   : "the reply was cut short");
}

/* True once the leg has given all that is wanted of it. */
static bool read_reply(struct survey *s) {
    struct message *reply = &s->leg->out;
    struct slice type = { 0 }, session, in = buf_slice(&reply->data);
    if (reply->headed && !s->session && reply->head.status < 300 &&
        http_field_count(&reply->head, "mcp-session-id", &session))
        s->session = arena_str(&s->arena, session);
    bool events = reply->headed && http_uncompressed_type(&reply->head, &type) &&
                  slice_is_nocase(type, "text/event-stream");
    for (; events && s->lister.waiting && sse_read(&s->event, &in); sse_next(&s->event))
        take_frame(s);
    if (!events)
        buf_add(&s->event.data, in);
    if (reply->data.len)
        task_wake(s->leg->owner);
    buf_free(&reply->data);
    if (reply->state == MESSAGE_OPEN && s->event.data.len <= FRAME_MAX)
        return events && !s->lister.waiting;
    if (!events)
        take_frame(s);
    if (s->lister.waiting)
        refuse(s, reply);
    return true;
}

static void give_up_guess(struct survey *s, const char *why) {
    const struct guess *guess = &s->guesses[s->tried++];
    buf_printf(&s->faults, "%sat %s://", s->faults.len ? "; " : "",
               guess->at.tls ? "https" : "http");
    endpoint_add(&s->faults, &guess->at);
    buf_printf(&s->faults, "%s, %s", guess->path, why);
    drop_leg(s);
    lister_free(&s->lister);
    visitor_drop(s->visitor);
    s->visitor = NULL;
    s->session = NULL;
}

static void conclude(const struct survey *s, bool listed) {
    SCOPED(buf_free) struct buf note = { 0 };
    buf_printf(&note, "%ccannot list the tools of [mcp.%s]: %s",
               listed ? CONTROL_READY : CONTROL_FAILED, s->server->mcp.name,
               s->guess_count ? buf_str(&s->faults)
                              : "`destinations` has only patterns; add its host and its path");
    buf_truncate(&note, listed ? 1 : CONTROL_REPLY_MAX);
    if (send(CONTROL_FD, note.ptr, note.len, 0) < 0)
        _exit(1);
}

static void run(void *context) {
    struct survey *s = context;
    while (s->tried < s->guess_count && (s->leg || s->lister.stage != LISTER_DONE)) {
        SCOPED(buf_free) struct buf body = { 0 };
        if (!s->leg && lister_next(&s->lister, &body)) {
            post(s, &body);
        } else if (!s->leg) {
            give_up_guess(s, s->lister.why.msg);
        } else if (read_reply(s)) {
            drop_leg(s);
        } else if (alarm_await(&s->patience, &s->proxy->loop, REPLY_SECONDS, &s->task)) {
            give_up_guess(s, "there was no reply within 30 s");
            s->tried = s->guess_count;
        } else {
            return;
        }
    }
    conclude(s, s->lister.stage == LISTER_DONE);
    task_cancel(&s->task);
}

void surveys_start(struct proxy *p) {
    const struct remote_servers *all = &p->settings.servers;
    for (const struct remote_server *server = all->items; server < all->items + all->count;
         server++) {
        if (!server->destination_count)
            continue;
        struct survey *s = arena_alloc(&p->settings.arena, 1, sizeof *s);
        *s = (struct survey){ { .run = run, .context = s }, p, .server = server };
        for (size_t i = 0; i < server->destination_count; i++) {
            const struct destination *d = &server->destinations[i];
            if (d->port != 80)
                add_guesses(s, d, true);
            if (d->port && d->port != 443) /* The gateway sends no secret this way. */
                add_guesses(s, d, false);
        }
        task_wake(&s->task);
    }
}

#include "mcp/broker/traffic.h"

#include "base/clock.h"

#include <search.h>

/* A call that waits for a limit counts here, so there is room for the largest and what follows. */
enum { WAITING_MAX = 4096, WAITING_BYTES_MAX = 2 * FRAME_MAX, IDS_MAX = 65536 };

enum stage {
    STAGE_WAITING,
    STAGE_SENT,
    STAGE_ABANDONED, /* Only its id is kept, so that a late reply cannot pass for another call's. */
    STAGE_RECORDING,
    STAGE_READY,
    STAGE_DROPPED, /* Freed when its turn comes. */
};

struct message {
    char *id; /* First, since the tree of ids sees only this. */
    struct traffic *traffic;
    TAILQ_ENTRY(message) place;
    enum stage stage;
    enum frame_kind kind;
    struct mcp_call *call;
    struct buf bytes;
    size_t weight; /* What it adds to the bytes of its list. */
    bool awaits_turn;
    int64_t deadline_ms; /* Or 0. */
};

void traffic_begin(struct traffic *t) {
    TAILQ_INIT(&t->waiting);
    TAILQ_INIT(&t->sent);
    TAILQ_INIT(&t->deliveries);
}

static struct message *message_new(struct traffic *t, struct buf *bytes) {
    struct message *m = xcalloc(1, sizeof *m);
    *m = (struct message){ .traffic = t, .weight = sizeof *m + bytes->len };
    buf_pour(&m->bytes, bytes);
    return m;
}

static void message_free(struct message *m) {
    mcp_call_end(m->call, m->stage != STAGE_WAITING);
    buf_free(&m->bytes);
    free(m->id);
    free(m);
}

static int compare_ids(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct message *find_request(const struct traffic *t, const char *id) {
    struct message **found = tfind(&id, &t->ids, compare_ids);
    return found ? *found : NULL;
}

static void release_id(struct message *m) {
    tdelete(m, &m->traffic->ids, compare_ids);
    m->traffic->id_count--;
}

static void deliver(struct traffic *t) {
    for (struct message *m; (m = TAILQ_FIRST(&t->deliveries)) && m->stage == STAGE_READY;) {
        TAILQ_REMOVE(&t->deliveries, m, place);
        t->delivery_bytes -= m->weight;
        outlet_add(&t->to_client, &m->bytes);
        message_free(m);
    }
}

static void line_up(struct message *m) {
    m->traffic->delivery_bytes += m->weight;
    TAILQ_INSERT_TAIL(&m->traffic->deliveries, m, place);
}

static void tell_client(struct traffic *t, struct buf *bytes) {
    struct message *m = message_new(t, bytes);
    m->stage = STAGE_READY;
    line_up(m);
    deliver(t);
}

PRINTF(5, 6)
static void send_error(struct traffic *t, enum frame_source to, const char *id, int code,
                       const char *fmt, ...) {
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(buf_free) struct buf frame = { 0 };
    va_list ap;
    va_start(ap, fmt);
    buf_vprintf(&text, fmt, ap);
    va_end(ap);
    frame_add_error(&frame, id, code, buf_str(&text));
    if (to == FROM_SERVER) {
        outlet_add(&t->to_server, &frame);
        return;
    }
    t->error_bytes += frame.len;
    tell_client(t, &frame);
}

static void blame_server(struct traffic *t, const char *id, const char *method, const char *what) {
    send_error(t, FROM_CLIENT, id, RPC_INTERNAL, "box: MCP server \"%s\" %s; its log is %s (%s)",
               t->server.name, what, t->log, method);
}

static void stop_waiting(struct message *m) {
    struct traffic *t = m->traffic;
    TAILQ_REMOVE(&t->waiting, m, place);
    t->waiting_count--;
    t->waiting_bytes -= m->weight;
}

/* The server never sees it. */
static void drop(struct message *m) {
    stop_waiting(m);
    if (m->kind == FRAME_REQUEST)
        release_id(m);
    if (m->awaits_turn)
        m->stage = STAGE_DROPPED;
    else
        message_free(m);
}

static void stop_expecting(struct message *m) {
    TAILQ_REMOVE(&m->traffic->sent, m, place);
    m->traffic->timed_count -= m->deadline_ms != 0;
}

static void abandon(struct message *m) {
    stop_expecting(m);
    mcp_call_end(m->call, true);
    m->call = NULL;
    m->stage = STAGE_ABANDONED;
}

static void fail(struct message *m, const char *what) {
    if (m->kind == FRAME_REQUEST)
        blame_server(m->traffic, m->id, mcp_call_method(m->call), what);
    if (m->stage == STAGE_SENT)
        abandon(m);
    else
        drop(m);
}

static void forward(struct message *m) {
    struct traffic *t = m->traffic;
    const char *method = mcp_call_method(m->call);
    stop_waiting(m);
    outlet_add(&t->to_server, &m->bytes);
    m->stage = STAGE_SENT;
    if (m->kind != FRAME_REQUEST) {
        message_free(m);
        return;
    }
    TAILQ_INSERT_TAIL(&t->sent, m, place);
    if (strcmp(method, "initialize") == 0 || strcmp(method, "tools/list") == 0) {
        m->deadline_ms = monotonic_ms() + REPLY_WAIT_MS;
        t->timed_count++;
    }
}

/* Whoever asked is told: the client of its request, and the server of the reply to its own. */
static void deny(struct message *m) {
    const char *method = mcp_call_method(m->call);
    if (m->kind != FRAME_NOTIFICATION && *method)
        send_error(m->traffic, m->kind == FRAME_REQUEST ? FROM_CLIENT : FROM_SERVER, m->id,
                   RPC_DENIED, "%s (%s)", mcp_call_text(m->call), method);
    drop(m);
}

static void follow(void *context) {
    struct message *m = context;
    switch (mcp_call_state(m->call)) {
    case MCP_DECIDING:
    case MCP_SETTLING:
        return;
    case MCP_DENIED:
        deny(m);
        return;
    case MCP_PERMITTED:
        forward(m);
        return;
    case MCP_REPLACED:
        buf_truncate(&m->bytes, 0);
        buf_add_str(&m->bytes, mcp_call_text(m->call));
        break;
    case MCP_SETTLED:
        break;
    }
    m->stage = STAGE_READY;
    deliver(m->traffic);
}

static void on_turn(void *context, const struct channel_answer *answer) {
    (void)answer;
    struct message *m = context;
    m->awaits_turn = false;
    if (m->stage == STAGE_DROPPED) {
        message_free(m);
    } else if (m->stage == STAGE_RECORDING) {
        m->stage = STAGE_READY;
        deliver(m->traffic);
    } else {
        forward(m);
    }
}

/* The monitor answers in order, but for the calls that it holds back. So a message that needs no
 * decision keeps its place, and passes only those, by waiting for the answer to an empty question.
 */
static void await_turn(struct message *m) {
    m->awaits_turn = true;
    channel_client_call(m->traffic->server.channel, &(struct channel_call){ .kind = CALL_RECHECK },
                        on_turn, m);
}

static void admit(struct traffic *t, const struct frame *f, struct buf *bytes) {
    struct message *m = message_new(t, bytes);
    m->kind = f->kind;
    m->id = xstrdup(f->id);
    if (m->kind == FRAME_REQUEST && !tsearch(m, &t->ids, compare_ids))
        die("out of memory");
    t->id_count += m->kind == FRAME_REQUEST;
    TAILQ_INSERT_TAIL(&t->waiting, m, place);
    t->waiting_count++;
    t->waiting_bytes += m->weight;
    m->call =
        mcp_call_start(&t->server, f, (struct mcp_setting){ .changed = follow, .context = m });
    if (mcp_call_state(m->call) == MCP_PERMITTED && !channel_client_is_idle(t->server.channel))
        await_turn(m);
    else
        follow(m);
}

/* False if the server need not hear of it. */
static bool cancel(struct traffic *t, const char *id) {
    struct message *m = find_request(t, id);
    bool unsent = m && m->stage == STAGE_WAITING;
    if (unsent)
        drop(m);
    else if (m && m->stage == STAGE_SENT)
        abandon(m);
    return !unsent;
}

static void refuse(struct traffic *t, const char *id, int code, const char *why) {
    mcp_server_note_refusal(&t->server);
    send_error(t, FROM_CLIENT, id, code, "box: the message %s", why);
}

/* The id of a reply is one of the server's, and would mean something else to the client. */
static void refuse_malformed(struct traffic *t, const struct skim *s, const struct frame_fault *f) {
    SCOPED(drop_str)
    char *asked = s->has_method ? NULL : asked_take(&t->server.asked, SLICE(""), s->id);
    if (asked)
        send_error(t, FROM_SERVER, s->id, RPC_INTERNAL, "box: the client's reply %s (%s)",
                   f->why.msg, asked);
    refuse(t, asked ? "" : s->id, f->code, f->why.msg);
}

void traffic_from_client(struct traffic *t, struct inlet *in) {
    SCOPED(frame_free) struct frame f = { 0 };
    struct frame_fault fault;
    char cancelled[FRAME_ID_MAX + 1];
    if (!inlet_parse(in, FROM_CLIENT, &f, &fault)) {
        refuse_malformed(t, &in->skim, &fault);
        return;
    }
    bool asks = f.kind == FRAME_REQUEST;
    t->requests += asks;
    if (t->ended && asks)
        blame_server(t, f.id, f.method, t->ended);
    else if (asks && find_request(t, f.id))
        refuse(t, f.id, RPC_INVALID, "has the id of a request that the server has yet to answer");
    else if (asks && t->id_count == IDS_MAX)
        blame_server(t, f.id, f.method, "has left too many requests unanswered; start it again");
    else if (!t->ended && (!frame_cancels(&f, cancelled) || cancel(t, cancelled)))
        admit(t, &f, &in->line);
}

/* A server that is told to end may fail a call whose effect has already happened. */
static bool is_doubtful(const struct message *m, const struct frame *reply) {
    const json_t *result = json_object_get(reply->root, "result");
    return (!result || json_is_true(json_object_get(result, "isError"))) &&
           mcp_method_has_item(mcp_call_method(m->call)) && m->traffic->is_disturbed(m->traffic);
}

static void take_reply(struct traffic *t, const struct frame *f, struct buf *bytes) {
    struct message *m = find_request(t, f->id);
    if (!m || m->stage == STAGE_WAITING)
        return;
    t->replies++;
    release_id(m);
    if (m->stage == STAGE_ABANDONED) {
        message_free(m);
        return;
    }
    stop_expecting(m);
    m->stage = STAGE_RECORDING;
    m->weight = sizeof *m + bytes->len;
    buf_pour(&m->bytes, bytes);
    line_up(m);
    if (is_doubtful(m, f)) {
        mcp_call_end(m->call, true);
        m->call = NULL;
        await_turn(m);
        return;
    }
    mcp_call_settle(m->call, f);
    follow(m);
}

static void answer_garbage(struct traffic *t, const struct skim *s, const struct frame_fault *f) {
    struct message *m = s->has_method ? NULL : find_request(t, s->id);
    if (m && m->stage == STAGE_SENT) {
        SCOPED(drop_str) char *what = xformat("sent a reply that %s", f->why.msg);
        fail(m, what);
    } else if (s->has_method && *s->id && outlet_backlog(&t->to_server) < BACKLOG_MAX) {
        send_error(t, FROM_SERVER, s->id, f->code, "box: the message %s", f->why.msg);
    }
}

bool traffic_from_server(struct traffic *t, struct inlet *in, struct frame_fault *fault) {
    SCOPED(frame_free) struct frame f = { 0 };
    if (!inlet_parse(in, FROM_SERVER, &f, fault)) {
        if (!in->ended) /* Otherwise it was cut short, and the end explains more. */
            answer_garbage(t, &in->skim, fault);
        return false;
    }
    if (f.kind == FRAME_REQUEST)
        asked_note(&t->server.asked, SLICE(""), &f);
    if (f.kind == FRAME_REPLY)
        take_reply(t, &f, &in->line);
    else
        tell_client(t, &in->line);
    return true;
}

bool traffic_hears_server(const struct traffic *t) {
    return outlet_backlog(&t->to_client) + t->delivery_bytes < BACKLOG_MAX;
}

/* A client may write all that it has before it reads, as it could to a server that buffers. So a
 * backlog of the server's making does not stop it. */
bool traffic_hears_client(struct traffic *t) {
    if (traffic_hears_server(t))
        t->error_bytes = 0;
    return t->error_bytes < FRAME_MAX && t->waiting_count < WAITING_MAX &&
           t->waiting_bytes < WAITING_BYTES_MAX && outlet_backlog(&t->to_server) < BACKLOG_MAX;
}

void traffic_expire(struct traffic *t, int64_t now_ms) {
    for (struct message *m, *next = TAILQ_FIRST(&t->sent); t->timed_count && (m = next);) {
        next = TAILQ_NEXT(m, place);
        /* The reply may be among what is not being read. */
        if (m->deadline_ms && !traffic_hears_server(t))
            m->deadline_ms = now_ms + REPLY_WAIT_MS;
        else if (m->deadline_ms && now_ms >= m->deadline_ms)
            fail(m, "did not answer within 30 s");
    }
}

void traffic_end(struct traffic *t, const char *how) {
    struct messages *const lists[] = { &t->sent, &t->waiting };
    t->ended = how;
    for (size_t i = 0; i < COUNT(lists); i++)
        while (!TAILQ_EMPTY(lists[i]))
            fail(TAILQ_FIRST(lists[i]), how);
}

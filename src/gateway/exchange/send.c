/* A permitted request on its way: its credential, its head and its body. */
#include "gateway/exchange/fieldwork.h"
#include "gateway/exchange/inside.h"

enum { PIECE = 2 * MESSAGE_ROOM };

void upload_spool(struct exchange *x) {
    struct message *m = &x->front->in;
    x->proxy->held += m->data.len;
    buf_pour(&x->spool, &m->data);
    x->spooled = m->state == MESSAGE_WHOLE;
    task_wake(x->front->carrier);
}

/* HTTP/2 needs no length, and some HTTP/1.1 servers take no body without one. */
int64_t upload_length(const struct exchange *x) {
    const struct leg *front = x->front;
    if (front->in.length == LENGTH_NONE)
        return front->http2 && method_takes_body(front->in.head.method) ? 0 : LENGTH_NONE;
    return x->spooled && (front->http2 || x->held) ? (int64_t)x->spool.len : front->in.length;
}

uint64_t upload_extent(const struct exchange *x) {
    const struct message *m = &x->front->in;
    return (x->spooled ? x->spool.len : x->uploaded + m->data.len) + (m->state == MESSAGE_WHOLE);
}

bool upload_is_going(const struct exchange *x) {
    return x->back && x->back->carrier && x->back->out.state == MESSAGE_OPEN;
}

static bool cut(struct exchange *x, unsigned status, const char *text) {
    x->back->out.state = MESSAGE_CUT;
    task_wake(x->back->carrier);
    if (status)
        exchange_tell(x, status, text);
    return true;
}

static bool cut_malformed(struct exchange *x, const char *problem) {
    return cut(x, 400, malformed_text(x, problem));
}

static bool pass_on(struct exchange *x, size_t len, struct err *e) {
    struct buf *from = &x->front->in.data, *to = &x->back->out.data;
    struct slice piece = { x->spooled ? x->spool.ptr + x->uploaded : from->ptr, len };
    x->uploaded += len;
    if (x->signer && !body_signer_add(x->signer, piece, to, e))
        return false;
    if (!x->signer && !x->spooled && len == from->len)
        buf_pour(to, from);
    else if (!x->signer)
        buf_add(to, piece);
    if (!x->spooled) {
        buf_consume(from, len);
        task_wake(x->front->carrier);
    }
    return true;
}

/* Not if headers were judged: a server might take a trailer for one. */
static bool sends_trailers(const struct exchange *x) {
    return x->front->in.trailers.field_count && x->asked.http.field_count == 0 && !x->errand;
}

static bool finish(struct exchange *x) {
    struct message *out = &x->back->out;
    struct err e;
    if (x->signer && !body_signer_end(x->signer, &e))
        return cut_malformed(x, e.msg);
    if (sends_trailers(x))
        out->trailers = fieldwork_request_trailers(x->arena, &x->front->in.trailers);
    out->state = MESSAGE_WHOLE;
    return true;
}

bool upload(struct exchange *x) {
    const struct message *in = &x->front->in;
    if (!upload_is_going(x))
        return false;
    uint64_t extent = upload_extent(x), cleared = guard_clear(x->guard, extent);
    uint64_t content = extent - (in->state == MESSAGE_WHOLE);
    uint64_t len = (cleared < content ? cleared : content) - x->uploaded;
    if (guard_lapse(x->guard))
        return cut(x, 403, guard_lapse(x->guard));
    if (in->state == MESSAGE_CUT && in->fault)
        return cut_malformed(x, in->problem);
    if (in->state == MESSAGE_CUT)
        return cut(x, 0, NULL);
    if (len == 0 ? cleared <= content : x->back->out.data.len > 0)
        return false;
    struct err e;
    task_wake(x->back->carrier);
    if (len == 0)
        return finish(x);
    return pass_on(x, x->spooled && len > PIECE ? PIECE : len, &e) || cut_malformed(x, e.msg);
}

static bool give_up(struct exchange *x, unsigned status, const char *text) {
    exchange_tell(x, status, text);
    return reply_never_asked(x);
}

static bool send_head(struct exchange *x) {
    if (x->front->in.state == MESSAGE_WHOLE)
        upload_spool(x);
    struct outgoing request = { x->request, x->target, buf_slice(&x->spool), NULL };
    struct err e;
    if (x->credential && !credential_attach(x->credential, x->arena, &request, &e))
        return give_up(x, 502, e.msg);
    x->signer = request.signer;

    SCOPED(buf_free) struct buf text = { 0 };
    endpoint_add(&text, &request.target.endpoint);
    size_t authority_len = text.len;
    buf_add_str(&text, request.target.path);
    buf_add(&text, request.target.query);
    struct slice url = arena_copy(x->arena, buf_slice(&text));

    struct leg *back = x->back = leg_new();
    back->owner = &x->task;
    back->upgrade = x->front->upgrade;
    back->tls = request.target.endpoint.tls;
    back->authority = (struct slice){ url.ptr, authority_len };
    back->out = (struct message){ .headed = true, .head = request.head };
    back->out.head.target = (struct slice){ url.ptr + authority_len, url.len - authority_len };
    back->out.length = x->spooled && sends_trailers(x) ? LENGTH_UNKNOWN : upload_length(x);

    struct warrant *w = &x->warrant;
    w->permits[0] = x->pass->permit;
    w->permits[1] = claim_permit(&x->claim);
    w->permits[2] = x->permit;
    w->count = 3;
    x->guard = guard_new(x->proxy->channel, *w, &x->task);
    if (x->spooled && upload_extent(x) == 1 && w->read == 1)
        finish(x); /* So that HTTP/2 can end the stream with the head. */
    if (x->errand)
        x->errand->sent = true;
    claim_send(&x->claim, back);
    return exchange_enter(x, PHASE_AWAIT);
}

bool step_gates(struct exchange *x) {
    const char *denial = NULL;
    enum mcp_state state = errand_gate(x->errand, x->permit, x->arena, &denial);
    if (state == MCP_DENIED)
        return give_up(x, 403, denial);
    if (state == MCP_DECIDING && exchange_is_deserted(x))
        mcp_call_withdraw(x->errand->call);
    return state != MCP_DECIDING && exchange_enter(x, PHASE_SEND);
}

bool step_send(struct exchange *x) {
    const struct message *in = &x->front->in;
    struct err e;
    if (x->errand && x->errand->cancelled)
        return exchange_enter(x, PHASE_GATES);
    if (in->state == MESSAGE_CUT && in->fault)
        return give_up(x, 400, malformed_text(x, in->problem));
    if (in->state == MESSAGE_CUT)
        return reply_never_asked(x);
    enum credential_state keys = x->credential
                                     ? credential_await(x->credential, task_waker(&x->task), &e)
                                     : CREDENTIAL_READY;
    if (keys != CREDENTIAL_READY)
        return keys == CREDENTIAL_FAILED && give_up(x, 502, e.msg);

    enum claim_state state = claim_state(&x->claim);
    if (state == CLAIM_READY)
        return send_head(x);
    if (state == CLAIM_DIALLING || state == CLAIM_SECURING)
        return false;
    /* Only a new connection will do: its permit is then younger than what was read. */
    if (state == CLAIM_LOST && !x->claim_is_fresh)
        return admit_claim(x, true) || reply_never_asked(x);
    if (state == CLAIM_REFUSED && x->pass->doubted)
        pass_withdraw(x->pass);
    const char *problem = claim_problem(&x->claim);
    if (state == CLAIM_LOST)
        problem = arena_format(x->arena, "the connection to %s cannot be used: %s",
                               x->asked.http.host, problem);
    return give_up(x, state == CLAIM_REFUSED ? 403 : 502, problem);
}

/* Before anything is sent: the fixed checks, the connection's permits, and the request's own. */
#include "gateway/exchange/fieldwork.h"
#include "gateway/exchange/inside.h"

static bool answer_malformed(struct exchange *x, unsigned status, const char *problem) {
    x->front->last = true;
    return exchange_answer(x, status, malformed_text(x, problem));
}

/* Ends the exchange if its request will never be complete. */
static bool end_if_cut(struct exchange *x) {
    const struct message *m = &x->front->in;
    if (m->state != MESSAGE_CUT)
        return false;
    return m->fault ? answer_malformed(x, m->fault, m->problem) : exchange_enter(x, PHASE_OVER);
}

static bool parse_target(struct exchange *x, struct err *e) {
    const struct http_head *h = &x->front->in.head;
    const struct visitor *v = x->visitor;
    if (!channel_method_is_valid(h->method))
        return err_set(e, "a method is in upper case, and at most %d bytes", CHANNEL_METHOD_MAX);
    if (slice_is(h->method, "CONNECT"))
        return err_set(e, "a CONNECT is inside a tunnel");
    return target_parse(x->arena, h, v->fixed ? &v->tunnel : NULL, &x->target, e);
}

static bool refuse_frame(struct exchange *x, const char *problem) {
    mcp_server_note_refusal(&x->errand->server->mcp);
    return exchange_answer(x, 403,
                           arena_format(x->arena, "MCP frame refused: the message %s", problem));
}

/* Reads what rules are to see of the request. */
static bool inspect(struct exchange *x) {
    const struct field_subject subject = { &x->request, &x->target, buf_slice(&x->spool) };
    struct request_field *found;
    size_t count;
    struct err e;
    if (x->errand && x->front->upgrade)
        return refuse_frame(x, "asks for a WebSocket, whose calls could not be decided");
    x->proxy->held -= x->spool.len;
    bool sound = !x->errand || errand_read(x->errand, x->arena, &x->request, &x->spool, &e);
    x->proxy->held += x->spool.len;
    if (!sound)
        return refuse_frame(x, e.msg);
    if (!fields_extract(&x->proxy->settings.fields, x->arena, subject, &found, &count, &e)) {
        x->cause = arena_str(x->arena, slice_of(e.msg));
        return exchange_refuse(x, REFUSAL_FIELD);
    }
    x->asked.http.fields = found;
    x->asked.http.field_count = count;
    return exchange_enter(x, PHASE_NAME);
}

static bool hold_if_needed(struct exchange *x) {
    const struct settings *settings = &x->proxy->settings;
    struct leg *front = x->front;
    x->for_fields = fields_need_body(&settings->fields, &x->request, &x->target);
    x->held = x->for_fields || x->errand ||
              (front->in.length == LENGTH_UNKNOWN &&
               channel_client_needs(x->proxy->channel, NEEDS_BODY_BYTES)) ||
              (x->credential && credential_needs_body(x->credential, &x->request));
    if (!x->held || front->upgrade)
        return inspect(x);
    if (http_field_lists(&x->request, "expect", SLICE("100-continue"))) {
        ARENA_PUSH(x->arena, front->out.interims, front->out.interim_count)->status = 100;
        fieldwork_remove(&x->request, "expect");
        task_wake(front->carrier);
    }
    return exchange_enter(x, PHASE_HOLD);
}

/* A repeated `tracestate` is one list. */
static struct trace_context trace_in(struct arena *a, const struct http_head *h) {
    SCOPED(buf_free) struct buf state = { 0 };
    struct slice parent;
    if (http_field_count(h, "traceparent", &parent) != 1)
        return (struct trace_context){ 0 };
    for (const struct http_field *f = h->fields; f < h->fields + h->field_count; f++)
        if (slice_is_nocase(f->name, "tracestate"))
            buf_printf(&state, "%s%.*s", state.len ? "," : "", SLICE_ARG(f->value));
    return trace_copy(a, trace_context_of(parent, buf_slice(&state)));
}

bool step_check(struct exchange *x) {
    const struct credentials *credentials = x->proxy->settings.credentials;
    const struct visitor *v = x->visitor;
    const struct http_head *h = &x->front->in.head;
    struct err e;
    enum refusal why;
    x->front->last |= v->verdict != NULL;
    if (v->verdict)
        return exchange_answer(x, v->verdict_status, v->verdict);
    if (x->excess)
        return exchange_answer(
            x, 503,
            arena_format(x->arena, "the gateway takes at most %d requests at once", EXCHANGES_MAX));
    if (end_if_cut(x))
        return true;
    if (!parse_target(x, &e))
        return answer_malformed(x, 400, e.msg);

    const struct endpoint *to = &x->target.endpoint;
    x->asked = (struct request){
        .action = ACTION_HTTP_REQUEST,
        .trace = trace_in(x->arena, h),
        .http = { .host = to->host.text,
                  .port = to->port,
                  .method = arena_str(x->arena, h->method),
                  .path = x->target.path,
                  .intercepted = to->tls },
    };
    if (x->target.misdirected || v->misdirected)
        return exchange_refuse(x, REFUSAL_AUTHORITY);
    x->credential = credential_find(credentials, &x->target);
    if (x->credential &&
        !credential_admits(x->credential, v->origin, h, &x->target, &x->asked.http.unasked, &why))
        return exchange_refuse(x, why);
    struct remote_server *server = remote_server_at(&x->proxy->settings.servers, to->host.text);
    if (server) {
        x->errand = arena_alloc(x->arena, 1, sizeof *x->errand);
        *x->errand =
            (struct errand){ server, &x->task, &x->proxy->held, .held_max = EXCHANGE_HELD_MAX };
    }
    x->request = fieldwork_request(x->arena, h,
                                   server || credentials_want_identity(credentials, to->host.text));
    return hold_if_needed(x);
}

bool step_hold(struct exchange *x) {
    if (end_if_cut(x))
        return true;
    upload_spool(x);
    if ((x->for_fields && x->spool.len > FIELDS_BODY_MAX) ||
        (x->errand && x->spool.len > FRAME_MAX))
        return inspect(x);
    if (x->spool.len && x->proxy->held > EXCHANGE_HELD_MAX)
        return exchange_answer(
            x, 413,
            arena_format(x->arena,
                         "this body must be held until it is complete, to be measured for a rule "
                         "or signed for AWS, and at most %d MiB can be held at once; declare its "
                         "length and, for AWS, its digest",
                         EXCHANGE_HELD_MAX >> 20));
    return x->spooled && inspect(x);
}

bool admit_claim(struct exchange *x, bool fresh) {
    const struct leg *front = x->front;
    const struct want want = {
        .to = &x->target.endpoint,
        .origin = x->visitor->origin,
        .pass = x->pass,
        .manner = front->upgrade || x->needs_http1 ? MANNER_HTTP1
                  : x->target.endpoint.tls         ? MANNER_EITHER
                  : front->http2                   ? MANNER_HTTP2
                                                   : MANNER_HTTP1,
        .fresh = fresh,
        .patient = front->http2,
        .deserted = exchange_is_deserted(x),
    };
    claim_drop(&x->claim);
    x->claim_is_fresh = fresh;
    if (claim_make(&x->claim, x->proxy, &want, &x->visitor->spare))
        return true;
    exchange_tell(x, 503,
                  arena_format(x->arena, "the gateway holds at most %zu connections to servers",
                               x->proxy->servers_max));
    return false;
}

bool step_name(struct exchange *x) {
    struct visitor *v = x->visitor;
    const struct endpoint *to = &x->target.endpoint;
    if (end_if_cut(x))
        return true;
    if (!x->naming && !pass_covers(v->pass, to))
        x->naming = dial_decide_name(x->proxy, to, task_waker(&x->task));
    if (x->naming) {
        struct dial_result r = dial_take(x->naming);
        if (r.state == DIAL_PENDING && exchange_is_deserted(x))
            dial_withdraw(x->naming);
        if (r.state == DIAL_PENDING)
            return false;
        if (r.state != DIAL_DONE)
            return exchange_answer(x, 403, arena_str(x->arena, r.why));
        pass_drop(&v->pass);
        v->pass = pass_new(x->proxy, to, r);
        dial_free(x->naming);
        x->naming = NULL;
    }
    x->pass = pass_hold(v->pass);
    return exchange_enter(x, admit_claim(x, x->retries > 0) ? PHASE_CLAIM : PHASE_OVER);
}

static struct channel_call call_relying(const struct exchange *x, enum call_kind kind) {
    return (struct channel_call){
        .kind = kind,
        .relies_on = { x->pass->permit, claim_permit(&x->claim) },
        .relies_count = 2,
    };
}

static void on_decided(void *context, const struct channel_answer *answer) {
    struct exchange *x = context;
    task_wake(&x->task);
    if (answer->stale) {
        x->pass->doubted = true;
        claim_retire(&x->claim);
    }
    if (answer->yes) {
        x->permit = answer->permit;
        x->warrant.epoch = answer->epoch;
        x->proxy->awaited++;
        exchange_enter(x, x->errand ? PHASE_GATES : PHASE_SEND);
    } else if (answer->stale && x->retries < EXCHANGE_RETRIES_MAX) {
        exchange_retry(x);
    } else {
        const struct channel_call recheck = call_relying(x, CALL_RECHECK);
        if (answer->stale) /* Only that puts the refusal on record. */
            channel_client_call(x->proxy->channel, &recheck, NULL, NULL);
        exchange_answer(x, 403,
                        arena_format(x->arena, "%s%.*s", answer->stale ? "" : "http:request gate: ",
                                     SLICE_ARG(answer->text)));
    }
}

bool step_claim(struct exchange *x) {
    enum claim_state state = claim_state(&x->claim);
    if (end_if_cut(x))
        return true;
    if (state == CLAIM_DIALLING && exchange_is_deserted(x))
        claim_desert(&x->claim);
    if (state == CLAIM_DIALLING)
        return false;
    if (state == CLAIM_REFUSED && x->pass->doubted && x->retries < EXCHANGE_RETRIES_MAX)
        return exchange_retry(x);
    if (state == CLAIM_REFUSED && x->pass->doubted)
        pass_withdraw(x->pass);
    if (state == CLAIM_REFUSED || state == CLAIM_UNREACHABLE)
        return exchange_answer(x, state == CLAIM_REFUSED ? 403 : 502, claim_problem(&x->claim));
    if (x->proxy->draining)
        return exchange_answer(x, 503, "the box is stopping");
    struct channel_call ask = call_relying(x, CALL_ASK);
    x->warrant.read = upload_extent(x);
    return exchange_call(x, &ask, on_decided);
}

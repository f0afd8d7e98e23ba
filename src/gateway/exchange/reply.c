/* The reply: its status is recorded, and then it is relayed without any secret. */
#include "gateway/exchange/fieldwork.h"
#include "gateway/exchange/inside.h"

enum { ANY_ERROR = 400 };

static void wake_in(struct exchange *x, enum phase phase) {
    exchange_enter(x, phase);
    task_wake(&x->task);
}

/* So that no limit on bytes is undercounted, a body counts as delivered once it is on its way. A
 * server may give its status early and go on reading, so what is still to come then counts too. */
bool reply_report(struct exchange *x, enum outcome_kind kind, channel_answered *recorded) {
    struct channel_call call = { .kind = CALL_REPORT, .permit = x->permit, .outcome.kind = kind };
    if (kind != OUTCOME_FAILED)
        call.outcome.body_bytes = (int64_t)x->uploaded;
    if (kind == OUTCOME_COMPLETED)
        call.outcome.status = x->back->in.head.status;
    call.keep = x->kept = kind == OUTCOME_COMPLETED && upload_is_going(x);
    if (x->kept && upload_length(x) > call.outcome.body_bytes)
        call.outcome.body_bytes = upload_length(x);
    if (!x->kept)
        guard_free(&x->guard);
    x->proxy->awaited--;
    return exchange_call(x, &call, recorded);
}

static void end_once_recorded(void *context, const struct channel_answer *answer) {
    (void)answer;
    wake_in(context, PHASE_OVER);
}

bool reply_never_asked(struct exchange *x) {
    return reply_report(x, OUTCOME_FAILED, end_once_recorded);
}

static bool is_wanted(const struct exchange *x) {
    return x->front->carrier && x->front->out.state == MESSAGE_OPEN;
}

static const char *describe_failure(struct exchange *x) {
    const struct message *m = &x->back->in;
    return arena_format(x->arena,
                        m->fault ? "the reply of %s is malformed: %s"
                                 : "the connection to %s ended with no reply: %s",
                        x->asked.http.host, m->problem);
}

static bool can_send_again(const struct exchange *x) {
    struct slice method = x->request.method;
    bool harmless = slice_is(method, "GET") || slice_is(method, "HEAD");
    return (x->back->unprocessed || (x->back->raced && harmless)) &&
           (x->spooled || x->uploaded == 0) && x->retries < EXCHANGE_RETRIES_MAX;
}

static void on_failure_recorded(void *context, const struct channel_answer *answer) {
    struct exchange *x = context;
    task_wake(&x->task);
    x->needs_http1 |= x->back->needs_http1;
    /* An HTTP/1.1 client knows what to do when a connection that it reuses closes. */
    if (is_wanted(x) && answer->yes && can_send_again(x))
        exchange_retry(x);
    else if (!is_wanted(x) || (x->back->raced && !x->front->http2 && x->visitor->requests > 1))
        exchange_enter(x, PHASE_OVER);
    else
        exchange_answer(x, 502, describe_failure(x));
}

static struct secrets hidden_in(struct exchange *x, unsigned status) {
    return credentials_hidden_in(x->proxy->settings.credentials, x->arena, x->asked.http.host,
                                 status);
}

/* The client may need a gRPC message in order to send the next. */
static bool scrub_content(struct exchange *x, struct buf *from, struct buf *to) {
    bool ends_message = x->scrubber.keeps_length && grpc_advance(&x->grpc, buf_slice(from));
    if (x->grpc.garbled)
        return false;
    scrub_pour(&x->scrubber, from, to);
    if (ends_message)
        scrub_end(&x->scrubber, to);
    return true;
}

static bool take_content(struct exchange *x) {
    struct message *in = &x->back->in, *out = x->scrubbed;
    if (out->state != MESSAGE_OPEN || out->data.len || (!in->data.len && in->state == MESSAGE_OPEN))
        return false;
    SCOPED(buf_free) struct buf piece = { 0 };
    message_take(in, &piece);
    if (in->data.len == 0)
        out->state = in->state;
    if (!(x->frames ? frame_scrubber_add(x->frames, &piece, &out->data)
                    : scrub_content(x, &piece, &out->data)))
        out->state = MESSAGE_CUT;
    if (out->state == MESSAGE_WHOLE) {
        scrub_end(&x->scrubber, &out->data);
        out->trailers = fieldwork_reply(x->arena, &in->trailers, x->scrubber.secrets, false);
    }
    task_wake(x->back->carrier);
    return true;
}

static bool relay_content(struct exchange *x) {
    struct message *out = &x->front->out;
    bool changed = take_content(x);
    if (x->scrubbed != out)
        changed |= errand_relay(x->errand, x->scrubbed, out);
    if (changed)
        task_wake(x->front->carrier);
    return changed;
}

/* A secret that spanned two messages would pass, so an echo must not easily look like this. */
static bool is_grpc(const struct exchange *x) {
    const struct message *in = &x->back->in;
    return x->back->http2 && in->length == LENGTH_UNKNOWN && grpc_is_type_of(&in->head) &&
           slice_is(x->request.method, "POST") && grpc_is_type_of(&x->request);
}

static void begin_relay(struct exchange *x) {
    const struct message *in = &x->back->in;
    struct message *out = &x->front->out;
    bool scrubs = x->scrubber.secrets.count > 0;
    x->scrubber.keeps_length = scrubs && is_grpc(x);
    if (scrubs && in->head.status == 101)
        x->frames = frame_scrubber_new(x->scrubber.secrets, &x->proxy->held, EXCHANGE_HELD_MAX);
    /* Where no body follows, as after HEAD, a length describes the resource and frames nothing. */
    out->head =
        fieldwork_reply(x->arena, &in->head, x->scrubber.secrets, in->length == LENGTH_NONE);
    out->headed = true;
    out->length = in->length;
    bool reads = x->errand && errand_reads_reply(x->errand, in);
    x->scrubbed = reads ? arena_alloc(x->arena, 1, sizeof *out) : out;
    relay_content(x);
    if ((scrubs || reads) && in->length > 0) /* Either may change the length. */
        out->length = out->state == MESSAGE_WHOLE ? (int64_t)out->data.len : LENGTH_UNKNOWN;
    task_wake(x->front->carrier);
    exchange_enter(x, PHASE_RELAY);
}

static void on_status_recorded(void *context, const struct channel_answer *answer) {
    struct exchange *x = context;
    const struct message *in = &x->back->in;
    bool has_content = in->length != LENGTH_NONE && in->length != 0;
    task_wake(&x->task);
    x->scrubber.secrets = hidden_in(x, in->head.status);
    if (!is_wanted(x))
        exchange_enter(x, PHASE_OVER);
    else if (!answer->yes)
        exchange_answer(x, 502, "the reply is withheld, because it could not be recorded");
    else if (in->fault && in->data.len == 0)
        exchange_answer(x, 502, describe_failure(x));
    else if (x->scrubber.secrets.count && has_content && !credential_can_scrub(&in->head))
        exchange_refuse(x, REFUSAL_COMPRESSED);
    else
        begin_relay(x);
}

static void relay_interims(struct exchange *x) {
    const struct message *in = &x->back->in;
    struct message *out = &x->front->out;
    while (x->interims_seen < in->interim_count && is_wanted(x)) {
        struct http_head head = fieldwork_reply(x->arena, &in->interims[x->interims_seen++],
                                                hidden_in(x, ANY_ERROR), false);
        *ARENA_PUSH(x->arena, out->interims, out->interim_count) = head;
        task_wake(x->front->carrier);
    }
}

bool step_await(struct exchange *x) {
    const struct leg *back = x->back;
    bool changed = upload(x);
    relay_interims(x);
    if (back->in.headed)
        return reply_report(x, OUTCOME_COMPLETED, on_status_recorded);
    if (back->in.state == MESSAGE_CUT)
        return reply_report(x, back->unsent ? OUTCOME_FAILED : OUTCOME_INDETERMINATE,
                            on_failure_recorded);
    /* The connection may be dead, and the client's next try must not join it. */
    if (back->http2 && exchange_is_deserted(x))
        claim_retire(&x->claim);
    if (!is_wanted(x) &&
        alarm_await(&x->patience, &x->proxy->loop, EXCHANGE_ORPHAN_SECONDS, &x->task))
        return reply_report(x, OUTCOME_INDETERMINATE, end_once_recorded);
    return changed;
}

bool step_relay(struct exchange *x) {
    const struct message *out = &x->front->out;
    bool changed = upload(x);
    if (!x->back->carrier) /* The connection is free, though the client may be slow to read. */
        exchange_leave_server(x);
    changed |= x->front->carrier && relay_content(x);
    /* After a success, the server may want the rest of the request. */
    bool lingers = out->state == MESSAGE_WHOLE && out->head.status < 300 && x->back->carrier &&
                   x->back->out.state != MESSAGE_CUT;
    if (is_wanted(x) || lingers)
        return changed;
    return exchange_enter(x, PHASE_OVER);
}

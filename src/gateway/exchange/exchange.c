/* An exchange's life, its calls to the monitor, and the gateway's own replies. */
#include "gateway/exchange/fieldwork.h"
#include "gateway/exchange/inside.h"

static void put_reply(struct leg *l, unsigned status, const char *type, struct buf *body) {
    struct message *m = &l->out;
    m->head = (struct http_head){ .status = status };
    http_add_field(&l->arena, &m->head, SLICE("Content-Type"), slice_of(type));
    if (status == 403)
        http_add_field(&l->arena, &m->head, SLICE(REFUSAL_MARKER), SLICE("refused"));
    m->length = slice_is(l->in.head.method, "HEAD") ? LENGTH_NONE : (int64_t)body->len;
    if (m->length != LENGTH_NONE)
        buf_pour(&m->data, body);
    m->headed = true;
    m->state = MESSAGE_WHOLE;
    l->last |= status == 400;
    task_wake(l->carrier);
}

void exchange_put_notice(struct leg *l, unsigned status, const char *text) {
    SCOPED(buf_free) struct buf body = { 0 };
    buf_printf(&body, "%s%s\n", status == 403 ? "" : "box: ", text);
    put_reply(l, status, "text/plain; charset=utf-8", &body);
}

static void put_denial_frame(struct leg *l, const char *id, const char *text) {
    SCOPED(buf_free) struct buf body = { 0 };
    frame_add_error(&body, id, RPC_DENIED, text);
    put_reply(l, 403, "application/json", &body);
}

void exchange_tell(struct exchange *x, unsigned status, const char *text) {
    struct message *m = &x->front->out;
    if (m->state != MESSAGE_OPEN)
        return;
    if (m->headed)
        m->state = MESSAGE_CUT;
    else if (status == 403 && x->errand && x->errand->id[0])
        put_denial_frame(x->front, x->errand->id, text);
    else
        exchange_put_notice(x->front, status, text);
    task_wake(x->front->carrier);
}

bool exchange_answer(struct exchange *x, unsigned status, const char *text) {
    exchange_tell(x, status, text);
    return exchange_enter(x, PHASE_OVER);
}

bool exchange_call(struct exchange *x, struct channel_call *call, channel_answered *answered) {
    call->request = x->asked;
    call->request.http.body_bytes = upload_length(x) == LENGTH_NONE ? 0 : upload_length(x);
    channel_client_call(x->proxy->channel, call, answered, x);
    return exchange_enter(x, PHASE_MONITOR);
}

static void on_refused(void *context, const struct channel_answer *answer) {
    struct exchange *x = context;
    exchange_answer(x, 403,
                    arena_format(x->arena, "%s: %.*s%s%s", x->gate, SLICE_ARG(answer->text),
                                 x->cause ? "\nbox: " : "", x->cause ? x->cause : ""));
    task_wake(&x->task);
}

bool exchange_refuse(struct exchange *x, enum refusal refusal) {
    static const char *const headlines[REFUSALS] = {
        [REFUSAL_AUTHORITY] = "request authority rejected",
        [REFUSAL_PLAINTEXT] = "credential not permitted on a plaintext request",
        [REFUSAL_COMPRESSED] = "response blocked by egress control",
    };
    x->gate = headlines[refusal] ? headlines[refusal] : "blocked by egress control";
    return exchange_call(x, &(struct channel_call){ .kind = CALL_REFUSE, .refusal = refusal },
                         on_refused);
}

void exchange_leave_server(struct exchange *x) {
    guard_free(&x->guard);
    body_signer_free(x->signer);
    x->signer = NULL;
    claim_drop(&x->claim);
    if (x->kept)
        permit_release(x->proxy, x->permit);
    x->kept = false;
}

static void forget_attempt(struct exchange *x) {
    exchange_leave_server(x);
    if (x->back)
        leg_disown(x->back);
    x->back = NULL;
    pass_drop(&x->pass);
    alarm_clear(&x->patience);
}

bool exchange_retry(struct exchange *x) {
    forget_attempt(x);
    x->retries++;
    x->uploaded = x->interims_seen = 0;
    return exchange_enter(x, PHASE_NAME);
}

static void exchange_free(struct exchange *x) {
    forget_attempt(x);
    dial_free(x->naming);
    if (x->credential)
        credential_cancel(x->credential, task_waker(&x->task));
    x->proxy->held -= x->spool.len;
    buf_free(&x->spool);
    scrub_free(&x->scrubber);
    frame_scrubber_free(x->frames);
    if (x->errand)
        errand_free(x->errand);
    if (x->scrubbed && x->scrubbed != &x->front->out)
        buf_free(&x->scrubbed->data);
    leg_disown(x->front);
    visitor_drop(x->visitor);
    task_cancel(&x->task);
    free(x);
}

static bool step_monitor(struct exchange *x) {
    if (exchange_is_deserted(x))
        channel_client_withdraw(x->proxy->channel, x);
    return false;
}

static void run(void *context) {
    static bool (*const steps[PHASES])(struct exchange *) = {
        [PHASE_CHECK] = step_check, [PHASE_HOLD] = step_hold,   [PHASE_NAME] = step_name,
        [PHASE_CLAIM] = step_claim, [PHASE_GATES] = step_gates, [PHASE_SEND] = step_send,
        [PHASE_AWAIT] = step_await, [PHASE_RELAY] = step_relay, [PHASE_MONITOR] = step_monitor,
    };
    struct exchange *x = context;
    while (steps[x->phase] && steps[x->phase](x))
        ;
    if (x->phase == PHASE_OVER)
        exchange_free(x);
}

struct leg *exchange_leg_new(struct proxy *p) {
    struct leg *l = leg_new();
    l->census = &p->exchanges;
    p->exchanges++;
    return l;
}

void exchange_start(struct visitor *v, struct leg *front) {
    struct exchange *x = xcalloc(1, sizeof *x);
    x->proxy = v->proxy;
    x->visitor = visitor_hold(v);
    v->requests++;
    x->task = (struct task){ .run = run, .context = x };
    x->claim.task = front->owner = &x->task;
    x->excess = v->proxy->exchanges > EXCHANGES_MAX;
    x->front = front;
    x->arena = &front->arena;
    task_wake(&x->task);
}

/* The monitor's end. It takes from the courier three bounded numbers and a text to show. */
#include "gateway/courier/courier.h"

#include "base/io.h"
#include "base/text.h"
#include "gateway/settings.h"

#include <signal.h>
#include <stdio.h>

struct courier {
    struct child process;
    int control;
};

static bool post(void *context, enum otlp_signal signal, struct slice lines, struct receipt *out) {
    const struct courier *c = context;
    SCOPED(buf_free) struct buf order = { 0 }, problem = { 0 };
    char reply[CONTROL_REPLY_MAX];
    buf_add_char(&order, (char)('0' + signal));
    buf_add(&order, lines);
    ssize_t len = parcel_send(c->control, buf_slice(&order))
                      ? message_receive(c->control, reply, sizeof reply, NULL)
                      : -1;
    struct wire in = { .rest = { reply, len > 0 ? (size_t)len : 0 } };
    struct receipt r = { .status = (unsigned)wire_u64(&in, 999) };
    r.retry_after = (unsigned)wire_u64(&in, RETRY_AFTER_MAX);
    r.rejected = wire_u64(&in, UINT32_MAX);
    text_add_inert(&problem, wire_slice(&in, sizeof reply), sizeof r.problem - sizeof "...");
    snprintf(r.problem, sizeof r.problem, "%s", buf_str(&problem));
    if (wire_done(&in))
        *out = r;
    return wire_done(&in);
}

static void interrupt(void *context) {
    shutdown(((struct courier *)context)->control, SHUT_RDWR);
}

static void courier_close(void *context) {
    struct courier *c = context;
    child_stop(&c->process, SIGKILL);
    drop_fd(&c->control);
    free(c);
}

static bool send_settings(int control, const struct config *c, const struct target_config *t,
                          struct err *e) {
    SCOPED(buf_wipe) struct buf out = { 0 };
    const char *secret = config_secret_of(&t->secret);
    settings_put_network(&out, &c->gateway);
    wire_put_slice(&out, slice_of(t->host.text));
    wire_put_u64(&out, t->port);
    wire_put_u64(&out, t->tls);
    wire_put_str(&out, t->base_path);
    wire_put_str(&out, secret ? t->secret.header : "");
    wire_put_str(&out, secret ? t->secret.prefix : "");
    buf_reserve(&out, (secret ? strlen(secret) : 0) + 32); /* So that growth leaves no copy. */
    wire_put_str(&out, secret ? secret : "");
    return parcel_send(control, buf_slice(&out)) || err_set(e, "send its settings: %m");
}

bool courier_start(const struct config *config, const struct target_config *target,
                   struct carrier *out, struct err *e) {
    struct courier *c = xcalloc(1, sizeof *c);
    int far = c->control = -1;
    bool ok = (child_pair(&c->control, &far) || err_set(e, "make a socket: %m")) &&
              child_start(&c->process, (const char *[]){ COURIER_PROCESS_NAME, NULL },
                          (const char *[]){ NULL }, &far, 1, e);
    drop_fd(&far);
    if (!ok || !send_settings(c->control, config, target, e)) {
        courier_close(c);
        return err_wrap(e, "start the courier of [telemetry.%s]", target->label);
    }
    *out = (struct carrier){ post, interrupt, courier_close, c };
    return true;
}

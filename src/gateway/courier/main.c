/* The courier process. When it loses the monitor it exits in silence. */
#include "gateway/courier/courier.h"

#include "gateway/confine.h"
#include "gateway/courier/post.h"

#include <signal.h>
#include <sys/prctl.h>

static bool get_collector(struct wire *in, struct collector *c, struct err *e) {
    struct settings *s = &c->proxy.settings;
    if (!settings_get_network(in, s, e))
        return false;
    bool named = host_parse(wire_slice(in, HOST_MAX), &c->at.host);
    c->at.port = (uint16_t)wire_u64(in, UINT16_MAX);
    c->at.tls = wire_u64(in, 1);
    c->base_path = wire_str(in, PARCEL_MAX);
    c->secret.name = slice_of(wire_str(in, PARCEL_MAX));
    const char *prefix = wire_str(in, PARCEL_MAX), *secret = wire_str(in, PARCEL_MAX);
    c->secret.value = slice_of(arena_format(&s->arena, "%s%s", prefix, secret));
    return (named && wire_done(in)) || err_set(e, "the settings are malformed");
}

static bool prepare(struct collector *c, struct err *e) {
    struct settings *s = &c->proxy.settings;
    struct wire in = { 0 };
    if (!parcel_receive(CONTROL_FD, &s->arena, &in.rest))
        _exit(1);
    return get_collector(&in, c, e) && tls_init(&c->proxy.tls, e) &&
           settings_trust(s, &c->proxy.tls, e) && confine_enter(tls_roots_dir(), &c->proxy.loop, e);
}

/* One that could not be made ready posts nothing, and gives `fault` in each receipt. */
static bool serve(struct collector *c, const struct err *fault) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf reply = { 0 };
    struct slice order, digit;
    uint64_t signal;
    if (!parcel_receive(CONTROL_FD, &a, &order) || !slice_take(&order, 1, &digit) ||
        !slice_to_u64(digit, OTLP_SIGNALS - 1, &signal))
        return false;
    struct receipt r = fault ? (struct receipt){ 0 } : collector_post(c, signal, order);
    wire_put_u64(&reply, r.status);
    wire_put_u64(&reply, r.retry_after);
    wire_put_u64(&reply, r.rejected);
    wire_put_slice(&reply, slice_of(fault ? fault->msg : r.problem));
    return send(CONTROL_FD, reply.ptr, reply.len, 0) >= 0;
}

int courier_main(void) {
    static struct collector c;
    struct err e;
    if (!confine_attach(CONTROL_FD, &e))
        die("%s", e.msg);
    prctl(PR_SET_NAME, COURIER_PROCESS_NAME, 0L, 0L, 0L);
    signal(SIGPIPE, SIG_IGN);
    bool ready = prepare(&c, &e);
    while (serve(&c, ready ? NULL : &e))
        ;
    _exit(0);
}

/* The gateway process: its start, and the descriptors that it serves. When it loses the
 * monitor it exits in silence, since the monitor is the one to say what went wrong. */
#include "base/clock.h"
#include "gateway/capture/entrance.h"
#include "gateway/confine.h"
#include "gateway/gateway.h"
#include "gateway/otlp/conduit.h"
#include "gateway/remote/survey.h"

#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

enum { ANSWER_DUE_US = 200 };

struct process {
    struct proxy proxy;
    uv_poll_t control, channel;
    bool channel_full;
    uv_prepare_t before_waiting;
    uv_idle_t awake; /* While it is active, the loop looks and does not sleep. */
    int64_t worked_at;
};

static void watch(struct process *p, uv_poll_t *poll, int fd, uv_poll_cb readable) {
    int failure = uv_poll_init(&p->proxy.loop, poll, fd);
    if (failure)
        die("gateway: watch a socket: %s", uv_strerror(failure));
    poll->data = p;
    uv_poll_start(poll, UV_READABLE, readable);
}

static void on_control(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct process *p = poll->data;
    if (entrances_receive(&p->proxy, CONTROL_FD))
        return;
    p->proxy.draining = true;
    uv_poll_stop(&p->control);
}

static void on_channel(uv_poll_t *poll, int status, int events) {
    (void)events;
    struct process *p = poll->data;
    struct err e;
    if (status < 0 || !channel_client_receive(p->proxy.channel, &e))
        _exit(1);
}

static void do_nothing(uv_idle_t *idle) {
    (void)idle;
}

/* Every request waits for the monitor twice, and waking an idle core takes longer than that. */
static void stay_awake_for_answers(struct process *p, bool worked) {
    if (worked)
        p->worked_at = monotonic_us();
    if (channel_client_is_idle(p->proxy.channel) || monotonic_us() - p->worked_at > ANSWER_DUE_US) {
        uv_idle_stop(&p->awake);
        return;
    }
    uv_idle_start(&p->awake, do_nothing);
    if (!worked)
        sched_yield();
}

static void before_waiting(uv_prepare_t *prepare) {
    struct process *p = prepare->data;
    struct err e;
    bool full;
    bool worked = tasks_run();
    if (!channel_client_send(p->proxy.channel, &full, &e))
        _exit(1);
    if (full != p->channel_full)
        uv_poll_start(&p->channel, UV_READABLE | (full ? UV_WRITABLE : 0), on_channel);
    p->channel_full = full;
    stay_awake_for_answers(p, worked);
    if (p->proxy.draining && p->proxy.awaited == 0 && channel_client_is_idle(p->proxy.channel) &&
        conduit_is_idle()) {
        shutdown(CHANNEL_FD, SHUT_WR); /* An exit closes it only after freeing all our memory. */
        sched_yield();                 /* The monitor may have been woken on this core. */
        _exit(0);
    }
}

static bool prepare(struct process *p, struct buf *ca_pem, struct err *e) {
    const struct settings *s = &p->proxy.settings;
    /* The monitor listens for a failure only once it has sent the settings. */
    bool has_ca = tls_init(&p->proxy.tls, e) && ca_add_pem(p->proxy.tls.ca, ca_pem, e);
    if (!settings_receive(CONTROL_FD, &p->proxy.settings, e) || !has_ca ||
        !entrances_prepare(&p->proxy, e) || !settings_trust(s, &p->proxy.tls, e))
        return false;
    p->proxy.channel = channel_client_new(CHANNEL_FD);
    for (size_t i = 0; i < s->servers.count; i++)
        s->servers.items[i].mcp.channel = p->proxy.channel;
    return confine_enter(tls_roots_dir(), &p->proxy.loop, e);
}

int gateway_main(void) {
    static struct process p;
    struct err e;
    if (!confine_attach(CONTROL_FD, &e))
        die("%s", e.msg);
    prctl(PR_SET_NAME, GATEWAY_PROCESS_NAME, 0L, 0L, 0L);
    signal(SIGPIPE, SIG_IGN);
    /* Buffers come and go with each request, and must not take the heap's end with them. */
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);

    SCOPED(buf_free) struct buf reply = { 0 };
    buf_add_char(&reply, CONTROL_READY);
    bool ready = prepare(&p, &reply, &e);
    if (!ready) {
        buf_truncate(&reply, 0);
        buf_printf(&reply, "%c%s", CONTROL_FAILED, e.msg);
    }
    if (send(CONTROL_FD, reply.ptr, reply.len, 0) < 0 || !ready)
        _exit(1);

    watch(&p, &p.control, CONTROL_FD, on_control);
    watch(&p, &p.channel, CHANNEL_FD, on_channel);
    conduit_start(&p.proxy.loop, CONDUIT_FD);
    credentials_start(p.proxy.settings.credentials, &p.proxy.loop, p.proxy.settings.keys);
    if (p.proxy.settings.servers.surveyed)
        surveys_start(&p.proxy);
    uv_idle_init(&p.proxy.loop, &p.awake);
    uv_prepare_init(&p.proxy.loop, &p.before_waiting);
    p.before_waiting.data = &p;
    uv_prepare_start(&p.before_waiting, before_waiting);
    uv_run(&p.proxy.loop, UV_RUN_DEFAULT);
    _exit(1);
}

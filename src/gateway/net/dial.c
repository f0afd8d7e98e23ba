#include "gateway/net/dial.h"

#include "gateway/net/lookup.h"
#include "gateway/proxy.h"

struct dial {
    struct proxy *proxy;
    const struct routes *routes;
    struct endpoint to;
    struct waker waker;
    struct dial_result result;
    struct buf why;
    uint32_t name_permit;

    struct lookup lookup;
    struct addresses targets; /* None, if the upstream proxy is to resolve the name. */
    size_t targets_tried;
    struct host judged;    /* What the permit is for: an address, or else the name. */
    struct addresses hops; /* Where a socket may go for it: there, or to the upstream proxy. */
    size_t hops_tried;

    bool name_only;
    bool undecided; /* See dial_for_operator. */
    bool routed;    /* The operator gave the targets. */
    bool proxied, greeted, connected;
    bool asking, abandoned;
    bool withdrawn;  /* Also for the questions that are still to come. */
    bool unreported; /* result.permit awaits its outcome. */
};

static void try_next_target(struct dial *d);
static void try_next_hop(struct dial *d);

/* May free `d`, so it is the last thing that a caller does. */
static void settle(struct dial *d, enum dial_state state) {
    d->result.state = state;
    d->waker.wake(d->waker.context);
}

static void report(struct dial *d, enum outcome_kind kind, bool keep, channel_answered *recorded) {
    if (d->undecided) {
        d->unreported = false;
        return;
    }
    struct channel_call call = {
        .kind = CALL_REPORT,
        .permit = d->result.permit,
        .outcome.kind = kind,
        .keep = keep,
    };
    channel_client_call(d->proxy->channel, &call, recorded, d);
    d->unreported = false;
    d->result.has_permit = keep;
}

static void call_about(struct dial *d, struct channel_call call, const char *ip,
                       channel_answered *answered) {
    call.request = (struct request){
        .action = ACTION_NET_CONNECT,
        .net = { .host = d->to.host.text, .ip = ip, .port = d->to.port },
    };
    d->asking = true;
    channel_client_call(d->proxy->channel, &call, answered, d);
    if (d->withdrawn)
        dial_withdraw(d);
}

/* True if the dial goes on, with a permit. Otherwise it may have been freed. */
static bool heed(struct dial *d, const struct channel_answer *answer, bool is_permit) {
    d->asking = false;
    d->unreported = is_permit;
    d->result.permit = answer->permit;
    d->result.epoch = answer->epoch;
    d->result.stale = answer->stale;
    if (d->abandoned) {
        dial_free(d);
        return false;
    }
    if (!is_permit) {
        buf_truncate(&d->why, 0);
        buf_add(&d->why, answer->text);
        settle(d, DIAL_REFUSED);
    }
    return is_permit;
}

static void on_refused(void *context, const struct channel_answer *answer) {
    (void)heed(context, answer, false);
}

static void note_failure(struct dial *d, const char *doing, const char *cause) {
    buf_truncate(&d->why, 0);
    buf_printf(&d->why, "cannot %s %s", doing, d->to.host.text);
    if (d->proxied && d->unreported)
        buf_printf(&d->why, " through upstream_proxy %s", d->routes->proxy.text);
    buf_printf(&d->why, ": %s", cause);
}

static void hop_failed(struct dial *d, const char *cause) {
    note_failure(d, "connect to", cause);
    if (d->result.stream)
        stream_discard(d->result.stream);
    d->result.stream = NULL;
    try_next_hop(d);
}

static void hand_over(struct dial *d) {
    d->result.stream->waker = d->waker;
    settle(d, DIAL_DONE);
}

static void on_recorded(void *context, const struct channel_answer *answer) {
    struct dial *d = context;
    d->asking = false;
    if (d->abandoned) {
        dial_free(d);
    } else if (answer->yes) {
        hand_over(d);
    } else {
        note_failure(d, "connect to", "the connection could not be recorded");
        settle(d, DIAL_FAILED);
    }
}

/* What the server says must not reach a sandbox before rules can know of the connection. */
static void succeed(struct dial *d) {
    d->connected = true;
    d->asking = !d->undecided;
    report(d, OUTCOME_COMPLETED, true, on_recorded);
    if (d->undecided)
        hand_over(d);
}

static void greet_proxy(struct dial *d) {
    struct stream *s = d->result.stream;
    SCOPED(drop_str)
    char *authority =
        xformat(d->judged.kind == HOST_IPV6 ? "[%s]:%u" : "%s:%u", d->judged.text, d->to.port);
    buf_printf(&s->out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", authority, authority);
    d->greeted = true;
    stream_limit_idle(s, DIAL_PROXY_SECONDS);
    stream_pump(s);
}

/* The status that a reply begins with, or 0. */
static unsigned status_of(struct slice reply) {
    struct slice digits;
    uint64_t status;
    bool valid =
        (slice_skip(&reply, SLICE("HTTP/1.1 ")) || slice_skip(&reply, SLICE("HTTP/1.0 "))) &&
        slice_take(&reply, 3, &digits) && slice_to_u64(digits, 599, &status) &&
        (slice_starts(reply, SLICE(" ")) || slice_starts(reply, SLICE("\r")));
    return valid ? (unsigned)status : 0;
}

/* What follows the head is the server's, and stays in the stream. */
static void hear_proxy(struct dial *d) {
    struct stream *s = d->result.stream;
    const char *end = memmem(buf_str(&s->in), s->in.len, "\r\n\r\n", 4);
    if (!end && s->end == STREAM_OPEN && s->in.len < DIAL_PROXY_REPLY_MAX)
        return;
    unsigned status = end ? status_of(buf_slice(&s->in)) : 0;
    if (status / 100 == 2) {
        buf_consume(&s->in, (size_t)(end - s->in.ptr) + 4);
        stream_limit_idle(s, STREAM_IDLE_SECONDS);
        succeed(d);
    } else if (status) {
        SCOPED(drop_str)
        char *cause = xformat("the proxy refused with status %u%s", status,
                              status == 407 ? ", and box sends a proxy no credentials" : "");
        d->hops_tried = d->hops.count;
        hop_failed(d, cause);
    } else {
        hop_failed(d, s->problem ? s->problem : "the proxy gave no HTTP reply to CONNECT");
    }
}

static void on_stream(void *context) {
    struct dial *d = context;
    struct stream *s = d->result.stream;
    if (s->connecting || d->connected)
        return;
    if (s->end == STREAM_BROKEN && !d->greeted) {
        hop_failed(d, s->problem);
    } else if (!d->proxied) {
        succeed(d);
    } else {
        if (!d->greeted)
            greet_proxy(d);
        hear_proxy(d);
    }
}

static void try_next_hop(struct dial *d) {
    if (d->hops_tried >= d->hops.count) {
        report(d, OUTCOME_FAILED, false, NULL);
        try_next_target(d);
        return;
    }
    union address *to = &d->hops.items[d->hops_tried++];
    if (address_port(to) == 0)
        address_set_port(to, d->proxied ? d->routes->proxy_port : d->to.port);
    int fd = socket(to->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, &to->any, address_size(to)) < 0 && errno != EINPROGRESS)) {
        drop_fd(&fd);
        bool no_route = errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL || errno == ENETUNREACH;
        if (no_route && d->why.len) /* An earlier address's failure says more. */
            try_next_hop(d);
        else
            hop_failed(d, strerrordesc_np(errno));
        return;
    }
    d->greeted = false;
    d->result.stream = stream_new(&d->proxy->loop, fd, (struct waker){ on_stream, d });
    stream_await_connect(d->result.stream, DIAL_SECONDS);
}

static void on_proxy_resolved(void *context, const struct addresses *found, const char *problem) {
    struct dial *d = context;
    d->hops = *found;
    if (problem)
        note_failure(d, "connect to", problem);
    try_next_hop(d);
}

static bool is_literal(const struct host *host, struct addresses *out) {
    out->count = address_from_host(host, &out->items[0]);
    return out->count > 0;
}

static void reach_target(struct dial *d) {
    const struct host *proxy = &d->routes->proxy;
    d->hops_tried = d->hops.count = 0;
    /* A name may truly resolve there, behind a VPN that hands out such addresses too. */
    if (d->to.host.kind != HOST_NAME && !d->routed && address_is_synthetic(&d->targets.items[0])) {
        hop_failed(d, "an address in 198.18.0.0/15 only stands for a name inside the box; ask for "
                      "the name");
    } else if (!d->proxied) {
        d->hops.items[d->hops.count++] = d->targets.items[d->targets_tried - 1];
        try_next_hop(d);
    } else if (routes_find(d->routes, proxy, &d->hops) || is_literal(proxy, &d->hops)) {
        try_next_hop(d);
    } else {
        d->lookup = (struct lookup){ .done = on_proxy_resolved, .context = d };
        lookup_start(&d->lookup, &d->proxy->loop, proxy);
    }
}

static void on_target_decided(void *context, const struct channel_answer *answer) {
    if (heed(context, answer, answer->yes))
        reach_target(context);
}

static void reach_undecided(struct dial *d, bool allowed) {
    if ((d->unreported = allowed)) {
        reach_target(d);
        return;
    }
    note_failure(d, "connect to", "its address is link-local or not unicast; see allow_link_local");
    try_next_target(d);
}

static void decide(struct dial *d, enum address_class class) {
    static const enum refusal refusals[] = {
        [ADDRESS_NOT_UNICAST] = REFUSAL_NOT_UNICAST,
        [ADDRESS_LINK_LOCAL] = REFUSAL_LINK_LOCAL,
        [ADDRESS_LOOPBACK] = REFUSAL_LOOPBACK,
    };
    const char *ip = d->judged.kind == HOST_NAME ? NULL : d->judged.text;
    struct channel_call ask = {
        .kind = CALL_ASK,
        .relies_on = { d->name_permit },
        .relies_count = 1,
    };
    bool allowed = class == ADDRESS_ORDINARY ||
                   (class == ADDRESS_LOOPBACK && (d->routed || d->undecided)) ||
                   (class == ADDRESS_LINK_LOCAL && d->routes->allow_link_local);
    if (d->undecided)
        reach_undecided(d, allowed);
    else if (allowed)
        call_about(d, ask, ip, on_target_decided);
    else
        call_about(d, (struct channel_call){ .kind = CALL_REFUSE, .refusal = refusals[class] }, ip,
                   on_refused);
}

static void try_next_target(struct dial *d) {
    const union address *target = &d->targets.items[d->targets_tried];
    if (d->targets_tried == d->targets.count || !address_to_host(target, &d->judged)) {
        settle(d, DIAL_FAILED);
        return;
    }
    d->targets_tried++;
    decide(d, address_classify(target));
}

static void on_resolved(void *context, const struct addresses *found, const char *problem) {
    struct dial *d = context;
    d->targets = *found;
    if (problem)
        note_failure(d, "resolve", problem);
    if (problem && d->proxied)
        buf_add_str(&d->why, "; a rule reads `ip`, so upstream_proxy may not resolve it");
    try_next_target(d);
}

static void resolve(struct dial *d) {
    d->lookup = (struct lookup){ .done = on_resolved, .context = d };
    lookup_start(&d->lookup, &d->proxy->loop, &d->to.host);
}

static void on_name_rechecked(void *context, const struct channel_answer *answer) {
    struct dial *d = context;
    d->asking = false;
    if (answer->yes && !d->abandoned)
        resolve(d);
    else
        on_refused(d, answer);
}

/* The name's permit may be as old as the client's connection, and a lookup leaves the machine. */
static void recheck_name(struct dial *d) {
    const struct channel_call call = { CALL_RECHECK, .relies_on = { d->name_permit },
                                       .relies_count = 1 };
    d->asking = true;
    channel_client_call(d->proxy->channel, &call, on_name_rechecked, d);
}

static struct dial *dial_new(struct proxy *p, const struct endpoint *to, struct waker waker) {
    struct dial *d = xcalloc(1, sizeof *d);
    d->proxy = p;
    d->routes = &p->settings.routes;
    d->to = *to;
    d->waker = waker;
    return d;
}

static struct dial *set_out(struct dial *d) {
    const struct endpoint *to = &d->to;
    d->proxied = d->routes->proxy_port && !d->routed;
    if (d->routed || is_literal(&to->host, &d->targets)) {
        try_next_target(d);
    } else if (d->proxied &&
               (d->undecided || !channel_client_needs(d->proxy->channel, NEEDS_ADDRESS))) {
        /* Decided again all the same, so that history counts each connection and its outcome. */
        d->judged = to->host;
        decide(d, address_classify_name(&to->host));
    } else if (d->undecided) {
        resolve(d);
    } else {
        recheck_name(d);
    }
    return d;
}

struct dial *dial_connect(struct proxy *p, const struct endpoint *to, uint32_t name_permit,
                          struct waker waker) {
    struct dial *d = dial_new(p, to, waker);
    d->name_permit = name_permit;
    d->routed = routes_find(d->routes, &to->host, &d->targets);
    return set_out(d);
}

struct dial *dial_for_operator(struct proxy *p, const struct endpoint *to, struct waker waker) {
    static const struct host machine = { HOST_NAME, MACHINE_HOST };
    struct dial *d = dial_new(p, to, waker);
    d->undecided = true;
    d->routed =
        routes_find(d->routes, &to->host, &d->targets) ||
        (target_host_is_local(&to->host) &&
         (is_literal(&to->host, &d->targets) || routes_find(d->routes, &machine, &d->targets)));
    return set_out(d);
}

static void on_name_decided(void *context, const struct channel_answer *answer) {
    struct dial *d = context;
    if (!heed(d, answer, answer->yes))
        return;
    report(d, OUTCOME_NONE, true, NULL);
    settle(d, DIAL_DONE);
}

struct dial *dial_decide_name(struct proxy *p, const struct endpoint *to, struct waker waker) {
    struct dial *d = dial_new(p, to, waker);
    d->name_only = true;
    call_about(d, (struct channel_call){ .kind = CALL_ASK }, NULL, on_name_decided);
    return d;
}

struct dial_result dial_take(struct dial *d) {
    if (d->result.state != DIAL_DONE)
        return (struct dial_result){ .state = d->result.state,
                                     .stale = d->result.stale,
                                     .why = buf_slice(&d->why) };
    struct dial_result taken = d->result;
    d->result.stream = NULL;
    d->result.has_permit = false;
    return taken;
}

void dial_withdraw(struct dial *d) {
    d->withdrawn = true;
    channel_client_withdraw(d->proxy->channel, d);
}

void dial_free(struct dial *d) {
    if (!d)
        return;
    d->abandoned = true;
    if (d->asking) {
        dial_withdraw(d);
        return;
    }
    lookup_cancel(&d->lookup);
    if (d->unreported)
        report(d, d->name_only ? OUTCOME_NONE : OUTCOME_FAILED, false, NULL);
    if (d->result.has_permit) {
        struct channel_call release = { .kind = CALL_RELEASE, .permit = d->result.permit };
        channel_client_call(d->proxy->channel, &release, NULL, NULL);
    }
    if (d->result.stream)
        stream_discard(d->result.stream);
    buf_free(&d->why);
    free(d);
}

bool dial_is_passthrough(const struct proxy *p, const struct endpoint *to) {
    const struct routes *r = &p->settings.routes;
    for (size_t i = 0; i < r->passthrough_count; i++)
        if (destination_matches(&r->passthrough[i], to->host.text, to->port, SLICE("/")))
            return true;
    return false;
}

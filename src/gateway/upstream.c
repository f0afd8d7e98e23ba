#include "gateway/upstream.h"

static void try_next_address(struct upstream *u);

/* May free `u`, so it is the last thing that a caller does. */
static void settle(struct upstream *u, enum upstream_state state) {
    u->state = state;
    u->waker.wake(u->waker.context);
}

static void call_about(struct upstream *u, struct channel_call call, const char *ip,
                       channel_answered *answered) {
    call.request = (struct request){
        .action = ACTION_NET_CONNECT,
        .net = { .host = u->endpoint.host.text, .ip = ip, .port = u->endpoint.port },
    };
    channel_client_call(u->proxy->channel, &call, answered, u);
}

/* The channel keeps order, so this is recorded before whatever the connection is next used for. */
static void report(struct upstream *u, enum outcome_kind kind) {
    struct channel_call call = { .kind = CALL_REPORT, .permit = u->permit, .outcome.kind = kind };
    channel_client_call(u->proxy->channel, &call, NULL, NULL);
}

static void on_refused(void *context, const struct channel_answer *answer) {
    struct upstream *u = context;
    buf_truncate(&u->why, 0);
    buf_add(&u->why, answer->text);
    settle(u, UPSTREAM_REFUSED);
}

static void note_failure(struct upstream *u, const char *doing, const char *cause) {
    buf_truncate(&u->why, 0);
    buf_printf(&u->why, "cannot %s %s: %s", doing, u->endpoint.host.text, cause);
}

static void dial_failed(struct upstream *u, const char *cause) {
    report(u, OUTCOME_FAILED);
    note_failure(u, "connect to", cause);
    try_next_address(u);
}

static void on_dialled(void *context) {
    struct upstream *u = context;
    if (u->stream->connecting)
        return;
    if (u->stream->end == STREAM_BROKEN) {
        const char *cause = u->stream->problem;
        stream_discard(u->stream);
        u->stream = NULL;
        dial_failed(u, cause);
        return;
    }
    report(u, OUTCOME_COMPLETED);
    u->stream->waker = u->waker;
    settle(u, UPSTREAM_CONNECTED);
}

static void on_address_decided(void *context, const struct channel_answer *answer) {
    struct upstream *u = context;
    if (!answer->yes) {
        on_refused(u, answer);
        return;
    }
    u->permit = answer->permit;
    union address *to = &u->addresses[u->tried++];
    bool v4 = to->any.sa_family == AF_INET;
    in_port_t *port = v4 ? &to->v4.sin_port : &to->v6.sin6_port;
    if (*port == 0)
        *port = htons(u->endpoint.port);
    SCOPED(drop_fd)
    int fd = socket(to->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (connect(fd, &to->any, v4 ? sizeof to->v4 : sizeof to->v6) < 0 && errno != EINPROGRESS)) {
        dial_failed(u, strerrordesc_np(errno));
        return;
    }
    u->stream = stream_new(&u->proxy->loop, take_fd(&fd), (struct waker){ on_dialled, u });
    stream_await_connect(u->stream, UPSTREAM_DIAL_SECONDS);
}

static void try_next_address(struct upstream *u) {
    static const enum refusal refusals[] = {
        [ADDRESS_NOT_UNICAST] = REFUSAL_NOT_UNICAST,
        [ADDRESS_LINK_LOCAL] = REFUSAL_LINK_LOCAL,
        [ADDRESS_LOOPBACK] = REFUSAL_LOOPBACK,
    };
    struct host ip;
    if (u->tried == u->address_count || !address_to_host(&u->addresses[u->tried], &ip)) {
        if (u->why.len == 0)
            note_failure(u, "resolve", "it has no usable address");
        settle(u, UPSTREAM_FAILED);
        return;
    }
    enum address_class class = address_classify(&u->addresses[u->tried]);
    if (class == ADDRESS_ORDINARY || (class == ADDRESS_LOOPBACK && u->routed))
        call_about(u, (struct channel_call){ .kind = CALL_ASK }, ip.text, on_address_decided);
    else
        call_about(u, (struct channel_call){ .kind = CALL_REFUSE, .refusal = refusals[class] },
                   ip.text, on_refused);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *found) {
    struct upstream *u = lookup->data;
    for (struct addrinfo *a = found; a && u->address_count < UPSTREAM_ADDRESSES_MAX; a = a->ai_next)
        if (a->ai_addrlen <= sizeof(union address))
            memcpy(&u->addresses[u->address_count++], a->ai_addr, a->ai_addrlen);
    uv_freeaddrinfo(found);
    if (status < 0)
        note_failure(u, "resolve", uv_strerror(status));
    try_next_address(u);
}

static bool find_route(struct upstream *u) {
    const struct routes *s = &u->proxy->settings.routes;
    for (size_t i = 0; i < s->host_count && !u->routed; i++) {
        u->routed = strcmp(s->hosts[i].host, u->endpoint.host.text) == 0;
        if (u->routed)
            u->addresses[0] = s->hosts[i].address;
    }
    return u->routed;
}

static void on_name_decided(void *context, const struct channel_answer *answer) {
    static const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct upstream *u = context;
    if (!answer->yes) {
        on_refused(u, answer);
        return;
    }
    u->permit = answer->permit;
    report(u, OUTCOME_NONE);
    if (find_route(u) || address_from_host(&u->endpoint.host, &u->addresses[0])) {
        u->address_count = 1;
        try_next_address(u);
        return;
    }
    u->lookup.data = u;
    int failure = uv_getaddrinfo(&u->proxy->loop, &u->lookup, on_resolved, u->endpoint.host.text,
                                 NULL, &hints);
    if (failure)
        on_resolved(&u->lookup, failure, NULL);
}

struct upstream *upstream_open(struct proxy *p, const struct endpoint *to, struct waker waker) {
    struct upstream *u = xcalloc(1, sizeof *u);
    u->proxy = p;
    u->endpoint = *to;
    u->waker = waker;
    call_about(u, (struct channel_call){ .kind = CALL_ASK }, NULL, on_name_decided);
    return u;
}

bool upstream_is_ready_for(const struct upstream *u, const struct endpoint *to) {
    if (!u || u->state != UPSTREAM_CONNECTED)
        return false;
    const struct stream *s = u->stream;
    struct endpoint reached = u->endpoint;
    reached.tls = s->tls || (to->tls && !u->used); /* A fresh one can still become either. */
    return endpoint_eq(&reached, to) && s->end == STREAM_OPEN && !s->deaf && s->in.len == 0;
}

bool upstream_secure(struct upstream *u) {
    if (u->stream->tls)
        return true;
    SSL *tls = tls_connect_to(&u->proxy->tls, &u->endpoint.host);
    if (tls)
        stream_start_tls(u->stream, tls);
    return tls != NULL;
}

void upstream_add_problem(const struct upstream *u, struct buf *out) {
    const struct stream *s = u->stream;
    const char *host = u->endpoint.host.text;
    const char *certificate = s->tls ? tls_certificate_problem(s->tls) : NULL;
    if (certificate)
        buf_printf(out,
                   "the certificate of %s was rejected: %s. If it comes from a private CA, list "
                   "that CA in [gateway] ca_files",
                   host, certificate);
    else
        buf_printf(out, "the connection to %s ended with no reply: %s", host,
                   s->problem ? s->problem : "the server closed it");
}

void upstream_close(struct upstream **u) {
    if (!*u)
        return;
    if ((*u)->stream)
        stream_discard((*u)->stream);
    buf_free(&(*u)->why);
    free(*u);
    *u = NULL;
}

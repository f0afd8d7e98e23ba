/* Each section of the input is a packet for the monitor of a new box. Its first byte says from
 * whom: a broker if it is `b`, and otherwise the gateway. After a `t`, the monitor also ticks. */
#include "base/io.h"
#include "monitor.h"
#include "policy/channel_server.h"
#include "policy/review/past.h"
#include "sample_box.h"
#include "scratch.h"

#include <sys/socket.h>

struct question {
    uint32_t id;
    bool forbidden, answered;
};

struct link {
    int ours, monitors;
    struct channel_peer *peer; /* Null once it has broken the protocol. */
    struct buf parts;
    struct question *questions;
    size_t count;
};

static bool is_forbidden(const struct channel_call *call) {
    const struct request *r = &call->request;
    const char *host = r->action == ACTION_NET_CONNECT    ? r->net.host
                       : r->action == ACTION_HTTP_REQUEST ? r->http.host
                                                          : "";
    return call->kind == CALL_REFUSE || strcmp(host, FORBIDDEN_HOST) == 0;
}

static bool note_call(struct link *l, struct arena *a, struct wire *in) {
    struct channel_received got;
    if (!channel_get_call(in, a, &got))
        return false;
    require_monitor_accepts(&got.call);
    *ARENA_PUSH(a, l->questions, l->count) =
        (struct question){ got.id, .forbidden = is_forbidden(&got.call) };
    return true;
}

/* False if the packet is malformed. */
static bool note_packet(struct link *l, struct arena *a, struct slice packet) {
    for (struct wire in = { .rest = packet }; in.rest.len;) {
        struct slice part;
        bool last;
        if (!channel_get_part(&in, &part, &last)) {
            if (!note_call(l, a, &in))
                return false;
            continue;
        }
        buf_add(&l->parts, part);
        if (!last)
            continue;
        struct wire whole = { .rest = fuzz_exact(a, buf_slice(&l->parts)) };
        buf_free(&l->parts);
        if (!note_call(l, a, &whole) || whole.rest.len)
            return false;
    }
    return true;
}

/* No call is answered twice, and none that is forbidden gets a yes. Ids may repeat, so a no goes to
 * a forbidden one if it can. */
static void note_answer(struct link *l, uint32_t id, bool yes) {
    struct question *found = NULL;
    for (size_t i = 0; i < l->count; i++) {
        struct question *q = &l->questions[i];
        if (q->id == id && !q->answered && (q->forbidden ? !yes : !found))
            found = q;
    }
    REQUIRE(found);
    found->answered = true;
}

static void take_answers(struct link *l) {
    static char packet[CHANNEL_PACKET_MAX];
    for (ssize_t len; (len = message_receive(l->ours, packet, sizeof packet, NULL)) > 0;)
        for (struct wire in = { .rest = { packet, (size_t)len } }; in.rest.len;) {
            struct channel_answer answer;
            uint32_t id;
            REQUIRE(channel_get_answer(&in, &id, &answer));
            note_answer(l, id, answer.yes);
        }
}

static struct link link_open(struct channel_server *s, const struct mcp_config *brokered) {
    int ends[2];
    char greeting;
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
    struct link l = { ends[0], ends[1], .peer = channel_peer_new(s, ends[1], brokered) };
    REQUIRE(message_receive(l.ours, &greeting, 1, NULL) == 1);
    return l;
}

static void link_close(struct link *l) {
    drop_fd(&l->ours);
    drop_fd(&l->monitors);
    buf_free(&l->parts);
}

static void link_send(struct link *l, struct arena *a, struct slice packet) {
    struct err e;
    if (!l->peer || !packet.len || packet.len > CHANNEL_PACKET_MAX)
        return;
    bool well_formed = note_packet(l, a, packet);
    REQUIRE(message_send(l->ours, packet.ptr, packet.len, NULL, 0));
    enum channel_state state;
    bool unread;
    do {
        state = channel_peer_step(l->peer, &e);
        take_answers(l);
        unread = recv(l->monitors, NULL, 0, MSG_PEEK | MSG_TRUNC) > 0;
    } while (state == CHANNEL_OPEN && unread);
    REQUIRE(state == CHANNEL_BROKEN || (state == CHANNEL_OPEN && well_formed));
    if (state == CHANNEL_BROKEN) {
        channel_peer_free(l->peer);
        l->peer = NULL;
    }
}

static void serve(struct policy *p, struct arena *a, struct slice input) {
    struct channel_server *s = channel_server_new(p, (struct channel_hooks){ 0 });
    SCOPED(link_close) struct link gateway = link_open(s, NULL);
    SCOPED(link_close)
    struct link broker = link_open(s, &sample_box.gateway.servers[SAMPLE_STDIO_SERVER]);
    struct err e;
    while (input.len) {
        struct slice packet = fuzz_section(a, &input);
        unsigned from = fuzz_byte(&packet);
        link_send(from == 'b' ? &broker : &gateway, a, packet);
        if (from == 't') {
            REQUIRE(policy_tick(p, &e));
            channel_server_tick(s);
        }
        while (channel_server_work(s))
            continue;
    }
    channel_server_free(s);
}

/* Whatever a peer sent, a later run can read the history, and this one ended in good order. */
static void check_history(const struct config *c) {
    SCOPED(past_close) struct past past = past_of(c);
    struct moment m;
    struct err e;
    enum journal_step step;
    enum entry_kind last = ENTRY_UNKNOWN;
    while ((step = past_next(&past, &m, &e)) == JOURNAL_RECORD)
        last = m.entry.kind;
    REQUIRE(step == JOURNAL_END && last == ENTRY_STOP);
}

/* Making a box takes most of the time, and is not worth it unless something can be read. */
static bool begins_well(struct arena *a, struct slice input) {
    struct link probe = { 0 };
    struct slice packet = fuzz_section(a, &input);
    fuzz_byte(&packet);
    bool some = note_packet(&probe, a, packet) || probe.count;
    buf_free(&probe.parts);
    return some;
}

void fuzz_one(struct slice input) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(diags_free) struct diags d = { 0 };
    if (!begins_well(&a, input))
        return;
    struct config c = sample_box;
    c.box_dir = arena_format(&a, "%s/box", scratch_path());
    scratch_empty();
    struct policy *p = policy_load(&c, &d);
    REQUIRE(p && policy_open(p, &d));
    serve(p, &a, input);
    policy_close(p);
    check_history(&c);
}

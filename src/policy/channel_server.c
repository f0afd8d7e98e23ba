#include "policy/channel_server.h"

#include "base/io.h"
#include "base/mem.h"
#include "policy/docket/docket.h"
#include "policy/outbox.h"
#include "policy/refusals.h"
#include "policy/tools/screen.h"

#include <poll.h>
#include <sys/queue.h>
#include <sys/socket.h>

_Static_assert((int)CHANNEL_RELIES_MAX <= (int)DOCKET_RELIES_MAX, "a call's permits must fit");

/* Bounded, so that a busy peer cannot keep the monitor from its other work. */
enum { PACKETS_PER_STEP = 4 };

/* Of the calls behind one peer's open permits, as they came. */
enum { OPEN_BYTES_MAX = 256 << 20 };

/* What a permit is for, which settles the outcomes that it can have. */
enum purpose { PURPOSE_LOOKUP, PURPOSE_DIAL, PURPOSE_HTTP, PURPOSE_MCP };

/* Taken when a request is asked. The peer knows a permit by its slot's number. */
struct slot {
    struct ticket *ticket; /* Null while the slot is free, and until the answer. */
    enum purpose purpose;
    bool reported;
    uint32_t bytes;
    uint32_t next_free;
};

struct channel_server {
    struct policy *policy;
    struct docket *docket;
    struct channel_hooks hooks;
    bool caught_up; /* The `deciding` hook has run since the last packet came. */
    LIST_HEAD(, channel_peer) peers;
    struct arena scratch; /* Lasts for one call. */
    char packets[PACKETS_PER_STEP][CHANNEL_PACKET_MAX];
};

struct channel_peer {
    struct channel_server *server;
    LIST_ENTRY(channel_peer) place;
    int fd;
    const struct mcp_config *brokered;
    struct outbox answers;
    struct buf parts;              /* Of a long call, so far. */
    size_t call_bytes, open_bytes; /* Of the call at hand, and of those in the slots. */
    uint32_t taken, touched;       /* How many slots are in use, and how many ever were at once. */
    uint32_t first_free;           /* Only while `taken` is below `touched`. */
    struct slot slots[CHANNEL_PERMITS_MAX];
};

static uint32_t slot_take(struct channel_peer *peer) {
    if (peer->taken++ == peer->touched)
        return peer->touched++;
    uint32_t number = peer->first_free;
    peer->first_free = peer->slots[number].next_free;
    return number;
}

static void slot_give_back(struct channel_peer *peer, uint32_t number) {
    docket_release(peer->slots[number].ticket);
    peer->open_bytes -= peer->slots[number].bytes;
    peer->slots[number] = (struct slot){ .next_free = peer->first_free };
    peer->first_free = number;
    peer->taken--;
}

/* A tag is the call's id and, above that, one more than the number of an ask's slot. */
static struct tag tag_of_ask(struct channel_peer *peer, uint32_t id, uint32_t slot) {
    return (struct tag){ peer, (uint64_t)(slot + 1) << 32 | id };
}

static struct tag tag_of(struct channel_peer *peer, uint32_t id) {
    return (struct tag){ peer, id };
}

static void add_answer(struct channel_peer *peer, uint32_t id,
                       const struct channel_answer *answer) {
    channel_put_answer(&peer->answers.bytes, id, answer);
    outbox_end_message(&peer->answers);
}

static void tell_denial(const struct channel_server *s, const struct ruling *r) {
    SCOPED(drop_str) char *notice = screen_denial(s->policy, r->denied);
    if (s->hooks.denied)
        s->hooks.denied(s->hooks.context, r->text);
    if (notice && s->hooks.notice)
        s->hooks.notice(s->hooks.context, notice);
}

static void on_ruling(struct tag tag, const struct ruling *r) {
    struct channel_peer *peer = tag.asker;
    struct channel_answer answer = { r->yes, r->stale, .by_tool_gate = r->by_tool_gate,
                                     .epoch = r->epoch, .text = r->text };
    uint32_t slot = (uint32_t)(tag.number >> 32);
    if (r->ticket && !slot) {
        docket_release(r->ticket);
    } else if (r->ticket) {
        answer.permit = slot - 1;
        peer->slots[answer.permit].ticket = r->ticket;
    } else if (slot) {
        slot_give_back(peer, slot - 1);
    }
    if (r->denied)
        tell_denial(peer->server, r);
    add_answer(peer, (uint32_t)tag.number, &answer);
}

struct channel_server *channel_server_new(struct policy *p, struct channel_hooks hooks) {
    struct channel_server *s = xcalloc(1, sizeof *s);
    s->policy = p;
    s->docket = docket_new(p, on_ruling);
    s->hooks = hooks;
    return s;
}

struct channel_peer *channel_peer_new(struct channel_server *s, int fd,
                                      const struct mcp_config *brokered) {
    struct channel_peer *peer = xcalloc(1, sizeof *peer);
    peer->server = s;
    peer->fd = fd;
    peer->brokered = brokered;
    LIST_INSERT_HEAD(&s->peers, peer, place);
    /* A peer without the epoch can do nothing. The first step then finds the channel closed. */
    if (!message_send(fd, "", 1, (int[]){ policy_epoch_fd(s->policy) }, 1))
        shutdown(fd, SHUT_RDWR);
    return peer;
}

static void catch_up(struct channel_server *s) {
    if (!s->caught_up && s->hooks.deciding)
        s->hooks.deciding(s->hooks.context);
    s->caught_up = true;
}

static bool check_fields(const struct channel_peer *peer, const struct request *r, struct err *e) {
    for (size_t i = 0; r->action == ACTION_HTTP_REQUEST && i < r->http.field_count; i++) {
        if (!policy_declares_field(peer->server->policy, &r->http.fields[i]))
            return err_set(e, "a request has a field that is not declared, or not of that type");
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(r->http.fields[earlier].name, r->http.fields[i].name) == 0)
                return err_set(e, "a request has a field twice");
    }
    return true;
}

static bool may_speak_of(const struct channel_peer *peer, const char *name, struct err *e) {
    const struct mcp_config *server = policy_find_server(peer->server->policy, name);
    return (server &&
            (peer->brokered ? strcmp(name, peer->brokered->name) == 0 : !server->process)) ||
           err_set(e, "a call is about an MCP server that is not this process's");
}

static bool check_request(const struct channel_peer *peer, const struct request *r, struct err *e) {
    if (r->action == ACTION_MCP_CALL)
        return may_speak_of(peer, r->mcp.server, e);
    return peer->brokered ? err_set(e, "a broker's call is not about MCP")
                          : check_fields(peer, r, e);
}

static bool find_reliance(const struct channel_peer *peer, const struct channel_call *call,
                          struct reliance *out, struct err *e) {
    *out = (struct reliance){ .count = call->relies_count };
    for (size_t i = 0; i < call->relies_count; i++) {
        out->on[i] = peer->slots[call->relies_on[i]].ticket;
        if (!out->on[i])
            return err_set(e, "a call relies on a permit that is not open");
        if (peer->slots[call->relies_on[i]].purpose == PURPOSE_MCP)
            return err_set(e, "a call relies on the permit of an MCP call");
    }
    return true;
}

static bool on_ask(struct channel_peer *peer, uint32_t id, const struct channel_call *call,
                   struct err *e) {
    const struct request *r = &call->request;
    bool http = r->action == ACTION_HTTP_REQUEST;
    struct reliance reliance;
    if (!check_request(peer, r, e) || !find_reliance(peer, call, &reliance, e))
        return false;
    catch_up(peer->server);
    if (r->action == ACTION_MCP_CALL && !request_has_outcome(r)) {
        docket_ask(peer->server->docket, tag_of(peer, id), r, reliance);
        return true;
    }
    if (peer->open_bytes + peer->call_bytes > OPEN_BYTES_MAX) {
        docket_refuse(peer->server->docket, tag_of(peer, id), r, "open-permits",
                      "would pass the limit of 256 MiB of open requests; wait for some to finish");
        return true;
    }
    if (peer->taken == CHANNEL_PERMITS_MAX) {
        SCOPED(drop_str)
        char *reason = xformat("would pass the limit of %d open connections and requests; close "
                               "some, or wait for them to finish",
                               CHANNEL_PERMITS_MAX);
        docket_refuse(peer->server->docket, tag_of(peer, id), r, "open-permits", reason);
        return true;
    }
    uint32_t slot = slot_take(peer);
    peer->slots[slot].bytes = (uint32_t)peer->call_bytes;
    peer->open_bytes += peer->call_bytes;
    peer->slots[slot].purpose = http                           ? PURPOSE_HTTP
                                : r->action == ACTION_MCP_CALL ? PURPOSE_MCP
                                : request_has_outcome(r)       ? PURPOSE_DIAL
                                                               : PURPOSE_LOOKUP;
    docket_ask(peer->server->docket, tag_of_ask(peer, id, slot), r, reliance);
    return true;
}

static bool on_refuse(struct channel_peer *peer, uint32_t id, const struct channel_call *call,
                      struct err *e) {
    const struct refusal_words *words = &refusals[call->refusal];
    if (words->action != call->request.action)
        return err_set(e, "a refusal does not fit its request");
    if (!check_request(peer, &call->request, e))
        return false;
    docket_refuse(peer->server->docket, tag_of(peer, id), &call->request, words->gate,
                  words->reason);
    return true;
}

static bool outcome_fits(enum purpose purpose, struct outcome o) {
    if (purpose == PURPOSE_MCP && o.kind == OUTCOME_COMPLETED)
        return o.status <= 1 && o.body_bytes == 0;
    if (purpose == PURPOSE_HTTP && o.kind == OUTCOME_COMPLETED)
        return o.status >= 100;
    if (purpose == PURPOSE_HTTP && o.kind == OUTCOME_INDETERMINATE)
        return o.status == 0;
    if (o.status != 0 || o.body_bytes != 0 || o.kind == OUTCOME_DESCRIPTOR)
        return false;
    return (purpose == PURPOSE_LOOKUP) == (o.kind == OUTCOME_NONE);
}

static bool on_report(struct channel_peer *peer, uint32_t id, const struct channel_call *call,
                      struct err *e) {
    struct slot *slot = &peer->slots[call->permit];
    if (!slot->ticket || slot->reported)
        return err_set(e, "a report has no permit");
    if (!outcome_fits(slot->purpose, call->outcome))
        return err_set(e, "an outcome does not fit its request");
    docket_report(peer->server->docket, tag_of(peer, id), slot->ticket, call->outcome);
    slot->reported = true;
    if (!call->keep)
        slot_give_back(peer, call->permit);
    return true;
}

static bool on_recheck(struct channel_peer *peer, uint32_t id, const struct channel_call *call,
                       struct err *e) {
    struct reliance reliance;
    if (!find_reliance(peer, call, &reliance, e))
        return false;
    catch_up(peer->server);
    docket_recheck(peer->server->docket, tag_of(peer, id), reliance);
    return true;
}

static bool on_release(struct channel_peer *peer, uint32_t id, const struct channel_call *call,
                       struct err *e) {
    if (!peer->slots[call->permit].reported)
        return err_set(e, "a permit that was not kept is released");
    slot_give_back(peer, call->permit);
    add_answer(peer, id, &(struct channel_answer){ .yes = true });
    return true;
}

static bool on_withdraw(struct channel_peer *peer, uint32_t id, const struct channel_call *call,
                        struct err *e) {
    (void)e;
    docket_withdraw(peer->server->docket, peer, call->ask);
    add_answer(peer, id, &(struct channel_answer){ .yes = true });
    return true;
}

static bool on_catalogue(struct channel_peer *peer, uint32_t id, const struct channel_call *call,
                         struct err *e) {
    struct channel_server *s = peer->server;
    struct screening found = { .arena = &s->scratch };
    if (!may_speak_of(peer, call->catalogue.server, e))
        return false;
    screen_catalogue(s->policy, &call->catalogue, &found);
    for (size_t i = 0; s->hooks.notice && i < found.notice_count; i++)
        s->hooks.notice(s->hooks.context, found.notices[i]);
    add_answer(peer, id,
               &(struct channel_answer){ .yes = !found.refusal,
                                         .hidden = found.hidden,
                                         .text = slice_of(found.refusal ? found.refusal : "") });
    return true;
}

static bool (*const handlers[CALL_KINDS])(struct channel_peer *, uint32_t,
                                          const struct channel_call *, struct err *) = {
    [CALL_ASK] = on_ask,           [CALL_REFUSE] = on_refuse,   [CALL_REPORT] = on_report,
    [CALL_RECHECK] = on_recheck,   [CALL_RELEASE] = on_release, [CALL_CATALOGUE] = on_catalogue,
    [CALL_WITHDRAW] = on_withdraw,
};

static bool serve_call(struct channel_peer *peer, struct wire *in, bool alone, struct err *e) {
    struct channel_received got;
    size_t before = in->rest.len;
    arena_reset(&peer->server->scratch);
    if (!channel_get_call(in, &peer->server->scratch, &got) || (alone && in->rest.len))
        return err_set(e, "a message is malformed");
    peer->call_bytes = before - in->rest.len;
    return handlers[got.call.kind](peer, got.id, &got.call, e);
}

static bool serve_part(struct channel_peer *peer, struct slice part, bool last, struct err *e) {
    if (part.len > CHANNEL_CALL_MAX - peer->parts.len)
        return err_set(e, "a call is longer than %d bytes", CHANNEL_CALL_MAX);
    buf_add(&peer->parts, part);
    if (!last)
        return true;
    SCOPED(buf_free) struct buf whole = { 0 };
    buf_pour(&whole, &peer->parts);
    return serve_call(peer, &(struct wire){ .rest = buf_slice(&whole) }, true, e);
}

static bool serve_packet(struct channel_peer *peer, struct slice packet, struct err *e) {
    for (struct wire in = { .rest = packet }; in.rest.len;) {
        struct slice part;
        bool last;
        if (!(channel_get_part(&in, &part, &last) ? serve_part(peer, part, last, e)
                                                  : serve_call(peer, &in, false, e)))
            return false;
    }
    return true;
}

static enum channel_state serve_packets(struct channel_peer *peer, struct err *e) {
    struct iovec rooms[PACKETS_PER_STEP];
    struct mmsghdr got[PACKETS_PER_STEP];
    for (size_t i = 0; i < PACKETS_PER_STEP; i++) {
        rooms[i] = (struct iovec){ peer->server->packets[i], CHANNEL_PACKET_MAX };
        got[i] = (struct mmsghdr){ .msg_hdr = { .msg_iov = &rooms[i], .msg_iovlen = 1 } };
    }
    int count = recvmmsg(peer->fd, got, PACKETS_PER_STEP, MSG_DONTWAIT, NULL);
    /* ECONNRESET comes once, ahead of what is still queued. */
    bool sound = count >= 0 || errno == EAGAIN || errno == ECONNRESET || err_set(e, "read: %m");
    for (int i = 0; sound && i < count; i++) {
        if (got[i].msg_len == 0)
            return CHANNEL_CLOSED;
        sound =
            got[i].msg_hdr.msg_flags & MSG_TRUNC
                ? err_set(e, "a packet is longer than %d bytes", CHANNEL_PACKET_MAX)
                : serve_packet(peer, (struct slice){ peer->server->packets[i], got[i].msg_len }, e);
    }
    return sound ? CHANNEL_OPEN : CHANNEL_BROKEN;
}

static void commit(struct channel_server *s) {
    if (docket_will_review(s->docket))
        catch_up(s);
    docket_commit(s->docket);
    s->caught_up = false;
}

static bool send_answers(struct channel_peer *peer, struct err *e) {
    if (outbox_send(&peer->answers, peer->fd))
        return true;
    if (errno != EPIPE && errno != ECONNRESET)
        return err_set(e, "answer: %m");
    outbox_free(
        &peer->answers); /* A peer that has gone may have left reports behind, so read on. */
    return true;
}

short channel_peer_events(const struct channel_peer *peer) {
    return outbox_is_empty(&peer->answers) ? POLLIN : POLLOUT;
}

enum channel_state channel_peer_step(struct channel_peer *peer, struct err *e) {
    if (!send_answers(peer, e))
        return CHANNEL_BROKEN;
    if (!outbox_is_empty(&peer->answers))
        return CHANNEL_OPEN;
    enum channel_state state = serve_packets(peer, e);
    if (state != CHANNEL_OPEN)
        docket_drop_waiting(peer->server->docket, peer);
    commit(peer->server);
    return state != CHANNEL_OPEN || send_answers(peer, e) ? state : CHANNEL_BROKEN;
}

void channel_server_tick(struct channel_server *s) {
    docket_review(s->docket);
}

enum reload_result channel_server_reload(struct channel_server *s, struct rule_changes *changes,
                                         struct diags *d) {
    return policy_reload(s->policy, s->docket, changes, d);
}

bool channel_server_work(struct channel_server *s) {
    commit(s);
    return docket_will_review(s->docket);
}

void channel_peer_free(struct channel_peer *peer) {
    if (!peer)
        return;
    struct docket *docket = peer->server->docket;
    docket_drop_waiting(docket, peer);
    for (uint32_t i = 0; i < peer->touched; i++) {
        const struct slot *slot = &peer->slots[i];
        enum outcome_kind lost =
            slot->purpose == PURPOSE_LOOKUP ? OUTCOME_NONE : OUTCOME_INDETERMINATE;
        if (slot->ticket && !slot->reported)
            docket_report(docket, tag_of(peer, 0), slot->ticket, (struct outcome){ .kind = lost });
        docket_release(slot->ticket);
    }
    commit(peer->server);
    LIST_REMOVE(peer, place);
    outbox_free(&peer->answers);
    buf_free(&peer->parts);
    free(peer);
}

void channel_server_free(struct channel_server *s) {
    if (!s)
        return;
    struct channel_peer *peer;
    s->hooks.deciding = NULL;
    LIST_FOREACH(peer, &s->peers, place)
    docket_drop_waiting(s->docket, peer);
    for (struct channel_peer *next = LIST_FIRST(&s->peers); (peer = next);) {
        next = LIST_NEXT(peer, place);
        channel_peer_free(peer);
    }
    docket_free(s->docket);
    arena_free(&s->scratch);
    free(s);
}

#include "policy/channel.h"

#include "base/wire.h"
#include "config/destination.h"

static void put_request(struct buf *out, const struct request *r) {
    wire_put_u64(out, r->action);
    if (r->action == ACTION_NET_CONNECT) {
        wire_put_str(out, r->net.host);
        wire_put_u64(out, r->net.port);
        wire_put_str(out, r->net.ip ? r->net.ip : "");
    } else if (r->action == ACTION_HTTP_REQUEST) {
        wire_put_str(out, r->http.host);
        wire_put_u64(out, r->http.port);
        wire_put_str(out, r->http.method);
        wire_put_str(out, r->http.path);
        wire_put_i64(out, r->http.body_bytes);
        wire_put_u64(out, r->http.intercepted);
    }
}

void channel_put_call(struct buf *out, const struct channel_call *call) {
    wire_put_u64(out, call->kind);
    if (call->kind == CALL_REPORT) {
        wire_put_u64(out, call->permit);
        wire_put_u64(out, call->outcome.kind);
        wire_put_u64(out, (uint64_t)call->outcome.status);
        wire_put_u64(out, (uint64_t)call->outcome.body_bytes);
        return;
    }
    if (call->kind == CALL_REFUSE)
        wire_put_u64(out, call->refusal);
    put_request(out, &call->request);
}

void channel_put_answer(struct buf *out, const struct channel_answer *answer) {
    struct slice text = answer->text;
    if (text.len > CHANNEL_TEXT_MAX)
        text.len = CHANNEL_TEXT_MAX;
    wire_put_u64(out, answer->yes);
    wire_put_u64(out, answer->permit);
    wire_put_slice(out, text);
}

bool channel_method_is_valid(struct slice method) {
    for (size_t i = 0; i < method.len; i++)
        if (!slice_has(SLICE("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"), method.ptr[i]))
            return false;
    return method.len > 0 && method.len <= CHANNEL_METHOD_MAX;
}

static bool is_canonical_host(const char *text, bool must_be_address) {
    struct host host;
    return host_parse(slice_of(text), &host) && strcmp(host.text, text) == 0 &&
           !(must_be_address && host.kind == HOST_NAME);
}

static bool is_canonical_path(const char *path) {
    for (const char *c = path; *c; c++)
        if (*c <= ' ' || *c > '~' || *c == '?' || *c == '#')
            return false;
    return path[0] == '/' && !strstr(path, "/./") && !strstr(path, "/../") &&
           !slice_ends(slice_of(path), SLICE("/.")) && !slice_ends(slice_of(path), SLICE("/.."));
}

static bool get_connect(struct wire *in, struct request *r) {
    r->action = ACTION_NET_CONNECT;
    r->net.host = wire_str(in, HOST_MAX);
    r->net.port = (uint16_t)wire_u64(in, UINT16_MAX);
    const char *ip = wire_str(in, HOST_MAX);
    r->net.ip = *ip ? ip : NULL;
    return is_canonical_host(r->net.host, false) && r->net.port != 0 &&
           (!*ip || is_canonical_host(ip, true));
}

static bool get_http(struct wire *in, struct request *r) {
    r->action = ACTION_HTTP_REQUEST;
    r->http.host = wire_str(in, HOST_MAX);
    r->http.port = (uint16_t)wire_u64(in, UINT16_MAX);
    r->http.method = wire_str(in, CHANNEL_METHOD_MAX);
    r->http.path = wire_str(in, CHANNEL_PATH_MAX);
    r->http.body_bytes = wire_i64(in);
    r->http.intercepted = wire_u64(in, 1);
    return is_canonical_host(r->http.host, false) && r->http.port != 0 &&
           channel_method_is_valid(slice_of(r->http.method)) && is_canonical_path(r->http.path) &&
           r->http.body_bytes >= -1;
}

static bool get_request(struct wire *in, struct request *r) {
    uint64_t action = wire_u64(in, UINT8_MAX);
    if (action == ACTION_NET_CONNECT)
        return get_connect(in, r);
    return action == ACTION_HTTP_REQUEST && get_http(in, r);
}

bool channel_get_call(struct slice message, uint8_t *id, struct channel_call *out) {
    struct wire in = { .rest = message };
    *id = (uint8_t)wire_u64(&in, CHANNEL_WINDOW - 1);
    *out = (struct channel_call){ .kind = (enum call_kind)wire_u64(&in, CALL_KINDS - 1) };
    if (out->kind == CALL_REPORT) {
        out->permit = (uint32_t)wire_u64(&in, CHANNEL_PERMITS_MAX - 1);
        out->outcome.kind = (enum outcome_kind)wire_u64(&in, OUTCOME_INDETERMINATE);
        out->outcome.status = (int64_t)wire_u64(&in, 999);
        out->outcome.body_bytes = (int64_t)wire_u64(&in, INT64_MAX);
        return wire_done(&in);
    }
    if (out->kind == CALL_REFUSE)
        out->refusal = (enum refusal)wire_u64(&in, REFUSALS - 1);
    return get_request(&in, &out->request) && wire_done(&in);
}

bool channel_get_answer(struct slice message, uint8_t *id, struct channel_answer *out) {
    struct wire in = { .rest = message };
    *id = (uint8_t)wire_u64(&in, CHANNEL_WINDOW - 1);
    out->yes = wire_u64(&in, 1);
    out->permit = (uint32_t)wire_u64(&in, CHANNEL_PERMITS_MAX - 1);
    out->text = wire_slice(&in, CHANNEL_TEXT_MAX);
    return wire_done(&in);
}

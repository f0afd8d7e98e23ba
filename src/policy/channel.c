#include "policy/channel.h"

#include "base/text.h"
#include "config/destination.h"
#include "policy/channel_mcp.h"

_Static_assert(CHANNEL_PATH_MAX + FIELDS_MAX * (FIELD_NAME_MAX + FIELD_TEXT_MAX + 8) +
                       TRACE_STATE_MAX + 1024 <=
                   CHANNEL_PACKET_MAX,
               "an HTTP request must fit in a packet");

static void put_field(struct buf *out, const struct request_field *field) {
    wire_put_str(out, field->name);
    wire_put_u64(out, field->type);
    if (field->type == FIELD_STRING)
        wire_put_str(out, field->text);
    else
        wire_put_i64(out, field->number);
}

static void put_request(struct buf *out, const struct request *r) {
    wire_put_u64(out, r->action);
    wire_put_slice(out, r->trace.parent);
    wire_put_slice(out, r->trace.state);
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
        wire_put_u64(out, r->http.unasked);
        wire_put_u64(out, r->http.field_count);
        for (size_t i = 0; i < r->http.field_count; i++)
            put_field(out, &r->http.fields[i]);
    } else if (r->action == ACTION_MCP_CALL) {
        channel_put_mcp(out, r);
    }
}

enum part {
    PERMIT = 1,
    OUTCOME = 2,
    REFUSAL = 4,
    RELIANCE = 8,
    REQUEST = 16,
    CATALOGUE = 32,
    ASK = 64
};

/* What follows the id and the kind, in this order. */
static const unsigned parts[CALL_KINDS] = {
    [CALL_ASK] = RELIANCE | REQUEST,
    [CALL_REFUSE] = REFUSAL | REQUEST,
    [CALL_REPORT] = PERMIT | OUTCOME,
    [CALL_RECHECK] = RELIANCE,
    [CALL_RELEASE] = PERMIT,
    [CALL_CATALOGUE] = CATALOGUE,
    [CALL_WITHDRAW] = ASK,
};

void channel_put_call(struct buf *out, uint32_t id, const struct channel_call *call) {
    unsigned has = parts[call->kind];
    wire_put_u64(out, id);
    wire_put_u64(out, call->kind);
    if (has & ASK)
        wire_put_u64(out, call->ask);
    if (has & PERMIT)
        wire_put_u64(out, call->permit);
    if (has & OUTCOME) {
        wire_put_u64(out, call->outcome.kind);
        wire_put_u64(out, (uint64_t)call->outcome.status);
        wire_put_u64(out, (uint64_t)call->outcome.body_bytes);
        wire_put_u64(out, call->keep);
    }
    if (has & REFUSAL)
        wire_put_u64(out, call->refusal);
    if (has & RELIANCE) {
        wire_put_u64(out, call->relies_count);
        for (size_t i = 0; i < call->relies_count; i++)
            wire_put_u64(out, call->relies_on[i]);
    }
    if (has & REQUEST)
        put_request(out, &call->request);
    if (has & CATALOGUE)
        channel_put_catalogue(out, &call->catalogue);
}

/* A part begins as a call would, with a kind that no call has. */
void channel_put_part(struct buf *out, struct slice part, bool last) {
    wire_put_u64(out, last);
    wire_put_u64(out, CALL_KINDS);
    wire_put_slice(out, part);
}

bool channel_get_part(struct wire *in, struct slice *part, bool *last) {
    struct wire ahead = *in;
    *last = wire_u64(&ahead, 1);
    if (wire_u64(&ahead, CALL_KINDS) != CALL_KINDS)
        return false;
    *part = wire_slice(&ahead, CHANNEL_PART_MAX);
    if (!ahead.bad)
        *in = ahead;
    return !ahead.bad;
}

void channel_put_answer(struct buf *out, uint32_t id, const struct channel_answer *answer) {
    struct slice text = answer->text;
    if (text.len > CHANNEL_TEXT_MAX)
        text.len = CHANNEL_TEXT_MAX;
    wire_put_u64(out, id);
    wire_put_u64(out, answer->yes);
    wire_put_u64(out, answer->stale);
    wire_put_u64(out, answer->permit);
    wire_put_u64(out, answer->by_tool_gate);
    wire_put_slice(out, answer->hidden);
    wire_put_u64(out, answer->epoch);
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

static bool get_field(struct wire *in, struct request_field *field) {
    *field = (struct request_field){ .name = wire_str(in, FIELD_NAME_MAX) };
    field->type = (enum field_type)wire_u64(in, FIELD_TYPES - 1);
    if (field->type == FIELD_STRING) {
        field->text = wire_str(in, FIELD_TEXT_MAX);
        return utf8_valid_prefix(slice_of(field->text)) == strlen(field->text);
    }
    field->number = wire_i64(in);
    return field->type == FIELD_LONG || field->number == 0 || field->number == 1;
}

static bool get_http(struct wire *in, struct request *r, struct request_field *fields) {
    r->action = ACTION_HTTP_REQUEST;
    r->http.host = wire_str(in, HOST_MAX);
    r->http.port = (uint16_t)wire_u64(in, UINT16_MAX);
    r->http.method = wire_str(in, CHANNEL_METHOD_MAX);
    r->http.path = wire_str(in, CHANNEL_PATH_MAX);
    r->http.body_bytes = wire_i64(in);
    r->http.intercepted = wire_u64(in, 1);
    r->http.unasked = wire_u64(in, 1);
    r->http.fields = fields;
    r->http.field_count = wire_u64(in, FIELDS_MAX);
    for (size_t i = 0; i < r->http.field_count; i++)
        if (!get_field(in, &fields[i]))
            return false;
    return is_canonical_host(r->http.host, false) && r->http.port != 0 &&
           channel_method_is_valid(slice_of(r->http.method)) && is_canonical_path(r->http.path) &&
           r->http.body_bytes >= -1;
}

static bool get_request(struct wire *in, struct arena *a, struct request *r,
                        struct request_field *fields) {
    uint64_t action = wire_u64(in, UINT8_MAX);
    struct slice parent = wire_slice(in, TRACE_PARENT_BYTES);
    r->trace = trace_context_of(parent, wire_slice(in, TRACE_STATE_MAX));
    if (action == ACTION_NET_CONNECT)
        return get_connect(in, r);
    if (action == ACTION_MCP_CALL)
        return channel_get_mcp(in, a, r);
    return action == ACTION_HTTP_REQUEST && get_http(in, r, fields);
}

bool channel_get_call(struct wire *in, struct arena *a, struct channel_received *out) {
    struct channel_call *call = &out->call;
    out->id = (uint32_t)wire_u64(in, UINT32_MAX);
    *call = (struct channel_call){ .kind = (enum call_kind)wire_u64(in, CALL_KINDS - 1) };
    unsigned has = parts[call->kind];
    if (has & ASK)
        call->ask = (uint32_t)wire_u64(in, UINT32_MAX);
    if (has & PERMIT)
        call->permit = (uint32_t)wire_u64(in, CHANNEL_PERMITS_MAX - 1);
    if (has & OUTCOME) {
        call->outcome.kind = (enum outcome_kind)wire_u64(in, OUTCOME_INDETERMINATE);
        call->outcome.status = (int64_t)wire_u64(in, 999);
        call->outcome.body_bytes = (int64_t)wire_u64(in, INT64_MAX);
        call->keep = wire_u64(in, 1);
    }
    if (has & REFUSAL)
        call->refusal = (enum refusal)wire_u64(in, REFUSALS - 1);
    if (has & RELIANCE) {
        call->relies_count = wire_u64(in, CHANNEL_RELIES_MAX);
        for (size_t i = 0; i < call->relies_count; i++)
            call->relies_on[i] = (uint32_t)wire_u64(in, CHANNEL_PERMITS_MAX - 1);
    }
    if ((has & REQUEST) && !get_request(in, a, &call->request, out->fields))
        return false;
    if ((has & CATALOGUE) && !channel_get_catalogue(in, a, &call->catalogue))
        return false;
    if (call->request.action == ACTION_NET_CONNECT)
        call->request.net.proxied = !call->request.net.ip && call->relies_count;
    return !in->bad;
}

bool channel_get_answer(struct wire *in, uint32_t *id, struct channel_answer *out) {
    *id = (uint32_t)wire_u64(in, UINT32_MAX);
    out->yes = wire_u64(in, 1);
    out->stale = wire_u64(in, 1);
    out->permit = (uint32_t)wire_u64(in, CHANNEL_PERMITS_MAX - 1);
    out->by_tool_gate = wire_u64(in, 1);
    out->hidden = wire_slice(in, CATALOGUE_TOOLS_MAX / 8);
    out->epoch = wire_u64(in, UINT64_MAX);
    out->text = wire_slice(in, CHANNEL_TEXT_MAX);
    return !in->bad;
}

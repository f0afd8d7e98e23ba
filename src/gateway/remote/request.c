/* The frame in a request. */
#include "gateway/remote/errand.h"

#include <openssl/evp.h>

enum { SESSION_MAX = 1024 };

/* A header that some proxy routes on must say what the body does. */
static bool mirrors(const struct http_head *h, const char *name, const char *value) {
    struct slice given;
    size_t count = http_field_count(h, name, &given);
    if (count != 1 || !value)
        return count == 0;
    if (!slice_starts(given, SLICE("=?base64?")))
        return slice_is(given, value);
    unsigned char encoded[(MCP_ITEM_MAX + 2) / 3 * 4 + 1];
    EVP_EncodeBlock(encoded, (const unsigned char *)value, (int)strlen(value));
    return slice_skip(&given, SLICE("=?base64?")) &&
           slice_skip(&given, slice_of((char *)encoded)) && slice_is(given, "?=");
}

static bool read_frame(struct errand *r, const struct http_head *h, struct buf *body,
                       struct err *e) {
    struct frame_fault fault;
    struct slice type;
    if (!http_plain_type(h, &type) || !slice_is_nocase(type, "application/json"))
        return err_set(e, "is not declared as application/json, in UTF-8 and uncompressed");
    if (!frame_parse(body, FROM_CLIENT, &r->frame, &fault)) {
        *e = fault.why;
        return false;
    }
    if ((r->frame.method && !mirrors(h, "mcp-method", r->frame.method)) ||
        (r->frame.item && !mirrors(h, "mcp-name", r->frame.item)))
        return err_set(e, "differs from its Mcp-Method or Mcp-Name header");
    if (r->frame.kind == FRAME_REQUEST)
        memcpy(r->id, r->frame.id, sizeof r->id);
    return true;
}

bool errand_read(struct errand *r, const struct http_head *request, struct buf *body,
                 struct err *e) {
    r->session = SLICE("");
    r->has_frame = body->len > 0;
    if (http_field_count(request, "mcp-session-id", &r->session) > 1 ||
        r->session.len > SESSION_MAX)
        return err_set(e, "has more than one Mcp-Session-Id, or one over %d bytes", SESSION_MAX);
    return !r->has_frame || read_frame(r, request, body, e);
}

static const char *describe_denial(const struct errand *r, struct arena *a) {
    const char *text = mcp_call_text(r->call);
    if (mcp_call_met_tool_gate(r->call))
        return arena_format(a, "per-tool gate (%s::Action::\"%s\"): %s", r->server->space,
                            r->frame.item, text);
    return arena_format(a, "mcp:call gate (server \"%s\" method \"%s\"): %s", r->server->mcp.name,
                        mcp_call_method(r->call), text);
}

enum mcp_state errand_gate(struct errand *r, uint32_t permit, struct arena *a,
                           const char **denial) {
    if (!r->has_frame)
        return MCP_PERMITTED;
    const struct waker waker = task_waker(r->task);
    if (!r->call)
        r->call =
            mcp_call_start(&r->server->mcp, &r->frame,
                           (struct mcp_setting){ r->session, &permit, waker.wake, waker.context });
    enum mcp_state state = mcp_call_state(r->call);
    if (state == MCP_DENIED)
        *denial = describe_denial(r, a);
    if (state != MCP_DECIDING)
        frame_free(&r->frame);
    return state;
}

void errand_free(struct errand *r) {
    mcp_call_end(r->call, r->sent);
    frame_free(&r->frame);
    sse_next(&r->event);
    if (r->held)
        *r->held -= r->counted;
}

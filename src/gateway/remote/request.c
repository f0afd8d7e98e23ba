/* The frame in a request. */
#include "gateway/remote/errand.h"

#include "mcp/uri.h"

#include <openssl/evp.h>

enum { SESSION_MAX = 1024 };

#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

static struct slice encoded(struct arena *a, struct slice value) {
    unsigned char *text = arena_alloc(a, value.len / 3 + 2, 4);
    EVP_EncodeBlock(text, (const unsigned char *)value.ptr, (int)value.len);
    return slice_of(arena_format(a, ENCODED_START "%s" ENCODED_END, text));
}

/* Empty if it is malformed. */
static struct slice decoded(struct arena *a, struct slice given) {
    struct slice inner = given;
    if (!slice_skip(&inner, SLICE(ENCODED_START)) || !slice_ends(inner, SLICE(ENCODED_END)))
        return given;
    unsigned char *text = arena_alloc(a, inner.len + 1, 1);
    EVP_DecodeBlock(text, (const unsigned char *)inner.ptr, (int)(inner.len - strlen(ENCODED_END)));
    struct slice value = slice_of((char *)text);
    return slice_eq(encoded(a, value), given) ? value : SLICE("");
}

/* A header that some proxy routes on must say what the body does. */
static bool mirror(struct arena *a, struct http_head *h, const char *name, const char *value,
                   bool is_uri) {
    for (struct http_field *f = h->fields; value && f < h->fields + h->field_count; f++) {
        SCOPED(buf_free) struct buf uri = { 0 };
        struct err e;
        if (!slice_is_nocase(f->name, name) || slice_is(decoded(a, f->value), value))
            continue;
        if (!is_uri || !uri_canonical(decoded(a, f->value), &uri, &e) ||
            !slice_is(buf_slice(&uri), value))
            return false;
        f->value = encoded(a, slice_of(value));
    }
    return true;
}

void errand_lose_call(struct errand *r) {
    mcp_call_end(r->call, r->sent);
    r->call = NULL;
}

/* The server may answer with an error, although the work is done. */
static void cancel(struct errand *r) {
    if (!r || !r->has_outcome || r->answered)
        return;
    r->cancelled = true;
    errand_lose_call(r);
    task_wake(r->task);
}

/* A cancellation and its call travel apart, so either may come first. With no session, requests of
 * different clients may share an id. */
static bool take_id(struct errand *r, struct err *e) {
    struct openings *all = &r->server->openings;
    char cancelled[FRAME_ID_MAX + 1];
    bool cancels = frame_cancels(&r->frame, cancelled);
    if (!cancels && r->frame.kind != FRAME_REQUEST)
        return true;
    if (!cancels)
        memcpy(r->id, r->frame.id, sizeof r->id);
    const char *id = cancels ? cancelled : r->id;
    for (struct opening *o = NULL; (o = opening_next(all, o, r->session, id));) {
        if (cancels != o->cancels)
            cancel(cancels ? o->errand : r);
        else if (!cancels && r->session.len)
            return err_set(e, "has the id of a request that is still open; use a new id");
    }
    r->opening = opening_add(all, r->session, id, r, cancels);
    return true;
}

static bool read_frame(struct errand *r, struct arena *a, struct http_head *h, struct buf *body,
                       struct err *e) {
    const struct frame *f = &r->frame;
    struct frame_fault fault;
    struct slice type;
    if (!http_plain_type(h, &type) || !slice_is_nocase(type, "application/json"))
        return err_set(e, "is not declared as application/json, in UTF-8 and uncompressed");
    if (!frame_parse(body, FROM_CLIENT, &r->frame, &fault)) {
        *e = fault.why;
        return false;
    }
    r->has_outcome = f->item != NULL;
    if (!mirror(a, h, "mcp-method", f->method, false) ||
        !mirror(a, h, "mcp-name", f->item, f->item && strcmp(f->method, "resources/read") == 0))
        return err_set(e, "differs from its Mcp-Method or Mcp-Name header");
    return take_id(r, e);
}

bool errand_read(struct errand *r, struct arena *a, struct http_head *request, struct buf *body,
                 struct err *e) {
    r->session = SLICE("");
    r->has_frame = body->len > 0;
    if (http_field_count(request, "mcp-session-id", &r->session) > 1 ||
        r->session.len > SESSION_MAX)
        return err_set(e, "has more than one Mcp-Session-Id, or one over %d bytes", SESSION_MAX);
    if (r->session.len && slice_is(request->method, "DELETE")) /* That ends each open call. */
        for (struct opening *o = NULL;
             (o = opening_next(&r->server->openings, o, r->session, NULL));)
            cancel(o->errand);
    return !r->has_frame || read_frame(r, a, request, body, e);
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
    if (r->cancelled) {
        *denial = "the call was cancelled before it was sent";
        return MCP_DENIED;
    }
    if (!r->has_frame || r->gated)
        return MCP_PERMITTED;
    const struct waker waker = task_waker(r->task);
    if (!r->call)
        r->call =
            mcp_call_start(&r->server->mcp, &r->frame,
                           (struct mcp_setting){ r->session, &permit, waker.wake, waker.context });
    enum mcp_state state = mcp_call_state(r->call);
    if (state == MCP_DENIED)
        *denial = describe_denial(r, a);
    r->gated = state == MCP_PERMITTED;
    if (state != MCP_DECIDING)
        frame_free(&r->frame);
    return state;
}

void errand_free(struct errand *r) {
    errand_lose_call(r);
    if (r->id[0] && r->sent && r->session.len && r->status < 300)
        opening_lose(&r->server->openings, &r->opening);
    opening_close(&r->server->openings, &r->opening);
    frame_free(&r->frame);
    sse_next(&r->event);
    if (r->held)
        *r->held -= r->counted;
}

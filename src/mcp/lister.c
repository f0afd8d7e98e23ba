#include "mcp/lister.h"

#include "base/json.h"
#include "mcp/listing.h"

#include <stdio.h>

enum { RPC_NO_METHOD = -32601, QUOTED_MAX = 700 };

/* Some servers offer a tool only to a client that could answer what the tool asks. */
#define CAPABILITIES "{\"roots\":{},\"sampling\":{},\"elicitation\":{}}"
#define CLIENT "{\"name\":\"boxwood\",\"version\":\"" BOX_VERSION "\"}"
#define META "\"io.modelcontextprotocol/"

static void begin_request(struct lister *l, const char *method, struct buf *out) {
    l->method = method;
    l->waiting = true;
    buf_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%u,\"method\":\"%s\",\"params\":{", ++l->id,
               method);
}

bool lister_next(struct lister *l, struct buf *out) {
    if (l->waiting || lister_is_over(l))
        return false;
    if (l->stage == LISTER_GREETING) {
        begin_request(l, "initialize", out);
        buf_add_str(out, "\"protocolVersion\":\"" LISTER_LEGACY_VERSION
                         "\",\"capabilities\":" CAPABILITIES ",\"clientInfo\":" CLIENT "}}");
        return true;
    }
    if (l->stage == LISTER_GREETED) {
        l->method = "notifications/initialized";
        l->stage = LISTER_LISTING;
        buf_printf(out, "{\"jsonrpc\":\"2.0\",\"method\":\"%s\"}", l->method);
        return true;
    }
    begin_request(l, "tools/list", out);
    if (l->cursor) {
        buf_add_str(out, "\"cursor\":");
        json_add_string(out, slice_of(l->cursor));
        buf_add_str(out, l->modern ? "," : "");
    }
    if (l->modern)
        buf_add_str(out, "\"_meta\":{" META "protocolVersion\":\"" LISTER_MODERN_VERSION "\"," META
                         "clientInfo\":" CLIENT "," META "clientCapabilities\":" CAPABILITIES "}");
    buf_add_str(out, "}}");
    return true;
}

static void fail(struct lister *l, const char *why) {
    struct err earlier = l->why;
    err_format(&l->why, "%s%s%s failed: %.*s", earlier.msg, *earlier.msg ? "; then " : "",
               l->method, QUOTED_MAX, why);
    l->stage = LISTER_FAILED;
    l->waiting = false;
}

void lister_refused(struct lister *l, const char *why) {
    bool greeting = l->stage == LISTER_GREETING;
    fail(l, why);
    if (!greeting)
        return;
    l->stage = LISTER_LISTING;
    l->modern = true;
    snprintf(l->version, sizeof l->version, LISTER_MODERN_VERSION);
}

static void take_error(struct lister *l, const json_t *error) {
    json_int_t code = json_integer_value(json_object_get(error, "code"));
    const char *message = json_string_value(json_object_get(error, "message"));
    struct slice text = slice_of(message ? message : "the error has no message");
    if (code == RPC_INTERNAL && slice_skip(&text, SLICE("box: ")))
        fail(l, text.ptr); /* A crash or a timeout, which another era would not mend. */
    else if (code == RPC_NO_METHOD && l->stage == LISTER_LISTING && !l->modern && !l->pages)
        l->stage = LISTER_DONE; /* It has no tools. */
    else
        lister_refused(l, text.ptr);
}

static void take_greeting(struct lister *l, const json_t *result) {
    const char *version =
        frame_text_of(json_object_get(result, "protocolVersion"), sizeof l->version - 1);
    bool plain = version && *version;
    for (const char *c = version; plain && *c; c++)
        plain = *c > ' ' && *c <= '~';
    snprintf(l->version, sizeof l->version, "%s", plain ? version : LISTER_LEGACY_VERSION);
    l->stage = LISTER_GREETED;
}

static void take_page(struct lister *l, const json_t *result) {
    const char *next = frame_text_of(json_object_get(result, "nextCursor"), MCP_ITEM_MAX);
    free(l->cursor);
    l->cursor = next && *next ? xstrdup(next) : NULL;
    if (!json_is_array(json_object_get(result, "tools")))
        fail(l, "the result has no array of tools");
    else if (!l->cursor)
        l->stage = LISTER_DONE;
    else if (++l->pages == LISTING_PAGES_MAX)
        fail(l, "the list has too many pages");
}

static void answer(const struct frame *f, struct buf *reply) {
    bool roots = strcmp(f->method, "roots/list") == 0;
    if (roots || strcmp(f->method, "ping") == 0)
        buf_printf(reply, "{\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":{%s}}", f->id,
                   roots ? "\"roots\":[]" : "");
    else
        frame_add_error(reply, f->id, RPC_NO_METHOD, "this client only lists tools");
}

void lister_take(struct lister *l, const struct frame *f, struct buf *reply) {
    if (f->kind == FRAME_REQUEST)
        answer(f, reply);
    const json_t *result = json_object_get(f->root, "result");
    /* Only one request is ever open, so an error with no id is about that. */
    bool ours = !*f->id || json_integer_value(json_object_get(f->root, "id")) == l->id;
    if (f->kind != FRAME_REPLY || !l->waiting || !ours)
        return;
    l->waiting = false;
    if (!result)
        take_error(l, json_object_get(f->root, "error"));
    else if (l->stage == LISTER_GREETING)
        take_greeting(l, result);
    else
        take_page(l, result);
}

void lister_free(struct lister *l) {
    free(l->cursor);
    *l = (struct lister){ 0 };
}

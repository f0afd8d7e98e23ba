#include "mcp/frame.h"

#include "base/json.h"
#include "base/text.h"
#include "mcp/prepare.h"
#include "mcp/uri.h"

/* JavaScript holds no larger integer exactly, so its reply would carry another id. */
#define SAFE_INTEGER_MAX ((INT64_C(1) << 53) - 1)

static const struct {
    const char *method, *key;
} items[] = {
    { "tools/call", "name" },
    { "prompts/get", "name" },
    { "resources/read", "uri" },
};

static int append(const char *bytes, size_t len, void *out) {
    buf_add(out, (struct slice){ bytes, len });
    return 0;
}

void frame_add_json(struct buf *out, const json_t *value, size_t flags) {
    if (json_dump_callback(value, append, out, flags | JSON_COMPACT | JSON_ENCODE_ANY) < 0)
        die("out of memory");
}

bool frame_spell_id(const json_t *value, char id[static FRAME_ID_MAX + 1]) {
    json_int_t number = json_integer_value(value);
    bool fits = json_is_string(value) || (json_is_integer(value) && number >= -SAFE_INTEGER_MAX &&
                                          number <= SAFE_INTEGER_MAX);
    size_t len = fits ? json_dumpb(value, id, FRAME_ID_MAX, JSON_ENCODE_ANY) : 0;
    id[len <= FRAME_ID_MAX ? len : 0] = '\0';
    return id[0] != '\0';
}

const char *frame_text_of(const json_t *value, size_t most) {
    const char *text = json_string_value(value);
    size_t len = json_string_length(value);
    return text && len <= most && strlen(text) == len ? text : NULL;
}

/* Go's decoder, for one, matches keys in any case, and takes the last. */
static bool has_lookalike(json_t *object, const char *const *keys) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        for (const char *const *known = keys; *known; known++)
            if (strcmp(key, *known) != 0 && text_resembles(slice_of(key), slice_of(*known)))
                return true;
    }
    return false;
}

static bool is_cancellation(const struct frame *f) {
    return f->method && strcmp(f->method, "notifications/cancelled") == 0;
}

/* A call that was cancelled unseen would have the server's error taken for its outcome. */
static bool is_clear_cancellation(const struct frame *f) {
    static const char *const keys[] = { "requestId", NULL };
    char id[FRAME_ID_MAX + 1];
    return f->kind == FRAME_NOTIFICATION && !has_lookalike(f->params, keys) &&
           (!json_object_get(f->params, keys[0]) || frame_cancels(f, id));
}

static bool check_client(struct frame *f, struct err *e) {
    static const char *const outer[] = { "id", "method", "params", "result", "error", NULL };
    static const char *const inner[] = { "name", "arguments", "uri", "cursor", NULL };
    const char *version = frame_text_of(json_object_get(f->root, "jsonrpc"), MCP_METHOD_MAX);
    if (!version || strcmp(version, "2.0") != 0)
        return err_set(e, "is not JSON-RPC 2.0");
    if (has_lookalike(f->root, outer) || has_lookalike(f->params, inner))
        return err_set(e, "has a key that some servers would take for one of the protocol's");
    if (is_cancellation(f) && !is_clear_cancellation(f))
        return err_set(e, "is a cancellation that does not clearly name one request");
    for (size_t i = 0; f->method && i < COUNT(items); i++) {
        if (strcmp(f->method, items[i].method) != 0)
            continue;
        f->item = frame_text_of(json_object_get(f->params, items[i].key), MCP_ITEM_MAX);
        if (!f->item || f->kind != FRAME_REQUEST)
            return err_set(e, "is a %s, so it needs an id and a params.%s of at most %d bytes",
                           items[i].method, items[i].key, MCP_ITEM_MAX);
        const json_t *arguments = json_object_get(f->params, "arguments");
        if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
            return err_set(e, "has arguments that are not an object");
    }
    return true;
}

static bool respell_uri(struct frame *f, struct buf *text, struct err *e) {
    SCOPED(buf_free) struct buf uri = { 0 };
    if (!f->item || strcmp(f->method, "resources/read") != 0)
        return true;
    if (!uri_canonical(slice_of(f->item), &uri, e))
        return err_wrap(e, "has a URI that servers read in different ways");
    if (uri.len > MCP_ITEM_MAX)
        return err_set(e, "has a URI of more than %d bytes, once escaped", MCP_ITEM_MAX);
    if (strcmp(buf_str(&uri), f->item) == 0)
        return true;
    json_t *value = json_object_get(f->params, "uri");
    if (json_string_set(value, buf_str(&uri)) < 0)
        die("out of memory");
    f->item = json_string_value(value);
    buf_truncate(text, 0);
    frame_add_json(text, f->root, 0);
    return true;
}

static bool classify(struct frame *f, struct err *e) {
    if (!json_is_object(f->root))
        return err_set(e, json_is_array(f->root) ? "is a batch; send each message by itself"
                                                 : "is not a JSON object");
    const json_t *id = json_object_get(f->root, "id"), *method = json_object_get(f->root, "method");
    bool result = json_object_get(f->root, "result"), error = json_object_get(f->root, "error");
    if (result + error + (method != NULL) != 1)
        return err_set(e, "must have exactly one of method, result and error");
    /* An error that answers nothing in particular has a null id, or none. */
    if ((result || (id && !(error && json_is_null(id)))) && !frame_spell_id(id, f->id))
        return err_set(e, "has an id that is neither a short string nor an integer below 2^53");
    f->kind = !method ? FRAME_REPLY : id ? FRAME_REQUEST : FRAME_NOTIFICATION;
    f->method = frame_text_of(method, MCP_METHOD_MAX);
    if (method && (!f->method || !*f->method))
        return err_set(e, "has a method that is not a string of 1 to %d bytes", MCP_METHOD_MAX);
    json_t *params = json_object_get(f->root, "params");
    f->params = json_is_object(params) ? params : NULL;
    return f->params || !params || json_is_null(params) ||
           err_set(e, "has params that are not an object");
}

static bool load(struct slice text, struct frame *f, struct err *e) {
    json_error_t error;
    f->root = json_loadb(text.ptr, text.len,
                         JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (f->root)
        return true;
    if (json_error_code(&error) == json_error_duplicate_key)
        return err_set(e, "has a repeated key, at byte %d", error.position);
    return err_set(e, "is not valid JSON, at byte %d", error.position);
}

bool frame_parse(struct buf *text, enum frame_source from, struct frame *out,
                 struct frame_fault *fault) {
    SCOPED(buf_free) struct buf copy = { 0 };
    struct err *e = &fault->why;
    *out = (struct frame){ 0 };
    fault->code = RPC_INVALID;
    if (text->len > FRAME_MAX)
        return err_set(e, "is longer than %d MiB", FRAME_MAX >> 20);
    if (prepare_json(text, from == FROM_CLIENT, &copy) > FRAME_VALUES_MAX)
        return err_set(e, "holds more than %d values", FRAME_VALUES_MAX);
    if (!load(buf_slice(copy.len ? &copy : text), out, e)) {
        fault->code = RPC_PARSE_ERROR;
        return false;
    }
    if (classify(out, e) &&
        (from == FROM_SERVER || (check_client(out, e) && respell_uri(out, text, e))))
        return true;
    frame_free(out);
    return false;
}

void frame_free(struct frame *f) {
    json_decref(f->root);
    *f = (struct frame){ 0 };
}

bool frame_cancels(const struct frame *f, char id[static FRAME_ID_MAX + 1]) {
    return is_cancellation(f) && frame_spell_id(json_object_get(f->params, "requestId"), id);
}

void frame_add_error(struct buf *out, const char *id, int code, const char *message) {
    buf_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%s,\"error\":{\"code\":%d,\"message\":",
               *id ? id : "null", code);
    json_add_string(out, slice_of(message));
    buf_add_str(out, "}}");
}

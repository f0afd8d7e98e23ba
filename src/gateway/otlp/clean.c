#include "gateway/otlp/clean.h"

#include "base/json.h"
#include "gateway/otlp/protobuf.h"
#include "mcp/prepare.h"

#include <inttypes.h>
#include <math.h>

struct writer {
    struct buf *out;
    size_t depth;
    bool naming; /* Within an attribute that says who speaks. */
    struct err *e;
};

static struct slice text_of(const json_t *value) {
    return (struct slice){ json_string_value(value), json_string_length(value) };
}

static bool is_made_of(struct slice text, const char *alphabet) {
    return strspn(text.ptr, alphabet) == text.len;
}

/* ---- Scalars. Each is false if the value is not of its type. ---- */

static bool add_string(struct writer *w, const struct otlp_field *f, const json_t *value) {
    bool imitates = (w->naming || f->traits & OTLP_NAMING) && otlp_is_reserved(text_of(value));
    buf_add_str(w->out, imitates ? "\"" OTLP_RENAMED : "\"");
    json_add_escaped(w->out, text_of(value));
    buf_add_char(w->out, '"');
    return !value || json_is_string(value);
}

static bool add_bytes(struct writer *w, const struct otlp_field *f, const json_t *value) {
    (void)f;
    json_add_string(w->out, text_of(value));
    return json_is_string(value) &&
           is_made_of(text_of(value),
                      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_=");
}

static bool add_id(struct writer *w, const struct otlp_field *f, const json_t *value) {
    struct slice hex = text_of(value);
    json_add_string(w->out, hex);
    return json_is_string(value) && is_made_of(hex, "0123456789abcdefABCDEF") &&
           (hex.len == 0 || hex.len == 2 * otlp_id_bytes(f->type));
}

static bool add_bool(struct writer *w, const struct otlp_field *f, const json_t *value) {
    (void)f;
    buf_add_str(w->out, json_is_true(value) ? "true" : "false");
    return json_is_boolean(value);
}

/* JSON may give any integer as a string, or as a number with a fraction of zero. */
static bool read_integer(const json_t *value, bool *negative, uint64_t *size) {
    if (json_is_string(value)) {
        struct slice digits = text_of(value);
        *negative = slice_skip(&digits, SLICE("-"));
        return slice_to_u64(digits, UINT64_MAX, size);
    }
    double real = json_number_value(value);
    json_int_t n = json_integer_value(value);
    *negative = real < 0;
    if (json_is_integer(value)) {
        *size = n < 0 ? -(uint64_t)n : (uint64_t)n;
        return true;
    }
    real = *negative ? -real : real;
    *size = real < 0x1p64 ? (uint64_t)real : 0;
    return json_is_real(value) && (double)*size == real;
}

static bool add_integer(struct writer *w, const struct otlp_field *f, const json_t *value) {
    static const struct {
        uint64_t most;
        bool has_sign;
    } ranges[OTLP_TYPES] = {
        [OTLP_INT32] = { INT32_MAX, true },    [OTLP_SINT32] = { INT32_MAX, true },
        [OTLP_UINT32] = { UINT32_MAX, false }, [OTLP_FIXED32] = { UINT32_MAX, false },
        [OTLP_INT64] = { INT64_MAX, true },    [OTLP_SFIXED64] = { INT64_MAX, true },
        [OTLP_UINT64] = { UINT64_MAX, false }, [OTLP_FIXED64] = { UINT64_MAX, false },
    };
    bool negative;
    uint64_t size, most = ranges[f->type].most;
    if (!read_integer(value, &negative, &size))
        return false;
    negative &= size > 0;
    const char *quote = most > UINT32_MAX ? "\"" : "";
    buf_printf(w->out, "%s%s%" PRIu64 "%s", quote, negative ? "-" : "", size, quote);
    return negative ? ranges[f->type].has_sign && size - 1 <= most : size <= most;
}

static bool add_double(struct writer *w, const struct otlp_field *f, const json_t *value) {
    (void)f;
    struct slice text = text_of(value);
    if (slice_is(text, "NaN") || slice_is(text, "Infinity") || slice_is(text, "-Infinity")) {
        json_add_string(w->out, text);
        return true;
    }
    char *end = NULL, shortest[32];
    double d = text.len ? strtod(text.ptr, &end) : json_number_value(value);
    snprintf(shortest, sizeof shortest, "%.15g", d);
    if (strtod(shortest, NULL) != d)
        snprintf(shortest, sizeof shortest, "%.17g", d);
    buf_add_str(w->out, shortest);
    return isfinite(d) && (text.len ? end == text.ptr + text.len : json_is_number(value));
}

static bool (*const scalars[OTLP_TYPES])(struct writer *, const struct otlp_field *,
                                         const json_t *) = {
    [OTLP_STRING] = add_string,    [OTLP_BYTES] = add_bytes,    [OTLP_TRACE_ID] = add_id,
    [OTLP_SPAN_ID] = add_id,       [OTLP_BOOL] = add_bool,      [OTLP_INT32] = add_integer,
    [OTLP_SINT32] = add_integer,   [OTLP_UINT32] = add_integer, [OTLP_FIXED32] = add_integer,
    [OTLP_INT64] = add_integer,    [OTLP_UINT64] = add_integer, [OTLP_FIXED64] = add_integer,
    [OTLP_SFIXED64] = add_integer, [OTLP_DOUBLE] = add_double,
};

/* ---- Messages. A null one is empty. ---- */

/* Many stores flatten a map, and would make "strands.box.source" of one that is called "strands".
 */
static bool is_forged(const json_t *attribute) {
    struct slice key = text_of(json_object_get(attribute, "key"));
    return otlp_is_reserved(key) ||
           (slice_is_nocase(key, "strands") &&
            json_object_get(json_object_get(attribute, "value"), "kvlistValue"));
}

/* These stand for a service's, an event's or a scope's name. */
static bool is_naming(const json_t *attribute) {
    struct slice key = text_of(json_object_get(attribute, "key"));
    return slice_ends(key, SLICE(".name")) || slice_ends(key, SLICE("_name"));
}

static bool add_message(struct writer *w, const struct otlp_field *message, const json_t *object);

static bool add_one(struct writer *w, const struct otlp_field *f, const json_t *value) {
    if (f->type == OTLP_MESSAGE && (!value || json_is_object(value)))
        return add_message(w, f->message, value);
    return (f->type != OTLP_MESSAGE && scalars[f->type](w, f, value)) ||
           err_set(w->e, "`%s` has the wrong type, or is out of range", f->name);
}

static bool add_list(struct writer *w, const struct otlp_field *f, const json_t *list) {
    if (list && !json_is_array(list))
        return err_set(w->e, "`%s` is not an array", f->name);
    buf_add_char(w->out, '[');
    size_t empty = w->out->len;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (f->message == otlp_attribute && is_forged(item))
            continue;
        if (w->out->len > empty)
            buf_add_char(w->out, ',');
        if (!add_one(w, f, item))
            return false;
    }
    buf_add_char(w->out, ']');
    return true;
}

static bool add_message(struct writer *w, const struct otlp_field *message, const json_t *object) {
    struct writer inner = *w;
    inner.naming |= message == otlp_attribute && is_naming(object);
    if (++inner.depth > OTLP_DEPTH_MAX)
        return err_set(w->e, "it is nested more than %d deep", OTLP_DEPTH_MAX);
    buf_add_char(w->out, '{');
    size_t empty = w->out->len, choices = 0;
    for (const struct otlp_field *f = message; f->name; f++) {
        const json_t *value = json_object_get(object, f->name);
        value = json_is_null(value) ? NULL : value;
        if (!value && !(f->traits & OTLP_ALWAYS))
            continue;
        if (f->traits & OTLP_CHOICE && choices++)
            return err_set(w->e, "`%s` stands beside another kind of value", f->name);
        buf_printf(w->out, "%s\"%s\":", w->out->len > empty ? "," : "", f->name);
        if (!(f->traits & OTLP_REPEATED ? add_list : add_one)(&inner, f, value))
            return false;
    }
    buf_add_char(w->out, '}');
    return true;
}

static bool add_resources(struct writer *w, const struct otlp_field *f, const json_t *root) {
    const json_t *list = json_object_get(root, f->name);
    const char *scopes = f->message[1].name;
    size_t start = w->out->len;
    if (!json_is_object(root) || (list && !json_is_array(list) && !json_is_null(list)))
        return err_set(w->e, "it is not an object whose `%s` is an array", f->name);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *resource = json_array_get(list, i);
        size_t before = w->out->len;
        if (!add_one(w, f, resource))
            return false;
        buf_add_char(w->out, '\n');
        if (json_array_size(json_object_get(resource, scopes)) == 0)
            buf_truncate(w->out, before);
        if (w->out->len - start > OTLP_RESOURCE_MAX)
            return err_set(w->e, "as JSON it is larger than %d MiB", OTLP_RESOURCE_MAX >> 20);
    }
    return true;
}

static json_t *read_json(struct slice body, struct err *e) {
    SCOPED(buf_free) struct buf text = { 0 }, mended = { 0 };
    json_error_t error;
    buf_add(&text, body);
    if (prepare_json(&text, false, &mended) > OTLP_VALUES_MAX) {
        err_format(e, "it holds more than %d values", OTLP_VALUES_MAX);
        return NULL;
    }
    const struct buf *chosen = mended.len ? &mended : &text;
    json_t *root =
        json_loadb(buf_str(chosen), chosen->len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!root)
        err_format(e, "it is not valid JSON, or repeats a key, at byte %d", error.position);
    return root;
}

bool otlp_clean(enum otlp_signal signal, enum otlp_encoding encoding, struct slice body,
                struct buf *out, struct err *e) {
    const struct otlp_field *request = otlp_requests[signal];
    size_t start = out->len;
    if (body.len > OTLP_BODY_MAX)
        return err_set(e, "it is larger than %d MiB", OTLP_BODY_MAX >> 20);
    json_t *root = encoding == OTLP_JSON ? read_json(body, e) : protobuf_read(request, body, e);
    bool ok = root && add_resources(&(struct writer){ out, .depth = 1, .e = e }, request, root);
    json_decref(root);
    if (!ok)
        buf_truncate(out, start);
    return ok;
}

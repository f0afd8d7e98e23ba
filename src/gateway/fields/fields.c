#include "gateway/fields/fields.h"

#include "base/text.h"
#include "gateway/fields/scope.h"
#include "gateway/fields/search.h"
#include "gateway/net/destinations.h"

#include <ctype.h>

void fields_put(struct buf *out, const struct gateway_config *c) {
    wire_put_u64(out, c->field_count);
    for (const struct field_config *f = c->fields; f < c->fields + c->field_count; f++) {
        wire_put_str(out, f->name);
        wire_put_u64(out, f->type);
        wire_put_str(out, f->method ? f->method : "");
        wire_put_u64(out, f->source);
        wire_put_str(out, f->key);
        destinations_put(out, f->destinations, f->destination_count);
    }
}

bool fields_get(struct wire *in, struct arena *a, struct fields *out, struct err *e) {
    for (uint64_t count = wire_u64(in, FIELDS_MAX); count > 0; count--) {
        struct field_config *f = ARENA_PUSH(a, out->items, out->count);
        f->name = wire_str(in, FIELD_NAME_MAX);
        f->type = (enum field_type)wire_u64(in, FIELD_TYPES - 1);
        const char *method = wire_str(in, in->rest.len);
        f->method = *method ? method : NULL;
        f->source = (enum field_source)wire_u64(in, FIELD_SOURCES - 1);
        f->key = wire_str(in, in->rest.len);
        if (!destinations_get(in, a, &f->destinations, &f->destination_count, e))
            return false;
    }
    return !in->bad || err_set(e, "the fields are malformed");
}

enum media { MEDIA_OPAQUE, MEDIA_JSON, MEDIA_FORM, MEDIA_DOUBTFUL };

static bool has_affixes(struct slice type, const char *prefix, const char *suffix) {
    size_t before = strlen(prefix), after = strlen(suffix);
    return type.len >= before + after &&
           slice_is_nocase((struct slice){ type.ptr, before }, prefix) &&
           slice_is_nocase((struct slice){ type.ptr + type.len - after, after }, suffix);
}

/* Rack takes a body with no type for a form, PHP ends a type at a blank, and many servers take any
 * type that mentions JSON for it. */
static bool is_surely_opaque(struct slice type) {
    static const char *const marks[] = { "json", "urlencoded", "multipart/" };
    for (size_t i = 0; i < COUNT(marks); i++)
        for (size_t at = 0, len = strlen(marks[i]); at + len <= type.len; at++)
            if (strncasecmp(type.ptr + at, marks[i], len) == 0)
                return false;
    return type.len > 0;
}

/* MEDIA_DOUBTFUL may hold parameters, in a form that is not read here. */
static enum media media_of(const struct http_head *head) {
    struct slice type = SLICE("");
    if (http_field_count(head, "content-type", &type) > 1 || slice_has(type, ','))
        return MEDIA_DOUBTFUL;
    bool plain = http_plain_type(head, &type);
    bool json = slice_is_nocase(type, "application/json") ||
                has_affixes(type, "application/", "+json") ||
                has_affixes(type, "application/x-amz-json-", "");
    if (!json && !slice_is_nocase(type, "application/x-www-form-urlencoded"))
        return is_surely_opaque(type) ? MEDIA_OPAQUE : MEDIA_DOUBTFUL;
    if (!plain)
        return MEDIA_DOUBTFUL;
    return json ? MEDIA_JSON : MEDIA_FORM;
}

/* Many servers merge the query's parameters with the body's, so each is searched for the other's.
 */
static bool reads_body(const struct field_config *f, const struct http_head *head) {
    return f->source == FIELD_FROM_BODY ||
           (f->source == FIELD_FROM_QUERY && media_of(head) != MEDIA_OPAQUE);
}

bool fields_need_body(const struct fields *f, const struct http_head *head,
                      const struct target *t) {
    for (size_t i = 0; i < f->count; i++)
        if (field_applies(&f->items[i], head, t) && reads_body(&f->items[i], head))
            return true;
    return false;
}

struct extraction {
    struct arena *arena;
    struct field_subject subject;
    json_t *document; /* The body, once a field has needed it as JSON. */
};

static void drop_extraction(struct extraction *x) {
    json_decref(x->document);
}

/* A server may ignore the declared type, so a body must not pass for the other kind as well. */
static bool search_body(struct extraction *x, struct search *s, struct err *e) {
    struct slice body = x->subject.body;
    enum media media = media_of(x->subject.head);
    if (body.len == 0)
        return true;
    if (body.len > FIELDS_BODY_MAX)
        return err_set(e, "the body is longer than %d MiB", FIELDS_BODY_MAX >> 20);
    if (media != MEDIA_JSON && media != MEDIA_FORM)
        return err_set(e, "the body is not declared as JSON or a URL-encoded form, in UTF-8 and "
                          "uncompressed");
    if (media == MEDIA_FORM) {
        search_form(s, body);
        return isalnum((unsigned char)body.ptr[0]) || slice_has(SLICE("_%"), body.ptr[0]) ||
               err_set(e, "the body is declared as a form, and does not begin like one");
    }
    json_error_t error;
    if (!x->document)
        x->document = json_loadb(body.ptr, body.len, JSON_REJECT_DUPLICATES, &error);
    if (!x->document)
        return err_set(e, "the body %s, at byte %d",
                       json_error_code(&error) == json_error_duplicate_key ? "repeats a key"
                       : json_error_code(&error) == json_error_numeric_overflow
                           ? "holds a number beyond 64 bits"
                           : "is not a JSON object or array",
                       error.position);
    search_json(s, x->document);
    /* The first piece is the document's own beginning, whose first key would always resemble. */
    struct search as_form = { x->arena, .key = s->key };
    size_t first = 0;
    while (first < body.len && body.ptr[first] != '&' && body.ptr[first] != ';')
        first++;
    search_form(&as_form, (struct slice){ body.ptr + first, body.len - first });
    s->count += as_form.count;
    return true;
}

static bool find(struct extraction *x, const struct field_config *f, struct search *s,
                 struct err *e) {
    struct search other = *s;
    struct slice query = x->subject.target->query;
    slice_skip(&query, SLICE("?"));
    if (f->source == FIELD_FROM_HEADER)
        search_headers(s, x->subject.head);
    else
        search_form(f->source == FIELD_FROM_QUERY ? s : &other, query);
    if (reads_body(f, x->subject.head) &&
        !search_body(x, f->source == FIELD_FROM_BODY ? s : &other, e))
        return false;
    if (s->count + other.count > 1)
        return err_set(e, "`%s` is given more than once, counting similar spellings", f->key);
    return s->json || s->text.ptr || err_set(e, "`%s` is missing, or is not spelt exactly", f->key);
}

/* With no sign or zero in front, which a server might read in its own way. */
static bool parse_long(struct slice text, int64_t *out) {
    bool negative = slice_skip(&text, SLICE("-"));
    uint64_t size;
    if (!slice_to_u64(text, INT64_MAX, &size) || (text.ptr[0] == '0' && (negative || text.len > 1)))
        return false;
    *out = negative ? -(int64_t)size : (int64_t)size;
    return true;
}

static bool as_long(const struct search *s, struct request_field *out) {
    out->number = json_integer_value(s->json);
    return s->json ? json_is_integer(s->json) : parse_long(s->text, &out->number);
}

static bool as_bool(const struct search *s, struct request_field *out) {
    out->number = s->json ? json_is_true(s->json) : slice_is(s->text, "true");
    return s->json ? json_is_boolean(s->json) : out->number || slice_is(s->text, "false");
}

static bool as_string(const struct search *s, struct request_field *out) {
    struct slice text = s->text;
    if (s->json)
        text = (struct slice){ json_string_value(s->json), json_string_length(s->json) };
    if (!text.ptr || text.len > FIELD_TEXT_MAX || slice_has(text, '\0') ||
        utf8_valid_prefix(text) != text.len)
        return false;
    out->text = arena_str(s->arena, text);
    return true;
}

static const struct {
    bool (*convert)(const struct search *s, struct request_field *out);
    const char *expected;
} conversions[FIELD_TYPES] = {
    [FIELD_LONG] = { as_long, "a whole number" },
    [FIELD_BOOL] = { as_bool, "true or false" },
    [FIELD_STRING] = { as_string, "a UTF-8 string of at most 1,024 bytes" },
};

bool fields_extract(const struct fields *f, struct arena *a, struct field_subject subject,
                    struct request_field **out, size_t *count, struct err *e) {
    SCOPED(drop_extraction) struct extraction x = { a, subject, NULL };
    *out = NULL;
    *count = 0;
    for (size_t i = 0; i < f->count; i++) {
        const struct field_config *field = &f->items[i];
        if (!field_applies(field, subject.head, subject.target))
            continue;
        struct search s = { a, .key = field->key };
        struct request_field *value = ARENA_PUSH(a, *out, *count);
        *value = (struct request_field){ field->name, .type = field->type };
        if (!find(&x, field, &s, e) ||
            !(conversions[field->type].convert(&s, value) ||
              err_set(e, "`%s` is not %s", field->key, conversions[field->type].expected)))
            return err_wrap(e, "[gateway.fields.%s]", field->name);
    }
    return true;
}

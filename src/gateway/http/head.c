#include "gateway/http/head.h"

#include <strings.h>

enum head_scan http_head_scan(struct slice in, size_t *scanned) {
    size_t limit = in.len < HTTP_HEAD_MAX ? in.len : HTTP_HEAD_MAX;
    while (*scanned < limit) {
        const char *line = in.ptr + *scanned, *end = memchr(line, '\n', limit - *scanned);
        if (!end)
            break;
        size_t len = (size_t)(end - line);
        bool foreign = *scanned == 0 && !memmem(line, len, "HTTP/1.", 7);
        *scanned += len + 1;
        if (foreign || len <= 1)
            return HEAD_WHOLE;
    }
    return in.len >= HTTP_HEAD_MAX ? HEAD_TOO_LONG : HEAD_PARTIAL;
}

bool http_is_token(struct slice s) {
    for (size_t i = 0; i < s.len; i++) {
        char c = s.ptr[i];
        if (!(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') && !(c >= '0' && c <= '9') &&
            !slice_has(SLICE("-!#$%&'*+.^_`|~"), c))
            return false;
    }
    return s.len > 0;
}

bool http_is_text(struct slice s) {
    for (size_t i = 0; i < s.len; i++) {
        unsigned char c = (unsigned char)s.ptr[i];
        if ((c < ' ' && c != '\t') || c == 0x7f)
            return false;
    }
    return true;
}

bool http_is_word(struct slice s) {
    return http_is_text(s) && !slice_has(s, ' ') && !slice_has(s, '\t');
}

struct slice http_trim(struct slice s) {
    while (slice_skip(&s, SLICE(" ")) || slice_skip(&s, SLICE("\t")))
        ;
    while (slice_ends(s, SLICE(" ")) || slice_ends(s, SLICE("\t")))
        s.len--;
    return s;
}

static bool take_line(struct slice *in, struct slice *line, struct err *e) {
    if (!slice_cut(in, '\n', line) || !slice_ends(*line, SLICE("\r")))
        return err_set(e, "a line does not end in CR LF");
    line->len--;
    return true;
}

/* field-line = token ":" OWS value OWS */
bool http_parse_field(struct slice line, struct http_field *out, struct err *e) {
    if (!slice_cut(&line, ':', &out->name) || !http_is_token(out->name))
        return err_set(e, "a header is folded, or its name is malformed");
    out->value = http_trim(line);
    return http_is_text(line) || err_set(e, "a header's value holds a control character");
}

static bool parse_fields(struct arena *a, struct slice in, struct http_head *out, struct err *e) {
    for (struct slice line; take_line(&in, &line, e);) {
        if (line.len == 0)
            return in.len == 0 || err_set(e, "bytes follow the head");
        if (out->field_count == HTTP_FIELDS_MAX)
            return err_set(e, "there are more than %d headers", HTTP_FIELDS_MAX);
        if (!http_parse_field(line, ARENA_PUSH(a, out->fields, out->field_count), e))
            return false;
    }
    return false;
}

static bool parse_version(struct slice text, struct http_head *out) {
    out->http10 = slice_is(text, "HTTP/1.0");
    return out->http10 || slice_is(text, "HTTP/1.1");
}

/* request-line = token SP target SP version */
bool http_parse_request(struct arena *a, struct slice text, struct http_head *out, struct err *e) {
    struct slice in = arena_copy(a, text), line;
    *out = (struct http_head){ 0 };
    if (!take_line(&in, &line, e))
        return false;
    if (!slice_cut(&line, ' ', &out->method) || !http_is_token(out->method) ||
        !slice_cut(&line, ' ', &out->target) || out->target.len == 0 ||
        !http_is_word(out->target) || !parse_version(line, out))
        return err_set(e, "the first line is not an HTTP/1.1 request line");
    return parse_fields(a, in, out, e);
}

/* status-line = version SP 3DIGIT [ SP reason ] */
bool http_parse_reply(struct arena *a, struct slice text, struct http_head *out, struct err *e) {
    struct slice in = arena_copy(a, text), line, version, digits;
    uint64_t status;
    *out = (struct http_head){ 0 };
    if (!take_line(&in, &line, e))
        return false;
    if (!slice_cut(&line, ' ', &version) || !parse_version(version, out) ||
        !slice_take(&line, 3, &digits) || !slice_to_u64(digits, 999, &status) || status < 100 ||
        (line.len > 0 && !slice_skip(&line, SLICE(" "))) || !http_is_text(line))
        return err_set(e, "the first line is not an HTTP/1.1 status line");
    out->status = (unsigned)status;
    out->reason = line;
    return parse_fields(a, in, out, e);
}

void http_add_field(struct arena *a, struct http_head *h, struct slice name, struct slice value) {
    *ARENA_PUSH(a, h->fields, h->field_count) = (struct http_field){ name, value, false };
}

size_t http_field_count(const struct http_head *h, const char *name, struct slice *value) {
    size_t count = 0, len = strlen(name);
    for (size_t i = 0; i < h->field_count; i++) {
        if (h->fields[i].name.len != len || !slice_is_nocase(h->fields[i].name, name))
            continue;
        count++;
        if (value)
            *value = h->fields[i].value;
    }
    return count;
}

static bool list_has(struct slice list, struct slice item) {
    for (bool more = true; more;) {
        struct slice next;
        more = slice_cut(&list, ',', &next);
        next = http_trim(more ? next : list);
        if (next.len == item.len && strncasecmp(next.ptr, item.ptr, item.len) == 0)
            return true;
    }
    return false;
}

bool http_field_lists(const struct http_head *h, const char *name, struct slice item) {
    for (size_t i = 0; i < h->field_count; i++)
        if (slice_is_nocase(h->fields[i].name, name) && list_has(h->fields[i].value, item))
            return true;
    return false;
}

static bool take_type(const struct http_head *h, struct slice *type, struct slice *parameters) {
    struct slice coding = SLICE("identity");
    *parameters = SLICE("");
    size_t count = http_field_count(h, "content-type", parameters);
    if (!slice_cut(parameters, ';', type)) {
        *type = *parameters;
        parameters->len = 0;
    }
    *type = http_trim(*type);
    return count == 1 && http_field_count(h, "content-encoding", &coding) <= 1 &&
           slice_is_nocase(coding, "identity");
}

bool http_uncompressed_type(const struct http_head *h, struct slice *type) {
    return take_type(h, type, &(struct slice){ 0 });
}

bool http_plain_type(const struct http_head *h, struct slice *type) {
    struct slice parameter;
    bool uncompressed = take_type(h, type, &parameter);
    parameter = http_trim(parameter);
    return uncompressed && (parameter.len == 0 || slice_is_nocase(parameter, "charset=utf-8") ||
                            slice_is_nocase(parameter, "charset=\"utf-8\""));
}

bool http_keeps_alive(const struct http_head *h) {
    return !h->http10 && !http_field_lists(h, "connection", SLICE("close"));
}

#include "journal/records.h"

#include "base/decimal.h"
#include "base/io.h"
#include "base/json.h"

#include <inttypes.h>

enum { SPAN_INTERNAL = 1, STATUS_UNSET = 0, STATUS_ERROR = 2 }; /* As in OTLP. */

static void add_decimal(struct buf *out, int64_t n) {
    struct decimal room;
    buf_add(out, decimal_of(&room, n));
}

static void add_string_value(struct buf *out, struct slice s) {
    bool cut = s.len > RECORDS_VALUE_MAX;
    if (cut) {
        s.len = RECORDS_VALUE_MAX;
        while (s.len > RECORDS_VALUE_MAX - 3 && (s.ptr[s.len] & 0xc0) == 0x80)
            s.len--;
    }
    buf_add(out, SLICE("{\"stringValue\":\""));
    json_add_escaped(out, s);
    buf_add(out, cut ? SLICE("… (truncated)\"}") : SLICE("\"}"));
}

static void add_separator(struct buf *out) {
    if (out->len && out->ptr[out->len - 1] != '[')
        buf_add_char(out, ',');
}

static void add_key(struct buf *out, const char *name) {
    add_separator(out);
    buf_add(out, SLICE("{\"key\":\""));
    buf_add_str(out, name);
    buf_add(out, SLICE("\",\"value\":"));
}

static void add_string_attribute(struct buf *out, const char *name, struct slice value) {
    add_key(out, name);
    add_string_value(out, value);
    buf_add_char(out, '}');
}

void records_add_attributes(struct buf *out, const struct record_attribute *all, size_t count) {
    for (size_t i = 0; i < count; i++)
        add_string_attribute(out, all[i].name, slice_of(all[i].value));
}

void records_init(struct records *r, const struct record_attribute *resource, size_t count) {
    *r = (struct records){ 0 };
    buf_add_str(&r->resource, OTLP_RESOURCE_OPENING);
    records_add_attributes(&r->resource, resource, count);
    buf_add_str(&r->resource, "]},");
}

void records_begin(struct records *r, const struct record_kind *kind, int64_t unix_nanoseconds) {
    struct buf *out = &r->line;
    buf_truncate(out, 0);
    buf_truncate(&r->span, 0);
    r->kind = *kind;
    r->time = unix_nanoseconds;
    otlp_open_line(out, OTLP_LOGS);
    buf_add(out, buf_slice(&r->resource));
    buf_add(out, SLICE("\"scopeLogs\":[{\"scope\":{\"name\":\""));
    buf_add_str(out, kind->scope);
    buf_add(out, SLICE("\"},\"logRecords\":[{\"timeUnixNano\":\""));
    add_decimal(out, unix_nanoseconds);
    buf_add(out, SLICE("\",\"severityNumber\":"));
    add_decimal(out, kind->severity);
    buf_add(out, SLICE(",\"severityText\":\""));
    buf_add_str(out, kind->severity_text);
    buf_add(out, SLICE("\",\"eventName\":\""));
    buf_add_str(out, kind->event_name);
    buf_add(out, SLICE("\",\"attributes\":["));
    r->attributes_at = out->len;
}

void records_string(struct records *r, const char *name, struct slice value) {
    add_string_attribute(&r->line, name, value);
}

void records_integer(struct records *r, const char *name, int64_t value) {
    add_key(&r->line, name);
    buf_add(&r->line, SLICE("{\"intValue\":\""));
    add_decimal(&r->line, value);
    buf_add(&r->line, SLICE("\"}}"));
}

void records_strings(struct records *r, const char *name, const struct slice *values,
                     size_t count) {
    add_key(&r->line, name);
    buf_add(&r->line, SLICE("{\"arrayValue\":{\"values\":["));
    for (size_t i = 0; i < count; i++) {
        add_separator(&r->line);
        add_string_value(&r->line, values[i]);
    }
    buf_add(&r->line, SLICE("]}}}"));
}

void records_boolean(struct records *r, const char *name, bool value) {
    add_key(&r->line, name);
    buf_add_str(&r->line, value ? "{\"boolValue\":true}}" : "{\"boolValue\":false}}");
}

/* The log record so far ends in its attributes and its ids, which the span shares. */
static void add_span(struct records *r, const struct record_span *span) {
    struct buf *out = &r->span;
    otlp_open_line(out, OTLP_TRACES);
    buf_add(out, buf_slice(&r->resource));
    buf_printf(out,
               "\"scopeSpans\":[{\"scope\":{\"name\":\"%s\"},\"spans\":[{\"name\":", r->kind.scope);
    json_add_string(out, span->name);
    buf_add_str(out, ",\"traceState\":");
    json_add_string(out, span->state);
    buf_printf(out,
               ",\"parentSpanId\":\"%.*s\",\"kind\":%d,\"startTimeUnixNano\":\"%" PRId64
               "\",\"endTimeUnixNano\":\"%" PRId64
               "\",\"status\":{\"code\":%d},\"attributes\":[%s}]}]}",
               SLICE_ARG(span->parent_id), SPAN_INTERNAL, r->time, r->time,
               r->kind.severity == RECORD_ERROR ? STATUS_ERROR : STATUS_UNSET,
               r->line.ptr + r->attributes_at);
    otlp_close_line(out);
}

void records_end(struct records *r, const struct record_span *span) {
    buf_add_char(&r->line, ']');
    if (span) {
        unsigned char id[8];
        random_bytes(id, sizeof id);
        id[0] |= 1; /* An id of zeros is none. */
        buf_printf(&r->line, ",\"flags\":%d,\"traceId\":\"%.*s\",\"spanId\":\"", span->sampled,
                   SLICE_ARG(span->trace_id));
        buf_add_hex(&r->line, id, sizeof id);
        buf_add_char(&r->line, '"');
        add_span(r, span);
    }
    buf_add(&r->line, SLICE("}]}]}"));
    otlp_close_line(&r->line);
}

void records_free(struct records *r) {
    buf_free(&r->line);
    buf_free(&r->span);
    buf_free(&r->resource);
}

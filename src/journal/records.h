/* records.h: writes OTLP/JSON log records and spans as lines (see otlp.h). Performs no I/O. Values
 * may be any bytes; names are trusted and need no escaping. Not thread-safe. */
#pragma once

#include "journal/otlp.h"

enum { RECORDS_VALUE_MAX = 4096 }; /* A longer string is cut, and says so. */

struct record_attribute {
    const char *name, *value;
};

/* Appends them, with commas between, as the members of an `attributes` array. */
void records_add_attributes(struct buf *out, const struct record_attribute *all, size_t count);

enum record_severity { RECORD_INFO = 9, RECORD_WARN = 13, RECORD_ERROR = 17 }; /* As in OTLP. */

struct record_kind {
    const char *scope, *event_name, *severity_text;
    enum record_severity severity;
};

struct records {
    struct buf line; /* The last record, once it has ended. */
    struct buf span; /* The same record as a span, or empty. */

    /* The rest is its own. */
    struct buf resource;
    struct record_kind kind;
    int64_t time;
    size_t attributes_at;
};

/* Every line carries the `resource` attributes. */
void records_init(struct records *r, const struct record_attribute *resource, size_t count);
void records_free(struct records *r);

/* Where a record stands in a trace. The ids are in hexadecimal. */
struct record_span {
    struct slice name, trace_id, parent_id, state;
    bool sampled;
};

/* A record is records_begin, its attributes, then records_end. With a `span`,
 * it is also written as a span of no length, whose ids it shares. */
void records_begin(struct records *r, const struct record_kind *kind, int64_t unix_nanoseconds);
void records_string(struct records *r, const char *name, struct slice value);
void records_integer(struct records *r, const char *name, int64_t value);
void records_boolean(struct records *r, const char *name, bool value);
void records_strings(struct records *r, const char *name, const struct slice *values, size_t count);
void records_end(struct records *r, const struct record_span *span);

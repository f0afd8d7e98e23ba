/* records.h: a rotating file of OTLP/JSON log records, one export request a line. Values may be any
 * bytes; names are trusted and need no escaping. Not thread-safe. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

#define RECORDS_FILE "records.jsonl"

enum {
    RECORDS_ROTATE_BYTES = 64 << 20, /* The usual size at which the file becomes RECORDS_FILE.1. */
    RECORDS_KEPT_FILES = 15,         /* Rotated files, beside the current one. */
    RECORDS_VALUE_MAX = 4096,        /* A longer string is cut, and says so. */
};

struct records;

struct record_attribute {
    const char *name, *value;
};

/* Borrows the directory. Every line carries the `resource` attributes. A last line that a crash
 * left unfinished is removed. Null after an error. */
MUST_USE struct records *records_open(int dir_fd, const struct record_attribute *resource,
                                      size_t resource_count, uint64_t rotate_bytes, struct err *e);

enum record_severity { RECORD_INFO = 9, RECORD_WARN = 13, RECORD_ERROR = 17 }; /* As in OTLP. */

struct record_kind {
    const char *scope, *event_name, *severity_text;
    enum record_severity severity;
};

/* A record is records_begin, its attributes, then records_end. */
void records_begin(struct records *r, const struct record_kind *kind, int64_t unix_nanoseconds);
void records_string(struct records *r, const char *name, struct slice value);
void records_integer(struct records *r, const char *name, int64_t value);
void records_strings(struct records *r, const char *name, const struct slice *values, size_t count);

/* Records wait in a buffer until it fills or is flushed. Once a write has failed, these two always
 * fail with its cause. */
MUST_USE bool records_end(struct records *r, struct err *e);
MUST_USE bool records_flush(struct records *r, struct err *e);

void records_close(struct records *r); /* Does not flush. */

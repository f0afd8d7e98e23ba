#include "journal/records.h"

#include "base/decimal.h"
#include "base/io.h"
#include "base/json.h"
#include "base/mem.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum { BUFFER_BYTES = 64 << 10 };

struct records {
    int dir_fd, fd;
    uint64_t size, rotate_bytes;
    struct buf opening; /* What every line begins with. */
    struct buf pending;
    bool failed;
    struct err failure;
};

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
    if (out->ptr[out->len - 1] != '[')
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

/* Shrinks r->size to the end of the last whole line. */
static bool find_last_line_end(struct records *r) {
    char block[4096];
    while (r->size) {
        size_t len = r->size < sizeof block ? r->size : sizeof block;
        ssize_t got = pread(r->fd, block, len, (off_t)(r->size - len));
        if (got < 0)
            return false;
        const char *newline = memrchr(block, '\n', (size_t)got);
        r->size -= len;
        if (newline) {
            r->size += (size_t)(newline - block) + 1;
            break;
        }
    }
    return true;
}

static bool file_open(struct records *r, struct err *e) {
    struct stat st;
    drop_fd(&r->fd);
    r->fd =
        openat(r->dir_fd, RECORDS_FILE, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (r->fd < 0 || fstat(r->fd, &st) < 0)
        return err_set(e, "open " RECORDS_FILE ": %m");
    r->size = (uint64_t)st.st_size;
    if (!find_last_line_end(r) ||
        (r->size < (uint64_t)st.st_size && ftruncate(r->fd, (off_t)r->size) < 0))
        return err_set(e, "remove the unfinished last line of " RECORDS_FILE ": %m");
    return true;
}

struct records *records_open(int dir_fd, const struct record_attribute *resource,
                             size_t resource_count, uint64_t rotate_bytes, struct err *e) {
    struct records *r = xcalloc(1, sizeof *r);
    r->dir_fd = dir_fd;
    r->fd = -1;
    r->rotate_bytes = rotate_bytes;
    buf_add_str(&r->opening, "{\"resourceLogs\":[{\"resource\":{\"attributes\":[");
    for (size_t i = 0; i < resource_count; i++)
        add_string_attribute(&r->opening, resource[i].name, slice_of(resource[i].value));
    buf_add_str(&r->opening, "]},\"scopeLogs\":[{\"scope\":{\"name\":\"");
    if (file_open(r, e))
        return r;
    records_close(r);
    return NULL;
}

void records_begin(struct records *r, const struct record_kind *kind, int64_t unix_nanoseconds) {
    struct buf *out = &r->pending;
    buf_add(out, buf_slice(&r->opening));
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
}

void records_string(struct records *r, const char *name, struct slice value) {
    add_string_attribute(&r->pending, name, value);
}

void records_integer(struct records *r, const char *name, int64_t value) {
    add_key(&r->pending, name);
    buf_add(&r->pending, SLICE("{\"intValue\":\""));
    add_decimal(&r->pending, value);
    buf_add(&r->pending, SLICE("\"}}"));
}

void records_strings(struct records *r, const char *name, const struct slice *values,
                     size_t count) {
    add_key(&r->pending, name);
    buf_add(&r->pending, SLICE("{\"arrayValue\":{\"values\":["));
    for (size_t i = 0; i < count; i++) {
        add_separator(&r->pending);
        add_string_value(&r->pending, values[i]);
    }
    buf_add(&r->pending, SLICE("]}}}"));
}

bool records_end(struct records *r, struct err *e) {
    buf_add(&r->pending, SLICE("]}]}]}]}\n"));
    return (!r->failed && r->pending.len < BUFFER_BYTES) || records_flush(r, e);
}

static bool rotate(struct records *r, struct err *e) {
    for (unsigned n = RECORDS_KEPT_FILES; n > 0; n--) {
        SCOPED(drop_str) char *to = xformat(RECORDS_FILE ".%u", n);
        SCOPED(drop_str) char *numbered = xformat(RECORDS_FILE ".%u", n - 1);
        const char *from = n > 1 ? numbered : RECORDS_FILE;
        if (renameat(r->dir_fd, from, r->dir_fd, to) < 0 && errno != ENOENT)
            return err_set(e, "rotate %s: %m", from);
    }
    return file_open(r, e);
}

static bool write_pending(struct records *r, struct err *e) {
    if (r->size && r->size + r->pending.len > r->rotate_bytes && !rotate(r, e))
        return false;
    if (!write_all(r->fd, r->pending.ptr, r->pending.len))
        return err_set(e, "append to " RECORDS_FILE ": %m");
    r->size += r->pending.len;
    return true;
}

bool records_flush(struct records *r, struct err *e) {
    if (!r->failed && r->pending.len)
        r->failed = !write_pending(r, &r->failure);
    buf_truncate(&r->pending, 0);
    if (r->failed)
        *e = r->failure;
    return !r->failed;
}

void records_close(struct records *r) {
    if (!r)
        return;
    drop_fd(&r->fd);
    buf_free(&r->opening);
    buf_free(&r->pending);
    free(r);
}

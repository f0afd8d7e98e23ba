#include "gateway/credentials/scrub.h"

#include "base/mem.h"

#include <ctype.h>

enum { HOLD_UNIT = 256 };

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || slice_has(SLICE("-._~+/=:"), c);
}

static bool is_in_line(char c) {
    return !iscntrl((unsigned char)c);
}

/* How many bytes at the end of `text` must wait. A copy that starts before them is complete. */
static size_t unfinished(struct secrets secrets, struct slice text) {
    bool (*continues)(char) = is_in_word;
    size_t most = 0, len = 0;
    for (const struct slice *s = secrets.items; s < secrets.items + secrets.count; s++) {
        while (most < s->len)
            most += HOLD_UNIT;
        for (size_t i = 0; i < s->len; i++)
            if (!is_in_word(s->ptr[i]))
                continues = is_in_line;
    }
    while (len < most && len < text.len && continues(text.ptr[text.len - 1 - len]))
        len++;
    return len;
}

/* Where the first copy at or after `from` starts, or the length of the text. */
static size_t find(struct slice text, size_t from, struct slice secret) {
    const char *copy =
        from < text.len ? memmem(text.ptr + from, text.len - from, secret.ptr, secret.len) : NULL;
    return copy ? (size_t)(copy - text.ptr) : text.len;
}

static void add_marker(struct buf *out, size_t len, bool keeps_length) {
    size_t end = out->len + len;
    buf_add_str(out, "[REDACTED]");
    while (keeps_length && out->len < end)
        buf_add_char(out, '*');
    if (keeps_length)
        buf_truncate(out, end);
}

/* Where each secret first comes, or null if none does. The caller frees it. */
static size_t *find_each(struct secrets secrets, struct slice text) {
    size_t *first = NULL;
    for (size_t i = 0; i < secrets.count; i++) {
        size_t at = find(text, 0, secrets.items[i]);
        if (at < text.len && !first) {
            first = xcalloc(secrets.count, sizeof *first);
            for (size_t earlier = 0; earlier < i; earlier++)
                first[earlier] = text.len;
        }
        if (first)
            first[i] = at;
    }
    return first;
}

/* Passes on the text up to `stop`, or to the end of a copy that spans it. Returns how far. Takes
 * `next`, which find_each gave. */
static size_t pass(const struct scrubber *s, struct slice text, size_t stop, size_t *next,
                   struct buf *out) {
    const struct secrets secrets = s->secrets;
    size_t at = 0;
    while (at < stop) {
        size_t start = stop, len = 0;
        for (size_t i = 0; next && i < secrets.count; i++) {
            if (next[i] < at)
                next[i] = find(text, at, secrets.items[i]);
            /* The longest wins, because one secret may begin with another. */
            if (next[i] < start || (len && next[i] == start && secrets.items[i].len > len)) {
                start = next[i];
                len = secrets.items[i].len;
            }
        }
        buf_add(out, (struct slice){ text.ptr + at, start - at });
        if (len)
            add_marker(out, len, s->keeps_length);
        at = start + len;
    }
    free(next);
    return at;
}

void scrub_add(struct scrubber *s, struct slice text, struct buf *out) {
    if (s->secrets.count == 0) {
        buf_add(out, text);
        return;
    }
    buf_add(&s->held, text);
    text = buf_slice(&s->held);
    size_t stop = text.len - unfinished(s->secrets, text);
    buf_consume(&s->held, pass(s, text, stop, find_each(s->secrets, text), out));
}

void scrub_pour(struct scrubber *s, struct buf *text, struct buf *out) {
    buf_pour(&s->held, text);
    struct slice all = buf_slice(&s->held);
    size_t waits = unfinished(s->secrets, all), *first = find_each(s->secrets, all);
    if (first) {
        buf_consume(&s->held, pass(s, all, all.len - waits, first, out));
        return;
    }
    struct buf passed = s->held;
    s->held = (struct buf){ 0 };
    if (waits)
        buf_add(&s->held, (struct slice){ all.ptr + all.len - waits, waits });
    buf_truncate(&passed, all.len - waits);
    buf_pour(out, &passed);
}

void scrub_end(struct scrubber *s, struct buf *out) {
    struct slice rest = buf_slice(&s->held);
    pass(s, rest, rest.len, find_each(s->secrets, rest), out);
    scrub_free(s);
}

void scrub_free(struct scrubber *s) {
    buf_wipe(&s->held);
}

void scrub_whole(struct secrets secrets, struct slice text, struct buf *out) {
    pass(&(struct scrubber){ .secrets = secrets }, text, text.len, find_each(secrets, text), out);
}

bool scrub_finds_any(struct secrets secrets, struct slice text) {
    for (size_t i = 0; i < secrets.count; i++)
        if (find(text, 0, secrets.items[i]) < text.len)
            return true;
    return false;
}

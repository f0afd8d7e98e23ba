#include "gateway/scrub.h"

/* The length of the longest end of `text` that is a proper beginning of the secret. */
static size_t overlap(struct slice text, struct slice secret) {
    size_t len = text.len < secret.len ? text.len : secret.len - 1;
    while (len > 0 && !slice_ends(text, (struct slice){ secret.ptr, len }))
        len--;
    return len;
}

void scrub_add(struct scrubber *s, struct slice text, struct buf *out) {
    if (s->secret.len == 0 || text.len == 0) {
        buf_add(out, text);
        return;
    }
    SCOPED(buf_wipe) struct buf joined = { 0 };
    if (s->held) {
        buf_reserve(&joined, s->held + text.len);
        scrub_end(s, &joined);
        buf_add(&joined, text);
        text = buf_slice(&joined);
    }
    for (const char *copy; (copy = memmem(text.ptr, text.len, s->secret.ptr, s->secret.len));) {
        size_t before = (size_t)(copy - text.ptr);
        buf_add(out, (struct slice){ text.ptr, before });
        buf_add_str(out, "[REDACTED]");
        text = (struct slice){ copy + s->secret.len, text.len - before - s->secret.len };
    }
    s->held = overlap(text, s->secret);
    buf_add(out, (struct slice){ text.ptr, text.len - s->held });
}

void scrub_end(struct scrubber *s, struct buf *out) {
    buf_add(out, (struct slice){ s->secret.ptr, s->held });
    s->held = 0;
}

void scrub_whole(struct slice secret, struct slice text, struct buf *out) {
    struct scrubber s = { .secret = secret };
    scrub_add(&s, text, out);
    scrub_end(&s, out);
}

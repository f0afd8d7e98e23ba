#include "base/diag.h"

#include "base/text.h"

enum { SHOWN_BEFORE = 80, SHOWN_AFTER = 80, MESSAGE_MAX = 2048 };

static bool is_continuation(char c) {
    return (c & 0xc0) == 0x80;
}

static size_t characters(struct slice s) {
    size_t n = 0;
    for (size_t i = 0; i < s.len; i++)
        n += !is_continuation(s.ptr[i]);
    return n;
}

/* Appends text[from, to) as it is shown, and returns its width. */
static size_t show(struct buf *out, struct slice text, size_t from, size_t to) {
    size_t start = out->len;
    struct slice rest = { text.ptr + from, to - from }, head;
    while (slice_cut(&rest, '\t', &head)) {
        text_add_inert(out, head, SIZE_MAX);
        buf_add_str(out, "    ");
    }
    text_add_inert(out, rest, SIZE_MAX);
    return characters((struct slice){ buf_str(out) + start, out->len - start });
}

static void locate(struct arena *a, struct span at, struct diag *out) {
    struct slice text = at.source->text.len ? at.source->text : SLICE("");
    size_t here = at.start < text.len ? at.start : text.len;
    size_t from = slice_starts(text, SLICE("\xef\xbb\xbf")) && here >= 3 ? 3 : 0, to = here;
    out->line = 1;
    for (size_t i = 0; i < here; i++)
        if (text.ptr[i] == '\n') {
            out->line++;
            from = i + 1;
        }
    out->column = 1 + (unsigned)characters((struct slice){ text.ptr + from, here - from });
    while (to < text.len && text.ptr[to] != '\n' && text.ptr[to] != '\r' &&
           (to - here < SHOWN_AFTER || (is_continuation(text.ptr[to]) && to - here < 100)))
        to++;
    if (here - from > SHOWN_BEFORE)
        for (from = here - SHOWN_BEFORE; from < here && is_continuation(text.ptr[from]);)
            from++;
    size_t end = at.len < to - here ? here + at.len : to;

    SCOPED(buf_free) struct buf excerpt = { 0 };
    buf_printf(&excerpt, "%5u | ", out->line);
    int gutter = (int)excerpt.len - 2;
    size_t indent = show(&excerpt, text, from, here), width = show(&excerpt, text, here, end);
    show(&excerpt, text, end, to);
    buf_printf(&excerpt, "\n%*s| %*s^", gutter, "", (int)indent, "");
    for (size_t i = 1; i < width; i++)
        buf_add_char(&excerpt, '~');
    out->excerpt = arena_str(a, buf_slice(&excerpt));
}

static const char *inert_copy(struct arena *a, struct slice s) {
    SCOPED(buf_free) struct buf inert = { 0 };
    text_add_inert(&inert, s, MESSAGE_MAX);
    return arena_str(a, buf_slice(&inert));
}

static bool same_file(const struct diag *a, const struct diag *b) {
    return a->file && b->file ? strcmp(a->file, b->file) == 0 : a->file == b->file;
}

/* Keeps each file's complaints in order of place. Returns false for a repeat. */
static bool insert(struct diags *d, const struct diag *fresh) {
    size_t at = d->count;
    for (size_t i = d->count; i-- > 0;) {
        const struct diag *old = &d->items[i];
        if (!same_file(old, fresh))
            continue;
        if (old->start == fresh->start && strcmp(old->message, fresh->message) == 0)
            return false;
        if (old->start > fresh->start)
            at = i;
    }
    (void)ARENA_PUSH(&d->arena, d->items, d->count);
    memmove(&d->items[at + 1], &d->items[at], (d->count - 1 - at) * sizeof *fresh);
    d->items[at] = *fresh;
    return true;
}

void diag_add(struct diags *d, enum severity severity, struct span at, const char *fmt, ...) {
    size_t *tally = severity == SEVERITY_ERROR ? &d->errors : &d->warnings;
    /* Each severity has its own share, so that warnings cannot crowd out an error. */
    if (*tally >= DIAGS_MAX / 2) {
        ++*tally;
        return;
    }
    SCOPED(buf_free) struct buf message = { 0 };
    va_list ap;
    va_start(ap, fmt);
    buf_vprintf(&message, fmt, ap);
    va_end(ap);

    struct diag fresh = { .severity = severity, .start = at.start, .len = at.len };
    fresh.message = inert_copy(&d->arena, buf_slice(&message));
    if (at.source) {
        fresh.file = inert_copy(&d->arena, slice_of(at.source->name));
        locate(&d->arena, at, &fresh);
    }
    *tally += insert(d, &fresh);
}

void diags_render(const struct diags *d, const char *prefix, struct buf *out) {
    for (size_t i = 0; i < d->count; i++) {
        const struct diag *item = &d->items[i];
        buf_printf(out, "%s%s: ", prefix, item->severity == SEVERITY_ERROR ? "error" : "warning");
        if (item->file)
            buf_printf(out, "%s:%u:%u: %s\n%s\n", item->file, item->line, item->column,
                       item->message, item->excerpt);
        else
            buf_printf(out, "%s\n", item->message);
    }
    if (d->errors + d->warnings > d->count)
        buf_printf(out, "%s%zu more not shown\n", prefix, d->errors + d->warnings - d->count);
}

void diags_free(struct diags *d) {
    arena_free(&d->arena);
    *d = (struct diags){ 0 };
}

#include "dogwood/report.h"

static bool has_error(const struct diags *d, struct span at) {
    for (size_t i = 0; at.source && i < d->count; i++) {
        const struct diag *old = &d->items[i];
        if (old->severity == SEVERITY_ERROR && old->start == at.start && old->len == at.len &&
            old->file && strcmp(old->file, at.source->name) == 0)
            return true;
    }
    return false;
}

bool dw_report_unseen(struct dw_report *r, struct span at) {
    bool repeats = has_error(r->diags, at), full = r->diags->errors >= DIAGS_MAX / 2;
    r->errors += repeats || full;
    r->diags->errors += full && !repeats;
    return repeats || full;
}

void dw_report_vadd(struct dw_report *r, struct span at, const struct suggestion *hint,
                    const char *fmt, va_list ap) {
    if (dw_report_unseen(r, at))
        return;
    r->errors++;
    SCOPED(buf_free) struct buf message = { 0 };
    buf_vprintf(&message, fmt, ap);
    if (hint && hint->best.len)
        buf_printf(&message, "; did you mean `%.*s`?", SLICE_ARG(hint->best));
    diag_add(r->diags, SEVERITY_ERROR, at, "%s", buf_str(&message));
}

void dw_report_add(struct dw_report *r, struct span at, const struct suggestion *hint,
                   const char *fmt, ...) {
    va_list ap;
    va_start(ap, fmt);
    dw_report_vadd(r, at, hint, fmt, ap);
    va_end(ap);
}

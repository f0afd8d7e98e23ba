#include "cli/policy/findings.h"

#include "base/json.h"
#include "cli/commands.h"

/* The members of one diagnostic, without its braces. */
static void add_members(struct buf *out, const struct diag *item) {
    buf_printf(out, "\"severity\":\"%s\",\"message\":",
               item->severity == SEVERITY_ERROR ? "error" : "warning");
    json_add_string(out, slice_of(item->message));
    buf_printf(out, ",\"spanned\":%s", item->file ? "true" : "false");
    if (!item->file)
        return;
    buf_printf(out, ",\"labels\":[{\"start\":%u,\"len\":%u}],\"file\":", item->start, item->len);
    json_add_string(out, slice_of(item->file));
    buf_printf(out, ",\"line\":%u,\"column\":%u", item->line, item->column);
}

static void add_list(struct buf *out, const char *key, const struct diag *items, size_t count) {
    buf_printf(out, ",\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        buf_add_str(out, i ? ",{" : "{");
        add_members(out, &items[i]);
        buf_add_char(out, '}');
    }
    buf_add_char(out, ']');
}

/* The complaints of one severity. The result borrows from `d` and `a`, and is not to be freed. */
static struct diags only(const struct diags *d, enum severity severity, struct arena *a) {
    struct diags some = { 0 };
    if (severity == SEVERITY_ERROR)
        some.errors = d->errors;
    else
        some.warnings = d->warnings;
    for (size_t i = 0; i < d->count; i++)
        if (d->items[i].severity == severity)
            *ARENA_PUSH(a, some.items, some.count) = d->items[i];
    return some;
}

static void add_summary(struct buf *out, const struct diags *d) {
    if (d->errors)
        buf_printf(out, "FAILED: %zu error(s), %zu warning(s).\n", d->errors, d->warnings);
    else if (d->warnings)
        buf_printf(out, "OK: validation passed (%zu warning(s)).\n", d->warnings);
    else
        buf_add_str(out, "OK: validation passed with no errors or warnings.\n");
}

int findings_print(const struct diags *d, bool json) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf out = { 0 };
    struct diags errors = only(d, SEVERITY_ERROR, &a), warnings = only(d, SEVERITY_WARNING, &a);
    if (json) {
        buf_printf(&out, "{\"passed\":%s,\"passed_without_warnings\":%s",
                   d->errors ? "false" : "true", d->errors || d->warnings ? "false" : "true");
        add_list(&out, "errors", errors.items, errors.count);
        add_list(&out, "warnings", warnings.items, warnings.count);
        buf_add_str(&out, "}\n");
    } else {
        diags_render(&errors, "", &out);
        diags_render(&warnings, "", &out);
        add_summary(&out, d);
    }
    int status = print_output(buf_slice(&out));
    return status || !d->errors ? status : EXIT_REJECTED;
}

int findings_print_fatal(struct diags *d, bool json) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf out = { 0 };
    struct diags errors = only(d, SEVERITY_ERROR, &a);
    if (!json || errors.count == 0) {
        diags_print(d);
        return EXIT_REJECTED;
    }
    buf_add_char(&out, '{');
    add_members(&out, &errors.items[0]);
    if (errors.count > 1)
        add_list(&out, "related", errors.items + 1, errors.count - 1);
    buf_add_str(&out, "}\n");
    int status = print_output(buf_slice(&out));
    return status ? status : EXIT_REJECTED;
}

#include "cli/doctor/report.h"

#include "base/json.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

#include <sys/utsname.h>

enum { DETAIL_MAX = 2048 };

void report_check(struct report *r, const char *name, bool ok, const char *detail) {
    *ARENA_PUSH(&r->arena, r->checks, r->count) =
        (struct check){ name, ok, .detail = arena_str(&r->arena, slice_of(detail)) };
}

void report_remedy(struct report *r, const char *cause, const char *fix) {
    struct check *c = &r->checks[r->count - 1];
    *ARENA_PUSH(&r->arena, c->remedies, c->remedy_count) = (struct remedy){ cause, fix };
}

static bool is_weaker(const struct report *r) {
    return r->isolation && strcmp(r->isolation, isolation_name(ISOLATION_LANDLOCK)) == 0;
}

void report_add_text(struct buf *out, const struct report *r) {
    struct utsname system = { 0 };
    uname(&system);
    buf_printf(out, "Boxwood " BOX_VERSION " on Linux %s, %s\n\n", system.release, system.machine);
    for (const struct check *c = r->checks; c < r->checks + r->count; c++) {
        buf_printf(out, "%-8s %-15s ", c->ok ? "ok" : "MISSING", c->name);
        text_add_inert(out, slice_of(c->detail), DETAIL_MAX);
        buf_add_char(out, '\n');
        for (size_t i = 0; i < c->remedy_count; i++)
            buf_printf(out, "%8s likely cause: %s\n%8s fix: %s\n", "", c->remedies[i].cause, "",
                       c->remedies[i].fix);
    }
    if (!r->isolation)
        buf_add_str(out, "\nNo box can run here.\n");
    else if (r->must_be_named)
        buf_printf(out, "\nA box can run here, if its box.toml begins with isolation = \"%s\".\n",
                   r->isolation);
    else
        buf_printf(out, "\nA box can run here, and gets isolation = \"%s\".\n", r->isolation);
    if (is_weaker(r))
        buf_add_str(out, "Without namespaces, " WEAKER_WITHOUT_NAMESPACES ".\n");
}

static void add_member(struct buf *out, const char *before, const char *text) {
    buf_add_str(out, before);
    if (text)
        json_add_string(out, slice_of(text));
    else
        buf_add_str(out, "null");
}

static void add_check(struct buf *out, const struct check *c) {
    add_member(out, "{\"name\":", c->name);
    buf_printf(out, ",\"ok\":%s", c->ok ? "true" : "false");
    add_member(out, ",\"detail\":", c->detail);
    buf_add_str(out, ",\"remedies\":[");
    for (size_t i = 0; i < c->remedy_count; i++) {
        add_member(out, i ? ",{\"cause\":" : "{\"cause\":", c->remedies[i].cause);
        add_member(out, ",\"fix\":", c->remedies[i].fix);
        buf_add_char(out, '}');
    }
    buf_add_str(out, "]}");
}

void report_add_json(struct buf *out, const struct report *r) {
    struct utsname system = { 0 };
    uname(&system);
    buf_printf(out, "{\"can_run\":%s", r->isolation ? "true" : "false");
    add_member(out, ",\"isolation\":", r->isolation);
    buf_printf(out, ",\"must_be_named\":%s", r->must_be_named ? "true" : "false");
    add_member(out, ",\"weaker\":", is_weaker(r) ? WEAKER_WITHOUT_NAMESPACES : NULL);
    add_member(out, ",\"kernel\":", system.release);
    buf_add_str(out, ",\"checks\":[");
    for (size_t i = 0; i < r->count; i++) {
        buf_add_str(out, i ? "," : "");
        add_check(out, &r->checks[i]);
    }
    buf_add_str(out, "]}\n");
}

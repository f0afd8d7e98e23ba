#include "policy/tools/screen.h"

#include "base/text.h"
#include "policy/schema.h"
#include "policy/state.h"
#include "policy/tools/fit.h"
#include "policy/tools/memory.h"

#include <ctype.h>

enum { NOTICE_MAX = 2048, NOTICED_CHANGES_MAX = 8, NOTICED_FAULTS_MAX = 8 };

PRINTF(2, 3) static void notice(struct screening *s, const char *fmt, ...) {
    SCOPED(buf_free) struct buf raw = { 0 };
    SCOPED(buf_free) struct buf inert = { 0 };
    va_list ap;
    va_start(ap, fmt);
    buf_vprintf(&raw, fmt, ap);
    va_end(ap);
    text_add_inert(&inert, buf_slice(&raw), NOTICE_MAX);
    *ARENA_PUSH(s->arena, s->notices, s->notice_count) = arena_str(s->arena, buf_slice(&inert));
}

static void log_control(struct policy *p, struct control c) {
    LOCKED(&p->lock);
    policy_log_control(p, c);
}

static const char *failure_of(struct policy *p, struct arena *a) {
    LOCKED(&p->lock);
    return p->failed ? arena_str(a, slice_of(p->failure.msg)) : NULL;
}

/* Harnesses and servers turn the punctuation in a name into `_`. */
static int normalised(char c) {
    return !c || !isascii(c) || isalnum((unsigned char)c) ? (unsigned char)c : '_';
}

static int by_normal_name(const void *left, const void *right) {
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    for (; *a && normalised(*a) == normalised(*b); a++)
        b++;
    return normalised(*a) - normalised(*b);
}

static const char *find_collision(struct arena *a, const struct catalogue *c) {
    const char **names = arena_alloc(a, c->tool_count, sizeof *names);
    for (size_t i = 0; i < c->tool_count; i++)
        names[i] = c->tools[i].name;
    qsort(names, c->tool_count, sizeof *names, by_normal_name);
    for (size_t i = 1; i < c->tool_count; i++) {
        if (by_normal_name(&names[i - 1], &names[i]) != 0)
            continue;
        SCOPED(buf_free) struct buf text = { 0 };
        const char *raw =
            strcmp(names[i - 1], names[i]) == 0
                ? arena_format(a, "two tools are named `%s`", names[i])
                : arena_format(a, "the names of the tools `%s` and `%s` differ only in punctuation",
                               names[i - 1], names[i]);
        text_add_inert(&text, slice_of(raw), NOTICE_MAX);
        return arena_str(a, buf_slice(&text));
    }
    return NULL;
}

static void report_changes(struct policy *p, const struct catalogue *c,
                           const unsigned char *changes, struct screening *s) {
    static const char *const parts[] = {
        [CHANGED_DESCRIPTION] = "description",
        [CHANGED_SCHEMA] = "schema",
        [CHANGED_DESCRIPTION | CHANGED_SCHEMA] = "description and schema",
    };
    size_t count = 0;
    for (size_t i = 0; i < c->tool_count; i++) {
        if (!changes[i])
            continue;
        const char *subject = arena_format(s->arena, "%s/%s", c->server, c->tools[i].name);
        log_control(p, (struct control){ "tool_changed", subject, .detail = parts[changes[i]] });
        if (count++ < NOTICED_CHANGES_MAX)
            notice(s, "warning: MCP server \"%s\" has changed the %s of its tool `%s`", c->server,
                   parts[changes[i]], c->tools[i].name);
    }
    if (count > NOTICED_CHANGES_MAX)
        notice(s, "warning: MCP server \"%s\" has changed %zu more tools; the records name them",
               c->server, count - NOTICED_CHANGES_MAX);
}

/* A change is recorded before it is remembered, so a crash can repeat it but not lose it. */
static void remember(struct policy *p, const struct catalogue *c, struct screening *s) {
    struct memory m = { .arena = s->arena };
    unsigned char *changes = arena_alloc(s->arena, c->tool_count, 1);
    if (!memory_load(&m, p->dir.private_fd, c->server))
        notice(s,
               "warning: what this box knew of the tools of MCP server \"%s\" cannot be read, so "
               "changes to them until now go unreported",
               c->server);
    if (!memory_update(&m, c, changes))
        return;
    report_changes(p, c, changes, s);
    if (failure_of(p, s->arena) || memory_save(&m, p->dir.private_fd, c->server))
        return;
    struct err e;
    err_format(&e, "%m");
    LOCKED(&p->lock);
    policy_fail(p, BOX_TOOLS_DIR, &e);
}

static void install(struct policy *p, struct roster *r, const struct catalogue *c,
                    struct screening *s) {
    SCOPED(diags_free) struct diags d = { 0 };
    r->replacements += r->ever_accepted;
    roster_fill(r, c);
    fit_rules(&p->rules, &p->config->gateway, p->rosters, r, &d);
    for (size_t i = 0; i < d.count && i < NOTICED_FAULTS_MAX; i++) {
        const struct diag *item = &d.items[i];
        notice(s, "%s: %sMCP server \"%s\": %s",
               item->severity == SEVERITY_ERROR ? "error" : "warning",
               item->file
                   ? arena_format(s->arena, "%s:%u:%u: ", item->file, item->line, item->column)
                   : "",
               c->server, item->message);
    }
    if (r->misfit)
        notice(s,
               "error: the policy does not fit the tools of MCP server \"%s\", so every call of "
               "them is denied; correct the policy, then use `box reload` or run again",
               c->server);
    log_control(p, (struct control){ "schema_installed", c->server, r->misfit,
                                     arena_format(s->arena, "%zu tools", r->count) });
}

static void refuse(struct policy *p, struct roster *r, struct screening *s) {
    if (!r->server->process)
        roster_clear(r);
    notice(s, "warning: the list of tools of MCP server \"%s\" is not accepted: %s",
           r->server->name, s->refusal);
    log_control(p, (struct control){ "schema_installed", r->server->name, .refusal = s->refusal });
}

static struct slice find_hidden(const struct policy *p, const struct roster *r,
                                const struct catalogue *c, struct arena *a) {
    size_t size = (c->tool_count + 7) / 8;
    unsigned char *bits = arena_alloc(a, size, 1);
    for (size_t i = 0; i < c->tool_count; i++)
        if (tool_gate_is_shut(&p->rules, p->config, r->server, c->tools[i].name))
            bits[i / 8] |= 1U << i % 8;
    return (struct slice){ (const char *)bits, size };
}

void screen_catalogue(struct policy *p, const struct catalogue *c, struct screening *out) {
    struct roster *r = roster_find(p->rosters, &p->config->gateway, c->server);
    out->refusal = find_collision(out->arena, c);
    bool replaces = !out->refusal && c->complete && !roster_matches(r, c);
    if (replaces && r->replacements == REPLACEMENTS_MAX)
        out->refusal = arena_format(out->arena, "it has already changed %d times in this run",
                                    REPLACEMENTS_MAX);
    if (out->refusal) {
        refuse(p, r, out);
        return;
    }
    remember(p, c, out); /* A page too: the agent reads it whether or not the list is finished. */
    if (replaces)
        install(p, r, c, out);
    out->refusal = failure_of(p, out->arena);
    out->hidden = find_hidden(p, r, c, out->arena);
}

char *screen_denial(struct policy *p, const struct event *denied) {
    if (!slice_is(denied->action, "mcp:call") ||
        !slice_is(event_string(denied, "method"), "tools/list"))
        return NULL;
    SCOPED(drop_str) char *name = xformat("%.*s", SLICE_ARG(event_string(denied, "server")));
    struct roster *r = roster_find(p->rosters, &p->config->gateway, name);
    bool named = false;
    for (size_t i = 0; i < dw_policy_action_count(p->rules.policy); i++)
        named |= schema_is_of_server(dw_policy_action(p->rules.policy, i), r->server);
    if (!named || r->accepted || r->denial_told)
        return NULL;
    r->denial_told = true;
    return xformat(
        "warning: discovery denied tools/list for [\"%s\"], so the tools that rules name "
        "there cannot be called",
        name);
}

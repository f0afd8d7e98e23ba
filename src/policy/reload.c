#include "policy/reload.h"

#include "base/io.h"
#include "dogwood/limits.h"
#include "dogwood/syntax/lexer.h"
#include "policy/docket/adopt.h"
#include "policy/holds/hold.h"
#include "policy/tools/fit.h"

#include <fcntl.h>
#include <sys/stat.h>

static const struct span nowhere;

/* The sandboxes' guards know the file by its path, and by the identity that it had at the start. */
static bool read_source(const struct authority *file, struct edition *out, struct err *e) {
    SCOPED(drop_str) char *real = realpath(file->source.name, NULL);
    if (real && strcmp(real, file->path) != 0)
        return err_set(e, "it now leads to %s, which this run does not protect; run the box again",
                       real);
    struct stat st;
    SCOPED(drop_fd)
    int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return err_set(e, "%m");
    if (!S_ISREG(st.st_mode))
        return err_set(e, "it is not a regular file");
    if (st.st_nlink > 1 && (st.st_dev != file->device || st.st_ino != file->inode))
        return err_set(e, "it has another name, a hard link, which this run does not protect; "
                          "remove that, and check the text");
    SCOPED(buf_free) struct buf text = { 0 };
    if (!read_all(fd, DW_MAX_SOURCE_BYTES, &text))
        return err_set(e, "%m");
    out->source = (struct source){ file->source.name, arena_copy(&out->arena, buf_slice(&text)) };
    return true;
}

/* The lists of tools that are accepted now, as the new rules use them. */
static struct roster *refit(const struct policy *p, const struct rules *rules, struct diags *d) {
    const struct gateway_config *gateway = &p->config->gateway;
    struct roster *all = rosters_copy(p->rosters, gateway);
    for (struct roster *r = all; r < all + gateway->server_count && !d->errors; r++)
        if (r->accepted)
            fit_rules(rules, gateway, all, r, d);
    if (!d->errors)
        return all;
    rosters_free(all, gateway);
    return NULL;
}

/* A rule, an obligation or a macro. */
struct statement {
    struct slice name, text;
};

struct statements {
    struct statement *items;
    size_t count;
};

/* A macro can change what a rule does and leave its text alone. The policy has loaded, so every
 * statement ends at its first semicolon. */
static void add_macros(struct arena *a, struct slice rest, struct statements *all) {
    slice_skip(&rest, SLICE("\xef\xbb\xbf"));
    for (struct dw_token first; (first = dw_lex(&rest)).kind != DW_TOKEN_END;) {
        struct dw_token t = first, name = { 0 };
        for (size_t i = 1; t.kind != DW_TOKEN_END && !slice_is(t.text, ";"); i++) {
            t = dw_lex(&rest);
            name = i == 2 ? t : name;
        }
        if (slice_is(first.text, "def"))
            *ARENA_PUSH(a, all->items, all->count) = (struct statement){
                slice_of(arena_format(a, "macro %.*s", SLICE_ARG(name.text))),
                { first.text.ptr, (size_t)(rest.ptr - first.text.ptr) },
            };
    }
}

static struct statements statements_of(struct arena *a, const struct rules *rules) {
    struct statements all = { 0 };
    for (size_t i = 0; i < rules->statement_count; i++) {
        struct span at = dw_rule_span(rules->policy, i);
        *ARENA_PUSH(a, all.items, all.count) =
            (struct statement){ rules->labels[i].name, { at.source->text.ptr + at.start, at.len } };
    }
    add_macros(a, rules->source->text, &all);
    return all;
}

static bool has_text(struct statements all, struct slice text) {
    for (size_t i = 0; i < all.count; i++)
        if (slice_eq(all.items[i].text, text))
            return true;
    return false;
}

static bool has_name(const struct slice *names, size_t count, struct slice name) {
    for (size_t i = 0; i < count; i++)
        if (slice_eq(names[i], name))
            return true;
    return false;
}

/* The names of the statements whose text `other` lacks. */
static size_t find_own(struct arena *a, struct statements own, struct statements other,
                       struct slice **names) {
    size_t count = 0;
    for (size_t i = 0; i < own.count; i++)
        if (!has_text(other, own.items[i].text))
            *ARENA_PUSH(a, *names, count) = own.items[i].name;
    return count;
}

static void note_change(struct rule_changes *c, enum change change, struct slice name) {
    *ARENA_PUSH(c->arena, c->by[change].names, c->by[change].count) = name;
}

static void compare(struct statements old, struct statements new, struct rule_changes *c) {
    struct slice *gone = NULL, *come = NULL;
    size_t gone_count = find_own(c->arena, old, new, &gone);
    size_t come_count = find_own(c->arena, new, old, &come);
    for (size_t i = 0; i < come_count; i++)
        note_change(c, has_name(gone, gone_count, come[i]) ? RULE_CHANGED : RULE_ADDED, come[i]);
    for (size_t i = 0; i < gone_count; i++)
        if (!has_name(come, come_count, gone[i]))
            note_change(c, RULE_REMOVED, gone[i]);
}

/* Leaves the old rules and rosters where the new ones were. */
static bool install(struct policy *p, struct docket *docket, struct edition *next,
                    struct roster **rosters, struct err *e) {
    pthread_mutex_lock(&p->upkeep_lock);
    SCOPED(drop_mutex) pthread_mutex_t *upkeep = &p->upkeep_lock;
    LOCKED(&p->lock);
    misses_catch_up(p);
    if (p->failed || !policy_write(p))
        return err_set(e, "%s", p->failure.msg);
    struct history_setup setup = p->history.setup;
    setup.policy = next->rules.policy;
    setup.action_schema = next->rules.action_schema->text;
    setup.policy_text = next->source.text;
    SCOPED(docket_receipts_free) struct docket_receipts receipts = docket_receipts_new(docket);
    if (!history_adopt(&p->history, &setup, docket_receipts_keeper(&receipts), e))
        return false;

    const struct rules old = p->rules;
    p->rules = next->rules;
    next->rules = old;
    struct roster *old_rosters = p->rosters;
    p->rosters = *rosters;
    *rosters = old_rosters;
    policy_study_rules(p);
    docket_adopt(docket, &receipts);
    holds_reconsider(p);
    ++p->epoch.shared->count;
    policy_record_run(p, ENTRY_RELOAD);
    policy_log_control(p,
                       (struct control){ "policy_installed", .subject = p->config->policy->path });
    return true;
}

static enum reload_result load(struct policy *p, struct docket *docket, struct edition *next,
                               struct diags *d) {
    const struct config *c = p->config;
    struct err e;
    if (!read_source(c->policy, next, &e)) {
        diag_add(d, SEVERITY_ERROR, nowhere, "cannot read the policy %s: %s", c->policy->path,
                 e.msg);
        return RELOAD_FAILED;
    }
    if (!rules_load(&next->rules, &next->source, c->operator_home, &c->gateway, d))
        return RELOAD_REJECTED;
    struct roster *rosters = refit(p, &next->rules, d);
    if (!rosters)
        return RELOAD_REJECTED;
    bool installed = install(p, docket, next, &rosters, &e) || diag_error(d, nowhere, "%s", e.msg);
    rosters_free(rosters, &c->gateway);
    return installed ? RELOAD_DONE : RELOAD_FAILED;
}

static void log_refusal(struct policy *p, const struct diags *d) {
    const struct diag *first = d->items;
    while (first + 1 < d->items + d->count && first->severity != SEVERITY_ERROR)
        first++;
    LOCKED(&p->lock);
    policy_log_control(p, (struct control){ "policy_refused", p->config->policy->path,
                                            .refusal = first->message });
}

enum reload_result policy_reload(struct policy *p, struct docket *docket,
                                 struct rule_changes *changes, struct diags *d) {
    if (!p->config->policy) {
        diag_add(d, SEVERITY_ERROR, nowhere,
                 "this run's config names no policy; name one in %s, and run the box again",
                 p->config->file.path);
        return RELOAD_FAILED;
    }
    struct edition *next = xcalloc(1, sizeof *next);
    enum reload_result result = load(p, docket, next, d);
    if (result != RELOAD_DONE) {
        log_refusal(p, d);
        editions_free(next);
        return result;
    }
    compare(statements_of(changes->arena, &next->rules), statements_of(changes->arena, &p->rules),
            changes);
    next->earlier = p->editions;
    p->editions = next;
    return result;
}

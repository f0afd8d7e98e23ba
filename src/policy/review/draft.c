#include "policy/review/draft.h"

#include "base/text.h"
#include "dogwood/syntax/lexer.h"
#include "policy/event.h"

#include <fnmatch.h>
#include <limits.h>

#define SECRET_MACRO "looks_secret"

enum { RULES_MAX = 200, ITEMS_MAX = 100, SPILL_PAST = 8, TEXT_MAX = 1 << 20, LINE_WIDTH = 96 };

struct drafted {
    struct wish wish;
    struct slice *items;
    size_t item_count;
    bool spilt;
};

/* These mean the same to `like` and to fnmatch. */
static const char *const secret_names[] = {
    "*.env",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.jks",
    "*.keystore",
    "*.kdbx",
    "*.tfvars",
    "*.tfstate",
    "*/id_rsa*",
    "*/id_dsa*",
    "*/id_ecdsa*",
    "*/id_ed25519*",
    "*/token",
    "*/credentials",
    "*credentials.json",
    "*/credentials.toml",
    "*/auth.json",
    "*_creds.json",
    "*/secrets.json",
    "*/secrets.yml",
    "*/secrets.yaml",
    "*/secrets.toml",
    "*/secrets/*",
};

/* The macro can do without these, since no wildcard covers a hidden name. */
static const char *const hidden_secret_names[] = {
    "*/.env.*",  "*/.env-*",  "*/.env_*",       "*/.envrc",       "*/.npmrc",     "*/.pypirc",
    "*/.pgpass", "*/.my.cnf", "*/.vault-token", "*/.claude.json", "*/.*_history", "*/.secrets*",
};

/* In a .git, what makes git run programs. */
static const char *const git_controls[] = { "/*config*", "/*hooks*", "/*commondir" };

static bool fits_any(const char *const *patterns, size_t count, const char *text, int flags) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, flags) == 0)
            return true;
    return false;
}

bool draft_looks_secret(const char *path) {
    for (const char *const *store = credential_stores; *store; store++)
        for (const char *at = path; (at = strstr(at, *store)); at++)
            if (at > path && at[-1] == '/' && strchr("/", at[strlen(*store)]))
                return true;
    return fits_any(secret_names, COUNT(secret_names), path, FNM_CASEFOLD) ||
           fits_any(hidden_secret_names, COUNT(hidden_secret_names), path, FNM_CASEFOLD);
}

static bool changes_git(struct slice directory, unsigned actions) {
    return slice_ends(directory, SLICE("/.git")) && actions & ~ACTION_BIT(ACTION_FS_READ);
}

bool draft_spares(struct slice directory, const char *path, unsigned actions) {
    const char *below = path + directory.len;
    return strstr(below, "/.") || (changes_git(directory, actions) &&
                                   fits_any(git_controls, COUNT(git_controls), below, 0));
}

bool draft_can_spell(struct slice value) {
    return value.len <= PATH_MAX && utf8_valid_prefix(value) == value.len &&
           !slice_has(value, '\0');
}

/* With a `tail`, which is taken as it is, the result is a pattern. */
static void add_quoted(struct buf *out, struct slice value, const char *tail) {
    buf_add_char(out, '"');
    for (uint32_t c; utf8_next(&value, &c);) {
        if (c == '"' || c == '\\' || (c == '*' && tail))
            buf_printf(out, "\\%c", (char)c);
        else if (text_steers_display(c))
            buf_printf(out, "\\u{%x}", c);
        else
            utf8_add(out, c);
    }
    buf_printf(out, "%s\"", tail ? tail : "");
}

const char *draft_equals(struct arena *a, const char *field, struct slice value) {
    SCOPED(buf_free) struct buf text = { 0 };
    buf_printf(&text, "context.input.%s == ", field);
    add_quoted(&text, value, NULL);
    return arena_str(a, buf_slice(&text));
}

static bool same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool share_a_rule(const struct wish *a, const struct wish *b) {
    return same_text(a->when, b->when) && same_text(a->field, b->field) &&
           slice_eq(a->directory, b->directory) && a->deep == b->deep &&
           same_text(a->because, b->because) && (!a->field || a->actions == b->actions);
}

static const char *keep(struct draft *d, const char *text) {
    return text ? arena_str(&d->arena, slice_of(text)) : NULL;
}

static bool add_item(struct draft *d, struct drafted *r, struct slice item) {
    for (size_t i = 0; i < r->item_count; i++)
        if (slice_eq(r->items[i], item))
            return true;
    r->spilt = r->wish.spills && r->item_count == SPILL_PAST;
    if (r->spilt || r->item_count == ITEMS_MAX || (r->item_count && d->arena.total > TEXT_MAX))
        return r->spilt;
    *ARENA_PUSH(&d->arena, r->items, r->item_count) = arena_copy(&d->arena, item);
    return true;
}

bool draft_add(struct draft *d, const struct wish *w) {
    size_t at = 0;
    while (at < d->count && !share_a_rule(&d->rules[at].wish, w))
        at++;
    if (at == d->count) {
        if (at == RULES_MAX || d->arena.total > TEXT_MAX)
            return false;
        struct wish *kept = &ARENA_PUSH(&d->arena, d->rules, d->count)->wish;
        *kept = *w;
        kept->when = keep(d, w->when);
        kept->field = keep(d, w->field);
        kept->because = keep(d, w->because);
        kept->directory = arena_copy(&d->arena, w->directory);
    }
    d->rules[at].wish.actions |= w->actions;
    return !w->field || add_item(d, &d->rules[at], w->item);
}

void draft_free(struct draft *d) {
    arena_free(&d->arena);
    *d = (struct draft){ 0 };
}

/* Of the actions of `inner`, those that the rule for `outer` allows already. */
static unsigned covered_by(const struct wish *outer, const struct wish *inner) {
    struct slice below = inner->directory;
    if (outer == inner || !outer->deep || !slice_skip(&below, outer->directory) ||
        (below.len && below.ptr[0] != '/') ||
        draft_spares(outer->directory, inner->directory.ptr, outer->actions))
        return 0;
    return outer->actions;
}

/* Begins a new line, with `indent`, where the next piece would make this one too long. */
static void add_wrapped(struct buf *out, const char *joint, const char *indent,
                        struct slice piece) {
    const char *line = memrchr(out->ptr, '\n', out->len);
    size_t used = out->len - (line ? (size_t)(line - out->ptr) : 0);
    bool wraps = used + strlen(joint) + piece.len > LINE_WIDTH;
    buf_printf(out, "%s%s%.*s", joint, !*joint ? "" : wraps ? indent : " ", SLICE_ARG(piece));
}

static void add_scope(struct buf *out, struct arena *a, unsigned actions) {
    bool several = actions & (actions - 1);
    const char *joint = "";
    buf_printf(out, "permit (principal, action %s", several ? "in [" : "== ");
    for (enum action action = 0; (size_t)action < ACTIONS; action++)
        if (actions & ACTION_BIT(action)) {
            add_wrapped(out, joint, "\n        ",
                        slice_of(arena_format(a, "Box::Action::\"%.*s\"",
                                              SLICE_ARG(event_action_id(action)))));
            joint = ",";
        }
    buf_printf(out, "%s, resource)\n", several ? "]" : "");
}

static void add_path_test(struct buf *out, const char *joint, struct slice directory,
                          const char *tail) {
    SCOPED(buf_free) struct buf test = { 0 };
    buf_printf(&test, "context.input.path %s ", tail ? "like" : "==");
    add_quoted(&test, directory, tail);
    add_wrapped(out, joint, "\n         ", buf_slice(&test));
}

static void add_directory(struct buf *out, const struct wish *w) {
    buf_add_str(out, "when { ");
    add_path_test(out, "", w->directory, NULL);
    add_path_test(out, " ||", w->directory, "/*");
    buf_add_str(out, " }\nunless { " SECRET_MACRO "(context.input.path)");
    add_path_test(out, " ||", w->directory, "/.*");
    add_path_test(out, " ||", w->directory, w->deep ? "/*/.*" : "/*/*");
    for (size_t i = 0; changes_git(w->directory, w->actions) && i < COUNT(git_controls); i++)
        add_path_test(out, " ||", w->directory, git_controls[i]);
}

static void add_condition(struct buf *out, struct arena *a, const struct drafted *r) {
    const struct wish *w = &r->wish;
    buf_printf(out, "when { %s", w->when ? w->when : "");
    if (!w->field || r->spilt)
        return;
    buf_add_str(out, w->when ? " &&\n       " : "");
    if (r->item_count == 1) {
        buf_add_str(out, draft_equals(a, w->field, r->items[0]));
        return;
    }
    buf_add_char(out, '[');
    for (size_t i = 0; i < r->item_count; i++) {
        SCOPED(buf_free) struct buf item = { 0 };
        add_quoted(&item, r->items[i], NULL);
        add_wrapped(out, i ? "," : "", "\n        ", buf_slice(&item));
    }
    buf_printf(out, "].contains(context.input.%s)", w->field);
}

static bool defines_macro(struct slice policy) {
    slice_skip(&policy, SLICE("\xef\xbb\xbf"));
    for (struct dw_token last = { 0 }, t; (t = dw_lex(&policy)).kind != DW_TOKEN_END; last = t)
        if (slice_is(last.text, "cedar") && slice_is(t.text, SECRET_MACRO))
            return true;
    return false;
}

static void write_macro(struct arena *a, draft_visitor *visit, void *context) {
    SCOPED(buf_free) struct buf text = { 0 };
    buf_add_str(&text, "// What no suggested rule for a directory covers. Add your own.\n"
                       "def cedar " SECRET_MACRO "(?path) {\n  ");
    for (size_t i = 0; i < COUNT(secret_names); i++)
        add_wrapped(&text, i ? " ||" : "", "\n  ",
                    slice_of(arena_format(a, "?path like \"%s\"", secret_names[i])));
    buf_add_str(&text, "\n};\n");
    visit(context, NULL, buf_slice(&text));
}

static const char *next_id(struct arena *a, const struct rules *beside, size_t *number) {
    for (;;) {
        const char *id = arena_format(a, "suggested_%zu", ++*number);
        if (!memmem(beside->source->text.ptr, beside->source->text.len, id, strlen(id)))
            return id;
    }
}

void draft_write(struct draft *d, const struct rules *beside, draft_visitor *visit, void *context) {
    bool has_macro = defines_macro(beside->source->text);
    size_t number = 0;
    for (size_t i = 0; i < d->count; i++) {
        struct wish *w = &d->rules[i].wish;
        for (size_t k = 0; w->directory.len && k < d->count; k++)
            w->actions &= ~covered_by(&d->rules[k].wish, w);
        if (!w->actions)
            continue;
        if (w->directory.len && !has_macro) {
            write_macro(&d->arena, visit, context);
            has_macro = true;
        }
        SCOPED(buf_free) struct buf text = { 0 };
        const char *id = next_id(&d->arena, beside, &number);
        if (w->because)
            buf_printf(&text, "// %s\n", w->because);
        buf_printf(&text, "@id(\"%s\")\n", id);
        add_scope(&text, &d->arena, w->actions);
        if (w->directory.len)
            add_directory(&text, w);
        else
            add_condition(&text, &d->arena, &d->rules[i]);
        buf_add_str(&text, " };\n");
        visit(context, id, buf_slice(&text));
    }
}

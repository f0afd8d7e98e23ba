/* lint_literals.c: paths, programs and operations that are spelt as no event spells them. */
#include "policy/lint_rule.h"
#include "policy/request.h"

#include <limits.h>

/* Text that a field is compared with. A string is a pattern with no wildcard. */
struct mention {
    struct slice field;
    struct dw_node *node; /* A string literal, or a node with a pattern. */
    struct dw_pattern text;
    struct span at;
    unsigned families;      /* Of the events whose field it is. */
    enum severity severity; /* Of an inert `path` or `program_path`. */
};

/* What bash or dash runs without a launch. */
static const char *const shell_builtins[] = {
    ".",        ":",       "[",      "alias", "bg",      "builtin", "cd",    "command", "declare",
    "echo",     "eval",    "exec",   "exit",  "export",  "false",   "fg",    "getopts", "hash",
    "jobs",     "kill",    "let",    "local", "popd",    "printf",  "pushd", "pwd",     "read",
    "readonly", "return",  "set",    "shift", "shopt",   "source",  "test",  "trap",    "true",
    "type",     "typeset", "ulimit", "umask", "unalias", "unset",   "wait",  NULL,
};

static const char *const undecided_operations[] = { "read_metadata", "read_link", "change_dir",
                                                    "exec", NULL };

static bool is_among(struct slice word, const char *const *words) {
    while (*words && !slice_is(word, *words))
        words++;
    return *words != NULL;
}

/* Consumes the home, if `run` begins with the whole of its last name. */
static bool skip_home(const char *home, struct slice *run) {
    struct slice rest = *run;
    if (!home || !slice_skip(&rest, slice_of(home)) || (rest.len && rest.ptr[0] != '/'))
        return false;
    *run = rest;
    return true;
}

static bool has_home_after_wildcard(const char *home, struct dw_pattern text) {
    for (size_t i = 1; i < text.count; i++)
        for (struct slice run = text.runs[i]; run.len; run.ptr++, run.len--)
            if (skip_home(home, &run))
                return true;
    return false;
}

static bool ends_in_slash(struct dw_pattern text) {
    struct slice last = text.runs[text.count - 1];
    return slice_ends(last, SLICE("/")) && (text.count > 1 || last.len > 1);
}

/* The text as a rule should have it: with `~`, and without a last slash. */
static void add_mended(struct buf *out, const struct lint *l, const struct mention *m) {
    for (size_t i = 0; i < m->text.count; i++) {
        struct slice run = m->text.runs[i];
        buf_add_str(out, i ? "*" : skip_home(l->home, &run) ? "~" : "");
        for (size_t k = 0; k < run.len; k++) {
            char c = run.ptr[k];
            if (c == '"' || c == '\\' || (c == '*' && m->node->op != DW_OP_LITERAL))
                buf_add_char(out, '\\');
            buf_add_char(out, c);
        }
    }
    while (out->len > 1 && slice_ends(buf_slice(out), SLICE("/")))
        buf_truncate(out, out->len - 1);
}

static void abbreviate(struct lint *l, struct slice *text) {
    if (!skip_home(l->home, text))
        return;
    SCOPED(buf_free) struct buf spelt = { 0 };
    buf_add_char(&spelt, '~');
    buf_add(&spelt, *text);
    *text = arena_copy(l->arena, buf_slice(&spelt));
}

/* Calls of one macro share a pattern's runs, and a set's items, so these change copies. */
static void abbreviate_node(struct lint *l, struct dw_node *node) {
    if (node->op == DW_OP_LITERAL) {
        abbreviate(l, &node->value.string);
        return;
    }
    struct slice *runs = arena_alloc(l->arena, node->pattern.count, sizeof *runs);
    node->pattern.runs = memcpy(runs, node->pattern.runs, node->pattern.count * sizeof *runs);
    abbreviate(l, &runs[0]);
}

static void abbreviate_set(struct lint *l, struct dw_value *set) {
    struct dw_value *items = arena_alloc(l->arena, set->set.count, sizeof *items);
    for (size_t i = 0; i < set->set.count; i++) {
        items[i] = set->set.items[i];
        if (items[i].kind == DW_STRING)
            abbreviate(l, &items[i].string);
    }
    set->set.items = items;
}

/* Returns whether it found fault. */
static bool check_spelling(struct lint *l, const struct mention *m, enum severity severity) {
    struct slice first = m->text.runs[0];
    bool home = skip_home(l->home, &first);
    /* Elsewhere `path` may be a URL's, which can end in a slash. */
    bool slash =
        ends_in_slash(m->text) && (m->families == FAMILY_FS || m->families == FAMILY_SHELL);
    if (!home && !slash) {
        bool later = has_home_after_wildcard(l->home, m->text);
        if (later)
            lint_warn(l, m->at,
                      "this pattern has your home, %s, after a wildcard, but `%.*s` spells the "
                      "home as `~`; begin the pattern with `~/`",
                      l->home, SLICE_ARG(m->field));
        return later;
    }
    SCOPED(buf_free) struct buf mended = { 0 };
    add_mended(&mended, l, m);
    /* Strands Box gives `cwd` in full, so a rule that works there has to work here. */
    if (!slash && slice_is(m->field, "cwd")) {
        lint_warn(l, m->at, "`cwd` spells your home as `~`, so this is taken as \"%s\"; write that",
                  buf_str(&mended));
        abbreviate_node(l, m->node);
        return true;
    }
    lint_report(l, severity, m->at, "policy compares an inert literal: `%.*s` %s; write \"%s\"",
                SLICE_ARG(m->field), home ? "spells your home as `~`" : "never ends in `/`",
                buf_str(&mended));
    return true;
}

static void check_program(struct lint *l, const struct mention *m) {
    struct slice name = m->text.count == 1 ? m->text.runs[0] : SLICE("");
    bool is_path = false;
    for (size_t i = 0; i < m->text.count; i++)
        is_path = is_path || slice_has(m->text.runs[i], '/');
    if (is_path && !check_spelling(l, m, SEVERITY_WARNING))
        lint_warn(l, m->at,
                  "`program` is a bare name for a launch from a system directory or from PATH, and "
                  "a resolved path only for others; use the bare name, or compare `program_path`");
    if (is_among(name, system_shells))
        lint_warn(l, m->at,
                  "starting the system's `%.*s` raises no event, so this does not match it; name "
                  "the programs that it starts, or the files that it opens",
                  SLICE_ARG(name));
    if ((l->rule->forbids || l->rule->obliges) && is_among(name, shell_builtins))
        lint_warn(l, m->at,
                  "a shell runs its built-in `%.*s` without a launch, so this rule does not see "
                  "it; write a rule about the files that it opens",
                  SLICE_ARG(name));
}

/* No path is longer, and a macro could repeat a huge literal many times. */
static bool is_path_sized(struct dw_pattern text) {
    size_t size = 0;
    for (size_t i = 0; i < text.count && size <= PATH_MAX; i++)
        size += text.runs[i].len + 1;
    return size <= PATH_MAX;
}

static void check_mention(struct lint *l, struct mention m, struct dw_node *node) {
    bool is_string = node->op == DW_OP_LITERAL && node->value.kind == DW_STRING;
    m.node = node;
    m.text = is_string ? (struct dw_pattern){ &node->value.string, 1 } : node->pattern;
    m.at = node->op == DW_OP_LIKE ? node->focus : node->span;
    if (m.families == FAMILY_TOOL || m.text.count == 0 || !is_path_sized(m.text))
        return;
    if (slice_is(m.field, "program"))
        check_program(l, &m);
    else if (slice_is(m.field, "cwd"))
        check_spelling(l, &m, SEVERITY_WARNING);
    else if (slice_is(m.field, "program_path") ||
             (slice_is(m.field, "path") && m.families & FAMILY_FS))
        check_spelling(l, &m, m.severity);
}

static void check_operation(struct lint *l, const struct dw_node *literal) {
    struct dw_uid uid = literal->value.entity;
    if (slice_is(uid.type, "Box::FsReadOperation") && is_among(uid.id, undecided_operations))
        lint_warn(l, literal->span, "`%.*s` is never decided, so this matches nothing: %s",
                  SLICE_ARG(uid.id),
                  slice_is(uid.id, "exec")
                      ? "a launch is `shell:exec` or `shell:spawn`"
                      : "only opening a file (`read_content`) and listing a directory "
                        "(`enumerate`) are");
}

static void check_predicate(struct lint *l, struct dw_node *predicate) {
    struct mention m = { .families = lint_family(predicate->value.entity),
                         .severity = SEVERITY_WARNING };
    for (size_t i = 0; i < predicate->count; i++) {
        struct dw_node *field = predicate->kids[i];
        m.field = lint_input_name(field);
        check_mention(l, m, field->op == DW_OP_FIELD ? field->kids[0] : field);
    }
}

static void check_membership(struct lint *l, struct mention m, struct dw_node *set) {
    for (size_t i = 0; i < set->count; i++)
        check_mention(l, m, set->kids[i]);
    if (m.families != FAMILY_TOOL && set->value.kind == DW_SET && slice_is(m.field, "cwd"))
        abbreviate_set(l, &set->value);
}

/* Strands Box refuses only for `==`, `like` and `contains`, outside temporal blocks. */
static void walk(struct lint *l, struct dw_node *node, enum severity severity) {
    struct mention m = { .families = l->families,
                         .severity = node->op == DW_OP_NE ? SEVERITY_WARNING : severity };
    if (node->op == DW_OP_EQ || node->op == DW_OP_NE) {
        for (size_t side = 0; side < 2; side++) {
            m.field = lint_input_name(node->kids[side]);
            check_mention(l, m, node->kids[1 - side]);
        }
    } else if (node->op == DW_OP_LIKE) {
        m.field = lint_input_name(node->kids[0]);
        check_mention(l, m, node);
    } else if (node->op == DW_OP_CONTAINS && node->kids[0]->op == DW_OP_SET) {
        m.field = lint_input_name(node->kids[1]);
        check_membership(l, m, node->kids[0]);
    } else if (node->op == DW_OP_PREDICATE) {
        check_predicate(l, node);
    } else if (node->op == DW_OP_LITERAL && node->value.kind == DW_ENTITY) {
        check_operation(l, node);
    }
    for (size_t i = 0; i < node->count; i++)
        walk(l, node->kids[i], node->op == DW_OP_BLOCK ? SEVERITY_WARNING : severity);
}

void lint_literals(struct lint *l) {
    walk(l, l->rule->condition, SEVERITY_ERROR);
}

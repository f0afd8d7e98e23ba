/* box init */
#include "cli/commands.h"

#include "base/json.h"
#include "base/path.h"
#include "cli/flags.h"
#include "cli/init/harness.h"
#include "cli/init/save.h"
#include "cli/prompt.h"

static const struct harness *const shell = &harnesses[HARNESS_COUNT - 1];

static const struct harness *harness_named(struct slice name) {
    for (const struct harness *h = harnesses; h <= shell; h++)
        if (slice_is_nocase(name, h->name) || slice_is_nocase(name, h->alias))
            return h;
    return NULL;
}

static int unknown_harness(const char *name) {
    struct suggestion near = { .typed = slice_of(name) };
    SCOPED(buf_free) struct buf known = { 0 };
    for (const struct harness *h = harnesses; h <= shell; h++) {
        suggestion_offer(&near, slice_of(h->name));
        buf_printf(&known, "%s%s", h == harnesses ? "" : h == shell ? " or " : ", ", h->name);
    }
    return near.best.len ? unknown_word("harness", &near)
                         : usage_error("unknown harness `%s`; name %s", name, buf_str(&known));
}

static bool find_place(struct plan *p, struct err *e) {
    const char *home = getenv("HOME");
    if (!home || home[0] != '/' || !(p->home = file_directory(&p->arena, home)))
        return err_set(e, "$HOME is not the absolute path of a directory; set it to your home");
    if (!(p->workspace = file_directory(&p->arena, ".")))
        return err_set(e, "find the current directory: %m");
    if (path_within(p->home, p->workspace))
        return err_set(e,
                       "this directory %s your home, which a box must not open; run `box init` "
                       "in a project's directory",
                       strcmp(p->home, p->workspace) == 0 ? "is" : "holds");
    return utf8_valid_prefix(slice_of(p->workspace)) == strlen(p->workspace) ||
           err_set(e, "this directory's path is not UTF-8, so no rule can name it; rename it");
}

static const char *joined(struct plan *p, struct strings words) {
    SCOPED(buf_free) struct buf text = { 0 };
    for (size_t i = 0; i < words.count; i++)
        buf_printf(&text, "%s%s", i ? ", " : "", words.items[i]);
    return arena_str(&p->arena, buf_slice(&text));
}

/* `found` ends with the shell. Null if the operator gives no answer. */
static const struct harness *choose(struct plan *p, struct strings found, bool may_ask) {
    const struct harness *first = harness_named(slice_of(found.items[0]));
    if (found.count <= 2)
        return first;
    if (!may_ask) {
        plan_note(p, "also found: %s; `box init --force NAME` takes one of those instead",
                  joined(p, (struct strings){ found.items + 1, found.count - 1 }));
        return first;
    }
    const char *question =
        arena_format(&p->arena, "which harness (%s)? [%s]", joined(p, found), first->name);
    for (;;) {
        SCOPED(buf_free) struct buf answer = { 0 };
        if (!prompt_ask(question, &answer))
            return NULL;
        const struct harness *named = answer.len ? harness_named(buf_slice(&answer)) : first;
        if (named)
            return named;
    }
}

static bool survey(struct plan *p, struct err *e) {
    const struct harness *h = p->harness;
    if (!h)
        return err_set(e, "no harness was chosen");
    if (!(p->launch = harness_find(p, h)))
        return err_set(e, "`%s` is not on your PATH; install it%s%s", h->program,
                       h->package ? ", as with npm install -g " : "", h->package ? h->package : "");
    survey_repository(p);
    survey_toolchains(p);
    survey_packages(p);
    return survey_harness(p, e);
}

static struct strings writable_paths(struct plan *p) {
    struct strings paths = { 0 };
    for (size_t i = 0; i < p->work.count; i++)
        plan_push(p, &paths, plan_spelt(p, p->work.items[i].path));
    return paths;
}

static struct strings urls_of(struct plan *p, struct endpoints list) {
    struct strings urls = { 0 };
    for (size_t i = 0; i < list.count; i++)
        plan_push(p, &urls, list.items[i].url);
    return urls;
}

static struct strings bound_variables(struct plan *p) {
    struct strings names = { 0 };
    for (size_t i = 0; i < p->key_count; i++)
        plan_push(p, &names, p->keys[i].variable);
    return names;
}

static void add_line(struct buf *out, const char *label, const char *text, const char *end) {
    if (!*text)
        return;
    buf_printf(out, "  %-10s", label);
    text_add_inert(out, slice_of(text), 8192);
    buf_printf(out, "%s\n", end);
}

static void add_report(struct plan *p, struct buf *out) {
    buf_printf(out, "Wrote " CONFIG_DEFAULT " and " POLICY_FILE " for %s.\n", p->harness->title);
    add_line(out, "Program:", plan_spelt(p, p->launch), "");
    add_line(out, "Project:", joined(p, writable_paths(p)), "");
    add_line(out, "Remotes:", joined(p, urls_of(p, p->remotes)), " (fetch only)");
    add_line(out, "Model:", joined(p, urls_of(p, p->models)), "");
    add_line(out, "Key:", joined(p, bound_variables(p)), " (the agent gets a placeholder)");
    for (size_t i = 0; i < p->notes.count; i++)
        add_line(out, "Note:", p->notes.items[i], "");
    if (strstr(joined(p, p->notes), "--force"))
        add_line(out, "Note:", "`box init --force` discards your edits to the two files", "");
    buf_add_str(out, "Start it with `box run`.\n");
}

static void add_member(struct buf *out, const char *name, const char *value) {
    buf_printf(out, "%s\"%s\":", out->len ? "," : "{", name);
    if (value)
        json_add_string(out, slice_of(value));
    else
        buf_add_str(out, "null");
}

static void add_list(struct buf *out, const char *name, struct strings values) {
    buf_printf(out, ",\"%s\":", name);
    json_add_strings(out, values.items, values.count);
}

static void add_json(struct plan *p, struct strings found, struct buf *out) {
    add_member(out, "harness", p->harness->name);
    add_member(out, "program", p->launch);
    add_member(out, "config", file_join(&p->arena, p->workspace, CONFIG_DEFAULT));
    add_member(out, "policy", file_join(&p->arena, p->workspace, POLICY_FILE));
    add_member(out, "visible_login", p->login);
    add_list(out, "found", found);
    add_list(out, "project", writable_paths(p));
    add_list(out, "remotes", urls_of(p, p->remotes));
    add_list(out, "models", urls_of(p, p->models));
    add_list(out, "keys", bound_variables(p));
    add_list(out, "notes", p->notes);
    buf_add_str(out, "}\n");
}

static bool initialise(struct plan *p, bool force, bool json, struct buf *out, struct err *e) {
    if (!find_place(p, e) || !save_check(force, e))
        return false;
    struct strings found = { 0 };
    for (const struct harness *h = harnesses; h < shell; h++)
        if (harness_find(p, h))
            plan_push(p, &found, h->name);
    *ARENA_PUSH(&p->arena, found.items, found.count) = shell->name;
    if (!p->harness)
        p->harness = choose(p, found, !json && prompt_is_possible());
    struct diags d = { 0 };
    bool saved = survey(p, e) && save_starter(p, force, &d, e);
    diags_print(&d);
    if (saved && json)
        add_json(p, found, out);
    else if (saved)
        add_report(p, out);
    return saved;
}

int command_init(int argc, char **argv) {
    const char *name = NULL;
    bool force = false, json = false;
    const struct flag flags[] = {
        { .value = &name },
        { "--force", .given = &force },
        { "--json", .given = &json },
    };
    int status;
    if (!flags_parse(flags, COUNT(flags), argc, argv, &status))
        return status;
    SCOPED(plan_free) struct plan p = { .harness = name ? harness_named(slice_of(name)) : NULL };
    if (name && !p.harness)
        return unknown_harness(name);
    SCOPED(buf_free) struct buf out = { 0 };
    struct err e;
    if (initialise(&p, force, json, &out, &e))
        return print_output(buf_slice(&out));
    text_add_inert(&out, slice_of(e.msg), sizeof e.msg);
    say("error: %s", buf_str(&out));
    return EXIT_BOX_FAILED;
}

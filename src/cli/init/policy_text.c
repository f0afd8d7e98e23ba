/* The text of the starter policy.dw. */
#include "base/path.h"
#include "base/text.h"
#include "cli/init/plan.h"

#define READ "Box::Action::\"fs:read\""
#define WRITE "Box::Action::\"fs:write\""
#define CHANGING WRITE ", Box::Action::\"fs:delete\", Box::Action::\"fs:move\""
#define CHANGES "action in\n    [" CHANGING "]"
#define FILES "action in [" READ ",\n    " CHANGING "]"
#define PATH "path()"
#define HOST "host()"
#define MAKES_DIRECTORY "makes_directory()"
#define MAKES_LINK "makes_link()"
#define REMOVES_DIRECTORY "context.input.operation == Box::FsDeleteOperation::\"remove_dir\""
#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const char preamble[] =
    "// What no `permit` allows is refused, and a `forbid` always wins. Your home is spelt ~.\n"
    "// `box log --denied` shows refusals, and `box policy suggest` drafts permits.\n"
    "\n"
    "def cedar path() { context.input.path };\n"
    "def cedar host() { context.input.host };\n"
    "def cedar makes_link() { context.input.operation == Box::FsWriteOperation::\"symlink\" };\n"
    "def cedar makes_directory() { context.input.operation == "
    "Box::FsWriteOperation::\"create_dir\" };\n"
    "\n"
    "// Any program may run, under the rules below.\n"
    "@id(\"programs\")\n"
    "permit (principal, action in [Box::Action::\"shell:exec\", Box::Action::\"shell:spawn\"], "
    "resource);\n";

/* Each link of a chain of `||` counts against the language's limit on nesting. */
enum { WIDTH = 100, CHAIN_MAX = 50 };

static const char *escaped(struct plan *p, const char *text, bool is_pattern) {
    SCOPED(buf_free) struct buf out = { 0 };
    struct slice rest = slice_of(text);
    for (uint32_t c; rest.len && utf8_next(&rest, &c);)
        if (c == '"' || c == '\\' || (c == '*' && is_pattern))
            buf_printf(&out, "\\%c", (char)c);
        else if (text_steers_display(c))
            buf_printf(&out, "\\u{%x}", c);
        else
            utf8_add(&out, c);
    return arena_str(&p->arena, buf_slice(&out));
}

/* Joins the items, in lines that are as full as the width allows. */
static void add_filled(struct buf *out, const char *item, const char *separator, bool is_first) {
    buf_add_str(out, is_first ? "" : separator);
    const char *line = memrchr(buf_str(out), '\n', out->len);
    size_t column = line ? out->len - (size_t)(line + 1 - out->ptr) : out->len;
    if (!is_first)
        buf_add_str(out, column + strlen(item) + sizeof " ||" > WIDTH ? "\n    " : " ");
    buf_add_str(out, item);
}

static const char *one_of(struct plan *p, struct strings values, const char *field) {
    SCOPED(buf_free) struct buf out = { 0 };
    if (values.count == 1)
        return arena_format(&p->arena, "%s == \"%s\"", field, escaped(p, values.items[0], false));
    buf_add_str(&out, "    [");
    for (size_t i = 0; i < values.count; i++)
        add_filled(&out,
                   arena_format(&p->arena, "\"%s\"%s", escaped(p, values.items[i], false),
                                i + 1 < values.count
                                    ? ""
                                    : arena_format(&p->arena, "].contains(%s)", field)),
                   ",", i == 0);
    return arena_format(&p->arena, "%s", buf_str(&out) + strlen("    "));
}

static void add_any(struct buf *out, const char *keyword, struct strings tests) {
    if (tests.count == 1 && !strchr(tests.items[0], '\n')) {
        buf_printf(out, "\n%s { %s }", keyword, tests.items[0]);
        return;
    }
    bool grouped = tests.count > CHAIN_MAX;
    buf_printf(out, "\n%s {\n    %s", keyword, grouped ? "(" : "");
    for (size_t i = 0; i < tests.count; i++)
        add_filled(out, tests.items[i], i % CHAIN_MAX ? " ||" : ") || (", i == 0);
    buf_printf(out, "%s\n}", grouped ? ")" : "");
}

static const char *like(struct plan *p, const char *pattern) {
    return arena_format(&p->arena, PATH " like \"%s\"", pattern);
}

/* `patterns` ends in a null, and may be null. */
static struct strings tests_for(struct plan *p, const char *const *patterns, struct places places) {
    struct strings tests = { 0 }, exact = { 0 };
    for (; patterns && *patterns; patterns++)
        plan_push(p, &tests, like(p, *patterns));
    for (const struct place *at = places.items; at < places.items + places.count; at++)
        if (at->extent != PLACE_PREFIX)
            plan_push(p, &exact, plan_spelt(p, at->path));
    if (exact.count)
        plan_push(p, &tests, one_of(p, exact, PATH));
    for (const struct place *at = places.items; at < places.items + places.count; at++)
        if (at->extent != PLACE_EXACT)
            plan_push(
                p, &tests,
                like(p, arena_format(&p->arena, "%s%s*", escaped(p, plan_spelt(p, at->path), true),
                                     at->extent == PLACE_TREE ? "/" : "")));
    return tests;
}

static void add_permit(struct buf *out, const char *comment, const char *id, const char *actions,
                       struct strings tests) {
    if (!tests.count)
        return;
    buf_printf(out, "\n// %s\n", comment);
    buf_printf(out, "@id(\"%s\")\npermit (principal, %s, resource)", id, actions);
    add_any(out, "when", tests);
    buf_add_str(out, ";\n");
}

static void add_forbid(struct buf *out, const char *id, const char *description,
                       const char *actions, struct strings tests, struct strings exceptions) {
    buf_printf(out, "\n@id(\"%s\")\n@description(\"%s\")\nforbid (principal, %s, resource)", id,
               description, actions);
    add_any(out, "when", tests);
    if (exceptions.count)
        add_any(out, "unless", exceptions);
    buf_add_str(out, ";\n");
}

static const struct places no_places;
static const struct strings none;

static void protect_env_files(struct plan *p, struct buf *out) {
    /* Packages bring files of that name, and a virtual environment may have it. */
    struct strings harmless =
        tests_for(p,
                  LIST("*.example", "*.sample", "*.template", "*/node_modules/*",
                       "*/site-packages/*", "*/pkg/mod/*", "~/.cargo/registry/*"),
                  no_places);
    plan_push(p, &harmless, "context.input.operation == Box::FsReadOperation::\"enumerate\"");
    plan_push(p, &harmless, MAKES_DIRECTORY);
    plan_push(p, &harmless, REMOVES_DIRECTORY);
    add_forbid(out, "no_env", "A .env file holds secrets. Ask the operator for what you need.",
               FILES, tests_for(p, LIST("*/.env", "*/.env.*", "*/.envrc"), p->env_files), harmless);
}

/* The last two tests keep the agent from pointing git at a directory that no pattern fits. */
static void protect_hooks(struct plan *p, struct buf *out) {
    struct strings tests = tests_for(p,
                                     LIST("*.git/hooks/*", "*.git/modules/*/hooks/*",
                                          "*.git/worktrees/*/hooks/*", "*.git/commondir"),
                                     p->hooks);
    plan_push(p, &tests,
              "(" MAKES_LINK " && (" PATH " like \"*/.git\" || " PATH " like \"*.git/*hooks\"))");
    /* Only an empty directory can be removed, and `git stash` tries that on .git. */
    plan_push(p, &tests,
              arena_format(&p->arena,
                           "(" PATH " == \"%s\" && !" MAKES_DIRECTORY
                           " &&\n    !(" REMOVES_DIRECTORY "))",
                           escaped(p, plan_spelt(p, p->git_entry), false)));
    add_forbid(out, "no_git_hooks",
               "Git hooks run outside the box, so they cannot be changed here.", CHANGES, tests,
               tests_for(p, LIST("*.sample"), no_places));
}

/* A cache's first use makes the directories above it. */
static void collect_parents(struct plan *p, struct places places, struct strings *out) {
    for (size_t i = 0; i < places.count; i++)
        for (const char *dir = file_parent(&p->arena, places.items[i].path);
             path_below(dir, p->home); dir = file_parent(&p->arena, dir))
            plan_push(p, out, plan_spelt(p, dir));
}

/* No link may take the place of one of these, or the next `box init` would permit its target. */
static struct strings writable_tests(struct plan *p, struct places places) {
    struct strings tests = tests_for(p, NULL, places);
    bool has_roots = false;
    for (size_t i = 0; i < places.count; i++)
        has_roots |= places.items[i].extent != PLACE_PREFIX;
    if (has_roots && tests.count)
        tests.items[0] = arena_format(&p->arena, "(%s && !" MAKES_LINK ")", tests.items[0]);
    return tests;
}

static void permit_files(struct plan *p, struct buf *out) {
    add_permit(out, "The project and its git repository.", "project", FILES,
               writable_tests(p, p->work));
    add_permit(out, "The harness's sessions and other state.", "harness", FILES,
               writable_tests(p, p->state));
    add_permit(out, "Installed tools and their settings.", "tools", "action == " READ,
               tests_for(p, NULL, p->tools));
    add_permit(out, "Package caches, which you also use outside the box.", "caches", FILES,
               writable_tests(p, p->caches));
    struct strings parents = { 0 };
    collect_parents(p, p->caches, &parents);
    collect_parents(p, p->state, &parents);
    if (!parents.count)
        return;
    const char *test =
        arena_format(&p->arena, MAKES_DIRECTORY " &&\n    %s", one_of(p, parents, PATH));
    add_permit(out, "The directories above those, if they are missing.", "parents",
               "action == " WRITE, (struct strings){ &test, 1 });
}

/* Those that are whole hosts on the usual port make one set. */
static struct strings host_tests(struct plan *p, struct endpoints list, bool by_port) {
    struct strings tests = { 0 }, plain = { 0 };
    for (const struct endpoint *e = list.items; e < list.items + list.count; e++) {
        const char *path = escaped(p, e->path, true);
        if (by_port ? e->port == 443 : !*e->path && e->port == 443)
            plan_push(p, &plain, e->host);
        else if (by_port || !*e->path)
            plan_push(p, &tests,
                      arena_format(&p->arena, "(" HOST " == \"%s\" && context.input.port == %u)",
                                   e->host, e->port));
        else
            plan_push(p, &tests,
                      arena_format(&p->arena, "(" HOST " == \"%s\" && " PATH " like \"%s/*\")",
                                   e->host, path));
    }
    if (plain.count)
        plan_push(p, &tests,
                  arena_format(&p->arena, by_port ? "(context.input.port == 443 &&\n    %s)" : "%s",
                               one_of(p, plain, HOST)));
    return tests;
}

static void add_requests(struct plan *p, struct buf *out, const char *comment, const char *id,
                         struct endpoints list, const char *condition) {
    if (!list.count)
        return;
    buf_printf(out, "\n// %s\n@id(\"%s\")\n", comment, id);
    buf_add_str(out, "permit (principal, action == Box::Action::\"http:request\", resource)");
    add_any(out, "when", host_tests(p, list, false));
    if (condition)
        buf_printf(out, "\nwhen {\n    %s\n}", condition);
    buf_add_str(out, ";\n");
}

static void permit_network(struct plan *p, struct buf *out) {
    struct endpoints all = { 0 };
    const struct endpoints lists[] = { p->models, p->registries, p->remotes };
    for (size_t i = 0; i < COUNT(lists); i++)
        for (size_t j = 0; j < lists[i].count; j++)
            endpoints_add(p, &all, lists[i].items[j]);
    add_permit(out, "A host needs a permit here, and one below for its requests.", "hosts",
               "action == Box::Action::\"net:connect\"", host_tests(p, all, true));
    add_requests(p, out, "The model.", "model", p->models, NULL);
    add_requests(p, out, "Installing and auditing packages, but not publishing them.", "registries",
                 p->registries,
                 "[\"GET\", \"HEAD\"].contains(context.input.method) ||\n    "
                 "(context.input.method == \"POST\" && " PATH " like \"/-/npm/v1/security/*\")");
    add_requests(p, out, "Fetching from the project's remotes, but not pushing.", "git_fetch",
                 p->remotes,
                 "(context.input.method == \"GET\" && " PATH " like \"*/info/refs\") ||\n    "
                 "(context.input.method == \"POST\" && " PATH " like \"*/git-upload-pack\")");
}

void policy_text(struct plan *p, struct buf *out) {
    buf_add_str(out, preamble);
    permit_files(p, out);
    permit_network(p, out);
    protect_env_files(p, out);
    protect_hooks(p, out);
    const char *makes_directory = MAKES_DIRECTORY;
    add_forbid(out, "no_start_up_files", "Your shell or git would run this outside the box.",
               CHANGES, tests_for(p, NULL, p->start_up), none);
    add_forbid(out, "no_agent_settings",
               "An agent's settings can make it run programs outside the box.", CHANGES,
               tests_for(p, NULL, p->settings), (struct strings){ &makes_directory, 1 });
    add_forbid(out, "no_logins", "This file holds a login or a token.", FILES,
               tests_for(p, NULL, p->logins), none);
}

#include "policy/review/advice.h"

#include "base/path.h"
#include "base/text.h"
#include "config/protected.h"
#include "dogwood/foresee.h"
#include "policy/fields.h"
#include "policy/history/history.h"
#include "policy/review/overlap.h"
#include "policy/schema.h"

#include <inttypes.h>

enum { SHOWN_MAX = 200 };

#define READ ACTION_BIT(ACTION_FS_READ)
#define WRITE ACTION_BIT(ACTION_FS_WRITE)
#define ALL_FILE_ACTIONS (READ | WRITE | ACTION_BIT(ACTION_FS_DELETE) | ACTION_BIT(ACTION_FS_MOVE))

/* A build stops at its first refusal, so one rule for each would take a run for each. */
static const char *const build_tools[] = { "make",    "gmake",  "cmake", "ninja", "meson",
                                           "cc",      "c++",    "gcc",   "g++",   "clang",
                                           "clang++", "cargo",  "rustc", "go",    "javac",
                                           "mvn",     "gradle", "tsc",   NULL };
static const char *const toolchain[] = {
    "cc", "c++", "gcc", "g++", "clang", "clang++", "ar", NULL
};
static const char *const file_tools[] = { "mkdir", "rm", "cp", "mv", "touch", NULL };
static const char *const fetchers[] = { "curl", "wget", NULL };

/* What a suggested rule leaves open. */
static const char *const any_operation[] = { "operation", NULL };
static const char *const any_file[] = { "operation", "path", NULL };
static const char *const any_place[] = { "cwd", "credential_reads", NULL };
static const char *const any_launch[] = { "cwd",  "credential_reads", "command", "args", "arg1",
                                          "arg2", "arg_count",        NULL };
static const char *const any_body[] = { "body_bytes", "fields", NULL };
static const char *const any_url[] = { "body_bytes", "fields", "intercepted", "path", NULL };

/* Each run fills these with new names. So it does each folder of ~/.cache. */
static const char *const caches[] = { "~/.npm", "~/.cargo/registry", "~/go/pkg",
                                      "~/.m2/repository" };

const char *omission_reason(enum omission why) {
    static const char *const reasons[OMISSIONS] = {
        [OMIT_SECRET] = "the path looks like a secret's",
        [OMIT_FORBIDDEN] = "a `forbid` applies",
        [OMIT_CONDITIONAL] = "it would lift a rule's condition of history, address, size or field",
        [OMIT_UNSPELLABLE] = "a policy cannot spell the name",
        [OMIT_TOO_MANY] = "there are too many for one round; add these rules and ask again",
    };
    return reasons[why];
}

/* One refusal at hand. */
struct study {
    struct advice *advice;
    const struct config *config;
    const struct rules *rules;
    struct arena *arena;
    const struct event *event;
    const char *workspace; /* Spelt as in an event. */
};

static void omit(const struct study *s, enum omission why) {
    if (s->advice->omitted[why].count++)
        return;
    SCOPED(buf_free) struct buf text = { 0 };
    text_add_inert(&text, s->event->action, SHOWN_MAX);
    buf_add_char(&text, ' ');
    text_add_inert(&text, event_subject(s->arena, s->event), SHOWN_MAX);
    s->advice->omitted[why].first = arena_str(&s->advice->draft.arena, buf_slice(&text));
}

static void wish(const struct study *s, struct wish w) {
    if (!draft_can_spell(w.item) || !draft_can_spell(w.directory))
        omit(s, OMIT_UNSPELLABLE);
    else if (w.actions && !draft_add(&s->advice->draft, &w))
        omit(s, OMIT_TOO_MANY);
}

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcmp(word, *words) != 0)
        words++;
    return *words != NULL;
}

static const char *input(const struct study *s, const char *name) {
    return arena_str(s->arena, event_string(s->event, name));
}

static const char *absolute(const struct study *s, const char *spelt) {
    return spelt[0] == '~' ? arena_format(s->arena, "%s%s", s->config->operator_home, spelt + 1)
                           : spelt;
}

/* Whether some permit could allow the request, or a forbid is sure to refuse it. */
static bool is_ruled_on(const struct study *s, const struct event *event) {
    const struct dw_policy *p = s->rules->policy;
    struct shown shown;
    history_shape(&shown, event, 0);
    for (size_t i = 0; i < s->rules->count; i++) {
        enum dw_truth truth = dw_rule_foresee(p, i, &shown.event);
        if (dw_rule_forbids(p, i) ? truth == DW_ALWAYS && !s->rules->labels[i].ask_seconds
                                  : truth != DW_NEVER)
            return true;
    }
    return false;
}

/* For what has not been tried yet. */
static bool needs_rule(const struct study *s, struct request r) {
    struct event event = event_of_request(s->arena, &r, s->config);
    return !is_ruled_on(s, &event);
}

static const enum fs_operation samples[] = { FS_READ_CONTENT, FS_WRITE_CONTENT, FS_REMOVE_FILE,
                                             FS_RENAME };

static struct request sample_on(const struct study *s, const char *path, size_t number) {
    return (struct request){ fs_operation_action(samples[number]),
                             .fs = { absolute(s, path), samples[number] } };
}

/* Those of `actions` on the path that need a rule. */
static unsigned lacking(const struct study *s, const char *path, unsigned actions) {
    for (size_t i = 0; i < COUNT(samples); i++) {
        struct request r = sample_on(s, path, i);
        if (actions & ACTION_BIT(r.action) && !needs_rule(s, r))
            actions &= ~ACTION_BIT(r.action);
    }
    return actions;
}

/* Those of `actions` for which a rule for the directory, or with none for the path, would lift a
 * condition of history. */
static unsigned lifting(const struct study *s, const char *path, struct slice directory,
                        unsigned actions) {
    for (size_t i = 0; i < COUNT(samples); i++) {
        struct request r = sample_on(s, path, i);
        struct event sample = event_of_request(s->arena, &r, s->config);
        struct breadth b = { &sample, directory.len ? any_file : any_operation, directory };
        if (actions & ACTION_BIT(r.action) && !overlaps_temporal_permit(s->rules, b))
            actions &= ~ACTION_BIT(r.action);
    }
    return actions;
}

static bool would_lift(const struct study *s, const struct event *sample, const char *const *any) {
    return overlaps_temporal_permit(s->rules, (struct breadth){ sample, .any = any });
}

static bool is_secret(const struct study *s, const char *path) {
    return draft_looks_secret(path) || config_protects(s->config, absolute(s, path));
}

/* The workspace is never the home, and a pattern for one above the home does not match "~". */
static bool is_project_directory(const struct study *s, const char *directory) {
    return path_within(directory, s->workspace) && !is_secret(s, directory);
}

/* The directory whose rule is to stand for `path`, or nothing. */
static struct slice directory_for(const struct study *s, const char *path, bool is_directory) {
    const char *folder =
        path_below(path, "~/.cache") ? strchrnul(path + sizeof "~/.cache", '/') : NULL;
    if (folder && (*folder || is_directory))
        return (struct slice){ path, (size_t)(folder - path) };
    for (size_t i = 0; i < COUNT(caches); i++)
        if (path_within(path, caches[i]))
            return slice_of(caches[i]);
    const char *directory = is_directory ? path : arena_str(s->arena, path_parent(path));
    const char *git = strstr(directory, "/.git/");
    if (git)
        directory = arena_str(s->arena, (struct slice){ directory, (size_t)(git - directory) + 5 });
    return is_project_directory(s, directory) ? slice_of(directory) : SLICE("");
}

static void wish_path(const struct study *s, const char *path, bool is_directory,
                      unsigned actions) {
    struct slice directory = directory_for(s, path, is_directory);
    if (directory.len && !draft_spares(directory, path, actions) &&
        !lifting(s, path, directory, actions))
        wish(s, (struct wish){ actions, .directory = directory,
                               .deep = is_directory || !slice_is(directory, s->workspace) });
    else if (lifting(s, path, SLICE(""), actions))
        omit(s, OMIT_CONDITIONAL);
    else
        wish(s, (struct wish){ actions, .field = "path", .item = slice_of(path) });
}

static void advise_file(const struct study *s, enum action action) {
    const char *path = input(s, "path");
    struct slice operation = field_of(&s->event->input, "operation", DW_ENTITY).entity.id;
    if (is_secret(s, path)) {
        omit(s, OMIT_SECRET);
        return;
    }
    /* A rename is also a read at one end and a write at the other. */
    unsigned also = action == ACTION_FS_MOVE ? lacking(s, path, READ | WRITE) : 0;
    wish_path(s, path, slice_is(operation, "enumerate") || slice_is(operation, "create_dir"),
              ACTION_BIT(action) | also);
}

static const char *endpoint(const struct study *s, const char *host, int64_t port) {
    return arena_format(s->arena, "%s && context.input.port == %" PRId64,
                        draft_equals(s->arena, "host", slice_of(host)), port);
}

static bool is_literal(const struct dw_node *node, void *text) {
    return node->op == DW_OP_LITERAL && node->value.kind == DW_STRING &&
           slice_is(node->value.string, text);
}

/* A host that is opaque has no requests, and one that a permit covers has the ones it should. */
static bool lacks_requests(const struct study *s, const char *host, uint16_t port) {
    const struct routing_config *routing = &s->config->gateway.routing;
    for (size_t i = 0; i < routing->passthrough_count; i++)
        if (destination_matches(&routing->passthrough[i], host, port, SLICE("/")))
            return false;
    for (size_t i = 0; i < s->rules->count; i++) {
        const struct dw_rule *rule = dw_policy_rule(s->rules->policy, i);
        if (!rule->forbids &&
            dw_rule_reaches(s->rules->policy, i,
                            BOX_ACTION(event_action_id(ACTION_HTTP_REQUEST))) &&
            dw_node_find(rule->condition, is_literal, (void *)host))
            return false;
    }
    for (const char *const *method = (const char *const[]){ "GET", "HEAD", NULL }; *method;
         method++) {
        const struct request r = { ACTION_HTTP_REQUEST,
                                   .http = { host, *method, "/", port, .intercepted = true } };
        struct event sample = event_of_request(s->arena, &r, s->config);
        if (is_ruled_on(s, &sample) ||
            overlaps_permit(s->rules, (struct breadth){ &sample, .any = any_url }))
            return false;
    }
    return true;
}

static void wish_host(const struct study *s, const char *host, uint16_t port) {
    const char *when = endpoint(s, host, port);
    wish(s, (struct wish){ ACTION_BIT(ACTION_NET_CONNECT), .when = when });
    if (lacks_requests(s, host, port))
        wish(s, (struct wish){
                    ACTION_BIT(ACTION_HTTP_REQUEST),
                    .when = arena_format(s->arena,
                                         "%s &&\n       [\"GET\", \"HEAD\"].contains(context.input."
                                         "method)",
                                         when),
                    .because = "A connection is of no use without requests. These only fetch." });
}

static void advise_connection(const struct study *s) {
    if (event_string(s->event, "ip").len) /* The name has been permitted, but not this address. */
        omit(s, OMIT_CONDITIONAL);
    else
        wish_host(s, input(s, "host"), (uint16_t)event_number(s->event, "port"));
}

static void advise_request(const struct study *s) {
    struct slice method = event_string(s->event, "method");
    if (overlaps_permit(s->rules, (struct breadth){ s->event, .any = any_body })) {
        omit(s, OMIT_CONDITIONAL);
        return;
    }
    wish(s, (struct wish){
                ACTION_BIT(ACTION_HTTP_REQUEST),
                .when = arena_format(s->arena, "%s &&\n       %s",
                                     endpoint(s, input(s, "host"), event_number(s->event, "port")),
                                     draft_equals(s->arena, "method", method)),
                .field = "path", .item = event_string(s->event, "path"),
                .spills = (slice_is(method, "GET") || slice_is(method, "HEAD")) &&
                          !would_lift(s, s->event, any_url) });
}

static void foresee_fetch(const struct study *s, struct slice url) {
    uint16_t usual = slice_skip(&url, SLICE("https://"))  ? 443
                     : slice_skip(&url, SLICE("http://")) ? 80
                                                          : 0,
             port;
    struct host host;
    url.len = strcspn(arena_str(s->arena, url), "/?#");
    if (!usual || !host_port_parse(url, &host, &port) || host.kind != HOST_NAME ||
        strcmp(host.text, "localhost") == 0)
        return;
    port = port ? port : usual;
    if (needs_rule(s, (struct request){ ACTION_NET_CONNECT, .net = { host.text, .port = port } }))
        wish_host(s, host.text, port);
}

static void foresee_build(const struct study *s, const char *directory) {
    if (!is_project_directory(s, directory) || strstr(directory, "/.git/"))
        return;
    const char *file = arena_format(s->arena, "%s/a", directory);
    unsigned actions = lacking(s, file, ALL_FILE_ACTIONS);
    wish(s, (struct wish){ actions & ~lifting(s, file, slice_of(directory), actions),
                           .directory = slice_of(directory), .deep = true,
                           .because = "A build reads and writes the directory that it runs in." });
}

static void foresee_launches(const struct study *s, enum action action, const char *const *names) {
    for (; *names; names++) {
        const char *path = arena_format(s->arena, "/usr/bin/%s", *names);
        const struct request r = { action, .launch = { *names, path, s->config->agent.workspace } };
        struct event sample = event_of_request(s->arena, &r, s->config);
        if (access(path, X_OK) == 0 && !is_ruled_on(s, &sample) &&
            !would_lift(s, &sample, any_launch))
            wish(s, (struct wish){ ACTION_BIT(action), .field = "program", .item = slice_of(*names),
                                   .because = "The agent is a build tool, which starts these." });
    }
}

/* The agent's own launch is no event, so it shelters nothing that it starts. */
static void foresee_building_agent(const struct study *s) {
    const struct process_config *agent = &s->config->agent;
    if (!is_among(path_name(agent->launch), build_tools))
        return;
    foresee_build(s, s->workspace);
    foresee_launches(s, ACTION_SHELL_SPAWN, toolchain);
    foresee_launches(s, ACTION_SHELL_EXEC, file_tools);
}

static void advise_launch(const struct study *s, enum action action) {
    const char *program = input(s, "program"), *path = input(s, "program_path");
    bool by_path = strchr(program, '/') && *path;
    if (by_path && is_secret(s, path)) {
        omit(s, OMIT_SECRET);
        return;
    }
    if (would_lift(s, s->event, any_place)) {
        omit(s, OMIT_CONDITIONAL);
        return;
    }
    const char *field = would_lift(s, s->event, any_launch) ? "command"
                        : by_path                           ? "program_path"
                                                            : "program";
    wish(s, (struct wish){ ACTION_BIT(action), .field = field,
                           .item = event_string(s->event, field) });
    if (path_within(path, "~") || path_within(path, s->workspace))
        wish_path(s, path, false, lacking(s, path, READ));
    if (is_among(program, build_tools))
        foresee_build(s, input(s, "cwd"));
    struct dw_value args = field_of(&s->event->input, "args", DW_SET);
    for (size_t i = 0; is_among(program, fetchers) && i < args.set.count; i++)
        if (args.set.items[i].kind == DW_STRING)
            foresee_fetch(s, args.set.items[i].string);
}

static void advise_call(const struct study *s) {
    const char *method = input(s, "method"), *field = mcp_item_field(method);
    const char *server = draft_equals(s->arena, "server", event_string(s->event, "server"));
    if (!field)
        wish(s, (struct wish){ ACTION_BIT(ACTION_MCP_CALL), .when = server, .field = "method",
                               .item = slice_of(method) });
    else if (draft_looks_secret(input(s, "uri")))
        omit(s, OMIT_SECRET);
    else
        wish(s, (struct wish){
                    ACTION_BIT(ACTION_MCP_CALL),
                    .when = arena_format(s->arena, "%s && context.input has %s", server, field),
                    .field = field, .item = event_string(s->event, field) });
}

static void advise(const struct study *s) {
    enum action action = 0;
    while ((size_t)action < ACTIONS && !slice_eq(event_action_id(action), s->event->action))
        action++;
    if (ACTION_BIT(action) & ALL_FILE_ACTIONS)
        advise_file(s, action);
    else if (action == ACTION_SHELL_EXEC || action == ACTION_SHELL_SPAWN)
        advise_launch(s, action);
    else if (action == ACTION_NET_CONNECT)
        advise_connection(s);
    else if (action == ACTION_HTTP_REQUEST)
        advise_request(s);
    else if (action == ACTION_MCP_CALL)
        advise_call(s);
}

enum journal_step advice_take(struct advice *out, struct retrial *r, struct err *e) {
    SCOPED(buf_free) struct buf workspace = { 0 };
    path_add_spelt(&workspace, r->config->agent.workspace, r->config->operator_home);
    struct moment m;
    struct rehearing h;
    const struct study s = {
        out, r->config, r->rules, &r->past.arena, &m.entry.event, buf_str(&workspace)
    };
    enum journal_step step;
    bool foreseen = false;
    while ((step = retrial_next(r, &m, &h, e)) == JOURNAL_RECORD) {
        if (h.now != RULING_DENY || !moment_is(&m, "cause", "no_match"))
            continue;
        if (!h.by_default)
            omit(&s, OMIT_FORBIDDEN);
        else if (is_ruled_on(&s, s.event))
            omit(&s, OMIT_CONDITIONAL);
        else
            advise(&s);
        if (out->draft.count && !foreseen)
            foresee_building_agent(&s);
        foreseen = out->draft.count;
    }
    return step;
}

void advice_free(struct advice *a) {
    draft_free(&a->draft);
}

/* What the operator is told at the start: everything that box.toml opens without a rule. */
#include "cli/run/box.h"

#include "base/path.h"
#include "base/text.h"

static const char *shown(struct arena *a, const char *text) {
    SCOPED(buf_free) struct buf inert = { 0 };
    text_add_inert(&inert, slice_of(text), 2048);
    return arena_str(a, buf_slice(&inert));
}

static const char *table_of(struct arena *a, const struct process_config *p) {
    return arena_format(a, "[%s]", p->table);
}

static void list_path(struct arena *a, const char *list, const char *path, const char *note) {
    say("  %-11s %s%s", list, shown(a, path), note);
}

static void list_paths(struct arena *a, const char *list, struct strings paths, const char *note) {
    for (size_t i = 0; i < paths.count; i++)
        list_path(a, list, paths.items[i], note);
}

static void disclose_lists(struct arena *a, const struct process_config *p) {
    say("%s runs %s with %s:", table_of(a, p), shown(a, p->program),
        p->tool ? "these paths and no others" : "no permit needed for these paths");
    for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++)
        list_path(a, grant_kind_name(g->kind), g->path,
                  g->kind == GRANT_DENY ? "  (always refused)" : "");
    list_path(a, "exec", p->program, "  (command, implicit)");
    list_paths(a, "exec", p->interpreters, "  (interpreter, implicit)");
    list_paths(a, "unwatched", p->unwatched, "  (no rule applies, and nothing is recorded)");
    list_paths(a, "sockets", p->sockets, "  (no rule sees what is sent there)");
    if (p->reach.count)
        say("%s also reaches, where the policy permits:", table_of(a, p));
    list_paths(a, "reach", p->reach, "");
}

/* The agent can steer a tool, so any table's writable grant may replace any table's program. */
static void warn_if_replaceable(struct arena *a, const struct config *c, const char *what,
                                const char *path) {
    for (size_t i = 0; i <= c->tool_count; i++) {
        const struct process_config *writer = i ? &c->tools[i - 1] : &c->agent;
        for (const struct grant *g = writer->grants; g < writer->grants + writer->grant_count; g++)
            if (grant_writes(g) && path_within(path, g->path)) {
                say("warning: %s %s lies inside the writable grant %s of %s, so the agent could "
                    "replace it",
                    what, shown(a, path), shown(a, g->path), table_of(a, writer));
                return;
            }
    }
    if (path_within(path, c->agent.workspace))
        say("warning: %s %s lies inside the workspace, so the agent could replace it unless the "
            "policy refuses",
            what, shown(a, path));
}

static void warn_of_command(struct arena *a, const struct config *c,
                            const struct process_config *p) {
    const char *table = table_of(a, p);
    warn_if_replaceable(a, c, arena_format(a, "%s command", table), p->program);
    for (size_t i = 0; i < p->interpreters.count; i++)
        warn_if_replaceable(a, c, arena_format(a, "%s interpreter", table),
                            p->interpreters.items[i]);
    for (size_t i = 0; i < p->links.count; i++)
        warn_if_replaceable(a, c, arena_format(a, "%s command's link", table), p->links.items[i]);
}

static void disclose_process(struct arena *a, const struct config *c,
                             const struct process_config *p) {
    const char *table = table_of(a, p);
    disclose_lists(a, p);
    say("%s HOME=%s PATH=%s", table, shown(a, p->home), shown(a, p->search_path));
    if (p->workspace)
        say("%s starts in %s", table, shown(a, p->workspace));
    for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++)
        if (g->store)
            say("%s: exposes %s (%s)", table, g->store, grant_kind_name(g->kind));
    if (p->direct_network)
        say("%s: has direct egress (contain_egress = false), so its traffic passes no gateway and "
            "no rule",
            table);
    if (p->is_server)
        say("%s: starts when the agent runs `%s` with %s; each call is decided, and a permitted "
            "one "
            "can steer the server to anything the server reaches",
            table, p->command.items[0],
            p->shares_program ? "the configured arguments" : "any arguments, which are ignored");
    else if (p->tool)
        say("%s: the agent cannot enter this tool, but it can steer the tool to anything the tool "
            "reaches",
            table);
    warn_of_command(a, c, p);
}

static void disclose_remote(const struct mcp_config *s) {
    for (const struct destination *d = s->destinations; d < s->destinations + s->destination_count;
         d++)
        say("[mcp.%s]: every request to %s%s is taken as MCP, whatever its port or path", s->name,
            d->subdomains ? "*." : "", d->host);
}

static void disclose_routing(const struct routing_config *r, bool judges_addresses) {
    for (size_t i = 0; i < r->passthrough_count; i++)
        say("[gateway] passthrough %s: only net:connect is decided, and no rule sees what is sent",
            r->passthrough[i].text);
    for (size_t i = 0; i < r->publish_count; i++)
        say("[gateway] publish 127.0.0.1:%u: any program on this machine can connect, and no rule "
            "sees what is sent",
            r->publish[i]);
    if (r->allow_link_local)
        say("[gateway] allow_link_local: the policy alone guards link-local and cloud metadata "
            "addresses");
    if (r->proxy)
        say("[gateway] upstream_proxy %s: %s", r->proxy,
            judges_addresses
                ? "a rule reads `ip`, so names are resolved here and the proxy is given addresses"
                : "it resolves names, so it must itself refuse those that lead to its loopback or "
                  "to a metadata address");
}

void box_disclose(const struct box *b) {
    SCOPED(arena_free) struct arena a = { 0 };
    const struct config *c = b->config;
    say("box %s %s · config %s", policy_box_id(b->policy),
        policy_box_is_new(b->policy) ? "created" : "resumed", shown(&a, c->file.source.name));
    say("starting workload");
    disclose_process(&a, c, &c->agent);
    for (size_t i = 0; i < c->tool_count; i++)
        disclose_process(&a, c, &c->tools[i]);
    for (size_t i = 0; i < c->gateway.server_count; i++)
        disclose_remote(&c->gateway.servers[i]);
    disclose_routing(&c->gateway.routing, policy_needs(b->policy) & NEEDS_ADDRESS);
    box_disclose_telemetry(c);
    say("runtime minimum, added to each sandbox: world-readable system files, harmless devices, "
        "its own processes in /proc and private scratch space");
    if (!c->policy)
        say("warning: no `policy` is named, so everything that is not granted is refused");
}

void box_disclose_isolation(const struct box *b, const struct sandbox *s) {
    if (sandbox_has_namespaces(s) || (b->quiet && !s->lacks_namespaces))
        return;
    if (s->lacks_namespaces)
        say("warning: namespaces cannot be used here (%s), so the box runs on Landlock and seccomp "
            "alone; `box doctor` has the remedy",
            s->why_not.msg);
    say("isolation = \"landlock\": " WEAKER_WITHOUT_NAMESPACES);
}

#include "cli/run/box.h"

#include "base/path.h"
#include "base/text.h"

static const char *shown(struct arena *a, const char *text) {
    SCOPED(buf_free) struct buf inert = { 0 };
    text_add_inert(&inert, slice_of(text), 2048);
    return arena_str(a, buf_slice(&inert));
}

static void disclose_stores(struct arena *a, const struct config *c, const struct grant *g) {
    for (const char *const *store = credential_stores; *store; store++)
        if (g->kind != GRANT_DENY &&
            path_within(g->path, arena_format(a, "%s/%s", c->operator_home, *store)))
            say("[agent] exposes ~/%s (%s)", *store, grant_kind_name(g->kind));
}

void box_disclose(const struct box *b) {
    SCOPED(arena_free) struct arena a = { 0 };
    const struct config *c = b->config;
    const struct process_config *agent = &c->agent;
    say("box %s %s · config %s", policy_box_id(b->policy),
        policy_box_is_new(b->policy) ? "created" : "resumed", shown(&a, c->file.source.name));
    say("[agent] runs %s in %s", shown(&a, agent->program), shown(&a, agent->workspace));
    for (size_t i = 0; i < agent->grant_count; i++) {
        const struct grant *g = &agent->grants[i];
        say("[agent.filesystem] %-10s %s", grant_kind_name(g->kind), shown(&a, g->path));
        disclose_stores(&a, c, g);
    }
    if (!c->policy)
        say("warning: no `policy` is named, so everything that is not granted is refused");
}

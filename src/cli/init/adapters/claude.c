/* Claude Code. */
#include "base/path.h"
#include "cli/init/harness.h"
#include "cli/init/models.h"
#include "cli/init/settings.h"

/* In the order in which it prefers them. */
static const struct provider keys[] = {
    { .variable = "ANTHROPIC_AUTH_TOKEN" },
    { .variable = "ANTHROPIC_API_KEY", .header = "x-api-key" },
    { .variable = "CLAUDE_CODE_OAUTH_TOKEN" },
};

/* ~/.claude.json names programs to start, may hold a key, and must be writable. With
 * CLAUDE_CONFIG_DIR set, it is looked for in that directory, where no run outside a box looks. */
static void separate_state(struct plan *p, const char *dir) {
    const char *state = plan_path(p, dir, ".claude.json");
    if (operator_variable("CLAUDE_CONFIG_DIR"))
        plan_note(p, "the agent can change %s, which names MCP servers that run outside the box",
                  plan_spelt(p, state));
    plan_set(p, "CLAUDE_CONFIG_DIR", dir);
    plan_seed(p, state, "{\"hasCompletedOnboarding\": true}\n");
    plan_forbid(p, &p->logins, p->home, ".claude.json");
    plan_forbid(p, &p->logins, dir, "backups/"); /* Of that file. */
    plan_permit(p, &p->state, plan_directory(p, "XDG_CACHE_HOME", ".cache"), "claude-cli-nodejs/");
}

/* A directory above may be a stranger's repository, whose link must open nothing else. */
static void permit_instructions_above(struct plan *p) {
    for (const char *dir = file_parent(&p->arena, p->project); path_within(dir, p->home);
         dir = file_parent(&p->arena, dir)) {
        const char *real = plan_real(p, plan_path(p, dir, "CLAUDE.md"));
        if (plan_exists(p, dir, real) && path_within(real, dir) &&
            slice_ends(slice_of(real), SLICE(".md")))
            plan_permit(p, &p->tools, dir, real);
    }
}

bool adapt_claude(struct plan *p, const char *dir, struct err *e) {
    plan_set(p, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    plan_set(p, "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1");
    plan_pass_on(p, "ANTHROPIC_MODEL");
    separate_state(p, dir);
    permit_instructions_above(p);
    if (operator_variable("CLAUDE_CODE_USE_BEDROCK") || operator_variable("CLAUDE_CODE_USE_VERTEX"))
        plan_note(p,
                  "Bedrock and Vertex AI are not set up; add their variables, [egress] table and "
                  "hosts yourself");

    /* The `env` of its settings wins over its environment. */
    const char *file = plan_path(p, dir, "settings.json");
    SCOPED(drop_settings) json_t *settings = settings_read_json(p, file);
    const json_t *env = json_object_get(settings, "env");
    const struct provider *anthropic = provider_named("anthropic");
    struct provider chosen = { .url = anthropic->url };
    bool stored = false;
    for (size_t i = COUNT(keys); i-- > 0;) {
        stored |= settings_string(p, env, keys[i].variable) != NULL;
        if (operator_variable(keys[i].variable))
            chosen =
                (struct provider){ NULL, keys[i].variable, chosen.url, .header = keys[i].header };
    }
    if (stored) {
        chosen.variable = NULL;
        models_note_stored_key(p, file);
    }
    const char *url = settings_string(p, env, "ANTHROPIC_BASE_URL"), *more = "";
    if (url) {
        chosen.url = url;
        const char *inside = models_add(p, chosen);
        if (!inside)
            return err_set(e, "ANTHROPIC_BASE_URL in %s is not a plain URL", file);
        more = arena_format(&p->arena, ", \"env\": {\"ANTHROPIC_BASE_URL\": %s}",
                            harness_quoted(p, inside));
    } else if (!models_add_sole(p, chosen, "ANTHROPIC_BASE_URL", e)) {
        return false;
    }
    ARGUMENTS(p, "--settings",
              arena_format(&p->arena, "{\"sandbox\": {\"enabled\": false}%s}", more),
              "--append-system-prompt", harness_instructions);
    bool signs_in = !chosen.variable && !stored;
    if (signs_in)
        endpoints_add_urls(p, &p->models, anthropic->login_urls);
    struct provider example = *anthropic;
    example.url = p->models.items[0].url;
    models_settle_login(p, plan_path(p, dir, ".credentials.json"), signs_in, example);
    return true;
}

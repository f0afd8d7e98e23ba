/* opencode. It has no sandbox of its own. */
#include "cli/init/adapters/multiple.h"
#include "cli/init/harness.h"

#define ZEN_URL "https://opencode.ai/zen" /* Its own service, some of whose models need no key. */

static const char *variable_in(struct plan *p, const char *key) {
    struct slice rest = slice_of(key ? key : ""), name;
    return slice_skip(&rest, SLICE("{env:")) && slice_cut(&rest, '}', &name) && !rest.len
               ? arena_str(&p->arena, name)
               : NULL;
}

static const char *header_for(const char *package) {
    if (package && strcmp(package, "@ai-sdk/anthropic") == 0)
        return provider_named("anthropic")->header;
    return package && strcmp(package, "@ai-sdk/google") == 0 ? provider_named("google")->header
                                                             : NULL;
}

static void read_providers(struct plan *p, struct roster *roster, const char *file) {
    SCOPED(drop_settings) json_t *config = settings_read_json(p, file);
    const char *id;
    json_t *entry;
    if (config)
        plan_permit(p, &p->tools, p->home, file);
    json_object_foreach(json_object_get(config, "provider"), id, entry) {
        const json_t *options = json_object_get(entry, "options");
        const char *key = settings_string(p, options, "apiKey");
        struct provider provider = {
            .id = arena_str(&p->arena, slice_of(id)),
            .variable = variable_in(p, key),
            .url = settings_string(p, options, "baseURL"),
            .header = header_for(settings_string(p, entry, "npm")),
        };
        roster_add(p, roster, provider, key && !provider.variable, file);
    }
}

static const char *own_directory(struct plan *p, const char *variable, const char *fallback) {
    return plan_path(p, plan_directory(p, variable, fallback), "opencode");
}

bool adapt_opencode(struct plan *p, const char *dir, struct err *e) {
    (void)dir, (void)e;
    const char *config = own_directory(p, "XDG_CONFIG_HOME", ".config");
    const char *data = own_directory(p, "XDG_DATA_HOME", ".local/share");
    plan_permit_tree(p, &p->tools, config);
    plan_forbid_tree(p, &p->settings, config);
    plan_permit_tree(p, &p->state, data);
    plan_permit_tree(p, &p->state, own_directory(p, "XDG_STATE_HOME", ".local/state"));
    const char *cache = own_directory(p, "XDG_CACHE_HOME", ".cache");
    plan_permit_tree(p, &p->state, cache);
    plan_forbid(p, &p->settings, cache, "bin/");
    plan_forbid(p, &p->settings, cache, "packages/");
    plan_forbid(p, &p->logins, data, "mcp-auth.json");
    plan_seed(p, plan_path(p, config, ".gitignore"),
              "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n");

    const char *instructions = plan_support(p, "instructions.md", harness_instructions);
    plan_set(p, "OPENCODE_CONFIG_CONTENT",
             arena_format(&p->arena, "{\"instructions\": [%s]}", harness_quoted(p, instructions)));
    plan_set(p, "OPENCODE_DISABLE_AUTOUPDATE", "1");
    plan_set(p, "OPENCODE_DISABLE_MODELS_FETCH", "1");
    plan_set(p, "OPENCODE_DISABLE_CLAUDE_CODE", "1"); /* It would read ~/.claude. */

    struct roster roster = roster_begin(p, plan_path(p, data, "auth.json"));
    read_providers(p, &roster, plan_path(p, config, "opencode.json"));
    read_providers(p, &roster, plan_path(p, config, "opencode.jsonc"));
    if (json_object_get(roster.logins, "opencode") || operator_variable("OPENCODE_API_KEY"))
        roster_add(p, &roster, (struct provider){ "opencode", "OPENCODE_API_KEY", .url = ZEN_URL },
                   false, NULL);
    roster_end(p, &roster);
    if (!p->models.count)
        models_add(p, (struct provider){ .url = ZEN_URL });
    return true;
}

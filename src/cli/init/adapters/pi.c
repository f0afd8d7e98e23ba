/* pi. It has no sandbox of its own. */
#include "cli/init/adapters/multiple.h"
#include "cli/init/harness.h"

/* pi takes `apiKey` for a variable if there is one of that name, and otherwise for the key. */
static bool names_variable(const char *key) {
    return operator_variable(key) ||
           (strchr(key, '_') && !key[strspn(key, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")]);
}

static const char *header_for(const char *api) {
    if (api && strcmp(api, "anthropic-messages") == 0)
        return provider_named("anthropic")->header;
    return api && strcmp(api, "google-generative-ai") == 0 ? provider_named("google")->header
                                                           : NULL;
}

bool adapt_pi(struct plan *p, const char *dir, struct err *e) {
    (void)e;
    ARGUMENTS(p, "--append-system-prompt", harness_instructions);
    plan_set(p, "PI_OFFLINE", "1"); /* No update checks; the model is still reached. */
    if (plan_exists(p, p->home, ".agents/skills"))
        plan_permit(p, &p->tools, p->home, ".agents/skills/");

    const char *file = plan_path(p, dir, "models.json"), *id;
    SCOPED(drop_settings) json_t *models = settings_read_json(p, file);
    struct roster roster = roster_begin(p, plan_path(p, dir, "auth.json"));
    json_t *entry;
    json_object_foreach(json_object_get(models, "providers"), id, entry) {
        const char *key = settings_string(p, entry, "apiKey");
        struct provider provider = {
            .id = arena_str(&p->arena, slice_of(id)),
            .variable = key && names_variable(key) ? key : NULL,
            .url = settings_string(p, entry, "baseUrl"),
            .header = header_for(settings_string(p, entry, "api")),
        };
        roster_add(p, &roster, provider, key && !provider.variable, file);
    }
    roster_end(p, &roster);
    return true;
}

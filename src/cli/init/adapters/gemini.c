/* Gemini CLI. */
#include "cli/init/harness.h"
#include "cli/init/models.h"
#include "cli/init/settings.h"

bool adapt_gemini(struct plan *p, const char *dir, struct err *e) {
    /* No option adds to its instructions, but it reads GEMINI.md in an included directory. */
    const char *instructions = plan_support(p, "gemini/GEMINI.md", harness_instructions);
    ARGUMENTS(p, arena_format(&p->arena, "--include-directories=%s",
                              file_parent(&p->arena, instructions)));
    plan_set(p, "GEMINI_SANDBOX", "false");
    plan_set(p, "GEMINI_CLI_TRUST_WORKSPACE", "true"); /* It could not save the answer. */
    plan_forbid(p, &p->logins, dir, "mcp-oauth-tokens.json");
    plan_pass_on(p, "GEMINI_MODEL");
    plan_pass_on(p, "GOOGLE_CLOUD_PROJECT");

    SCOPED(drop_settings)
    json_t *settings = settings_read_json(p, plan_path(p, dir, "settings.json"));
    const char *method = settings_string(
        p, json_object_get(json_object_get(settings, "security"), "auth"), "selectedType");
    if (method && strcmp(method, "vertex-ai") == 0)
        plan_note(p,
                  "Vertex AI is not set up; add its variables, [egress] table and hosts yourself");
    struct provider google = *provider_named("google"), chosen = google;
    bool signs_in =
        method ? strcmp(method, "oauth-personal") == 0 : !operator_variable(google.variable);
    if (signs_in)
        chosen.variable = NULL;
    if (!models_add_sole(p, chosen, "GOOGLE_GEMINI_BASE_URL", e))
        return false;
    if (signs_in)
        endpoints_add_urls(p, &p->models, google.login_urls);
    else
        plan_forbid(p, &p->logins, dir, "gemini-credentials.json");
    plan_set(p, "GEMINI_CLI_AUTH_OVERRIDE", signs_in ? "oauth-personal" : "gemini-api-key");
    google.url = p->models.items[0].url;
    models_settle_login(p, plan_path(p, dir, "oauth_creds.json"), signs_in, google);
    return true;
}

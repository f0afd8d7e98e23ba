/* Codex. Each `-c` overrides one key of its config.toml, for the run in the box alone. */
#include "cli/init/harness.h"
#include "cli/init/models.h"
#include "config/toml/toml.h"

static const char *string_at(const struct toml_value *table, const char *key) {
    const struct toml_value *value = toml_get(table, key);
    return value && value->type == TOML_STRING && value->text.len ? value->text.ptr : NULL;
}

/* The chosen profile wins over the top level. */
static const char *setting(const struct toml_value *root, const char *key) {
    const char *profile = string_at(root, "profile");
    const char *own =
        profile ? string_at(toml_get(toml_get(root, "profiles"), profile), key) : NULL;
    return own ? own : string_at(root, key);
}

static void override(struct plan *p, const char *key, const char *value) {
    ARGUMENTS(p, "-c", arena_format(&p->arena, "%s=%s", key, value));
}

static bool use_custom(struct plan *p, const char *dir, const char *id,
                       const struct toml_value *table, struct err *e) {
    const char *file = plan_path(p, dir, "config.toml"), *given = string_at(table, "base_url");
    const struct toml_value *wants_login = toml_get(table, "requires_openai_auth");
    struct provider openai = *provider_named("openai");
    struct provider custom = { .variable = string_at(table, "env_key"),
                               .url = given ? given : openai.url };
    const char *url = models_add(p, custom);
    if (!url)
        return err_set(e, "the base_url of `%s` in %s is not a plain URL", id, file);
    if (strcmp(url, custom.url) != 0)
        override(p, arena_format(&p->arena, "model_providers.%s.base_url", id),
                 harness_quoted(p, url));
    if (string_at(table, "experimental_bearer_token"))
        models_note_stored_key(p, file);
    bool signs_in =
        !custom.variable && wants_login && wants_login->type == TOML_BOOL && wants_login->boolean;
    if (signs_in)
        endpoints_add_urls(p, &p->models, openai.login_urls);
    openai.url = url;
    models_settle_login(p, plan_path(p, dir, "auth.json"), signs_in, openai);
    return true;
}

/* Its built-in provider wants the key stored in a file, so the box defines one that does not. */
static bool use_openai(struct plan *p, const char *dir, const char *configured, struct err *e) {
    struct provider openai = *provider_named("openai"), chosen = openai;
    const char *given = configured ? configured : operator_variable("OPENAI_BASE_URL");
    chosen.url = given ? given : openai.url;
    chosen.variable = operator_variable("CODEX_API_KEY")   ? "CODEX_API_KEY"
                      : operator_variable(openai.variable) ? openai.variable
                                                           : NULL;
    const char *url = models_add(p, chosen);
    if (!url)
        return err_set(e, "%s is not a plain URL; set it to https://HOST[:PORT][/PATH]",
                       configured ? "Codex's openai_base_url" : "OPENAI_BASE_URL");
    if (chosen.variable) {
        override(p, "model_provider", "\"box\"");
        override(p, "model_providers.box",
                 arena_format(&p->arena, "{name=\"OpenAI\", base_url=%s, env_key=\"%s\"}",
                              harness_quoted(p, url), chosen.variable));
    } else {
        endpoints_add_urls(p, &p->models, openai.login_urls);
        if (given)
            override(p, "openai_base_url", harness_quoted(p, url));
    }
    openai.url = url;
    models_settle_login(p, plan_path(p, dir, "auth.json"), !chosen.variable, openai);
    return true;
}

bool adapt_codex(struct plan *p, const char *dir, struct err *e) {
    const char *file = plan_path(p, dir, "config.toml"), *text = plan_read(p, file);
    struct source source = { file, slice_of(text ? text : "") };
    struct toml_error error;
    const struct toml_value *root = toml_parse(&p->arena, &source, &error);
    if (!root)
        return err_set(e, "cannot read %s: %s", file, error.why.msg);

    const char *own = setting(root, "developer_instructions");
    override(p, "sandbox_mode", "\"danger-full-access\"");
    override(p, "developer_instructions",
             harness_quoted(p, arena_format(&p->arena, "%s%s%s", own ? own : "", own ? "\n\n" : "",
                                            harness_instructions)));
    /* It would ask, and then fail to save the answer. */
    override(
        p, "projects",
        arena_format(&p->arena, "{%s={trust_level=\"trusted\"}}", harness_quoted(p, p->project)));
    override(p, "allow_login_shell", "false"); /* /etc/profile would replace the PATH. */
    /* Those of a run outside the box hold the operator's variables, and so the key. */
    override(p, "features.shell_snapshot", "false");
    plan_forbid(p, &p->logins, dir, "shell_snapshots/");
    plan_forbid(p, &p->logins, dir, ".credentials.json"); /* For MCP servers. */
    override(p, "check_for_update_on_startup", "false");
    override(p, "analytics.enabled", "false");
    override(p, "features.plugins", "false");
    if (plan_exists(p, p->home, ".agents/skills"))
        plan_permit(p, &p->tools, p->home, ".agents/skills/");

    const char *id = setting(root, "model_provider");
    const struct toml_value *table = id ? toml_get(toml_get(root, "model_providers"), id) : NULL;
    if (table)
        return use_custom(p, dir, id, table, e);
    if (id && strcmp(id, "openai") != 0)
        plan_note(p, "Codex's provider `%s` is not set up; define it with a base_url in %s", id,
                  plan_spelt(p, file));
    return use_openai(p, dir, setting(root, "openai_base_url"), e);
}

#include "cli/init/models.h"

#include "cli/init/harness.h"

#define URLS(...) ((const char *const[]){ __VA_ARGS__, NULL })

const struct provider providers[] = {
    { "anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com", "x-api-key",
      URLS("https://platform.claude.com/v1/oauth", "https://console.anthropic.com/v1/oauth") },
    { "openai", "OPENAI_API_KEY", "https://api.openai.com/v1", NULL,
      URLS("https://chatgpt.com/backend-api", "https://auth.openai.com") },
    { "openai-codex", NULL, "https://chatgpt.com/backend-api", NULL,
      URLS("https://auth.openai.com") },
    { "google", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com", "x-goog-api-key",
      URLS("https://cloudcode-pa.googleapis.com", "https://oauth2.googleapis.com",
           "https://www.googleapis.com/oauth2") },
    { "github-copilot", NULL, "https://api.githubcopilot.com", NULL,
      URLS("https://api.individual.githubcopilot.com", "https://api.business.githubcopilot.com",
           "https://api.enterprise.githubcopilot.com", "https://api.github.com/copilot_internal") },
    { "openrouter", "OPENROUTER_API_KEY", .url = "https://openrouter.ai/api" },
    { "deepseek", "DEEPSEEK_API_KEY", .url = "https://api.deepseek.com" },
    { "mistral", "MISTRAL_API_KEY", .url = "https://api.mistral.ai" },
    { "groq", "GROQ_API_KEY", .url = "https://api.groq.com" },
    { "cerebras", "CEREBRAS_API_KEY", .url = "https://api.cerebras.ai" },
    { "xai", "XAI_API_KEY", .url = "https://api.x.ai" },
    { 0 },
};

const struct provider *provider_named(const char *id) {
    for (const struct provider *found = providers; found->id; found++)
        if (strcmp(found->id, id) == 0)
            return found;
    return NULL;
}

static bool key_for(struct plan *p, struct provider provider, const struct endpoint *e,
                    struct model_key *out) {
    const char *host = strchr(e->host, ':') ? arena_format(&p->arena, "[%s]", e->host) : e->host;
    const char *port = e->port == 443 ? "" : arena_format(&p->arena, ":%u", e->port);
    const char *text = arena_format(&p->arena, "%s%s%s", host, port, e->path);
    struct err ignored;
    *out = (struct model_key){ .variable = provider.variable, .header = provider.header };
    return destination_parse(&p->arena, slice_of(text), &out->destination, &ignored);
}

static void bind_key(struct plan *p, struct provider provider, const struct endpoint *e) {
    struct model_key key;
    if (!key_for(p, provider, e, &key))
        return;
    for (const struct model_key *old = p->keys; old < p->keys + p->key_count; old++)
        if (destination_overlaps(&old->destination, &key.destination)) {
            if (strcmp(old->variable, key.variable) != 0)
                plan_note(p, "%s is not bound, because %s already goes to %s", key.variable,
                          old->variable, e->host);
            return;
        }
    *ARENA_PUSH(&p->arena, p->keys, p->key_count) = key;
    if (!operator_variable(key.variable))
        plan_note(p, "%s is not set; export your key in it before `box run`", key.variable);
}

/* A local server seldom checks the key, but a harness wants one all the same. */
static void withhold_key(struct plan *p, const char *variable, const struct endpoint *e) {
    *ARENA_PUSH(&p->arena, p->withheld.items, p->withheld.count) = variable;
    plan_note(p, "%s is not bound, because %s does not use HTTPS; the harness gets a made-up key",
              variable, e->url);
}

const char *models_add(struct plan *p, struct provider provider) {
    struct endpoint e;
    if (!endpoint_parse(p, provider.url, &e))
        return NULL;
    endpoints_add(p, &p->models, e);
    if (provider.variable && e.is_tls)
        bind_key(p, provider, &e);
    else if (provider.variable)
        withhold_key(p, provider.variable, &e);
    return e.url;
}

bool models_add_sole(struct plan *p, struct provider provider, const char *url_variable,
                     struct err *e) {
    const char *given = operator_variable(url_variable);
    if (given)
        provider.url = given;
    const char *url = models_add(p, provider);
    if (!url) /* It is not quoted, because it may hold a password. */
        return err_set(e, "%s is not a plain URL; set it to https://HOST[:PORT][/PATH]",
                       url_variable);
    if (given)
        plan_set(p, url_variable, url);
    return true;
}

void models_settle_login(struct plan *p, const char *file, bool used, struct provider example) {
    const char *spelt = plan_spelt(p, file), *title = p->harness->title;
    bool exists = plan_exists(p, p->home, file);
    struct endpoint e;
    if (!used) {
        plan_forbid(p, &p->logins, p->home, file);
        if (exists)
            plan_note(p, "your %s login, %s, is not used and stays out of reach", title, spelt);
        return;
    }

    if (!endpoint_parse(p, example.url, &e) || !key_for(p, example, &e, &p->example_key))
        p->example_key.variable = NULL;
    if (exists) {
        p->login = file;
        plan_note(p,
                  "your %s subscription login or stored key, %s, will be visible to the agent; to "
                  "keep it out, export %s and run `box init --force %s`",
                  title, spelt, example.variable, p->harness->name);
    } else {
        plan_note(p,
                  "no key or login was found; export %s and run `box init --force %s`, or sign in "
                  "to %s, whose login will then be visible to the agent",
                  example.variable, p->harness->name, title);
    }
}

void models_note_stored_key(struct plan *p, const char *file) {
    plan_note(p,
              "a key written in %s will be visible to the agent; keep it in a variable instead, "
              "and run `box init --force %s`",
              plan_spelt(p, file), p->harness->name);
}

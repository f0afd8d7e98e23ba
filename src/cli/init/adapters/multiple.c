#include "cli/init/adapters/multiple.h"

struct roster roster_begin(struct plan *p, const char *login_file) {
    return (struct roster){ .login_file = login_file, .logins = settings_read_json(p, login_file) };
}

static void add_usable(struct plan *p, struct provider provider, const char *file) {
    const char *url = models_add(p, provider);
    if (!url)
        plan_note(p, "the provider `%s` is not set up, because its URL is not a plain one",
                  provider.id);
    else if (file && strcmp(url, provider.url) != 0)
        plan_note(p, "localhost in the box is the box's own; for `%s`, %s must say %s", provider.id,
                  plan_spelt(p, file), url);
}

void roster_add(struct plan *p, struct roster *r, struct provider provider, bool has_stored_key,
                const char *file) {
    const struct provider *usual = provider_named(provider.id);
    if (usual) {
        provider.url = provider.url ? provider.url : usual->url;
        provider.header = provider.header ? provider.header : usual->header;
        provider.variable = provider.variable ? provider.variable : usual->variable;
    }
    if (!provider.url)
        return;
    plan_push(p, &r->known, provider.id);
    if (has_stored_key)
        models_note_stored_key(p, file);
    if (has_stored_key || json_object_get(r->logins, provider.id))
        provider.variable = NULL;
    if (!provider.variable || operator_variable(provider.variable))
        add_usable(p, provider, file);
    else if (!r->wanting.id)
        r->wanting = provider;
}

static bool is_known(const struct roster *r, const char *id) {
    for (size_t i = 0; i < r->known.count; i++)
        if (strcmp(r->known.items[i], id) == 0)
            return true;
    return false;
}

void roster_end(struct plan *p, struct roster *r) {
    for (const struct provider *usual = providers; usual->id; usual++) {
        struct provider provider = *usual;
        const json_t *login = json_object_get(r->logins, usual->id);
        const char *type = settings_string(p, login, "type");
        if (type && strcmp(type, "oauth") == 0 && usual->login_urls)
            endpoints_add_urls(p, &p->models, usual->login_urls);
        if (login)
            provider.variable = NULL;
        if (!is_known(r, usual->id) &&
            (login || (provider.variable && operator_variable(provider.variable))))
            add_usable(p, provider, NULL);
    }
    const char *id;
    json_t *login;
    json_object_foreach(r->logins, id, login) if (!provider_named(id) && !is_known(r, id))
        plan_note(p, "the provider `%s` is not set up; permit its host in policy.dw", id);

    /* A binding whose variable is unset stops `box run`, so it is made only as a last resort. */
    if (r->wanting.id && !p->models.count)
        add_usable(p, r->wanting, NULL);
    else if (r->wanting.id)
        plan_note(p, "the provider `%s` is not set up, because %s is not set", r->wanting.id,
                  r->wanting.variable);

    if (json_object_size(r->logins) || (!p->models.count && !r->logins))
        models_settle_login(p, r->login_file, true, *provider_named("anthropic"));
    else
        plan_forbid(p, &p->logins, p->home, r->login_file);
    json_decref(r->logins);
}

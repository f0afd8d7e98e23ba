/* Package managers: their caches and registries, and the files in which they keep tokens. */
#include "cli/init/settings.h"

static const char *const caches[] = {
    ".npm/", ".yarn/berry/", ".bun/install/cache/", ".m2/repository/", ".gradle/caches/",
};

/* Not all of ~/.cache: some programs keep tokens there. */
static const char *const xdg_caches[] = { "pip/",  "uv/",   "pypoetry/", "go-build/", "yarn/",
                                          "pnpm/", "node/", "node-gyp/", "deno/",     "ccache/" };

static const char *const token_files[] = {
    ".npmrc",           ".yarnrc.yml",      ".pypirc",
    ".gem/credentials", ".m2/settings.xml", ".gradle/gradle.properties",
};

static const char *const registries[] = {
    "https://registry.npmjs.org",
    "https://registry.yarnpkg.com",
    "https://pypi.org",
    "https://files.pythonhosted.org",
    "https://index.crates.io",
    "https://static.crates.io",
    "https://proxy.golang.org",
    "https://sum.golang.org",
    "https://rubygems.org",
    "https://index.rubygems.org",
    "https://repo.maven.apache.org",
    "https://repo1.maven.org",
    NULL,
};

/* A mirror's packages need not lie below its index, so the whole host is opened for reading. */
static const char *open_mirror(struct plan *p, const char *setting, const char *url) {
    struct endpoint e;
    if (!endpoint_parse(p, url, &e)) {
        plan_note(p, "the box does not get your %s, which is not a plain URL", setting);
        return NULL;
    }
    e.path = "";
    endpoints_add(p, &p->registries, e);
    return e.url;
}

static void add_mirror(struct plan *p, const char *variable, const char *configured) {
    const char *given = operator_variable(variable), *url = given ? given : configured;
    if (url && (url = open_mirror(p, variable, url)))
        plan_set(p, variable, url);
}

/* Without these, a private package would be sought in the public registry, where anyone may have
 * taken its name. */
static const char *scopes_of(struct plan *p, struct settings rc) {
    SCOPED(buf_free) struct buf text = { 0 };
    for (size_t i = 0; i < rc.count; i++) {
        const char *key = rc.items[i].key, *url;
        if (key[0] == '@' && slice_ends(slice_of(key), SLICE(":registry")) &&
            (url = open_mirror(p, key, rc.items[i].value)))
            buf_printf(&text, "%s=%s\n", key, url);
    }
    return arena_str(&p->arena, buf_slice(&text));
}

/* The settings may hold tokens, so the box gets only the registries that they name. */
static void survey_npm(struct plan *p) {
    struct settings rc = settings_read_ini(p, plan_path(p, p->home, ".npmrc"), "=");
    const char *upper = operator_variable("NPM_CONFIG_REGISTRY");
    add_mirror(p, "npm_config_registry", upper ? upper : settings_last(rc, "", "registry"));
    const char *scopes = scopes_of(p, rc);
    plan_set(p, "npm_config_userconfig", *scopes ? plan_support(p, "npmrc", scopes) : "/dev/null");
}

static const char *pip_index_in(struct plan *p, const char *file, const char *section) {
    struct settings all = settings_read_ini(p, file, "=:");
    const char *index = settings_last(all, section, "index-url");
    return index ? index : settings_last(all, section, "index_url");
}

static void survey_pip(struct plan *p) {
    const char *const files[] = {
        "/etc/pip.conf",
        plan_path(p, p->home, ".pip/pip.conf"),
        plan_path(p, plan_directory(p, "XDG_CONFIG_HOME", ".config"), "pip/pip.conf"),
    };
    const char *index = NULL;
    for (size_t i = COUNT(files); !index && i-- > 0;)
        index = pip_index_in(p, files[i], "install");
    for (size_t i = COUNT(files); !index && i-- > 0;)
        index = pip_index_in(p, files[i], "global");
    if (plan_exists(p, p->home, files[1]) || plan_exists(p, p->home, files[2]))
        plan_set(p, "PIP_CONFIG_FILE", "/dev/null");
    add_mirror(p, "PIP_INDEX_URL", index);
}

static void survey_go(struct plan *p) {
    const char *proxies = operator_variable("GOPROXY");
    struct endpoint e;
    if (proxies &&
        endpoint_parse(p, arena_str(&p->arena, (struct slice){ proxies, strcspn(proxies, ",|") }),
                       &e)) {
        plan_set(p, "GOPROXY", e.url);
        endpoints_add(p, &p->registries, e);
    }
    plan_permit(p, &p->caches, plan_directory(p, "GOPATH", "go"), "pkg/");
    plan_permit(p, &p->caches, plan_directory(p, "XDG_CONFIG_HOME", ".config"), "go/telemetry/");
}

static void survey_cargo(struct plan *p) {
    static const char *const shared[] = { "registry/", "git/", ".package-cache*",
                                          ".global-cache*" };
    const char *dir = plan_directory(p, "CARGO_HOME", ".cargo");
    for (size_t i = 0; i < COUNT(shared); i++)
        plan_permit(p, &p->caches, dir, shared[i]);
    plan_permit(p, &p->tools, dir, "config.toml");
    plan_forbid(p, &p->logins, dir, "credentials*");
}

void survey_packages(struct plan *p) {
    const char *cache = plan_directory(p, "XDG_CACHE_HOME", ".cache");
    for (size_t i = 0; i < COUNT(caches); i++)
        plan_permit(p, &p->caches, p->home, caches[i]);
    for (size_t i = 0; i < COUNT(xdg_caches); i++)
        plan_permit(p, &p->caches, cache, xdg_caches[i]);
    plan_permit(p, &p->caches, plan_directory(p, "XDG_DATA_HOME", ".local/share"), "pnpm/store/");
    for (size_t i = 0; i < COUNT(token_files); i++)
        plan_forbid(p, &p->logins, p->home, token_files[i]);
    endpoints_add_urls(p, &p->registries, registries);
    survey_npm(p);
    survey_pip(p);
    survey_go(p);
    survey_cargo(p);
}

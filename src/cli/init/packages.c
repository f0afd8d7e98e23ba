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
static void add_mirror(struct plan *p, const char *variable, const char *configured) {
    const char *given = operator_variable(variable), *url = given ? given : configured;
    struct endpoint e;
    if (!url)
        return;
    if (!endpoint_parse(p, url, &e)) {
        plan_note(p, "the box does not get your %s, which is not a plain URL", variable);
        return;
    }
    plan_set(p, variable, e.url);
    e.path = "";
    endpoints_add(p, &p->registries, e);
}

/* The settings may hold tokens, so the box gets only the registry that they name. */
static void survey_npm(struct plan *p) {
    struct settings rc = settings_read_ini(p, plan_path(p, p->home, ".npmrc"));
    const char *upper = operator_variable("NPM_CONFIG_REGISTRY");
    add_mirror(p, "npm_config_registry", upper ? upper : settings_last(rc, "", "registry"));
    plan_set(p, "npm_config_userconfig", "/dev/null");
}

static void survey_pip(struct plan *p) {
    const char *const files[] = {
        plan_path(p, p->home, ".pip/pip.conf"),
        plan_path(p, plan_directory(p, "XDG_CONFIG_HOME", ".config"), "pip/pip.conf"),
    };
    const char *index = settings_last(settings_read_ini(p, "/etc/pip.conf"), "global", "index-url");
    for (size_t i = 0; i < COUNT(files); i++) {
        const char *named = settings_last(settings_read_ini(p, files[i]), "global", "index-url");
        index = named ? named : index;
        if (plan_exists(p, p->home, files[i]))
            plan_set(p, "PIP_CONFIG_FILE", "/dev/null");
    }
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

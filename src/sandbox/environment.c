#include "sandbox/environment.h"

#include "config/capture.h"
#include "sandbox/site.h"

static const char *const proxy_names[] = { "HTTP_PROXY", "HTTPS_PROXY", "http_proxy",
                                           "https_proxy" };

static const char *const ca_names[] = {
    "SSL_CERT_FILE",      "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "AWS_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",      "CURL_CA_BUNDLE",
};

/* These win over a client's own settings file, which would name other roots. `env` may set them. */
static const char *const default_ca_names[] = {
    "npm_config_cafile", "PIP_CERT",          "CARGO_HTTP_CAINFO",
    "DENO_CERT",         "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

/* With libcurl 7.84 to 8.1, as in Debian 12, a large push over HTTP/2 can leave git waiting for its
 * own input. This concerns only the hop to the gateway. `env` may set them. */
static const struct variable git_settings[] = {
    { "GIT_CONFIG_COUNT", "1" },
    { "GIT_CONFIG_KEY_0", "http.version" },
    { "GIT_CONFIG_VALUE_0", "HTTP/1.1" },
};

/* A later value replaces an earlier one. */
static void set(struct arena *a, struct strings *env, const char *name, const char *value) {
    const char *entry = arena_format(a, "%s=%s", name, value);
    for (size_t i = 0; i < env->count; i++)
        if (strncmp(env->items[i], entry, strlen(name) + 1) == 0) {
            env->items[i] = entry;
            return;
        }
    *ARENA_PUSH(a, env->items, env->count) = entry;
}

/* The machine's /tmp is closed to a sandbox that has none of its own. Claude Code does not heed
 * TMPDIR. */
static void set_scratch(struct arena *a, struct strings *env, const struct sandbox *s) {
    static const char *const names[] = { "TMPDIR", "CLAUDE_CODE_TMPDIR" };
    for (size_t i = 0; i < COUNT(names); i++)
        set(a, env, names[i], arena_format(a, "%s/" SITE_TMP, s->layout.site));
    for (const struct variable *v = s->process->env; v < s->process->env + s->process->env_count;
         v++)
        if (!site_is_shared_scratch(v->value) || layout_shows(&s->layout, v->value))
            set(a, env, v->name, v->value);
}

struct strings environment_build(struct arena *a, const struct sandbox *s,
                                 const struct box_settings *box) {
    const struct process_config *process = s->process;
    struct strings env = { 0 };
    for (size_t i = 0; i < box->placeholder_count; i++)
        set(a, &env, box->placeholders[i].name, box->placeholders[i].value);
    for (size_t i = 0; !process->direct_network && i < COUNT(default_ca_names); i++)
        set(a, &env, default_ca_names[i], box->ca_path);
    for (size_t i = 0; !process->direct_network && i < COUNT(git_settings); i++)
        set(a, &env, git_settings[i].name, git_settings[i].value);
    set(a, &env, "HOME", process->home);
    for (size_t i = 0; i < process->env_count; i++)
        set(a, &env, process->env[i].name, process->env[i].value);
    if (s->layout.site)
        set_scratch(a, &env, s);

    /* Last, so that the agent keeps its own node, say, beside a server that node runs. */
    set(a, &env, "PATH",
        box->aliases_dir && !process->tool
            ? arena_format(a, "%s:%s", process->search_path, box->aliases_dir)
            : process->search_path);
    set(a, &env, "PWD", process->workspace);
    set(a, &env, "USER", "strands-box");
    set(a, &env, "BOX_DENIALS", box->denials_path);
    if (process->direct_network)
        return env;
    const char *proxy = arena_format(a, "http://127.0.0.1:%u", PROXY_PORT);
    for (size_t i = 0; i < COUNT(proxy_names); i++)
        set(a, &env, proxy_names[i], proxy);
    const char *inside = arena_format(a, "127.0.0.1,localhost,::1,0.0.0.0," OWN_ADDRESS_TEXT ",%s",
                                      capture_own_name().text);
    set(a, &env, "NO_PROXY", inside);
    set(a, &env, "no_proxy", inside);
    set(a, &env, "NODE_USE_ENV_PROXY", "1");
    for (const struct variable *v = receiver_variables; v->name; v++)
        set(a, &env, v->name, v->value);
    for (size_t i = 0; i < COUNT(ca_names); i++)
        set(a, &env, ca_names[i], box->ca_path);
    return env;
}

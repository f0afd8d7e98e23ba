/* The `env` table, and the names that neither it nor a binding may use. */
#include "config/loader.h"

static const char set_by_box[] = "is set by the box";
static const char loads_code[] = "changes what code a program loads";

static const struct reserved {
    const char *name; /* A final `*` stands for any ending. */
    const char *why;
} reserved[] = {
    { "AWS_CA_BUNDLE", set_by_box },
    { "BOX_DENIALS", set_by_box },
    { "CODEX_CA_CERTIFICATE", set_by_box },
    { "CURL_CA_BUNDLE", set_by_box },
    { "GIT_SSL_CAINFO", set_by_box },
    { "HTTP_PROXY", set_by_box },
    { "HTTPS_PROXY", set_by_box },
    { "NO_PROXY", set_by_box },
    { "NODE_EXTRA_CA_CERTS", set_by_box },
    { "NODE_USE_ENV_PROXY", set_by_box },
    { "OTEL_EXPORTER_OTLP_*", "is reserved for the box's telemetry" },
    { "PWD", set_by_box },
    { "REQUESTS_CA_BUNDLE", set_by_box },
    { "SSL_CERT_FILE", set_by_box },
    { "USER", set_by_box },
    { "http_proxy", set_by_box },
    { "https_proxy", set_by_box },
    { "no_proxy", set_by_box },
    { "BASH_ENV", loads_code },
    { "CLASSPATH", loads_code },
    { "DYLD_*", loads_code },
    { "ENV", loads_code },
    { "GEM_PATH", loads_code },
    { "JAVA_TOOL_OPTIONS", loads_code },
    { "LD_*", loads_code },
    { "NODE_OPTIONS", loads_code },
    { "PERL5LIB", loads_code },
    { "PERL5OPT", loads_code },
    { "PYTHON*", "is reserved, like every name that begins PYTHON" },
    { "RUBYOPT", loads_code },
    { "_JAVA_OPTIONS", loads_code },
};

const char *variable_bars_name(const char *name) {
    if (!is_word(name, ALPHANUMERIC "_", SIZE_MAX) || (name[0] >= '0' && name[0] <= '9'))
        return "is not a variable name, which is letters, digits and `_` with no digit first";
    for (size_t i = 0; i < COUNT(reserved); i++) {
        size_t stem = strcspn(reserved[i].name, "*");
        if (strncmp(name, reserved[i].name, stem) == 0 && (reserved[i].name[stem] || !name[stem]))
            return reserved[i].why;
    }
    return NULL;
}

bool variable_is_inherited(const char *name) {
    return strcmp(name, "HOME") == 0 || strcmp(name, "PATH") == 0;
}

const char *operator_search_path(void) {
    const char *path = getenv("PATH");
    return path && *path ? path : "/usr/bin:/bin";
}

void environment_read(struct loader *l, const struct toml_value *env, struct process_config *out) {
    out->home = l->config->operator_home;
    out->search_path = arena_str(l->arena, slice_of(operator_search_path()));
    for (const struct toml_entry *e = toml_entries(env); e; e = e->next) {
        struct variable variable = { e->key.ptr, e->value->text.ptr };
        const char *why = variable_bars_name(variable.name);
        if (why)
            load_error(l, e->at, "`%s` %s; remove it from `env`", variable.name, why);
        else if (slice_is(e->key, "PATH"))
            out->search_path = variable.value;
        else if (slice_is(e->key, "HOME"))
            out->home = variable.value = place_to_live(l, "env.HOME", variable.value, e->value->at);
        else if (slice_is(e->key, "TMPDIR"))
            file_check_absolute(l, "env.TMPDIR", variable.value, e->value->at);
        *ARENA_PUSH(l->arena, out->env, out->env_count) = variable;
    }
}

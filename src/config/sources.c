/* Where a binding's secret comes from: `secret.ref`. No complaint quotes what a source holds. */
#include "config/loader.h"
#include "config/protected.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { PROFILE_NAME_MAX = 256 };

/* Null if it will do. */
static const char *fault_of(struct slice secret) {
    if (strlen(secret.ptr) < secret.len || has_control(secret.ptr))
        return "holds a line break or another control character";
    return secret.ptr[strspn(secret.ptr, " ")] ? NULL : "is blank";
}

/* ---- file:// ---- */

/* Straight into f->value, so that there is one copy to erase. */
static bool read_secret(const struct protected_file *p, struct secret_file *f, struct err *e) {
    struct stat st;
    if (p->pin < 0 || fstat(p->pin, &st) < 0)
        return err_set(e, "does not exist");
    if (!S_ISREG(st.st_mode))
        return err_set(e, "is %s", S_ISDIR(st.st_mode) ? "a directory" : "not a regular file");
    SCOPED(drop_str) char *pinned = xformat("/proc/self/fd/%d", p->pin);
    SCOPED(drop_fd) int fd = open(pinned, O_RDONLY | O_CLOEXEC);
    size_t len = 0;
    for (ssize_t got = 1; got > 0 && len <= SECRET_FILE_MAX; len += (size_t)got) {
        got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, f->bytes + len, SECRET_FILE_MAX + 1 - len));
        if (got < 0)
            return err_set(e, "cannot be read (%m)");
    }
    if (len > SECRET_FILE_MAX)
        return err_set(e, "is over the limit of %d KiB", SECRET_FILE_MAX >> 10);

    struct slice text = { f->bytes, len };
    if (slice_starts(text, SLICE("\xff\xfe")) || slice_starts(text, SLICE("\xfe\xff")))
        return err_set(e, "is in UTF-16");
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    if (slice_ends(text, SLICE("\n")))
        text.len -= slice_ends(text, SLICE("\r\n")) ? 2 : 1;
    f->bytes[(size_t)(text.ptr - f->bytes) + text.len] = '\0';
    const char *fault = fault_of(text);
    f->value = fault ? NULL : text.ptr;
    return !fault || err_set(e, "%s", fault);
}

struct secret_file *source_load_file(struct loader *l, const char *path) {
    struct secret_file **end = &l->config->secret_files;
    for (; *end; end = &(*end)->next)
        if (strcmp((*end)->path, path) == 0)
            return *end;
    struct secret_file *f = *end = arena_alloc(l->arena, 1, sizeof *f);
    f->path = path;
    const struct protected_file *p = config_protect(l->config, path, false);
    struct err e;
    if (!(p ? read_secret(p, f, &e) : err_set(&e, "cannot be reached (%m)")))
        f->fault = arena_str(l->arena, slice_of(e.msg));
    return f;
}

static void read_file_source(struct loader *l, const char *path, struct span at,
                             struct binding *out) {
    if (!file_check_absolute(l, "the path of file://", path, at))
        return;
    out->file = source_load_file(l, path);
    if (out->file->fault && l->depth == DEPTH_LOAD)
        load_error(l, at, "the file %s %s; save the secret in it alone, as one line of UTF-8", path,
                   out->file->fault);
}

/* ---- env:// ---- */

bool source_check_variable(struct loader *l, const char *name, struct span at) {
    const char *why = variable_is_inherited(name) ? "is needed as it is" : variable_bars_name(name);
    return !why || load_error(l, at, "`%s` %s; use another variable for the secret", name, why);
}

static void read_env_source(struct loader *l, const char *name, struct span at,
                            struct binding *out) {
    if (!source_check_variable(l, name, at))
        return;
    out->variable = name;
    const struct gateway_config *g = &l->config->gateway;
    for (const struct binding *b = g->bindings; b < g->bindings + g->binding_count; b++)
        if (b != out && !b->file && b->variable && strcmp(b->variable, name) == 0)
            return;
    const char *value = getenv(name), *fault = value ? fault_of(slice_of(value)) : "is not set";
    if (fault && l->depth == DEPTH_LOAD)
        load_error(l, at, "the variable %s %s; export the secret in it before starting the box",
                   name, fault);
}

/* ---- aws:// ---- */

/* The files hold keys, so the monitor does not open them. */
static const char *protect_aws(struct loader *l, const char *variable, const char *fallback,
                               struct span at) {
    const char *given = variable ? getenv(variable) : NULL, *home = l->config->operator_home;
    const char *path = !given || !*given ? file_join(l->arena, home, fallback)
                       : slice_starts(slice_of(given), SLICE("~/"))
                           ? file_join(l->arena, home, given + 2)
                           : given;
    if (strcmp(path, "/dev/null") == 0)
        return "/dev/null";
    const struct protected_file *p = config_protect(l->config, path, false);
    if (!p)
        load_error(l, at, "cannot reach %s: %m; keep the AWS profile in files that you can read",
                   path);
    return p ? p->file.path : "";
}

static void read_aws_source(struct loader *l, const char *profile, struct span at,
                            struct binding *out) {
    struct gateway_config *g = &l->config->gateway;
    out->profile = profile;
    out->placement = PLACEMENT_SIGV4;
    if (!*profile || has_control(profile) || strlen(profile) > PROFILE_NAME_MAX)
        load_error(l, at, "expected a profile's name of at most %d bytes, as in aws://default",
                   PROFILE_NAME_MAX);
    if (g->aws_config_file)
        return;
    /* The AWS CLI keeps tokens there, and aliases that it would run. */
    protect_aws(l, NULL, ".aws", at);
    g->aws_config_file = protect_aws(l, "AWS_CONFIG_FILE", ".aws/config", at);
    g->aws_credentials_file = protect_aws(l, "AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", at);
}

static void refuse_credsd(struct loader *l, const char *rest, struct span at, struct binding *out) {
    (void)rest, (void)out;
    load_error(l, at,
               "`credsd://` is not supported; use aws://PROFILE, with a credential_process in the "
               "profile if a daemon holds the keys");
}

static const struct scheme {
    const char *prefix;
    void (*read)(struct loader *l, const char *rest, struct span at, struct binding *out);
} schemes[] = {
    { "env://", read_env_source },
    { "file://", read_file_source },
    { "aws://", read_aws_source },
    { "credsd://", refuse_credsd },
};

static const struct scheme *scheme_of(struct slice ref) {
    for (size_t i = 0; i < COUNT(schemes); i++)
        if (slice_starts(ref, slice_of(schemes[i].prefix)))
            return &schemes[i];
    return NULL;
}

bool source_is_reference(struct slice ref) {
    return scheme_of(ref) != NULL;
}

/* The screen for secrets has let through only schemes that we know. */
void source_read(struct loader *l, const struct toml_value *ref, struct binding *out) {
    const struct scheme *s = scheme_of(ref->text);
    s->read(l, ref->text.ptr + strlen(s->prefix), ref->at, out);
}

void source_read_plain(struct loader *l, const struct toml_value *ref, struct binding *out) {
    struct slice rest = ref->text;
    if (slice_skip(&rest, SLICE("env://")) || slice_skip(&rest, SLICE("secret://")))
        read_env_source(l, rest.ptr, ref->at, out);
    else if (slice_skip(&rest, SLICE("file://")))
        read_file_source(l, rest.ptr, ref->at, out);
    else
        load_error(l, ref->at, "a collector's secret is sent as it is; write \"env://NAME\"");
}

#include "gateway/credentials/aws/launcher.h"

#include "base/io.h"
#include "base/text.h"
#include "base/wire.h"
#include "config/protected.h"
#include "gateway/credentials/aws/helper.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

/* What is passed on from the operator. None gives keys or loads code. */
static const struct {
    const char *name;
    bool is_file;
} inherited[] = {
    { "AWS_CA_BUNDLE", true },
    { "AWS_DEFAULT_REGION", false },
    { "AWS_ENDPOINT_URL_SSO", false },
    { "AWS_ENDPOINT_URL_SSO_OIDC", false },
    { "AWS_ENDPOINT_URL_STS", false },
    { "AWS_REGION", false },
    { "AWS_STS_REGIONAL_ENDPOINTS", false },
    { "AWS_USE_FIPS_ENDPOINT", false },
    { "DBUS_SESSION_BUS_ADDRESS", false },
    { "HTTP_PROXY", false },
    { "HTTPS_PROXY", false },
    { "LANG", false },
    { "LC_ALL", false },
    { "LOGNAME", false },
    { "NO_PROXY", false },
    { "SSL_CERT_FILE", true },
    { "USER", false },
    { "XDG_RUNTIME_DIR", false },
    { "http_proxy", false },
    { "https_proxy", false },
    { "no_proxy", false },
};

/* These shut the ways by which the AWS CLI finds other keys, or code in the operator's home. */
static const char *const fixed[] = {
    "AWS_EC2_METADATA_DISABLED=true",
    "AWS_PAGER=",
    "BOTO_CONFIG=/dev/null",
    "PYTHONNOUSERSITE=1",
};

static void add(struct arena *a, struct strings *list, const char *text) {
    *ARENA_PUSH(a, list->items, list->count) = text;
}

static const char *safe_path(struct arena *a, const struct config *c) {
    SCOPED(buf_free) struct buf kept = { 0 };
    const char *given = getenv("PATH");
    struct slice rest = slice_of(given ? given : "");
    for (bool more = true; more;) {
        struct slice entry = rest;
        more = slice_cut(&rest, ':', &entry);
        const char *dir = arena_str(a, entry);
        if (dir[0] == '/' && !config_exposes(c, dir))
            buf_printf(&kept, "%s%s", kept.len ? ":" : "", dir);
    }
    return arena_format(a, "PATH=%s", kept.len ? kept.ptr : "/usr/bin:/bin");
}

static struct strings environment_for(struct arena *a, const struct config *c) {
    struct strings env = { 0 };
    add(a, &env, safe_path(a, c));
    add(a, &env, arena_format(a, "HOME=%s", c->operator_home));
    add(a, &env, arena_format(a, "AWS_CONFIG_FILE=%s", c->gateway.aws_config_file));
    add(a, &env,
        arena_format(a, "AWS_SHARED_CREDENTIALS_FILE=%s", c->gateway.aws_credentials_file));
    for (size_t i = 0; i < COUNT(fixed); i++)
        add(a, &env, fixed[i]);
    for (size_t i = 0; i < COUNT(inherited); i++) {
        const char *value = getenv(inherited[i].name);
        if (!value || !*value || config_secret_in(c, slice_of(value)))
            continue;
        if (inherited[i].is_file) {
            const struct protected_file *p = config_protect(c, value, true);
            value = p ? p->file.path : "/dev/null";
        }
        add(a, &env, arena_format(a, "%s=%s", inherited[i].name, value));
    }
    add(a, &env, NULL);
    return env;
}

bool aws_launcher_start(struct aws_launcher *l, const struct config *c, int *keys, struct err *e) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct strings argv = { 0 };
    add(&a, &argv, AWS_HELPER_PROCESS_NAME);
    for (size_t i = 0; i < c->gateway.binding_count; i++)
        if (c->gateway.bindings[i].profile)
            add(&a, &argv, c->gateway.bindings[i].profile);
    add(&a, &argv, NULL);

    SCOPED(drop_fd) int report = -1;
    SCOPED(drop_fd) int to_monitor = -1;
    SCOPED(drop_fd) int to_gateway = -1;
    SCOPED(drop_fd) int to_helper = -1;
    if (!child_pair(&report, &to_monitor) || !child_pair(&to_helper, &to_gateway) ||
        !child_lift(&to_helper))
        return err_set(e, "make the AWS helper's sockets: %m");
    l->report = -1;
    if (!child_start(&l->process, argv.items, environment_for(&a, c).items,
                     (int[]){ to_monitor, to_gateway }, 2, e))
        return false;
    l->report = take_fd(&report);
    *keys = take_fd(&to_helper);
    return true;
}

static bool is_compiled(const char *path) {
    char magic[SELFMAG];
    SCOPED(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* A script or a file of data may hold the keys themselves. A program may be one that the agent
 * needs too. */
static bool guard(const struct config *c, const char *path, struct err *e) {
    struct stat st = { 0 };
    if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return true;
    bool runs = st.st_mode & S_IXUSR, exposed = config_exposes(c, path);
    if (!exposed && (runs || !st.st_mode))
        return true;
    SCOPED(buf_free) struct buf shown = { 0 };
    text_add_inert(&shown, slice_of(path), PATH_MAX);
    if (!config_protect(c, path, runs && is_compiled(path)))
        return err_set(e, "cannot guard %s, which an AWS profile names: %m", buf_str(&shown));
    if (exposed && st.st_mode)
        say("warning: an AWS profile uses %s outside the box. No sandbox can change that file, but "
            "whatever it loads from beside it is guarded only by the policy; keep it in ~/.aws",
            buf_str(&shown));
    return true;
}

bool aws_launcher_await(struct aws_launcher *l, const struct config *c, struct buf *region,
                        struct err *e) {
    SCOPED(drop_str) char *message = xcalloc(AWS_REPORT_MAX, 1);
    struct pollfd source = { l->report, POLLIN, 0 };
    if (TEMP_FAILURE_RETRY(poll(&source, 1, AWS_FETCH_SECONDS * 1000)) <= 0)
        return err_set(e, "the AWS profiles could not be read within %d s", AWS_FETCH_SECONDS);
    ssize_t len = message_receive(l->report, message, AWS_REPORT_MAX, NULL);
    if (len <= 0)
        return err_set(e, "the AWS helper ended as it started");
    struct wire in = { .rest = { message, (size_t)len } };
    const char *failure = wire_str(&in, sizeof e->msg);
    if (*failure) {
        SCOPED(buf_free) struct buf shown = { 0 };
        text_add_inert(&shown, slice_of(failure), sizeof e->msg);
        return err_set(e, "%s", buf_str(&shown));
    }
    buf_add_str(region, wire_str(&in, NAME_MAX));
    while (!in.bad && in.rest.len)
        if (!guard(c, wire_str(&in, AWS_REPORT_MAX), e))
            return false;
    return wire_done(&in) || err_set(e, "the AWS helper's report is malformed");
}

void aws_launcher_stop(struct aws_launcher *l) {
    if (l->process.pid)
        drop_fd(&l->report);
    child_stop(&l->process, SIGTERM);
}

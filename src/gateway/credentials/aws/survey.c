#include "gateway/credentials/aws/survey.h"

#include "base/io.h"
#include "base/path.h"
#include "gateway/credentials/aws/helper.h"
#include "gateway/credentials/aws/scope.h"

#include <fcntl.h>
#include <limits.h>

enum { FILE_MAX = 4 << 20, CHAIN_MAX = 16 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

/* A missing file is empty. A pipe would never end, so it is not waited for. */
static bool load(const char *path, struct buf *out, struct err *e) {
    SCOPED(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return (fd < 0 ? errno == ENOENT : read_all(fd, FILE_MAX, out)) ||
           err_set(e, "cannot read %s: %m", path);
}

bool aws_survey_profile(struct arena *a, const char *name, struct aws_profile *out, struct err *e) {
    SCOPED(buf_wipe) struct buf config = { 0 };
    SCOPED(buf_wipe) struct buf credentials = { 0 };
    return load(variable("AWS_CONFIG_FILE"), &config, e) &&
           load(variable("AWS_SHARED_CREDENTIALS_FILE"), &credentials, e) &&
           aws_profile_read(a, (struct aws_files){ buf_slice(&config), buf_slice(&credentials) },
                            name, out, e);
}

static const char *find_program(struct arena *a, struct slice name) {
    struct slice rest = slice_of(variable("PATH"));
    for (bool more = true; more;) {
        struct slice dir = rest;
        more = slice_cut(&rest, ':', &dir);
        const char *path = arena_format(a, "%.*s/%.*s", SLICE_ARG(dir), SLICE_ARG(name));
        if (access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

const char *aws_survey_cli(struct arena *a, struct err *e) {
    const char *path = find_program(a, SLICE("aws"));
    if (!path)
        err_format(e,
                   "it needs the AWS CLI, 2.9 or later, and there is no `aws` in %s, the part of "
                   "$PATH that the box cannot write to; install it there",
                   variable("PATH"));
    return path;
}

/* A word may be a key, so it is told only if it, or a directory for it, is really there. */
static void add_if_path(struct arena *a, struct slice word, struct buf *out) {
    bool in_home = slice_skip(&word, SLICE("~/")) || slice_skip(&word, SLICE("$HOME/")) ||
                   slice_skip(&word, SLICE("${HOME}/"));
    if (!word.len || word.len >= PATH_MAX)
        return;
    const char *path = in_home ? arena_format(a, "%s/%.*s", variable("HOME"), SLICE_ARG(word))
                       : *word.ptr == '/'     ? arena_str(a, word)
                       : slice_has(word, '/') ? arena_format(a, "/%.*s", SLICE_ARG(word))
                                              : find_program(a, word);
    if (!path)
        return;
    const char *parent = arena_str(a, path_parent(path));
    if (access(path, F_OK) == 0 || (parent[1] && access(parent, F_OK) == 0) ||
        path_below(path, variable("HOME")))
        wire_put_str(out, path);
}

/* A path may be quoted whole, or be one word of a command that is. */
static void add_paths_in(struct arena *a, const char *command, struct buf *out) {
    for (const char *rest = command; (rest = strpbrk(rest, "'\""));) {
        const char *end = strchr(rest + 1, *rest);
        if (!end)
            break;
        add_if_path(a, (struct slice){ rest + 1, (size_t)(end - rest) - 1 }, out);
        rest = end + 1;
    }
    for (const char *rest = command; *rest;) {
        struct slice word = { rest, strcspn(rest, "'\" \t=;|&<>()`") };
        add_if_path(a, word, out);
        rest += word.len ? word.len : 1;
    }
}

/* A profile may be its own source, which means the keys beside its role_arn. */
static bool survey(struct arena *a, const char *name, const char **region, struct buf *paths,
                   struct err *e) {
    for (size_t depth = 0; depth < CHAIN_MAX; depth++) {
        struct aws_profile p;
        if (!aws_survey_profile(a, name, &p, e))
            return depth ? err_wrap(e, "its source_profile `%s`", name) : false;
        if (depth == 0)
            *region = p.region;
        add_paths_in(a, p.process, paths);
        if (p.kind != PROFILE_CLI)
            return true;
        const char *cli = aws_survey_cli(a, e);
        if (!cli)
            return false;
        wire_put_str(paths, cli);
        add_if_path(a, slice_of(p.token_file), paths);
        if (!*p.source_profile || strcmp(p.source_profile, name) == 0)
            return true;
        name = p.source_profile;
    }
    return err_set(e, "its chain of source_profile is a loop, or is longer than %d", CHAIN_MAX);
}

static bool survey_all(struct arena *a, char **profiles, size_t count, const char **region,
                       struct buf *paths, struct err *e) {
    bool agreed = true;
    for (size_t i = 0; i < count; i++) {
        const char *own = "";
        if (!survey(a, profiles[i], &own, paths, e))
            return err_wrap(e, "cannot use the AWS profile `%s` of %s and %s", profiles[i],
                            variable("AWS_CONFIG_FILE"), variable("AWS_SHARED_CREDENTIALS_FILE"));
        if (aws_is_scope_name(slice_of(own))) {
            agreed &= !**region || strcmp(*region, own) == 0;
            *region = own;
        }
    }
    if (!agreed)
        *region = "";
    return paths->len < AWS_REPORT_MAX / 2 || err_set(e, "the AWS profiles name too many files");
}

bool aws_survey_report(char **profiles, size_t count, struct buf *out) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf paths = { 0 };
    const char *region = "";
    struct err e;
    bool ok = survey_all(&a, profiles, count, &region, &paths, &e);
    wire_put_str(out, ok ? "" : e.msg);
    wire_put_str(out, region);
    if (ok)
        buf_add(out, buf_slice(&paths));
    return ok;
}

/* box policy generate-schema */
#include "cli/commands.h"

#include "base/io.h"
#include "base/path.h"
#include "cli/flags.h"
#include "cli/run/box.h"
#include "cli/trust/trusted.h"
#include "policy/schema.h"
#include "sandbox/privileges.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

/* The servers get a box of their own, with an empty history and a policy that permits everything.
 * The real policy may not load until its author has these schemas. Its file stays protected. */
static bool borrow_box(struct config *c, struct err *e) {
    const char *tmp = getenv("TMPDIR");
    char *dir = arena_format(&c->arena, "%s/box-schema-XXXXXX", tmp && *tmp == '/' ? tmp : "/tmp");
    SCOPED(drop_str) char *real = mkdtemp(dir) ? realpath(dir, NULL) : NULL;
    if (!real)
        return err_set(e, "create %s: %m", dir);
    c->box_dir = arena_str(&c->arena, slice_of(real));
    c->box_dir_is_default = false;
    struct authority *open = arena_alloc(&c->arena, 1, sizeof *open);
    *open = c->policy ? *c->policy : c->file;
    open->source.text = SLICE("permit (principal, action, resource);\n");
    c->policy = open;
    c->gateway.surveys = true;
    return true;
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *at) {
    (void)st, (void)kind, (void)at;
    remove(path);
    return 0;
}

static int remove_unless_log(const char *path, const struct stat *st, int kind, struct FTW *at) {
    return slice_ends(path_parent(path), SLICE("/" BOX_PRIVATE_DIR "/" SERVER_LOG_DIR))
               ? 0
               : remove_entry(path, st, kind, at);
}

static bool write_schema(const char *dir, const char *name, struct slice text, struct err *e) {
    SCOPED(drop_str) char *path = xformat("%s/%s", dir, name);
    SCOPED(drop_fd)
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    return (fd >= 0 && write_all(fd, text.ptr, text.len)) || err_set(e, "write %s: %m", path);
}

static bool write_schemas(struct policy *p, const char *dir, struct err *e) {
    SCOPED(buf_free) struct buf actions = { 0 };
    SCOPED(drop_str) char *path = xformat("%s/", dir);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) < 0 && errno != EEXIST)
            return err_set(e, "create %s: %m", path);
    }
    policy_add_action_schema(p, &actions);
    return write_schema(dir, "actions.cedarschema", buf_slice(&actions), e) &&
           write_schema(dir, "events.dwschema", box_event_schema.text, e);
}

static bool list_tools(const struct config *c, struct policy *p, struct err *e) {
    struct box b;
    size_t failed = 0;
    mode_t operator_umask = umask(0);
    bool begun = box_begin(&b, e);
    box_configure(&b, c);
    b.policy = p;
    bool ran = begun && box_start_empty(&b, e) && box_survey(&b, operator_umask, &failed, e);
    box_stop(&b);
    umask(operator_umask);
    return ran && (!failed || err_set(e, "no schema was written"));
}

static bool generate(struct config *c, const char *output_dir, struct err *e) {
    if (!borrow_box(c, e))
        return false;
    struct diags d = { 0 };
    struct policy *p = policy_load(c, &d);
    bool open = p && policy_open(p, &d);
    if (!open)
        diags_print(&d);
    diags_free(&d);
    bool listed = open ? list_tools(c, p, e) : err_set(e, "no schema was written");
    bool written = listed && write_schemas(p, output_dir, e);
    if (p)
        policy_close(p);
    nftw(c->box_dir, listed ? remove_entry : remove_unless_log, 8, FTW_DEPTH | FTW_PHYS);
    return written;
}

int command_policy_generate_schema(int argc, char **argv) {
    const char *config = NULL, *output_dir = NULL;
    const struct flag flags[] = { { "--config", .value = &config },
                                  { "--output-dir", .value = &output_dir } };
    int status;
    if (!flags_parse(flags, COUNT(flags), argc, argv, &status))
        return status;
    if (!output_dir)
        return usage_error("`box policy generate-schema` needs --output-dir DIR");
    struct err e;
    if (!privileges_shed(&e))
        die("%s", e.msg);
    struct diags d = { 0 };
    struct config *c = trusted_config_load(config, &d);
    diags_print(&d);
    bool done = c && generate(c, output_dir, &e);
    if (c && !done)
        say("error: %s", e.msg);
    if (done && !c->gateway.server_count)
        say("warning: the config declares no MCP server, so the schemas hold no tools");
    config_free(c);
    return done ? 0 : EXIT_BOX_FAILED;
}

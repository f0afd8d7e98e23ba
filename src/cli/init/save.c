#include "cli/init/save.h"

#include "base/io.h"
#include "base/path.h"
#include "cli/trust/trusted.h"
#include "journal/durable.h"
#include "policy/policy.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

struct starter {
    const char *name;
    struct buf text;
    const char *backup; /* Where the old file lies meanwhile, or null. */
    bool created;
};

static bool check_name(const char *name, bool force, struct err *e) {
    struct stat st;
    if (lstat(name, &st) < 0)
        return errno == ENOENT || err_set(e, "look for %s: %m", name);
    if (S_ISDIR(st.st_mode))
        return err_set(e, "%s is a directory; move it away", name);
    return force || err_set(e,
                            "%s already exists; `box init --force` replaces " CONFIG_DEFAULT
                            " and " POLICY_FILE ", and discards your edits",
                            name);
}

bool save_check(bool force, struct err *e) {
    return check_name(CONFIG_DEFAULT, force, e) && check_name(POLICY_FILE, force, e);
}

static bool write_support(struct plan *p, const struct support_file *file, struct err *e) {
    struct stat st;
    if (file->is_seed && lstat(file->path, &st) == 0)
        return true;
    if (!directory_make_parents(file->path, e))
        return false;
    SCOPED(drop_fd) int dir = directory_open(AT_FDCWD, file_parent(&p->arena, file->path));
    return (dir >= 0 && durable_replace(dir, path_name(file->path), slice_of(file->text))) ||
           err_set(e, "write %s: %m", file->path);
}

static bool put(struct plan *p, struct starter *file, bool force, struct err *e) {
    uint32_t tag;
    random_bytes(&tag, sizeof tag);
    const char *backup = arena_format(&p->arena, "%s.old-%08x", file->name, tag);
    if (force && rename(file->name, backup) == 0)
        file->backup = backup;
    else if (force && errno != ENOENT)
        return err_set(e, "replace %s: %m", file->name);
    SCOPED(drop_fd) int fd = open(file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    file->created = fd >= 0;
    return (fd >= 0 && write_all(fd, file->text.ptr, file->text.len) && fsync(fd) == 0) ||
           err_set(e, "write %s: %m", file->name);
}

static void finish(struct starter *file, bool keep) {
    if (keep && file->backup)
        unlink(file->backup);
    else if (file->backup && rename(file->backup, file->name) < 0)
        say("warning: your %s is now %s: %m", file->name, file->backup);
    else if (!keep && !file->backup && file->created)
        unlink(file->name);
    buf_free(&file->text);
}

static bool load_and_trust(struct slice written, struct diags *d, struct err *e) {
    struct config *c = config_inspect(CONFIG_DEFAULT, d);
    struct policy *policy = c ? policy_load(c, d) : NULL;
    bool done = false;
    if (!policy)
        err_format(e, "a box cannot run here, so " CONFIG_DEFAULT " was not written");
    else if (!slice_eq(c->file.source.text, written))
        err_format(e, "another program changed " CONFIG_DEFAULT);
    else
        done = trusted_add(c, e);
    if (policy)
        policy_close(policy);
    config_free(c);
    return done;
}

bool save_starter(struct plan *p, bool force, struct diags *d, struct err *e) {
    for (size_t i = 0; i < p->support_count; i++)
        if (!write_support(p, &p->support[i], e))
            return false;
    struct starter config = { .name = CONFIG_DEFAULT }, policy = { .name = POLICY_FILE };
    config_text(p, &config.text);
    policy_text(p, &policy.text);

    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool done = put(p, &policy, force, e) && put(p, &config, force, e) &&
                load_and_trust(buf_slice(&config.text), d, e);
    finish(&config, done);
    finish(&policy, done);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return done;
}

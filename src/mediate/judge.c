#include "mediate/judge.h"

#include "base/path.h"
#include "mediate/caller.h"
#include "mediate/grants.h"
#include "mediate/launch/processes.h"
#include "mediate/public_dirs.h"
#include "mediate/task.h"
#include "mediate/veil.h"
#include "sandbox/site.h"

#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum manner { PLAIN, GRANTED, DEPARTING, WITHHELD };

enum fs_operation creation_of(mode_t mode) {
    return S_ISDIR(mode) ? FS_CREATE_DIR : S_ISLNK(mode) ? FS_SYMLINK : FS_WRITE_CONTENT;
}

static struct request request_for(struct call *c, enum fs_operation operation, const char *path) {
    return (struct request){
        .action = fs_operation_action(operation),
        .petition = &c->petition,
        .can_wait = !c->answered,
        .caller = call_program(c),
        .fs = { path, operation },
    };
}

int judge_refuse(struct call *c, enum fs_operation operation, const char *path,
                 struct refusal refusal) {
    struct request request = request_for(c, operation, path);
    if (call_is_waiting(c))
        policy_refuse(c->m->policy, &request, refusal.gate, refusal.reason, &c->denial);
    return -EACCES;
}

static int refuse_ungranted(struct call *c, enum fs_operation operation, const char *path) {
    const struct process_config *p = c->m->process;
    const char *reason =
        p->tool ? arena_format(&c->arena,
                               "is not granted for that in [%s.filesystem], and no policy may "
                               "widen a %s's lists",
                               p->table, p->is_server ? "server" : "tool")
                : "is under `unwatched` in box.toml, where only what the lists grant is allowed";
    return judge_refuse(c, operation, path, (struct refusal){ "lists", reason });
}

static int refuse_scratch(struct call *c, enum fs_operation operation, const char *path) {
    return judge_refuse(c, operation, path,
                        (struct refusal){ "scratch",
                                          "is in the machine's shared scratch space, which is "
                                          "closed to a box that has no namespaces; use $TMPDIR" });
}

static int ask(struct call *c, enum fs_operation operation, const char *path, enum manner manner) {
    const struct process_config *process = c->m->process;
    bool granted = manner == GRANTED || grants_cover(process, operation, path, "/");
    bool unwatched = grants_unwatched(process, path);
    if (!granted && (process->tool || unwatched))
        return refuse_ungranted(c, operation, path);
    if (unwatched)
        return 0;

    struct request request = request_for(c, operation, path);
    request.no_outcome = manner == DEPARTING;
    request.granted = granted;
    request.withheld = manner == WITHHELD;
    processes_collect_others(c->m->processes, c->tid); /* The caller may have seen one end. */
    struct permit *permit = policy_ask(c->m->policy, &request, &c->denial);
    if (!permit && granted && !c->petition.pending)
        buf_add_str(&c->denial, " box.toml grants this path, but rules apply to a granted path "
                                "unless it is also listed in `unwatched`.");
    if (!permit)
        return -EACCES;
    *ARENA_PUSH(&c->arena, c->permits, c->permit_count) =
        (struct held){ permit, request.no_outcome };
    return 0;
}

/* A descriptor may be opened again for what it already allows. What has no name anywhere is the
 * sandbox's own to change. Some filesystems count no links for any file, so the name must agree. */
static int judge_nameless(struct call *c, enum fs_operation operation, const struct target *t) {
    bool allowed;
    if (operation == FS_READ_CONTENT || operation == FS_WRITE_CONTENT)
        allowed = t->held & (operation == FS_READ_CONTENT ? R_OK : W_OK);
    else if (operation == FS_SET_PERMISSIONS)
        allowed = t->path[0] != '/' || (t->st.st_nlink == 0 && name_says_deleted(t->path));
    else
        return -ENOENT;
    return allowed ? 0
                   : judge_refuse(c, operation, t->path,
                                  (struct refusal){ "descriptor", "has no path inside the box, and "
                                                                  "its descriptor does not allow "
                                                                  "that" });
}

static int judge_proc(const struct call *c, enum fs_operation operation, const struct target *t) {
    static const char *const about_init[] = { "task",    "stat", "statm", "status",
                                              "cmdline", "comm", "cgroup" };
    bool reads = fs_operation_action(operation) == ACTION_FS_READ;
    const char *entry;
    pid_t pid = task_of_proc_path(t->path, &entry);
    if (pid == mediator_inner_init(c->m)) {
        bool harmless =
            !*entry || (path_below(entry, "/task") && !strchr(entry + strlen("/task/"), '/'));
        for (size_t i = 0; i < COUNT(about_init); i++)
            harmless |= strcmp(path_name(t->path), about_init[i]) == 0;
        return reads && harmless ? 0 : -EACCES;
    }
    if (pid)
        return reads || (operation == FS_WRITE_CONTENT && t->fd >= 0) ? 0 : -EACCES;
    /* These list the opener's IPC namespace, and so the machine's. Tools fall back on shmctl. */
    if (path_below(t->path, "/proc/sysvipc"))
        return -ENOENT;
    return reads && t->st.st_mode & S_IROTH ? 0 : -EACCES;
}

static int judge_device(const struct call *c, enum fs_operation operation, const struct target *t) {
    if (fs_operation_action(operation) == ACTION_FS_READ ||
        (operation == FS_WRITE_CONTENT && S_ISCHR(t->st.st_mode)) ||
        (operation == FS_SET_PERMISSIONS &&
         (c->m->veil ? veil_owns_terminal(c->m->veil, &t->st) : path_below(t->path, "/dev/pts"))))
        return 0;
    return -EROFS;
}

/* A chroot kept in the home, say, brings the machine's own /proc into the reach. */
static bool is_kernel_interface(const struct target *t) {
    struct statfs fs;
    if (t->fd < 0 || major(t->st.st_dev) != 0)
        return false;
    return fstatfs(t->fd, &fs) < 0 || fs.f_type == PROC_SUPER_MAGIC || fs.f_type == SYSFS_MAGIC ||
           fs.f_type == CGROUP_SUPER_MAGIC || fs.f_type == CGROUP2_SUPER_MAGIC;
}

static int judge_reach(struct call *c, enum fs_operation operation, const struct target *t,
                       const struct region *region, enum manner manner) {
    if (is_kernel_interface(t))
        return judge_refuse(c, operation, t->path,
                            (struct refusal){ "reach-floor", "is a kernel interface from "
                                                             "outside the box" });
    int refused = ask(c, operation, t->path, manner);
    /* With namespaces, the mount itself is read-only. */
    if (!refused && c->m->veil && !region->writable &&
        fs_operation_action(operation) != ACTION_FS_READ)
        return -EROFS;
    return refused;
}

/* With no namespaces these are the machine's own directories, and not empty ones. */
static int judge_skeleton(struct call *c, enum fs_operation operation, const struct target *t) {
    const struct config *config = c->m->config;
    if (fs_operation_action(operation) != ACTION_FS_READ)
        return -EROFS;
    if (!c->m->veil || S_ISLNK(t->st.st_mode) ||
        (S_ISDIR(t->st.st_mode) && t->st.st_mode & S_IROTH && !site_is_shared_scratch(t->path) &&
         !path_within(t->path, config->operator_home) &&
         !path_within(t->path, config->agent.home) &&
         !path_within(t->path, config->agent.workspace)))
        return 0;
    return site_is_shared_scratch(t->path) ? refuse_scratch(c, operation, t->path) : -EACCES;
}

int judge_by_guards(struct call *c, enum fs_operation operation, const struct target *t) {
    if (t->nameless || layout_find(&c->m->sandbox->layout, t->path)->area == AREA_OFFERED)
        return 0;
    struct refusal refusal = guards_check(c->m->guards, operation, t->path, &t->st);
    return refusal.gate ? judge_refuse(c, operation, t->path, refusal) : 0;
}

static int judge_with(struct call *c, enum fs_operation operation, const struct target *t,
                      enum manner manner) {
    if (t->nameless)
        return judge_nameless(c, operation, t);
    bool reads = fs_operation_action(operation) == ACTION_FS_READ;
    const struct region *region = layout_find(&c->m->sandbox->layout, t->path);
    enum area area = region->area;
    if (area == AREA_OFFERED && reads)
        return 0;
    struct refusal refusal = guards_check(c->m->guards, operation, t->path, &t->st);
    if (refusal.gate)
        return judge_refuse(c, operation, t->path, refusal);
    /* The kernel protects a mount point only from its own mount namespace, and ours is another. */
    if ((operation == FS_RENAME || fs_operation_action(operation) == ACTION_FS_DELETE) &&
        layout_pins(&c->m->sandbox->layout, t->path))
        return -EBUSY;

    switch (area) {
    case AREA_REACH:
        return judge_reach(c, operation, t, region, manner);
    case AREA_SYSTEM:
        if (!reads)
            return -EROFS;
        if (t->st.st_mode & S_IROTH && public_dirs_lead_to(c->m->public_dirs, t->path))
            return 0;
        return judge_refuse(c, operation, t->path,
                            (struct refusal){ "system", "is a system file that is not "
                                                        "world-readable, and no grant names it" });
    case AREA_PRIVATE:
        return 0;
    case AREA_PROC:
        return judge_proc(c, operation, t);
    case AREA_DEVICES:
        return judge_device(c, operation, t);
    case AREA_SKELETON:
    case AREA_LINK:
        return judge_skeleton(c, operation, t);
    default:
        return -EACCES;
    }
}

int judge(struct call *c, enum fs_operation operation, const struct target *t) {
    return judge_with(c, operation, t, PLAIN);
}

int judge_plain_read(struct call *c, const struct target *t) {
    return judge_with(c, S_ISDIR(t->st.st_mode) ? FS_ENUMERATE : FS_READ_CONTENT, t, WITHHELD);
}

bool judge_foresees(struct call *c, enum fs_operation operation, const char *path) {
    enum area area = layout_find(&c->m->sandbox->layout, path)->area;
    if ((area != AREA_REACH && area != AREA_SYSTEM && area != AREA_PRIVATE) ||
        guards_check(c->m->guards, operation, path, &(struct stat){ 0 }).gate)
        return false;
    if (area != AREA_REACH)
        return true;
    const struct request request = {
        .action = fs_operation_action(operation),
        .granted = grants_cover(c->m->process, operation, path, "/"),
        .fs = { path, operation },
    };
    if (grants_unwatched(c->m->process, path))
        return request.granted;
    return (request.granted || !c->m->process->tool) && policy_foresees(c->m->policy, &request);
}

int judge_granted_read(struct call *c, const struct target *t) {
    return judge_with(c, FS_READ_CONTENT, t, GRANTED);
}

int judge_departure(struct call *c, const struct target *t) {
    return judge_with(c, FS_RENAME, t, DEPARTING);
}

int judge_unresolved(struct call *c, enum fs_operation operation, const struct target *t,
                     int failure) {
    if (failure == -ENOENT && c->m->veil && fs_operation_action(operation) == ACTION_FS_WRITE &&
        site_is_shared_scratch(t->path) && veil_check(c, t))
        return refuse_scratch(c, operation, t->path);
    if (failure != -EACCES || layout_find(&c->m->sandbox->layout, t->path)->area != AREA_SEALED)
        return failure;
    struct refusal refusal = guards_check(c->m->guards, operation, t->path, &t->st);
    return refusal.gate ? judge_refuse(c, operation, t->path, refusal) : failure;
}

long judge_settle(struct call *c, long result, enum outcome_kind success) {
    bool recorded = true;
    for (size_t i = 0; i < c->permit_count; i++) {
        enum outcome_kind kind = c->permits[i].no_outcome ? OUTCOME_NONE : success;
        recorded &= policy_report(c->m->policy, c->permits[i].permit,
                                  (struct outcome){ .kind = result < 0 ? OUTCOME_FAILED : kind });
    }
    c->permits = NULL;
    c->permit_count = 0;
    return recorded ? result : -EIO;
}

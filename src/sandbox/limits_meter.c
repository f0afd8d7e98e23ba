#include "sandbox/limits_meter.h"

#include "base/beneath.h"
#include "base/io.h"
#include "base/lock.h"
#include "sandbox/sandbox.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <linux/kcmp.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

enum { PROC_FILE_MAX = 16 << 20, KIB = 1024, INODE_BYTES = 1024 };

struct meter {
    pthread_mutex_t mutex;
    const struct sandbox **members;
    size_t count, cap;
};

struct kin {
    pid_t pid, parent;
};

/* One pass over the box. */
struct tally {
    bool share_out;
    struct usage sum;
    struct buf scratch_devices; /* Each as smaps spells it, such as " 00:2f ". */
    bool by_name;               /* Scratch files count only for as long as they have a name. */
    struct kin *processes;      /* All that /proc lists, in its order, which is by number. */
    size_t count, cap;
};

struct meter *meter_new(void) {
    struct meter *m = xcalloc(1, sizeof *m);
    pthread_mutex_init(&m->mutex, NULL);
    return m;
}

void meter_free(struct meter *m) {
    if (m)
        free(m->members);
    free(m);
}

struct proc_path {
    char text[48];
};

static struct proc_path proc_path(pid_t pid, const char *name) {
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

void meter_add(struct meter *m, const struct sandbox *s) {
    LOCKED(&m->mutex);
    m->members = xgrow(m->members, m->count, &m->cap, sizeof(const struct sandbox *));
    m->members[m->count++] = s;
}

void meter_remove(struct meter *m, const struct sandbox *s) {
    LOCKED(&m->mutex);
    for (size_t i = 0; i < m->count; i++)
        if (m->members[i] == s)
            m->members[i] = m->members[--m->count];
}

static int by_pid(const void *a, const void *b) {
    return ((const struct kin *)a)->pid - ((const struct kin *)b)->pid;
}

/* Orphans pass to init, so no process can leave its descent. The list is no snapshot, and may hold
 * a cycle. */
static bool is_workload(const struct meter *m, const struct tally *t, const struct kin *k) {
    for (size_t steps = 0; k && steps < t->count; steps++) {
        for (size_t i = 0; i < m->count; i++)
            if (k->parent == m->members[i]->init_pid)
                return true;
        k = bsearch(&(struct kin){ .pid = k->parent }, t->processes, t->count, sizeof *k, by_pid);
    }
    return false;
}

static void drop_dir(DIR **dir) {
    if (*dir)
        closedir(*dir);
}

/* 0 after the last. */
static pid_t next_pid(DIR *dir) {
    uint64_t pid;
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (slice_to_u64(slice_of(entry->d_name), INT_MAX, &pid))
            return (pid_t)pid;
    return 0;
}

static bool read_entry(pid_t pid, const char *name, struct buf *out) {
    buf_truncate(out, 0);
    return read_file(AT_FDCWD, proc_path(pid, name).text, PROC_FILE_MAX, out);
}

/* The only text that a process controls is its name, in which the kernel escapes newlines. */
static uint64_t number_after(const struct buf *text, const char *key) {
    const char *at = strstr(buf_str(text), key);
    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

/* A process whose first thread has ended shows its memory only through another. Gives that thread
 * and its status, or 0. */
static pid_t find_live_thread(pid_t pid, struct buf *status) {
    SCOPED(drop_dir) DIR *threads = opendir(proc_path(pid, "task").text);
    for (pid_t tid; (tid = next_pid(threads));)
        if (read_entry(tid, "status", status) && number_after(status, "\nVmSize:"))
            return tid;
    return 0;
}

/* Whether a line of smaps is "RANGE PERMISSIONS OFFSET DEVICE ...", for a shared scratch file. */
static bool maps_scratch(const struct tally *t, struct slice line) {
    struct slice range, permissions, offset, device;
    return !(t->by_name && slice_ends(line, SLICE(" (deleted)"))) &&
           slice_cut(&line, ' ', &range) && slice_cut(&line, ' ', &permissions) &&
           slice_ends(permissions, SLICE("s")) && slice_cut(&line, ' ', &offset) &&
           slice_cut(&line, ' ', &device) &&
           memmem(buf_str(&t->scratch_devices), t->scratch_devices.len, device.ptr - 1,
                  device.len + 2);
}

/* Its share of shared memory, less the pages that are already counted as scratch files. */
static uint64_t shared_kib(const struct tally *t, pid_t tid, const struct buf *rollup) {
    uint64_t all = number_after(rollup, "\nPss_Shmem:"), counted = 0;
    SCOPED(buf_free) struct buf maps = { 0 };
    if (!all || !read_entry(tid, "smaps", &maps))
        return all;
    bool scratch = false;
    for (struct slice rest = buf_slice(&maps), line; slice_cut(&rest, '\n', &line);) {
        if (!slice_skip(&line, SLICE("Pss:"))) {
            scratch = scratch || maps_scratch(t, line);
        } else if (scratch) {
            counted += strtoull(line.ptr, NULL, 10);
            scratch = false;
        }
    }
    return all > counted ? all - counted : 0;
}

static bool waits_in_vfork(pid_t tid) {
    const unsigned long sharing = CLONE_VM | CLONE_VFORK;
    SCOPED(buf_free) struct buf call = { 0 };
    char *flags;
    if (!read_entry(tid, "syscall", &call))
        return false;
    long number = strtol(buf_str(&call), &flags, 10);
#ifdef SYS_vfork
    if (number == SYS_vfork)
        return true;
#endif
    return number == SYS_clone && (strtoul(flags, NULL, 16) & sharing) == sharing;
}

/* Between vfork and exec, a child shows its parent's memory as its own. Without kcmp, which
 * containers withhold, that is a child of the same size as a parent that waits in vfork. */
static bool borrows_memory(pid_t tid, const struct buf *status) {
    pid_t parent = (pid_t)number_after(status, "\nPPid:");
    long order = syscall(SYS_kcmp, tid, parent, KCMP_VM, 0L, 0L);
    SCOPED(buf_free) struct buf parents = { 0 };
    if (order >= 0 || !read_entry(parent, "status", &parents))
        return order == 0;
    if (number_after(status, "\nVmSize:") != number_after(&parents, "\nVmSize:") ||
        number_after(status, "\nVmPTE:") != number_after(&parents, "\nVmPTE:"))
        return false;
    SCOPED(drop_dir) DIR *threads = opendir(proc_path(parent, "task").text);
    for (pid_t thread; (thread = next_pid(threads));)
        if (waits_in_vfork(thread))
            return true;
    return false;
}

/* `status` is the thread's. */
static uint64_t memory_of(const struct tally *t, pid_t tid, const struct buf *status) {
    if (borrows_memory(tid, status))
        return 0;
    uint64_t kib = number_after(status, "\nVmPTE:");
    SCOPED(buf_free) struct buf shares = { 0 };
    if (t->share_out && read_entry(tid, "smaps_rollup", &shares))
        kib += number_after(&shares, "\nPss_Anon:") + shared_kib(t, tid, &shares) +
               number_after(&shares, "\nSwapPss:");
    else if (!t->share_out || (errno != ESRCH && errno != ENOENT))
        kib += number_after(status, "\nRssAnon:") + number_after(status, "\nRssShmem:") +
               number_after(status, "\nVmSwap:");
    return kib * KIB;
}

static void add_process(struct tally *t, pid_t pid) {
    SCOPED(buf_free) struct buf status = { 0 };
    if (!read_entry(pid, "status", &status))
        return;
    t->sum.tasks += number_after(&status, "\nThreads:");
    pid_t tid = number_after(&status, "\nVmSize:") ? pid : find_live_thread(pid, &status);
    if (tid)
        t->sum.bytes += memory_of(t, tid, &status);
}

static uint64_t size_of_tree(const char *path) {
    uint64_t bytes = 0;
    FTS *walk =
        fts_open((char *[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        const struct stat *st = entry->fts_statp;
        bytes += entry->fts_info == FTS_DP ? 0 : INODE_BYTES;
        if (entry->fts_info == FTS_F && st->st_nlink)
            bytes += (uint64_t)st->st_blocks * S_BLKSIZE / st->st_nlink;
    }
    if (walk)
        fts_close(walk);
    return bytes;
}

/* Without namespaces, scratch space is part of the machine's /tmp. That may not be memory at all,
 * and otherwise all that it holds is only an upper bound. */
static bool add_scratch(struct tally *t, const struct sandbox *s, struct err *e) {
    for (size_t i = 0; i < s->layout.count; i++) {
        const struct region *r = &s->layout.regions[i];
        if (!limits_is_scratch(&s->layout, r))
            continue;
        SCOPED(drop_fd) int top = open_beneath(s->root, r->path, O_PATH);
        if (top < 0 && errno == ENOENT && !sandbox_has_namespaces(s))
            continue; /* The sandbox has just ended, and its warden has cleared up. */
        struct statfs fs;
        struct stat st;
        if (top < 0 || fstatfs(top, &fs) < 0 || fstat(top, &st) < 0)
            return err_set(e, "measure the sandbox's %s: %m", r->path);
        if (fs.f_type != TMPFS_MAGIC)
            continue;
        buf_printf(&t->scratch_devices, " %02x:%02x ", major(st.st_dev), minor(st.st_dev));
        t->by_name |= !sandbox_has_namespaces(s);
        /* A tmpfs of unlimited size reports no use. */
        if (!sandbox_has_namespaces(s) && (t->share_out || !fs.f_blocks))
            t->sum.bytes += size_of_tree(r->path);
        else
            t->sum.bytes += (fs.f_blocks - fs.f_bfree) * (uint64_t)fs.f_bsize +
                            (fs.f_files - fs.f_ffree) * INODE_BYTES;
    }
    return true;
}

static void tally_free(struct tally *t) {
    buf_free(&t->scratch_devices);
    free(t->processes);
}

static bool list_processes(struct tally *t, struct err *e) {
    SCOPED(buf_free) struct buf status = { 0 };
    SCOPED(drop_dir) DIR *proc = opendir("/proc");
    if (!proc)
        return err_set(e, "list /proc: %m");
    for (pid_t pid; (pid = next_pid(proc));) {
        if (!read_entry(pid, "status", &status))
            continue;
        t->processes = xgrow(t->processes, t->count, &t->cap, sizeof *t->processes);
        t->processes[t->count++] = (struct kin){ pid, (pid_t)number_after(&status, "\nPPid:") };
    }
    return true;
}

static bool add_up(const struct meter *m, bool share_out, struct usage *out, struct err *e) {
    SCOPED(tally_free) struct tally t = { .share_out = share_out };
    for (size_t i = 0; i < m->count; i++)
        if (!add_scratch(&t, m->members[i], e))
            return false;
    if (!list_processes(&t, e))
        return false;
    for (size_t i = 0; i < t.count; i++)
        if (is_workload(m, &t, &t.processes[i]))
            add_process(&t, t.processes[i].pid);
    *out = t.sum;
    return true;
}

bool meter_read(struct meter *m, uint64_t allowed_bytes, struct usage *out, struct err *e) {
    LOCKED(&m->mutex);
    return add_up(m, false, out, e) && (out->bytes <= allowed_bytes || add_up(m, true, out, e));
}

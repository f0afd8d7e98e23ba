#include "sandbox/limits_meter.h"

#include "base/beneath.h"
#include "base/io.h"
#include "base/lock.h"
#include "sandbox/sandbox.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

enum { PROC_FILE_MAX = 16 << 20, KIB = 1024, INODE_BYTES = 1024 };

struct member {
    const struct sandbox *sandbox;
    ino_t pids; /* Its pid namespace, which no process can leave or nest another in. */
};

struct meter {
    pthread_mutex_t mutex;
    struct member *members;
    size_t count, cap;
};

/* One pass over the box. */
struct tally {
    bool share_out;
    struct usage sum;
    struct buf scratch_devices; /* Each as smaps spells it, such as " 00:2f ". */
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

/* 0 if it has gone, or is another user's. */
static ino_t pid_namespace(pid_t pid) {
    struct stat st;
    return stat(proc_path(pid, "ns/pid").text, &st) == 0 ? st.st_ino : 0;
}

bool meter_add(struct meter *m, const struct sandbox *s, struct err *e) {
    ino_t pids = pid_namespace(s->init_pid);
    if (!pids)
        return err_set(e, "find the sandbox in /proc, to measure it for [limits]: %m");
    LOCKED(&m->mutex);
    m->members = xgrow(m->members, m->count, &m->cap, sizeof *m->members);
    m->members[m->count++] = (struct member){ s, pids };
    return true;
}

void meter_remove(struct meter *m, const struct sandbox *s) {
    LOCKED(&m->mutex);
    for (size_t i = 0; i < m->count; i++)
        if (m->members[i].sandbox == s)
            m->members[i] = m->members[--m->count];
}

static bool is_workload(const struct meter *m, pid_t pid) {
    ino_t pids = pid_namespace(pid);
    for (size_t i = 0; i < m->count; i++)
        if (m->members[i].pids == pids)
            return pid != m->members[i].sandbox->init_pid;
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
    return slice_cut(&line, ' ', &range) && slice_cut(&line, ' ', &permissions) &&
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

/* `status` is the thread's. */
static uint64_t memory_of(const struct tally *t, pid_t tid, const struct buf *status) {
    /* Between vfork and exec, a child shows its parent's memory as its own. */
    if (syscall(SYS_kcmp, tid, (pid_t)number_after(status, "\nPPid:"), KCMP_VM, 0L, 0L) == 0)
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

static bool add_scratch(struct tally *t, const struct sandbox *s, struct err *e) {
    for (size_t i = 0; i < s->layout.count; i++) {
        const struct region *r = &s->layout.regions[i];
        if (!limits_is_scratch(&s->layout, r))
            continue;
        SCOPED(drop_fd) int top = open_beneath(s->root, r->path, O_PATH);
        struct statfs fs;
        struct stat st;
        if (top < 0 || fstatfs(top, &fs) < 0 || fstat(top, &st) < 0)
            return err_set(e, "measure the sandbox's %s: %m", r->path);
        buf_printf(&t->scratch_devices, " %02x:%02x ", major(st.st_dev), minor(st.st_dev));
        t->sum.bytes += (fs.f_blocks - fs.f_bfree) * (uint64_t)fs.f_bsize +
                        (fs.f_files - fs.f_ffree) * INODE_BYTES;
    }
    return true;
}

static void tally_free(struct tally *t) {
    buf_free(&t->scratch_devices);
}

static bool add_up(const struct meter *m, bool share_out, struct usage *out, struct err *e) {
    SCOPED(tally_free) struct tally t = { .share_out = share_out };
    for (size_t i = 0; i < m->count; i++)
        if (!add_scratch(&t, m->members[i].sandbox, e))
            return false;
    SCOPED(drop_dir) DIR *proc = opendir("/proc");
    if (!proc)
        return err_set(e, "list /proc: %m");
    for (pid_t pid; (pid = next_pid(proc));)
        if (is_workload(m, pid))
            add_process(&t, pid);
    *out = t.sum;
    return true;
}

bool meter_read(struct meter *m, uint64_t allowed_bytes, struct usage *out, struct err *e) {
    LOCKED(&m->mutex);
    return add_up(m, false, out, e) && (out->bytes <= allowed_bytes || add_up(m, true, out, e));
}

#include "mediate/task.h"

#include "base/io.h"
#include "base/mem.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { PROC_FILE_MAX = 1 << 20, THREAD_PIDFD = O_EXCL };

struct task_entry task_entry(pid_t tid, const char *name) {
    struct task_entry entry;
    snprintf(entry.text, sizeof entry.text, "%d/%s", tid, name);
    return entry;
}

struct task_entry task_descriptor_entry(pid_t tid, int fd) {
    struct task_entry entry;
    snprintf(entry.text, sizeof entry.text, fd == AT_FDCWD ? "%d/cwd" : "%d/fd/%d", tid, fd);
    return entry;
}

pid_t task_of_proc_path(const char *path, const char **entry) {
    struct slice name = slice_of(path);
    uint64_t number;
    *entry = "";
    if (!slice_skip(&name, SLICE("/proc/")))
        return 0;
    *entry = strchrnul(name.ptr, '/');
    name.len = (size_t)(*entry - name.ptr);
    return slice_to_u64(name, INT32_MAX, &number) ? (pid_t)number : 0;
}

/* The last number on the line that `key` begins. The only text that a task controls is its name,
 * in which the kernel escapes newlines. */
static uint64_t field(const struct buf *status, const char *key, int base) {
    const char *at = strstr(buf_str(status), key);
    if (!at)
        return 0;
    const char *end = strchrnul(at + 1, '\n');
    const char *tab = memrchr(at, '\t', (size_t)(end - at));
    return tab ? strtoull(tab + 1, NULL, base) : 0;
}

bool task_read(int proc, pid_t tid, struct task *out) {
    SCOPED(buf_free) struct buf status = { 0 };
    if (!read_file(proc, task_entry(tid, "status").text, PROC_FILE_MAX, &status))
        return false;
    uint64_t blocked = field(&status, "\nSigBlk:", 16);
    uint64_t for_thread = field(&status, "\nSigPnd:", 16) & ~blocked;
    *out = (struct task){
        .process = (pid_t)field(&status, "\nTgid:", 10),
        .parent = (pid_t)field(&status, "\nPPid:", 10),
        .tracer = (pid_t)field(&status, "\nTracerPid:", 10),
        .inner_process = (pid_t)field(&status, "\nNStgid:", 10),
        .inner_thread = (pid_t)field(&status, "\nNSpid:", 10),
        .umask = (mode_t)field(&status, "\nUmask:", 8),
        .signal_for_thread = for_thread,
        .signals = for_thread | (field(&status, "\nShdPnd:", 16) & ~blocked),
        .unheeded = blocked | field(&status, "\nSigIgn:", 16),
        .single_threaded = field(&status, "\nThreads:", 10) == 1,
    };
    return out->process > 0;
}

bool task_read_stat(int proc, pid_t tid, struct task_stat *out) {
    enum {
        FIRST_NUMBER = 4,
        PARENT = 4,
        GROUP = 5,
        SESSION = 6,
        TERMINAL = 7,
        STARTED = 22,
        ASLEEP = 35, /* Shown only to a reader who is shown STATUS. */
        STATUS = 52
    };
    SCOPED(buf_free) struct buf stat = { 0 };
    if (!read_file(proc, task_entry(tid, "stat").text, PROC_FILE_MAX, &stat))
        return false;
    /* The name may hold anything, but nothing after it holds a parenthesis. */
    const char *name_end = strrchr(buf_str(&stat), ')');
    if (!name_end || strlen(name_end) < sizeof ") S")
        return false;
    uint64_t numbers[STATUS + 1];
    const char *at = name_end + strlen(") S");
    for (size_t i = FIRST_NUMBER; i <= STATUS; i++) {
        char *next;
        numbers[i] = strtoull(at, &next, 10);
        if (next == at)
            return false;
        at = next;
    }
    *out = (struct task_stat){
        .state = name_end[2],
        .parent = (pid_t)numbers[PARENT],
        .group = (pid_t)numbers[GROUP],
        .session = (pid_t)numbers[SESSION],
        .terminal = (dev_t)numbers[TERMINAL],
        .started = numbers[STARTED],
        .wait_status = (int)numbers[STATUS],
        .shows_all = numbers[ASLEEP],
    };
    return true;
}

bool task_is_stopped(int proc, pid_t tid) {
    struct task_stat task;
    return task_read_stat(proc, tid, &task) && task.state == 'T';
}

bool task_has_stopped_thread(int proc, pid_t pid) {
    SCOPED(drop_str) char *path = xformat("/proc/%d/task", pid);
    DIR *all = opendir(path);
    bool found = false;
    uint64_t tid;
    for (const struct dirent *entry; all && !found && (entry = readdir(all));)
        found = slice_to_u64(slice_of(entry->d_name), INT32_MAX, &tid) &&
                task_is_stopped(proc, (pid_t)tid);
    if (all)
        closedir(all);
    return found;
}

enum relation { CHILD_OF, IN_GROUP };

static pid_t find(int proc, enum relation relation, pid_t id) {
    DIR *all = opendir("/proc");
    pid_t found = all ? 0 : -1;
    uint64_t other;
    struct task_stat task;
    for (const struct dirent *entry; !found && (entry = readdir(all));)
        if (slice_to_u64(slice_of(entry->d_name), INT32_MAX, &other) &&
            task_read_stat(proc, (pid_t)other, &task) &&
            (relation == CHILD_OF ? task.parent : task.group) == id)
            found = (pid_t)other;
    if (all)
        closedir(all);
    return found;
}

pid_t task_find_in_group(int proc, pid_t group) {
    return find(proc, IN_GROUP, group);
}

bool task_may_have_children(int proc, pid_t pid) {
    SCOPED(buf_free) struct buf children = { 0 };
    char name[48];
    snprintf(name, sizeof name, "task/%d/children", pid);
    if (read_file(proc, task_entry(pid, name).text, 0, &children))
        return false;
    /* A kernel can be built without that file. */
    return errno != ENOENT || find(proc, CHILD_OF, pid) != 0;
}

bool task_is_out_of_descriptors(int proc, pid_t tid) {
    struct rlimit limit;
    if (prlimit(tid, RLIMIT_NOFILE, NULL, &limit) < 0)
        return false;
    /* Numbers are given out from the bottom, so the first look nearly always settles it. */
    for (rlim_t fd = limit.rlim_cur; fd-- > 0;) {
        char name[32];
        struct stat st;
        snprintf(name, sizeof name, "fd/%u", (unsigned)fd);
        if (fstatat(proc, task_entry(tid, name).text, &st, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
    }
    return true;
}

int task_own_pidfd(pid_t tid) {
    return (int)syscall(SYS_pidfd_open, tid, THREAD_PIDFD);
}

int task_pidfd(int proc, pid_t tid) {
    int fd = task_own_pidfd(tid);
    struct task task;
    /* Before Linux 6.9 only a process has a pidfd. Its threads nearly always share its table. */
    if (fd < 0 && errno == EINVAL && task_read(proc, tid, &task))
        fd = (int)syscall(SYS_pidfd_open, task.process, 0);
    return fd;
}

static bool can_take;

static void try_taking(void) {
    /* A filter answers before the kernel has looked at the arguments. */
    can_take = syscall(SYS_pidfd_getfd, -1, -1, 0) < 0 && errno == EBADF;
}

bool task_can_take_descriptors(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_taking);
    return can_take;
}

/* Only its first lines are read: an inotify instance goes on to list every watch. */
static bool read_start(int dir, const char *path, char *out, size_t cap) {
    SCOPED(drop_fd) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, out, cap - 1));
    out[got < 0 ? 0 : got] = '\0';
    return got > 0;
}

int task_descriptor_flags(int proc, int dir, const char *entry, int object) {
    char theirs[256], ours[256], our_entry[32];
    snprintf(our_entry, sizeof our_entry, "self/fdinfo/%d", object);
    if (!read_start(dir, entry, theirs, sizeof theirs) ||
        !read_start(proc, our_entry, ours, sizeof ours))
        return O_PATH;
    const char *flags = strstr(theirs, "\nflags:");
    const char *their_identity = strstr(theirs, "\nmnt_id:");
    const char *our_identity = strstr(ours, "\nmnt_id:");
    const char *our_inode = strstr(ours, "\nino:");
    if (!flags || !their_identity || !our_identity || !our_inode)
        return O_PATH;
    size_t len = (size_t)(strchrnul(our_inode + 1, '\n') - our_identity) + 1;
    if (strncmp(their_identity, our_identity, len) != 0)
        return O_PATH;
    return (int)strtoul(flags + strlen("\nflags:"), NULL, 8);
}

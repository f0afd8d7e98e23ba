#include "mediate/launch/trace.h"

#include "base/io.h"
#include "mediate/judge.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { MAPS_MAX = 1 << 20 };

bool trace_begin(struct call *c) {
    const long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
    if (ptrace(PTRACE_SEIZE, c->tid, 0L, options) < 0)
        return false;
    /* A failed execve raises no event, so this stops the caller on its way back instead. */
    ptrace(PTRACE_INTERRUPT, c->tid, 0L, 0L);
    return true;
}

/* This thread has no children, and traces one task. */
static pid_t await(int *status) {
    return TEMP_FAILURE_RETRY(waitpid(-1, status, __WALL | __WNOTHREAD));
}

static struct trace await_stop(struct call *c, bool was_waiting) {
    int status;
    pid_t pid = await(&status);
    if (pid < 0 || !WIFSTOPPED(status))
        return (struct trace){ .stop = TRACE_GONE };
    int event = status >> 16;
    const struct trace returned = { TRACE_RETURNED, pid, event ? 0 : WSTOPSIG(status) };
    if (!was_waiting) {
        trace_release(returned);
        return (struct trace){ .stop = TRACE_GONE };
    }
    if (event != PTRACE_EVENT_EXEC)
        return returned;
    c->tid = pid;
    c->program = NULL;
    c->stopped = true;
    return (struct trace){ TRACE_LOADED, pid, 0 };
}

struct trace trace_across_exec(struct call *c) {
    return await_stop(c, call_continue(c));
}

void trace_answer(struct call *c, long result) {
    trace_release(await_stop(c, call_answer(c, result)));
}

struct trace trace_replace_call(struct call *c, struct system_call other) {
    struct trace t = await_stop(c, call_answer(c, -EACCES));
    struct user_regs_struct registers;
    if (t.stop == TRACE_RETURNED && registers_get(t.pid, &registers)) {
        registers_aim(&registers, c->resumes_at, other);
        registers_set(t.pid, registers);
    }
    return t;
}

static bool entry_is(const struct call *c, const char *entry, const struct stat *expected) {
    struct stat st;
    return fstatat(c->m->proc, task_entry(c->tid, entry).text, &st, 0) == 0 &&
           st.st_dev == expected->st_dev && st.st_ino == expected->st_ino;
}

/* The kernel also maps whatever file the program names as its loader. A program that the workload
 * wrote could name one that it may not read. */
static bool may_read_mapped_files(struct call *c, const char *program) {
    SCOPED(buf_free) struct buf maps = { 0 };
    if (!read_file(c->m->proc, task_entry(c->tid, "maps").text, MAPS_MAX, &maps))
        return false;
    struct slice rest = buf_slice(&maps), line, before, judged = { 0 };
    while (slice_cut(&rest, '\n', &line)) {
        if (!slice_cut(&line, '/', &before))
            continue;
        struct slice path = { line.ptr - 1, line.len + 1 };
        /* The kernel's escape for a newline is ambiguous. */
        if (memmem(path.ptr, path.len, "\\012", 4))
            return false;
        if (slice_is(path, program) || slice_eq(path, judged))
            continue;
        TARGET(t);
        SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
        const char *name = arena_str(&c->arena, path);
        if (name_says_deleted(name) || resolve_text(c, AT_FDCWD, name, 0, &t) ||
            judge(c, FS_READ_CONTENT, &t))
            return false;
        judged = path;
    }
    return true;
}

bool trace_matches(struct call *c, const struct image *expected, const struct target *cwd) {
    SCOPED(buf_free) struct buf cmdline = { 0 };
    return entry_is(c, "exe", &expected->file) && entry_is(c, "cwd", &cwd->st) &&
           read_file(c->m->proc, task_entry(c->tid, "cmdline").text, expected->cmdline.len,
                     &cmdline) &&
           slice_eq(buf_slice(&cmdline), buf_slice(&expected->cmdline)) &&
           (expected->is_system || may_read_mapped_files(c, expected->path));
}

/* A task that dies while traced is kept from its parent until the tracer has seen it. */
static void await_death(void) {
    int status;
    while (await(&status) > 0 && WIFSTOPPED(status))
        continue;
}

bool trace_is_held(struct trace t) {
    unsigned long message;
    return ptrace(PTRACE_GETEVENTMSG, t.pid, 0L, &message) == 0;
}

void trace_release(struct trace t) {
    if (t.stop != TRACE_GONE && ptrace(PTRACE_DETACH, t.pid, 0L, (long)t.signal) < 0)
        await_death();
}

void trace_kill(struct trace t) {
    kill(t.pid, SIGKILL);
    await_death();
}

#include "mediate/launch/relay.h"

#include "base/path.h"
#include "mediate/handlers.h"
#include "mediate/handover.h"
#include "mediate/launch/processes.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

static bool leads_with(const struct program *p, const struct process_config *tool) {
    size_t same = 1;
    while (same < tool->command.count && same < p->argv.count &&
           strcmp(tool->command.items[same], p->argv.items[same]) == 0)
        same++;
    return same == tool->command.count;
}

/* By name, since one file may be many programs, and the agent may have only an alias. Nothing of
 * the caller's file runs, so a name cannot lend it the server's sandbox. */
static bool names_server(const struct program *p, const struct process_config *server) {
    const char *name = server->command.items[0];
    return p->name ? strcmp(p->name, name) == 0
                   : strcmp(p->file.path, server->program) == 0 &&
                         strcmp(path_name(p->spelling), name) == 0;
}

struct tool_choice tool_choose(const struct config *c, const struct program *p) {
    struct tool_choice choice = { 0 };
    for (size_t i = 0; !p->file.nameless && i < c->tool_count; i++) {
        const struct process_config *tool = &c->tools[i];
        if (tool->is_server ? !names_server(p, tool) : strcmp(tool->program, p->file.path) != 0)
            continue;
        if (tool->is_server && !tool->shares_program)
            return (struct tool_choice){ tool, true };
        choice.file_is_named |= !tool->is_server;
        if (leads_with(p, tool) &&
            (!choice.tool || tool->command.count > choice.tool->command.count))
            choice.tool = tool;
    }
    return choice;
}

const char *tool_directory(const struct config *c, const struct process_config *tool,
                           const char *cwd) {
    if (tool->workspace)
        return tool->workspace;
    bool usable = path_within(cwd, c->agent.workspace);
    for (size_t i = 0; i < tool->grant_count; i++)
        usable |= tool->grants[i].kind != GRANT_DENY && path_within(cwd, tool->grants[i].path);
    return usable ? cwd : c->agent.workspace;
}

/* Many programs act on argv[0], so the caller does not choose it. It is the name that was judged,
 * unless fixed arguments say that the table means one use of the program only. */
struct tool_launch *tool_launch_new(const struct process_config *tool, const struct program *p,
                                    const char *cwd) {
    struct tool_launch *l = xcalloc(1, sizeof *l);
    *l = (struct tool_launch){ .tool = tool, .streams = { -1, -1, -1 }, .relay = -1 };
    const char *name = p->name && tool->command.count == 1 ? p->name : tool->command.items[0];
    for (size_t i = 0; !tool->is_server && i < p->argv.count; i++)
        *ARENA_PUSH(&l->arena, l->argv.items, l->argv.count) =
            arena_str(&l->arena, slice_of(i ? p->argv.items[i] : name));
    if (tool->is_server)
        l->argv = tool->command;
    l->cwd = arena_str(&l->arena, slice_of(cwd));
    return l;
}

void tool_launch_free(struct tool_launch *l) {
    if (!l)
        return;
    for (size_t i = 0; i < COUNT(l->streams); i++)
        drop_fd(&l->streams[i]);
    drop_fd(&l->relay);
    arena_free(&l->arena);
    free(l);
}

bool relay_is_program(const struct call *c, const struct program *p) {
    struct stat self;
    return fstatat(c->m->proc, "self/exe", &self, 0) == 0 && self.st_dev == p->file.st.st_dev &&
           self.st_ino == p->file.st.st_ino;
}

int relay_lend_program(struct call *c) {
    SCOPED(drop_fd) int self = openat(c->m->proc, "self/exe", O_RDONLY | O_CLOEXEC);
    return self < 0 ? -errno : call_give_fd(c, self);
}

struct trace relay_redirect(struct call *c, const struct program *p, int lent) {
    /* The NUL that ends the caller's own path serves as the empty one. */
    const uint64_t empty = c->first.address + strlen(p->spelling);
    return trace_replace_call(
        c, (struct system_call){ SYS_execveat,
                                 { (uint64_t)lent, empty, c->values[0], 0, AT_EMPTY_PATH } });
}

/* A stream that is closed becomes /dev/null. A directory would lead into the caller's own view. */
static int borrow_stream(struct call *c, int number) {
    SCOPED(drop_fd) int fd = call_borrow_fd(c, number);
    struct stat st;
    if (fd == -EBADF || (fd >= 0 && fstat(fd, &st) == 0 && S_ISDIR(st.st_mode)))
        return (int)result_of(open("/dev/null", O_RDWR | O_CLOEXEC));
    return take_fd(&fd);
}

static int gather_descriptors(struct call *c, struct tool_launch *l, int *theirs) {
    int pair[2], failed = 0;
    /* All are asked for, so that one loan brings them all. */
    for (int i = 0; i <= STDERR_FILENO; i++)
        if ((l->streams[i] = borrow_stream(c, i)) < 0)
            failed = l->streams[i];
    for (int i = 0; failed && i <= STDERR_FILENO; i++)
        drop_fd(&l->streams[i]);
    if (failed)
        return failed;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    l->relay = pair[0];
    *theirs = pair[1];
    return 0;
}

/* The relay's first call. Its streams are now those that the program would have had. */
long on_relay(struct call *c) {
    struct task task;
    struct process *p = NULL;
    if (!task_read(c->m->proc, c->tid, &task) ||
        !(p = processes_open(c->m->processes, task.process)))
        return -EPERM;
    struct tool_launch *l = p->attempt.tool;
    int theirs = -1, failed = l ? gather_descriptors(c, l, &theirs) : -EPERM;
    if (!failed) {
        l->umask = task.umask;
        l->permit = p->attempt.permit;
        p->attempt.permit = NULL;
        p->attempt.tool = NULL;
    }
    if (failed != CALL_AGAIN)
        processes_abandon(c->m->processes, p);
    processes_close(c->m->processes, p);
    if (failed)
        return failed;
    c->m->tool_host.start(c->m->tool_host.context, l);
    handover(c, theirs, true);
    return 0;
}

bool relay_is_self(void) {
    const char *launched_as = (const char *)getauxval(AT_EXECFN);
    return !environ[0] && launched_as && slice_starts(slice_of(launched_as), SLICE("/dev/fd/"));
}

int relay_connect(void) {
    /* An obsolete call, which containers allow, and which is harmless where no mediator answers. */
    return (int)syscall(SYS_remap_file_pages, 0L, 0L, 0L, 0L, 0L);
}

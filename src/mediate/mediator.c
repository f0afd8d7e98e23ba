#include "mediate/mediator.h"

#include "mediate/approval.h"
#include "mediate/caller.h"
#include "mediate/capture.h"
#include "mediate/explain.h"
#include "mediate/guards.h"
#include "mediate/handlers.h"
#include "mediate/launch/exit_status.h"
#include "mediate/launch/processes.h"
#include "mediate/loan/loan.h"
#include "mediate/net/loopback.h"
#include "mediate/pool.h"
#include "mediate/public_dirs.h"
#include "mediate/resolve.h"
#include "mediate/veil.h"
#include "sandbox/aliases.h"
#include "sandbox/filter.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

static call_handler *const handlers[CALL_KINDS] = {
    [CALL_OPEN] = on_open,
    [CALL_MKDIR] = on_mkdir,
    [CALL_MKNOD] = on_mknod,
    [CALL_SYMLINK] = on_symlink,
    [CALL_LINK] = on_link,
    [CALL_UNLINK] = on_unlink,
    [CALL_RENAME] = on_rename,
    [CALL_TRUNCATE] = on_truncate,
    [CALL_CHMOD] = on_chmod,
    [CALL_CHOWN] = on_chown,
    [CALL_UTIME] = on_utime,
    [CALL_UTIMES] = on_utimes,
    [CALL_UTIMENS] = on_utimens,
    [CALL_SETXATTR] = on_setxattr,
    [CALL_REMOVEXATTR] = on_removexattr,
    [CALL_WATCH] = on_watch,
    [CALL_FLOCK] = on_lock,
    [CALL_FCNTL] = on_fcntl,
    [CALL_IOCTL] = on_ioctl,
    [CALL_CONNECT] = on_connect,
    [CALL_BIND] = on_bind,
    [CALL_PEER_NAME] = on_peer_name,
    [CALL_EXEC] = on_exec,
    [CALL_EXIT] = on_exit_group,
    [CALL_RELAY] = on_relay,
    [CALL_TUNE] = on_tune,
    [CALL_PRIORITY] = on_priority,
    [CALL_JOIN_GROUP] = on_join_group,
    [CALL_SOCKET] = on_socket,
    [CALL_LISTEN] = on_listen,
    [CALL_ACCEPT] = on_accept,
    [CALL_OWN_NAME] = on_own_name,
    [CALL_GET_OPTION] = on_get_option,
    [CALL_SET_OPTION] = on_set_option,
    [CALL_SEND_TO] = on_send_to,
    [CALL_RECEIVE_FROM] = on_receive_from,
    [CALL_RECEIVE_MESSAGE] = on_receive_message,
};

/* A thread's own memory. */
struct desk {
    struct seccomp_notif notice;
    bool crowded;
    struct call call;
    struct known_caller known;
};

static int receive(void *context, void *scratch, bool crowded) {
    struct mediator *m = context;
    struct desk *desk = scratch;
    desk->crowded = crowded;
    if (!crowded) /* Or the core is better left to the other callers. */
        caller_await(&desk->known, m->sandbox->calls);
    desk->notice = (struct seccomp_notif){ 0 };
    if (ioctl(m->sandbox->calls, SECCOMP_IOCTL_NOTIF_RECV, &desk->notice) == 0)
        return (int)desk->notice.pid;
    if (errno != EINTR && errno != ENOENT)
        die("receive a system call: %m");
    /* Once the last process has gone, the kernel answers at once. Rest until pool_stop. */
    struct pollfd listener = { m->sandbox->calls, POLLIN, 0 };
    if (errno == ENOENT && poll(&listener, 1, 0) == 1 && listener.revents & POLLHUP)
        poll(NULL, 0, 100);
    return -1;
}

static void sort_arguments(struct call *c, const struct mediated_call *rule, const __u64 *args) {
    size_t values = 0;
    for (const char *letter = rule->shape; *letter; letter++, args++) {
        struct path_argument *path = *letter == 'D' || *letter == 'P' ? &c->second : &c->first;
        if (*letter == 'f') {
            c->flags |= (int)*args;
        } else if (*letter == '.') {
            c->values[values++] = *args;
        } else if (*letter == 'p' || *letter == 'P') {
            path->address = *args;
        } else {
            path->dir = (int)*args;
            path->is_handle = *letter == 'h';
        }
    }
}

static void serve(void *context, void *scratch, struct worker *self) {
    struct mediator *m = context;
    struct desk *desk = scratch;
    struct call *c = &desk->call;
    unsigned number = (unsigned)desk->notice.data.nr;
    const struct mediated_call *rule = number < CALL_NUMBERS ? m->by_number[number] : NULL;
    if (!rule)
        die("the filter passed on system call %u, which has no handler", number);

    arena_reset(&c->arena);
    buf_truncate(&c->denial, 0);
    *c = (struct call){
        .m = m,
        .worker = self,
        .id = desk->notice.id,
        .made.number = number,
        .resumes_at = desk->notice.data.instruction_pointer,
        .tid = (pid_t)desk->notice.pid,
        .first.dir = AT_FDCWD,
        .second.dir = AT_FDCWD,
        .flags = rule->flags,
        .crowded = desk->crowded,
        .arena = c->arena,
        .denial = c->denial,
        .known = &desk->known,
    };
    memcpy(c->made.arguments, desk->notice.data.args, sizeof c->made.arguments);
    sort_arguments(c, rule, desk->notice.data.args);
    caller_arrived(c);

    if (rule->kind == CALL_EXEC)
        m->launches_begun++;
    long result = approval_serve(c, handlers[rule->kind]);
    if (rule->kind == CALL_EXEC)
        m->launches_ended++;
    if (result == CALL_AGAIN && !c->answered)
        result = loan_arrange(c);
    loan_return(c);
    call_explain(c, result);
    if (!c->answered)
        interruption_answer(c, result);
    caller_answered(c->known);
    policy_log_withheld(m->policy);
}

static bool should_interrupt(void *scratch) {
    return interruption_is_due(&((struct desk *)scratch)->call);
}

int call_cannot_wait(struct call *c) {
    buf_printf(&c->denial,
               "refused a call that could block: %d already wait on a FIFO, to connect or for the "
               "operator.",
               POOL_WAITING_MAX);
    return -EAGAIN;
}

static void release(void *scratch) {
    struct call *c = &((struct desk *)scratch)->call;
    arena_free(&c->arena);
    buf_free(&c->denial);
    caller_forget(&((struct desk *)scratch)->known);
}

static void init_tree_lock(struct mediator *m) {
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    m->tree = &m->own_tree;
    pthread_rwlock_init(m->tree, &attributes);
    pthread_rwlockattr_destroy(&attributes);
}

static void find_search_dirs(struct mediator *m) {
    for (size_t i = 0; i < m->process->search_dirs.count; i++) {
        const char *dir = m->process->search_dirs.items[i];
        char found[PATH_MAX];
        if (*dir != '/')
            continue;
        *ARENA_PUSH(&m->arena, m->search_dirs.items, m->search_dirs.count) =
            realpath(dir, found) ? arena_str(&m->arena, slice_of(found)) : dir;
    }
    const char *aliases = m->process->tool ? NULL : aliases_dir(&m->arena, m->config);
    if (aliases)
        *ARENA_PUSH(&m->arena, m->search_dirs.items, m->search_dirs.count) = aliases;
}

static struct mediator *mediator_make(const struct config *c, const struct process_config *process,
                                      struct sandbox *sandbox, struct policy *policy,
                                      struct denials *denials) {
    struct mediator *m = xcalloc(1, sizeof *m);
    *m = (struct mediator){
        c,
        process,
        sandbox,
        policy,
        denials,
        .proc = open("/proc", O_PATH | O_CLOEXEC),
        .own_fds = -1,
        .loans = loans_new(),
        .guards = guards_new(c, process, &sandbox->layout, sandbox->root),
        .veil = veil_new(sandbox),
        .public_dirs = public_dirs_new(sandbox->root),
        .bound_sockets = bound_sockets_new(),
        .peers = peers_new(),
    };
    find_search_dirs(m);
    resolve_prepare(m);
    for (const struct mediated_call *rule = mediated_calls; rule->name; rule++) {
        int number = filter_call_number(rule->name);
        if (number >= 0 && number < CALL_NUMBERS)
            m->by_number[number] = rule;
    }
    return m;
}

static bool start_threads(struct mediator *m, struct err *e) {
    const struct pool_work work = { sizeof(struct desk), receive, serve,
                                    should_interrupt,    release, m };
    return (m->pool = pool_new(work, e)) != NULL;
}

struct mediator *mediator_new(const struct config *c, struct sandbox *sandbox,
                              struct policy *policy, struct denials *denials, struct tool_host host,
                              struct err *e) {
    struct mediator *m = mediator_make(c, &c->agent, sandbox, policy, denials);
    m->tool_host = host;
    init_tree_lock(m);
    if ((m->processes = processes_new(policy, m->proc, e)) && start_threads(m, e))
        return m;
    mediator_stop(m);
    return NULL;
}

bool mediator_serve(struct mediator *m, struct err *e) {
    if (m->proc < 0 || (m->own_fds = open("/proc/self/fd", O_PATH | O_CLOEXEC)) < 0)
        return err_set(e, "open /proc: %m");
    m->wakes_in_place = calls_wake_in_place(m, true);
    if (!loopback_new(&m->loopback, m, e) || !processes_expect(m->processes, m->sandbox->agent, e))
        return false;
    pool_open(m->pool);
    return true;
}

struct mediator *mediator_start_empty(const struct config *c, struct policy *policy,
                                      struct denials *denials, struct err *e) {
    struct mediator *m = xcalloc(1, sizeof *m);
    *m = (struct mediator){ c,
                            &c->agent,
                            NULL,
                            policy,
                            denials,
                            .proc = open("/proc", O_PATH | O_CLOEXEC),
                            .own_fds = -1,
                            .bound_sockets = bound_sockets_new() };
    init_tree_lock(m);
    if (m->proc < 0)
        err_format(e, "open /proc: %m");
    else if ((m->processes = processes_new(policy, m->proc, e)))
        return m;
    mediator_stop(m);
    return NULL;
}

struct mediator *mediator_start_beside(const struct mediator *agents,
                                       const struct process_config *tool, struct sandbox *sandbox,
                                       struct err *e) {
    struct mediator *m =
        mediator_make(agents->config, tool, sandbox, agents->policy, agents->denials);
    m->processes = agents->processes;
    m->tree = agents->tree;
    if (start_threads(m, e) && mediator_serve(m, e))
        return m;
    mediator_stop(m);
    return NULL;
}

bool mediator_needs_exit_calls(void) {
    return !exit_status_outlives_reaping();
}

void mediator_collect_exits(struct mediator *m) {
    processes_collect(m->processes);
}

int mediator_exits_fd(const struct mediator *m) {
    return processes_fd(m->processes);
}

void mediator_stop(struct mediator *m) {
    if (m->pool)
        pool_stop(m->pool);
    if (m->process->tool)
        processes_collect(m->processes);
    else
        processes_free(m->processes);
    bound_sockets_free(m->bound_sockets);
    peers_free(m->peers);
    loopback_free(m->loopback);
    public_dirs_free(m->public_dirs);
    loans_free(m->loans);
    guards_free(m->guards);
    veil_free(m->veil);
    drop_fd(&m->proc);
    drop_fd(&m->own_fds);
    arena_free(&m->arena);
    free(m);
}

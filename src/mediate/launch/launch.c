/* execve: which launches are events, and which of those need a permit of their own. */
#include "mediate/handlers.h"

#include "base/clock.h"
#include "mediate/caller.h"
#include "mediate/explain.h"
#include "mediate/grants.h"
#include "mediate/judge.h"
#include "mediate/launch/processes.h"
#include "mediate/launch/relay.h"
#include "mediate/pool.h"
#include "mediate/task.h"

#include <fcntl.h>

enum { RETRY_MS = 1000 };

struct launch {
    struct call *c;
    struct process *process;
    struct program program;
    struct target cwd;
    struct image image;
    struct buf arguments; /* After the first. */
    bool is_env_step;
    bool is_relay;                     /* The second half of a tool's launch. */
    const struct process_config *tool; /* The first half. */
};

static void drop_launch(struct launch *l) {
    drop_target(&l->program.file);
    drop_target(&l->cwd);
    buf_free(&l->image.cmdline);
    buf_free(&l->arguments);
    if (l->process)
        processes_close(l->c->m->processes, l->process);
}

static const char *directory_of(const struct launch *l) {
    return l->tool ? tool_directory(l->c->m->config, l->tool, l->cwd.path) : l->cwd.path;
}

static bool starts_server(const struct launch *l) {
    return l->tool && l->tool->is_server;
}

static struct request request_for(struct launch *l) {
    const struct program *p = &l->program;
    struct request request = {
        .action = program_is_builtin(p) && !l->tool ? ACTION_SHELL_EXEC : ACTION_SHELL_SPAWN,
        .petition = &l->c->petition,
        .can_wait = true,
        .caller = call_program(l->c),
        .launch = { p->name, p->file.path, directory_of(l), p->argv.items + 1, p->argv.count - 1 },
    };
    if (starts_server(l)) {
        request.launch.name = l->tool->command.items[0];
        request.launch.path = l->tool->program;
        request.launch.args = l->tool->command.items + 1;
        request.launch.arg_count = l->tool->command.count - 1;
    }
    if (l->tool) {
        request.launch.stores = l->tool->credential_reads.items;
        request.launch.store_count = l->tool->credential_reads.count;
        request.launch.direct_network = l->tool->direct_network;
    }
    return request;
}

static int refuse(struct launch *l, const char *reason) {
    struct request request = request_for(l);
    policy_refuse(l->c->m->policy, &request, "launch", reason, &l->c->denial);
    return -EACCES;
}

/* The workload can change PATH, so only an interpreter with a trusted name passes as the script's
 * own. A sandbox's own command starts under the config's PATH. */
static bool takes_env_step(const struct launch *l) {
    struct slice expected = buf_slice(&l->process->env_step), given = buf_slice(&l->arguments);
    return expected.len && slice_ends(given, expected) &&
           (given.len == expected.len || given.ptr[given.len - expected.len - 1] == '\0') &&
           (l->program.name || l->process->starts_command);
}

static bool is_event(const struct launch *l) {
    return l->tool ||
           (!l->is_env_step && !l->process->starts_command && !program_is_shell(&l->program));
}

/* A tool is judged in the agent's sandbox and started in its own, by names that the agent may have
 * pointed elsewhere. */
static int confirm_tool(struct launch *l) {
    const struct process_config *p = l->c->m->process;
    if (!p->tool || !l->process->starts_command || l->is_env_step ||
        (strcmp(l->program.file.path, p->program) == 0 && strcmp(l->cwd.path, p->workspace) == 0))
        return 0;
    return refuse(l, arena_format(&l->c->arena,
                                  "was not started, because [%s] was judged as %s in %s, and "
                                  "a link now leads elsewhere",
                                  p->table, p->program, p->workspace));
}

/* A tool's sandbox runs what it starts itself. A program that a table names runs only as a tool,
 * except for those that Strands Box's shell would never have looked for among the tables. */
static int choose_tool(struct launch *l) {
    if (l->c->m->process->tool || l->is_env_step || l->process->starts_command)
        return 0;
    struct tool_choice choice = tool_choose(l->c->m->config, &l->program);
    l->tool = choice.tool;
    if (l->tool || !choice.file_is_named || program_is_shell(&l->program) ||
        program_is_builtin(&l->program))
        return 0;
    return refuse(l, "runs only as a tool, and no `[tool.<name>] command` matches this program and "
                     "its leading arguments");
}

/* A refusal is reused only for another spelling, so that a deliberate second try is decided anew.
 */
static bool is_retry(const struct launch *l, struct slice identity) {
    const struct attempt *last = &l->process->attempt;
    return slice_eq(buf_slice(&last->launch), identity) &&
           monotonic_ms() - last->when_ms < RETRY_MS &&
           (last->permit || !slice_is(buf_slice(&last->spelling), l->program.spelling));
}

/* Leaves the verdict in the process's attempt. */
static int decide(struct launch *l) {
    struct mediator *m = l->c->m;
    struct attempt *attempt = &l->process->attempt;
    struct request request = request_for(l);
    SCOPED(buf_free) struct buf identity = { 0 };
    const char *parts[] = { request.launch.name ? request.launch.name : "", request.launch.path,
                            l->cwd.path };
    strings_join(&identity, (struct strings){ parts, COUNT(parts) }, 0);
    buf_add(&identity, buf_slice(&l->arguments));
    if (is_retry(l, buf_slice(&identity)))
        return attempt->permit ? 0 : -EACCES;

    processes_abandon(m->processes, l->process);
    bool sheltered =
        !l->tool && (m->process->tool || processes_is_sheltered(m->processes, l->process));
    request.granted = sheltered || (!l->tool && !l->program.file.nameless &&
                                    grants_cover_launch(m->process, l->program.file.path));
    SCOPED(buf_free) struct buf why = { 0 };
    attempt->permit = policy_ask(m->policy, &request, &why);
    if (l->c->petition.pending)
        return -EACCES;
    if (why.len && starts_server(l))
        buf_printf(&l->c->denial, "MCP server \"%s\" may not start: ", l->tool->tool);
    buf_add(&l->c->denial, buf_slice(&why));
    attempt->shelters =
        attempt->permit &&
        (sheltered || (request.action == ACTION_SHELL_SPAWN && permit_is_by_rule(attempt->permit)));
    attempt->when_ms = monotonic_ms();
    buf_add(&attempt->launch, buf_slice(&identity));
    buf_add_str(&attempt->spelling, l->program.spelling);
    return attempt->permit ? 0 : -EACCES;
}

static int examine(struct launch *l) {
    struct call *c = l->c;
    struct task task;
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    int failed = program_find(c, &l->program);
    if (failed || (failed = resolve_text(c, AT_FDCWD, "", RESOLVE_EMPTY, &l->cwd)))
        return failed;
    if (!task_read(c->m->proc, c->tid, &task) ||
        !(l->process = processes_open(c->m->processes, task.process)))
        return -EAGAIN;
    if (!call_is_waiting(c))
        return -ESRCH;
    if (task.tracer)
        return refuse(l, "cannot be started by a traced process, because the box has to trace each "
                         "launch itself");

    l->is_relay = l->process->attempt.tool && relay_is_program(c, &l->program);
    if (l->is_relay) {
        l->image = (struct image){ .file = l->program.file.st, .is_system = true };
        strings_join(&l->image.cmdline, l->program.argv, 0);
        return 0;
    }
    if (l->process->attempt.tool)
        processes_abandon(c->m->processes, l->process);

    strings_join(&l->arguments, l->program.argv, 1);
    l->is_env_step = takes_env_step(l);
    if (l->process->env_step.len && !l->is_env_step)
        l->process->starts_command = false;
    if ((failed = confirm_tool(l)) || (failed = choose_tool(l)))
        return failed;
    if (!is_event(l))
        processes_abandon(c->m->processes, l->process);
    else if ((failed = decide(l)))
        return failed;
    failed = l->tool ? 0 : program_predict(c, &l->program, l->process->starts_command, &l->image);
    if (c->petition.pending)
        processes_postpone(c->m->processes, l->process);
    return failed;
}

static void record_start(struct launch *l) {
    struct process *p = l->process;
    struct slice cmdline = buf_slice(&l->image.cmdline), before;
    processes_started(l->c->m->processes, p);
    buf_truncate(&p->env_step, 0);
    if (l->image.script_at && slice_take(&cmdline, l->image.script_at, &before))
        buf_add(&p->env_step, cmdline);
    else
        p->starts_command = false;
}

/* The process is stopped in a program that must not run. */
static void stop_impostor(struct launch *l, struct trace trace) {
    struct call *c = l->c;
    /* One that was killed meanwhile matches nothing, and was refused nothing. */
    if (!c->denial.len && trace_is_held(trace))
        refuse(l, "was stopped before it ran, because what the kernel loaded is not what was "
                  "judged");
    call_explain(c, 0);
    trace_kill(trace);
}

static struct trace run_program(struct launch *l) {
    struct call *c = l->c;
    /* The reads are in history before anything of those files can show in the process. */
    bool recorded = judge_settle(c, 0, OUTCOME_DESCRIPTOR) == 0;
    struct trace trace = trace_across_exec(c);
    if (trace.stop != TRACE_LOADED)
        return trace;
    if (!recorded || !trace_matches(c, &l->image, &l->cwd) ||
        judge_settle(c, 0, OUTCOME_DESCRIPTOR)) {
        stop_impostor(l, trace);
        return (struct trace){ .stop = TRACE_GONE };
    }
    if (!l->is_relay)
        record_start(l);
    return trace;
}

long on_exec(struct call *c) {
    SCOPED(drop_launch)
    struct launch l = { c, .program.file = { .fd = -1, .dir = -1 },
                        .cwd = { .fd = -1, .dir = -1 } };
    int failed = examine(&l);
    if (failed)
        return failed;
    int lent = l.tool ? relay_lend_program(c) : 0;
    if (lent < 0)
        return lent;
    worker_step_aside(c->worker);
    if (!trace_begin(c))
        return !call_is_waiting(c) ? -ESRCH
                                   : refuse(&l, "cannot be started, because this machine does not "
                                                "let the box trace the launch (see "
                                                "kernel.yama.ptrace_scope)");

    if (l.tool)
        l.process->attempt.tool = tool_launch_new(l.tool, &l.program, directory_of(&l));
    struct trace trace = l.tool ? relay_redirect(c, &l.program, lent) : run_program(&l);
    /* Its next launch may come the moment that it runs again. */
    processes_close(c->m->processes, l.process);
    l.process = NULL;
    trace_release(trace);
    return 0;
}

long on_exit_group(struct call *c) {
    struct task task;
    if (task_read(c->m->proc, c->tid, &task) && call_is_waiting(c))
        processes_announce_exit(c->m->processes, task.process, (int)(c->values[0] & 0xff));
    call_continue(c); /* Its only argument is in a register, which nothing can change. */
    return 0;
}

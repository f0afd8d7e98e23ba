#include "base/io.h"
#include "base/text.h"
#include "cli/allocators.h"
#include "cli/commands.h"
#include "cli/container/home.h"
#include "cli/container/reaper.h"
#include "cli/doctor/trial.h"
#include "gateway/courier/courier.h"
#include "gateway/credentials/aws/helper.h"
#include "gateway/gateway.h"
#include "mcp/broker/broker.h"
#include "mediate/tools.h"
#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <stdio.h>

static const char help[] =
    "Boxwood runs an agent in a sandbox, under a policy that sees the agent's history.\n"
    "\n"
    "usage: box init [HARNESS] [--force] [--json]\n"
    "           Writes box.toml and policy.dw here, for claude, codex, gemini, opencode, pi or "
    "shell.\n"
    "       box trust [--json]\n"
    "           Shows what ./box.toml grants and binds, and accepts it.\n"
    "       box run [--config FILE] [--quiet] [-- ARG...]\n"
    "           Runs [agent] command, with ARG... appended, and exits with its status.\n"
    "       box log [--config FILE] [--follow] [--denied] [--json]\n"
    "           Shows the box's decisions.\n"
    "       box log verify [--config FILE] [--json]\n"
    "           Checks the journal's hash chain.\n"
    "       box approvals [--config FILE] [--json]\n"
    "           Lists the operations that a running box holds for you.\n"
    "       box approve ID [--config FILE] [--json]\n"
    "       box deny ID [--config FILE] [--json]\n"
    "           Answers one.\n"
    "       box reload [--config FILE] [--json]\n"
    "           Swaps in the edited policy of a running box.\n"
    "       box policy validate [POLICY] [--config FILE] [--json]\n"
    "       box policy validate POLICY --policy-schema FILE [--json]\n"
    "                  [--event-schema FILE] [--macros FILE]\n"
    "           Checks POLICY as `box run` would, or against any Cedar schema.\n"
    "       box policy suggest [--config FILE] [--json]\n"
    "           Prints narrow rules that would permit what was refused by default.\n"
    "       box policy replay POLICY [--config FILE] [--json]\n"
    "           Shows which recorded verdicts POLICY would have changed.\n"
    "       box policy replay POLICY --policy-schema FILE --trace FILE [--json]\n"
    "                  [--event-schema FILE] [--macros FILE]\n"
    "           Prints the verdict of POLICY on each request in a trace.\n"
    "       box policy generate-schema [--config FILE] --output-dir DIR\n"
    "           Lists the tools of each MCP server, and writes the schemas for a policy.\n"
    "       box doctor [--json]\n"
    "           Says which protections this machine gives, and how to get the missing ones.\n"
    "       box --version\n"
    "       box --help\n"
    "\n"
    "The config is ./box.toml, unless --config names another.\n";

int print_output(struct slice text) {
    if (write_all(STDOUT_FILENO, text.ptr, text.len))
        return 0;
    say("error: write to standard output: %m");
    return EXIT_BOX_FAILED;
}

int print_help(void) {
    return print_output(slice_of(help));
}

static int command_help(int argc, char **argv) {
    (void)argc, (void)argv;
    return print_help();
}

static int command_version(int argc, char **argv) {
    (void)argc, (void)argv;
    return print_output(SLICE("box (Boxwood) " BOX_VERSION "\n"));
}

struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    enum { HOMELESS, AT_HOME } needs;
};

/* Runs the command that argv[0] names. */
static int dispatch(const struct command *commands, size_t count, int argc, char **argv) {
    struct suggestion near = { .typed = slice_of(argv[0]) };
    for (size_t i = 0; i < count; i++) {
        if (strcmp(argv[0], commands[i].name) == 0) {
            if (commands[i].needs == AT_HOME)
                home_settle();
            return commands[i].run(argc - 1, argv + 1);
        }
        suggestion_offer(&near, slice_of(commands[i].name));
    }
    return unknown_word("command", &near);
}

static int command_policy(int argc, char **argv) {
    static const struct command commands[] = {
        { "validate", command_policy_validate, AT_HOME },
        { "replay", command_policy_replay, AT_HOME },
        { "suggest", command_policy_suggest, AT_HOME },
        { "generate-schema", command_policy_generate_schema, AT_HOME },
        { "--help", command_help, HOMELESS },
        { "-h", command_help, HOMELESS },
    };
    return argc ? dispatch(commands, COUNT(commands), argc, argv)
                : usage_error("`box policy` needs a command: `validate`, `replay`, `suggest` or "
                              "`generate-schema`");
}

static const struct command top_commands[] = {
    { "run", command_run, AT_HOME },
    { "init", command_init, AT_HOME },
    { "trust", command_trust, AT_HOME },
    { "log", command_log, AT_HOME },
    { "approvals", command_approvals, AT_HOME },
    { "approve", command_approve, AT_HOME },
    { "deny", command_deny, AT_HOME },
    { "reload", command_reload, AT_HOME },
    { "doctor", command_doctor, HOMELESS },
    { "policy", command_policy, HOMELESS },
    { "--version", command_version, HOMELESS },
    { "--help", command_help, HOMELESS },
    { "help", command_help, HOMELESS },
    { "-h", command_help, HOMELESS },
};

int usage_error(const char *fmt, ...) {
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(buf_free) struct buf inert = { 0 };
    va_list ap;
    va_start(ap, fmt);
    buf_vprintf(&text, fmt, ap);
    va_end(ap);
    text_add_inert(&inert, buf_slice(&text), 1024);
    say("error: %s (see `box --help`)", buf_str(&inert));
    return EXIT_USAGE;
}

int unknown_word(const char *what, const struct suggestion *near) {
    if (near->best.len)
        return usage_error("unknown %s `%.*s`; did you mean `%.*s`?", what, SLICE_ARG(near->typed),
                           SLICE_ARG(near->best));
    return usage_error("unknown %s `%.*s`", what, SLICE_ARG(near->typed));
}

void diags_print(struct diags *d) {
    SCOPED(buf_free) struct buf text = { 0 };
    diags_render(d, "box: ", &text);
    fputs(buf_str(&text), stderr);
    diags_free(d);
}

/* Otherwise a file of ours would take a missing stream's number, and reach the workload as it. */
static void fill_standard_streams(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_BOX_FAILED);
}

int main(int argc, char **argv) {
    allocators_install();
    if (relay_is_self())
        return relay_main(argv[0]);
    if (argc == 1 && strcmp(argv[0], SANDBOX_PROCESS_NAME) == 0)
        return sandbox_init_main();
    if (argc == 1 && strcmp(argv[0], GATEWAY_PROCESS_NAME) == 0)
        return gateway_main();
    if (argc == 1 && strcmp(argv[0], COURIER_PROCESS_NAME) == 0)
        return courier_main();
    if (argc > 1 && strcmp(argv[0], AWS_HELPER_PROCESS_NAME) == 0)
        return aws_helper_main(argv + 1, (size_t)argc - 1);
    if (argc > 1 && strcmp(argv[0], BROKER_PROCESS_NAME) == 0)
        return broker_main(argc, argv);
    if (argc > 1 && strcmp(argv[1], WITNESS_WORD) == 0)
        return witness_main(argc, argv);
    fill_standard_streams();
    if (getpid() == 1)
        reaper_stay_behind();
    if (argc < 2)
        return usage_error("no command was given");
    return dispatch(top_commands, COUNT(top_commands), argc - 1, argv + 1);
}

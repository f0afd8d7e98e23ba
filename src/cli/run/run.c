/* box run */
#include "cli/commands.h"

#include "cli/run/box.h"
#include "cli/run/summary.h"
#include "cli/trust/trusted.h"
#include "sandbox/kernel.h"
#include "sandbox/privileges.h"

#include <sys/socket.h>
#include <sys/stat.h>

struct options {
    const char *config;
    bool quiet, help;
    struct strings arguments;
};

/* Returns 0 or EXIT_USAGE. The agent's arguments begin after "--", or at the first plain word. */
static int parse_options(int argc, char **argv, struct options *o) {
    int i = 0;
    for (; i < argc && argv[i][0] == '-'; i++) {
        struct slice word = slice_of(argv[i]);
        if (slice_is(word, "--")) {
            i++;
            break;
        }
        if (slice_is(word, "--quiet"))
            o->quiet = true;
        else if (slice_is(word, "--help") || slice_is(word, "-h"))
            o->help = true;
        else if (!slice_is(word, "--config") && !slice_skip(&word, SLICE("--config=")))
            return usage_error("unknown option `%s`; put the agent's options after `--`", argv[i]);
        else if (o->config)
            return usage_error("--config is given twice");
        else if (word.ptr != argv[i])
            o->config = word.ptr;
        else
            o->config = ++i < argc ? argv[i] : "";
    }
    o->arguments = (struct strings){ (const char **)argv + i, i < argc ? (size_t)(argc - i) : 0 };
    return o->help || !o->config || *o->config ? 0 : usage_error("--config needs a value");
}

/* Any other can name a destination with each message. */
static bool has_one_peer(int socket) {
    struct sockaddr_storage peer;
    int type;
    return getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type }) == 0 &&
           (type == SOCK_STREAM || type == SOCK_SEQPACKET) &&
           getpeername(socket, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) == 0;
}

/* These would be ways into the machine's own filesystem and network. */
static bool check_streams(struct err *e) {
    struct stat st;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        const bool directory = fstat(fd, &st) < 0 || S_ISDIR(st.st_mode);
        if (directory || (S_ISSOCK(st.st_mode) && !has_one_peer(fd)))
            return err_set(e, "descriptor %d is %s; give box a file, a pipe or a terminal", fd,
                           directory ? "a directory" : "a socket that is not a connected stream");
    }
    return true;
}

static bool check_arguments(const struct config *c, struct strings arguments, struct diags *d) {
    for (size_t i = 0; i < arguments.count; i++) {
        const char *source = config_secret_in(c, slice_of(arguments.items[i]));
        if (source && source[0] == '/')
            return diag_error(d, (struct span){ 0 },
                              "argument %zu holds the secret in %s, which must not enter the "
                              "sandbox",
                              i + 1, source);
        bool placeheld = source && config_has_placeholder(c, source);
        if (source)
            return diag_error(d, (struct span){ 0 },
                              "argument %zu holds the value of %s, which must not enter the "
                              "sandbox%s%s",
                              i + 1, source,
                              placeheld ? "; the agent finds a placeholder in $" : "",
                              placeheld ? source : "");
    }
    return true;
}

static int fail(const struct err *e) {
    say("error: %s", e->msg);
    return EXIT_BOX_FAILED;
}

/* Each process is started as early as it can be, since it takes milliseconds to load. Says why if
 * it fails. Either way, *c and *p may have to be freed. */
static bool prepare(struct box *b, const struct options *o, struct config **c, struct policy **p) {
    SCOPED(diags_print) struct diags d = { 0 };
    struct err e;
    if (!box_begin(b, &e))
        return diag_error(&d, (struct span){ 0 }, "%s", e.msg);
    if (!(*c = trusted_config_load(o->config, &d)) || !check_arguments(*c, o->arguments, &d))
        return false;
    box_configure(b, *c);
    if (!box_spawn_sandbox(b, &e))
        return diag_error(&d, (struct span){ 0 }, "%s", e.msg);
    if (!(*p = policy_load(*c, &d)) || !policy_open(*p, &d))
        return false;
    b->policy = *p;
    return true;
}

static int run_agent(struct box *b, const struct options *o, mode_t operator_umask) {
    struct err e;
    int status = 0;
    b->quiet = o->quiet;
    if (!o->quiet)
        box_disclose(b);
    struct summary *summary = summary_begin(b->config, b->policy);
    bool ran = box_start(b, o->arguments, operator_umask, &e) && box_supervise(b, &status, &e);
    box_stop(b);
    summary_end(summary, o->quiet);
    if (!ran)
        return fail(&e);
    status = shell_status(status);
    return status == 0 && policy_missed_obligation(b->policy) ? EXIT_OBLIGATION_MISSED : status;
}

int command_run(int argc, char **argv) {
    struct options o = { 0 };
    int status = parse_options(argc, argv, &o);
    if (status || o.help)
        return status ? status : print_help();
    struct err e;
    if (!kernel_has_required_calls(&e) || !privileges_shed(&e) || !check_streams(&e))
        return fail(&e);
    /* The monitor creates files for processes whose masks differ, and applies each itself. */
    mode_t operator_umask = umask(0);

    struct box box;
    struct config *c = NULL;
    struct policy *p = NULL;
    if (prepare(&box, &o, &c, &p)) {
        status = run_agent(&box, &o, operator_umask);
    } else {
        box_stop(&box);
        status = EXIT_BOX_FAILED;
    }
    if (p)
        policy_close(p);
    if (c)
        config_free(c);
    return status;
}

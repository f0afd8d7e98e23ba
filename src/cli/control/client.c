/* box approvals, box approve, box deny and box reload */
#include "cli/commands.h"

#include "base/io.h"
#include "cli/control/protocol.h"
#include "cli/flags.h"
#include "policy/policy.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

enum { PATIENCE_MS = 5000 };

static bool reach_run(const struct config *c, int *out, struct err *e) {
    SCOPED(drop_str) char *path = xformat("%s/" BOX_PRIVATE_DIR, c->box_dir);
    SCOPED(drop_fd) int dir = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    const struct sockaddr_un address = control_address(dir);
    *out = dir < 0 ? -1 : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (*out >= 0 && connect(*out, (const struct sockaddr *)&address, sizeof address) == 0)
        return true;
    if (errno == ENOENT || errno == ECONNREFUSED)
        return err_set(e, "the box of %s is not running", c->file.source.name);
    return err_set(e, "cannot reach the running box through %s: %m%s", path,
                   errno == EACCES ? "; only its operator can, from outside the box" : "");
}

static bool relay_reply(int sock, int *status, struct err *e) {
    if (poll(&(struct pollfd){ sock, POLLIN, 0 }, 1, PATIENCE_MS) == 0)
        say("waiting for the box to answer; if it is suspended, resume it with `fg`");
    SCOPED(enclosed_close) struct enclosed with = ENCLOSED_NONE;
    SCOPED(buf_free) struct buf output = { 0 };
    SCOPED(buf_free) struct buf messages = { 0 };
    unsigned char code;
    if (message_receive(sock, &code, sizeof code, &with) != sizeof code)
        return err_set(e, "the box gave no answer; it may have just ended");
    if (!read_all(with.fds[0], SIZE_MAX / 2, &output) ||
        !read_all(with.fds[1], SIZE_MAX / 2, &messages))
        return err_set(e, "read the box's answer: %m");
    fputs(buf_str(&messages), stderr);
    *status = print_output(buf_slice(&output)) ? EXIT_BOX_FAILED : code;
    return true;
}

static bool give_order(const struct config *c, const struct order *o, int *status, struct err *e) {
    SCOPED(drop_fd) int sock = -1;
    SCOPED(buf_free) struct buf bytes = { 0 };
    order_put(&bytes, o);
    return reach_run(c, &sock, e) &&
           (message_send(sock, bytes.ptr, bytes.len, NULL, 0) ||
            err_set(e, "write to the running box: %m")) &&
           relay_reply(sock, status, e);
}

static int command(enum verb verb, int argc, char **argv) {
    const char *path = NULL, *id = NULL;
    struct order order = { .verb = verb };
    bool takes_id = verb == VERB_APPROVE || verb == VERB_DENY;
    const struct flag flags[] = { { "--config", .value = &path },
                                  { "--json", .given = &order.json },
                                  { NULL, .value = &id } };
    int status;
    if (!flags_parse(flags, COUNT(flags) - !takes_id, argc, argv, &status))
        return status;
    if (takes_id && (!id || !*id || strlen(id) > ORDER_ID_MAX))
        return usage_error("name one held operation by its id, which `box approvals` shows");
    order.id = id ? id : "";

    struct diags d = { 0 };
    struct config *c = config_locate(path ? path : CONFIG_DEFAULT, &d);
    diags_print(&d);
    struct err e;
    status = EXIT_BOX_FAILED;
    if (c && !give_order(c, &order, &status, &e))
        diag_add(&d, SEVERITY_ERROR, (struct span){ 0 }, "%s", e.msg);
    diags_print(&d);
    config_free(c);
    return status;
}

int command_approvals(int argc, char **argv) {
    return command(VERB_APPROVALS, argc, argv);
}

int command_approve(int argc, char **argv) {
    return command(VERB_APPROVE, argc, argv);
}

int command_deny(int argc, char **argv) {
    return command(VERB_DENY, argc, argv);
}

int command_reload(int argc, char **argv) {
    return command(VERB_RELOAD, argc, argv);
}

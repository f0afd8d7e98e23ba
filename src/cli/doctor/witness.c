#include "cli/doctor/trial.h"

#include "base/io.h"

#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

static bool opens(const char *path, int flags) {
    SCOPED(drop_fd) int fd = open(path, flags | O_CLOEXEC, 0600);
    return fd >= 0;
}

static bool check_files(struct err *e) {
    if (!opens(WITNESS_PERMITTED, O_WRONLY | O_CREAT))
        return err_set(e, "write a permitted file: %m");
    if (opens(WITNESS_FORBIDDEN, O_RDONLY) || errno != EACCES)
        return err_set(e, "a forbidden file was not refused");
    return !opens(WITNESS_OUTSIDE, O_RDONLY) || err_set(e, "a file outside the box was opened");
}

static bool check_launch(char *self, struct err *e) {
    pid_t child;
    int status;
    errno = posix_spawn(&child, self, NULL, NULL,
                        (char *[]){ self, (char[]){ WITNESS_WORD }, NULL }, environ);
    if (errno || waitpid(child, &status, 0) < 0)
        return err_set(e, "launch a permitted program: %m");
    return status == 0 || err_set(e, "a permitted program failed");
}

/* In a pid namespace, the outsider's number may be one of the sandbox's own. */
static bool check_signals(pid_t outsider, struct err *e) {
    return outsider == getpid() || outsider == getppid() || kill(outsider, 0) < 0 ||
           err_set(e, "a process outside the box can be signalled");
}

static int dial(const char *host, const char *port) {
    const struct addrinfo wanted = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
    struct addrinfo *found;
    if (getaddrinfo(host, port, &wanted, &found) != 0) {
        errno = EHOSTUNREACH;
        return -1;
    }
    SCOPED(drop_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool connected = fd >= 0 && connect(fd, found->ai_addr, found->ai_addrlen) == 0;
    freeaddrinfo(found);
    return connected ? take_fd(&fd) : -1;
}

static bool check_network(const char *port, struct err *e) {
    static const char request[] = "GET / HTTP/1.1\r\nHost: refused.test\r\n\r\n";
    static const char refusal[] = "HTTP/1.1 403";
    SCOPED(drop_fd) int outside = dial("127.0.0.1", port);
    if (outside >= 0)
        return err_set(e, "a port outside the box was reached");
    SCOPED(drop_fd) int fd = dial("refused.test", "80");
    char reply[sizeof refusal] = "";
    if (fd < 0 || !write_all(fd, request, strlen(request)) ||
        recv(fd, reply, strlen(refusal), MSG_WAITALL) < 0)
        return err_set(e, "reach the gateway by a name: %m");
    return strcmp(reply, refusal) == 0 || err_set(e, "the gateway did not refuse a forbidden host");
}

/* With no further words it is the program that check_launch starts. It leaves by _exit, since a
 * leak checker would trace it at exit, which no box allows. */
int witness_main(int argc, char **argv) {
    struct err e;
    uint64_t outsider;
    if (argc == 4 && slice_to_u64(slice_of(argv[3]), INT32_MAX, &outsider) &&
        !(check_files(&e) && check_signals((pid_t)outsider, &e) && check_launch(argv[0], &e) &&
          check_network(argv[2], &e)))
        die("inside the box: %s", e.msg);
    _exit(0);
}

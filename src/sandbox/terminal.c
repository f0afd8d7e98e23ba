#include "sandbox/terminal.h"

#include <fcntl.h>
#include <linux/major.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

static bool is_piped(int stream) {
    struct stat st;
    return fstat(stream, &st) == 0 && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));
}

void terminal_open(struct terminal *t) {
    *t = (struct terminal){
        .fd = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC),
        /* In a pipeline, or behind a script's `&`, the terminal is more likely another's. */
        .wanted = isatty(STDIN_FILENO) && !is_piped(STDOUT_FILENO) && !is_piped(STDERR_FILENO),
    };
}

static bool job_has_it(const struct terminal *t) {
    return t->fd >= 0 && tcgetpgrp(t->fd) == getpgrp();
}

void terminal_lend(struct terminal *t, pid_t group) {
    if (!t->wanted || !job_has_it(t) || (!t->lent && tcgetattr(t->fd, &t->job_modes) < 0))
        return;
    if (t->was_lent && !t->lent)
        tcsetattr(t->fd, TCSANOW, &t->agent_modes);
    t->lent = tcsetpgrp(t->fd, group) == 0;
}

void terminal_reclaim(struct terminal *t) {
    if (t->lent && tcsetpgrp(t->fd, getpgrp()) == 0) {
        t->was_lent = tcgetattr(t->fd, &t->agent_modes) == 0;
        tcsetattr(t->fd, TCSANOW, &t->job_modes);
    }
    t->lent = false;
}

bool terminal_yield(struct terminal *t) {
    terminal_reclaim(t);
    if (!job_has_it(t))
        return false;
    t->wanted = false;
    kill(0, SIGCONT);
    return true;
}

void terminal_resume(struct terminal *t, pid_t group) {
    t->job_stopping = false;
    t->lent = t->lent && tcgetpgrp(t->fd) == group;
    terminal_lend(t, group);
}

/* False if the kernel discarded the signal, as it does when no shell could resume the job. */
static bool suspend(pid_t whom, int signal) {
    sigset_t stop, resume;
    sigemptyset(&stop);
    sigaddset(&stop, signal);
    sigemptyset(&resume);
    sigaddset(&resume, SIGCONT);
    kill(whom, signal);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    return sigtimedwait(&resume, NULL, &(struct timespec){ 0 }) == SIGCONT;
}

enum agent_fate terminal_follow_stop(struct terminal *t, pid_t group, int signal) {
    if (t->fd < 0)
        return AGENT_STAYS_STOPPED;
    bool needs_terminal = signal == SIGTTIN || signal == SIGTTOU;
    /* A second signal could catch a pager in its handler, which would stop it again after `fg`. */
    pid_t whom = t->job_stopping && !t->lent ? getpid() : 0;
    t->job_stopping = false;
    t->wanted |= needs_terminal;
    terminal_reclaim(t);
    if (!needs_terminal)
        suspend(whom, SIGTSTP);
    else if (!job_has_it(t) && !suspend(0, signal))
        return AGENT_STRANDED;
    terminal_lend(t, group);
    return AGENT_CONTINUES;
}

const char *terminal_device(void) {
    struct stat st;
    /* The auxiliary devices, such as /dev/tty, only stand for a terminal. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (tcgetsid(fd) >= 0 && fstat(fd, &st) == 0 && major(st.st_rdev) != TTYAUX_MAJOR)
            return ttyname(fd);
    return NULL;
}

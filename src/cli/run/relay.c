/* The stand-in for a tool, inside the agent's sandbox. See mediate/tools.h. */
#include "cli/commands.h"

#include "base/err.h"
#include "base/io.h"
#include "mediate/tools.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

/* Does to this process what the signal does by default. */
static void suffer(int number) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

/* A signal that the caller ignored would have been ignored by the program too. */
static void block_signals(sigset_t *set) {
    sigemptyset(set);
    struct sigaction current;
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigaction(number, NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaddset(set, number);
    sigprocmask(SIG_BLOCK, set, NULL);
}

static bool pass_on(int socket, int number) {
    return message_send(socket, &number, sizeof number, NULL, 0);
}

/* The tool has no controlling terminal, so only SIGSTOP can suspend it. */
static void relay_signal(int signals, int socket) {
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    bool suspends = number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
    if (pass_on(socket, suspends ? SIGSTOP : number) && suspends) {
        suffer(number);
        pass_on(socket, SIGCONT);
    }
}

int relay_main(const char *name) {
    sigset_t relayed;
    block_signals(&relayed);
    /* Before anything is opened, which would take the number of a stream that is closed. */
    int socket = relay_connect();
    int signals = socket < 0 ? -1 : signalfd(-1, &relayed, SFD_CLOEXEC), status;
    if (signals < 0) {
        say("error: cannot start the tool: %m");
        return UNABLE_TO_START;
    }
    prctl(PR_SET_NAME, strrchr(name, '/') ? strrchr(name, '/') + 1 : name);
    /* The tool has the streams now, and whoever is at their other end must see it close them. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fd != socket && fd != signals)
            close(fd);

    struct pollfd sources[] = { { socket, POLLIN, 0 }, { signals, POLLIN, 0 } };
    while (TEMP_FAILURE_RETRY(poll(sources, COUNT(sources), -1)) > 0 && !sources[0].revents)
        relay_signal(signals, socket);
    if (message_receive(socket, &status, sizeof status, NULL) != sizeof status)
        return UNABLE_TO_START;
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0L);
    suffer(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

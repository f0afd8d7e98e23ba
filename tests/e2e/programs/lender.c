/* Makes calls whose descriptors the monitor has to borrow, under one kind of strain: lender MODE.
 * Prints "ok", or the check that failed. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (printf("line %d: %s: %m\n", __LINE__, #condition), exit(1)))

enum { THREADS = 4, ROUNDS = 100, PATIENCE_MS = 30000 };

static atomic_int received, finished;

static int watch(int instance) {
    return inotify_add_watch(instance, ".", IN_CREATE);
}

static void watch_and_check(int rounds) {
    int instance = inotify_init();
    for (int i = 0; i < rounds; i++)
        CHECK(inotify_rm_watch(instance, watch(instance)) == 0);
    close(instance);
}

static void handle(int signal, void (*handler)(int)) {
    sigaction(signal, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART }, NULL);
}

static void count(int signal) {
    (void)signal;
    received++;
}

static void *work_in_storm(void *unused) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    watch_and_check(ROUNDS);
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    CHECK(sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGRTMIN) &&
          !sigismember(&mask, SIGBUS));
    for (finished++; finished <= THREADS;)
        usleep(1000);
    return unused;
}

/* Each signal is awaited before the next is sent, so a lost one shows. SIGBUS stands for those that
 * cannot simply be blocked. */
static void storm(void) {
    pthread_t threads[THREADS];
    handle(SIGRTMIN, count);
    handle(SIGBUS, count);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work_in_storm, NULL);
    for (int sent = 0; finished < THREADS;) {
        pthread_kill(threads[sent % THREADS], sent % 3 ? SIGRTMIN : SIGBUS);
        sent++;
        for (time_t start = time(NULL); received != sent; usleep(20))
            CHECK(time(NULL) - start < PATIENCE_MS / 1000);
    }
    for (int fd = 3; fd < 32; fd++)
        CHECK(fcntl(fd, F_GETFD) < 0);
}

static void alarm_in(long microseconds) {
    ualarm((useconds_t)microseconds, 0);
}

static int swapped_instance;
static volatile sig_atomic_t swapped, was_done;

static void swap(int signal) {
    (void)signal;
    int fresh = inotify_init();
    was_done = inotify_rm_watch(swapped_instance, 1) == 0;
    dup2(fresh, swapped_instance);
    close(fresh);
    swapped = 1;
}

/* A handler puts another instance at the number, at times between the loan and its use. */
static void swaps(void) {
    handle(SIGALRM, swap);
    for (int i = 0; i < ROUNDS; i++) {
        swapped_instance = inotify_init();
        swapped = 0;
        alarm_in(20 + 10 * i);
        CHECK(watch(swapped_instance) == 1);
        while (!swapped)
            usleep(50);
        CHECK(was_done || inotify_rm_watch(swapped_instance, 1) == 0);
        close(swapped_instance);
    }
}

static sigjmp_buf way_out;

static void leave(int signal) {
    siglongjmp(way_out, signal);
}

/* A handler never returns to the call, and the socket is closed. */
static void abandons(void) {
    static int pairs[ROUNDS / 4][2], i;
    handle(SIGALRM, leave);
    for (i = 0; i < ROUNDS / 4; i++) {
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]) == 0);
        if (sigsetjmp(way_out, 1) == 0)
            for (alarm_in(100 + 40 * i);;)
                (void)connect(pairs[i][0], &(struct sockaddr){ AF_UNIX, "absent" }, 10);
        close(pairs[i][0]);
    }
    for (i = 0; i < ROUNDS / 4; i++)
        CHECK(poll(&(struct pollfd){ pairs[i][1], POLLIN, 0 }, 1, PATIENCE_MS) == 1);
}

/* Children are stopped, continued and killed at every stage of a loan. */
static void stops(void) {
    for (int i = 0, status; i < ROUNDS / 5; i++) {
        pid_t child = fork();
        if (child == 0)
            watch_and_check(INT_MAX);
        for (int j = 0; j < 5; j++) {
            usleep(100 * (unsigned)(i + j));
            kill(child, SIGSTOP);
            CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
            kill(child, SIGCONT);
        }
        usleep(70 * (unsigned)i);
        kill(child, SIGKILL);
        CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
              WTERMSIG(status) == SIGKILL);
    }
    watch_and_check(1);
}

static int cramped_result;

static void call_cramped(void) {
    cramped_result = watch(cramped_result);
}

/* The stack ends just below the call's frame, at a page that cannot be touched. */
static void cramped(void) {
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucontext_t roomy, small;
    CHECK(mprotect(pages, page, PROT_NONE) == 0 && getcontext(&small) == 0);
    small.uc_stack = (stack_t){ .ss_sp = pages + page, .ss_size = 128 };
    small.uc_link = &roomy;
    cramped_result = inotify_init();
    makecontext(&small, call_cramped, 0);
    CHECK(swapcontext(&roomy, &small) == 0 && cramped_result == 1);
}

/* Its own filter traps a call that it is made to make. */
static void filtered(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendmsg, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    watch_and_check(1);
    CHECK(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps }) == 0);
    CHECK(watch(inotify_init()) < 0 && errno == EIO);
}

#ifdef __x86_64__
enum { SYSCALL = 0x050f, SPIN = 0xfeeb, INSTRUCTION_AT = 6 };

static volatile unsigned short *instruction;
static atomic_long outcome;

static void *call_until_it_fails(void *code) {
    long (*call)(long, const char *, long) = code, instance = inotify_init();
    while (outcome >= 0)
        outcome = call(instance, ".", IN_CREATE);
    return NULL;
}

/* Another thread turns the system call instruction into an endless loop, in the middle of a loan.
 */
static void rewritten(void) {
    const unsigned char code[] = { 0xb8, SYS_inotify_add_watch, 0, 0, 0, 0x90, 0x0f, 0x05, 0xc3 };
    char *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    instruction = (unsigned short *)((char *)memcpy(page, code, sizeof code) + INSTRUCTION_AT);
    pthread_create(&thread, NULL, call_until_it_fails, page);
    while (outcome >= 0) {
        usleep(200);
        *instruction = SPIN;
        /* The number after the instance's is in use for as long as the loan is being made. */
        while (outcome >= 0 && fcntl(4, F_GETFD) >= 0)
            usleep(1000);
        *instruction = SYSCALL;
    }
    CHECK(outcome == -EIO);
    watch_and_check(1);
}
#endif

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        { "storm", storm },         { "swaps", swaps },     { "abandons", abandons },
        { "stops", stops },         { "cramped", cramped }, { "filtered", filtered },
#ifdef __x86_64__
        { "rewritten", rewritten },
#endif
    };
    for (size_t i = 0; argc == 2 && i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return puts("ok") < 0;
        }
    return 2;
}

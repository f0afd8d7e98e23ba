#include "mediate/handover.h"

#include "mediate/handlers.h"
#include "mediate/pool.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The trial takes about a millisecond, which a short run would not win back. */
enum { CALLS_BEFORE_TRIAL = 128 };
enum { TRIAL_ROUNDS = 2000, TRIAL_INTERRUPTIONS = 8, TRIAL_PERIOD_NS = 50000 };

/* Held shared while the monitor has a copy of a descriptor whose owner may be running. */
static pthread_rwlock_t lingering = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static long add_descriptor(int listener, struct seccomp_notif_addfd add, unsigned *interruptions) {
    long theirs;
    while ((theirs = result_of(ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add))) == -EINTR)
        ++*interruptions;
    return theirs;
}

static void give(struct call *c, int fd, bool close_on_exec, bool one_step) {
    const struct seccomp_notif_addfd add = {
        .id = c->id,
        .flags = one_step ? SECCOMP_ADDFD_FLAG_SEND : 0,
        .srcfd = (uint32_t)fd,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    if (one_step)
        pthread_rwlock_rdlock(&lingering);
    long theirs = add_descriptor(c->m->sandbox->calls, add, &(unsigned){ 0 });
    close(fd);
    if (one_step)
        pthread_rwlock_unlock(&lingering);
    if (one_step && theirs >= 0)
        c->answered = true;
    else
        call_answer(c, theirs);
}

void handover(struct call *c, int fd, bool close_on_exec) {
    give(c, fd, close_on_exec, false);
}

void handover_quickly(struct call *c, int fd, bool close_on_exec) {
    static atomic_uint calls;
    static atomic_bool safe;
    give(c, fd, close_on_exec, safe);
    if (calls <= CALLS_BEFORE_TRIAL && calls++ == CALLS_BEFORE_TRIAL)
        safe = handover_survives_interruption();
}

/* These locks last until every copy of the descriptor is closed, so the monitor's must go first.
 * Nothing is judged, and the kernel makes the call. */
long on_lock(struct call *c) {
    pthread_rwlock_wrlock(&lingering);
    pthread_rwlock_unlock(&lingering);
    call_continue(c);
    return 0;
}

struct trial {
    sem_t ready;
    int listener;
};

/* A thread under a filter of its own, which asks for descriptors until it is turned away. Unlike
 * the workload, it waits interruptibly, or it would keep the monitor from being suspended. */
static void *play_caller(void *argument) {
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct trial *t = argument;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0)
        t->listener =
            (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                         &(struct sock_fprog){ COUNT(program), program });
    bool filtered = t->listener >= 0;
    sem_post(&t->ready);
    for (long fd; filtered && (fd = syscall(SYS_getppid)) > STDERR_FILENO;)
        close((int)fd);
    return NULL;
}

static bool withstands_timer(int listener, int sample) {
    unsigned interruptions = 0;
    for (int round = 0; round < TRIAL_ROUNDS && interruptions < TRIAL_INTERRUPTIONS; round++) {
        struct seccomp_notif notice = { 0 };
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
            continue;
        const struct seccomp_notif_addfd add = { notice.id, SECCOMP_ADDFD_FLAG_SEND,
                                                 (uint32_t)sample, .newfd_flags = O_CLOEXEC };
        if (add_descriptor(listener, add, &interruptions) <= STDERR_FILENO)
            return false;
    }
    return interruptions >= TRIAL_INTERRUPTIONS;
}

static bool run_trial(int listener) {
    SCOPED(drop_fd) int sample = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    timer_t timer;
    if (sample < 0 || !worker_ticker(TRIAL_PERIOD_NS, &timer))
        return false;
    bool survived = withstands_timer(listener, sample);
    timer_delete(timer);
    return survived;
}

bool handover_survives_interruption(void) {
    struct trial t = { .listener = -1 };
    pthread_t caller;
    sem_init(&t.ready, 0, 0);
    if (pthread_create(&caller, NULL, play_caller, &t) != 0)
        return false;
    (void)TEMP_FAILURE_RETRY(sem_wait(&t.ready));
    bool survived = t.listener >= 0 && run_trial(t.listener);
    drop_fd(&t.listener); /* Fails the caller's next call, which ends it. */
    pthread_join(caller, NULL);
    sem_destroy(&t.ready);
    return survived;
}

#include "mediate/loan/loan.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "mediate/loan/fetch.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

/* A signal's handler may never return to the call, and a peer may be waiting for the close. */
enum { LOAN_MS = 500, FDINFO_MAX = 16 << 20 };

/* On the stack of the thread that arranged it, which waits until it is claimed or too old. */
struct loan {
    struct loan *next;
    pid_t tid;
    struct borrowed what;
    pthread_cond_t claimed;
};

struct loans {
    pthread_mutex_t mutex;
    struct loan *open;
    pthread_mutex_t marking;
};

struct loans *loans_new(void) {
    struct loans *l = xcalloc(1, sizeof *l);
    pthread_mutex_init(&l->mutex, NULL);
    pthread_mutex_init(&l->marking, NULL);
    return l;
}

void loans_free(struct loans *l) {
    free(l);
}

static void give_back(struct borrowed *b) {
    while (b->count)
        drop_fd(&b->fds[--b->count]);
}

void loan_return(struct call *c) {
    give_back(&c->borrowed);
}

/* The newest for the thread and the number, or -1. */
static int take(struct loans *l, pid_t tid, int number) {
    LOCKED(&l->mutex);
    for (struct loan *loan = l->open; loan; loan = loan->next)
        for (size_t i = 0; loan->tid == tid && i < loan->what.count; i++)
            if (loan->what.numbers[i] == number && loan->what.fds[i] >= 0) {
                pthread_cond_signal(&loan->claimed);
                return take_fd(&loan->what.fds[i]);
            }
    return -1;
}

/* All inotify instances share one inode. A lock tells them apart, because fdinfo shows it only for
 * the one that holds it. */
static bool shows_mark(struct call *c, int number, int ours) {
    SCOPED(buf_free) struct buf info = { 0 };
    const char *entry = arena_format(&c->arena, "%d/fdinfo/%d", c->tid, number);
    LOCKED(&c->m->loans->marking);
    if (flock(ours, LOCK_SH | LOCK_NB) < 0)
        return true;
    bool shown =
        !read_file(c->m->proc, entry, FDINFO_MAX, &info) || strstr(buf_str(&info), "FLOCK");
    flock(ours, LOCK_UN);
    return shown;
}

static bool is_same(struct call *c, int number, const struct stat *theirs, int ours) {
    struct stat st;
    return fstat(ours, &st) == 0 && st.st_dev == theirs->st_dev && st.st_ino == theirs->st_ino &&
           (st.st_mode & S_IFMT || shows_mark(c, number, ours));
}

/* Asks for the descriptor, and takes it if it is on loan. */
static int add(struct call *c, int number) {
    struct borrowed *b = &c->borrowed;
    struct stat theirs;
    bool seen = fstatat(c->m->proc, task_descriptor_entry(c->tid, number).text, &theirs, 0) == 0;
    if (!seen && errno == ENOENT)
        return -EBADF;
    if (b->count == BORROWED_MAX)
        return -EMFILE;
    int ours = take(c->m->loans, c->tid, number);
    if (ours >= 0 && seen && !is_same(c, number, &theirs, ours))
        drop_fd(&ours);
    b->numbers[b->count] = number;
    b->fds[b->count++] = ours;
    return 0;
}

/* The call keeps what it claims, because its handler runs again after an operator's answer. */
int loan_claim(struct call *c, int fd) {
    const struct borrowed *b = &c->borrowed;
    size_t i = 0;
    while (i < b->count && b->numbers[i] != fd)
        i++;
    int failed = fd < 0 ? -EBADF : i == b->count ? add(c, fd) : 0;
    if (failed || !call_is_waiting(c))
        return failed ? failed : -ESRCH;
    return b->fds[i] < 0 ? CALL_AGAIN : (int)result_of(fcntl(b->fds[i], F_DUPFD_CLOEXEC, 0));
}

static void offer(struct loans *l, struct loan *loan) {
    LOCKED(&l->mutex);
    loan->next = l->open;
    l->open = loan;
}

static bool is_claimed(const struct loan *loan) {
    for (size_t i = 0; i < loan->what.count; i++)
        if (loan->what.fds[i] >= 0)
            return false;
    return true;
}

static void withdraw_in_time(struct loans *l, struct loan *loan) {
    int64_t end_ms = monotonic_ms() + LOAN_MS;
    const struct timespec end = { end_ms / 1000, end_ms % 1000 * 1000000 };
    LOCKED(&l->mutex);
    while (!is_claimed(loan) &&
           pthread_cond_clockwait(&loan->claimed, &l->mutex, CLOCK_MONOTONIC, &end) == 0)
        continue;
    struct loan **link = &l->open;
    while (*link != loan)
        link = &(*link)->next;
    *link = loan->next;
}

static int refuse(struct call *c) {
    struct task task;
    if (!task_read(c->m->proc, c->tid, &task) || !call_is_waiting(c))
        return -ESRCH;
    buf_printf(&c->denial,
               "refused a call on a socket or an inotify instance: pidfd_getfd does not work here, "
               "so the box has to trace the caller, and %s.",
               task.tracer ? "a debugger already does" : "could not");
    return -EACCES;
}

long loan_arrange(struct call *c) {
    struct loan loan = { .tid = c->tid, .what = c->borrowed, .claimed = PTHREAD_COND_INITIALIZER };
    struct puppet p;
    loan_return(c);
    for (size_t i = 0; i < loan.what.count; i++)
        loan.what.fds[i] = -1;
    if (!puppet_begin(&p, c))
        return refuse(c);
    int failed = fetch_descriptors(&p, &loan.what);
    if (!failed)
        offer(c->m->loans, &loan);
    puppet_release(&p, failed ? failed : CALL_AGAIN);
    if (!failed)
        withdraw_in_time(c->m->loans, &loan);
    give_back(&loan.what);
    pthread_cond_destroy(&loan.claimed);
    return 0;
}

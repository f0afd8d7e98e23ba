#include "mediate/caller.h"

#include "base/clock.h"
#include "base/mem.h"
#include "mediate/task.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

/* SOON_US also bounds the time wasted on a lookout that comes to nothing. */
enum { SOON_US = 100, HURRIED_STREAK = 32 };

void caller_forget(struct known_caller *known) {
    if (known->program) {
        close(known->folder);
        drop_fd(&known->link);
    }
    free(known->program);
    *known = (struct known_caller){ 0 };
}

/* A thread's program changes only in a launch. */
void caller_arrived(struct call *c) {
    struct known_caller *known = c->known;
    if (known->tid != c->tid || known->launches != c->m->launches_begun) {
        caller_forget(known);
        /* This stays behind the count of those begun for as long as any launch is under way. */
        known->launches = c->m->launches_ended;
        known->tid = c->tid;
    }
    if (monotonic_us() - known->answered_at > SOON_US)
        known->streak /= 2;
    else if (known->streak < 4 * HURRIED_STREAK)
        known->streak++;
}

void caller_answered(struct known_caller *known) {
    known->answered_at = monotonic_us();
}

bool caller_is_hurried(const struct known_caller *known) {
    return known->streak >= HURRIED_STREAK;
}

/* Waking an idle core takes longer than such a caller does to come back. Where the lookout keeps
 * the caller off the only core, its calls are no longer soon, and it stops being hurried. */
void caller_await(struct known_caller *known, int listener) {
    struct pollfd calls = { listener, POLLIN, 0 };
    while (caller_is_hurried(known) && poll(&calls, 1, 0) == 0 &&
           monotonic_us() - known->answered_at <= SOON_US)
        continue;
}

/* A thread's number passes on only when it has ended, and then its folder is gone. */
static bool is_remembered(struct call *c) {
    struct stat st;
    if (c->known->program && !c->recognised && fstatat(c->known->folder, "stat", &st, 0) < 0)
        caller_forget(c->known);
    return c->recognised = c->known->program;
}

const char *call_program(struct call *c) {
    struct known_caller *known = c->known;
    if (c->program)
        return c->program;
    if (is_remembered(c))
        return c->program = known->program;

    char path[PATH_MAX];
    SCOPED(drop_fd) int folder = -1;
    if (caller_is_hurried(known))
        folder = openat(c->m->proc, task_entry(c->tid, ".").text, O_PATH | O_CLOEXEC);
    if (!read_link(c->m->proc, task_entry(c->tid, "exe").text, path) || !call_is_waiting(c))
        return NULL;
    if (folder >= 0) {
        known->folder = take_fd(&folder);
        known->link = -1;
        known->program = xstrdup(path);
    }
    return c->program = arena_str(&c->arena, slice_of(path));
}

/* The link is for a number, and each reading gives whatever has that number now. */
static bool read_known_link(struct call *c, int fd, char name[PATH_MAX]) {
    struct known_caller *known = c->known;
    if (known->link < 0 || known->link_number != fd) {
        const char *entry = fd == AT_FDCWD ? "cwd" : arena_format(&c->arena, "fd/%d", fd);
        drop_fd(&known->link);
        known->link = openat(known->folder, entry, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        known->link_number = fd;
    }
    return known->link >= 0 && read_link(known->link, "", name);
}

bool call_descriptor_name(struct call *c, int fd, char name[PATH_MAX]) {
    if (c->known->program && read_known_link(c, fd, name))
        return c->recognised = true;
    return read_link(c->m->proc, task_descriptor_entry(c->tid, fd).text, name);
}

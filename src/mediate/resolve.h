/* resolve.h: from a caller's path to the object that it names, and that object's one true path.
 *
 * Links, "..", directory descriptors and /proc's magic links are all reduced to text, and the
 * object is then opened by that text from the sandbox's root with links refused. So whatever the
 * caller spelt, the descriptor in a target is the object at the target's path. */
#pragma once

#include "mediate/call.h"

#include <sys/stat.h>

struct target {
    int fd;                /* O_PATH, or -1 if nothing is there. */
    bool opened;           /* `fd` is no O_PATH, but what an opener gave. */
    int dir;               /* O_PATH of the parent, for an entry or a missing file; else -1. */
    struct stat st;        /* Zero if nothing is there. */
    bool wants_dir;        /* It was spelt with a final slash. */
    bool private_spelling; /* It means this only to the caller: by /proc, or a redirect. */

    /* A pipe, a deleted file or one from outside the sandbox, reached through a descriptor. `path`
     * only describes it, and `held` has R_OK and W_OK as that descriptor does. */
    bool nameless;
    int held;

    const char *name; /* For an entry: its last component, as the kernel is to be given it. */
    bool is_dots;     /* That is ".", ".." or "/", which the kernel never changes. */
    bool is_too_long; /* resolve_entry found the directory, and failed only for that name. */
    char path[PATH_MAX];
};

/* For the kernel's name for an object. A file can also really be called so. */
static inline bool name_says_deleted(const char *name) {
    return slice_ends(slice_of(name), SLICE(" (deleted)"));
}

static inline void drop_target(struct target *t) {
    drop_fd(&t->fd);
    drop_fd(&t->dir);
}

/* Declares a target that is safe to drop, without clearing its large path. */
#define TARGET(t) \
    SCOPED(drop_target) struct target t; \
    (t).fd = (t).dir = -1

enum {
    RESOLVE_FOLLOW = 1,  /* Follow a link in the last component. */
    RESOLVE_MISSING = 2, /* The last component need not exist. */
    RESOLVE_EMPTY = 4,   /* An empty path means the descriptor itself. */
    RESOLVE_FILE = 8,    /* A last name with a slash after it is EISDIR, as under O_CREAT. */
    RESOLVE_PARENT = 16, /* The caller's path goes on past this one. */
};

void resolve_prepare(struct mediator *m); /* Once, before the first call. */

/* The usual meaning of AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
unsigned resolve_how(int at_flags);

/* On failure t->path is as far as the walk had got. */
MUST_USE int resolve_text(struct call *c, int dir, const char *text, unsigned how,
                          struct target *t);
MUST_USE int resolve(struct call *c, struct path_argument arg, unsigned how, struct target *t);

/* Opens a canonical path for use, with links refused. Any failure but -ENOENT only declines. */
typedef int opener(struct call *c, const char *path);

/* As resolve, but offers `open` the whole path first, which spares opening the object twice. */
MUST_USE int resolve_opening(struct call *c, struct path_argument arg, unsigned how, opener *open,
                             struct target *t);

/* For calls that add or remove a name. The last component is never followed, and may be missing. */
MUST_USE int resolve_entry(struct call *c, struct path_argument arg, struct target *t);

/* For a change to an entry that is bound to fail with `failure`. The kernel would first complain
 * if the entry's directory cannot be written. */
int entry_failure(const struct target *t, int failure);

/* Names move and link only within one mount, or what would be one, and so never between the reach
 * and another area. `a` is from->fd or from->dir, and `to` is an entry. */
bool same_mount(const struct call *c, const struct target *from, int a, const struct target *to);

/* Adds a component to t->path, or takes the last one off. */
MUST_USE int target_push(struct target *t, struct slice name);
void target_pop(struct target *t);

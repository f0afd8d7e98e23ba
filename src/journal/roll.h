/* roll.h: a rotating file of lines (see otlp.h). Lines may be the box's own or a guest's. Only the
 * box's own bring a rotation nearer, and guests have a share of each file. Not thread-safe. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

struct roll_limits {
    uint64_t own_bytes;   /* Past this, NAME becomes NAME.1, and so on. */
    unsigned older_files; /* How many of those are kept. */
    uint64_t guest_bytes;
    bool (*is_guest)(
        struct slice beginning); /* Given ROLL_BEGINNING bytes of a line. May be null. */
};

enum { ROLL_BEGINNING = 256 };

struct roll;

/* Borrows the directory. Locks the file against other rolls, and refuses one that holds something
 * else. A last line that a crash left unfinished is removed. Null after an error. */
MUST_USE struct roll *roll_open(int dir_fd, const char *name, struct roll_limits limits,
                                struct err *e);
void roll_close(struct roll *r); /* Takes null. */

/* Neither leaves part of a line. The second is also false once the share is used up. */
MUST_USE bool roll_append(struct roll *r, struct slice lines, struct err *e);
MUST_USE bool roll_append_guest(struct roll *r, struct slice lines);

/* box_dir.h: the directory that holds one box's state, and the lock that gives it to one run. */
#pragma once

#include "base/err.h"
#include "config/config.h"

#define BOX_JOURNAL_DIR "journal"
#define BOX_TELEMETRY_DIR "telemetry"

/* What to tell the operator when the state cannot be trusted. */
#define BOX_DIR_REMEDY \
    "restore the box directory from a backup, or move it aside to start a new box with no history"

struct box_dir {
    int fd; /* Holds the lock. */
    int private_fd, journal_fd;
    char id[sizeof "box-0123456789abcdef"];
    bool is_new;
};

#define BOX_DIR_CLOSED ((struct box_dir){ .fd = -1, .private_fd = -1, .journal_fd = -1 })

/* Locks the directory, first making a box with an empty journal if it is missing or empty. Changes
 * nothing in any other directory. `out` starts as BOX_DIR_CLOSED, and is closed even after an
 * error. */
MUST_USE bool box_dir_open(struct box_dir *out, const struct config *c, struct err *e);
void box_dir_close(struct box_dir *dir);

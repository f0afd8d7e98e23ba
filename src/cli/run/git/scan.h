/* scan.h: finds what would make git run a program. It runs nothing, opens only regular files and
 * directories, and does a bounded amount of work. All that it reads is hostile. */
#pragma once

#include "base/arena.h"

#include <time.h>

enum git_finding_kind {
    GIT_SETTING,
    GIT_HOOK,       /* Its value changes whenever the file does. */
    GIT_UNREADABLE, /* A file of settings that could hold anything. */
    GIT_POINTER,    /* The value is the directory whose settings and hooks a `.git` leads to. */
};

struct git_finding {
    enum git_finding_kind kind;
    const char *file, *key, *value;
};

/* Zeroed memory is an empty scan. */
struct git_scan {
    struct arena arena;
    struct git_finding *findings;
    size_t count;
    void *visited;
    size_t effort;
    bool incomplete; /* It has met a limit. */

    const char *home;
    struct timespec until; /* If set, what a file holds is ignored if it has changed since. */
};

/* Each file is read once, however it is reached. None of the paths need exist. */
void git_scan_settings(struct git_scan *s, const char *file);
void git_scan_repository(struct git_scan *s, const char *path); /* A `.git`, or a bare one. */
void git_scan_free(struct git_scan *s);

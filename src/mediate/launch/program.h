/* program.h: what an execve asks for, what rules call it, and what the kernel should make of it. */
#pragma once

#include "mediate/resolve.h"

struct program {
    const char *spelling; /* The path as it was given. */
    struct target file;
    struct strings argv;
    const char *name; /* The bare name, if a system directory or the configured PATH gives one. */
    bool is_system;   /* Both the name and the file are the system's. */
};

/* Copies the call's path and arguments, and finds the file. Fails as the kernel would for what
 * could never start. p->file must be safe to drop. Use none of it before call_is_waiting is true.
 */
MUST_USE int program_find(struct call *c, struct program *p);

bool program_is_shell(const struct program *p);
bool program_is_builtin(const struct program *p);

/* The process as it should be once any `#!` lines have been followed. */
struct image {
    struct stat file;
    const char *path;
    bool is_system;
    struct buf cmdline; /* Each argument, followed by a NUL. */
    size_t script_at;   /* For an `env` step: where the script's name begins in that; else 0. */
};

/* Judges the reading of the file and of each interpreter. `granted` stands in for those permits.
 * Needs the tree's lock, shared. */
MUST_USE int program_predict(struct call *c, const struct program *p, bool granted,
                             struct image *out);

void strings_join(struct buf *out, struct strings list, size_t from); /* A NUL after each. */

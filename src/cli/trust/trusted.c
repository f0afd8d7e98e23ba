/* One small file for each accepted config, named by a digest of where the config is, and holding a
 * line with a digest of its text, and then the path of its policy. */
#include "cli/trust/trusted.h"

#include "base/io.h"
#include "config/files.h"
#include "config/protected.h"
#include "journal/digest.h"
#include "journal/durable.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#define STORE STATE_DIR "/trusted"

enum { RECORD_MAX = 4 * PATH_MAX };

enum standing { UNKNOWN, CHANGED, TRUSTED };

struct record {
    struct arena arena;
    const char *here, *dir, *name, *text;
};

static void drop_record(struct record *r) {
    arena_free(&r->arena);
}

static const char *hex_line(struct arena *a, const unsigned char digest[DIGEST_BYTES],
                            const char *end) {
    SCOPED(buf_free) struct buf hex = { 0 };
    buf_add_hex(&hex, digest, DIGEST_BYTES);
    return arena_format(a, "%s%s", buf_str(&hex), end);
}

/* The current directory is part of the name because it is the default workspace: a repository must
 * gain nothing by making its box.toml a link to one that is trusted. */
static bool describe(const struct authority *file, struct record *r, struct err *e) {
    const char *home = getenv("HOME"), *here = file_directory(&r->arena, ".");
    if (!home || home[0] != '/')
        return err_set(e, "$HOME is not an absolute path; set it to your home directory");
    if (!here)
        return err_set(e, "find the current directory: %m");
    unsigned char place[DIGEST_BYTES] = { 0 }, content[DIGEST_BYTES] = { 0 };
    digest_extend(place, slice_of(here));
    digest_extend(place, slice_of(file->path));
    digest_extend(content, file->source.text);
    r->here = here;
    r->dir = file_join(&r->arena, home, STORE);
    r->name = hex_line(&r->arena, place, "");
    r->text = hex_line(&r->arena, content, "\n");
    return true;
}

static bool check_private(int dir, const char *path, struct err *e) {
    struct stat st;
    if (dir < 0 || fstat(dir, &st) < 0)
        return err_set(e, "open %s: %m", path);
    return (st.st_uid == geteuid() && !(st.st_mode & (S_IWGRP | S_IWOTH))) ||
           err_set(e, "other users can write to %s; remove it", path);
}

static bool look_up(const struct authority *file, enum standing *out, struct err *e) {
    SCOPED(drop_record) struct record r = { 0 };
    SCOPED(buf_free) struct buf found = { 0 };
    *out = UNKNOWN;
    if (!describe(file, &r, e))
        return false;
    SCOPED(drop_fd) int dir = directory_open(AT_FDCWD, r.dir);
    if (dir < 0 && errno == ENOENT)
        return true;
    if (!check_private(dir, r.dir, e))
        return false;
    if (read_file(dir, r.name, RECORD_MAX, &found))
        *out = slice_starts(buf_slice(&found), slice_of(r.text)) ? TRUSTED : CHANGED;
    return true;
}

bool trusted_has(const struct authority *file) {
    enum standing standing;
    struct err ignored;
    return look_up(file, &standing, &ignored) && standing == TRUSTED;
}

bool trusted_add(const struct config *c, struct err *e) {
    SCOPED(drop_record) struct record r = { 0 };
    if (!describe(&c->file, &r, e) || !directory_make_parents(r.dir, e))
        return false;
    const char *policy = c->policy ? c->policy->source.name : NULL;
    if (policy)
        r.text = arena_format(&r.arena, "%s%s", r.text,
                              policy[0] == '/' ? policy : file_join(&r.arena, r.here, policy));
    SCOPED(drop_fd) int dir = directory_make(AT_FDCWD, r.dir);
    return check_private(dir, r.dir, e) &&
           (durable_replace(dir, r.name, slice_of(r.text)) || err_set(e, "write in %s: %m", r.dir));
}

static bool require_trust(const struct authority *file, struct diags *d) {
    static const struct span nowhere;
    enum standing standing;
    struct err e;
    if (!look_up(file, &standing, &e))
        return diag_error(d, nowhere, "cannot tell whether ./" CONFIG_DEFAULT " is trusted: %s",
                          e.msg);
    return standing == TRUSTED ||
           diag_error(d, nowhere,
                      "./" CONFIG_DEFAULT " %s; run `box trust` to see what it grants and binds, "
                      "and to accept it",
                      standing == CHANGED ? "has changed since it was trusted" : "is not trusted");
}

/* Trust does not cover a policy's text, so the agent of a box whose project holds another's could
 * write the rules of that one's next run. A policy whose directory is gone is no box's any more. */
static void protect_policies(const struct config *c) {
    SCOPED(arena_free) struct arena a = { 0 };
    DIR *store = opendir(file_join(&a, c->operator_home, STORE));
    if (!store)
        return;
    for (const struct dirent *entry; (entry = readdir(store));) {
        SCOPED(buf_free) struct buf record = { 0 };
        if (entry->d_name[0] == '.' || !read_file(dirfd(store), entry->d_name, RECORD_MAX, &record))
            continue;
        const char *policy = strstr(buf_str(&record), "\n/");
        if (policy && (access(file_parent(&a, ++policy), F_OK) == 0 || errno != ENOENT))
            config_protect_name(c, policy);
    }
    closedir(store);
}

struct config *trusted_config_load(const char *given, struct diags *d) {
    struct config *c =
        given ? config_load(given, d) : config_load_if(CONFIG_DEFAULT, require_trust, d);
    if (c)
        protect_policies(c);
    return c;
}

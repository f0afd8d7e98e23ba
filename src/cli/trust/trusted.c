/* One small file for each accepted config, named by a digest of where the config is, and holding a
 * digest of its text. */
#include "cli/trust/trusted.h"

#include "base/io.h"
#include "config/files.h"
#include "journal/digest.h"
#include "journal/durable.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { RECORD_MAX = 1024 };

enum standing { UNKNOWN, CHANGED, TRUSTED };

struct record {
    struct arena arena;
    const char *dir, *name, *text;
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
    r->dir = file_join(&r->arena, home, STATE_DIR "/trusted");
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
        *out = slice_is(buf_slice(&found), r.text) ? TRUSTED : CHANGED;
    return true;
}

bool trusted_has(const struct authority *file) {
    enum standing standing;
    struct err ignored;
    return look_up(file, &standing, &ignored) && standing == TRUSTED;
}

bool trusted_add(const struct authority *file, struct err *e) {
    SCOPED(drop_record) struct record r = { 0 };
    if (!describe(file, &r, e) || !directory_make_parents(r.dir, e))
        return false;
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

struct config *trusted_config_load(const char *given, struct diags *d) {
    return given ? config_load(given, d) : config_load_if(CONFIG_DEFAULT, require_trust, d);
}

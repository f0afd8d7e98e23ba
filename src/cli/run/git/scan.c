#include "cli/run/git/scan.h"

#include "base/io.h"
#include "base/path.h"
#include "cli/run/git/settings.h"

#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <sys/stat.h>

enum { FILE_MAX = 1 << 20, MEMORY_MAX = 16 << 20, DEPTH_MAX = 16 };

/* Effort counts the bytes parsed and matched, and so much for each step in the filesystem. */
enum { EFFORT_MAX = 32 << 20, STEP_EFFORT = 256 };

static bool spend(struct git_scan *s, size_t effort) {
    s->effort += effort;
    s->incomplete |= s->effort > EFFORT_MAX || s->arena.total > MEMORY_MAX;
    return !s->incomplete;
}

static bool within_depth(struct git_scan *s, unsigned depth) {
    s->incomplete |= depth > DEPTH_MAX;
    return spend(s, STEP_EFFORT);
}

static int by_text(const void *a, const void *b) {
    return strcmp(a, b);
}

static bool is_first_visit(struct git_scan *s, const char *path) {
    return !tfind(path, &s->visited, by_text) && tsearch(path, &s->visited, by_text);
}

static const char *join(struct git_scan *s, const char *dir, const char *path) {
    return path[0] == '/' ? arena_str(&s->arena, slice_of(path))
                          : arena_format(&s->arena, "%s/%s", dir, path);
}

/* The canonical path, or null. A repository that lies too deep to have one cannot be checked. */
static const char *resolve(struct git_scan *s, const char *path) {
    char real[PATH_MAX];
    if (realpath(path, real))
        return arena_str(&s->arena, slice_of(real));
    s->incomplete |= errno == ENAMETOOLONG;
    return NULL;
}

static bool is_too_new(const struct git_scan *s, const struct stat *st) {
    return s->until.tv_sec &&
           (st->st_ctim.tv_sec != s->until.tv_sec ? st->st_ctim.tv_sec > s->until.tv_sec
                                                  : st->st_ctim.tv_nsec >= s->until.tv_nsec);
}

static void add(struct git_scan *s, enum git_finding_kind kind, const char *file, const char *key,
                const char *value) {
    *ARENA_PUSH(&s->arena, s->findings, s->count) =
        (struct git_finding){ kind, file, arena_str(&s->arena, slice_of(key)),
                              arena_str(&s->arena, slice_of(value)) };
}

/* Merely opening a FIFO or a device can block or have an effect, so the kind is checked first, on a
 * handle that cannot be swapped. The kernel's own files have no size, and are not read either. */
static bool read_regular(const char *path, struct buf *out, struct stat *st) {
    SCOPED(drop_fd) int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0 || fstat(handle, st) < 0)
        return false;
    errno = EINVAL;
    if (!S_ISREG(st->st_mode) || !st->st_size)
        return S_ISREG(st->st_mode);
    SCOPED(drop_str) char *pinned = xformat("/proc/self/fd/%d", handle);
    SCOPED(drop_fd) int fd = open(pinned, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && read_all(fd, FILE_MAX, out);
}

struct reading {
    struct git_scan *scan;
    const char *file;
    unsigned depth;
};

static void scan_settings(struct git_scan *s, const char *file, unsigned depth);

static void on_setting(void *context, const char *key, const char *value) {
    const struct reading *r = context;
    struct git_scan *s = r->scan;
    if (!spend(s, STEP_EFFORT + strlen(key)) || !git_setting_runs(key, value))
        return;
    add(s, GIT_SETTING, r->file, key, value);
    if (!git_setting_includes(key))
        return;
    bool in_home = slice_starts(slice_of(value), SLICE("~/"));
    scan_settings(s,
                  in_home ? arena_format(&s->arena, "%s%s", s->home, value + 1)
                          : join(s, arena_str(&s->arena, path_parent(r->file)), value),
                  r->depth + 1);
}

/* `file` stays as git would spell it, since that is what an include is relative to. */
static void scan_settings(struct git_scan *s, const char *file, unsigned depth) {
    SCOPED(buf_free) struct buf text = { 0 };
    struct stat st = { 0 };
    if (depth > DEPTH_MAX || !spend(s, STEP_EFFORT) || !is_first_visit(s, file))
        return; /* Git gives up on includes sooner. */
    bool whole = read_regular(file, &text, &st);
    if ((!whole && (errno == ENOENT || errno == ENOTDIR)) || is_too_new(s, &st))
        return;
    if (!whole)
        add(s, GIT_UNREADABLE, file, "",
            arena_format(&s->arena, "%jd", S_ISREG(st.st_mode) ? (intmax_t)st.st_ctime : 0));
    else if (spend(s, text.len))
        git_settings_parse(buf_slice(&text), on_setting, &(struct reading){ s, file, depth });
}

void git_scan_settings(struct git_scan *s, const char *file) {
    scan_settings(s, arena_str(&s->arena, slice_of(file)), 0);
}

typedef void entry_visitor(struct git_scan *s, const char *path, unsigned depth);

static void scan_entries(struct git_scan *s, const char *dir, entry_visitor *visit,
                         unsigned depth) {
    DIR *listing = opendir(dir);
    if (!listing) {
        if (errno == EACCES) /* Git needs no listing to find what it looks for. */
            add(s, GIT_UNREADABLE, dir, "", "");
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing)) && within_depth(s, depth);)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(s, join(s, dir, entry->d_name), depth + 1);
    closedir(listing);
}

static void scan_hook(struct git_scan *s, const char *path, unsigned depth) {
    (void)depth;
    struct stat st;
    if (!slice_ends(slice_of(path), SLICE(".sample")) && stat(path, &st) == 0 &&
        S_ISREG(st.st_mode) && st.st_mode & 0111 && !is_too_new(s, &st))
        add(s, GIT_HOOK, path, "",
            arena_format(&s->arena, "%ju %jd.%ld", (uintmax_t)st.st_ino,
                         (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec));
}

/* Where a file that holds `prefix` and a path leads, or null. */
static const char *follow(struct git_scan *s, const char *file, struct slice prefix) {
    SCOPED(buf_free) struct buf text = { 0 };
    struct stat st;
    if (!read_regular(file, &text, &st)) {
        if (errno != ENOENT && errno != ENOTDIR)
            add(s, GIT_UNREADABLE, file, "", "");
        return NULL;
    }
    struct slice path = buf_slice(&text);
    while (slice_ends(path, SLICE("\n")) || slice_ends(path, SLICE("\r")))
        path.len--;
    if (!spend(s, text.len) || !slice_skip(&path, prefix))
        return NULL;
    return resolve(s, join(s, arena_str(&s->arena, path_parent(file)), arena_str(&s->arena, path)));
}

static bool has_head(struct git_scan *s, const char *dir) {
    struct stat st;
    return lstat(join(s, dir, "HEAD"), &st) == 0;
}

static void scan_nested(struct git_scan *s, const char *path, unsigned depth);

/* `dir` is canonical. Gives the directory that it shares its settings and hooks with. */
static const char *scan_git_dir(struct git_scan *s, const char *dir, unsigned depth) {
    const char *common = follow(s, join(s, dir, "commondir"), SLICE("")) ?: dir;
    scan_settings(s, join(s, dir, "config.worktree"), 0);
    if (common != dir && is_first_visit(s, join(s, dir, "modules/")))
        scan_entries(s, join(s, dir, "modules"), scan_nested, depth);
    if (!is_first_visit(s, join(s, common, ".")))
        return common;
    scan_settings(s, join(s, common, "config"), 0);
    scan_entries(s, join(s, common, "hooks"), scan_hook, 0);
    scan_entries(s, join(s, common, "worktrees"), scan_nested, depth);
    scan_entries(s, join(s, common, "modules"), scan_nested, depth);
    return common;
}

/* A submodule's name may hold slashes, so its directory can lie at any depth. */
static void scan_nested(struct git_scan *s, const char *path, unsigned depth) {
    const char *dir = resolve(s, path);
    if (dir && has_head(s, dir))
        scan_git_dir(s, dir, depth);
    else if (dir)
        scan_entries(s, dir, scan_nested, depth);
}

void git_scan_repository(struct git_scan *s, const char *path) {
    struct stat st;
    if (!spend(s, STEP_EFFORT) || stat(path, &st) < 0)
        return;
    bool is_dot_git = strcmp(path_name(path), ".git") == 0;
    if (!is_dot_git && !has_head(s, path))
        return;
    path = arena_str(&s->arena, slice_of(path));
    const char *dir = S_ISDIR(st.st_mode) ? resolve(s, path) : follow(s, path, SLICE("gitdir: "));
    const char *common = dir ? scan_git_dir(s, dir, 0) : NULL;
    if (common && !is_too_new(s, &st))
        add(s, GIT_POINTER, path, "", common);
}

static void keep(void *item) {
    (void)item;
}

void git_scan_free(struct git_scan *s) {
    tdestroy(s->visited, keep);
    arena_free(&s->arena);
    *s = (struct git_scan){ 0 };
}

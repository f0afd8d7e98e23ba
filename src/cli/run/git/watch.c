#include "cli/run/git/watch.h"

#include "base/err.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/run/git/scan.h"

enum { REPOSITORIES_MAX = 4096, SHOWN_FINDINGS = 20, SHOWN_BYTES = 256 };

struct git_watch {
    const struct config *config;
    struct arena arena;
    struct strings repositories; /* Places where there is one, or may come to be. */
    bool overflowed;
    struct git_scan before;
};

static void scan_global(struct git_scan *s, struct arena *a) {
    const char *named = getenv("GIT_CONFIG_GLOBAL"), *base = getenv("XDG_CONFIG_HOME");
    git_scan_settings(s, arena_format(a, "%s/.gitconfig", s->home));
    git_scan_settings(s, arena_format(a, "%s/.config/git/config", s->home));
    if (base && base[0] == '/')
        git_scan_settings(s, arena_format(a, "%s/git/config", base));
    if (named && named[0] == '/')
        git_scan_settings(s, named);
}

static void watch(struct git_watch *w, const char *path) {
    struct strings *known = &w->repositories;
    for (size_t i = known->count; i--;)
        if (strcmp(known->items[i], path) == 0)
            return;
    if ((w->overflowed = known->count == REPOSITORIES_MAX))
        return;
    *ARENA_PUSH(&w->arena, known->items, known->count) = arena_str(&w->arena, slice_of(path));
    git_scan_repository(&w->before, path);
}

struct git_watch *git_watch_begin(const struct config *c) {
    struct git_watch *w = xcalloc(1, sizeof *w);
    w->config = c;
    w->before.home = c->operator_home;
    scan_global(&w->before, &w->arena);
    for (const char *dir = c->agent.workspace; dir[1]; dir = arena_str(&w->arena, path_parent(dir)))
        watch(w, arena_format(&w->arena, "%s/.git", dir));
    /* What is first read later must not pass off this run's changes as old. Files get their times
     * from this clock. */
    clock_gettime(CLOCK_REALTIME_COARSE, &w->before.until);
    return w;
}

/* The part of `path` that could be a repository, or nothing. A bare one can have any name. */
static struct slice repository_of(struct slice path) {
    struct slice rest = path, name, found = { 0 };
    size_t last_slash = 0;
    while (slice_cut(&rest, '/', &name)) {
        last_slash = path.len - rest.len - 1;
        if (slice_is(name, ".git") ||
            (!found.len && slice_ends(name, SLICE(".git")) && slice_starts(rest, SLICE("hooks"))))
            found = (struct slice){ path.ptr, last_slash };
    }
    if (slice_is(rest, ".git"))
        return path;
    if (slice_is(rest, "config") || slice_is(rest, "config.worktree") ||
        slice_is(rest, "commondir") || (slice_is(rest, "HEAD") && !found.len))
        return (struct slice){ path.ptr, last_slash };
    return found;
}

void git_watch_note_change(struct git_watch *w, struct slice path) {
    struct slice place = repository_of(path);
    if (!place.len || w->overflowed)
        return;
    const char *home = slice_skip(&place, SLICE("~")) ? w->config->operator_home : "";
    SCOPED(drop_str) char *absolute = xformat("%s%.*s", home, SLICE_ARG(place));
    watch(w, absolute);
}

/* Pointers are compared by their place alone. */
static int by_finding(const void *left, const void *right) {
    const struct git_finding *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    order = order ? order : (int)a->kind - (int)b->kind;
    order = order ? order : strcmp(a->key, b->key);
    return order || a->kind == GIT_POINTER ? order : strcmp(a->value, b->value);
}

static bool is_news(const struct git_scan *before, const struct git_finding *f) {
    const struct git_finding *old =
        before->count ? bsearch(f, before->findings, before->count, sizeof *f, by_finding) : NULL;
    return f->kind == GIT_POINTER ? old && strcmp(old->value, f->value) != 0 : !old;
}

static void add_path(struct buf *out, const char *path, const char *home) {
    SCOPED(buf_free) struct buf spelt = { 0 };
    path_add_spelt(&spelt, path, home);
    text_add_inert(out, buf_slice(&spelt), 2 * SHOWN_BYTES);
}

static void tell(const struct git_finding *f, const char *home) {
    SCOPED(buf_free) struct buf line = { 0 };
    add_path(&line, f->file, home);
    if (f->kind == GIT_SETTING) {
        buf_add_str(&line, ": ");
        text_add_inert(&line, slice_of(f->key), SHOWN_BYTES);
        buf_add_str(&line, " = ");
        text_add_inert(&line, slice_of(f->value), SHOWN_BYTES);
    } else if (f->kind == GIT_POINTER) {
        buf_add_str(&line, " now takes its config and hooks from ");
        add_path(&line, f->value, home);
    } else {
        buf_add_str(&line, f->kind == GIT_HOOK
                               ? " is a new or changed hook"
                               : " could not be checked: it is unreadable, too large or special");
    }
    say("  %s", buf_str(&line));
}

void git_watch_end(struct git_watch *w) {
    struct git_scan after = { .home = w->before.home };
    scan_global(&after, &w->arena);
    for (size_t i = 0; i < w->repositories.count; i++)
        git_scan_repository(&after, w->repositories.items[i]);
    if (w->before.count)
        qsort(w->before.findings, w->before.count, sizeof *w->before.findings, by_finding);

    size_t news = 0;
    for (size_t i = 0; i < after.count; i++) {
        if (!is_news(&w->before, &after.findings[i]))
            continue;
        if (!news)
            say("warning: git config changed during this run, and git could now run programs "
                "outside the box; check these before you use git there:");
        if (news++ < SHOWN_FINDINGS)
            tell(&after.findings[i], after.home);
    }
    if (news > SHOWN_FINDINGS)
        say("  and %zu more", news - SHOWN_FINDINGS);
    if (after.incomplete || w->overflowed)
        say("warning: there was too much git config to check it all for programs that git would "
            "run outside the box");
    git_scan_free(&after);
    git_scan_free(&w->before);
    arena_free(&w->arena);
    free(w);
}

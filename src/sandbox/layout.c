#include "sandbox/layout.h"

#include "base/path.h"

static const char *const system_dirs[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix/store",
    "/sys/devices/system/cpu",
};

static const struct region fixed[] = {
    { "/", AREA_SKELETON, false },   { "/proc", AREA_PROC, true },
    { "/dev", AREA_DEVICES, false }, { "/dev/shm", AREA_PRIVATE, true },
    { "/tmp", AREA_PRIVATE, true },  { "/var/tmp", AREA_PRIVATE, true },
};

static bool in_system_dir(const char *path) {
    for (size_t i = 0; i < COUNT(system_dirs); i++)
        if (path_within(path, system_dirs[i]))
            return true;
    return false;
}

/* Keeps the list in order of length; of two regions at one path, the later lies on top. */
static void add(struct layout *l, const char *path, enum area area, bool writable) {
    size_t at = l->count;
    (void)ARENA_PUSH(&l->arena, l->regions, l->count);
    for (; at > 0 && strlen(l->regions[at - 1].path) > strlen(path); at--)
        l->regions[at] = l->regions[at - 1];
    l->regions[at] = (struct region){ path, area, writable };
}

/* A mount inside a mount that already serves would only make renames between them fail. */
static void merge_nested_reach(struct layout *l) {
    size_t total = l->count;
    l->count = 1;
    for (size_t i = 1; i < total; i++) {
        struct region inner = l->regions[i];
        const struct region *outer = layout_find(l, inner.path);
        if (inner.area != AREA_REACH || outer->area != AREA_REACH ||
            inner.writable > outer->writable)
            l->regions[l->count++] = inner;
    }
}

static void add_reach(struct layout *l, const char *path, bool writable) {
    /* Accounts without a home get "/", which cannot be a reach: it holds every other region. */
    if (strcmp(path, "/") != 0)
        add(l, path, AREA_REACH, writable);
}

static void add_grant(struct layout *l, const struct grant *g) {
    bool writes = g->kind == GRANT_WRITE || g->kind == GRANT_WRITE_FILE;
    bool system = in_system_dir(g->path);
    /* Metadata is never decided, so that grant has only to make a tree visible. It must not put the
     * machine's /tmp in place of the private one. */
    bool needless = g->kind == GRANT_METADATA && (system || strcmp(g->path, "/tmp") == 0);
    if (g->kind != GRANT_DENY && !needless)
        add_reach(l, g->path, writes || !system);
}

void layout_build(struct layout *l, const struct config *c, const struct process_config *process,
                  const char *private_dir) {
    *l = (struct layout){ 0 };
    for (size_t i = 0; i < COUNT(fixed); i++)
        add(l, fixed[i].path, fixed[i].area, fixed[i].writable);
    for (size_t i = 0; i < COUNT(system_dirs); i++)
        add(l, system_dirs[i], AREA_SYSTEM, false);

    add_reach(l, c->operator_home, true);
    add_reach(l, process->home, true);
    add_reach(l, process->workspace, true);
    for (size_t i = 0; i < process->grant_count; i++)
        add_grant(l, &process->grants[i]);
    enum area program_area = layout_find(l, process->program)->area;
    if (program_area != AREA_SYSTEM && program_area != AREA_REACH)
        add_reach(l, process->program, false);

    add(l, arena_str(&l->arena, slice_of(private_dir)), AREA_SEALED, false);
    add(l, arena_format(&l->arena, "%s/" BOX_TRUST_DIR, c->box_dir), AREA_OFFERED, false);
    add(l, arena_format(&l->arena, "%s/" BOX_RUN_DIR, c->box_dir), AREA_OFFERED, false);
    merge_nested_reach(l);
}

void layout_free(struct layout *l) {
    arena_free(&l->arena);
    *l = (struct layout){ 0 };
}

const struct region *layout_find(const struct layout *l, const char *path) {
    size_t i = l->count - 1;
    while (i > 0 && !path_within(path, l->regions[i].path))
        i--;
    return &l->regions[i];
}

bool layout_is_system(const struct layout *l, const char *path) {
    return in_system_dir(path) && !layout_find(l, path)->writable;
}

bool layout_pins(const struct layout *l, const char *path) {
    for (size_t i = 0; i < l->count; i++)
        if (path_within(l->regions[i].path, path))
            return true;
    return false;
}

#include "sandbox/layout.h"

#include "base/path.h"
#include "sandbox/aliases.h"
#include "sandbox/covers.h"
#include "sandbox/site.h"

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
    { "/", AREA_SKELETON, false },
    { "/proc", AREA_PROC, true },
    { "/dev", AREA_DEVICES, false },
};

bool in_system_dir(const char *path) {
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

static void add_grant(struct layout *l, const struct process_config *p, const struct grant *g) {
    bool system = in_system_dir(g->path);
    /* Metadata is never decided, so that grant has only to make a tree visible. It must not put the
     * machine's /tmp in place of the private one. */
    bool needless = g->kind == GRANT_METADATA && (system || strcmp(g->path, "/tmp") == 0);
    /* A rule may let the agent write where it was granted less. No rule widens a tool's lists. */
    if (g->kind != GRANT_DENY && !needless)
        add_reach(l, g->path, grant_writes(g) || (!system && !p->tool));
}

bool layout_shows(const struct layout *l, const char *path) {
    enum area area = layout_find(l, path)->area;
    return area == AREA_SYSTEM || area == AREA_REACH;
}

/* For a single file or link. */
static void show(struct layout *l, const char *path, enum area area) {
    const struct region *r = layout_find(l, path);
    if (!layout_shows(l, path) && strcmp(r->path, path) != 0 && r->area != AREA_PROC)
        add(l, path, area, false);
}

static void show_each(struct layout *l, struct strings paths, enum area area) {
    for (size_t i = 0; i < paths.count; i++)
        show(l, paths.items[i], area);
}

static void show_command(struct layout *l, const struct process_config *p) {
    show(l, p->program, AREA_REACH);
    show_each(l, p->interpreters, AREA_REACH);
    show_each(l, p->links, AREA_LINK);
}

/* The operator's files may lie in a system directory, as a project in /opt does. */
static void hide_from_tool(struct layout *l, const char *path) {
    if (layout_find(l, path)->area == AREA_SYSTEM)
        add(l, path, AREA_SKELETON, false);
}

static void add_for_tool(struct layout *l, const struct config *c, const struct process_config *p) {
    hide_from_tool(l, c->operator_home);
    hide_from_tool(l, c->agent.home);
    hide_from_tool(l, c->agent.workspace);
    for (size_t i = 0; i < c->agent.reach.count; i++)
        hide_from_tool(l, c->agent.reach.items[i]);
    if (!layout_shows(l, p->workspace) &&
        strcmp(layout_find(l, p->workspace)->path, p->workspace) != 0)
        add(l, p->workspace, AREA_SKELETON, false);
    if (p->resolver)
        show(l, p->resolver, AREA_SYSTEM);
}

static void add_for_agent(struct layout *l, const struct config *c,
                          const struct process_config *p) {
    add_reach(l, c->operator_home, true);
    add_reach(l, p->home, true);
    add_reach(l, p->workspace, true);
    for (size_t i = 0; i < p->reach.count; i++)
        add_reach(l, p->reach.items[i], true);
    show_each(l, p->sockets, AREA_REACH);
    for (size_t i = 0; i < c->tool_count; i++)
        if (!c->tools[i].is_server)
            show_command(l, &c->tools[i]);
}

/* Names neither move nor link across a mount's edge. So a file enters or leaves an unwatched path
 * only as a copy, whose watched half is decided like any other read or write. */
static void set_apart(struct layout *l, const char *path) {
    const struct region *r = layout_find(l, path);
    if (strcmp(r->path, path) != 0)
        add(l, path, AREA_REACH, r->writable);
}

static void add_scratch(struct layout *l) {
    static const char *const mounts[] = { "/dev/shm", "/tmp", "/var/tmp" };
    for (size_t i = 0; !l->site && i < COUNT(mounts); i++)
        add(l, mounts[i], AREA_PRIVATE, true);
    if (l->site) {
        add(l, arena_format(&l->arena, "%s/" SITE_TMP, l->site), AREA_PRIVATE, true);
        add(l, arena_format(&l->arena, "%s/" SITE_SHM, l->site), AREA_PRIVATE, true);
    }
}

void layout_build(struct layout *l, const struct config *c, const struct process_config *process,
                  const char *site) {
    *l = (struct layout){ 0 };
    l->site = site ? arena_str(&l->arena, slice_of(site)) : NULL;
    for (size_t i = 0; i < COUNT(fixed); i++)
        add(l, fixed[i].path, fixed[i].area, fixed[i].writable);
    add_scratch(l);
    for (size_t i = 0; i < COUNT(system_dirs); i++)
        add(l, system_dirs[i], AREA_SYSTEM, false);

    for (size_t i = 0; i < process->grant_count; i++)
        add_grant(l, process, &process->grants[i]);
    if (process->tool)
        add_for_tool(l, c, process);
    else
        add_for_agent(l, c, process);
    show_command(l, process);

    add(l, arena_format(&l->arena, "%s/" BOX_PRIVATE_DIR, c->box_dir), AREA_SEALED, false);
    add(l, arena_format(&l->arena, "%s/" BOX_TRUST_DIR, c->box_dir), AREA_OFFERED, false);
    add(l, arena_format(&l->arena, "%s/" BOX_RUN_DIR, c->box_dir), AREA_OFFERED, false);
    const char *aliases = process->tool ? NULL : aliases_dir(&l->arena, c);
    if (aliases)
        add(l, aliases, AREA_OFFERED, false);
    merge_nested_reach(l);
    for (size_t i = 0; i < process->unwatched.count; i++)
        set_apart(l, process->unwatched.items[i]);
    if (!process->direct_network)
        covers_add(l, c, process);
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

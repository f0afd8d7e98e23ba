/* layout.h: the regions that make up a sandbox's filesystem. The same list drives the mounts and
 * tells the mediator what kind of place a path is. A path means the same inside as outside. */
#pragma once

#include "config/config.h"

enum area {
    AREA_SKELETON, /* The empty, read-only directories that hold the other regions. */
    AREA_LINK,     /* A copy of one symbolic link, on the way to a program. */
    AREA_SYSTEM,   /* The machine's programs and settings; world-readable files only. */
    AREA_PRIVATE,  /* Scratch space that lasts as long as the sandbox. */
    AREA_DEVICES,
    AREA_PROC,
    AREA_OFFERED, /* Files that the box publishes to the workload. */
    AREA_SEALED,  /* An empty cover over the box's private state. */
    AREA_REACH,   /* The operator's files, where the policy decides. */
    AREA_KINDS
};

struct region {
    const char *path;
    enum area area;
    bool writable;
};

/* A file of the box's that is shown, read-only, in place of one of the machine's. */
struct cover {
    const char *path, *source;
};

/* Sorted so that a region comes after those that enclose it. */
struct layout {
    struct arena arena;
    struct region *regions;
    size_t count;
    struct cover *covers;
    size_t cover_count;
    const char *site; /* Null with namespaces. See site.h. */
};

/* The folders of the box directory that the workload can read. */
#define BOX_TRUST_DIR "trust"
#define BOX_RUN_DIR "run"
#define BOX_ALIAS_DIR "bin" /* The agent alone. */

/* Borrows from the config, and copies `site`. A tool's `workspace` must be set, and is an empty
 * directory unless its lists cover it. */
void layout_build(struct layout *l, const struct config *c, const struct process_config *process,
                  const char *site);
void layout_free(struct layout *l);

/* The innermost region that holds a canonical path. */
const struct region *layout_find(const struct layout *l, const char *path);

/* Whether the sandbox sees the machine's own file at this path. */
bool layout_shows(const struct layout *l, const char *path);

/* Whether the path is in a system directory, where the workload cannot have put it. */
bool layout_is_system(const struct layout *l, const char *path);

/* Whether a region lies at or below the path. Moving that would take the mount along, to a place
 * that this list describes wrongly, and removing it would uncover what lies underneath. */
bool layout_pins(const struct layout *l, const char *path);

/* Whether every sandbox has this path among the system's files. */
bool in_system_dir(const char *path);

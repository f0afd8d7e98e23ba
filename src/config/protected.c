#include "config/protected.h"

#include "base/path.h"
#include "config/loader.h"

#include <fcntl.h>
#include <sys/stat.h>

const struct protected_file *config_protect(const struct config *c, const char *path,
                                            bool readable) {
    struct protected_files *list = c->protected;
    struct protected_file fresh = { .readable = readable };
    fresh.file.path = file_resolve(list->arena, path, RESOLVE_MAY_BE_MISSING, &fresh.file.links);
    if (!fresh.file.path)
        return NULL;
    struct stat st;
    fresh.pin = open(fresh.file.path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fresh.pin < 0 && errno != ENOENT)
        return NULL;
    if (fresh.pin >= 0 && fstat(fresh.pin, &st) == 0) {
        fresh.file.device = st.st_dev;
        fresh.file.inode = st.st_ino;
    }
    *ARENA_PUSH(list->arena, list->items, list->count) = fresh;
    return &list->items[list->count - 1];
}

void config_protect_name(const struct config *c, const char *path) {
    struct protected_files *list = c->protected;
    struct protected_file fresh = { .readable = true, .pin = -1 };
    const char *real = file_resolve(list->arena, path, RESOLVE_MAY_BE_MISSING, &fresh.file.links);
    fresh.file.path = real ? real : arena_str(list->arena, slice_of(path));
    *ARENA_PUSH(list->arena, list->items, list->count) = fresh;
}

bool config_protects(const struct config *c, const char *path) {
    for (size_t i = 0; i < c->protected->count; i++)
        if (path_within(path, c->protected->items[i].file.path))
            return true;
    return false;
}

static bool is_granted(const struct process_config *p, const char *path) {
    for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++) {
        /* A rule may let the agent write where it was granted less. */
        bool widens = !p->tool && g->kind != GRANT_DENY && access(g->path, W_OK) == 0;
        if ((grant_writes(g) || widens) && path_within(path, g->path))
            return true;
    }
    return false;
}

static bool is_writable(const struct config *c, const char *path) {
    if (config_protects(c, path))
        return false;
    bool reached = path_within(path, c->operator_home) || path_within(path, c->agent.home) ||
                   path_within(path, c->agent.workspace) || is_granted(&c->agent, path);
    for (size_t i = 0; i < c->agent.reach.count; i++)
        reached |= path_within(path, c->agent.reach.items[i]);
    for (size_t i = 0; i < c->tool_count; i++)
        reached |= is_granted(&c->tools[i], path);
    return reached;
}

bool config_exposes(const struct config *c, const char *path) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct strings links = { 0 };
    const char *real = file_resolve(&a, path, RESOLVE_MAY_BE_MISSING, &links);
    bool exposed = !real || is_writable(c, real);
    for (size_t i = 0; i < links.count; i++)
        exposed |= is_writable(c, links.items[i]);
    return exposed;
}

/* The lists of paths that are not grants: `reach`, `unwatched` and `sockets`. */
#include "base/path.h"
#include "config/loader.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { SOCKETS_MAX = 64 };

/* Vets a canonical path that exists, before it joins its list. */
typedef bool entry_check(struct loader *l, struct process_config *p, const char *path,
                         struct span at);

static bool check_reach(struct loader *l, struct process_config *p, const char *path,
                        struct span at) {
    (void)p;
    const char *store = place_store(l, path);
    if (store)
        return load_error(l, at,
                          "%s is part of the credential store %s, which no policy may open; name "
                          "it in `read` to expose it",
                          path, store);
    return file_directory(l->arena, path) ||
           load_error(l, at, "cannot enter %s: %m; `reach` takes directories", path);
}

static bool check_unwatched(struct loader *l, struct process_config *p, const char *path,
                            struct span at) {
    for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++)
        if (g->kind != GRANT_DENY && g->kind != GRANT_METADATA && path_within(path, g->path))
            return true;
    return load_error(l, at,
                      "`unwatched` grants nothing, and no grant of this table covers %s; add it "
                      "to `read` or `write` too, or remove it",
                      path);
}

static bool check_socket(struct loader *l, struct process_config *p, const char *path,
                         struct span at) {
    if (p->sockets.count == SOCKETS_MAX)
        return load_error(l, at, "`sockets` is limited to %d entries; remove some", SOCKETS_MAX);
    SCOPED(drop_fd) int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return load_error(l, at, "cannot reach %s: %m; correct or remove this entry", path);
    if (!S_ISSOCK(st.st_mode))
        return load_error(l, at, "%s is not a Unix socket; name the socket's own file", path);
    const char *dir = file_parent(l->arena, path);
    if (strcmp(path_name(dir), BOX_PRIVATE_DIR) == 0 &&
        access(file_join(l->arena, dir, BOX_RECORD_FILE), F_OK) == 0)
        return load_error(l, at, "%s lies in %s, which holds private box state; remove this entry",
                          path, dir);
    size_t count = p->sockets.count;
    *ARENA_PUSH(l->arena, p->socket_files, count) = take_fd(&fd);
    return true;
}

static bool check_needed(struct loader *l, const struct process_config *p, struct strings earlier,
                         const char *path, struct span at) {
    for (size_t i = 0; i < earlier.count; i++)
        if (strcmp(earlier.items[i], path) == 0)
            return load_error(l, at, "%s is listed twice; remove one of the two", path);
    for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++)
        if (g->kind == GRANT_DENY && path_within(path, g->path))
            return load_error(
                l, at, "%s is already withheld by the `deny` entry %s; remove one of the two", path,
                g->path);
    return true;
}

static void read_list(struct loader *l, const struct toml_value *table, const char *key,
                      entry_check *check, struct process_config *p, struct strings *out) {
    const struct list_rules rules = { key, RESOLVE_EXISTING, .bars = place_bars_reach };
    const struct toml_value *list = toml_get(table, key);
    for (size_t i = 0; list && i < list->count; i++) {
        struct span at = list->items[i]->at;
        const char *path = listed_path(l, list->items[i], &rules);
        if (path && check_needed(l, p, *out, path, at) && check(l, p, path, at))
            *ARENA_PUSH(l->arena, out->items, out->count) = path;
    }
}

void lists_read(struct loader *l, const struct toml_value *table, struct process_config *out) {
    const struct toml_value *filesystem = toml_get(table, "filesystem");
    read_list(l, filesystem, "reach", check_reach, out, &out->reach);
    read_list(l, filesystem, "unwatched", check_unwatched, out, &out->unwatched);
    read_list(l, table, "unwatched", check_unwatched, out, &out->unwatched);
    read_list(l, table, "sockets", check_socket, out, &out->sockets);
}

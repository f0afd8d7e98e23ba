#include "mediate/grants.h"

#include "base/path.h"

#define OP(operation) (1u << (operation))

/* A program has to be read to be run, and an interpreter reads its script like any other file. */
static const unsigned covered[GRANT_KINDS] = {
    [GRANT_READ] = OP(FS_READ_CONTENT) | OP(FS_ENUMERATE),
    [GRANT_READ_FILE] = OP(FS_READ_CONTENT),
    [GRANT_EXEC] = OP(FS_READ_CONTENT),
    [GRANT_LIST] = OP(FS_ENUMERATE),
    [GRANT_WRITE_FILE] = OP(FS_WRITE_CONTENT) | OP(FS_SET_PERMISSIONS),
    [GRANT_WRITE] = OP(FS_WRITE_CONTENT) | OP(FS_SET_PERMISSIONS) | OP(FS_CREATE_DIR) |
                    OP(FS_SYMLINK) | OP(FS_REMOVE_FILE) | OP(FS_REMOVE_DIR) | OP(FS_RENAME),
};

static bool is_command(const struct process_config *process, const char *path) {
    for (size_t i = 0; i < process->interpreters.count; i++)
        if (strcmp(path, process->interpreters.items[i]) == 0)
            return true;
    return strcmp(path, process->program) == 0;
}

bool grants_cover(const struct process_config *process, enum fs_operation operation,
                  const char *path, const char *floor) {
    for (size_t i = 0; i < process->grant_count; i++) {
        const struct grant *g = &process->grants[i];
        if (covered[g->kind] & OP(operation) && path_within(path, g->path) &&
            path_within(g->path, floor))
            return true;
    }
    return operation == FS_READ_CONTENT && strcmp(floor, "/") == 0 && is_command(process, path);
}

bool grants_unwatched(const struct process_config *process, const char *path) {
    for (size_t i = 0; i < process->unwatched.count; i++)
        if (path_within(path, process->unwatched.items[i]))
            return true;
    return false;
}

bool grants_cover_launch(const struct process_config *process, const char *path) {
    for (size_t i = 0; i < process->grant_count; i++)
        if (process->grants[i].kind == GRANT_EXEC && path_within(path, process->grants[i].path))
            return true;
    return strcmp(path, process->program) == 0;
}

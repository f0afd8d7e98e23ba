#include "base/path.h"

bool path_within(const char *path, const char *dir) {
    size_t len = 0;
    while (dir[len] && dir[len] == path[len])
        len++;
    return !dir[len] && (len == 1 || path[len] == '\0' || path[len] == '/');
}

bool path_below(const char *path, const char *dir) {
    return path_within(path, dir) && strcmp(path, dir) != 0;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct slice path_parent(const char *path) {
    size_t len = (size_t)(path_name(path) - path);
    return (struct slice){ path, len > 1 ? len - 1 : len };
}

void path_add_spelt(struct buf *out, const char *path, const char *home) {
    if (strcmp(home, "/") != 0 && path_within(path, home)) {
        buf_add_char(out, '~');
        path += strlen(home);
    }
    buf_add_str(out, path);
}

#include "sandbox/aliases.h"

#include "base/io.h"
#include "sandbox/offered.h"

#include <dirent.h>
#include <fcntl.h>

const char *aliases_dir(struct arena *a, const struct config *c) {
    bool any = c->tool_count && c->tools[c->tool_count - 1].is_server;
    return any ? offered_path(a, c, BOX_ALIAS_DIR) : NULL;
}

static void remove_old(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        drop_fd(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(dir));)
        unlinkat(fd, entry->d_name, 0);
    closedir(dir);
}

bool aliases_write(const struct config *c, struct err *e) {
    SCOPED(arena_free) struct arena a = { 0 };
    const char *dir = aliases_dir(&a, c);
    if (dir)
        remove_old(dir);
    for (const struct process_config *p = c->tools; p < c->tools + c->tool_count; p++) {
        if (!p->is_server)
            continue;
        const char *name = p->command.items[0];
        /* It runs only where a launch matches no server. The name needs no quoting. */
        const char *text = arena_format(
            &a,
            "#!/bin/sh\necho 'box: the agent has no `%s` of its own. The name only starts an MCP "
            "server, when it is run with the arguments in box.toml.' >&2\nexit 127\n",
            name);
        SCOPED(drop_fd)
        int fd = offered_create(c, arena_format(&a, BOX_ALIAS_DIR "/%s", name), 0500, e);
        if (fd < 0)
            return false;
        if (!write_all(fd, text, strlen(text)))
            return err_set(e, "write %s/%s: %m", dir, name);
    }
    return true;
}

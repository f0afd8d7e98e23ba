#include "mediate/public_dirs.h"

#include "base/beneath.h"
#include "base/lock.h"
#include "base/mem.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { SLOTS = 1024 };

struct public_dirs {
    pthread_mutex_t mutex;
    int root;
    char *known[SLOTS]; /* By hash. A collision only costs another look. */
};

struct public_dirs *public_dirs_new(int root) {
    struct public_dirs *p = xcalloc(1, sizeof *p);
    pthread_mutex_init(&p->mutex, NULL);
    p->root = root;
    return p;
}

void public_dirs_free(struct public_dirs *p) {
    for (size_t i = 0; p && i < SLOTS; i++)
        free(p->known[i]);
    free(p);
}

static char **slot_of(struct public_dirs *p, struct slice dir) {
    size_t hash = 0;
    for (size_t i = 0; i < dir.len; i++)
        hash = hash * 31 + (unsigned char)dir.ptr[i];
    return &p->known[hash % SLOTS];
}

static bool is_known(struct public_dirs *p, struct slice dir) {
    LOCKED(&p->mutex);
    const char *known = *slot_of(p, dir);
    return known && slice_is(dir, known);
}

bool public_dirs_lead_to(struct public_dirs *p, const char *path) {
    struct slice parent = path_parent(path);
    if (parent.len == 1 || is_known(p, parent))
        return true;
    SCOPED(drop_str) char *dir = xformat("%.*s", SLICE_ARG(parent));
    if (!public_dirs_lead_to(p, dir))
        return false;
    SCOPED(drop_fd) int fd = open_beneath(p->root, dir, O_PATH);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || !(st.st_mode & S_IXOTH))
        return false;
    LOCKED(&p->mutex);
    char **slot = slot_of(p, parent);
    free(*slot);
    *slot = xstrdup(dir);
    return true;
}

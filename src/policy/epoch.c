#include "policy/epoch.h"

#include <fcntl.h>
#include <sys/mman.h>

static void *map(int fd, int protection) {
    void *shared = mmap(NULL, sizeof(struct shared), protection, MAP_SHARED, fd, 0);
    return shared == MAP_FAILED ? NULL : shared;
}

bool epoch_open(struct epoch *epoch, struct err *e) {
    /* F_SEAL_FUTURE_WRITE spares only the mapping that exists already. */
    const int seals = F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
    epoch->fd = memfd_create("epoch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (epoch->fd >= 0 && ftruncate(epoch->fd, sizeof(struct shared)) == 0)
        epoch->shared = map(epoch->fd, PROT_READ | PROT_WRITE);
    if (!epoch->shared || fcntl(epoch->fd, F_ADD_SEALS, seals) < 0)
        return err_set(e, "make memory to share with the gateway: %m");
    epoch->shared->count = 1;
    return true;
}

void epoch_close(struct epoch *epoch) {
    epoch_unmap(epoch->shared);
    drop_fd(&epoch->fd);
    epoch->shared = NULL;
}

const struct shared *epoch_map(int fd, struct err *e) {
    const struct shared *shared = map(fd, PROT_READ);
    if (!shared)
        err_format(e, "map the monitor's epoch: %m");
    return shared;
}

void epoch_unmap(const struct shared *shared) {
    if (shared)
        munmap((void *)shared, sizeof *shared);
}

#include "policy/epoch.h"

#include <fcntl.h>
#include <sys/mman.h>

static void *map(int fd, int protection) {
    void *count = mmap(NULL, sizeof(uint64_t), protection, MAP_SHARED, fd, 0);
    return count == MAP_FAILED ? NULL : count;
}

bool epoch_open(struct epoch *epoch, struct err *e) {
    /* F_SEAL_FUTURE_WRITE spares only the mapping that exists already. */
    const int seals = F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
    epoch->fd = memfd_create("epoch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (epoch->fd >= 0 && ftruncate(epoch->fd, sizeof(uint64_t)) == 0)
        epoch->count = map(epoch->fd, PROT_READ | PROT_WRITE);
    if (!epoch->count || fcntl(epoch->fd, F_ADD_SEALS, seals) < 0)
        return err_set(e, "make memory to share with the gateway: %m");
    *epoch->count = 1;
    return true;
}

void epoch_close(struct epoch *epoch) {
    epoch_unmap(epoch->count);
    drop_fd(&epoch->fd);
    epoch->count = NULL;
}

const _Atomic uint64_t *epoch_map(int fd, struct err *e) {
    const _Atomic uint64_t *count = map(fd, PROT_READ);
    if (!count)
        err_format(e, "map the monitor's epoch: %m");
    return count;
}

void epoch_unmap(const _Atomic uint64_t *count) {
    if (count)
        munmap((void *)count, sizeof *count);
}

#include "fixture.h"

#include "journal/durable.h"

#include <fcntl.h>

char *dir;
int dir_fd;

int fixture_set_up(void **state) {
    (void)state;
    dir = scratch_make();
    dir_fd = directory_open(AT_FDCWD, dir);
    return dir_fd < 0;
}

int fixture_tear_down(void **state) {
    (void)state;
    drop_fd(&dir_fd);
    scratch_remove(dir);
    return 0;
}

/* fixture.h: an empty scratch directory for each test. */
#pragma once

#include "unit.h"

extern char *dir;
extern int dir_fd;

int fixture_set_up(void **state);
int fixture_tear_down(void **state);

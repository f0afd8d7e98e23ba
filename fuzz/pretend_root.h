/* pretend_root.h: has the config's loader take the scratch directory for `/`, so that no input can
 * make it look at one of the machine's files. The linker's --wrap leads its calls here. */
#pragma once

#define PRETEND_CWD "/home/ann/app"

void pretend_root_enter(void);
void pretend_root_leave(void);

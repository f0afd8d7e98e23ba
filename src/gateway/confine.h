/* confine.h: what the gateway gives up before it reads a byte from a client. */
#pragma once

#include "confine/confine.h"

#include <uv.h>

/* Call with one thread. Afterwards the process has no capabilities, can read only the resolver's
 * files and the root certificates, can write no file, start no process or program, and can open
 * only TCP and UDP sockets. Initialises `loop`, which would not work if it were made earlier. */
MUST_USE bool confine_enter(const char *roots_dir, uv_loop_t *loop, struct err *e);

/* confine.h: what the gateway gives up before it reads a byte from a client. */
#pragma once

#include "base/err.h"

#include <uv.h>

/* First of all: no other process may inspect this one, and it dies with the monitor, which is the
 * peer of the socket `control`. */
MUST_USE bool confine_attach(int control, struct err *e);

/* Call with one thread. Afterwards the process has no capabilities, can read only the resolver's
 * files and the root certificates, can write no file, start no process or program, and can open
 * only TCP and UDP sockets. Initialises `loop`, which would not work if it were made earlier. */
MUST_USE bool confine_enter(const char *roots_dir, uv_loop_t *loop, struct err *e);

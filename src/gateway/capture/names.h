/* names.h: the addresses that stand for names inside a box. Nothing is looked up and nothing
 * decided. A client may keep an address for as long as it likes, so none is ever given to a second
 * name. */
#pragma once

#include "base/buf.h"
#include "gateway/net/address.h"

enum { NAMES_MAX = 65536 }; /* One more gets a server failure. */

struct names;

/* `own` is the name that, like localhost, means the sandbox's loopback. */
MUST_USE struct names *names_new(struct host own);
void names_free(struct names *n);

/* Appends the answer to a DNS message, or nothing if it gets none. */
void names_answer(struct names *n, struct slice message, struct buf *out);

/* The name that the address stands for, or else the address itself. */
MUST_USE bool names_reveal(const struct names *n, const union address *a, struct host *out);

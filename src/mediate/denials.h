/* denials.h: tells the workload why it was refused. Each text goes to the file that $BOX_DENIALS
 * names and, where that does no harm, to the refused program's standard error. Thread-safe. */
#pragma once

#include "base/slice.h"

struct denials;

/* Takes over `file`, which is open for appending. */
MUST_USE struct denials *denials_new(int file);
void denials_free(struct denials *d);

/* `stream` is the refused program's standard error, or -1. Does not wait for a reader. */
void denials_tell(struct denials *d, struct slice text, int stream);

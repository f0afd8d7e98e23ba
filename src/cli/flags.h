/* flags.h: the options of a command, from a table. */
#pragma once

#include "base/base.h"

/* Set `value` for `--name VALUE` and `--name=VALUE`, or `given` for a switch. An entry with no name
 * takes a plain word as its `value`; such entries are filled in order. All start null or false. */
struct flag {
    const char *name;
    const char **value;
    bool *given;
};

/* False if the command is over, after --help or bad usage; it then exits with *status. */
MUST_USE bool flags_parse(const struct flag *flags, size_t count, int argc, char **argv,
                          int *status);

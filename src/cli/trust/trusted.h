/* trusted.h: which default configs the operator has accepted.
 *
 * A repository can bring its own box.toml, which could bind the operator's secrets to any host. So
 * the default is loaded only if these very bytes were accepted in this very directory. */
#pragma once

#include "base/err.h"
#include "config/config.h"

/* config_load of `given`. If that is null, of CONFIG_DEFAULT, provided that it is trusted.
 * The policies of all trusted configs are added to its protected files. */
MUST_USE struct config *trusted_config_load(const char *given, struct diags *d);

/* Both are about CONFIG_DEFAULT, as it was read. */
bool trusted_has(const struct authority *file);
MUST_USE bool trusted_add(const struct config *c, struct err *e);

/* trusted.h: which default configs the operator has accepted. */
#pragma once

#include "config/config.h"

/* config_load of `given`. If that is null, of CONFIG_DEFAULT, provided that it is trusted. */
MUST_USE struct config *trusted_config_load(const char *given, struct diags *d);

#include "cli/trust/trusted.h"

struct config *trusted_config_load(const char *given, struct diags *d) {
    if (given)
        return config_load(given, d);
    diag_add(d, SEVERITY_ERROR, (struct span){ 0 }, "name a box.toml with --config");
    return NULL;
}

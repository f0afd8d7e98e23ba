/* vault.h: the monitor's side of the bindings: it makes the placeholders, and writes the secrets
 * out for the gateway. */
#pragma once

#include "config/config.h"

/* Zeroed memory is a closed vault. */
struct vault {
    struct arena arena;
    const struct config *config;
    struct variable *variables; /* What every sandbox is given in place of the secrets. */
    size_t variable_count;
};

void vault_open(struct vault *v, const struct config *c); /* Borrows `c`. */

/* Appends the bindings with their secrets, for credentials_get. Append nothing after it, since
 * growth would leave a copy behind, and then wipe `out`. */
void vault_put(const struct vault *v, struct buf *out);

void vault_close(struct vault *v);

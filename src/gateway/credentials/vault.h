/* vault.h: the monitor's side of the bindings: it makes the placeholders, writes the secrets out
 * for the gateway, and runs the AWS helper. */
#pragma once

#include "gateway/credentials/aws/launcher.h"

/* Zeroed memory is a closed vault. */
struct vault {
    struct arena arena;
    const struct config *config;
    struct variable *variables; /* What every sandbox is given in place of the secrets. */
    size_t variable_count;
    struct aws_launcher aws;
};

/* Borrows `c`. With an aws:// binding, *keys becomes the gateway's socket to the helper. Whether or
 * not it succeeds, call vault_close. */
MUST_USE bool vault_open(struct vault *v, const struct config *c, int *keys, struct err *e);

/* Waits until each AWS profile has been found. After it, `variables` is complete. */
MUST_USE bool vault_await(struct vault *v, struct err *e);

/* Appends the bindings with their secrets, for credentials_get. Append nothing after it, since
 * growth would leave a copy behind, and then wipe `out`. */
void vault_put(const struct vault *v, struct buf *out);

void vault_close(struct vault *v);

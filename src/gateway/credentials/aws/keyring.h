/* keyring.h: the gateway's copy of each AWS profile's keys. It asks the helper when a request needs
 * them, never waits for it, and goes on with keys that are still good while it asks for the next.
 */
#pragma once

#include "gateway/credentials/aws/keys.h"
#include "gateway/credentials/credentials.h"

struct keyring;
struct keyring_entry;

/* Both live in `a`, for as long as the process. `profile` is borrowed. */
NEVER_NULL struct keyring *keyring_new(struct arena *a);
NEVER_NULL struct keyring_entry *keyring_entry(struct keyring *k, const char *profile);

void keyring_start(struct keyring *k, uv_loop_t *loop, int helper);

/* As credential_await and credential_cancel. */
MUST_USE enum credential_state keyring_await(struct keyring_entry *entry, struct waker waker,
                                             struct err *e);
void keyring_cancel(struct keyring_entry *entry, struct waker waker);

/* After CREDENTIAL_READY, and until the loop next runs. */
const struct aws_keys *keyring_keys(const struct keyring_entry *entry);

/* Appends copies of each form in which a reply may quote the session token, or those just before
 * it; and with `ids`, the access key ids. The secret key is never sent. */
void keyring_add_forms(const struct keyring_entry *entry, bool ids, struct arena *a,
                       struct secrets *out);

/* gateway.h: the monitor's handle on the gateway, the confined process that holds the secrets and
 * speaks to the network. The monitor parses nothing from it but policy/channel.h's messages
 * and the lines of otlp/conduit.h. */
#pragma once

#include "base/err.h"
#include "gateway/credentials/vault.h"
#include "gateway/otlp/intake.h"

/* The monitor starts the gateway by executing itself under this argv[0]. */
#define GATEWAY_PROCESS_NAME "box-gateway"
int gateway_main(void);

struct gateway {
    int channel;                   /* For channel_peer_new. */
    struct variable *placeholders; /* What every sandbox is given in place of the secrets. */
    size_t placeholder_count;

    /* The rest is the handle's own. */
    struct child process;
    struct vault vault;
    struct intake *intake;
    int control, conduit;
};

/* Starts the process, which makes its CA while the caller reads the config. Call from the main
 * thread: the gateway dies with its parent thread. Whatever happens next, call gateway_stop. */
MUST_USE bool gateway_spawn(struct gateway *g, struct err *e);

/* Hands it the secrets, and erases them from this process and its environment. Does not wait for
 * it. The sandboxes' own telemetry goes to `targets`. */
MUST_USE bool gateway_start(struct gateway *g, const struct config *c, struct targets *targets,
                            struct err *e);

/* Sets the placeholders. Waits only for the AWS helper, if there is one. */
MUST_USE bool gateway_await_placeholders(struct gateway *g, struct err *e);

/* Waits until the gateway is confined, and appends the PEM certificate of this run's CA. Then see
 * capture/offer.h. */
MUST_USE bool gateway_await(struct gateway *g, struct buf *ca_pem, struct err *e);

/* Asks the gateway to accept no more, and to exit once each request already sent has its status.
 * Keep serving the channel until it closes, for as long as you care to wait. */
void gateway_drain(struct gateway *g);

void gateway_stop(struct gateway *g); /* Kills, reaps and frees. */

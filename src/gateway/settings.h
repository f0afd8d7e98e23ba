/* settings.h: what the monitor tells the gateway, over a SOCK_SEQPACKET control socket.
 *
 *   monitor: one byte, with the socket to the AWS helper if there is one
 *   monitor: the settings, secrets included
 *   gateway: CONTROL_READY and the CA's certificate, once it is confined; or CONTROL_FAILED and why
 *   monitor: the listener
 *   monitor: end of file, which asks the gateway to drain */
#pragma once

#include "config/config.h"
#include "gateway/credentials/credentials.h"
#include "gateway/credentials/vault.h"
#include "gateway/fields/fields.h"
#include "gateway/net/routes.h"
#include "gateway/remote/servers.h"
#include "gateway/tls/tls.h"

enum { CONTROL_FD = CHILD_FIRST_FD, CHANNEL_FD, CONDUIT_FD }; /* In the gateway. */
enum { CONTROL_READY = 'R', CONTROL_FAILED = 'F', CONTROL_REPLY_MAX = 4096 };

struct settings {
    struct arena arena;
    struct source *ca_files;
    size_t ca_file_count;
    struct routes routes;
    struct fields fields;
    struct remote_servers servers;
    struct credentials *credentials;
    int keys; /* Leads to the AWS helper, or is -1. */
};

/* Leaves no copy of a secret behind. */
MUST_USE bool settings_send(int control, const struct gateway_config *c, const struct vault *vault,
                            int keys, struct err *e);

MUST_USE bool settings_receive(int control, struct settings *out, struct err *e);

/* The part that a courier needs too: whom to trust, and where to dial. */
void settings_put_network(struct buf *out, const struct gateway_config *c);
MUST_USE bool settings_get_network(struct wire *in, struct settings *s, struct err *e);
MUST_USE bool settings_trust(const struct settings *s, struct tls *tls, struct err *e);

/* A parcel is more than one message may hold: its length, then its pieces. */
enum { PARCEL_MAX = 64 << 20 };
MUST_USE bool parcel_send(int control, struct slice bytes);
MUST_USE bool parcel_receive(int control, struct arena *a, struct slice *out);

/* tls.h: the gateway's two sides of TLS. To a client it is the host that was asked for, vouched for
 * by this run's CA. To a server it is a client that always checks the certificate and the name. */
#pragma once

#include "gateway/tls/ca.h"

#include <openssl/ssl.h>

struct tls {
    struct ca *ca;
    X509_STORE *roots;
    SSL_CTX *to_clients, *to_servers; /* Null until the first connection. */
};

/* Reads OpenSSL's configuration, so call it before confinement. The system's roots are read on
 * demand from tls_roots_dir, unless that is not a hashed directory. */
MUST_USE bool tls_init(struct tls *t, struct err *e);
const char *tls_roots_dir(void);

/* Also trusts, for servers, each certificate in this PEM text. */
MUST_USE bool tls_trust(struct tls *t, struct slice pem, struct err *e);

/* Each is ready for its handshake, or null. */
MUST_USE SSL *tls_accept_as(struct tls *t, const struct host *host);
MUST_USE SSL *tls_connect_to(struct tls *t, const struct host *host, bool offers_http2);

bool tls_offered_no_http(const SSL *ssl); /* Why a client's handshake failed. */
bool tls_chose_http2(const SSL *ssl);

/* Whether the client's handshake named a server other than `host`. */
bool tls_names_another(const SSL *ssl, const struct host *host);

/* Says why the handshake with a server failed: for its certificate, or else for `problem`. */
void tls_explain_failure(const SSL *ssl, const struct host *host, const char *problem,
                         struct err *why);

/* Names the cause of the last failure in OpenSSL, and forgets it. */
const char *tls_last_error(void);

/* credentials.h: which secret goes with a request, and how it is attached. This is the gateway's
 * side; vault.h is the monitor's. Nothing here depends on the version of HTTP. */
#pragma once

#include "base/wire.h"
#include "gateway/credentials/scrub.h"
#include "gateway/http/target.h"
#include "gateway/net/stream.h"
#include "policy/channel.h"

struct credentials;
struct credential;

/* Reads what vault_put wrote. The result lives in `a` and borrows from the input. */
MUST_USE struct credentials *credentials_get(struct wire *in, struct arena *a, struct err *e);

/* Call once the loop exists. `keys` is the socket to the AWS helper, used only if there is one. */
void credentials_start(struct credentials *all, uv_loop_t *loop, int keys);

/* The one bound to this target, or null. */
struct credential *credential_find(const struct credentials *all, const struct target *t);

/* Of the gateway's own requests, which need no placeholder and no place in `only`. */
#define ORIGIN_OPERATOR "operator"

/* The fixed checks, which come before the policy. `origin` is "agent", "tool.NAME" or "mcp.NAME".
 * *unasked is set if the secret will go although the request lacks its placeholder. */
MUST_USE bool credential_admits(struct credential *c, const char *origin,
                                const struct http_head *request, const struct target *t,
                                bool *unasked, enum refusal *why);

/* Whether credential_attach needs the whole body, which is then sent with a declared length. */
bool credential_needs_body(const struct credential *c, const struct http_head *request);

enum credential_state { CREDENTIAL_FAILED, CREDENTIAL_PENDING, CREDENTIAL_READY };

/* For a permitted request. While it is pending, the waker will be woken once, unless cancelled:
 * then ask again. On failure `e` is fit to show the client. */
MUST_USE enum credential_state credential_await(struct credential *c, struct waker waker,
                                                struct err *e);
void credential_cancel(struct credential *c, struct waker waker);

/* Rewrites a body on its way, keeping its length. */
struct body_signer;

/* A request as the server will get it. `head` lacks the fields that concern one hop, Host (which
 * endpoint_add gives) and Content-Length. */
struct outgoing {
    struct http_head head;
    struct target target;
    struct slice body;          /* Whole, if credential_needs_body. */
    struct body_signer *signer; /* If credential_attach sets this, the body must pass through it. */
};

/* Call at once after CREDENTIAL_READY. Replaces the fields and the query with ones in `a`, and
 * changes neither in place. Whatever holds a secret is marked `sensitive`. */
MUST_USE bool credential_attach(struct credential *c, struct arena *a, struct outgoing *request,
                                struct err *e);

/* After a failure, cut the upload. */
MUST_USE bool body_signer_add(struct body_signer *s, struct slice content, struct buf *out,
                              struct err *e);
MUST_USE bool body_signer_end(struct body_signer *s, struct err *e);
void body_signer_free(struct body_signer *s); /* Takes null. */

/* Whether requests to `host` must ask for a reply, or WebSocket messages, with no compression. */
bool credentials_want_identity(const struct credentials *all, const char *host);

/* What must not come back from `host` in a reply of this status: each form of each secret that is
 * bound to it, on any port or path, since a server may show in one reply what it was sent in
 * another request. The list lives in `a`, and borrows nothing that can change. */
struct secrets credentials_hidden_in(const struct credentials *all, struct arena *a,
                                     const char *host, unsigned status);

/* Whether a reply's body is in a form in which a copy of a secret would be seen. */
bool credential_can_scrub(const struct http_head *reply);

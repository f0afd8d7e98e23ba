#include "sandbox/trust.h"

#include "base/io.h"
#include "sandbox/covers.h"
#include "sandbox/offered.h"

#include <fcntl.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

enum { BUNDLE_USUAL = 512 << 10, BUNDLE_MAX = 16 << 20 };

static const char *const names[TRUST_FILES] = { OFFERED_CA, OFFERED_BUNDLE, OFFERED_JAVA_STORE };

bool trust_begin(struct trust *t, const struct config *c, struct err *e) {
    *t = (struct trust){ c, .files = { -1, -1, -1 } };
    for (size_t i = 0; i < TRUST_FILES; i++)
        if ((t->files[i] = offered_create(c, names[i], 0644, e)) < 0)
            return false;
    return true;
}

/* Consumes the input up to the end of `mark`, and gives what came before it. */
static bool cut_at(struct slice *in, const char *mark, struct slice *before) {
    const char *at = in->len ? memmem(in->ptr, in->len, mark, strlen(mark)) : NULL;
    return at && slice_take(in, (size_t)(at - in->ptr), before) && slice_skip(in, slice_of(mark));
}

static bool next_certificate(struct slice *pem, struct slice *base64) {
    return cut_at(pem, BEGIN, base64) && cut_at(pem, END, base64);
}

/* Only certificates are copied: a file in `ca_files` may hold a key beside them. */
static void add_certificates(struct trust *t, struct slice pem) {
    for (struct slice body; next_certificate(&pem, &body);)
        if (keystore_add(&t->store, body)) {
            buf_add(&t->roots, SLICE("\n" BEGIN));
            buf_add(&t->roots, body);
            buf_add(&t->roots, SLICE(END "\n"));
        }
}

void trust_gather(struct trust *t) {
    /* Room that is never used costs nothing, and growing into it would copy. */
    buf_reserve(&t->roots, BUNDLE_USUAL);
    buf_reserve(&t->store.bags, BUNDLE_USUAL);
    for (const char *const *bundle = system_bundles; *bundle && !t->roots.len; bundle++)
        if (!read_file(AT_FDCWD, *bundle, BUNDLE_MAX, &t->roots))
            buf_truncate(&t->roots, 0);
    for (struct slice rest = buf_slice(&t->roots), body; next_certificate(&rest, &body);)
        keystore_add(&t->store, body);
    const struct gateway_config *g = &t->config->gateway;
    for (size_t i = 0; i < g->ca_file_count; i++)
        add_certificates(t, g->ca_files[i].source.text);
}

static bool fill(struct trust *t, enum trust_file file, struct slice bytes, struct err *e) {
    return write_all(t->files[file], bytes.ptr, bytes.len) ||
           err_set(e, "write %s/%s: %m", t->config->box_dir, names[file]);
}

bool trust_finish(struct trust *t, struct slice ca_pem, struct err *e) {
    add_certificates(t, ca_pem);
    SCOPED(buf_free) struct buf head = { 0 };
    keystore_head(&t->store, &head);
    return fill(t, TRUST_CA, ca_pem, e) && fill(t, TRUST_BUNDLE, buf_slice(&t->roots), e) &&
           fill(t, TRUST_JAVA, buf_slice(&head), e) &&
           fill(t, TRUST_JAVA, buf_slice(&t->store.bags), e);
}

void trust_close(struct trust *t) {
    for (size_t i = 0; i < TRUST_FILES; i++)
        drop_fd(&t->files[i]);
    buf_free(&t->roots);
    buf_free(&t->store.bags);
}

/* Only through a passthrough does a client meet a server's own certificate. Parsing the whole
 * bundle would otherwise cost each start of curl or Python several times what its request does. */
const char *trust_path(struct arena *a, const struct config *c) {
    return offered_path(a, c, c->gateway.routing.passthrough_count ? OFFERED_BUNDLE : OFFERED_CA);
}

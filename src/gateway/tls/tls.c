#include "gateway/tls/tls.h"

#include <dirent.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

/* Each name follows its length. */
#define HTTP2 "\x02h2"
#define HTTP1 "\x08http/1.1"
static const unsigned char protocols[] = HTTP2 HTTP1 "\x08http/1.0";

const char *tls_last_error(void) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "OpenSSL gave no reason";
}

const char *tls_roots_dir(void) {
    return X509_get_default_cert_dir();
}

static bool is_hashed(const char *path) {
    DIR *dir = opendir(path);
    bool hashed = false;
    for (const struct dirent *entry; dir && !hashed && (entry = readdir(dir));)
        hashed = strspn(entry->d_name, "0123456789abcdef") == 8 && !strcmp(entry->d_name + 8, ".0");
    if (dir)
        closedir(dir);
    return hashed;
}

/* Parsing the whole bundle would take ten times as long as the rest of a box's start. */
static bool trust_system_roots(X509_STORE *roots) {
    if (is_hashed(tls_roots_dir()))
        return X509_STORE_load_path(roots, tls_roots_dir());
    const char *bundle = X509_get_default_cert_file();
    return access(bundle, F_OK) < 0 || X509_STORE_load_file(roots, bundle);
}

static int choose_protocol(SSL *ssl, const unsigned char **out, unsigned char *out_len,
                           const unsigned char *offered, unsigned offered_len, void *context) {
    (void)context;
    int found = SSL_select_next_proto((unsigned char **)out, out_len, protocols,
                                      sizeof protocols - 1, offered, offered_len);
    if (found == OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_OK;
    SSL_set_app_data(ssl, ssl);
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

bool tls_offered_no_http(const SSL *ssl) {
    return SSL_get_app_data(ssl) != NULL;
}

static SSL_CTX *context_new(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

/* The contexts take a millisecond to make, which a box's start need not wait for. */
static bool make_contexts(struct tls *t) {
    if (!t->to_clients && (t->to_clients = context_new(TLS_server_method()))) {
        SSL_CTX_set_num_tickets(t->to_clients, 0);
        SSL_CTX_set_alpn_select_cb(t->to_clients, choose_protocol, NULL);
    }
    if (!t->to_servers && (t->to_servers = context_new(TLS_client_method()))) {
        SSL_CTX_set1_cert_store(t->to_servers, t->roots);
        SSL_CTX_set_verify(t->to_servers, SSL_VERIFY_PEER, NULL);
        /* So that the operator can trust an intermediate, or one server, without its root. */
        X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(t->to_servers), X509_V_FLAG_PARTIAL_CHAIN);
    }
    return t->to_clients && t->to_servers;
}

bool tls_init(struct tls *t, struct err *e) {
    if (!OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL))
        return err_set(e, "set up TLS: %s", tls_last_error());
    if (!(t->ca = ca_new(e)))
        return false;
    return ((t->roots = X509_STORE_new()) && trust_system_roots(t->roots)) ||
           err_set(e, "load the system's root certificates: %s", tls_last_error());
}

/* A store searches its directory only for a subject that it does not hold yet. So the system's
 * roots of this name are fetched first, or the new one would hide them. */
static bool add_root(X509_STORE *store, X509 *root) {
    X509_STORE_CTX *search = X509_STORE_CTX_new();
    bool ok = search && X509_STORE_CTX_init(search, store, NULL, NULL);
    if (ok)
        X509_OBJECT_free(
            X509_STORE_CTX_get_obj_by_subject(search, X509_LU_X509, X509_get_subject_name(root)));
    X509_STORE_CTX_free(search);
    return ok && X509_STORE_add_cert(store, root);
}

bool tls_trust(struct tls *t, struct slice pem, struct err *e) {
    BIO *in = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    size_t count = 0;
    bool ok = in != NULL;
    for (X509 *x; ok && (x = PEM_read_bio_X509_AUX(in, NULL, NULL, NULL)); count++) {
        ok = add_root(t->roots, x);
        X509_free(x);
    }
    BIO_free(in);
    ok = ok && count > 0 && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    const char *reason = tls_last_error();
    return ok || err_set(e, "certificate %zu cannot be read (%s); replace or remove it", count + 1,
                         reason);
}

static SSL *keep_if(bool ok, SSL *ssl) {
    if (ok)
        return ssl;
    SSL_free(ssl);
    ERR_clear_error();
    return NULL;
}

SSL *tls_accept_as(struct tls *t, const struct host *host) {
    X509 *leaf = ca_leaf(t->ca, host);
    SSL *ssl = leaf && make_contexts(t) ? SSL_new(t->to_clients) : NULL;
    if (ssl)
        SSL_set_accept_state(ssl);
    return keep_if(ssl && SSL_use_cert_and_key(ssl, leaf, ca_leaf_key(t->ca), NULL, 1), ssl);
}

static bool expect_host(SSL *ssl, const struct host *host) {
    X509_VERIFY_PARAM *check = SSL_get0_param(ssl);
    if (host->kind != HOST_NAME)
        return X509_VERIFY_PARAM_set1_ip_asc(check, host->text);
    X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_host(check, host->text, 0) &&
           SSL_set_tlsext_host_name(ssl, host->text);
}

SSL *tls_connect_to(struct tls *t, const struct host *host, bool offers_http2) {
    struct slice offer = offers_http2 ? SLICE(HTTP2 HTTP1) : SLICE(HTTP1);
    SSL *ssl = make_contexts(t) ? SSL_new(t->to_servers) : NULL;
    if (ssl)
        SSL_set_connect_state(ssl);
    return keep_if(ssl && expect_host(ssl, host) &&
                       !SSL_set_alpn_protos(ssl, (const unsigned char *)offer.ptr, offer.len),
                   ssl);
}

bool tls_chose_http2(const SSL *ssl) {
    const unsigned char *name;
    unsigned len;
    SSL_get0_alpn_selected(ssl, &name, &len);
    return slice_is((struct slice){ (const char *)name, len }, "h2");
}

bool tls_names_another(const SSL *ssl, const struct host *host) {
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    struct host named;
    return name && (!host_parse(slice_of(name), &named) || strcmp(named.text, host->text) != 0);
}

static const char *certificate_problem(const SSL *ssl) {
    long result = SSL_get_verify_result(ssl);
    return result == X509_V_OK ? NULL : X509_verify_cert_error_string(result);
}

void tls_explain_failure(const SSL *ssl, const struct host *host, const char *problem,
                         struct err *why) {
    const char *certificate = certificate_problem(ssl);
    if (certificate)
        err_format(why,
                   "the certificate of %s was rejected: %s. If it comes from a private CA, list "
                   "that CA in [gateway] ca_files",
                   host->text, certificate);
    else
        err_format(why, "TLS with %s failed: %s", host->text, problem);
}

#include "gateway/tls/ca.h"

#include "base/io.h"
#include "gateway/tls/tls.h"

#include <openssl/core_names.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>

enum { LEAVES_MAX = 256, VALID_DAYS = 396, COMMON_NAME_MAX = 64 };

struct ca {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
    struct leaf {
        struct host host;
        X509 *certificate;
    } leaves[LEAVES_MAX];
    size_t issued; /* The oldest leaf makes way. */
};

struct extension {
    int nid;
    const char *value;
};

static bool add_name(X509 *x, const char *key, const char *value) {
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(x), key, MBSTRING_ASC,
                                      (const unsigned char *)value, -1, -1, 0);
}

static bool add_extension(X509 *x, X509 *issuer, struct extension wanted) {
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, x, NULL, NULL, 0);
    X509_EXTENSION *made = X509V3_EXT_nconf_nid(NULL, &context, wanted.nid, wanted.value);
    bool added = made && X509_add_ext(x, made, -1);
    X509_EXTENSION_free(made);
    return added;
}

/* X509_set_pubkey would parse the key back, and setting up OpenSSL's decoders for that takes a
 * millisecond of each box's start. Only a certificate that TLS presents needs the parsed key. */
static bool write_public_key(X509 *x, const EVP_PKEY *key) {
    enum { POINT_BYTES = 65 };
    unsigned char *point = OPENSSL_malloc(POINT_BYTES);
    size_t len;
    if (point &&
        EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_PUB_KEY, point, POINT_BYTES, &len) &&
        X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(x), OBJ_nid2obj(NID_X9_62_id_ecPublicKey),
                               V_ASN1_OBJECT, OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)len))
        return true;
    OPENSSL_free(point);
    return false;
}

/* Self-signed while the CA has no certificate yet. */
static X509 *issue(const struct ca *ca, EVP_PKEY *key, const char *name,
                   const struct extension *extensions, size_t count) {
    uint64_t serial;
    random_bytes(&serial, sizeof serial);
    X509 *x = X509_new(), *issuer = ca->certificate ? ca->certificate : x;
    bool ok = x && X509_set_version(x, X509_VERSION_3) &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(x), serial | 1) &&
              X509_time_adj_ex(X509_getm_notBefore(x), -1, 0, NULL) &&
              X509_time_adj_ex(X509_getm_notAfter(x), VALID_DAYS, 0, NULL) &&
              add_name(x, "O", "Boxwood") &&
              (strlen(name) > COMMON_NAME_MAX || add_name(x, "CN", name)) &&
              X509_set_issuer_name(x, X509_get_subject_name(issuer)) &&
              (x == issuer ? write_public_key(x, key) : X509_set_pubkey(x, key));
    for (size_t i = 0; ok && i < count; i++)
        ok = add_extension(x, issuer, extensions[i]);
    if (ok && X509_sign(x, ca->key, EVP_sha256()))
        return x;
    X509_free(x);
    return NULL;
}

struct ca *ca_new(struct err *e) {
    static const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign,cRLSign" },
        { NID_subject_key_identifier, "hash" },
    };
    char name[COMMON_NAME_MAX];
    uint32_t run;
    random_bytes(&run, sizeof run);
    snprintf(name, sizeof name, "Boxwood CA %08x", run);

    struct ca *ca = xcalloc(1, sizeof *ca);
    ca->key = EVP_EC_gen("P-256");
    ca->leaf_key = EVP_EC_gen("P-256");
    if (ca->key && ca->leaf_key)
        ca->certificate = issue(ca, ca->key, name, extensions, COUNT(extensions));
    if (ca->certificate)
        return ca;
    err_format(e, "make this run's CA: %s", tls_last_error());
    ca_free(ca);
    return NULL;
}

void ca_free(struct ca *ca) {
    for (size_t i = 0; i < LEAVES_MAX; i++)
        X509_free(ca->leaves[i].certificate);
    X509_free(ca->certificate);
    EVP_PKEY_free(ca->key);
    EVP_PKEY_free(ca->leaf_key);
    free(ca);
}

bool ca_add_pem(const struct ca *ca, struct buf *out, struct err *e) {
    BIO *pem = BIO_new(BIO_s_mem());
    char *text = NULL;
    long len = pem && PEM_write_bio_X509(pem, ca->certificate) ? BIO_get_mem_data(pem, &text) : 0;
    buf_add(out, (struct slice){ text, (size_t)len });
    BIO_free(pem);
    return len > 0 || err_set(e, "write the CA's certificate: %s", tls_last_error());
}

X509 *ca_leaf(struct ca *ca, const struct host *host) {
    for (size_t i = 0; i < LEAVES_MAX && ca->leaves[i].certificate; i++)
        if (strcmp(ca->leaves[i].host.text, host->text) == 0)
            return ca->leaves[i].certificate;

    /* A canonical host has no comma, so it cannot add a name of its own to this list. */
    SCOPED(drop_str)
    char *names = xformat("%s:%s", host->kind == HOST_NAME ? "DNS" : "IP", host->text);
    const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
        { NID_subject_alt_name, names },
    };
    X509 *made = issue(ca, ca->leaf_key, host->text, extensions, COUNT(extensions));
    if (made) {
        struct leaf *slot = &ca->leaves[ca->issued++ % LEAVES_MAX];
        X509_free(slot->certificate);
        *slot = (struct leaf){ *host, made };
    }
    return made;
}

EVP_PKEY *ca_leaf_key(const struct ca *ca) {
    return ca->leaf_key;
}

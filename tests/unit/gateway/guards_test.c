#include "gateway/credentials/scrub.h"
#include "gateway/tls/tls.h"
#include "unit.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

TEST(secrets_are_scrubbed_however_the_text_is_split) {
    struct slice items[][2] = {
        { SLICE("ababc"), SLICE("ababc-x") },
        { SLICE("ababc, y"), SLICE("ababc") },
    };
    const char *const expected[] = {
        "aab[REDACTED][REDACTED] [REDACTED], y\nabab",
        "aab[REDACTED][REDACTED]-x [REDACTED]\nabab",
    };
    const struct slice text = SLICE("aabababcababc-x ababc, y\nabab");
    for (size_t k = 0; k < COUNT(items); k++)
        for (size_t i = 0; i <= text.len; i++)
            for (size_t j = i; j <= text.len; j++) {
                SCOPED(buf_free) struct buf out = { 0 };
                struct scrubber s = { .secrets = { items[k], 2 } };
                scrub_add(&s, (struct slice){ text.ptr, i }, &out);
                SCOPED(buf_free) struct buf middle = { 0 };
                buf_add(&middle, (struct slice){ text.ptr + i, j - i });
                scrub_pour(&s, &middle, &out);
                scrub_add(&s, (struct slice){ text.ptr + j, text.len - j }, &out);
                scrub_end(&s, &out);
                assert_string_equal(buf_str(&out), expected[k]);
            }
}

TEST(a_secret_is_scrubbed_inside_a_word_too_long_to_hold) {
    struct slice secret = SLICE("ababc");
    SCOPED(drop_str) char *text = xformat("%0600dababc%0600d", 0, 0);
    SCOPED(drop_str) char *expected = xformat("%0600d[REDACTED]%0600d", 0, 0);
    SCOPED(buf_free) struct buf out = { 0 };
    struct scrubber s = { .secrets = { &secret, 1 } };
    for (const char *c = text; *c; c++) {
        scrub_add(&s, (struct slice){ c, 1 }, &out);
        assert_true(s.held.len <= 256);
    }
    scrub_end(&s, &out);
    assert_string_equal(buf_str(&out), expected);
}

TEST(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one) {
    static const char *const cases[][2] = {
        { "guess key-1", "guess " },
        { "guess key-2", "guess " },
        { "guess other", "guess " },
        { "data: key-1\n", "data: key-1\n" },
        { "{\"a\":\"key-1\"}", "{\"a\":\"key-1\"}" },
    };
    struct slice secret = SLICE("key-1234");
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf out = { 0 };
        SCOPED(scrub_free) struct scrubber s = { .secrets = { &secret, 1 } };
        scrub_add(&s, slice_of(cases[i][0]), &out);
        assert_string_equal(buf_str(&out), cases[i][1]);
    }
}

static bool verifies(const struct ca *ca, X509 *leaf, const struct host *host) {
    SCOPED(buf_free) struct buf pem = { 0 };
    struct err e;
    assert_true(ca_add_pem(ca, &pem, &e));
    BIO *in = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    X509 *root = PEM_read_bio_X509(in, NULL, NULL, NULL);
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    X509_STORE_add_cert(store, root);
    X509_STORE_set_flags(store, X509_V_FLAG_X509_STRICT);
    X509_STORE_set_purpose(store, X509_PURPOSE_SSL_SERVER);
    bool ok = X509_STORE_CTX_init(check, store, leaf, NULL) && X509_verify_cert(check) == 1 &&
              (host->kind == HOST_NAME ? X509_check_host(leaf, host->text, 0, 0, NULL)
                                       : X509_check_ip_asc(leaf, host->text, 0)) == 1;
    X509_STORE_CTX_free(check);
    X509_STORE_free(store);
    X509_free(root);
    BIO_free(in);
    return ok;
}

TEST(a_leaf_verifies_strictly_for_its_own_host_and_run) {
    static const struct host hosts[] = {
        { HOST_NAME, "api.test" },
        { HOST_NAME, "a-name-that-is-too-long.to-be-the-common-name.of-any-certificate.test" },
        { HOST_IPV4, "192.0.2.1" },
        { HOST_IPV6, "2001:db8::1" },
    };
    struct err e;
    struct ca *ca = ca_new(&e), *other = ca_new(&e);
    for (size_t i = 0; i < COUNT(hosts); i++) {
        X509 *leaf = ca_leaf(ca, &hosts[i]);
        assert_true(verifies(ca, leaf, &hosts[i]));
        assert_false(verifies(ca, leaf, &hosts[(i + 1) % COUNT(hosts)]));
        assert_false(verifies(other, leaf, &hosts[i]));
        assert_ptr_equal(ca_leaf(ca, &hosts[i]), leaf);
    }
    ca_free(ca);
    ca_free(other);
}

static X509 *root_named_same(void) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *x = X509_new();
    X509_NAME *name = X509_get_subject_name(x);
    assert_true(
        X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"Same", -1, -1, 0) &&
        X509_set_issuer_name(x, name) && X509_time_adj_ex(X509_getm_notBefore(x), -1, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(x), 1, 0, NULL) && X509_set_pubkey(x, key) &&
        X509_sign(x, key, EVP_sha256()));
    EVP_PKEY_free(key);
    return x;
}

static char *pem_of(X509 *x) {
    BIO *out = BIO_new(BIO_s_mem());
    char *bytes;
    assert_true(PEM_write_bio_X509(out, x));
    long len = BIO_get_mem_data(out, &bytes);
    char *pem = xformat("%.*s", (int)len, bytes);
    BIO_free(out);
    return pem;
}

/* Whether the gateway would find this very root when it looks for its name. */
static bool holds(const struct tls *t, X509 *root) {
    X509_STORE_CTX *search = X509_STORE_CTX_new();
    assert_true(X509_STORE_CTX_init(search, t->roots, NULL, NULL));
    STACK_OF(X509) *named = X509_STORE_CTX_get1_certs(search, X509_get_subject_name(root));
    bool found = false;
    for (int i = 0; i < sk_X509_num(named); i++)
        found |= X509_cmp(sk_X509_value(named, i), root) == 0;
    sk_X509_pop_free(named, X509_free);
    X509_STORE_CTX_free(search);
    return found;
}

TEST(a_listed_ca_does_not_hide_a_system_root_of_the_same_name) {
    X509 *system = root_named_same(), *listed = root_named_same(), *stranger = root_named_same();
    SCOPED(drop_str) char *system_pem = pem_of(system), *listed_pem = pem_of(listed);
    SCOPED(drop_str) char *hashed = xformat("%08lx.0", X509_subject_name_hash(system));
    char *dir = scratch_make();
    scratch_write(dir, hashed, system_pem);
    struct tls t = { .roots = X509_STORE_new() };
    struct err e;
    assert_true(X509_STORE_load_path(t.roots, dir));
    assert_true(tls_trust(&t, slice_of(listed_pem), &e));
    assert_true(holds(&t, listed));
    assert_true(holds(&t, system));
    assert_false(holds(&t, stranger));
    X509_STORE_free(t.roots);
    X509_free(system);
    X509_free(listed);
    X509_free(stranger);
    scratch_remove(dir);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_scrubbed_however_the_text_is_split),
        cmocka_unit_test(a_secret_is_scrubbed_inside_a_word_too_long_to_hold),
        cmocka_unit_test(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one),
        cmocka_unit_test(a_leaf_verifies_strictly_for_its_own_host_and_run),
        cmocka_unit_test(a_listed_ca_does_not_hide_a_system_root_of_the_same_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

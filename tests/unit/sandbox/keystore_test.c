/* The store is read back by OpenSSL. The end-to-end tests give it to Java. */
#include "base/mem.h"
#include "sandbox/keystore.h"
#include "unit.h"

#include <openssl/pkcs12.h>

static X509 *certificate_of_size(size_t padding) {
    SCOPED(drop_str) char *text = xformat("%0*d", (int)padding, 0);
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    X509 *x = X509_new();
    assert_true(X509_NAME_add_entry_by_txt(X509_get_subject_name(x), "description", MBSTRING_ASC,
                                           (const uint8_t *)text, -1, -1, 0) &&
                X509_gmtime_adj(X509_getm_notBefore(x), 0) &&
                X509_gmtime_adj(X509_getm_notAfter(x), 1) && X509_set_pubkey(x, key) &&
                X509_sign(x, key, NULL));
    EVP_PKEY_free(key);
    return x;
}

static void add(struct keystore *k, X509 *x) {
    uint8_t *der = NULL;
    int len = i2d_X509(x, &der);
    SCOPED(drop_str) char *base64 = xcalloc((size_t)len, 2);
    EVP_EncodeBlock((uint8_t *)base64, der, len);
    SCOPED(drop_str) char *lines = xformat("\n%.64s\r\n%s\n", base64, base64 + 64);
    assert_true(keystore_add(k, slice_of(lines)));
    OPENSSL_free(der);
}

static STACK_OF(PKCS12_SAFEBAG) * read_back(const struct keystore *k) {
    SCOPED(buf_free) struct buf file = { 0 };
    keystore_head(k, &file);
    buf_add(&file, buf_slice(&k->bags));
    const uint8_t *at = (const uint8_t *)file.ptr;
    PKCS12 *store = d2i_PKCS12(NULL, &at, (long)file.len);
    assert_non_null(store);
    assert_ptr_equal(at, file.ptr + file.len);
    STACK_OF(PKCS7) *safes = PKCS12_unpack_authsafes(store);
    assert_int_equal(sk_PKCS7_num(safes), 1);
    STACK_OF(PKCS12_SAFEBAG) *bags = PKCS12_unpack_p7data(sk_PKCS7_value(safes, 0));
    sk_PKCS7_pop_free(safes, PKCS7_free);
    PKCS12_free(store);
    return bags;
}

/* The sizes take each kind of base64 padding, and lengths of one, two and three bytes. */
TEST(each_certificate_comes_back_under_a_name_of_its_own) {
    static const size_t paddings[] = { 1, 2, 3, 200, 70000 };
    X509 *given[COUNT(paddings)];
    struct keystore k = { 0 };
    for (size_t i = 0; i < COUNT(given); i++)
        add(&k, given[i] = certificate_of_size(paddings[i]));
    STACK_OF(PKCS12_SAFEBAG) *bags = read_back(&k);
    assert_int_equal(sk_PKCS12_SAFEBAG_num(bags), COUNT(given));
    for (size_t i = 0; i < COUNT(given); i++) {
        PKCS12_SAFEBAG *bag = sk_PKCS12_SAFEBAG_value(bags, (int)i);
        SCOPED(drop_str) char *expected = xformat("box-%zu", i + 1);
        char *name = PKCS12_get_friendlyname(bag);
        X509 *found = PKCS12_SAFEBAG_get1_cert(bag);
        assert_string_equal(name, expected);
        assert_int_equal(X509_cmp(found, given[i]), 0);
        OPENSSL_free(name);
        X509_free(found);
        X509_free(given[i]);
    }
    sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free);
    buf_free(&k.bags);
}

TEST(what_is_not_base64_adds_nothing) {
    static const char *const refused[] = { "", "\n", "====", "Q", "QUJD*", "Proc-Type: 4\nQUJD" };
    struct keystore k = { 0 };
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_false(keystore_add(&k, slice_of(refused[i])));
    STACK_OF(PKCS12_SAFEBAG) *bags = read_back(&k);
    assert_int_equal(sk_PKCS12_SAFEBAG_num(bags), 0);
    sk_PKCS12_SAFEBAG_free(bags);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_certificate_comes_back_under_a_name_of_its_own),
        cmocka_unit_test(what_is_not_base64_adds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "gateway/net/address.h"
#include "gateway/scrub.h"
#include "gateway/tls/ca.h"
#include "unit.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

TEST(a_secret_is_scrubbed_however_the_text_is_split) {
    const struct slice text = SLICE("aabababcababc-abab");
    for (size_t i = 0; i <= text.len; i++)
        for (size_t j = i; j <= text.len; j++) {
            SCOPED(buf_free) struct buf out = { 0 };
            struct scrubber s = { .secret = SLICE("ababc") };
            scrub_add(&s, (struct slice){ text.ptr, i }, &out);
            scrub_add(&s, (struct slice){ text.ptr + i, j - i }, &out);
            scrub_add(&s, (struct slice){ text.ptr + j, text.len - j }, &out);
            assert_string_equal(buf_str(&out), "aab[REDACTED][REDACTED]-");
            scrub_end(&s, &out);
            assert_string_equal(buf_str(&out), "aab[REDACTED][REDACTED]-abab");
        }
}

TEST(an_address_has_its_class_in_every_form) {
    static const struct {
        const char *text;
        enum address_class class;
    } cases[] = {
        { "10.0.0.1", ADDRESS_ORDINARY },          { "169.255.0.1", ADDRESS_ORDINARY },
        { "2001:db8::1", ADDRESS_ORDINARY },       { "64:ff9b::a00:1", ADDRESS_ORDINARY },
        { "127.9.9.9", ADDRESS_LOOPBACK },         { "::1", ADDRESS_LOOPBACK },
        { "::ffff:127.0.0.1", ADDRESS_LOOPBACK },  { "2002:7f00:1::", ADDRESS_LOOPBACK },
        { "169.254.169.254", ADDRESS_LINK_LOCAL }, { "64:ff9b::a9fe:1", ADDRESS_LINK_LOCAL },
        { "febf::1", ADDRESS_LINK_LOCAL },         { "fd00:ec2::254", ADDRESS_LINK_LOCAL },
        { "0.0.0.0", ADDRESS_NOT_UNICAST },        { "::", ADDRESS_NOT_UNICAST },
        { "239.1.1.1", ADDRESS_NOT_UNICAST },      { "ff02::1", ADDRESS_NOT_UNICAST },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct host host = { .kind = strchr(cases[i].text, ':') ? HOST_IPV6 : HOST_IPV4 };
        union address a;
        memcpy(host.text, cases[i].text, strlen(cases[i].text));
        assert_true(address_from_host(&host, &a));
        if (address_classify(&a) != cases[i].class)
            fail_msg("%s is in the wrong class", cases[i].text);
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_scrubbed_however_the_text_is_split),
        cmocka_unit_test(an_address_has_its_class_in_every_form),
        cmocka_unit_test(a_leaf_verifies_strictly_for_its_own_host_and_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

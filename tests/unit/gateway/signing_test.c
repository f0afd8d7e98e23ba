/* Signing for AWS: the scope, what is replaced, and streamed bodies. */
#include "gateway/credentials/aws/chunks.h"
#include "gateway/credentials/aws/request.h"
#include "gateway/credentials/aws/scope.h"
#include "unit.h"

#define SIGNED_FOR(scope) \
    "Authorization: AWS4-HMAC-SHA256 Credential=ID/20130524/" scope "/aws4_request, " \
    "Signature=0\r\n"
#define PAYLOAD(word) "x-amz-content-sha256: " word "\r\n"
#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"
#define CHUNK(size) size ";chunk-signature=" ZEROS "\r\n"

/* The key, the moment and the expected signatures are those of the examples in S3's manual. */
static const struct aws_keys example = { "ID", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "" };
enum { EXAMPLE_TIME = 1369353600 };

static struct outgoing request_to(struct arena *a, const char *host, const char *target,
                                  const char *fields) {
    struct outgoing r = { 0 };
    struct endpoint at = { .port = 443, .tls = true };
    struct err e;
    memcpy(at.host.text, host, strlen(host));
    const char *text = arena_format(a, "GET %s HTTP/1.0\r\n%s\r\n", target, fields);
    assert_true(http_parse_request(a, slice_of(text), &r.head, &e));
    assert_true(target_parse(a, &r.head, &at, &r.target, &e));
    return r;
}

static const char *only_field(struct arena *a, const struct outgoing *r, const char *name) {
    struct slice value;
    assert_int_equal(http_field_count(&r->head, name, &value), 1);
    return arena_str(a, value);
}

TEST(the_host_gives_the_scope_and_the_client_the_rest) {
    static const char *const cases[][3] = {
        { "logs.eu-west-1.amazonaws.com", SIGNED_FOR("us-east-2/iam"), "eu-west-1/logs" },
        { "iam.amazonaws.com", "", "us-east-1/iam" },
        { "sts-fips.us-gov-west-1.amazonaws.com", "", "us-gov-west-1/sts" },
        { "lambda.eu-west-1.api.aws", "", "eu-west-1/lambda" },
        { "bedrock-runtime.us-west-2.amazonaws.com", "", "us-west-2/bedrock" },
        { "id.execute-api.eu-west-1.amazonaws.com", "", "eu-west-1/execute-api" },
        { "a.b.s3.dualstack.eu-west-1.amazonaws.com", "", "eu-west-1/s3" },
        { "bucket.s3.amazonaws.com", SIGNED_FOR("eu-west-1/s3"), "eu-west-1/s3" },
        { "api.ecr.eu-west-1.amazonaws.com", SIGNED_FOR("eu-west-1/ecr"), "eu-west-1/ecr" },
        { "vpce-1.logs.eu-west-1.vpce.amazonaws.com", SIGNED_FOR("eu-west-1/logs"),
          "eu-west-1/logs" },
        { "route53.amazonaws.com.cn", SIGNED_FOR("cn-northwest-1/route53"),
          "cn-northwest-1/route53" },
        { "store.test", SIGNED_FOR("auto/s3"), "auto/s3" },
        { "vpce-1.logs.eu-west-1.vpce.amazonaws.com", "", "" },
        { "iam.amazonaws.com.test", "", "" },
        { "store.test", SIGNED_FOR("a b/s3"), "" },
        { "store.test", SIGNED_FOR(ZEROS "0/s3"), "" },
        { "store.test", SIGNED_FOR("auto/s3") SIGNED_FOR("auto/s3"), "" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(arena_free) struct arena a = { 0 };
        struct outgoing r = request_to(&a, cases[i][0], "/", cases[i][1]);
        struct sigv4_scope s;
        bool found = aws_scope_find(cases[i][0], &r.head, &s);
        assert_string_equal(found ? arena_format(&a, "%s/%s", s.region, s.service) : "",
                            cases[i][2]);
    }
}

TEST(a_body_is_held_only_if_its_digest_is_left_to_us) {
    static const struct {
        const char *target, *fields;
        bool signable, held;
    } cases[] = {
        { "/", "", true, true },
        { "/", PAYLOAD(ZEROS), true, false },
        { "/", PAYLOAD("UNSIGNED-PAYLOAD"), true, false },
        { "/", PAYLOAD("STREAMING-UNSIGNED-PAYLOAD-TRAILER"), true, false },
        { "/", PAYLOAD("STREAMING-AWS4-HMAC-SHA256-PAYLOAD"), true, false },
        { "/", PAYLOAD("STREAMING-AWS4-HMAC-SHA256-EVENTS"), false, false },
        { "/", PAYLOAD(ZEROS "0"), false, false },
        { "/", PAYLOAD(ZEROS) PAYLOAD(ZEROS), false, false },
        { "/?a&X-Amz-%53ignature=0", PAYLOAD(ZEROS), false, false },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(arena_free) struct arena a = { 0 };
        struct outgoing r = request_to(&a, "s3.amazonaws.com", cases[i].target, cases[i].fields);
        assert_int_equal(aws_request_is_signable(&r.head, &r.target), cases[i].signable);
        assert_int_equal(aws_request_needs_body(&r.head), cases[i].held);
    }
}

TEST(the_clients_signature_is_replaced_whole) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct err e;
    const char *host = "examplebucket.s3.amazonaws.com";
    const char *fields = SIGNED_FOR("us-east-1/s3") "Range: bytes=0-9\r\nX-Amz-Date: 1\r\n"
                                                    "X-Amz-Security-Token: mine\r\nAccept: a\r\n";
    struct outgoing r = request_to(&a, host, "/test.txt", fields);
    assert_true(aws_request_sign(&example, EXAMPLE_TIME, &a, &r, &e));
    assert_string_equal(only_field(&a, &r, "authorization"),
                        "AWS4-HMAC-SHA256 Credential=ID/20130524/us-east-1/s3/aws4_request, "
                        "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, Signature="
                        "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    assert_int_equal(http_field_count(&r.head, "x-amz-security-token", NULL), 0);

    r = request_to(&a, host, "/?b=x+y/z&&acl", fields);
    assert_true(aws_request_sign(&(struct aws_keys){ "ID", "key", "token" }, 0, &a, &r, &e));
    assert_string_equal(only_field(&a, &r, "x-amz-security-token"), "token");
    assert_string_equal(arena_str(&a, r.target.query), "?b=x%20y%2Fz&acl");
}

TEST(only_a_success_from_aws_itself_goes_unscrubbed) {
    assert_false(aws_success_may_echo("bucket.s3.eu-west-1.amazonaws.com"));
    assert_true(aws_success_may_echo("id.execute-api.eu-west-1.amazonaws.com"));
    assert_true(aws_success_may_echo("id.lambda-url.eu-west-1.on.aws"));
    assert_true(aws_success_may_echo("s3.amazonaws.com.test"));
}

static struct body_signer *signer_after(const char *seed, bool has_trailers) {
    struct sigv4_signer signer;
    struct sigv4_hex hex = { 0 };
    memcpy(hex.text, seed, SIGV4_HEX_LEN);
    sigv4_begin(&signer, example.secret, EXAMPLE_TIME, &(struct sigv4_scope){ "us-east-1", "s3" });
    return body_signer_new(&signer, hex, has_trailers);
}

/* 65 KiB of `a`. With a fourth signature, it has a trailer. */
static const char *example_body(struct arena *a, const char *const signatures[4]) {
    const char *data = memset(arena_alloc(a, 65537, 1), 'a', 65536);
    return arena_format(
        a,
        "10000;chunk-signature=%s\r\n%s\r\n400;chunk-signature=%s\r\n%.1024s\r\n"
        "0;chunk-signature=%s\r\n%s\r\n",
        signatures[0], data, signatures[1], data, signatures[2],
        signatures[3]
            ? arena_format(a, "x-amz-checksum-crc32c:sOO8/Q==\r\nx-amz-trailer-signature:%s\r\n",
                           signatures[3])
            : "");
}

TEST(chunks_are_signed_afresh_however_they_arrive) {
    static const char *const chains[][5] = {
        { "4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9",
          "ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648",
          "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497",
          "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9" },
        { "106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e",
          "b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2",
          "1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7",
          "2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992",
          "d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435" },
    };
    static const size_t steps[] = { 1, 87, 100000 };
    for (size_t i = 0; i < COUNT(chains); i++)
        for (size_t k = 0; k < COUNT(steps); k++) {
            SCOPED(arena_free) struct arena a = { 0 };
            SCOPED(buf_free) struct buf out = { 0 };
            struct err e;
            struct body_signer *s = signer_after(chains[i][0], chains[i][4]);
            struct slice rest = slice_of(example_body(
                &a, (const char *[]){ ZEROS, ZEROS, ZEROS, chains[i][4] ? ZEROS : NULL }));
            for (struct slice piece;
                 rest.len && slice_take(&rest, steps[k] < rest.len ? steps[k] : rest.len, &piece);)
                assert_true(body_signer_add(s, piece, &out, &e));
            assert_true(body_signer_end(s, &e));
            assert_true(slice_is(buf_slice(&out), example_body(&a, chains[i] + 1)));
            body_signer_free(s);
        }
}

TEST(a_malformed_or_oversized_chunk_fails) {
    static const char *const cases[][2] = {
        { "1\r\na\r\n", "not in the signed" },
        { CHUNK(""), "not in the signed" },
        { CHUNK("1") "ab\r\n", "not in the signed" },
        { CHUNK("1") "a\r\n", "not in the signed" },
        { CHUNK("0") "\r\nmore\r\n", "not in the signed" },
        { ZEROS ZEROS "0", "not in the signed" },
        { CHUNK("1000001"), "limited to 16 MiB" },
        { CHUNK("10000000000000001"), "limited to 16 MiB" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf out = { 0 };
        struct err e;
        struct body_signer *s = signer_after(ZEROS, false);
        assert_false(body_signer_add(s, slice_of(cases[i][0]), &out, &e) && body_signer_end(s, &e));
        assert_contains(e.msg, cases[i][1]);
        body_signer_free(s);
    }
}

TEST(all_uploads_share_one_bound_on_held_chunks) {
    enum { FIT = AWS_CHUNKS_HELD_MAX / AWS_CHUNK_MAX };
    SCOPED(buf_free) struct buf out = { 0 };
    struct body_signer *all[FIT + 1];
    struct err e;
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT(all); i++) {
            all[i] = signer_after(ZEROS, false);
            assert_int_equal(body_signer_add(all[i], SLICE(CHUNK("1000000")), &out, &e), i < FIT);
        }
        for (size_t i = 0; i < COUNT(all); i++)
            body_signer_free(all[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_gives_the_scope_and_the_client_the_rest),
        cmocka_unit_test(a_body_is_held_only_if_its_digest_is_left_to_us),
        cmocka_unit_test(the_clients_signature_is_replaced_whole),
        cmocka_unit_test(only_a_success_from_aws_itself_goes_unscrubbed),
        cmocka_unit_test(chunks_are_signed_afresh_however_they_arrive),
        cmocka_unit_test(a_malformed_or_oversized_chunk_fails),
        cmocka_unit_test(all_uploads_share_one_bound_on_held_chunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "config/url_path.h"
#include "gateway/http/body.h"
#include "unit.h"

#define POST "POST / HTTP/1.1\r\n"

static bool accepts(const char *text) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct http_head h;
    struct http_body body;
    struct err e;
    return http_parse_request(&a, slice_of(text), &h, &e) && http_request_body(&h, &body, &e);
}

TEST(a_head_that_could_be_read_two_ways_is_refused) {
    static const char *const doubtful[] = {
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        POST "Content-Length: +1\r\n\r\n",
        POST "Content-Length: 9223372036854775808\r\n\r\n",
        POST "Content-Length : 1\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        POST "A: b\r\n c\r\n\r\n",
        POST "A: b\nC: d\r\n\r\n",
        POST "A: b\rC: d\r\n\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        "POST  / HTTP/1.1\r\n\r\n",
    };
    assert_true(accepts(POST "Content-Length: 1\r\n\r\n"));
    assert_true(accepts(POST "transfer-encoding:\tChunked \r\n\r\n"));
    for (size_t i = 0; i < COUNT(doubtful); i++)
        if (accepts(doubtful[i]))
            fail_msg("accepted %s", doubtful[i]);
}

/* Offers one more byte at a time. */
static enum body_step dechunk(const char *text, struct buf *out) {
    struct http_body body = { .framing = FRAMING_CHUNKED, .at = BODY_AT_SIZE };
    struct slice in = { text, 0 }, data;
    struct err e;
    enum body_step step = BODY_HUNGRY;
    while (step == BODY_HUNGRY && in.ptr[in.len++])
        while ((step = http_body_next(&body, &in, &data, &e)) == BODY_DATA || step == BODY_TRAILER)
            buf_add(out, data);
    return step;
}

TEST(chunks_give_their_content_or_an_error) {
    static const char *const bad[] = {
        "1\na", "1\r\nab\r\n", "0x1\r\n", "\r\n", "10000000000000000\r\n",
    };
    SCOPED(buf_free) struct buf out = { 0 };
    assert_int_equal(dechunk("2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n", &out),
                     BODY_END);
    assert_string_equal(buf_str(&out), "ab0123456789T: v");
    assert_int_equal(dechunk("2\r\nab\r\n0\r\n", &out), BODY_HUNGRY);
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_int_equal(dechunk(bad[i], &out), BODY_BAD);
}

TEST(a_path_has_one_spelling) {
    static const char *const cases[][2] = {
        { "/", "/" },
        { "/a/./b/../c", "/a/c" },
        { "/../..", "/" },
        { "/a/b/.%2E", "/a/" },
        { "/%61%2f%7E", "/a%2f~" },
        { "//a//../b", "//a/b" },
        { "/...", "/..." },
        { "/a\\\xe9", "/a%5C%E9" },
        { "/%252e", "/%252e" },
        { "/%%32e", "refused" },
        { "/%2", "refused" },
        { "a", "refused" },
        { "/a/..%2fb", "refused" },
        { "/a/b%2F%2e%2e", "refused" },
        { "/a/..\\b", "refused" },
        { "/a/..;x/b", "refused" },
        { "/a..b%2f...%2f..c/d..", "/a..b%2f...%2f..c/d.." },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf out = { 0 };
        struct err e;
        bool ok = url_path_canonical(slice_of(cases[i][0]), &out, &e);
        assert_string_equal(ok ? buf_str(&out) : "refused", cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_that_could_be_read_two_ways_is_refused),
        cmocka_unit_test(chunks_give_their_content_or_an_error),
        cmocka_unit_test(a_path_has_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The stub's messages, and the addresses that stand for names. */
#include "gateway/capture/dns.h"
#include "gateway/capture/names.h"
#include "unit.h"

#include <arpa/inet.h>
#include <stdio.h>

#define ID "\x12\x34"
#define QUERY ID "\1\0\0\1\0\0\0\0\0\0"
#define QUERY_WITH_EXTRA ID "\1\0\0\1\0\0\0\0\0\1"
#define NAME "\3Api\4test\0"
#define A_IN "\0\1\0\1"
#define OPTIONS "\0\0\x29\x04\xd0\0\0\0\0\0\2ab"

enum { NO_ANSWER = -1, TYPE_MX = 15 };

static struct names *names;

static int setup(void **state) {
    (void)state;
    names = names_new((struct host){ HOST_NAME, "workstation" });
    return 0;
}

static int teardown(void **state) {
    (void)state;
    names_free(names);
    return 0;
}

/* Works on a copy of just that size, so that a read past the end is caught. */
static int code_for(struct slice message) {
    SCOPED(drop_str) char *copy = xcalloc(message.len ? message.len : 1, 1);
    SCOPED(buf_free) struct buf answer = { 0 };
    memcpy(copy, message.ptr, message.len);
    names_answer(names, (struct slice){ copy, message.len }, &answer);
    return answer.len ? answer.ptr[3] & 0xf : NO_ANSWER;
}

static void add_query(struct buf *out, const char *name, char type) {
    SCOPED(drop_str) char *rooted = xformat("%s.", name);
    buf_add(out, SLICE(QUERY));
    for (struct slice rest = slice_of(rooted), label; slice_cut(&rest, '.', &label);) {
        buf_add_char(out, (char)label.len);
        buf_add(out, label);
    }
    buf_add(out, (struct slice){ (char[]){ 0, 0, type, 0, 1 }, 5 });
}

/* The address in the answer, or else "code N". */
static struct host resolve(const char *name, char type) {
    enum { BEFORE_DATA = 12 };
    SCOPED(buf_free) struct buf query = { 0 }, answer = { 0 };
    struct host found = { 0 };
    add_query(&query, name, type);
    names_answer(names, buf_slice(&query), &answer);
    if (answer.ptr[7] == 0)
        snprintf(found.text, sizeof found.text, "code %d", answer.ptr[3] & 0xf);
    else
        assert_non_null(inet_ntop(type == DNS_TYPE_A ? AF_INET : AF_INET6,
                                  answer.ptr + query.len + BEFORE_DATA, found.text, HOST_MAX));
    return found;
}

static struct host reveal(const char *text) {
    union address a = { .any.sa_family = strchr(text, ':') ? AF_INET6 : AF_INET };
    void *bytes = a.any.sa_family == AF_INET ? (void *)&a.v4.sin_addr : &a.v6.sin6_addr;
    struct host found;
    assert_int_equal(inet_pton(a.any.sa_family, text, bytes), 1);
    assert_true(names_reveal(names, &a, &found));
    return found;
}

static void assert_host(struct host found, const char *expected) {
    assert_string_equal(found.text, expected);
}

TEST(an_answer_echoes_the_question_and_adds_one_record) {
    const struct slice expected = SLICE(ID "\x85\x80\0\1\0\1\0\0\0\0" NAME A_IN "\xc0\x0c" A_IN
                                           "\0\0\x0e\x10\0\4\xc6\x12\0\2");
    const struct slice queries[] = { SLICE(QUERY NAME A_IN),
                                     SLICE(QUERY_WITH_EXTRA NAME A_IN OPTIONS) };
    for (size_t i = 0; i < COUNT(queries); i++) {
        SCOPED(buf_free) struct buf answer = { 0 };
        names_answer(names, queries[i], &answer);
        assert_int_equal(answer.len, expected.len);
        assert_memory_equal(answer.ptr, expected.ptr, expected.len);
    }
}

TEST(a_doubtful_message_gets_an_error_or_nothing) {
    const struct {
        struct slice message;
        int code;
    } cases[] = {
        { SLICE(ID "\x81\0\0\1\0\0\0\0\0\0" NAME A_IN), NO_ANSWER }, /* Itself an answer. */
        { SLICE(ID "\x28\0\0\1\0\0\0\0\0\0" NAME A_IN), DNS_NOT_IMPLEMENTED }, /* An update. */
        { SLICE(QUERY NAME "\0\1\0\3"), DNS_NOT_IMPLEMENTED },
        { SLICE(ID "\1\0\0\2\0\0\0\0\0\0" NAME A_IN NAME A_IN), DNS_MALFORMED },
        { SLICE(QUERY "\xc0\x0c" A_IN), DNS_MALFORMED },
        { SLICE(QUERY NAME A_IN "x"), DNS_MALFORMED },
        { SLICE(QUERY_WITH_EXTRA NAME A_IN NAME A_IN "\0\0\0\0\0\0"), DNS_MALFORMED },
        { SLICE(QUERY "\0" A_IN), DNS_NO_SUCH_NAME },
        { SLICE(QUERY "\3a.b\4test\0" A_IN), DNS_NO_SUCH_NAME },
        { SLICE(QUERY "\3a\0b\4test\0" A_IN), DNS_NO_SUCH_NAME },
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        if (code_for(cases[i].message) != cases[i].code)
            fail_msg("case %zu got %d", i, code_for(cases[i].message));
}

TEST(a_cut_message_is_malformed_and_a_changed_byte_is_survived) {
    char whole[] = QUERY_WITH_EXTRA NAME A_IN OPTIONS;
    const size_t size = sizeof whole - 1;
    for (size_t len = 0; len < size; len++)
        assert_int_equal(code_for((struct slice){ whole, len }),
                         len < sizeof QUERY - 1 ? NO_ANSWER : DNS_MALFORMED);
    for (size_t at = 0; at < size; at++)
        for (int step = 0; step < 256; step++) { /* Which ends at the first value. */
            whole[at] = (char)((unsigned char)whole[at] + 1);
            int code = code_for((struct slice){ whole, size });
            assert_int_equal(code == NO_ANSWER, (whole[2] & 0x80) != 0);
        }
}

TEST(a_name_has_one_spelling_and_is_never_an_address) {
    static const char *const refused[] = { "192.0.2.1", "127.1",    "0x7f000001", "2130706433",
                                           "::1",       "a b.test", "-a.test",    "\xc3\xa9.test" };
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_host(resolve(refused[i], DNS_TYPE_A), "code 3");
    SCOPED(drop_str) char *longest = xformat("%063d.%063d.%063d.a%060d", 0, 0, 0, 0);
    SCOPED(drop_str) char *too_long = xformat("%s0", longest);
    assert_host(resolve(longest, DNS_TYPE_A), "198.18.0.2");
    assert_host(reveal("198.18.0.2"), longest);
    assert_host(resolve(too_long, DNS_TYPE_A), "code 1");
}

TEST(an_address_stands_for_its_name_and_any_other_for_itself) {
    assert_host(resolve("one.test", DNS_TYPE_AAAA), "code 0");
    assert_host(resolve("mail.test", TYPE_MX), "code 0");
    assert_host(resolve("One.TEST", DNS_TYPE_A), "198.18.0.2");
    assert_host(resolve("two.test", DNS_TYPE_A), "198.18.0.3");
    assert_host(resolve("one.test", DNS_TYPE_A), "198.18.0.2");
    assert_host(reveal("198.18.0.2"), "one.test");
    assert_host(reveal("::ffff:198.18.0.3"), "two.test");
    static const char *const plain[] = { "198.18.0.1", "198.18.0.4", "192.0.2.1", "2001:db8::1" };
    for (size_t i = 0; i < COUNT(plain); i++)
        assert_host(reveal(plain[i]), plain[i]);
}

TEST(localhost_and_the_host_name_mean_loopback) {
    assert_host(resolve("localhost", DNS_TYPE_A), "127.0.0.1");
    assert_host(resolve("app.localhost", DNS_TYPE_AAAA), "::1");
    assert_host(resolve("workstation", DNS_TYPE_A), "127.0.0.1");
    assert_host(resolve("localhost.test", DNS_TYPE_A), "198.18.0.2");
}

TEST(a_full_table_fails_new_names_and_keeps_the_old) {
    for (int i = 0; i < NAMES_MAX; i++) {
        SCOPED(drop_str) char *name = xformat("n%d.test", i);
        assert_host(reveal(resolve(name, DNS_TYPE_A).text), name);
    }
    assert_host(resolve("more.test", DNS_TYPE_A), "code 2");
    assert_host(resolve("n0.test", DNS_TYPE_A), "198.18.0.2");
}

#define NAMES_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        NAMES_TEST(an_answer_echoes_the_question_and_adds_one_record),
        NAMES_TEST(a_doubtful_message_gets_an_error_or_nothing),
        NAMES_TEST(a_cut_message_is_malformed_and_a_changed_byte_is_survived),
        NAMES_TEST(a_name_has_one_spelling_and_is_never_an_address),
        NAMES_TEST(an_address_stands_for_its_name_and_any_other_for_itself),
        NAMES_TEST(localhost_and_the_host_name_mean_loopback),
        NAMES_TEST(a_full_table_fails_new_names_and_keeps_the_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

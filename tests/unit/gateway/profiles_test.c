/* Where AWS keys come from: the two files, a program's output, and the helper's answers. */
#include "base/io.h"
#include "confine/child.h"
#include "gateway/credentials/aws/keyring.h"
#include "gateway/credentials/aws/profile.h"
#include "unit.h"

#include <time.h>

#define KEYS(id) "aws_access_key_id = " id "\naws_secret_access_key = made-up\n"
#define PRINTED(rest) \
    "{\"Version\": 1, \"AccessKeyId\": \"ID\", \"SecretAccessKey\": \"made-up\"" rest "}"

static const char *describe(struct arena *a, const char *config, const char *credentials) {
    struct aws_profile p;
    struct err e;
    if (!aws_profile_read(a, (struct aws_files){ slice_of(config), slice_of(credentials) }, "dev",
                          &p, &e))
        return arena_str(a, slice_of(e.msg));
    return p.kind == PROFILE_KEYS      ? arena_format(a, "keys <%s> <%s>", p.keys.id, p.keys.token)
           : p.kind == PROFILE_PROCESS ? arena_format(a, "process <%s>", p.process)
                                       : arena_format(a, "cli <%s>", p.source_profile);
}

TEST(a_profile_is_read_as_the_aws_cli_reads_it) {
    static const char *const cases[][3] = {
        { "", "[dev]\n" KEYS("A") "[other]\n" KEYS("B"), "keys <A> <>" },
        { "[profile 'dev']\r\nAWS_Access_Key_Id:A\r\naws_secret_access_key=b\r\n", "", "keys <A>" },
        { "[profile dev]\n" KEYS("A") "aws_session_token = T", "[dev]\n" KEYS("B"), "keys <B> <>" },
        { "", "[dev]\n" KEYS("A") "# role_arn = x\naws_session_token = a=b", "keys <A> <a=b>" },
        { "[profile dev]\n" KEYS("A") "s3 =\n  role_arn = x\n", "", "keys <A>" },
        { "[profile dev]\n" KEYS("A") "credential_process = get a=b", "", "process <get a=b>" },
        { "[profile dev]\ncredential_process = get", "[dev]\n" KEYS("A"), "keys <A>" },
        { "[profile dev]\nrole_arn = r\nsource_profile = s", "[dev]\n" KEYS("A"), "cli <s>" },
        { "[profile dev]\nsso_session = s\nsso_role_name = r", "", "cli <>" },
        { "[profile dev]\nrole_arn = r\ncredential_source = Environment", "", "from the machine" },
        { "[dev]\n" KEYS("A") "[default]\n" KEYS("A"), "[profile dev]\n" KEYS("A"), "not there" },
        { "[profile dev]\nregion = a", "", "has no keys" },
        { "", "[dev]\naws_access_key_id = A", "secret access key is missing" },
        { "", "[dev]\n" KEYS("A") "  more\n", "holds a blank" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(arena_free) struct arena a = { 0 };
        const char *found = describe(&a, cases[i][0], cases[i][1]);
        assert_contains(found, cases[i][2]);
        assert_null(strstr(found, "made-up"));
    }
}

TEST(a_programs_output_gives_keys_and_their_expiry) {
    static const struct {
        const char *json;
        int64_t expires; /* -1 if it is refused. */
    } cases[] = {
        { PRINTED(""), 0 },
        { PRINTED(", \"Expiration\": null"), 0 },
        { PRINTED(", \"Expiration\": \"2013-05-24T00:00:00Z\""), 1369353600 },
        { PRINTED(", \"Expiration\": \"2013-05-24T02:00:00.123+02:00\""), 1369353600 },
        { PRINTED(", \"Expiration\": \"2013-05-24 00:00:00\""), 1369353600 },
        { PRINTED(", \"Expiration\": \"soon\""), -1 },
        { PRINTED(", \"Expiration\": 1369353600"), -1 },
        { PRINTED(", \"SessionToken\": \"a\\r\\nb\""), -1 },
        { PRINTED(", \"AccessKeyId\": \"ID\""), -1 },
        { "{\"Version\": 1}", -1 },
        { "made-up", -1 },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(arena_free) struct arena a = { 0 };
        struct aws_answer answer;
        struct err e = { 0 };
        bool read = aws_keys_parse(&a, slice_of(cases[i].json), &answer, &e);
        assert_int_equal(read ? answer.expires : -1, cases[i].expires);
        assert_null(strstr(e.msg, "made-up"));
    }
}

/* A keyring whose helper is the test. */
struct bench {
    struct arena arena;
    uv_loop_t loop;
    struct keyring_entry *entry;
    int helper, gateway, woken;
    struct err e;
};

static void on_wake(void *context) {
    ((struct bench *)context)->woken++;
}

static int bench_setup(void **state) {
    static struct bench benches[4]; /* A keyring lasts as long as the process. */
    static size_t used;
    struct bench *b = *state = &benches[used++];
    struct keyring *k = keyring_new(&b->arena);
    b->entry = keyring_entry(k, "dev");
    assert_true(child_pair(&b->helper, &b->gateway) && uv_loop_init(&b->loop) == 0);
    keyring_start(k, &b->loop, b->gateway);
    return 0;
}

static enum credential_state await(struct bench *b) {
    return keyring_await(b->entry, (struct waker){ on_wake, b }, &b->e);
}

static size_t questions(const struct bench *b) {
    char name[16];
    size_t count = 0;
    while (recv(b->helper, name, sizeof name, MSG_DONTWAIT) > 0)
        count++;
    return count;
}

static void answer(struct bench *b, const char *failure, int64_t expires) {
    SCOPED(buf_free) struct buf message = { 0 };
    aws_answer_put(&message, &(struct aws_answer){
                                 "dev", failure, { "ID", "made-up", "a/b" }, .expires = expires });
    assert_true(message_send(b->helper, message.ptr, message.len, NULL, 0));
    uv_run(&b->loop, UV_RUN_ONCE);
}

static void one_question_serves_every_request_while_the_keys_last(void **state) {
    struct bench *b = *state;
    assert_int_equal(await(b), CREDENTIAL_PENDING);
    assert_int_equal(await(b), CREDENTIAL_PENDING);
    answer(b, "", time(NULL) + 3600);
    assert_int_equal(b->woken, 1);
    assert_int_equal(await(b), CREDENTIAL_READY);
    assert_int_equal(questions(b), 1);
    assert_string_equal(keyring_keys(b->entry)->secret, "made-up");

    for (int ids = 0; ids <= 1; ids++) {
        SCOPED(buf_free) struct buf shown = { 0 };
        struct secrets forms = { 0 };
        keyring_add_forms(b->entry, ids, &b->arena, &forms);
        scrub_whole(forms, SLICE("a/b,a%2Fb,a\\/b,61 2f 62,ID"), &shown);
        assert_string_equal(buf_str(&shown),
                            ids ? "[REDACTED],[REDACTED],[REDACTED],[REDACTED],[REDACTED]"
                                : "[REDACTED],[REDACTED],[REDACTED],[REDACTED],ID");
    }
}

static void expired_keys_are_never_used(void **state) {
    struct bench *b = *state;
    assert_int_equal(await(b), CREDENTIAL_PENDING);
    answer(b, "", time(NULL) - 1);
    assert_int_equal(await(b), CREDENTIAL_FAILED);
    assert_contains(b->e.msg, "have expired");
}

static void a_cancelled_request_is_not_woken(void **state) {
    struct bench *b = *state;
    assert_int_equal(await(b), CREDENTIAL_PENDING);
    keyring_cancel(b->entry, (struct waker){ on_wake, b });
    answer(b, "", 0);
    assert_int_equal(b->woken, 0);
    assert_int_equal(await(b), CREDENTIAL_READY);
}

static void the_helpers_end_fails_those_who_wait(void **state) {
    struct bench *b = *state;
    assert_int_equal(await(b), CREDENTIAL_PENDING);
    close(b->helper);
    uv_run(&b->loop, UV_RUN_ONCE);
    assert_int_equal(b->woken, 1);
    assert_int_equal(await(b), CREDENTIAL_FAILED);
    assert_contains(b->e.msg, "helper has ended");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_profile_is_read_as_the_aws_cli_reads_it),
        cmocka_unit_test(a_programs_output_gives_keys_and_their_expiry),
        cmocka_unit_test_setup(one_question_serves_every_request_while_the_keys_last, bench_setup),
        cmocka_unit_test_setup(expired_keys_are_never_used, bench_setup),
        cmocka_unit_test_setup(a_cancelled_request_is_not_woken, bench_setup),
        cmocka_unit_test_setup(the_helpers_end_fails_those_who_wait, bench_setup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

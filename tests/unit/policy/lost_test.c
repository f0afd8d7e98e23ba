/* Permits whose outcome is never learnt. */
#include "clocks.h"
#include "fixture.h"

#include "journal/format.h"

#define TESTS spawn_request("tests", "/usr/bin/tests", NULL)
#define READ file_request(FS_READ_CONTENT, "/x")
#define NO_POST_BEFORE_TESTS \
    PERMIT_ALL "forbid (principal, action == Box::Action::\"http:request\", resource)\n" \
               "unless temporal { formerly within 10m\n" \
               "Box::Action::\"shell:spawn\"::response{ output.status: 0 } };"

static void leave_two_posts_open(void) {
    must_permit(post_request("/"));
    must_permit(post_request("/"));
}

TEST(a_lost_outcome_counts_against_a_limit_once) {
    fixture_crash(CAPPED, leave_two_posts_open);
    for (int run = 0; run < 2; run++) {
        fixture_start(CAPPED);
        assert_false(post(200));
        assert_int_equal(journal_count("output={status=200} unsure=true}"), 2);
    }
}

TEST(a_lost_outcome_takes_the_time_of_the_last_record) {
    fixture_crash(CAPPED, leave_two_posts_open);
    elapsed += 9 * MINUTE;
    fixture_start(CAPPED);
    assert_false(post(200));
    elapsed += 2 * MINUTE;
    assert_true(post(200));
}

static void leave_tests_running(void) {
    must_permit(TESTS);
}

TEST(an_unsure_outcome_satisfies_no_precondition) {
    fixture_crash(NO_POST_BEFORE_TESTS, leave_tests_running);
    fixture_start(NO_POST_BEFORE_TESTS);
    assert_false(post(200));
    assert_true(attempt(TESTS, OUTCOME_INDETERMINATE, 0));
    assert_false(post(200));
    fixture_start(NO_POST_BEFORE_TESTS);
    assert_false(post(200));
    assert_int_equal(journal_count("output={status=0} unsure=true}"), 2);
    assert_true(attempt(TESTS, OUTCOME_COMPLETED, 0));
    assert_true(post(200));
}

TEST(an_indeterminate_outcome_counts_against_a_limit) {
    fixture_start(CAPPED);
    assert_true(attempt(post_request("/"), OUTCOME_INDETERMINATE, 0));
    assert_true(attempt(post_request("/"), OUTCOME_INDETERMINATE, 0));
    assert_false(post(200));
}

static void leave_one_of_each_open(void) {
    struct request source = file_request(FS_RENAME, "/told-before");
    source.no_outcome = true;
    must_permit(source);
    must_permit((struct request){ .action = ACTION_NET_CONNECT, .net = { "a.test", NULL, 1 } });
    assert_true(attempt(file_request(FS_RENAME, "/told-after"), OUTCOME_NONE, 0));
    assert_true(attempt(READ, OUTCOME_FAILED, 0));
    spend_budget();
    assert_false(post(200));

    must_permit(READ);
    must_permit(file_request(FS_CREATE_DIR, "/d"));
    must_permit((struct request){ .action = ACTION_NET_CONNECT, .net = { "a.test", "::1", 1 } });
}

TEST(only_a_permit_that_awaits_an_outcome_can_lose_it) {
    fixture_crash(CAPPED, leave_one_of_each_open);
    fixture_start(CAPPED);
    assert_int_equal(journal_count("unsure=true"), 3);
    assert_int_equal(journal_count("::descriptor_issued} unsure=true"), 1);
    assert_int_equal(journal_count("::completed} unsure=true"), 1);
    assert_int_equal(journal_count("ip6=<::1>} unsure=true"), 1);
}

static void work_on_with_posts_open(void) {
    leave_two_posts_open();
    for (uint64_t segment = 2; segment <= 5; segment++) {
        while (!journal_file_exists(segment_name(segment).text))
            assert_true(attempt(READ, OUTCOME_DESCRIPTOR, 0));
        elapsed += HOUR;
    }
    assert_true(attempt(READ, OUTCOME_DESCRIPTOR, 0));
    must_tick();
    assert_true(journal_file_exists("snapshot"));
}

TEST(an_open_permit_survives_in_a_snapshot) {
    box.limits = SMALL_LIMITS;
    fixture_crash(CAPPED, work_on_with_posts_open);
    fixture_start(CAPPED);
    assert_false(post(200));
    assert_int_equal(journal_count("unsure=true"), 2);
}

TEST(an_open_permit_is_found_beyond_the_horizon_of_an_edited_policy) {
    box.limits = SMALL_LIMITS;
    fixture_crash(PERMIT_ALL, work_on_with_posts_open);
    fixture_start(CAPPED);
    assert_false(post(200));
    assert_int_equal(journal_count("unsure=true"), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_lost_outcome_counts_against_a_limit_once),
        CASE(a_lost_outcome_takes_the_time_of_the_last_record),
        CASE(an_unsure_outcome_satisfies_no_precondition),
        CASE(an_indeterminate_outcome_counts_against_a_limit),
        CASE(only_a_permit_that_awaits_an_outcome_can_lose_it),
        CASE(an_open_permit_survives_in_a_snapshot),
        CASE(an_open_permit_is_found_beyond_the_horizon_of_an_edited_policy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "clocks.h"
#include "fixture.h"

#include "journal/format.h"

#include <pthread.h>
#include <stdatomic.h>

#define FIRST "0000000001.seg"
#define READ file_request(FS_READ_CONTENT, "/x")

static void fill_segments(uint64_t through) {
    while (!journal_file_exists(segment_name(through + 1).text))
        assert_true(attempt(READ, OUTCOME_DESCRIPTOR, 0));
    must_tick();
}

static void start_small(const char *policy_text) {
    box.limits = SMALL_LIMITS;
    fixture_start(policy_text);
}

static void wait_and_tick(time_t seconds) {
    elapsed += seconds;
    must_tick();
}

TEST(a_segment_is_kept_for_a_day_and_then_dropped) {
    start_small(CAPPED);
    fill_segments(2);
    wait_and_tick(HOUR);
    fill_segments(4);
    wait_and_tick(DAY - HOUR - MINUTE);
    assert_true(journal_file_exists(FIRST));
    spend_budget();
    wait_and_tick(2 * MINUTE);
    assert_false(journal_file_exists(FIRST) || journal_file_exists("0000000002.seg"));
    assert_true(journal_file_exists("0000000003.seg"));
    assert_int_equal(journal_count("kind=<expiry>"), 1);

    fixture_start(CAPPED "// Edited.\n");
    assert_false(post(200));
}

TEST(time_between_runs_counts) {
    start_small(CAPPED);
    fill_segments(1);
    fixture_stop();
    elapsed += DAY + MINUTE;
    fixture_start(CAPPED);
    assert_false(journal_file_exists(FIRST));
}

TEST(a_rule_that_looks_back_further_keeps_its_events) {
    start_small(PERMIT_ALL "forbid (principal, action, resource) when temporal {\n"
                           "formerly within 24h (formerly within 24h\n"
                           "Box::Action::\"fs:delete\"::response{}) };");
    fill_segments(1);
    wait_and_tick(2 * DAY - MINUTE);
    assert_true(journal_file_exists(FIRST));
    wait_and_tick(2 * MINUTE);
    assert_false(journal_file_exists(FIRST));
}

TEST(a_wall_clock_that_jumps_ahead_drops_nothing) {
    start_small(CAPPED);
    fill_segments(1);
    for (int run = 0; run < 3; run++) {
        wall_shift += 400 * DAY;
        fixture_start(CAPPED);
        wait_and_tick(HOUR);
    }
    assert_true(journal_file_exists(FIRST));
    wait_and_tick(DAY);
    assert_false(journal_file_exists(FIRST));
}

TEST(the_next_run_finishes_a_drop_that_a_crash_cut_short) {
    SCOPED(drop_str) char *second = xformat("%s/private/journal/0000000002.seg", box.dir);
    SCOPED(drop_str) char *aside = xformat("%s/aside", box.scratch);
    start_small(CAPPED);
    fill_segments(2);
    assert_int_equal(link(second, aside), 0);
    wait_and_tick(DAY + MINUTE);
    fixture_stop();
    assert_int_equal(link(aside, second), 0);
    fixture_start(CAPPED);
    assert_false(journal_file_exists("0000000002.seg"));
    assert_true(post(200));
}

static void outlive_the_request(void) {
    must_permit(post_request("/"));
    must_permit(post_request("/"));
    for (uint64_t day = 1; day <= 3; day++) {
        fill_segments(2 * day);
        wait_and_tick(DAY + MINUTE);
    }
    assert_false(journal_file_exists("0000000006.seg"));
}

TEST(an_open_permit_outlives_the_segment_that_held_it) {
    box.limits = SMALL_LIMITS;
    fixture_crash(CAPPED, outlive_the_request);
    journal_file_remove("snapshot");
    fixture_start(CAPPED);
    assert_int_equal(journal_count("unsure=true"), 2);
    assert_false(post(200));
}

static atomic_bool reading;

static void *keep_reading(void *policy) {
    SCOPED(buf_free) struct buf why = { 0 };
    struct request r = READ;
    while (reading) {
        struct permit *permit = policy_ask(policy, &r, &why);
        if (!permit || !policy_report(policy, permit, (struct outcome){ .kind = OUTCOME_FAILED }))
            return NULL;
    }
    return policy;
}

TEST(upkeep_is_safe_beside_decisions) {
    pthread_t threads[2];
    box.limits = SMALL_LIMITS;
    box.limits.total_bytes = UINT64_MAX;
    fixture_start(CAPPED);
    reading = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, keep_reading, box.policy), 0);
    for (uint64_t segment = 1; segment <= 20; segment++)
        while (journal_file_exists(segment_name(segment).text))
            wait_and_tick(DAY / 2);
    reading = false;
    for (size_t i = 0; i < COUNT(threads); i++) {
        void *result;
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_non_null(result);
    }
    spend_budget();
    fixture_start(CAPPED);
    assert_false(post(200));
    assert_true(journal_count("kind=<expiry>") > 0);
    assert_int_equal(journal_count("unsure"), 0);
}

static void start_and_reach_the_cap(struct permit **open) {
    box.limits = SMALL_LIMITS;
    box.limits.total_bytes = 4 * box.limits.segment_bytes;
    fixture_start(CAPPED);
    if (open)
        *open = must_permit(post_request("/"));
    size_t permitted = 0;
    while (attempt(READ, OUTCOME_DESCRIPTOR, 0))
        assert_in_range(++permitted, 1, 100);
    assert_true(permitted > 20);
}

TEST(at_the_cap_requests_are_refused_and_outcomes_still_fit) {
    struct permit *open;
    start_and_reach_the_cap(&open);
    assert_contains(buf_str(&box.why), "[enforcement:history]: It needs a record, and the box's "
                                       "history is full");
    assert_contains(buf_str(&box.why), "or move the box directory aside");
    size_t entries = journal_count("{kind=");
    for (int i = 0; i < 20; i++)
        assert_false(post(200));
    must_tick();
    assert_int_equal(journal_count("{kind="), entries);

    assert_true(policy_report(box.policy, open, (struct outcome){ OUTCOME_COMPLETED, 201, 0 }));
    assert_int_equal(journal_count("output={status=201}"), 1);
    fixture_start(CAPPED);
    assert_contains(buf_str(&box.complaints), "warning: every request will be refused");
    assert_false(post(200));
}

TEST(a_full_history_takes_requests_again_once_events_expire) {
    start_and_reach_the_cap(NULL);
    wait_and_tick(DAY - MINUTE);
    assert_false(post(200));
    wait_and_tick(2 * MINUTE);
    assert_true(post(200));
}

TEST(a_full_history_believes_the_wall_clock) {
    start_and_reach_the_cap(NULL);
    wall_shift += DAY + MINUTE;
    fixture_start(CAPPED);
    assert_true(post(200));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_segment_is_kept_for_a_day_and_then_dropped),
        CASE(time_between_runs_counts),
        CASE(a_rule_that_looks_back_further_keeps_its_events),
        CASE(a_wall_clock_that_jumps_ahead_drops_nothing),
        CASE(the_next_run_finishes_a_drop_that_a_crash_cut_short),
        CASE(an_open_permit_outlives_the_segment_that_held_it),
        CASE(upkeep_is_safe_beside_decisions),
        CASE(at_the_cap_requests_are_refused_and_outcomes_still_fit),
        CASE(a_full_history_takes_requests_again_once_events_expire),
        CASE(a_full_history_believes_the_wall_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "clocks.h"
#include "fixture.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* This replaces libc's, so that a test can count or fail syncs. */
static unsigned syncs;
static bool disk_fails;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int fdatasync(int fd) {
    syncs++;
    errno = EIO;
    return disk_fails ? -1 : (int)syscall(SYS_fdatasync, fd);
}

static void assert_spent_for_ten_minutes(void) {
    elapsed += 9 * MINUTE;
    assert_false(post(200));
    elapsed += 2 * MINUTE;
    assert_true(post(500));
}

TEST(a_restart_keeps_a_budget) {
    fixture_start(CAPPED);
    assert_true(post(200));
    assert_true(post(500));
    fixture_start(CAPPED);
    assert_true(post(200));
    assert_false(post(200));
    fixture_start(CAPPED);
    assert_spent_for_ten_minutes();
}

TEST(a_new_rule_sees_the_recorded_past) {
    fixture_start(PERMIT_ALL);
    spend_budget();
    elapsed += 9 * MINUTE;
    fixture_start(CAPPED);
    assert_false(post(200));
    elapsed += 2 * MINUTE;
    fixture_start(CAPPED);
    assert_true(post(200));
}

TEST(a_killed_run_keeps_its_budget_and_frees_the_lock) {
    fixture_crash(CAPPED, spend_budget);
    fixture_start(CAPPED);
    assert_spent_for_ten_minutes();
}

TEST(setting_the_clock_during_a_run_changes_no_window) {
    fixture_start(CAPPED);
    wall_shift -= DAY;
    spend_budget();
    wall_shift += 2 * DAY;
    assert_spent_for_ten_minutes();
}

TEST(a_clock_behind_the_journal_neither_reopens_nor_freezes_a_budget) {
    fixture_start(CAPPED);
    assert_true(post(200));
    wall_shift -= DAY;
    fixture_start(CAPPED);
    assert_true(post(200));
    wall_shift += DAY;
    fixture_start(CAPPED);
    assert_false(post(200));
    wall_shift -= DAY;
    fixture_start(CAPPED);
    assert_spent_for_ten_minutes();
}

static unsigned syncs_to_permit(struct request r) {
    unsigned before = syncs;
    assert_true(permits(r));
    return syncs - before;
}

static unsigned syncs_to_tick(void) {
    unsigned before = syncs;
    struct err e;
    assert_true(policy_tick(box.policy, &e));
    return syncs - before;
}

TEST(a_watched_event_is_synced_before_anything_leaves) {
    struct request read = file_request(FS_READ_CONTENT, "/x");
    struct request dial = { .action = ACTION_NET_CONNECT, .net = { "chat.test", NULL, 443 } };
    fixture_start(CAPPED);
    assert_true(attempt(read, OUTCOME_DESCRIPTOR, 0));
    assert_int_equal(syncs_to_permit(dial), 0);
    assert_true(post(200));
    assert_int_equal(syncs_to_permit(read), 0);
    assert_int_equal(syncs_to_permit(post_request("/")), 1);
    assert_int_equal(syncs_to_permit(post_request("/")), 0);

    /* A new run cannot know that the last one synced. */
    fixture_start(CAPPED);
    assert_int_equal(syncs_to_permit(dial), 1);
}

TEST(a_tick_syncs_whatever_is_new) {
    fixture_start(PERMIT_ALL);
    assert_int_equal(syncs_to_tick(), 1);
    assert_int_equal(syncs_to_tick(), 0);
    assert_true(post(200));
    assert_int_equal(syncs_to_tick(), 1);
}

static void assert_recording_failed(const char *cause) {
    struct err e;
    assert_false(permits(file_request(FS_READ_CONTENT, "/x")));
    assert_contains(buf_str(&box.why), "because the request could not be evaluated.");
    assert_false(policy_tick(box.policy, &e));
    assert_contains(e.msg, cause);
}

TEST(a_failed_sync_withholds_the_permit_and_all_later_ones) {
    fixture_start(CAPPED);
    assert_true(post(200));
    disk_fails = true;
    bool permitted = post(200);
    disk_fails = false;
    assert_false(permitted);
    assert_recording_failed("private/journal: sync: Input/output error");
}

/* Files may grow to a little more than `name` holds now; a null name lifts that. */
static void limit_files(const char *name) {
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    if (name) {
        SCOPED(drop_str) char *path = xformat("%s/private/%s", box.dir, name);
        struct stat st;
        assert_int_equal(stat(path, &st), 0);
        limit.rlim_cur = (rlim_t)st.st_size + 10;
    }
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(a_full_disk_denies_and_the_next_run_goes_on_with_a_notice) {
    struct request r = file_request(FS_READ_CONTENT, "/x");
    fixture_start(CAPPED);
    spend_budget();
    struct permit *permit = policy_ask(box.policy, &r, &box.why);
    limit_files("journal/0000000001.seg");
    bool recorded = policy_report(box.policy, permit, (struct outcome){ .kind = OUTCOME_FAILED });
    limit_files(NULL);
    assert_false(recorded);
    assert_recording_failed("private/journal: append to 0000000001.seg");

    fixture_start(CAPPED);
    assert_contains(buf_str(&box.complaints), "warning: dropped a torn tail of 10 bytes");
    assert_spent_for_ten_minutes();
    fixture_start(CAPPED);
    assert_int_equal(box.complaints.len, 0);
}

TEST(a_permit_that_cannot_be_logged_is_withdrawn) {
    fixture_start(PERMIT_ALL);
    limit_files("telemetry/records.jsonl");
    bool permitted = post(200);
    limit_files(NULL);
    assert_false(permitted);
    assert_recording_failed("private/telemetry: append to records.jsonl");
    SCOPED(buf_free) struct buf journal = fixture_journal();
    assert_contains(buf_str(&journal), "{kind=<error> action=<http:request> request=2 ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_restart_keeps_a_budget),
        CASE(a_new_rule_sees_the_recorded_past),
        CASE(a_killed_run_keeps_its_budget_and_frees_the_lock),
        CASE(setting_the_clock_during_a_run_changes_no_window),
        CASE(a_clock_behind_the_journal_neither_reopens_nor_freezes_a_budget),
        CASE(a_watched_event_is_synced_before_anything_leaves),
        CASE(a_tick_syncs_whatever_is_new),
        CASE(a_failed_sync_withholds_the_permit_and_all_later_ones),
        CASE(a_full_disk_denies_and_the_next_run_goes_on_with_a_notice),
        CASE(a_permit_that_cannot_be_logged_is_withdrawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

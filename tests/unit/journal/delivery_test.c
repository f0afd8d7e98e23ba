#include "fixture.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "journal/delivery.h"
#include "journal/durable.h"
#include "journal/spool.h"

#include <fcntl.h>
#include <semaphore.h>

#define LINE(text) "{\"resourceLogs\":[{" text "}]}\n"

static struct err e;

/* ---- The spool ---- */

static void assert_next(struct spool *s, size_t bytes, const char *want) {
    SCOPED(buf_free) struct buf got = { 0 };
    assert_true(spool_peek(s, bytes, &got, &e));
    assert_string_equal(buf_str(&got), want);
    if (got.len)
        spool_take(s, got.len);
}

static void reopen(struct spool *s) {
    spool_close(s);
    assert_true(spool_open(s, dir_fd, "q", &e));
}

TEST(a_spool_goes_on_where_the_last_run_left_it) {
    struct spool s;
    assert_true(spool_open(&s, dir_fd, "q", &e));
    assert_true(spool_append(&s, SLICE("one\ntwo\nthree\n"), &e));
    assert_next(&s, 6, "one\n");
    reopen(&s);
    assert_int_equal(s.waiting, 10);
    assert_true(spool_append(&s, SLICE("four\n"), &e));
    assert_next(&s, 1, "two\n");
    assert_next(&s, 100, "three\n");
    assert_true(spool_append(&s, SLICE("a long one\nb\n"), &e));
    assert_next(&s, 7, "four\n");
    assert_next(&s, 7, "a long one\n");
    assert_next(&s, 100, "b\n");
    assert_true(spool_append(&s, SLICE("five\n"), &e));
    assert_next(&s, 100, "five\n");
    assert_next(&s, 100, "");
    reopen(&s);
    assert_int_equal(s.waiting, 0);
    assert_int_equal(s.first, s.next);
    spool_close(&s);
}

TEST(damage_repeats_lines_and_skips_no_whole_one) {
    struct spool s;
    scratch_write(dir, "q.9", "000000000000016\na\ntorn");
    scratch_write(dir, "q.10", "0000");
    scratch_write(dir, "q.12", "000000000000017\nb\nc\n");
    scratch_write(dir, "q.13", "000000000009999\nd\n");
    scratch_write(dir, "qq.1", "000000000000016\nanother's\n");
    assert_true(spool_open(&s, dir_fd, "q", &e));
    assert_next(&s, 100, "a\n");
    assert_next(&s, 100, "b\nc\n");
    assert_next(&s, 100, "d\n");
    assert_int_equal(s.waiting, 0);
    spool_close(&s);
}

TEST(a_file_is_deleted_once_it_has_been_taken) {
    SCOPED(drop_str) char *line = xformat("%*s\n", SPOOL_FILE_BYTES, "");
    struct spool s;
    assert_true(spool_open(&s, dir_fd, "q", &e));
    assert_true(spool_append(&s, slice_of(line), &e) && spool_append(&s, SLICE("last\n"), &e));
    assert_next(&s, 1 << 20, line);
    assert_int_equal(faccessat(dir_fd, "q.1", F_OK, 0), -1);
    assert_next(&s, 100, "last\n");
    spool_close(&s);
}

TEST(a_long_run_does_not_use_up_the_numbers_of_files) {
    struct spool s;
    scratch_write(dir, "q.16777216", "000000000000016\nsent\n");
    assert_true(spool_open(&s, dir_fd, "q", &e));
    assert_next(&s, 100, "sent\n");
    assert_true(spool_append(&s, SLICE("waits\n"), &e));
    reopen(&s);
    assert_next(&s, 100, "waits\n");
    spool_close(&s);
}

/* ---- Delivery ---- */

static struct {
    unsigned first_status; /* Later ones are 200. */
    size_t posts;
    struct buf taken;
    sem_t posted;
} collector;

static bool post(void *context, enum otlp_signal signal, struct slice lines, struct receipt *out) {
    (void)context, (void)signal;
    out->status = collector.posts++ ? 200 : collector.first_status;
    if (out->status / 100 == 2)
        buf_add(&collector.taken, lines);
    sem_post(&collector.posted);
    return true;
}

static void nothing(void *context) {
    (void)context;
}

static struct delivery *open_delivery(void) {
    static const struct delivery_limits limits = { { 80, 80, 80, 80, 80 }, 1, 4 };
    struct delivery *d = delivery_open(directory_open(dir_fd, "."), dir, "test:", limits, &e);
    assert_non_null(d);
    return d;
}

/* Ends the run once there have been that many posts. */
static void deliver(struct delivery *d, unsigned first_status, size_t posts, const char *want) {
    collector.first_status = first_status;
    collector.posts = 0;
    sem_init(&collector.posted, 0, 0);
    delivery_start(d, (struct carrier){ post, nothing, nothing, NULL });
    for (size_t i = 0; i < posts; i++)
        sem_wait(&collector.posted);
    delivery_hurry(d);
    delivery_close(d, monotonic_ms() + 60000);
    assert_int_equal(collector.posts, posts);
    assert_string_equal(buf_str(&collector.taken), want);
    buf_free(&collector.taken);
}

TEST(only_the_statuses_that_otlp_names_are_retried) {
    enum fate { TAKEN, RETRIED, KEPT, SET_ASIDE };
    static const struct {
        unsigned status;
        enum fate fate;
    } cases[] = {
        { 200, TAKEN },     { 204, TAKEN },     { 0, RETRIED },     { 429, RETRIED },
        { 502, RETRIED },   { 503, RETRIED },   { 504, RETRIED },   { 308, KEPT },
        { 401, KEPT },      { 403, KEPT },      { 404, KEPT },      { 415, KEPT },
        { 400, SET_ASIDE }, { 408, SET_ASIDE }, { 413, SET_ASIDE }, { 500, SET_ASIDE },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        enum fate fate = cases[i].fate;
        struct delivery *d = open_delivery();
        assert_true(delivery_add(d, LANE_RECORDS, SLICE(LINE("")), &e));
        deliver(d, cases[i].status, fate == RETRIED ? 2 : 1, fate <= RETRIED ? LINE("") : "");
        deliver(open_delivery(), 200, fate == KEPT, fate == KEPT ? LINE("") : "");
        assert_int_equal(unlinkat(dir_fd, DELIVERY_REFUSED_FILE, 0) == 0, fate == SET_ASIDE);
    }
}

TEST(decisions_go_first_and_a_halted_lane_holds_up_no_other) {
    for (int halts = 0; halts <= 1; halts++) {
        struct delivery *d = open_delivery();
        assert_true(delivery_add(d, LANE_GUEST, SLICE("guest\n"), &e));
        assert_true(delivery_add(d, LANE_RECORDS, SLICE("own\n"), &e));
        deliver(d, halts ? 404 : 503, halts ? 2 : 3, halts ? "guest\n" : "own\nguest\n");
    }
}

TEST(each_lane_has_its_own_limit_and_keeps_room_for_denials) {
    SCOPED(drop_str) char *line = xformat("%69s\n", "");
    struct delivery *d = open_delivery();
    assert_true(delivery_add(d, LANE_GUEST, slice_of(line), &e));
    assert_false(delivery_admits(d, LANE_GUEST, 11, true));
    assert_true(delivery_admits(d, LANE_RECORDS, 70, false));
    assert_true(delivery_add(d, LANE_RECORDS, slice_of(line), &e));
    delivery_close(d, 0);
    d = open_delivery();
    assert_false(delivery_admits(d, LANE_RECORDS, 1, false));
    assert_true(delivery_admits(d, LANE_RECORDS, 10, true));
    assert_false(delivery_admits(d, LANE_RECORDS, 11, true));
    delivery_close(d, 0);
}

TEST(lines_merge_into_one_request) {
    SCOPED(buf_free) struct buf out = { 0 };
    otlp_merge(&out, OTLP_LOGS, SLICE(LINE("1") "\0\0\0\n" LINE("2") "{\"resourceLogs\":[{\n"));
    assert_string_equal(buf_str(&out), "{\"resourceLogs\":[{1},{2}]}\n");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_spool_goes_on_where_the_last_run_left_it),
        CASE(damage_repeats_lines_and_skips_no_whole_one),
        CASE(a_file_is_deleted_once_it_has_been_taken),
        CASE(a_long_run_does_not_use_up_the_numbers_of_files),
        CASE(only_the_statuses_that_otlp_names_are_retried),
        CASE(decisions_go_first_and_a_halted_lane_holds_up_no_other),
        CASE(each_lane_has_its_own_limit_and_keeps_room_for_denials),
        CASE(lines_merge_into_one_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

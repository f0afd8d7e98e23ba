#include "fixture.h"

#include "base/io.h"
#include "base/mem.h"
#include "journal/format.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Records here take 40 bytes, so a small segment holds three. */
enum { FRAME = FRAME_OVERHEAD + 8, SMALL = HEADER_BYTES + 3 * FRAME };

static struct err e;

static int set_up(void **state) {
    return fixture_set_up(state) || !journal_create(dir_fd, &e);
}

struct payload {
    char text[32];
};

static struct payload payload(uint64_t sequence) {
    struct payload p;
    snprintf(p.text, sizeof p.text, "rec%05u", (unsigned)sequence);
    return p;
}

struct reading {
    enum journal_step step;
    uint64_t count, torn;
    struct journal_position end;
};

/* Checks that each record is the one that was written under its number. */
static struct reading read_on(struct journal_reader *r) {
    struct reading got = { 0 };
    struct journal_record record;
    for (; (got.step = journal_next(r, &record, &e)) == JOURNAL_RECORD; got.count++)
        assert_true(slice_is(record.bytes, payload(record.sequence).text));
    got.torn = journal_reader_torn(r);
    got.end = journal_reader_position(r);
    return got;
}

static struct reading read_from(const struct journal_position *from) {
    SCOPED(drop_journal_reader) struct journal_reader *r = journal_reader_new(dir_fd, from);
    return read_on(r);
}

static void assert_reads(uint64_t count, uint64_t torn) {
    struct reading got = read_from(NULL);
    if (got.step != JOURNAL_END)
        fail_msg("%s", e.msg);
    assert_int_equal(got.count, count);
    assert_int_equal(got.torn, torn);
}

static void assert_damaged(const char *text) {
    assert_int_equal(read_from(NULL).step, JOURNAL_DAMAGED);
    assert_contains(e.msg, text);
}

static struct journal *resume(uint64_t segment_bytes) {
    struct reading got = read_from(NULL);
    assert_int_equal(got.step, JOURNAL_END);
    struct journal *j = journal_resume(dir_fd, got.end, segment_bytes, &e);
    assert_non_null(j);
    return j;
}

static bool append_next(struct journal *j, int64_t time) {
    return journal_append(j, time, slice_of(payload(journal_end(j).sequence + 1).text), &e);
}

static void append_some(unsigned count) {
    struct journal *j = resume(SMALL);
    while (count--)
        assert_true(append_next(j, 1000));
    journal_close(j);
}

static struct buf load(const char *name) {
    struct buf bytes = { 0 };
    assert_true(read_file(dir_fd, name, SIZE_MAX / 8, &bytes));
    return bytes;
}

static void store(const char *name, const char *bytes, size_t len) {
    SCOPED(drop_fd) int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_true(write_all(fd, bytes, len));
    assert_int_equal(ftruncate(fd, (off_t)len), 0);
}

TEST(records_survive_reopening_and_span_segments) {
    assert_reads(0, 0);
    append_some(4);
    append_some(4);
    assert_reads(8, 0);
    assert_int_equal(read_from(NULL).end.segment, 3);
}

/* These bytes were computed from docs/history.md alone, with Python's hashlib. */
TEST(format_1_is_written_byte_for_byte) {
    static const struct {
        const char *name, *hex;
    } files[] = {
        { INDEX_FILE, "424f58574f4f444a01000000feffffff01000000000000000100000000000000"
                      "3d69328da6f9d474288bed82fc0c3e0f" },
        { "0000000001.seg", "424f58574f4f444a01000000feffffff01000000000000000100000000000000"
                            "0000000000000000000000000000000000000000000000000000000000000000"
                            "0000000000000000ddb4902d098366d50438f9e9fa60c53808000000f7ffffff"
                            "e8030000000000007265633030303031e5cf8a25d48de8bfb7d3296e949cea57"
                            "08000000f7ffffffe8030000000000007265633030303032995e89b7574e69e8"
                            "2526cf326395505b" },
    };
    append_some(2);
    for (size_t i = 0; i < COUNT(files); i++) {
        SCOPED(buf_free) struct buf bytes = load(files[i].name);
        SCOPED(buf_free) struct buf hex = { 0 };
        buf_add_hex(&hex, bytes.ptr, bytes.len);
        assert_string_equal(buf_str(&hex), files[i].hex);
    }
}

TEST(a_tail_torn_at_any_length_is_dropped_and_writing_goes_on) {
    append_some(5);
    struct segment_name name = segment_name(2);
    SCOPED(buf_free) struct buf whole = load(name.text);
    for (size_t kept = 0; kept < 2 * FRAME; kept++) {
        store(name.text, whole.ptr, HEADER_BYTES + kept);
        assert_reads(3 + kept / FRAME, kept % FRAME);
        append_some(1);
        assert_reads(4 + kept / FRAME, 0);
    }
}

TEST(zeros_left_by_a_power_cut_are_a_torn_tail) {
    append_some(2);
    struct segment_name name = segment_name(1);
    SCOPED(buf_free) struct buf whole = load(name.text);
    for (size_t kept = 0; kept <= FRAME - TAG_BYTES / 2; kept++) {
        char blanked[4096] = { 0 };
        memcpy(blanked, whole.ptr, HEADER_BYTES + FRAME + kept);
        store(name.text, blanked, sizeof blanked);
        assert_reads(1, sizeof blanked - HEADER_BYTES - FRAME);
        blanked[sizeof blanked - 1] = 1;
        store(name.text, blanked, sizeof blanked);
        assert_damaged("record 2");
    }
}

TEST(a_changed_byte_at_any_offset_is_damage) {
    static const char *const names[] = { INDEX_FILE, "0000000001.seg", "0000000002.seg" };
    append_some(5);
    for (size_t n = 0; n < COUNT(names); n++) {
        SCOPED(buf_free) struct buf bytes = load(names[n]);
        for (size_t i = 0; i < bytes.len; i++) {
            const char was = bytes.ptr[i];
            const char wrong[] = { (char)(was ^ 1), (char)(was ^ 0x80), (char)~was, was ? 0 : 2 };
            for (size_t w = 0; w < COUNT(wrong); w++) {
                bytes.ptr[i] = wrong[w];
                store(names[n], bytes.ptr, bytes.len);
                assert_damaged(names[n]);
            }
            bytes.ptr[i] = was;
        }
        store(names[n], bytes.ptr, bytes.len);
        assert_reads(5, 0);
    }
}

TEST(an_older_segment_cut_at_any_length_is_damage) {
    append_some(5);
    SCOPED(buf_free) struct buf whole = load("0000000001.seg");
    for (size_t len = 0; len < whole.len; len++) {
        store("0000000001.seg", whole.ptr, len);
        assert_damaged(".seg");
    }
}

TEST(a_record_taken_out_of_the_middle_is_damage) {
    append_some(3);
    SCOPED(buf_free) struct buf bytes = load("0000000001.seg");
    memcpy(bytes.ptr + HEADER_BYTES + FRAME, bytes.ptr + HEADER_BYTES + 2 * FRAME, FRAME);
    store("0000000001.seg", bytes.ptr, bytes.len - FRAME);
    assert_damaged("record 2, at byte 128 of 0000000001.seg, fails its check");
}

TEST(any_missing_file_is_damage) {
    static const char *const names[] = { INDEX_FILE, "0000000001.seg", "0000000002.seg",
                                         "0000000003.seg" };
    append_some(7);
    for (size_t i = 0; i < COUNT(names); i++) {
        SCOPED(drop_str) char *text = xformat("%s is missing", names[i]);
        assert_int_equal(renameat(dir_fd, names[i], dir_fd, "aside"), 0);
        assert_damaged(text);
        assert_int_equal(renameat(dir_fd, "aside", dir_fd, names[i]), 0);
        assert_reads(7, 0);
    }
}

TEST(an_old_index_may_hide_an_empty_segment_but_no_record) {
    append_some(3);
    SCOPED(buf_free) struct buf index = load(INDEX_FILE);
    append_some(1);
    store(INDEX_FILE, index.ptr, index.len);
    assert_damaged("index is older than the segments");

    /* As a crash between making the segment and listing it would leave things. */
    SCOPED(buf_free) struct buf second = load("0000000002.seg");
    store("0000000002.seg", second.ptr, HEADER_BYTES);
    append_some(2);
    assert_reads(5, 0);
}

TEST(a_newer_format_is_named_and_is_not_damage) {
    static const char *const names[] = { "0000000001.seg", INDEX_FILE };
    for (size_t i = 0; i < COUNT(names); i++) {
        store(names[i], "BOXWOODJ\x02\0\0\0\xfd\xff\xff\xff", PREAMBLE_BYTES);
        assert_int_equal(read_from(NULL).step, JOURNAL_FAILED);
        assert_contains(e.msg, names[i]);
        assert_contains(e.msg, "has format 2, and this Boxwood reads up to 1; use a newer Boxwood");
    }
}

TEST(a_short_append_stops_the_run_and_leaves_the_journal_openable) {
    struct journal *j = resume(JOURNAL_SEGMENT_BYTES);
    struct rlimit usual, tight;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    tight = (struct rlimit){ HEADER_BYTES + FRAME + 11, usual.rlim_max };
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &tight), 0);
    bool first = append_next(j, 1), second = append_next(j, 2);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);

    assert_true(first);
    assert_false(second);
    assert_false(append_next(j, 3));
    assert_false(journal_sync(j, JOURNAL_ALL, &e));
    assert_contains(e.msg, "append to 0000000001.seg: File too large");
    journal_close(j);
    assert_reads(1, 11);
    append_some(1);
    assert_reads(2, 0);
}

TEST(a_record_may_be_as_large_as_the_limit_and_no_larger) {
    SCOPED(drop_str) char *big = xcalloc(JOURNAL_RECORD_MAX + 1, 1);
    struct journal *j = resume(JOURNAL_SEGMENT_BYTES);
    assert_true(journal_append(j, 1, (struct slice){ big, JOURNAL_RECORD_MAX }, &e));
    assert_false(journal_append(j, 1, (struct slice){ big, JOURNAL_RECORD_MAX + 1 }, &e));
    assert_contains(e.msg, "past the limit of 64 MiB");
    journal_close(j);

    SCOPED(drop_journal_reader) struct journal_reader *r = journal_reader_new(dir_fd, NULL);
    struct journal_record record;
    assert_int_equal(journal_next(r, &record, &e), JOURNAL_RECORD);
    assert_int_equal(record.bytes.len, JOURNAL_RECORD_MAX);
    assert_int_equal(journal_next(r, &record, &e), JOURNAL_END);
}

TEST(a_staged_record_is_written_before_whatever_follows_it_also_at_a_segments_end) {
    struct journal *j = resume(SMALL);
    for (uint64_t written = 0; written < 12; written += 2) {
        assert_true(journal_stage(j, 1, slice_of(payload(written + 1).text), &e));
        assert_true(journal_sync(j, JOURNAL_ALL, &e));
        assert_reads(written, 0);
        assert_true(append_next(j, 1));
        assert_reads(written + 2, 0);
    }
    assert_true(journal_stage(j, 1, slice_of(payload(13).text), &e) && journal_flush(j, &e));
    assert_reads(13, 0);
    journal_close(j);
}

TEST(time_never_goes_backwards_even_across_restarts) {
    static const int64_t given[] = { 50, 40, 60, 10, 70 }, kept[] = { 50, 50, 60, 60, 70 };
    for (size_t i = 0; i < COUNT(given); i++) {
        struct journal *j = resume(SMALL);
        assert_true(append_next(j, given[i]));
        journal_close(j);
        assert_int_equal(read_from(NULL).end.time, kept[i]);
    }
}

TEST(reading_can_start_from_any_position) {
    struct journal_position positions[8];
    struct journal *j = resume(SMALL);
    for (size_t i = 0; i < COUNT(positions); i++) {
        positions[i] = journal_end(j);
        assert_true(append_next(j, 1));
    }
    journal_close(j);
    for (size_t i = 0; i < COUNT(positions); i++) {
        struct reading got = read_from(&positions[i]);
        assert_int_equal(got.step, JOURNAL_END);
        assert_int_equal(got.count, COUNT(positions) - i);
        positions[i].chain[0] ^= 1;
        assert_int_equal(read_from(&positions[i]).step, JOURNAL_DAMAGED);
    }
}

TEST(a_reader_follows_a_live_writer) {
    SCOPED(drop_journal_reader) struct journal_reader *r = journal_reader_new(dir_fd, NULL);
    for (unsigned count = 0; count < 5; count++) {
        append_some(count);
        struct reading got = read_on(r);
        assert_int_equal(got.step, JOURNAL_END);
        assert_int_equal(got.count, count);
    }
}

static atomic_bool appending;

static void *keep_syncing(void *journal) {
    struct err failure;
    while (appending)
        if (!journal_sync(journal, JOURNAL_ALL, &failure))
            return NULL;
    return journal;
}

TEST(syncing_is_safe_beside_appends_and_new_segments) {
    struct journal *j = resume(16 << 10);
    pthread_t thread;
    void *result;
    appending = true;
    assert_int_equal(pthread_create(&thread, NULL, keep_syncing, j), 0);
    for (int i = 0; i < 4000; i++)
        assert_true(append_next(j, i));
    appending = false;
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_non_null(result);
    journal_close(j);
    assert_reads(4000, 0);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, fixture_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(records_survive_reopening_and_span_segments),
        CASE(format_1_is_written_byte_for_byte),
        CASE(a_tail_torn_at_any_length_is_dropped_and_writing_goes_on),
        CASE(zeros_left_by_a_power_cut_are_a_torn_tail),
        CASE(a_changed_byte_at_any_offset_is_damage),
        CASE(an_older_segment_cut_at_any_length_is_damage),
        CASE(a_record_taken_out_of_the_middle_is_damage),
        CASE(any_missing_file_is_damage),
        CASE(an_old_index_may_hide_an_empty_segment_but_no_record),
        CASE(a_newer_format_is_named_and_is_not_damage),
        CASE(a_short_append_stops_the_run_and_leaves_the_journal_openable),
        CASE(a_record_may_be_as_large_as_the_limit_and_no_larger),
        CASE(a_staged_record_is_written_before_whatever_follows_it_also_at_a_segments_end),
        CASE(time_never_goes_backwards_even_across_restarts),
        CASE(reading_can_start_from_any_position),
        CASE(a_reader_follows_a_live_writer),
        CASE(syncing_is_safe_beside_appends_and_new_segments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Starting from what the last run left: snapshots, and segments that need no second reading. */
#include "clocks.h"
#include "fixture.h"

#include "dogwood/engine.h"
#include "journal/format.h"
#include "journal/snapshot.h"
#include "journal/survey.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define FORBID(id, action) \
    "@id(\"" id "\") forbid (principal, action == Box::Action::\"" action "\", resource)\n"

/* clang-format off */
#define MIXED CAPPED \
    FORBID("no_rewrite", "fs:write") "when temporal { formerly within 20m\n" \
    "  Box::Action::\"fs:read\"::response{ input.path: context.input.path } };\n" \
    FORBID("tested", "fs:delete") "unless temporal {\n" \
    "  !Box::Action::\"fs:write\"::response{} since within 30m\n" \
    "  Box::Action::\"shell:spawn\"::response{ output.status: 0 } };\n"
/* clang-format on */

/* This replaces libc's, so that a test can see how much a start reads. */
static uint64_t bytes_read;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
ssize_t pread(int fd, void *out, size_t n, off_t offset) {
    ssize_t got = syscall(SYS_pread64, fd, out, n, offset);
    bytes_read += got > 0 ? (uint64_t)got : 0;
    return got;
}

static uint64_t bytes_to_start(const char *policy_text) {
    fixture_stop();
    bytes_read = 0;
    fixture_start(policy_text);
    return bytes_read;
}

static bool touch(enum fs_operation operation, unsigned file) {
    char path[32];
    snprintf(path, sizeof path, "/file%u", file);
    return attempt(file_request(operation, path), OUTCOME_DESCRIPTOR, 0);
}

static void read_files(unsigned from, unsigned count) {
    while (count--)
        assert_true(touch(FS_READ_CONTENT, from++));
}

static void move_to_new_box(void) {
    static unsigned boxes;
    fixture_stop();
    free(box.dir);
    box.config.box_dir = box.dir = xformat("%s/box%u", box.scratch, boxes++);
}

/* Time moves in steps of 7 minutes, so that no event lies near the edge of a window. */
static bool random_step(unsigned *seed) {
    static const enum outcome_kind kinds[] = { OUTCOME_COMPLETED, OUTCOME_COMPLETED,
                                               OUTCOME_COMPLETED, OUTCOME_FAILED,
                                               OUTCOME_INDETERMINATE };
    enum outcome_kind kind = kinds[rand_r(seed) % COUNT(kinds)];
    unsigned pick = (unsigned)rand_r(seed) % 4;
    if (rand_r(seed) % 8 == 0)
        elapsed += 7 * MINUTE;
    switch (rand_r(seed) % 5) {
    case 0:
        return attempt(post_request("/"), kind, pick ? 200 : 500);
    case 1:
        return attempt(spawn_request("tests", "/usr/bin/tests", NULL), kind, pick == 0);
    case 2:
        return touch(FS_READ_CONTENT, pick);
    case 3:
        return touch(FS_WRITE_CONTENT, pick);
    default:
        return touch(FS_REMOVE_FILE, pick);
    }
}

enum { STEPS = 120 };

/* Restarts before every `stride`th step; 0 stands for never. */
static void play(unsigned seed, unsigned stride, bool keep_snapshot, char verdicts[STEPS + 1]) {
    move_to_new_box();
    fixture_start(MIXED);
    for (unsigned step = 0; step < STEPS; step++) {
        if (stride && step % stride == 0) {
            fixture_stop();
            if (!keep_snapshot)
                journal_file_remove(SNAPSHOT_FILE);
            fixture_start(MIXED);
        }
        verdicts[step] = random_step(&seed) ? 'y' : 'n';
    }
    verdicts[STEPS] = '\0';
}

TEST(a_restart_at_any_point_gives_the_same_verdicts) {
    static const unsigned strides[] = { 1, 11 };
    box.limits = SMALL_LIMITS;
    for (unsigned seed = 1; seed <= 2; seed++) {
        char unbroken[STEPS + 1], restarted[STEPS + 1];
        play(seed, 0, false, unbroken);
        assert_true(strchr(unbroken, 'y') && strchr(unbroken, 'n'));
        for (size_t i = 0; i < 2 * COUNT(strides); i++) {
            play(seed, strides[i / 2], i % 2, restarted);
            assert_string_equal(restarted, unbroken);
        }
    }
}

/* Leaves a stopped box whose snapshot has many pages. */
static void fill(void) {
    box.limits = (struct history_limits){ 64 << 10, 1 << 30, 8 << 10 };
    fixture_start(MIXED);
    spend_budget();
    read_files(0, 2000);
    fixture_stop();
    assert_true(journal_file_size(SNAPSHOT_FILE) > 2 * DW_PAGE_BYTES);
}

static void assert_remembers(void) {
    assert_false(post(200));
    assert_false(touch(FS_WRITE_CONTENT, 7));
    assert_contains(buf_str(&box.why), "no_rewrite");
    assert_true(touch(FS_WRITE_CONTENT, 9999));
}

TEST(a_start_with_an_unchanged_policy_reads_next_to_nothing) {
    fill();
    assert_in_range(bytes_to_start(MIXED), 1, 32 << 10);
    assert_remembers();
    assert_true(bytes_to_start(MIXED "// Edited.\n") > 600 << 10);
    assert_remembers();
    assert_in_range(bytes_to_start(MIXED "// Edited.\n"), 1, 200 << 10);
}

TEST(an_edited_policy_reads_only_the_segments_that_it_can_see) {
    fill();
    elapsed += HOUR;
    assert_in_range(bytes_to_start(CAPPED), 1, 2 * box.limits.segment_bytes + 1024);
    assert_true(journal_file_exists("0000000001.seg") && journal_file_exists("0000000009.seg"));
}

TEST(a_short_run_writes_no_snapshot) {
    fill();
    SCOPED(drop_str) char *path = xformat("%s/private/journal/" SNAPSHOT_FILE, box.dir);
    SCOPED(drop_str) char *kept = xformat("%s/kept", box.scratch);
    struct stat st;
    assert_int_equal(link(path, kept), 0);
    fixture_start(MIXED);
    must_tick();
    fixture_stop();
    assert_int_equal(stat(kept, &st), 0);
    assert_int_equal(st.st_nlink, 2);
}

static void read_with_ticks(void) {
    spend_budget();
    for (unsigned i = 0; i < 20; i++) {
        read_files(100 * i, 100);
        must_tick();
    }
}

TEST(a_long_run_takes_snapshots_that_survive_a_kill) {
    box.limits = (struct history_limits){ 64 << 10, 1 << 30, 8 << 10 };
    fixture_crash(MIXED, read_with_ticks);
    assert_true(journal_file_exists(SNAPSHOT_FILE));
    fixture_start(MIXED);
    assert_remembers();
}

TEST(a_damaged_cache_is_ignored) {
    static const char *const caches[] = { SNAPSHOT_FILE, SURVEY_FILE };
    fill();
    for (size_t i = 0; i < COUNT(caches); i++) {
        journal_file_flip(caches[i], 40);
        assert_true(bytes_to_start(MIXED) > 600 << 10);
        assert_int_equal(box.complaints.len, 0);
        assert_remembers();
        fixture_stop();
    }
}

TEST(a_snapshot_of_another_journal_is_ignored) {
    fill();
    SCOPED(drop_str) char *foreign = xformat("%s/private/journal/" SNAPSHOT_FILE, box.dir);
    move_to_new_box();
    fixture_start(MIXED);
    read_files(3000, 2100);
    fixture_stop();
    SCOPED(drop_str) char *own = xformat("%s/private/journal/" SNAPSHOT_FILE, box.dir);
    assert_int_equal(rename(foreign, own), 0);
    fixture_start(MIXED);
    assert_true(post(200));
    assert_false(touch(FS_WRITE_CONTENT, 3000));
}

static void damage_every_page(void) {
    uint64_t size = journal_file_size(SNAPSHOT_FILE), stride = DW_PAGE_BYTES + TAG_BYTES;
    for (uint64_t page = 0; page < size / stride; page++)
        journal_file_flip(SNAPSHOT_FILE, size - page * stride - stride / 2);
}

TEST(a_bad_page_denies_ends_the_run_and_is_rebuilt) {
    struct err e;
    fill();
    damage_every_page();
    fixture_start(MIXED);
    assert_false(touch(FS_WRITE_CONTENT, 9999));
    assert_false(touch(FS_READ_CONTENT, 1));
    assert_false(policy_tick(box.policy, &e));
    assert_contains(e.msg, "journal/snapshot is damaged, and has been removed; no history is lost");
    assert_false(journal_file_exists(SNAPSHOT_FILE));
    fixture_start(MIXED);
    assert_remembers();
}

TEST(a_bad_page_met_while_starting_costs_only_time) {
    fill();
    fixture_start(MIXED);
    read_files(5000, 2);
    fixture_stop();
    damage_every_page();
    fixture_start(MIXED);
    assert_remembers();
    assert_false(touch(FS_WRITE_CONTENT, 5001));
    must_tick();
}

TEST(a_changed_byte_stops_the_run_though_a_snapshot_covers_it) {
    fill();
    for (uint64_t segment = 1; journal_file_exists(segment_name(segment).text); segment++) {
        struct segment_name name = segment_name(segment);
        uint64_t middle = journal_file_size(name.text) / 2;
        journal_file_flip(name.text, middle);
        assert_null(fixture_try(MIXED));
        assert_contains(buf_str(&box.complaints), name.text);
        assert_contains(buf_str(&box.complaints), "restore the box directory from a backup");
        journal_file_flip(name.text, middle);
        fixture_start(MIXED);
        fixture_stop();
    }
    journal_file_remove("0000000002.seg");
    assert_null(fixture_try(MIXED));
    assert_contains(buf_str(&box.complaints), "0000000002.seg is missing");
}

TEST(a_byte_changed_during_a_run_is_never_vouched_for) {
    struct err e;
    box.limits = SMALL_LIMITS;
    fixture_start(MIXED);
    read_files(0, 3);
    journal_file_flip("0000000001.seg", 300);
    read_files(0, 20);
    assert_false(policy_tick(box.policy, &e));
    assert_contains(e.msg, "is damaged: record 2");
    fixture_stop();
    assert_null(fixture_try(MIXED));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_restart_at_any_point_gives_the_same_verdicts),
        CASE(a_start_with_an_unchanged_policy_reads_next_to_nothing),
        CASE(an_edited_policy_reads_only_the_segments_that_it_can_see),
        CASE(a_short_run_writes_no_snapshot),
        CASE(a_long_run_takes_snapshots_that_survive_a_kill),
        CASE(a_damaged_cache_is_ignored),
        CASE(a_snapshot_of_another_journal_is_ignored),
        CASE(a_bad_page_denies_ends_the_run_and_is_rebuilt),
        CASE(a_bad_page_met_while_starting_costs_only_time),
        CASE(a_changed_byte_stops_the_run_though_a_snapshot_covers_it),
        CASE(a_byte_changed_during_a_run_is_never_vouched_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

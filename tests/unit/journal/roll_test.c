#include "fixture.h"

#include "base/io.h"
#include "base/mem.h"
#include "journal/roll.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define OWN(text) "{\"resourceLogs\":[" text "\n"
#define GUEST "{\"resourceSpans\":[\n"

enum { LINE = sizeof OWN("0") - 1 };

static struct err e;

static bool is_guest(struct slice line) {
    return slice_starts(line, SLICE("{\"resourceSpans\":["));
}

static struct roll *open_roll(uint64_t own_bytes, uint64_t guest_bytes) {
    struct roll *r =
        roll_open(dir_fd, "f", (struct roll_limits){ own_bytes, 2, guest_bytes, is_guest }, &e);
    assert_non_null(r);
    return r;
}

static void append(struct roll *r, const char *lines) {
    assert_true(roll_append(r, slice_of(lines), &e));
}

static void assert_holds(const char *name, const char *want) {
    SCOPED(buf_free) struct buf text = { 0 };
    assert_int_equal(read_file(dir_fd, name, 1 << 20, &text), want != NULL);
    assert_string_equal(buf_str(&text), want ? want : "");
}

TEST(a_torn_line_does_not_spoil_the_next_run) {
    static const int torn_lengths[] = { 1, 4095, 4096, 9000 };
    SCOPED(buf_free) struct buf want = { 0 };
    for (size_t i = 0; i < COUNT(torn_lengths); i++) {
        SCOPED(drop_fd) int fd = openat(dir_fd, "f", O_WRONLY | O_CREAT | O_APPEND, 0600);
        assert_int_equal(dprintf(fd, "%-*s", torn_lengths[i], "{"), torn_lengths[i]);
        struct roll *r = open_roll(1 << 20, 0);
        append(r, OWN("1"));
        roll_close(r);
        buf_add_str(&want, OWN("1"));
        assert_holds("f", buf_str(&want));
    }
}

TEST(rotation_keeps_every_line_of_the_newest_files_in_order) {
    struct roll *r = open_roll(2 * (uint64_t)LINE, 0);
    for (int n = 0; n < 7; n++) {
        SCOPED(drop_str) char *line = xformat(OWN("%d"), n);
        append(r, line);
    }
    roll_close(r);
    assert_holds("f", OWN("6"));
    assert_holds("f.1", OWN("4") OWN("5"));
    assert_holds("f.2", OWN("2") OWN("3"));
    assert_holds("f.3", NULL);
}

/* Enough lines that they are counted across several reads. */
TEST(guests_have_a_share_and_bring_no_rotation_nearer_in_any_run) {
    enum { GUESTS = 3000, SHARE = GUESTS * (sizeof GUEST - 1) };
    struct roll *r = open_roll(2 * (uint64_t)LINE, SHARE);
    append(r, OWN("0"));
    for (int n = 1; n < GUESTS; n++)
        assert_true(roll_append_guest(r, SLICE(GUEST)));
    roll_close(r);

    r = open_roll(2 * (uint64_t)LINE, SHARE);
    append(r, OWN("1"));
    assert_true(roll_append_guest(r, SLICE(GUEST)));
    assert_false(roll_append_guest(r, SLICE(GUEST)));
    assert_holds("f.1", NULL);
    append(r, OWN("2"));
    assert_true(roll_append_guest(r, SLICE(GUEST)));
    roll_close(r);
    assert_holds("f", OWN("2") GUEST);
}

TEST(a_file_in_use_or_of_another_kind_is_refused) {
    const struct roll_limits limits = { .own_bytes = 100 };
    struct roll *r = open_roll(100, 0);
    assert_null(roll_open(dir_fd, "f", limits, &e));
    assert_contains(e.msg, "another box is writing f");
    roll_close(r);
    scratch_write(dir, "notes", "{\"resources\":1}");
    assert_int_equal(mkfifoat(dir_fd, "pipe", 0600), 0);
    assert_int_equal(symlinkat("f", dir_fd, "link"), 0);
    assert_null(roll_open(dir_fd, "notes", limits, &e));
    assert_null(roll_open(dir_fd, "pipe", limits, &e));
    assert_null(roll_open(dir_fd, "link", limits, &e));
    assert_holds("notes", "{\"resources\":1}");
}

TEST(a_failed_rotation_is_reported) {
    struct roll *r = open_roll(1, 0);
    append(r, OWN("0"));
    scratch_write(dir, "f.1", "");
    assert_int_equal(mkdirat(dir_fd, "f.2", 0700), 0);
    assert_false(roll_append(r, SLICE(OWN("1")), &e));
    assert_contains(e.msg, "rotate f.1: Is a directory");
    roll_close(r);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_torn_line_does_not_spoil_the_next_run),
        CASE(rotation_keeps_every_line_of_the_newest_files_in_order),
        CASE(guests_have_a_share_and_bring_no_rotation_nearer_in_any_run),
        CASE(a_file_in_use_or_of_another_kind_is_refused),
        CASE(a_failed_rotation_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

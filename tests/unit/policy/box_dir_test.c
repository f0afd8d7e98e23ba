#include "fixture.h"

#include "journal/durable.h"
#include "journal/journal.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static void assert_refused(const char *cause, const char *fix) {
    SCOPED(buf_free) struct buf before = fixture_snapshot();
    assert_null(fixture_try(PERMIT_ALL));
    assert_contains(buf_str(&box.complaints), "box.toml:1:11: ");
    assert_contains(buf_str(&box.complaints), cause);
    assert_contains(buf_str(&box.complaints), fix);
    SCOPED(buf_free) struct buf after = fixture_snapshot();
    assert_true(slice_eq(buf_slice(&before), buf_slice(&after)));
}

/* Makes a box, and opens its directory. */
static int made_box(void) {
    fixture_start(PERMIT_ALL);
    assert_true(permits(post_request("/")));
    fixture_stop();
    return directory_open(AT_FDCWD, box.dir);
}

TEST(a_box_keeps_its_id) {
    fixture_start(NULL);
    assert_true(policy_box_is_new(box.policy));
    SCOPED(drop_str) char *id = xstrdup(policy_box_id(box.policy));
    assert_memory_equal(id, "box-", 4);
    assert_int_equal(strspn(id + 4, "0123456789abcdef"), 16);
    fixture_start(NULL);
    assert_false(policy_box_is_new(box.policy));
    assert_string_equal(policy_box_id(box.policy), id);
}

TEST(its_files_are_private_and_no_descriptor_is_inherited) {
    static const char *const names[] = {
        ".",
        "private",
        "private/boxwood",
        "private/journal",
        "private/journal/index",
        "private/journal/0000000001.seg",
        "private/telemetry",
        "private/telemetry/records.jsonl",
    };
    int before[64];
    for (int fd = 0; fd < (int)COUNT(before); fd++)
        before[fd] = fcntl(fd, F_GETFD);
    fixture_start(NULL);
    for (int fd = 0; fd < (int)COUNT(before); fd++)
        assert_true(fcntl(fd, F_GETFD) == before[fd] || fcntl(fd, F_GETFD) == FD_CLOEXEC);

    SCOPED(drop_fd) int dir = directory_open(AT_FDCWD, box.dir);
    for (size_t i = 0; i < COUNT(names); i++) {
        struct stat st;
        assert_int_equal(fstatat(dir, names[i], &st, 0), 0);
        assert_int_equal(st.st_mode & 0777, S_ISDIR(st.st_mode) ? 0700 : 0600);
    }
}

TEST(only_the_default_directory_gets_its_parents_made) {
    SCOPED(drop_str) char *deep = xformat("%s/state/boxwood/one", box.dir);
    struct stat st;
    box.config.box_dir = deep;
    assert_refused("No such file or directory", "set box_dir");
    box.config.box_dir_is_default = true;
    fixture_start(NULL);
    fixture_stop();
    assert_int_equal(stat(box.dir, &st), 0);
    assert_int_equal(st.st_mode & 0777, 0700);
}

TEST(a_second_run_is_refused_until_the_first_ends) {
    fixture_start(PERMIT_ALL);
    assert_refused("another run is already using", "set a different box_dir");
    assert_refused("another run is already using", "wait for it");
    assert_true(permits(post_request("/")));
    fixture_start(PERMIT_ALL);
}

TEST(it_must_be_a_real_directory_of_the_callers_with_mode_0700) {
    SCOPED(drop_str) char *real = xformat("%s/real", box.scratch);
    assert_int_equal(mkdir(real, 0700), 0);
    assert_int_equal(symlink(real, box.dir), 0);
    assert_refused("is not a real directory", "set box_dir");
    assert_int_equal(unlink(box.dir), 0);

    assert_int_equal(mkdir(box.dir, 0750), 0);
    assert_refused("has mode 0750", "chmod 700");
    assert_int_equal(chmod(box.dir, 0700), 0);
    if (geteuid() == 0) {
        assert_int_equal(chown(box.dir, 12345, (gid_t)-1), 0);
        assert_refused("belongs to another user", "set box_dir");
        assert_int_equal(chown(box.dir, 0, (gid_t)-1), 0);
    }
    fixture_start(NULL);
}

TEST(a_directory_of_other_things_is_left_alone) {
    assert_int_equal(mkdir(box.dir, 0700), 0);
    scratch_write(box.dir, "notes", "mine");
    assert_refused("is not empty and is not a box", "new or empty directory");
}

TEST(a_crash_while_making_the_box_is_recovered) {
    SCOPED(drop_fd) int dir = directory_make(AT_FDCWD, box.dir);
    SCOPED(drop_fd) int draft = directory_make(dir, "private.new");
    SCOPED(drop_fd) int journal = directory_make(draft, "journal");
    scratch_write(box.dir, "private.new/journal/0000000001.seg", "BOXW");
    scratch_write(box.dir, "private.new/journal/index.new", "");
    scratch_write(box.dir, "private.new/boxwood.new", "boxw");
    fixture_start(NULL);
    assert_true(policy_box_is_new(box.policy));
    fixture_start(NULL);
    assert_false(policy_box_is_new(box.policy));
}

TEST(a_missing_part_stops_the_run_and_never_starts_afresh) {
    static const char *const parts[] = { "private/boxwood", "private/journal",
                                         "private/journal/index",
                                         "private/journal/0000000001.seg" };
    SCOPED(drop_fd) int dir = made_box();
    for (size_t i = 0; i < COUNT(parts); i++) {
        assert_int_equal(renameat(dir, parts[i], dir, "../aside"), 0);
        assert_refused(strrchr(parts[i], '/') + 1, "restore the box directory from a backup");
        assert_int_equal(renameat(dir, "../aside", dir, parts[i]), 0);
    }
    fixture_start(NULL);
}

TEST(a_damaged_or_newer_record_stops_the_run) {
    static const char *const damaged[] = { "", "boxwood 1\n", "boxwood 1\nbox-0123\n",
                                           "boxwood 0\nbox-0123456789abcdef\n" };
    SCOPED(drop_fd) int dir = made_box();
    for (size_t i = 0; i < COUNT(damaged); i++) {
        scratch_write(box.dir, "private/boxwood", damaged[i]);
        assert_refused("private/boxwood is damaged", "move it aside");
    }
    scratch_write(box.dir, "private/boxwood", "boxwood 2\nanything");
    assert_refused("has format 2", "use a newer Boxwood");
    scratch_write(box.dir, "private/boxwood", "boxwood 1\nbox-0123456789abcdef\n");
    fixture_start(NULL);
    assert_string_equal(policy_box_id(box.policy), "box-0123456789abcdef");
}

TEST(a_damaged_history_stops_the_run) {
    SCOPED(drop_fd) int dir = made_box();
    SCOPED(drop_fd) int fd = openat(dir, "private/journal/0000000001.seg", O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "!", 1, 110), 1);
    assert_refused("is damaged: record 1, at byte 88 of 0000000001.seg", "move it aside");
}

TEST(an_entry_that_cannot_be_read_is_never_skipped) {
    SCOPED(drop_fd) int dir = made_box();
    SCOPED(drop_fd) int fd = directory_open(dir, "private/journal");
    SCOPED(drop_journal_reader) struct journal_reader *reader = journal_reader_new(fd, NULL);
    struct journal_record record;
    struct err e;
    while (journal_next(reader, &record, &e) == JOURNAL_RECORD)
        continue;
    struct journal *j = journal_resume(fd, journal_reader_position(reader), 4096, &e);
    assert_true(journal_append(j, INT64_MAX, SLICE("?"), &e));
    journal_close(j);
    assert_refused("record 5 is of an unknown form", "use a newer Boxwood");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_box_keeps_its_id),
        CASE(its_files_are_private_and_no_descriptor_is_inherited),
        CASE(only_the_default_directory_gets_its_parents_made),
        CASE(a_second_run_is_refused_until_the_first_ends),
        CASE(it_must_be_a_real_directory_of_the_callers_with_mode_0700),
        CASE(a_directory_of_other_things_is_left_alone),
        CASE(a_crash_while_making_the_box_is_recovered),
        CASE(a_missing_part_stops_the_run_and_never_starts_afresh),
        CASE(a_damaged_or_newer_record_stops_the_run),
        CASE(a_damaged_history_stops_the_run),
        CASE(an_entry_that_cannot_be_read_is_never_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

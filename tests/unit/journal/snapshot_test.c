#include "fixture.h"

#include "base/io.h"
#include "journal/snapshot.h"

#include <fcntl.h>

enum { PAGE = 24, PAGES = 3 };

static const struct snapshot_kind kind = { { 1, 2, 3 }, PAGE };

/* Each page repeats one letter of the context, and a blank cannot be copied. */
static bool copy_page(void *letters, size_t page, void *out) {
    memset(out, ((char *)letters)[page], PAGE);
    return ((char *)letters)[page] != ' ';
}

static bool save(const char *letters) {
    const struct snapshot_content content = {
        { 2, 100, 7, 50, { 9 } }, SLICE("head"), PAGES, copy_page, (void *)letters,
    };
    SCOPED(drop_fd) int draft = snapshot_draft(dir_fd, &kind, &content);
    if (draft >= 0)
        snapshot_commit(dir_fd, draft);
    return draft >= 0;
}

static bool open_as(struct snapshot *s, const struct snapshot_kind *as) {
    SCOPED(buf_free) struct buf head = { 0 };
    struct journal_position at;
    if (!snapshot_open(s, dir_fd, as, &at, &head))
        return false;
    assert_string_equal(buf_str(&head), "head");
    assert_true(at.segment == 2 && at.offset == 100 && at.sequence == 7 && at.time == 50);
    assert_int_equal(at.chain[0], 9);
    return true;
}

/* Fails the test if a page that passes its check is wrong. */
static bool pages_are(struct snapshot *s, const char *letters) {
    for (size_t page = 0; page < PAGES; page++) {
        char got[PAGE], want[PAGE];
        if (!snapshot_read_page(s, page, got))
            return false;
        memset(want, letters[page], PAGE);
        assert_memory_equal(got, want, PAGE);
    }
    return true;
}

static bool reads_as(const char *letters) {
    SCOPED(snapshot_close) struct snapshot s = SNAPSHOT_CLOSED;
    return open_as(&s, &kind) && pages_are(&s, letters);
}

static struct buf load(void) {
    struct buf bytes = { 0 };
    assert_true(read_file(dir_fd, SNAPSHOT_FILE, 4096, &bytes));
    return bytes;
}

static bool reads_after_storing(const struct buf *bytes, size_t len) {
    SCOPED(drop_fd) int fd = openat(dir_fd, SNAPSHOT_FILE, O_WRONLY | O_CLOEXEC);
    assert_true(write_all(fd, bytes->ptr, len) && ftruncate(fd, (off_t)len) == 0);
    return reads_as("abc");
}

TEST(a_snapshot_opens_only_under_its_own_key) {
    SCOPED(snapshot_close) struct snapshot s = SNAPSHOT_CLOSED;
    assert_false(reads_as("abc"));
    assert_true(save("abc") && reads_as("abc"));
    assert_false(open_as(&s, &(struct snapshot_kind){ { 1, 2, 4 }, PAGE }));
}

TEST(any_changed_byte_or_cut_is_noticed) {
    assert_true(save("abc"));
    SCOPED(buf_free) struct buf bytes = load();
    for (size_t i = 0; i < bytes.len; i++) {
        bytes.ptr[i] ^= 1;
        assert_false(reads_after_storing(&bytes, bytes.len));
        bytes.ptr[i] ^= 1;
        assert_false(reads_after_storing(&bytes, i));
    }
    assert_true(reads_after_storing(&bytes, bytes.len));
}

TEST(a_page_is_good_only_in_its_own_place) {
    enum { STRIDE = PAGE + TAG_BYTES };
    assert_true(save("abz"));
    SCOPED(buf_free) struct buf older = load();
    assert_true(save("abc"));
    SCOPED(buf_free) struct buf bytes = load();
    char *last = bytes.ptr + bytes.len - STRIDE;
    memcpy(last, last - STRIDE, STRIDE);
    assert_false(reads_after_storing(&bytes, bytes.len));
    memcpy(last, older.ptr + older.len - STRIDE, STRIDE);
    assert_false(reads_after_storing(&bytes, bytes.len));
}

TEST(an_open_snapshot_outlives_its_replacement) {
    SCOPED(snapshot_close) struct snapshot s = SNAPSHOT_CLOSED;
    assert_true(save("abc") && open_as(&s, &kind));
    assert_true(save("xyz") && reads_as("xyz"));
    assert_true(pages_are(&s, "abc"));
}

TEST(a_failed_draft_leaves_the_old_snapshot_and_nothing_else) {
    assert_true(save("abc"));
    assert_false(save("x z"));
    assert_true(reads_as("abc"));
    assert_int_equal(faccessat(dir_fd, SNAPSHOT_FILE ".new", F_OK, 0), -1);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_snapshot_opens_only_under_its_own_key),
        CASE(any_changed_byte_or_cut_is_noticed),
        CASE(a_page_is_good_only_in_its_own_place),
        CASE(an_open_snapshot_outlives_its_replacement),
        CASE(a_failed_draft_leaves_the_old_snapshot_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

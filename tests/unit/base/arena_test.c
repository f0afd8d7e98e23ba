#include "base/arena.h"
#include "unit.h"

#include <stdalign.h>

TEST(allocations_are_zeroed_and_aligned_also_after_a_reset) {
    static const char zeros[20000];
    SCOPED(arena_free) struct arena a = { 0 };
    for (int round = 0; round < 2; round++) {
        for (size_t size = 1; size < sizeof zeros; size *= 3) {
            char *bytes = arena_alloc(&a, size, 1);
            assert_int_equal((uintptr_t)bytes % alignof(max_align_t), 0);
            assert_memory_equal(bytes, zeros, size);
            memset(bytes, 0xff, size);
        }
        assert_int_equal(a.total, 29524);
        arena_reset(&a);
    }
}

TEST(a_pushed_element_is_zero_and_the_others_are_kept) {
    SCOPED(arena_free) struct arena a = { 0 };
    size_t *items = NULL, count = 0;
    for (size_t i = 0; i < 1000; i++) {
        size_t *item = ARENA_PUSH(&a, items, count);
        assert_int_equal(*item, 0);
        *item = i + 1;
    }
    for (size_t i = 0; i < 1000; i++)
        assert_int_equal(items[i], i + 1);
}

TEST(strings_are_terminated_copies) {
    SCOPED(arena_free) struct arena a = { 0 };
    assert_string_equal(arena_str(&a, (struct slice){ "abc", 2 }), "ab");
    assert_string_equal(arena_str(&a, (struct slice){ 0 }), "");
    assert_int_equal(strlen(arena_format(&a, "%500d", 1)), 500);
    errno = ENOENT;
    assert_string_equal(arena_format(&a, "%m"), strerror(ENOENT));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_are_zeroed_and_aligned_also_after_a_reset),
        cmocka_unit_test(a_pushed_element_is_zero_and_the_others_are_kept),
        cmocka_unit_test(strings_are_terminated_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

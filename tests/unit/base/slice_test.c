#include "base/slice.h"
#include "unit.h"

TEST(an_empty_slice_may_have_no_pointer) {
    struct slice none = { 0 }, out;
    assert_true(slice_eq(none, SLICE("")));
    assert_int_equal(slice_cmp(none, none), 0);
    assert_true(slice_starts(none, none) && slice_ends(none, none) && slice_skip(&none, none));
    assert_false(slice_has(none, '\0') || slice_cut(&none, ',', &out));
}

TEST(comparison_is_by_unsigned_bytes_then_length) {
    assert_true(slice_cmp(SLICE("a"), SLICE("ab")) < 0);
    assert_true(slice_cmp(SLICE("\xff"), SLICE("ab")) > 0);
    assert_false(slice_is(SLICE("a\0"), "a"));
    assert_true(slice_is_nocase(SLICE("HoSt"), "hOST"));
    assert_false(slice_is_nocase(SLICE("["), "{"));
    assert_true(slice_ends(SLICE("abc"), SLICE("bc")));
    assert_false(slice_ends(SLICE("c"), SLICE("bc")) || slice_starts(SLICE("a"), SLICE("ab")));
}

TEST(a_failed_step_consumes_nothing) {
    struct slice in = SLICE("key=a=b"), out;
    assert_false(slice_take(&in, 8, &out) || slice_skip(&in, SLICE("kex")) ||
                 slice_cut(&in, ';', &out));
    assert_true(slice_cut(&in, '=', &out) && slice_is(out, "key"));
    assert_true(slice_skip(&in, SLICE("a")) && slice_take(&in, 2, &out) && slice_is(out, "=b"));
    assert_int_equal(in.len, 0);
}

TEST(a_number_is_digits_within_its_bound) {
    static const char *const bad[] = { "", "+1", "-1", " 1", "1x", "18446744073709551616" };
    uint64_t n = 0;
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(slice_to_u64(slice_of(bad[i]), UINT64_MAX, &n));
    assert_false(slice_to_u64(SLICE("256"), 255, &n));
    assert_true(slice_to_u64(SLICE("18446744073709551615"), UINT64_MAX, &n) && n == UINT64_MAX);
    assert_true(hex_digit('9') == 9 && hex_digit('a') == 10 && hex_digit('F') == 15);
    assert_true(hex_digit('g') == -1 && hex_digit('\xff') == -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_slice_may_have_no_pointer),
        cmocka_unit_test(comparison_is_by_unsigned_bytes_then_length),
        cmocka_unit_test(a_failed_step_consumes_nothing),
        cmocka_unit_test(a_number_is_digits_within_its_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

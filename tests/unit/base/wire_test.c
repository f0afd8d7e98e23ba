#include "base/wire.h"
#include "unit.h"

TEST(values_survive_the_trip) {
    static const int64_t numbers[] = { 0, -1, 63, 64, -65, INT64_MAX, INT64_MIN };
    SCOPED(buf_free) struct buf out = { 0 };
    for (size_t i = 0; i < COUNT(numbers); i++) {
        wire_put_i64(&out, numbers[i]);
        wire_put_u64(&out, (uint64_t)numbers[i]);
    }
    wire_put_slice(&out, SLICE("a\0b"));
    wire_put_str(&out, "text");
    struct wire in = { .rest = buf_slice(&out) };
    for (size_t i = 0; i < COUNT(numbers); i++) {
        assert_int_equal(wire_i64(&in), numbers[i]);
        assert_int_equal(wire_u64(&in, UINT64_MAX), numbers[i]);
    }
    assert_true(slice_eq(wire_slice(&in, 3), SLICE("a\0b")));
    assert_false(wire_done(&in));
    assert_string_equal(wire_str(&in, 4), "text");
    assert_true(wire_done(&in));
}

TEST(the_encoding_on_disk_is_fixed) {
    SCOPED(buf_free) struct buf out = { 0 };
    wire_put_u64(&out, 300);
    wire_put_i64(&out, -2);
    wire_put_str(&out, "z");
    assert_true(slice_eq(buf_slice(&out), SLICE("\xac\x02\x03\x02z\0")));
}

TEST(a_bad_integer_spoils_every_later_read) {
    const struct slice cases[] = { SLICE(""), SLICE("\x80"),
                                   SLICE("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02\x01") };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct wire in = { .rest = cases[i] };
        assert_int_equal(wire_u64(&in, UINT64_MAX), 0);
        assert_int_equal(wire_u64(&in, UINT64_MAX), 0);
        assert_false(wire_done(&in));
    }
    struct wire in = { .rest = SLICE("\x05") };
    assert_int_equal(wire_u64(&in, 4), 0);
    assert_false(wire_done(&in));
}

TEST(a_string_is_whole_bounded_and_ends_at_its_only_nul) {
    const struct slice cases[] = { SLICE("\0"), SLICE("\2xy"), SLICE("\3x\0\0"), SLICE("\3x\0"),
                                   SLICE("\4xyz\0") };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct wire in = { .rest = cases[i] };
        assert_string_equal(wire_str(&in, 2), "");
        assert_false(wire_done(&in));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_survive_the_trip),
        cmocka_unit_test(the_encoding_on_disk_is_fixed),
        cmocka_unit_test(a_bad_integer_spoils_every_later_read),
        cmocka_unit_test(a_string_is_whole_bounded_and_ends_at_its_only_nul),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

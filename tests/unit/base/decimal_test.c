#include "unit.h"

#include "base/decimal.h"

TEST(every_long_is_spelt_in_full) {
    struct decimal room;
    assert_true(slice_is(decimal_of(&room, 0), "0"));
    assert_true(slice_is(decimal_of(&room, -10), "-10"));
    assert_true(slice_is(decimal_of(&room, INT64_MAX), "9223372036854775807"));
    assert_true(slice_is(decimal_of(&room, INT64_MIN), "-9223372036854775808"));
}

int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(every_long_is_spelt_in_full) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/path.h"
#include "unit.h"

TEST(containment_respects_components) {
    assert_true(path_within("/a", "/a") && path_within("/a/b", "/a") && path_within("/a", "/"));
    assert_false(path_within("/ab", "/a") || path_within("/a", "/a/b") || path_within("/", "/a"));
    assert_true(path_below("/a/b", "/a"));
    assert_false(path_below("/a", "/a") || path_below("/", "/"));
}

TEST(a_path_splits_at_its_last_slash) {
    static const char *const cases[][3] = { { "/a/b", "/a", "b" },
                                            { "/a", "/", "a" },
                                            { "/", "/", "" } };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(slice_is(path_parent(cases[i][0]), cases[i][1]));
        assert_string_equal(path_name(cases[i][0]), cases[i][2]);
    }
}

TEST(only_the_home_is_spelt_with_a_tilde) {
    static const char *const cases[][3] = {
        { "/h", "/h", "~" }, { "/h/a", "/h", "~/a" }, { "/hh", "/h", "/hh" }, { "/a", "/", "/a" }
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf out = { 0 };
        path_add_spelt(&out, cases[i][0], cases[i][1]);
        assert_string_equal(buf_str(&out), cases[i][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(containment_respects_components),
        cmocka_unit_test(a_path_splits_at_its_last_slash),
        cmocka_unit_test(only_the_home_is_spelt_with_a_tilde),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

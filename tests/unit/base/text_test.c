#include "base/text.h"
#include "unit.h"

TEST(code_points_at_each_boundary_survive_the_trip) {
    static const uint32_t points[] = { 0,      0x7f,   0x80,   0x7ff,   0x800,
                                       0xd7ff, 0xe000, 0xffff, 0x10000, 0x10ffff };
    SCOPED(buf_free) struct buf out = { 0 };
    for (size_t i = 0; i < COUNT(points); i++)
        utf8_add(&out, points[i]);
    assert_int_equal(out.len, 2 * 1 + 2 * 2 + 4 * 3 + 2 * 4);
    struct slice in = buf_slice(&out);
    uint32_t point;
    for (size_t i = 0; i < COUNT(points); i++)
        assert_true(utf8_next(&in, &point) && point == points[i]);
    assert_false(utf8_next(&in, &point));
}

TEST(ill_formed_utf8_ends_the_valid_prefix) {
    static const char *const cases[] = { "a\x80",         "a\xc0\x80",         "a\xe0\x9f\xbf",
                                         "a\xed\xa0\x80", "a\xf4\x90\x80\x80", "a\xe2\x82",
                                         "a\xc3(",        "a\xf8\x88\x80\x80" };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(utf8_valid_prefix(slice_of(cases[i])), 1);
}

TEST(inert_text_cannot_steer_a_terminal_or_pass_its_limit) {
    static const struct {
        const char *text, *shown;
        size_t limit;
    } cases[] = {
        { "a\n\x1b[2J\xff", "a\\n\\u{1b}[2J\\xff", 99 },
        { "\xc2\x9b\xe2\x80\x8f\xc3\xa9", "\\u{9b}\\u{200f}\xc3\xa9", 99 },
        { "abcdef", "abcdef", 6 },
        { "abcdefg", "abc...", 6 },
        { "ab\xc3\xa9xyz", "ab...", 6 },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf out = { 0 };
        text_add_inert(&out, slice_of(cases[i].text), cases[i].limit);
        assert_string_equal(buf_str(&out), cases[i].shown);
    }
}

TEST(the_nearest_close_word_is_suggested) {
    static const char *const words[] = { "read_file", "read", "write" };
    static const char *const cases[][2] = {
        { "raed", "read" }, { "readfile", "read_file" }, { "writes", "write" }, { "network", "" }
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct suggestion s = { .typed = slice_of(cases[i][0]) };
        for (size_t w = 0; w < COUNT(words); w++)
            suggestion_offer(&s, slice_of(words[w]));
        assert_true(slice_is(s.best, cases[i][1]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_points_at_each_boundary_survive_the_trip),
        cmocka_unit_test(ill_formed_utf8_ends_the_valid_prefix),
        cmocka_unit_test(inert_text_cannot_steer_a_terminal_or_pass_its_limit),
        cmocka_unit_test(the_nearest_close_word_is_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

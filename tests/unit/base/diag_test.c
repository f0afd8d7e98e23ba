#include "base/diag.h"
#include "unit.h"

static char *rendered(const struct diags *d) {
    struct buf out = { 0 };
    diags_render(d, "box: ", &out);
    return out.ptr;
}

TEST(complaints_come_in_order_of_place_and_once_each) {
    struct source source = { "f", SLICE("\xef\xbb\xbfone\r\n\t\xc3\xa9 two\r\n") };
    SCOPED(diags_free) struct diags d = { 0 };
    assert_false(diag_error(&d, (struct span){ &source, 12, 99 }, "late"));
    assert_false(diag_error(&d, (struct span){ &source, 12, 99 }, "late"));
    diag_warn(&d, (struct span){ &source, 3, 2 }, "early");
    diag_warn(&d, (struct span){ 0 }, "no\nplace");
    SCOPED(drop_str) char *text = rendered(&d);
    assert_string_equal(text, "box: warning: f:1:1: early\n"
                              "    1 | one\n"
                              "      | ^~\n"
                              "box: error: f:2:4: late\n"
                              "    2 |     \xc3\xa9 two\n"
                              "      |       ^~~\n"
                              "box: warning: no\\nplace\n");
    assert_true(d.errors == 1 && d.warnings == 2);
}

TEST(a_place_past_the_end_or_in_a_long_line_is_shown_briefly) {
    SCOPED(buf_free) struct buf line = { 0 };
    buf_printf(&line, "%5000s", "");
    struct source empty = { "e", { 0 } }, wide = { "w", buf_slice(&line) };
    SCOPED(diags_free) struct diags d = { 0 };
    diag_warn(&d, (struct span){ &empty, 7, 7 }, "x");
    diag_warn(&d, (struct span){ &wide, 2500, 2000 }, "x");
    assert_true(d.items[0].line == 1 && d.items[0].column == 1);
    assert_int_equal(d.items[1].column, 2501);
    assert_in_range(strlen(d.items[1].excerpt), 100, 400);
}

TEST(a_flood_of_warnings_does_not_hide_an_error) {
    SCOPED(diags_free) struct diags d = { 0 };
    for (int i = 0; i < DIAGS_MAX; i++)
        diag_warn(&d, (struct span){ 0 }, "%d", i);
    assert_false(diag_error(&d, (struct span){ 0 }, "fatal"));
    SCOPED(drop_str) char *text = rendered(&d);
    assert_contains(text, "box: error: fatal\nbox: 100 more not shown\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(complaints_come_in_order_of_place_and_once_each),
        cmocka_unit_test(a_place_past_the_end_or_in_a_long_line_is_shown_briefly),
        cmocka_unit_test(a_flood_of_warnings_does_not_hide_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

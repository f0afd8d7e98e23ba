#include "unit.h"

#include "base/json.h"

#include <jansson.h>

static void assert_written(struct slice text, const char *want) {
    SCOPED(buf_free) struct buf out = { 0 };
    json_add_string(&out, text);
    assert_string_equal(buf_str(&out), want);
}

TEST(plain_text_is_only_quoted) {
    assert_written((struct slice){ 0 }, "\"\"");
    assert_written(SLICE("caf\xc3\xa9 \xf0\x9f\x8c\xb3"), "\"caf\xc3\xa9 \xf0\x9f\x8c\xb3\"");
}

TEST(nothing_ends_the_string_or_steers_a_terminal) {
    assert_written(SLICE("\"\\\n\0\x1b\x7f"), "\"\\\"\\\\\\u000a\\u0000\\u001b\\u007f\"");
    assert_written(SLICE("\xc2\x9b\xe2\x80\x8f"), "\"\\u009b\\u200f\"");
    assert_written(SLICE("a\xff\xc3"), "\"a\\\\xff\\\\xc3\"");
}

TEST(any_two_bytes_give_valid_json) {
    for (unsigned n = 0; n <= 0xffff; n++) {
        SCOPED(buf_free) struct buf out = { 0 };
        json_add_string(&out, (struct slice){ (char[]){ (char)(n >> 8), (char)n }, 2 });
        json_t *read = json_loadb(out.ptr, out.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert_true(json_is_string(read));
        json_decref(read);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_text_is_only_quoted),
        cmocka_unit_test(nothing_ends_the_string_or_steers_a_terminal),
        cmocka_unit_test(any_two_bytes_give_valid_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "unit.h"

#include "policy/entry.h"
#include "policy/fields.h"

/* One value of each kind, as docs/history.md spells them. Counts and lengths are in octal. */
#define SAMPLE \
    SLICE("r\5\4kinds\10response\6actions\7fs:read\7requesti\330\4" \
          "\5inputr\3\1bb\1\1ll\2i\1s\0\1ee\1T\2id\7unknownb\0")

static bool decodes(struct slice bytes) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct dw_value entry;
    return entry_decode(&a, bytes, &entry);
}

TEST(format_1_is_read_and_written_byte_for_byte) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf again = { 0 };
    struct dw_value entry;
    struct entry read;
    assert_true(entry_decode(&a, SAMPLE, &entry));
    assert_true(entry_read(&a, SAMPLE, &read) && entry_is_event(&read));
    struct event event = read.event;
    assert_true(slice_is(event.kind, "response") && slice_is(event.action, "fs:read"));
    assert_int_equal(event.request, 300);
    assert_int_equal(event.output.kind, DW_NULL);

    const struct dw_value items[] = { value_long(-1), value_string(SLICE("")) };
    struct fields input = { .arena = &a };
    fields_add(&input, "b", value_bool(true));
    fields_add(&input, "l", value_set(items, COUNT(items)));
    fields_add(&input, "e", value_entity((struct dw_uid){ SLICE("T"), SLICE("id") }));
    struct dw_value want = fields_record(&input);
    assert_true(dw_value_same(&event.input, &want));

    entry_encode(&again, &entry);
    assert_true(slice_eq(buf_slice(&again), SAMPLE));
}

TEST(malformed_bytes_are_refused) {
    for (size_t len = 0; len < SAMPLE.len; len++)
        assert_false(decodes((struct slice){ SAMPLE.ptr, len }));
    assert_true(decodes(SLICE("r\0")));
    assert_false(decodes(SLICE("r\0r")));
    assert_false(decodes(SLICE("l\0")));
    assert_false(decodes(SLICE("r\1\1ab\2")));
    assert_false(decodes(SLICE("r\1\1a?\0")));
    assert_false(decodes(SLICE("r\377\377\377\377\377\377\177")));
}

TEST(nesting_is_bounded) {
    for (int depth = ENTRY_DEPTH_MAX; depth <= ENTRY_DEPTH_MAX + 1; depth++) {
        SCOPED(buf_free) struct buf bytes = { 0 };
        for (int i = 0; i < depth; i++)
            buf_add(&bytes, SLICE("r\1\1a"));
        buf_add(&bytes, SLICE("r\0"));
        assert_int_equal(decodes(buf_slice(&bytes)), depth == ENTRY_DEPTH_MAX);
    }
}

TEST(an_open_permit_must_hold_what_its_outcome_needs) {
    static const struct {
        struct slice bytes;
        bool is_read;
    } cases[] = {
        { SLICE_INIT("r\3\4kinds\4open\7requesti\2\5inputr\0"), true },
        { SLICE_INIT("r\3\4kinds\4open\7requesti\0\5inputr\0"), false },
        { SLICE_INIT("r\3\4kinds\4open\7requesti\1\5inputr\0"), false }, /* That is -1. */
        { SLICE_INIT("r\2\4kinds\4open\7requesti\2"), false },
        { SLICE_INIT("r\4\4kinds\4open\7requesti\2\5inputr\0\11tool_types\1t"), false },
    };
    SCOPED(arena_free) struct arena a = { 0 };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(decodes(cases[i].bytes));
        assert_int_equal(entry_read(&a, cases[i].bytes, &(struct entry){ 0 }), cases[i].is_read);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_1_is_read_and_written_byte_for_byte),
        cmocka_unit_test(malformed_bytes_are_refused),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(an_open_permit_must_hold_what_its_outcome_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

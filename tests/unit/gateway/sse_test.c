#include "gateway/http/sse.h"
#include "unit.h"

TEST(events_are_the_same_however_lines_end_and_bytes_arrive) {
    struct slice stream = SLICE("\xef\xbb\xbf"
                                "data: a\r\nid: 1\rdata:  b\ndata\n\n"
                                ": alive\r\n\r\n"
                                "event: other\ndata:c\r\r"
                                "data: unfinished\n");
    for (size_t step = 1; step <= stream.len; step++) {
        SCOPED(buf_free) struct buf out = { 0 };
        SCOPED(sse_next) struct sse s = { 0 };
        for (struct slice rest = stream, in;
             rest.len && slice_take(&rest, step < rest.len ? step : rest.len, &in);) {
            for (; sse_read(&s, &in); sse_next(&s)) {
                buf_add_str(&out, s.is_foreign ? "<foreign>" : s.has_id ? "<id>" : "");
                sse_write(&s, buf_slice(&s.data), &out);
            }
        }
        assert_string_equal(buf_str(&out), "<id>id: 1\ndata: a\ndata:  b\ndata: \n\n: alive\n\n"
                                           "<foreign>event: other\ndata: c\n\n");
    }
}

TEST(the_last_type_counts_even_if_it_has_no_colon) {
    static const struct {
        const char *stream;
        bool is_foreign;
    } cases[] = {
        { "event: other\nevent\ndata: a\n\n", false },
        { "event: other\nevent:\ndata: a\n\n", false },
        { "event: other\nevents\ndata: a\n\n", true },
        { "event\nevent: other\ndata: a\n\n", true },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(sse_next) struct sse s = { 0 };
        struct slice in = slice_of(cases[i].stream);
        assert_true(sse_read(&s, &in));
        assert_int_equal(s.is_foreign, cases[i].is_foreign);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_are_the_same_however_lines_end_and_bytes_arrive),
        cmocka_unit_test(the_last_type_counts_even_if_it_has_no_colon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

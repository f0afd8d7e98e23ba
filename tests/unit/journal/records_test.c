#include "unit.h"

#include "journal/records.h"

#include <jansson.h>

static struct records r;
static json_t *lines;

static int set_up(void **state) {
    static const struct record_attribute resource[] = { { "service.name", "test" } };
    (void)state;
    records_init(&r, resource, COUNT(resource));
    lines = json_array();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    records_free(&r);
    json_decref(lines);
    return 0;
}

static void begin(void) {
    static const struct record_kind kind = { "scope", "event", "deny", RECORD_WARN };
    records_begin(&r, &kind, 1700000000123456789);
}

/* Jansson refuses what is not UTF-8. */
static void end(void) {
    records_end(&r, NULL);
    assert_ptr_equal(strchr(r.line.ptr, '\n'), r.line.ptr + r.line.len - 1);
    assert_int_equal(r.span.len, 0);
    json_t *parsed = json_loadb(r.line.ptr, r.line.len, JSON_ALLOW_NUL, NULL);
    assert_non_null(parsed);
    json_array_append_new(lines, parsed);
}

static void write_string(struct slice value) {
    begin();
    records_string(&r, "value", value);
    end();
}

static struct slice string_in(size_t line) {
    struct slice value;
    assert_int_equal(json_unpack(json_array_get(lines, line), "{s:[{s:[{s:[{s:[{s:{s:s%}}]}]}]}]}",
                                 "resourceLogs", "scopeLogs", "logRecords", "attributes", "value",
                                 "stringValue", &value.ptr, &value.len),
                     0);
    return value;
}

TEST(a_line_is_an_otlp_export_request) {
    const struct slice words[] = { SLICE("a"), SLICE("") };
    begin();
    records_integer(&r, "n", INT64_MIN);
    records_strings(&r, "none", NULL, 0);
    records_strings(&r, "two", words, COUNT(words));
    end();

    json_t *want =
        json_pack("[{s:[{s:{s:[{s:s,s:{s:s}}]},s:[{s:{s:s},s:[{s:s,s:i,s:s,s:s,s:[{s:s,s:{s:s}},"
                  "{s:s,s:{s:{s:[]}}},{s:s,s:{s:{s:[{s:s},{s:s}]}}}]}]}]}]}]",
                  "resourceLogs", "resource", "attributes", "key", "service.name", "value",
                  "stringValue", "test", "scopeLogs", "scope", "name", "scope", "logRecords",
                  "timeUnixNano", "1700000000123456789", "severityNumber", 13, "severityText",
                  "deny", "eventName", "event", "attributes", "key", "n", "value", "intValue",
                  "-9223372036854775808", "key", "none", "value", "arrayValue", "values", "key",
                  "two", "value", "arrayValue", "values", "stringValue", "a", "stringValue", "");
    assert_true(json_equal(lines, want));
    json_decref(want);
}

TEST(every_byte_gives_valid_json) {
    for (unsigned c = 0; c < 256; c++)
        write_string((struct slice){ &(char){ (char)c }, 1 });
    write_string(SLICE("é\xe2\x80\xa8😀\xed\xa0\x80\xc3"));

    for (unsigned c = 0; c < 256; c++) {
        SCOPED(buf_free) struct buf want = { 0 };
        buf_printf(&want, c < 128 ? "%c" : "\\x%02x", c);
        assert_true(slice_eq(string_in(c), buf_slice(&want)));
    }
    assert_true(slice_is(string_in(256), "é\xe2\x80\xa8😀\\xed\\xa0\\x80\\xc3"));
}

TEST(a_long_value_is_cut_between_characters) {
    SCOPED(buf_free) struct buf text = { 0 };
    buf_printf(&text, "%*sé", RECORDS_VALUE_MAX - 2, "");
    write_string(buf_slice(&text));
    buf_truncate(&text, 0);
    buf_printf(&text, "%*sé", RECORDS_VALUE_MAX - 1, "");
    write_string(buf_slice(&text));

    assert_true(slice_ends(string_in(0), SLICE(" é")));
    assert_true(slice_ends(string_in(1), SLICE(" … (truncated)")));
}

TEST(the_span_of_an_error_says_so) {
    static const struct record_kind kind = { "scope", "event", "deny", RECORD_ERROR };
    const struct record_span span = { SLICE("a"), SLICE("01"), SLICE("02"), SLICE("k=\""), true };
    const char *trace_state;
    int code;
    records_begin(&r, &kind, 1);
    records_end(&r, &span);
    json_array_append_new(lines, json_loads(buf_str(&r.span), JSON_REJECT_DUPLICATES, NULL));
    assert_int_equal(json_unpack(lines, "[{s:[{s:[{s:[{s:s,s:{s:i}}]}]}]}]", "resourceSpans",
                                 "scopeSpans", "spans", "traceState", &trace_state, "status",
                                 "code", &code),
                     0);
    assert_string_equal(trace_state, "k=\"");
    assert_int_equal(code, 2);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_line_is_an_otlp_export_request),
        CASE(every_byte_gives_valid_json),
        CASE(a_long_value_is_cut_between_characters),
        CASE(the_span_of_an_error_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

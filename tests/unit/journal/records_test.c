#include "fixture.h"

#include "base/io.h"
#include "base/mem.h"
#include "journal/records.h"

#include <fcntl.h>
#include <jansson.h>
#include <sys/stat.h>

static struct err e;

static struct records *open_records(uint64_t rotate_bytes) {
    static const struct record_attribute resource[] = { { "service.name", "test" } };
    struct records *r = records_open(dir_fd, resource, COUNT(resource), rotate_bytes, &e);
    assert_non_null(r);
    return r;
}

static void begin(struct records *r) {
    static const struct record_kind kind = { "scope", "event", "deny", RECORD_WARN };
    records_begin(r, &kind, 1700000000123456789);
}

static void write_string(struct records *r, struct slice value) {
    begin(r);
    records_string(r, "value", value);
    assert_true(records_end(r, &e));
}

static void finish(struct records *r) {
    assert_true(records_flush(r, &e));
    records_close(r);
}

/* Jansson refuses what is not UTF-8. */
static json_t *load_lines(const char *name) {
    SCOPED(buf_free) struct buf text = { 0 };
    assert_true(read_file(dir_fd, name, SIZE_MAX / 8, &text));
    json_t *lines = json_array();
    struct slice rest = buf_slice(&text), line;
    while (slice_cut(&rest, '\n', &line)) {
        json_t *parsed = json_loadb(line.ptr, line.len, JSON_ALLOW_NUL, NULL);
        assert_non_null(parsed);
        json_array_append_new(lines, parsed);
    }
    assert_int_equal(rest.len, 0);
    return lines;
}

static struct slice string_in(json_t *lines, size_t line) {
    struct slice value;
    assert_int_equal(json_unpack(json_array_get(lines, line), "{s:[{s:[{s:[{s:[{s:{s:s%}}]}]}]}]}",
                                 "resourceLogs", "scopeLogs", "logRecords", "attributes", "value",
                                 "stringValue", &value.ptr, &value.len),
                     0);
    return value;
}

TEST(a_line_is_an_otlp_export_request) {
    const struct slice words[] = { SLICE("a"), SLICE("") };
    struct records *r = open_records(RECORDS_ROTATE_BYTES);
    begin(r);
    records_integer(r, "n", INT64_MIN);
    records_strings(r, "none", NULL, 0);
    records_strings(r, "two", words, COUNT(words));
    assert_true(records_end(r, &e));
    finish(r);

    json_t *lines = load_lines(RECORDS_FILE);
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
    json_decref(lines);
    json_decref(want);
}

TEST(every_byte_gives_valid_json) {
    struct records *r = open_records(RECORDS_ROTATE_BYTES);
    for (unsigned c = 0; c < 256; c++)
        write_string(r, (struct slice){ &(char){ (char)c }, 1 });
    write_string(r, SLICE("é\xe2\x80\xa8😀\xed\xa0\x80\xc3"));
    finish(r);

    json_t *lines = load_lines(RECORDS_FILE);
    for (unsigned c = 0; c < 256; c++) {
        SCOPED(buf_free) struct buf want = { 0 };
        buf_printf(&want, c < 128 ? "%c" : "\\x%02x", c);
        assert_true(slice_eq(string_in(lines, c), buf_slice(&want)));
    }
    assert_true(slice_is(string_in(lines, 256), "é\xe2\x80\xa8😀\\xed\\xa0\\x80\\xc3"));
    json_decref(lines);
}

TEST(a_long_value_is_cut_between_characters) {
    SCOPED(buf_free) struct buf text = { 0 };
    struct records *r = open_records(RECORDS_ROTATE_BYTES);
    buf_printf(&text, "%*sé", RECORDS_VALUE_MAX - 2, "");
    write_string(r, buf_slice(&text));
    buf_truncate(&text, 0);
    buf_printf(&text, "%*sé", RECORDS_VALUE_MAX - 1, "");
    write_string(r, buf_slice(&text));
    finish(r);

    json_t *lines = load_lines(RECORDS_FILE);
    assert_true(slice_ends(string_in(lines, 0), SLICE(" é")));
    assert_true(slice_ends(string_in(lines, 1), SLICE(" … (truncated)")));
    json_decref(lines);
}

TEST(a_torn_line_does_not_spoil_the_next_run) {
    static const int torn_lengths[] = { 1, 4095, 4096, 9000 };
    for (size_t i = 0; i < COUNT(torn_lengths); i++) {
        SCOPED(drop_fd)
        int fd = openat(dir_fd, RECORDS_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        assert_int_equal(dprintf(fd, "%*s", torn_lengths[i], "{"), torn_lengths[i]);
        struct records *r = open_records(RECORDS_ROTATE_BYTES);
        write_string(r, SLICE("whole"));
        finish(r);
        json_t *lines = load_lines(RECORDS_FILE);
        assert_int_equal(json_array_size(lines), i + 1);
        json_decref(lines);
    }
}

TEST(rotation_keeps_every_record_of_the_newest_files_in_order) {
    enum { PER_FILE = 2, TOTAL = PER_FILE * (RECORDS_KEPT_FILES + 3) };
    struct records *r = open_records(800);
    for (int n = 0; n < TOTAL; n++) {
        SCOPED(drop_str) char *number = xformat("%d", n);
        write_string(r, slice_of(number));
        assert_true(records_flush(r, &e));
    }
    finish(r);

    for (int age = 0, n = TOTAL; age <= RECORDS_KEPT_FILES; age++) {
        SCOPED(drop_str) char *rotated = xformat(RECORDS_FILE ".%d", age);
        json_t *lines = load_lines(age ? rotated : RECORDS_FILE);
        assert_int_equal(json_array_size(lines), PER_FILE);
        for (size_t line = PER_FILE; line-- > 0;) {
            SCOPED(drop_str) char *number = xformat("%d", --n);
            assert_true(slice_is(string_in(lines, line), number));
        }
        json_decref(lines);
    }
    assert_int_equal(faccessat(dir_fd, RECORDS_FILE ".16", F_OK, 0), -1);
}

TEST(a_failed_write_is_reported_from_then_on) {
    struct records *r = open_records(1);
    write_string(r, SLICE("first"));
    assert_true(records_flush(r, &e));
    scratch_write(dir, RECORDS_FILE ".14", "");
    assert_int_equal(mkdirat(dir_fd, RECORDS_FILE ".15", 0700), 0);
    write_string(r, SLICE("second"));
    assert_false(records_flush(r, &e));
    begin(r);
    assert_false(records_end(r, &e));
    assert_contains(e.msg, "rotate records.jsonl.14: Is a directory");
    records_close(r);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_line_is_an_otlp_export_request),
        CASE(every_byte_gives_valid_json),
        CASE(a_long_value_is_cut_between_characters),
        CASE(a_torn_line_does_not_spoil_the_next_run),
        CASE(rotation_keeps_every_record_of_the_newest_files_in_order),
        CASE(a_failed_write_is_reported_from_then_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

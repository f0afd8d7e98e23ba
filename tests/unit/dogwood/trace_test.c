#include "unit.h"

#include "dogwood/trace/trace.h"

#include <inttypes.h>

#define HEAD "@1 Action::\"go\"::request"

static void show(struct buf *out, const struct dw_value *v) {
    switch (v->kind) {
    case DW_NULL:
        buf_add_str(out, "null");
        break;
    case DW_BOOL:
        buf_add_str(out, v->truth ? "yes" : "no");
        break;
    case DW_STRING:
    case DW_RAW_DECIMAL:
        buf_add_str(out, v->kind == DW_STRING ? "<" : "raw<");
        buf_add(out, v->string);
        buf_add_char(out, '>');
        break;
    case DW_ENTITY:
        buf_printf(out, "%.*s<%.*s>", DW_UID_ARG(v->entity));
        break;
    case DW_SET:
    case DW_RECORD:
        buf_add_char(out, '(');
        for (size_t i = 0; i < (v->kind == DW_SET ? v->set.count : v->record.count); i++) {
            buf_add_str(out, i ? " " : "");
            if (v->kind == DW_RECORD)
                buf_printf(out, "%.*s=", SLICE_ARG(v->record.fields[i].name));
            show(out, v->kind == DW_SET ? &v->set.items[i] : &v->record.fields[i].value);
        }
        buf_add_char(out, ')');
        break;
    default:
        buf_printf(out, "%s%" PRId64, v->kind == DW_LONG ? "" : "decimal ", v->number);
    }
}

static void assert_shown(const struct dw_value *v, const char *want) {
    SCOPED(buf_free) struct buf shown = { 0 };
    show(&shown, v);
    assert_string_equal(buf_str(&shown), want);
}

/* Reads from an allocation of the exact size, so that reading past the end is caught. */
static bool check(struct slice text, struct diags *d, bool *ordered) {
    SCOPED(drop_str) char *exact = xreallocarray(NULL, text.len ? text.len : 1, 1);
    struct source source = { "t.log", { memcpy(exact, text.ptr, text.len), text.len } };
    bool sound = dw_trace_check(&source, ordered, d);
    assert_int_equal(d->errors, !sound);
    return sound;
}

static void assert_refused(struct slice text, const char *says) {
    SCOPED(diags_free) struct diags d = { 0 };
    SCOPED(buf_free) struct buf said = { 0 };
    bool ordered;
    assert_false(check(text, &d, &ordered));
    diags_render(&d, "", &said);
    assert_contains(buf_str(&said), says);
}

static bool is_ordered(struct slice text) {
    SCOPED(diags_free) struct diags d = { 0 };
    bool ordered;
    if (!check(text, &d, &ordered))
        fail_msg("%s", d.items[0].message);
    return ordered;
}

static const char whole_line[] =
    "@-7 scope(principal: A::U::\"a)\", resource: R::\"r\", other: 1) "
    "entities(A::U::\"a)\": {n: 1} in [G::\"g\", G::\"h\"], G::\"g\": {}) "
    "request_context(input: {n: [2, \"\\u{e9}\"]}) A::Action::\"x:(y\"::response(n: f(3))";

TEST(every_part_of_a_line_reaches_the_event) {
    struct source source = { "t.log", slice_of(whole_line) };
    SCOPED(dw_trace_close) struct dw_trace t = dw_trace_open(&source);
    struct diags d = { 0 };
    struct dw_event e;
    assert_true(dw_trace_next(&t, &e, &d));
    assert_int_equal(e.time, -7);
    assert_shown(&e.principal, "A::U<a)>");
    assert_shown(&e.resource, "R<r>");
    assert_int_equal(e.entity_count, 2);
    assert_shown(&e.entities[0].attributes, "(n=1)");
    assert_int_equal(e.entities[0].parent_count, 2);
    assert_true(slice_is(e.entities[0].parents[1].id, "h"));
    assert_shown(&e.context, "(input=(n=(2 <\xc3\xa9>)))");
    assert_true(slice_is(e.action.type, "A::Action") && slice_is(e.action.id, "x:(y"));
    assert_true(slice_is(e.kind, "response"));
    assert_shown(&e.logged, "(n=<f(3)>)");
    assert_false(dw_trace_next(&t, &e, &d) || t.failed);
}

TEST(values_are_read_as_language_one_reads_them) {
    static const struct {
        const char *written, *want;
    } cases[] = {
        { "[null, true, false, truer]", "(null yes no <truer>)" },
        { "[9223372036854775807, -9223372036854775808, 9223372036854775808]",
          "(9223372036854775807 -9223372036854775808 <9223372036854775808>)" },
        { "[2.50, -0.5, 1.23456, 10.0.0.1, .]",
          "(decimal 25000 decimal -5000 raw<1.23456> <10.0.0.1> <.>)" },
        { "[datetime(\"2026-01-01\"), f(\")\", [1, 2]), two words ]",
          "(<datetime(\"2026-01-01\")> <f(\")\", [1, 2])> <two words>)" },
        { "\"a\\\"\\\\\\t\\x41\\u{1_f333}\\\"\"", "<a\"\\\tA\xf0\x9f\x8c\xb3\">" },
        { "\"\\q\\n\\x4\\u{110000}\\*\\\xc3\xa9\"", "<\\q\n\\x4\\u{110000}\\*\\\xc3\xa9>" },
        { "[, 1,, 2, ]", "(1 2)" },
        { "{a: {}, \"b c\": [], in: A::B::\"\"}", "(a=() b c=() in=A::B<>)" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(drop_str) char *line = xformat(HEAD "(v: %s)", cases[i].written);
        struct source source = { "t.log", slice_of(line) };
        SCOPED(dw_trace_close) struct dw_trace t = dw_trace_open(&source);
        struct diags d = { 0 };
        struct dw_event e;
        assert_true(dw_trace_next(&t, &e, &d));
        assert_shown(dw_value_member(&e.logged, SLICE("v")), cases[i].want);
    }
}

TEST(a_bad_line_is_refused_at_its_place) {
    static const struct {
        const char *line, *place, *says;
    } cases[] = {
        { "// note", "3:1", "no comments" },
        { "@1.5 Action::\"go\"::request()", "3:2", "whole number" },
        { "@9223372036854775808 Action::\"go\"::request()", "3:2", "64 bits" },
        { "@1 Action::go::request()", "3:4", "expected an action" },
        { "@1 request_context() scope() Action::\"go\"::request()", "3:22", "in that order" },
        { "@1 Action::\"go\"()", "3:16", "the kind of event" },
        { HEAD, "3:25", "the line ends" },
        { HEAD "(a: 1, a: 2)", "3:32", "`a` is given twice" },
        { HEAD "(a.b: 1)", "3:27", "nest with braces" },
        { HEAD "(a: )", "3:29", "expected a value" },
        { HEAD "(a: \"x\" b: 1)", "3:33", "expected `,` or `)`" },
        { HEAD "(a: [1)", "3:31", "expected `,` or `]`" },
        { HEAD "(a: \"x)", "3:29", "does not end" },
        { HEAD "() x", "3:28", "the end of the line" },
        { HEAD "()\r" HEAD "()", "3:27", "a lone CR" },
        { HEAD "(a: \xe9)", "3:29", "not UTF-8" },
        { "@1 entities(U::\"a\": {}, U::\"a\": {}) Action::\"go\"::request()", "3:25", "twice" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(drop_str) char *text = xformat(HEAD "()\r\n\r\n%s\r\n" HEAD "()", cases[i].line);
        assert_refused(slice_of(text), cases[i].place);
        assert_refused(slice_of(text), cases[i].says);
    }
}

TEST(a_line_cut_short_anywhere_is_refused) {
    for (size_t n = 1; n < sizeof whole_line - 1; n++)
        assert_refused((struct slice){ whole_line, n }, "line 1");
}

TEST(only_time_that_runs_backwards_is_unordered) {
    assert_true(is_ordered(SLICE("")));
    assert_true(is_ordered(SLICE("\xef\xbb\xbf" HEAD "()\r\n \t\r\n\t" HEAD "() ")));
    assert_false(is_ordered(SLICE(HEAD "()\n@0 Action::\"go\"::request()\n" HEAD "()\n")));
}

TEST(each_limit_is_exact_and_named) {
    static const struct {
        const char *start, *before, *after, *end;
        size_t most;
        const char *says;
    } cases[] = {
        { HEAD "(v: ", "[", "]", ")", DW_TRACE_MAX_DEPTH, "limit of 128 levels" },
        { HEAD "(v: [", "1,", "", "])", DW_TRACE_MAX_VALUES - 1, "limit of 10000 values" },
        { HEAD "(v: ", "x", "", ")", DW_TRACE_MAX_LINE_BYTES - (sizeof HEAD + 4),
          "limit of 1048576 bytes" },
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t n = cases[i].most; n <= cases[i].most + 1; n++) {
            SCOPED(buf_free) struct buf line = { 0 };
            buf_add_str(&line, cases[i].start);
            for (size_t k = 0; k < 2 * n; k++)
                buf_add_str(&line, k < n ? cases[i].before : cases[i].after);
            buf_add_str(&line, cases[i].end);
            if (n == cases[i].most)
                assert_true(is_ordered(buf_slice(&line)));
            else
                assert_refused(buf_slice(&line), cases[i].says);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_part_of_a_line_reaches_the_event),
        cmocka_unit_test(values_are_read_as_language_one_reads_them),
        cmocka_unit_test(a_bad_line_is_refused_at_its_place),
        cmocka_unit_test(a_line_cut_short_anywhere_is_refused),
        cmocka_unit_test(only_time_that_runs_backwards_is_unordered),
        cmocka_unit_test(each_limit_is_exact_and_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

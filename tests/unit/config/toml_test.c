#include "config/toml/toml.h"
#include "unit.h"

#include <inttypes.h>

static void show(struct buf *out, const struct toml_value *v) {
    static const char *const tags[] = { [TOML_STRING] = "",
                                        [TOML_DATETIME] = "instant ",
                                        [TOML_DATETIME_LOCAL] = "local ",
                                        [TOML_DATE_LOCAL] = "date ",
                                        [TOML_TIME_LOCAL] = "time " };
    if (v->type == TOML_TABLE) {
        buf_add_char(out, '{');
        for (const struct toml_entry *e = toml_entries(v); e; e = e->next) {
            buf_printf(out, "%s%s=", e == v->first ? "" : " ", e->key.ptr);
            show(out, e->value);
        }
        buf_add_char(out, '}');
    } else if (v->type == TOML_ARRAY) {
        buf_add_char(out, '[');
        for (size_t i = 0; i < v->count; i++) {
            buf_add_str(out, i ? " " : "");
            show(out, v->items[i]);
        }
        buf_add_char(out, ']');
    } else if (v->type == TOML_INTEGER) {
        buf_printf(out, "%" PRId64, v->integer);
    } else if (v->type == TOML_FLOAT) {
        buf_printf(out, "%.2f", v->real);
    } else if (v->type == TOML_BOOL) {
        buf_add_str(out, v->boolean ? "true" : "false");
    } else {
        buf_printf(out, "<%s%s>", tags[v->type], v->text.ptr);
    }
}

/* The document on one line, or "OFFSET: MESSAGE". The text is parsed from a copy with nothing
 * after it, so that ASan sees any read past its end. */
static char *outcome(struct slice text) {
    SCOPED(arena_free) struct arena a = { 0 };
    char *copy = memcpy(arena_alloc(&a, text.len, 1), text.ptr, text.len);
    struct source source = { "t.toml", { copy, text.len } };
    struct toml_error error;
    struct buf out = { 0 };
    const struct toml_value *root = toml_parse(&a, &source, &error);
    if (root)
        show(&out, root);
    else
        buf_printf(&out, "%u: %s", error.at.start, error.why.msg);
    return out.ptr;
}

static void assert_outcome(const char *text, const char *start) {
    SCOPED(drop_str) char *got = outcome(slice_of(text));
    if (!slice_starts(slice_of(got), slice_of(start)))
        fail_msg("from %.200s\nexpected %s\nbut got %.200s", text, start, got);
}

static const char *const documents[][2] = {
    { "", "{}" },
    { "a = 1 # note\n'b.c' . \"\" = true", "{a=1 b.c={=true}}" },
    { "a = [+1_0, -0, 0xfF, 0o17, 0b11, -9223372036854775808]",
      "{a=[10 0 255 15 3 -9223372036854775808]}" },
    { "a = [1.5, -2e+0_1, 0.0, -inf, nan]", "{a=[1.50 -20.00 0.00 -inf nan]}" },
    { "a = \"\\t\\\"\\\\\\u00e9\\U0001F600\"", "{a=<\t\"\\\xc3\xa9\xf0\x9f\x98\x80>}" },
    { "a = 'c:\\n'\nb = '''\nx''y'''''", "{a=<c:\\n> b=<x''y''>}" },
    { "a = \"\"\"x\\  \n\n  y\n\"\"\"\"", "{a=<xy\n\">}" },
    { "\xef\xbb\xbf"
      "a = '''\r\nx\r\ny''' # z\r\nb = [\r\n1,\r\n]\r\n",
      "{a=<x\ny> b=[1]}" },
    { "a = [2024-02-29 01:02:03.45z, 2024-02-29t01:02:03-08:00]",
      "{a=[<instant 2024-02-29T01:02:03.45Z> <instant 2024-02-29T01:02:03-08:00>]}" },
    { "a = [2024-01-01T00:00:00, 2024-01-01 , 23:59:60]",
      "{a=[<local 2024-01-01T00:00:00> <date 2024-01-01> <time 23:59:60>]}" },
    { "a = [ # x\n {b.c = 1, d = {}}, [],\n]", "{a=[{b={c=1} d={}} []]}" },
    { "[a.b]\n[a]\nc.d = 1\n[a.c.e]", "{a={b={} c={d=1 e={}}}}" },
    { "[[a]]\nx = 1\n[[a]]\n[a.b]\n[[a.c]]", "{a=[{x=1} {b={} c=[{}]}]}" },
};

TEST(every_kind_of_value_is_read) {
    for (size_t i = 0; i < COUNT(documents); i++)
        assert_outcome(documents[i][0], documents[i][1]);
}

TEST(a_document_cut_anywhere_parses_or_fails_within_its_text) {
    for (size_t i = 0; i < COUNT(documents); i++)
        for (size_t len = 0; documents[i][0][len]; len++) {
            SCOPED(drop_str) char *got = outcome((struct slice){ documents[i][0], len });
            assert_true(got[0] == '{' || strtoul(got, NULL, 10) <= len);
        }
}

TEST(a_fault_is_reported_at_its_place) {
    static const char *const cases[][2] = {
        { "a", "1: expected `=`" },
        { "= 1", "0: expected a key" },
        { "a =\n1", "3: expected a value" },
        { "a = bash", "4: expected a value" },
        { "a = 01", "4: expected a value" },
        { "a = 1__0", "4: expected a value" },
        { "a = 1.", "4: expected a value" },
        { "a = -0x1", "4: expected a value" },
        { "a = 9223372036854775808", "4: this number does not fit" },
        { "a = 1e999", "4: this number does not fit" },
        { "a = 2100-02-29", "4: expected a real date" },
        { "a = 12:00", "4: expected a real date" },
        { "a = 'x\n'", "4: this string is not closed" },
        { "a = \"\\e\"", "5: unknown escape" },
        { "a = \"\\u12\"", "5: expected 4 hex" },
        { "a = \"\\ud800\"", "5: this escape names no character" },
        { "a = 1 b = 2", "6: expected the end of the line" },
        { "a = [1\n2]", "6: expected `,` or `]`" },
        { "a = [1,", "4: this array is not closed" },
        { "a = {b = 1,}", "11: expected a key; remove the `,`" },
        { "a = {\n}", "5: an inline table must end on the line" },
        { "[a", "2: expected `]`" },
        { "[[a] ]", "3: expected `]]`" },
        { "# \xff", "2: expected UTF-8" },
        { "a = 1\b", "5: a control character" },
        { "a = 1\r", "5: this line ends in CR alone" },
        { "a =\u00a0'x'", "3: this is a no-break space" },
        { "a\u00a0= 1", "1: this is a no-break space" },
        { "a = \u201cx\u201d", "4: this is a curly quote" },
        { "\na = 1\n'a' = 2", "7: this key is already defined on line 2" },
        { "[a]\n[a]", "5: this key is already defined" },
        { "a.b = 1\n[a]", "9: this key is already defined" },
        { "a = {}\n[a.b]", "8: this key is already defined" },
        { "a = []\n[[a]]", "9: this key is already defined" },
        { "[[a]]\n[a]", "7: this key is already defined" },
        { "[a.b]\n[a]\nb.c = 1", "10: this key is already defined" },
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_outcome(cases[i][0], cases[i][1]);
}

TEST(nesting_is_limited_however_it_is_written) {
    static const char *const forms[][4] = {
        { "a=", "[", "1", "]" },
        { "a=", "{a=", "1", "}" },
        { "", "a.", "a=1", "" },
        { "[", "a.", "a]", "" },
    };
    for (size_t f = 0; f < COUNT(forms); f++)
        for (int depth = TOML_DEPTH_MAX; depth <= TOML_DEPTH_MAX + 1; depth++) {
            SCOPED(buf_free) struct buf text = { 0 };
            for (int part = 0; part < 4; part++)
                for (int i = 0; i < (part % 2 ? depth - 1 : 1); i++)
                    buf_add_str(&text, forms[f][part]);
            SCOPED(drop_str) char *got = outcome(buf_slice(&text));
            assert_contains(got, depth == TOML_DEPTH_MAX ? "{a=" : "at most 64 deep");
        }
}

TEST(size_is_limited) {
    SCOPED(buf_free) struct buf text = { 0 };
    buf_printf(&text, "%*s", TOML_BYTES_MAX, "");
    assert_outcome(buf_str(&text), "{}");
    buf_add_char(&text, ' ');
    assert_outcome(buf_str(&text), "0: the file is over the limit");
}

TEST(every_key_of_a_big_table_is_found_with_its_spans) {
    enum { KEYS = 20000, LINE = sizeof "k00000 = 100000\n" - 1 };
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf text = { 0 };
    for (int i = 0; i < KEYS; i++)
        buf_printf(&text, "k%05d = %d\n", i, 100000 + i);
    struct source source = { "t.toml", buf_slice(&text) };
    struct toml_error error;
    const struct toml_value *root = toml_parse(&a, &source, &error);
    int i = 0;
    for (const struct toml_entry *e = toml_entries(root); e; e = e->next, i++) {
        assert_ptr_equal(toml_get(root, e->key.ptr), e->value);
        assert_int_equal(e->value->integer, 100000 + i);
        assert_true(e->at.start == (uint32_t)i * LINE && e->at.len == 6);
        assert_true(e->value->at.start == e->at.start + 9 && e->value->at.len == 6);
    }
    assert_int_equal(i, KEYS);
    assert_null(toml_get(root, "k"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_value_is_read),
        cmocka_unit_test(a_document_cut_anywhere_parses_or_fails_within_its_text),
        cmocka_unit_test(a_fault_is_reported_at_its_place),
        cmocka_unit_test(nesting_is_limited_however_it_is_written),
        cmocka_unit_test(size_is_limited),
        cmocka_unit_test(every_key_of_a_big_table_is_found_with_its_spans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

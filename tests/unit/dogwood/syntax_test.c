#include "fixture.h"

#include "dogwood/limits.h"

TEST(a_mistake_in_a_rule_gives_one_message_with_its_fix) {
    static const struct mistake cases[] = {
        { "permt (principal, action, resource);", "did you mean `permit`?",
          "permit (principal, action, resource);" },
        { "permit (principle);", "did you mean `principal`?", "permit ();" },
        { "permit (action, action);", "in the scope twice", "permit (resource, action,);" },
        { "permit () wen { true };", "did you mean `when`?", "permit () when { true };" },
        { "permit ()\nforbid ();", "expected `;`", "permit ();\nforbid ();" },
        { "permit (action = " PAY ");", "compare with `==`", "permit (action == " PAY ");" },
        { "permit (action == [" PAY "]);", "action in [...]", "permit (action in [" PAY "]);" },
        { "permit (principal == ?principal);", "templates",
          "permit (principal is Shop::User in Shop::Team::\"a\");" },
        { "@id(\"a\") @id(\"b\") permit ();", "given twice", "@id(\"a\") @ask permit ();" },
        { "@id(\"a)\npermit ();\n@id(\"b\")\npermit ();", "closing `\"`",
          "@id(\"a\nb\")\npermit ();" },
        { "permit () when { guardrails { true } };", "found `guardrails`",
          "permit () when guardrails { true } unless guardrails { false };" },
        { "permit (action in ([(" PAY ")]);", "expected `,` or `)`",
          "permit (action in ([(" PAY ")]), principal == ((Shop::User::\"a\")));" },
        { "permit (principal is Shop::in);", "`in` is reserved",
          "permit (principal is Shop::User);" },
        { "permit (principal == __cedar::A::\"a\");", "`__cedar` is reserved", "permit ();" },
        { "permit\u200b();", "expected `(`", "permit\u00a0\f(\u3000);" },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(a_mistake_in_an_expression_gives_one_message_with_its_fix) {
    static const struct mistake cases[] = {
        { WHEN("contxt.input.amount > 1"), "did you mean `context`?",
          WHEN("context.input.amount > 1") },
        { WHEN("\"a\" lik \"a\""), "did you mean `like`?", WHEN("\"a\" like \"a\"") },
        { WHEN("true and true"), "`&&`", WHEN("true && true") },
        { WHEN("4 / 2 == 2"), "no division", WHEN("4 * 2 == 8") },
        { WHEN("[1].contans(1)"), "did you mean `contains`?", WHEN("[1].contains(1)") },
        { WHEN("[1].isEmpty(1)"), "no argument", WHEN("![1].isEmpty()") },
        { WHEN("Text::Scan(\"a\").hits > 0"), "providers are not supported",
          WHEN("{hits: 1}.hits > 0") },
        { WHEN("\"\\q\" == \"\""), "not an escape", WHEN("\"\\\\q\" != \"\"") },
        { WHEN("\"\\*\" == \"\""), "not an escape", WHEN("\"*\" like \"\\*\"") },
        { WHEN("\"\\u{d800}\" == \"\""), "not an escape", WHEN("\"\\u{d7_ff}\" != \"\"") },
        { WHEN("9223372036854775808 > 0"), "64 bits", WHEN("-9223372036854775808 < 0") },
        { WHEN("{a: 1, a: 2}.a == 1"), "given twice", WHEN("{a: 1, if: 2} has if") },
        { WHEN("\"a\rb\" == \"\""), "carriage return", WHEN("\"a\\rb\" != \"\"") },
        { WHEN("context has output == true"), "cannot follow",
          WHEN("(context has output) == true") },
        { WHEN("1 == context has output"), "cannot follow", WHEN("1 < 2 == true != false") },
        { WHEN("!-1"), "do not mix", WHEN("!!!!!false") },
        { WHEN("formerly within 1h " PAID), "inside `temporal { }`",
          WHEN("temporal { formerly within 1h " PAID " } || temporal { " PAYS " }") },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(a_mistake_in_a_formula_gives_one_message_with_its_fix) {
    static const struct mistake cases[] = {
        { TEMPORAL("formely within 1h " PAID), "did you mean `formerly`?",
          TEMPORAL("formerly within 1h " PAID) },
        { TEMPORAL("formerly " PAID), "a window", TEMPORAL("previous within 1 h " PAID) },
        { TEMPORAL("formerly within 1h30m " PAID), "one unit",
          TEMPORAL("formerly within 90m " PAID) },
        { TEMPORAL("formerly within 1h !" PAID), "parentheses",
          TEMPORAL("formerly within 1h (!" PAID ")") },
        { TEMPORAL(PAID " snce within 1h " PAID), "did you mean `since`?",
          TEMPORAL(PAID " since within 1h " PAID) },
        { TEMPORAL(PAID " since within 1h " PAID " since within 1h " PAID), "does not chain",
          TEMPORAL("(" PAID " since within 1h " PAID ") since within 1h " PAID) },
        { TEMPORAL(PAID " || " PAYS), "no `||`", TEMPORAL(PAID " && " PAYS) },
        { TEMPORAL(PAY "{}"), "event's kind", TEMPORAL(PAY "::error{}") },
        { TEMPORAL(PAY "::request"), "add `{}`", TEMPORAL(PAY "::request{}{}") },
        { TEMPORAL(PAY "::request{ input.amount == 1 }"), "with `:`", TEMPORAL(PAYS_AMOUNT("1")) },
        { TEMPORAL("true"), "expected a condition", TEMPORAL(PAYS) },
        { TEMPORAL("exits (a: Long). " PAYS_AMOUNT("a")), "did you mean `exists`?",
          TEMPORAL("exists (count: Long). " PAYS_AMOUNT("count")) },
        { TEMPORAL("cont for (t: Timepoint). where tp(t) > 0"), "did you mean `count`?",
          TEMPORAL("count for (t: Timepoint). where tp(t) > 0") },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(macros_are_checked_where_defined_and_where_called) {
    static const struct mistake cases[] = {
        { TEMPORAL("count_withn(1h, " PAID ") > 1"), "did you mean `count_within`?",
          TEMPORAL("count_within(1h, " PAID ") > 1") },
        { TEMPORAL("count_within(" PAID ") > 1"), "takes 2 arguments",
          TEMPORAL("count_within(1s, " PAID ") > 1") },
        { TEMPORAL("count_within(5, " PAID ") > 1"), "span of time",
          TEMPORAL("count_within(5s, " PAID ") > 1") },
        { TEMPORAL("count_within(1h, " PAID ")"), "expected a condition",
          TEMPORAL("bind(n, count_within(1h, " PAID "), n > 1)") },
        { TEMPORAL("sum_within(1, 1h, " PAID ") > 1"), "variable's name",
          TEMPORAL("sum_within(a, 1h, " PAYS_AMOUNT("a") ") > 1") },
        { WHEN("count_within(1, 2) > 1"), "inside `temporal { }`",
          WHEN("big(2)") "def cedar big(?n) { ?n > 1 };" },
        { "def cedar f(?one) { ?on };" WHEN("f(true)"), "did you mean `?one`?",
          "def cedar f(?one) { ?one };" },
        { "def cedar f() { 1 + };" WHEN("f() > 1"), "expected an expression",
          "def cedar f() { 1 };" },
        { "def cedra f() { 1 };" WHEN("f() > 0"), "did you mean `cedar`?", "def cedar f() { 1 };" },
        { "def f() { 1 };" WHEN("f() > 0"), "`cedar` or `temporal`", "def cedar f() { 1 };" },
        { "def cedar f() { f() };", "cannot call", "def cedar f() { ip(\"::1\").isIpv6() };" },
        { "def cedar f() { temporal { " PAID " } };", "cannot hold",
          "def temporal f() { " PAID " };" },
        { "def cedar f() { 1 }; def cedar f() { 2 };", "defined twice", "def cedar bind() { 1 };" },
        { "def temporal sum() { " PAID " };", "reserved", "def temporal total() { " PAID " };" },
        { "def temporal f(?x) { ?x };" TEMPORAL("exists (n: Long). n == f(1)"),
          "expected a condition", "def temporal f(?x) { ?x };" TEMPORAL("f(" PAID ")") },
        { "def temporal f() { exists ($n: Long). $n{ a: 1 } == 1 };", "found `{`",
          "def temporal f() { exists ($n: __cedar::Long). $n == 1 };" TEMPORAL("f()") },
        { TEMPORAL("tp($t)"), "macro's body",
          "def temporal f() { exists ($t: Timepoint). tp($t) };" TEMPORAL("f()") },
        { "def temporal f(?p) { ?p{ input.amount: 1 } };" TEMPORAL("f(!" PAID ")"),
          "single predicate",
          "def temporal f(?p) { ?p{ input.amount: 1 } };" TEMPORAL("f(" PAID ")") },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(a_supplied_library_replaces_the_default_one) {
    const char *macros = "def temporal paid() { " PAID " }; forbid ();";
    assert_accepted((struct texts){ TEMPORAL("paid()"), .macros = macros });
    assert_refused((struct texts){ TEMPORAL("count_within(1h, " PAID ") > 1"), .macros = macros },
                   "unknown macro");
}

TEST(every_broken_rule_is_reported_at_its_line_and_column) {
    static const char *const saved[] = {
        "// one\npermit () when { 1 + };\npermit ();\n@id(\"\u00e9\") forbid (actoin);\npermit () "
        "when { f() };\n",
        "\xef\xbb\xbf// one\r\npermit\t() when { 1 + };\r\npermit ();\r\n@id(\"\u00e9\") forbid "
        "(actoin);\r\npermit () when { f() };",
    };
    static const unsigned places[][2] = { { 2, 22 }, { 4, 18 }, { 5, 18 } };
    for (size_t i = 0; i < COUNT(saved); i++) {
        SCOPED(unload) struct loaded l = { 0 };
        load(&l, (struct texts){ .policy = saved[i] });
        assert_null(l.policy);
        assert_int_equal(l.diags.count, COUNT(places));
        for (size_t k = 0; k < COUNT(places); k++) {
            assert_int_equal(l.diags.items[k].line, places[k][0]);
            assert_int_equal(l.diags.items[k].column, places[k][1]);
        }
    }
}

TEST(annotations_read_the_same_with_either_line_ending) {
    SCOPED(unload) struct loaded l = { 0 };
    struct slice value;
    must_load(&l,
              (struct texts){ .policy = "\xef\xbb\xbf@why(\"caf\u00e9\r\n\\x41\") forbid ();" });
    assert_true(dw_rule_forbids(l.policy, 0));
    assert_false(dw_rule_annotation(l.policy, 0, "id", &value));
    assert_true(dw_rule_annotation(l.policy, 0, "why", &value));
    assert_true(slice_is(value, "caf\u00e9\nA"));
    assert_accepted((struct texts){ .policy = "" });
    assert_refused((struct texts){ .policy = "// caf\xe9" }, "not UTF-8");
}

TEST(input_past_a_limit_is_refused_by_name) {
    static const struct {
        const char *before, *open, *middle, *close, *after;
        size_t fine, excessive;
        const char *limit;
    } cases[] = {
        { "permit () when { ", "(", "true", ")", " };", 100, 50000, "levels of nesting" },
        { "permit () when { ", "!", "true", "", " };", 100, 50000, "levels of nesting" },
        { "permit () when { 0 < ", "1 + ", "1", "", " };", 100, 50000, "levels of nesting" },
        { "permit () when { ", "if true then true else ", "true", "", " };", 100, 50000,
          "levels of nesting" },
        { "permit () when temporal { ", "(", PAID, ")", " };", 100, 50000, "levels of nesting" },
        { "permit () when temporal { ", "exists (t: Timepoint). tp(t) && ", PAID, "", " };", 50,
          50000, "levels of nesting" },
        { "permit () when temporal { ", "count_within(1s, " PAID ") > 0 && ", PAID, "", " };",
          DW_MAX_VARIABLES, DW_MAX_VARIABLES + 1, "variables" },
        { "permit () when { {a: 1} has ", "a", "", "", " };", DW_MAX_NAME_BYTES,
          DW_MAX_NAME_BYTES + 1, "bytes in a name" },
        { "def cedar f() { \"", "a", "\" }; permit () when { [", "f(),", "].isEmpty() };", 2000,
          20000, "syntax nodes" },
        { "permit () when { ", "false || ", "true", "", " };", 5000, 470000, "MiB" },
        { "permit () when { [", "1,", "1", "", "].contains(1) };", 5000, DW_MAX_NODES,
          "syntax nodes" },
        { "permit () when { ", "({a: {b: ", "1", "}} has a.b)", " };", 3, 30, "syntax nodes" },
        { "def cedar f(?x) { ?x && ?x }; permit () when { ", "f(", "true", ")", " };", 5, 60,
          "syntax nodes" },
        { "def cedar f(?x) { !!!!?x }; permit () when { ", "f(", "true", ")", " };", 20, 60,
          "levels of nesting" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(drop_str)
        char *fine = repeated(cases[i].before, cases[i].open, cases[i].middle, cases[i].close,
                              cases[i].after, cases[i].fine);
        SCOPED(drop_str)
        char *excessive = repeated(cases[i].before, cases[i].open, cases[i].middle, cases[i].close,
                                   cases[i].after, cases[i].excessive);
        assert_accepted((struct texts){ .policy = fine });
        assert_refused((struct texts){ .policy = excessive }, cases[i].limit);
    }
}

TEST(a_file_cut_short_anywhere_loads_or_says_why_not) {
    static const char whole[] =
        "def temporal f(?w, ?p) { count for ($t: Timepoint). where formerly within ?w (?p{ "
        "input.note like \"a*\" } && tp($t)) };\n"
        "@id(\"x\") forbid (principal is Shop::User in Shop::Team::\"t\", action in [" PAY "]) "
        "when { if context has input.note then -1 < 2 * 3 else [{a: ip(\"::1\")}].isEmpty() } "
        "unless temporal { exists (n: Long). f(1h, " PAID ") == n && !" PAID
        " since within 1m " PAYS_AMOUNT("n") " };";
    assert_accepted((struct texts){ .policy = whole });
    for (size_t n = 0; n < sizeof whole; n++) {
        SCOPED(drop_str) char *cut = xformat("%.*s", (int)n, whole);
        SCOPED(unload) struct loaded l = { 0 };
        load(&l, (struct texts){ .policy = cut });
        assert_int_equal(l.diags.errors, l.policy ? 0 : 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_in_a_rule_gives_one_message_with_its_fix),
        cmocka_unit_test(a_mistake_in_an_expression_gives_one_message_with_its_fix),
        cmocka_unit_test(a_mistake_in_a_formula_gives_one_message_with_its_fix),
        cmocka_unit_test(macros_are_checked_where_defined_and_where_called),
        cmocka_unit_test(a_supplied_library_replaces_the_default_one),
        cmocka_unit_test(every_broken_rule_is_reported_at_its_line_and_column),
        cmocka_unit_test(annotations_read_the_same_with_either_line_ending),
        cmocka_unit_test(input_past_a_limit_is_refused_by_name),
        cmocka_unit_test(a_file_cut_short_anywhere_loads_or_says_why_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "fixture.h"

TEST(a_variable_is_declared_and_has_a_value_before_it_is_tested) {
    static const struct mistake cases[] = {
        { TEMPORAL(PAYS_AMOUNT("a")), "unknown variable `a`", TEMPORAL(PAYS_AMOUNT("*")) },
        { TEMPORAL("exists (amount: Long). " PAYS_AMOUNT("amont")), "did you mean `amount`?",
          TEMPORAL("exists (amount: Long). " PAYS_AMOUNT("amount")) },
        { TEMPORAL("exists (action: Long). " PAYS_AMOUNT("action")), "reserved",
          TEMPORAL("exists (act: Long). " PAYS_AMOUNT("act")) },
        { TEMPORAL("exists (a: Long). !" PAYS_AMOUNT("a")), "nothing gives `a`",
          TEMPORAL("exists (a: Long). a == 3 && !" PAYS_AMOUNT("a")) },
        { TEMPORAL("exists (a: Long). " PAYS_AMOUNT("a") " since within 1h " PAID),
          "nothing gives `a`",
          TEMPORAL("exists (a: Long). " PAID " since within 1h " PAYS_AMOUNT("a")) },
        { TEMPORAL("(count for (t: Timepoint). where " PAID ") > 1"), "in a `tp`",
          TEMPORAL("(count for (t: Timepoint). where " PAID " && tp(t)) > 1") },
        { TEMPORAL("(sum a for (b: Long). where " PAYS_AMOUNT("b") ") > 1"), "its own variables",
          TEMPORAL("(sum b for (b: Long). where " PAYS_AMOUNT("b") ") > 1") },
        { TEMPORAL(PAYS_AMOUNT("count_within(1h, " PAID ")")), "side of a comparison",
          TEMPORAL("bind(n, count_within(1h, " PAID "), " PAYS_AMOUNT("n") ")") },
        { TEMPORAL("exists (a: Long). a > 9 && " PAYS_AMOUNT("a")), "`a` has no value yet",
          TEMPORAL("exists (a: Long). " PAYS_AMOUNT("a") " && a > 9") },
        { TEMPORAL("exists (a: Long). !" PAYS_AMOUNT("a") " && " PAYS_AMOUNT("a")),
          "`a` has no value yet",
          TEMPORAL("exists (a: Long). !" PAYS_AMOUNT("a") " since within 1h " PAYS_AMOUNT("a")) },
        { TEMPORAL("exists (a: Long). exists (b: Long). a == 1 && a == b && b == 1"),
          "`b` has no value yet",
          TEMPORAL("exists (a: Long). exists (b: Long). a == 1 && b == a + 1") },
        { TEMPORAL("exists (a: Long). count_within(1h, " PAYS_AMOUNT("a") ") > 1 && a == 1"),
          "`a` has no value yet",
          TEMPORAL("exists (a: Long). a == 1 && count_within(1h, " PAYS_AMOUNT("a") ") > 1") },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(a_predicate_names_a_declared_event_and_its_leaves) {
    static const struct mistake cases[] = {
        { TEMPORAL("Shop::Action::\"Pya\"::request{ input.amount: 1 }"),
          "did you mean `Shop::Action::\"Pay\"`?", TEMPORAL(PAYS_AMOUNT("1")) },
        { TEMPORAL(PAY "::respons{ output.status: 1 }"), "did you mean `response`?",
          TEMPORAL(PAY "::response{ output.status: 1 }") },
        { TEMPORAL(PAY "::request{ output.status: 1 }"), "`::response` has `output`",
          TEMPORAL(PAY "::request{ requestId: 1 }") },
        { TEMPORAL(PAY "::request{ input.amont: 1 }"), "did you mean `amount`?",
          TEMPORAL(PAY "::request{ input.note: * }") },
        { TEMPORAL(PAY "::request{ amount: 1 }"), "did you mean `input.amount`?",
          TEMPORAL(PAYS_AMOUNT("_")) },
        { TEMPORAL(PAY "::request{ input.card: * }"), "a group",
          TEMPORAL(PAY "::request{ input.card.issuer: * }") },
        { TEMPORAL(PAY "::request{ input.method: Shop::Method::\"crd\" }"), "did you mean `card`?",
          TEMPORAL(PAY "::request{ input.method: Shop::Method::\"card\" }") },
        { TEMPORAL("formerly within 0s " PAID), "longer than 0",
          TEMPORAL("formerly within 1s " PAID) },
        { TEMPORAL("formerly within 86401s " PAID), "limit of 24h",
          TEMPORAL("formerly within 1d (formerly within 1d " PAID ")") },
        { TEMPORAL("count_within(99999999999999999999d, " PAID ") > 1"), "limit of 24h",
          TEMPORAL("count_within(24h, " PAID ") > 1") },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(each_part_of_a_block_depends_on_the_history) {
    static const struct mistake cases[] = {
        { TEMPORAL("formerly within 1h " PAID " && context.input.amount > 5"), "plain `when",
          TEMPORAL("formerly within 1h (" PAID " && context.input.amount > 5)") },
        { TEMPORAL("formerly within 1h context.input.amount > 5"), "plain `when",
          TEMPORAL("exists (a: Long). " PAYS_AMOUNT("a") " && formerly within 1h a > 5") },
        { TEMPORAL("1 == 1 since within 1h " PAID), "plain `when",
          TEMPORAL("!" PAYS " since within 1h " PAID) },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(the_terms_of_a_block_are_typed) {
    static const struct mistake cases[] = {
        { TEMPORAL(PAYS_AMOUNT("context.input.amont")), "did you mean `amount`?",
          TEMPORAL(PAY "::request{ input.note: context.input.note }") },
        { TEMPORAL(PAYS_AMOUNT("principal.levl")), "did you mean `level`?",
          TEMPORAL(PAYS_AMOUNT("principal.level")) },
        { TEMPORAL(PAYS_AMOUNT("principal.boss.level")), "another entity",
          TEMPORAL(PAY "::request{ input.note: principal.id }") },
        { TEMPORAL(PAYS_AMOUNT("true")), "expected `Long`", TEMPORAL(PAYS_AMOUNT("-1")) },
        { TEMPORAL(PAY "::request{ input.method: \"cash\" }"), "write `Shop::Method::\"cash\"`",
          TEMPORAL(PAY "::request{ input.rate: decimal(\"1.5\") }") },
        { TEMPORAL(PAY "::request{ input.method: principal }"), "expected `Shop::Method`",
          TEMPORAL("exists (m: Method). " PAY "::request{ input.method: m } && m != principal") },
        { TEMPORAL(PAY "::request{ input.labels: [\"a\", 1] }"), "expected `Set<String>`",
          TEMPORAL(PAY "::request{ input.labels: [] }") },
        { TEMPORAL(PAY "::request{ input.amount like \"1*\" }"), "`like` matches",
          TEMPORAL(PAY "::request{ input.note like \"1*\" }") },
        { TEMPORAL("exists (t: Timepoint). tp(t) && t > 1"), "not `Timepoint`",
          TEMPORAL("exists (t: Timepoint). tp(t) && formerly within 1h tp(t)") },
        { TEMPORAL("exists (t: Long). tp(t) && formerly within 1h tp(t)"), "used as `Timepoint`",
          TEMPORAL("exists (t: Timepoint). tp(t)") },
        { TEMPORAL("(sum n for (n: String). where " PAY "::request{ input.note: n }) > 1"),
          "used as `Long`",
          TEMPORAL("count_distinct_within(n, 1h, " PAY "::request{ input.note: n }) > 1") },
        { TEMPORAL("count_within(1h, " PAID ") + \"1\" > 1"), "not `String`",
          TEMPORAL("(count_within(1h, " PAID ") + 1) * 2 > context.input.amount") },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(cedar_is_typed_strictly) {
    static const struct mistake cases[] = {
        { WHEN("context.input.amont > 1"), "did you mean `amount`?",
          WHEN("context.input[\"amount\"] > 1") },
        { WHEN("context.input.note == \"a\""), "guard it with `context.input has note`",
          WHEN("context.input has note && context.input.note == \"a\"") },
        { WHEN("context.input has note || context.input.note == \"a\""), "guard it",
          WHEN("if context.input has note then context.input.note == \"a\" else true") },
        { WHEN("(context.input has note || context.input has card) && context.input.note == \"a\""),
          "guard it",
          WHEN("(context.input has note || context.input has note) && context.input.note == "
               "\"a\"") },
        { WHEN("context.input has card && context.input.card.issuer == \"a\""), "guard it",
          WHEN("context.input has card.issuer && context.input.card.issuer == \"a\"") },
        { WHEN("principal.getTag(\"a\") == \"b\""), "principal.hasTag(\"a\")",
          WHEN("principal.hasTag(\"a\") && principal.getTag(\"a\") == \"b\"") },
        { WHEN("context.input.amount == \"1\""), "expected `Long`", WHEN("principal != resource") },
        { WHEN("context.input.amount"), "expected `Bool`", WHEN("true || context.input.amount") },
        { WHEN("context.input.method == Shop::Method::\"cheque\""), "`card`, `cash`",
          WHEN("context.input.method == Shop::Method::\"cash\"") },
        { WHEN("principal is Shop::Usr"), "did you mean `Shop::User`?",
          WHEN("principal is Shop::User") },
        { WHEN("principal in [Team::\"a\"]"), "did you mean `Shop::Team`?",
          WHEN("principal in [Shop::Team::\"a\"]") },
        { WHEN("principal in [1]"), "expected", WHEN("[1].contains(context.input.amount)") },
        { WHEN("[1, \"a\"].contains(1)"), "expected `Long`", WHEN("[true, false].contains(true)") },
        { WHEN("context.input.labels == []"), "isEmpty", WHEN("context.input.labels.isEmpty()") },
        { WHEN("context.input.labels.containsAny([1])"), "expected `Set<String>`",
          WHEN("context.input.labels.containsAny([\"a\"])") },
        { WHEN("(if context.input.amount > 1 then 1 else \"a\") == 1"), "expected `Long`",
          WHEN("(if true then 1 else \"a\") == 1") },
        { WHEN("context.input.rate < decimal(\"1.0\")"), "lessThan",
          WHEN("context.input.rate.lessThan(decimal(\"1.0\"))") },
        { WHEN("ip(\"1.2.3\").isIpv4()"), "well-formed",
          WHEN("duration(\"1h\") < duration(\"1d\")") },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(what_cedar_knows_to_be_unreachable_goes_unchecked) {
    static const struct mistake cases[] = {
        { WHEN("action in [action, if 1 < 2 then action else action] || context.no"), "no field",
          WHEN("action in [" LOGIN ", action] || context.no") },
        { WHEN("principal.hasTag(\"a\") && (principal.hasTag(\"b\") || context.no)"), "no field",
          WHEN("principal.hasTag(\"a\") && (principal.hasTag(\"a\") || context.no)") },
        { WHEN("!(action is Other::Act)"), "unknown entity type",
          WHEN("!(action is Other::Action)") },
        { WHEN("(!true) != 1"), "expected `Bool`", WHEN("(true && (false || true)) != 1") },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(entity_types_in_a_cycle_are_all_in_each_other) {
    const char *schema = "entity A in B; entity B in C; entity C in [A, D]; entity D;"
                         "action a appliesTo { principal: [A, B, C, D], resource: A };";
    assert_accepted((struct texts){ "permit (principal is C in B::\"b\");"
                                    "permit (principal is A in D::\"d\");",
                                    .schema = schema });
    assert_refused((struct texts){ "permit (principal is D in B::\"b\");", .schema = schema },
                   "no action");
}

TEST(a_block_compares_any_two_records_and_a_principal_of_several_types) {
    const char *schema = "entity A, B, C; action a appliesTo { principal: [A, B], resource: A,"
                         "context: { input: { who: A, all: Set<A>, r: { x: Long }, s: {} } } };";
    static const struct mistake cases[] = {
        { "permit (principal is B) when temporal { Action::\"a\"::request{ input.who: principal } "
          "};",
          "expected `A`",
          "permit () when temporal { Action::\"a\"::request{ input.who: principal } };" },
        { "permit () when temporal { Action::\"a\"::request{ input.all: [A::\"x\", C::\"x\"] } };",
          "mixed types",
          "permit () when temporal { Action::\"a\"::request{ input.all: [A::\"x\", A::\"y\"] } "
          "};" },
        { "permit () when temporal { exists (t: Timepoint). tp(t) && context.input.r == 1 };",
          "expected `{x: Long}`",
          "permit () when temporal { exists (t: Timepoint). tp(t) && "
          "context.input.r == context.input.s };" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_refused((struct texts){ cases[i].wrong, .schema = schema }, cases[i].message);
        assert_accepted((struct texts){ cases[i].right, .schema = schema });
    }
}

TEST(a_scope_lists_the_actions_of_one_namespace) {
    const char *schema = "entity A; action a, b appliesTo { principal: A, resource: A };"
                         "namespace N { action c appliesTo { principal: A, resource: A }; }";
    assert_accepted(
        (struct texts){ "permit (action in [Action::\"a\", Action::\"b\"]);", .schema = schema });
    assert_refused(
        (struct texts){ "permit (action in [Action::\"a\", N::Action::\"c\"]);", .schema = schema },
        "two namespaces");
}

TEST(errors_past_those_shown_are_counted) {
    SCOPED(drop_str)
    char *policy = repeated("", "permit (principal is Shop::Usr);", "", "", "", 300);
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = policy });
    assert_false(dw_policy_validate(l.policy, &l.diags));
    assert_int_equal(l.diags.errors, 300);
    assert_int_equal(l.diags.count, DIAGS_MAX / 2);
}

TEST(comparing_wide_records_counts_towards_the_limit_on_checking) {
    SCOPED(buf_free) struct buf schema = { 0 };
    for (int side = 0; side < 2; side++) {
        buf_add_str(&schema, side ? "}; type Down = {" : "type Up = {");
        for (int i = 0; i < 1000; i++)
            buf_printf(&schema, "f%d: Long,", side ? 999 - i : i);
    }
    buf_add_str(&schema, "}; entity A { up: Up, down: Down };"
                         "action a appliesTo { principal: A, resource: A };");
    const char *rule = "permit () when { principal.up == principal.down };";
    SCOPED(drop_str) char *many = repeated("", rule, "", "", "", 60);
    assert_accepted((struct texts){ rule, .schema = buf_str(&schema) });
    assert_refused((struct texts){ many, .schema = buf_str(&schema) }, "limit of 50000000 steps");
}

TEST(one_run_reports_each_mistake_in_a_file_once) {
    static const struct {
        const char *rule, *messages[3];
    } lines[] = {
        { WHEN("1 +"), { "expected an expression" } },
        { WHEN("context.input.amont > 1"), { "did you mean `amount`?" } },
        { "permit () when { 1 }", { "expected `Bool`", "expected `;`" } },
        { "def cedar broken() { 1 + };", { "expected an expression" } },
        { WHEN("broken() && context.input.note == \"\""), { NULL } },
        { "permit (principal is Shop::Usr) when { one() && two() };",
          { "unknown entity type", "macro `one`", "macro `two`" } },
        { TEMPORAL(PAYS_AMOUNT("x") " && " PAYS_AMOUNT("y") " && x > y"),
          { "variable `x`", "variable `y`" } },
        { TEMPORAL("(count for (a: Long), (t: Timepoint). where " PAID ") > 1"),
          { "gives `a`", "gives `t`" } },
        { TEMPORAL("exists (a: Long). exists (b: Long). a > b && a > 1 && a == 1 && b == 1"),
          { "`a` has no value", "`b` has no value" } },
        { TEMPORAL("true && " PAYS_AMOUNT("count_within(1h, " PAID ")")),
          { "expected a condition", "side of a comparison" } },
        { WHEN("temporal { formerly within 9d " PAYS_AMOUNT("x") " } && 1"),
          { "limit of 24h", "variable `x`", "expected `Bool`" } },
        { TEMPORAL(PAYS_AMOUNT("\"1\"")), { "expected `Long`" } },
    };
    SCOPED(buf_free) struct buf text = { 0 };
    for (size_t i = 0; i < COUNT(lines); i++)
        buf_printf(&text, "%s\n", lines[i].rule);
    SCOPED(unload) struct loaded l = { 0 };
    load(&l, (struct texts){ .policy = buf_str(&text) });
    assert_null(l.policy);
    dw_policy_validate_remains(
        &(struct dw_sources){ .policy = &l.sources[0], .action_schema = &l.sources[1] }, &l.diags);
    size_t seen = 0;
    for (size_t i = 0; i < COUNT(lines); i++)
        for (size_t k = 0; k < COUNT(lines[i].messages) && lines[i].messages[k]; k++) {
            assert_true(seen < l.diags.count);
            assert_contains(l.diags.items[seen].message, lines[i].messages[k]);
            assert_int_equal(l.diags.items[seen++].line, i + 1);
        }
    assert_int_equal(l.diags.count, seen);
}

TEST(a_rule_is_checked_for_every_request_in_its_scope) {
    static const struct mistake cases[] = {
        { "permit () when { context.input.amount > 1 };", "check the rule's `action`",
          "permit (action in Shop::Action::\"Spend\") when { context.input.amount > 1 };" },
        { "permit () when { context.input.amont > 1 };", "did you mean `amount`?",
          "permit () when { action == " PAY " && context.input.amount > 1 };" },
        { "permit () when { context.input.password == \"\" };", "no field `password`",
          "permit () when { context.input has password } when { context.input.password == \"\" "
          "};" },
        { "permit () when temporal { " PAYS_AMOUNT("context.input.amount") " };",
          "no field `amount`", TEMPORAL(PAYS_AMOUNT("context.input.amount")) },
        { "permit () when { principal.level > 1 };", "`String` cannot be ordered",
          "permit (principal is Shop::User) when { principal.level > 1 };" },
        { "permit () when temporal { " PAY "::request{ requestId: principal.level } };",
          "several types",
          "permit (principal in Shop::Team::\"a\") when temporal { " PAYS_AMOUNT(
              "principal.level") " };" },
        { "permit (action == Shop::Action::\"pay\") when { context.input.amount > 1 };",
          "did you mean `Shop::Action::\"Pay\"`?", WHEN("context.input.amount > 1") },
        { "permit (principal is Shop::Robot, action == " PAY ");", "no action in this scope",
          "permit (principal is Shop::Robot);" },
    };
    assert_mistakes(cases, COUNT(cases));
}

TEST(a_rule_that_can_never_hold_is_valid_but_warned_of) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = WHEN("context.input has note") "\n" WHEN(
                                      "context.input has nte") });
    assert_true(dw_policy_validate(l.policy, &l.diags));
    assert_int_equal(l.diags.count, 1);
    assert_int_equal(l.diags.items[0].line, 2);
    assert_contains(l.diags.items[0].message, "never applies");
}

TEST(a_policy_tells_what_its_rules_reach_and_read) {
    static const struct {
        const char *policy;
        bool reads;
    } cases[] = {
        { WHEN("context.input.amount > 1"), true },
        { WHEN("context.input == context.input"), true },
        { "permit (action == " LOGIN ") when temporal { " PAYS_AMOUNT("1") " };", true },
        { WHEN("context.input has note && context.input.note == \"amount\""), false },
        { "permit (action == Shop::Action::\"Refund\") when { context.input.amount > 1 };", false },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(unload) struct loaded l = { 0 };
        must_load(&l, (struct texts){ .policy = cases[i].policy });
        assert_int_equal(dw_policy_reads(l.policy, UID("Shop::Action", "Pay"), "input.amount"),
                         cases[i].reads);
    }
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l,
              (struct texts){ .policy = "permit (action in Shop::Action::\"Spend\") when temporal "
                                        "{ formerly within 1h (previous within 1m " PAID ") };" });
    assert_true(dw_rule_reaches(l.policy, 0, UID("Shop::Action", "Refund")));
    assert_false(dw_rule_reaches(l.policy, 0, UID("Shop::Action", "Login")));
    assert_int_equal(dw_policy_horizon(l.policy), 3660);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_variable_is_declared_and_has_a_value_before_it_is_tested),
        cmocka_unit_test(a_predicate_names_a_declared_event_and_its_leaves),
        cmocka_unit_test(each_part_of_a_block_depends_on_the_history),
        cmocka_unit_test(the_terms_of_a_block_are_typed),
        cmocka_unit_test(cedar_is_typed_strictly),
        cmocka_unit_test(what_cedar_knows_to_be_unreachable_goes_unchecked),
        cmocka_unit_test(entity_types_in_a_cycle_are_all_in_each_other),
        cmocka_unit_test(a_block_compares_any_two_records_and_a_principal_of_several_types),
        cmocka_unit_test(a_scope_lists_the_actions_of_one_namespace),
        cmocka_unit_test(errors_past_those_shown_are_counted),
        cmocka_unit_test(comparing_wide_records_counts_towards_the_limit_on_checking),
        cmocka_unit_test(one_run_reports_each_mistake_in_a_file_once),
        cmocka_unit_test(a_rule_is_checked_for_every_request_in_its_scope),
        cmocka_unit_test(a_rule_that_can_never_hold_is_valid_but_warned_of),
        cmocka_unit_test(a_policy_tells_what_its_rules_reach_and_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

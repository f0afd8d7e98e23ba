#include "fixture.h"

#include "dogwood/extension.h"

enum outcome { HOLDS, FAILS };

/* Ann pays 40. She is in the day team, which is in the staff. */
static void assert_outcomes(const char *const *expressions, size_t count, enum outcome wanted) {
    const struct dw_uid day = UID("Shop::Team", "day"), staff = UID("Shop::Team", "staff");
    const struct dw_entity entities[] = {
        { UID("Shop::User", "ann"), RECORD(FIELD("level", LONG(3))),
          RECORD(FIELD("desk", STRING("north"))), &day, 1 },
        { .uid = day, .parents = &staff, .parent_count = 1 },
        { .uid = staff },
    };
    for (size_t i = 0; i < count; i++) {
        SCOPED(drop_str) char *policy = xformat("permit () when { %s };", expressions[i]);
        SCOPED(unload) struct loaded l = { 0 };
        must_load(&l, (struct texts){ .policy = policy });
        l.entities = entities;
        l.entity_count = COUNT(entities);
        struct dw_decision d = play(&l, (struct step){ .amount = 40 });
        if (d.allow != (wanted == HOLDS) || d.error_count != (wanted == FAILS))
            fail_msg("%s: %s", expressions[i],
                     d.error_count ? d.errors[0].message : "wrong verdict");
    }
}

TEST(operators_follow_cedar) {
    static const char *const cases[] = {
        "1 + 2 * 3 - -4 == 11 && --1 == 1 && 5 - 2 - 1 == 2",
        "1 < 2 == true && 2 <= 2 && !(2 > 2) && 2 >= 2",
        "1 != \"1\"",
        "true || 1",
        "!(false && 1)",
        "if context.input.amount == 40 then true else 1",
        "[1, 2, 2] == [2, 1] && [1] != [1, 2] && [1, 2] != [1]",
        "{a: [1, 2], b: 1} == {b: 1, a: [2, 1]} && {a: 1} != {a: 1, b: 1}",
        "[[1, 2], [2, 1, 1], {a: [3, 4]}] == [{a: [4, 3]}, [2, 1]] && [[1], [2]] != [[1, 2]]",
        "[[1, 2], 3].contains([2, 1]) && [{a: 1}, [1]].containsAny([{a: 2}, [1, 1]])",
        "[context.input.amount].contains(40) && ![1].contains(2)",
        "[1, 2].containsAll([2]) && ![1].containsAll([1, 2]) && [1].containsAll([])",
        "[1].containsAny([2, 1]) && ![1].containsAny([]) && [].isEmpty()",
        "context has input.amount && !(context has input.note) && !(context has no.such)",
    };
    assert_outcomes(cases, COUNT(cases), HOLDS);
}

TEST(like_matches_whole_strings) {
    static const char *const cases[] = {
        "\"\" like \"*\" && \"\" like \"\" && !(\"a\" like \"\")",
        "\"abc\" like \"a*c\" && \"abc\" like \"*b*\" && \"abc\" like \"a**bc\"",
        "!(\"aba\" like \"ab*ba\") && !(\"abc\" like \"b*\") && !(\"abc\" like \"*b\")",
        "!(\"ac\" like \"a*c*c\") && \"acc\" like \"a*c*c\"",
        "\"a*\" like \"a\\*\" && !(\"ab\" like \"a\\*\")",
        "\"\\n\\0\" like \"\\x0a\\u{0}\"",
        "!(\"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\" like \"*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b*\")",
    };
    assert_outcomes(cases, COUNT(cases), HOLDS);
}

TEST(entities_have_attributes_tags_and_ancestors) {
    static const char *const cases[] = {
        "principal.level == 3 && !(principal has nick) && !(resource has level)",
        "principal.getTag(\"desk\") == \"north\" && !principal.hasTag(\"level\")",
        "principal in Shop::Team::\"staff\" && principal in [resource, principal]",
        "!(principal in Shop::Team::\"night\") && !(resource in Shop::Team::\"day\")",
        "principal is Shop::User in Shop::Team::\"day\" && !(principal is User)",
        "action in Shop::Action::\"Spend\" && !(action in resource)",
    };
    assert_outcomes(cases, COUNT(cases), HOLDS);
}

TEST(extension_types_follow_cedar) {
    static const char *const cases[] = {
        "decimal(\"1.5\") == decimal(\"1.5000\") && decimal(\"-0.5\").lessThan(decimal(\"0.0\"))",
        "decimal(\"-922337203685477.5808\").lessThanOrEqual(decimal(\"-922337203685477.5808\"))",
        "decimal(\"2.0\").greaterThan(decimal(\"1.9999\")) && "
        "!decimal(\"2.0\").greaterThan(decimal(\"2.0\"))",
        "ip(\"10.1.2.3\").isInRange(ip(\"10.0.0.0/9\")) && "
        "!ip(\"10.128.0.0\").isInRange(ip(\"10.0.0.0/9\"))",
        "!ip(\"10.0.0.0/8\").isInRange(ip(\"10.0.0.0/9\")) && "
        "!ip(\"::1\").isInRange(ip(\"0.0.0.0/0\"))",
        "ip(\"127.9.9.9\").isLoopback() && ip(\"::1\").isLoopback() && "
        "!ip(\"127.0.0.1/7\").isLoopback()",
        "ip(\"ff02::1\").isMulticast() && ip(\"::\").isIpv6() && !ip(\"::\").isIpv4()",
        "ip(\"10.0.0.1\") == ip(\"10.0.0.1/32\") && ip(\"10.0.0.1/8\") != ip(\"10.0.0.0/8\")",
        "datetime(\"2024-02-29T01:30:00.000+0130\") == datetime(\"2024-02-29\")",
        "datetime(\"1969-12-31T23:00:00Z\").toDate() == datetime(\"1969-12-31\")",
        "datetime(\"1969-12-31T23:00:00Z\").toTime() == duration(\"23h\")",
        "datetime(\"2024-01-01\").offset(duration(\"-1ms\")) < datetime(\"2024-01-01\")",
        "datetime(\"2024-01-02\").durationSince(datetime(\"2024-01-01\")).toHours() == 24",
        "duration(\"1d1h1m1s1ms\").toMilliseconds() == 90061001 && duration(\"-90s\").toMinutes() "
        "== -1",
    };
    assert_outcomes(cases, COUNT(cases), HOLDS);
}

TEST(an_error_skips_the_rule_and_is_reported) {
    static const char *const cases[] = {
        "1",
        "true && 1",
        "\"a\" < \"b\"",
        "9223372036854775807 + 1 > 0",
        "-(-9223372036854775808) > 0",
        "context.input.note == \"\"",
        "principal.getTag(\"none\") == \"\"",
        "principal in [principal, 1]",
        "decimal(\"1\") == 1",
        "decimal(\"1.00001\") == 1",
        "decimal(\"922337203685477.5808\") == 1",
        "ip(\"01.2.3.4\") == 1",
        "ip(\"::ffff:1.2.3.4\") == 1",
        "ip(\"1.2.3.4/33\") == 1",
        "datetime(\"2023-02-29\") == 1",
        "datetime(\"2023-01-01T00:00:00\") == 1",
        "duration(\"1s1m\") == 1",
        "duration(\"\") == 1",
    };
    assert_outcomes(cases, COUNT(cases), FAILS);
}

TEST(a_forbid_that_holds_beats_every_permit) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = "permit (action in Shop::Action::\"Spend\");"
                                            "forbid () when { context.input.amount > 9 };"
                                            "permit (principal == Shop::User::\"ann\");"
                                            "forbid () unless { context.input.note != \"\" };" });
    struct dw_decision d = play(&l, (struct step){ .amount = 9 });
    assert_true(d.allow);
    assert_int_equal(d.rule_count, 2);
    assert_memory_equal(d.rules, ((size_t[]){ 0, 2 }), 2 * sizeof(size_t));
    assert_int_equal(d.error_count, 1);
    assert_int_equal(d.errors[0].rule, 3);

    d = play(&l, (struct step){ .amount = 10, .note = "x" });
    assert_false(d.allow);
    assert_int_equal(d.rule_count, 1);
    assert_int_equal(d.rules[0], 1);

    d = play(&l, (struct step){ .user = "bob", .action = "Undeclared", .note = "x" });
    assert_false(d.allow);
    assert_int_equal(d.rule_count + d.error_count, 0);
}

TEST(an_entity_that_does_not_fit_the_schema_denies) {
    const struct dw_uid ann = UID("Shop::User", "ann"), till = UID("Shop::Till", "front");
    const struct dw_value level = RECORD(FIELD("level", LONG(1)));
    const struct dw_entity cases[] = {
        { .uid = ann, .attributes = level },
        { .uid = ann },
        { .uid = ann, .attributes = RECORD(FIELD("level", STRING("1"))) },
        { .uid = ann, .attributes = level, .tags = level },
        { .uid = ann, .attributes = level, .parents = &till, .parent_count = 1 },
        { .uid = till, .attributes = level },
        { .uid = UID("Shop::Method", "cheque") },
    };
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = "permit ();" });
    for (size_t i = 0; i < COUNT(cases); i++) {
        l.entities = &cases[i];
        l.entity_count = 1;
        struct dw_decision d = play(&l, (struct step){ 0 });
        assert_int_equal(d.allow, i == 0);
        assert_int_equal(d.error_count, i != 0);
    }
}

TEST(entities_that_contradict_each_other_or_the_action_groups_deny) {
    const struct dw_uid a = UID("Shop::Team", "a"), b = UID("Shop::Team", "b");
    const struct dw_uid pay = UID("Shop::Action", "Pay"), spend = UID("Shop::Action", "Spend");
    const struct {
        struct dw_entity pair[2];
        const char *fault;
    } cases[] = {
        { { { .uid = a, .parents = &b, .parent_count = 1 }, { .uid = b } }, NULL },
        { { { .uid = a, .parents = &b, .parent_count = 1 },
            { .uid = b, .parents = &a, .parent_count = 1 } },
          "its own ancestor" },
        { { { .uid = a }, { .uid = b, .parents = &b, .parent_count = 1 } }, "its own ancestor" },
        { { { .uid = a }, { .uid = a, .parents = &b, .parent_count = 1 } }, "given twice" },
        { { { .uid = pay, .parents = &spend, .parent_count = 1 }, { .uid = spend } }, NULL },
        { { { .uid = pay }, { .uid = spend } }, "groups differ" },
    };
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = "permit ();" });
    for (size_t i = 0; i < COUNT(cases); i++) {
        l.entities = cases[i].pair;
        l.entity_count = COUNT(cases[i].pair);
        struct dw_decision d = play(&l, (struct step){ 0 });
        assert_int_equal(d.allow, !cases[i].fault);
        if (cases[i].fault)
            assert_contains(d.errors[0].message, cases[i].fault);
    }
}

/* Pair by pair, these would take billions of comparisons. */
TEST(long_and_deep_sets_are_compared) {
    SCOPED(buf_free) struct buf policy = { 0 };
    buf_add_str(&policy, "def cedar two(?x) { [?x, ?x] };"
                         "def cedar same(?a, ?b) { ?a == ?b && ?a.containsAll(?b) };"
                         "def cedar own(?x) { ?x == ?x };");
    for (int side = 0; side < 2; side++) {
        buf_add_str(&policy, side ? "], [" : "permit () when { same([");
        for (int i = 0; i <= 30000; i++)
            buf_printf(&policy, "%d,", side ? 30000 - i : i);
    }
    SCOPED(drop_str) char *deep = repeated("]) && own(", "two(", "1", ")", ") };", 15);
    buf_add_str(&policy, deep);
    assert_verdicts((struct texts){ .policy = buf_str(&policy) }, &(struct step){ 0 }, 1, "y");
}

TEST(a_malformed_decimal_in_the_context_denies_though_no_rule_reads_it) {
    static const char *const rates[] = { "1.2345", "1.23456" };
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = "permit ();" });
    for (size_t i = 0; i < COUNT(rates); i++) {
        struct dw_value input = RECORD(FIELD("rate", dw_decimal_of(slice_of(rates[i]))));
        struct dw_event event = { .action = UID("Shop::Action", "Pay"),
                                  .kind = SLICE("request"),
                                  .context = RECORD(FIELD("input", input)),
                                  .principal = ENTITY("Shop::User", "ann"),
                                  .resource = ENTITY("Shop::Till", "front") };
        dw_engine_observe(l.engine, &event);
        struct dw_decision d = dw_engine_decide(l.engine, &event);
        assert_int_equal(d.allow, i == 0);
        assert_int_equal(d.error_count, i);
    }
}

TEST(a_request_without_a_principal_denies) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = "permit ();" });
    assert_true(play(&l, (struct step){ 0 }).allow);
    struct dw_event event = { .action = UID("Shop::Action", "Pay"),
                              .kind = SLICE("request"),
                              .resource = ENTITY("Shop::Till", "front") };
    dw_engine_observe(l.engine, &event);
    struct dw_decision d = dw_engine_decide(l.engine, &event);
    assert_false(d.allow);
    assert_int_equal(d.errors[0].rule, SIZE_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_follow_cedar),
        cmocka_unit_test(like_matches_whole_strings),
        cmocka_unit_test(entities_have_attributes_tags_and_ancestors),
        cmocka_unit_test(extension_types_follow_cedar),
        cmocka_unit_test(an_error_skips_the_rule_and_is_reported),
        cmocka_unit_test(a_forbid_that_holds_beats_every_permit),
        cmocka_unit_test(an_entity_that_does_not_fit_the_schema_denies),
        cmocka_unit_test(entities_that_contradict_each_other_or_the_action_groups_deny),
        cmocka_unit_test(long_and_deep_sets_are_compared),
        cmocka_unit_test(a_malformed_decimal_in_the_context_denies_though_no_rule_reads_it),
        cmocka_unit_test(a_request_without_a_principal_denies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

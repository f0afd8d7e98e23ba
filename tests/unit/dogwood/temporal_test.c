#include "fixture.h"

struct expectation {
    const char *formula, *verdicts;
};

static void assert_formulas(const struct expectation *cases, size_t count, const struct step *steps,
                            size_t step_count, const char *events) {
    for (size_t i = 0; i < count; i++) {
        SCOPED(drop_str) char *policy = xformat(TEMPORAL("%s"), cases[i].formula);
        assert_verdicts((struct texts){ policy, .events = events }, steps, step_count,
                        cases[i].verdicts);
    }
}

TEST(operators_and_aggregates_see_one_principals_history) {
    static const struct step steps[] = {
        { .time = 1, .action = "Login", .kind = "response" },
        { .time = 10, .amount = 40 },
        { .time = 10, .user = "bob", .amount = 70 },
        { .time = 20, .amount = 40 },
        { .time = 61, .amount = 5 },
        { .time = 62, .amount = 5 },
    };
    static const struct expectation cases[] = {
        { "formerly within 1m " LOGGED_IN, "ynyyn" },
        { "previous within 1m " PAYS, "nnyyy" },
        { "!" PAYS " since within 1m " LOGGED_IN, "nnnnn" },
        { "!" PAID " since within 1m " LOGGED_IN, "ynyyn" },
        { PAYS " since within 1m " LOGGED_IN, "ynyyn" },
        { "count_within(1m, " PAYS ") == 1", "yynnn" },
        { "count_within(1m, " PAYS ") == 4", "nnnny" },
        { "(count for (t: Timepoint). where (formerly within 1m " PAYS " && tp(t))) == 1",
          "yyyyy" },
        { "sum_within(a, 1m, " PAYS_AMOUNT("a") ") == 85", "nnnyn" },
        { "(sum a for (a: Long). where formerly within 1m " PAYS_AMOUNT("a") ") == 45", "nnnyy" },
        { "exists (n: Long). (count_within(1m, " PAYS ") == n && n >= 3)", "nnnyy" },
        { "sum_within(a, 1m, " PAYS_AMOUNT("a") ") - context.input.amount == 80", "nnnyn" },
        { "count_within(1m, " PAID ") == 0", "yyyyy" },
    };
    assert_formulas(cases, COUNT(cases), steps, COUNT(steps), NULL);
}

TEST(a_window_includes_both_its_ends_and_nested_ones_add_up) {
    static const struct step steps[] = {
        { .time = 0, .action = "Login", .kind = "response" },
        { .time = 0 },
        { .time = 60 },
        { .time = 61 },
        { .time = 120 },
        { .time = 121 },
    };
    static const struct expectation cases[] = {
        { "formerly within 1m " LOGGED_IN, "yynnn" },
        { "!" PAID " since within 1m " LOGGED_IN, "yynnn" },
        { "previous within 59s " PAYS, "nnyyy" },
        { "previous within 58s " PAYS, "nnyny" },
        { "formerly within 1m (formerly within 1m " LOGGED_IN ")", "yyyyn" },
    };
    assert_formulas(cases, COUNT(cases), steps, COUNT(steps), NULL);
}

TEST(events_with_one_timestamp_keep_their_order) {
    static const struct step steps[] = {
        { .time = 5 }, { .time = 5, .action = "Login", .kind = "response" },
        { .time = 5 }, { .time = 5, .kind = "response" },
        { .time = 5 }, { .time = 5, .action = "Login", .kind = "response" },
        { .time = 5 },
    };
    static const struct expectation cases[] = {
        { "formerly within 1m " LOGGED_IN, "nyyy" },
        { "!" PAID " since within 1s " LOGGED_IN, "nyny" },
        { "previous within 1s " PAID, "nnyn" },
        { "count_within(1s, " PAYS ") == 3", "nnyn" },
    };
    assert_formulas(cases, COUNT(cases), steps, COUNT(steps), NULL);
}

TEST(an_event_from_a_later_time_is_skipped_but_does_not_end_the_search) {
    static const struct step steps[] = {
        { .time = 100, .action = "Login", .kind = "response" },
        { .time = 500, .kind = "response" },
        { .time = 0 },
        { .time = 110 },
    };
    assert_verdicts((struct texts){ TEMPORAL("formerly within 1m " LOGGED_IN), .unordered = true },
                    steps, COUNT(steps), "ny");
    assert_verdicts((struct texts){ TEMPORAL("formerly within 1m " PAID), .unordered = true },
                    steps, COUNT(steps), "nn");
}

TEST(patterns_match_logged_fields_against_the_deciding_request) {
    static const struct step steps[] = {
        { .time = 0, .kind = "response", .amount = 1, .note = "~/customers/a" },
        { .time = 1, .amount = 1 },
        { .time = 2, .kind = "response", .amount = 2 },
        { .time = 3, .amount = 2, .note = "x" },
        { .time = 4, .amount = 3, .note = "~/customers/a" },
    };
    static const struct expectation cases[] = {
        { "formerly within 1m " PAY "::response{ input.amount: context.input.amount }", "yyn" },
        { "formerly within 1m " PAY "::response{ input.note: context.input.note }", "nny" },
        { PAY "::request{ input.note: * }", "nyy" },
        { PAY "::request{ input.note like \"~/customers/*\" }", "nny" },
        { "previous within 1m " PAY "::response{ input.note like \"*\" }", "ynn" },
        { PAYS " && context.input.note != \"x\"", "nny" },
        { "!(context.input.note == \"x\")", "yny" },
        { PAYS " && principal.id == \"ann\" && [principal.type] == [\"Shop::User\"]", "yyy" },
        { "count_within(1m, " PAY "::response{ input.amount: 1 }{ input.amount: 2 }) == 0", "yyy" },
    };
    assert_formulas(cases, COUNT(cases), steps, COUNT(steps), NULL);
}

TEST(since_follows_each_anchors_own_bindings) {
    static const struct step steps[] = {
        { .time = 0, .action = "Login", .kind = "response", .amount = 1 },
        { .time = 1, .action = "Login", .kind = "response", .amount = 2 },
        { .time = 2 },
        { .time = 3, .kind = "response", .amount = 2 },
        { .time = 4 },
        { .time = 5, .kind = "response", .amount = 1 },
        { .time = 6 },
        { .time = 7, .action = "Login", .kind = "response", .amount = 1 },
        { .time = 8 },
    };
    static const struct expectation cases[] = {
        { "exists (a: Long). !" PAY "::response{ input.amount: a } since within 1m " LOGIN
          "::response{ input.amount: a }",
          "yyny" },
        { "(count for (a: Long). where !" PAY "::response{ input.amount: a } since within 1m " LOGIN
          "::response{ input.amount: a }) == 1",
          "nyny" },
        { "(count for (t: Timepoint). where !" PAID " since within 1m (" LOGGED_IN
          " && tp(t))) == 2",
          "ynnn" },
        { "exists (a: Long). a == 2 && (exists (a: Long). a == 1) && a == 2", "yyyy" },
    };
    assert_formulas(cases, COUNT(cases), steps, COUNT(steps), NULL);
}

TEST(sums_are_exact_and_arithmetic_saturates) {
    static const struct step steps[] = {
        { .time = 0, .amount = INT64_MAX },
        { .time = 1, .amount = INT64_MAX },
        { .time = 2, .amount = -INT64_MAX },
        { .time = 3, .amount = -INT64_MAX },
    };
    static const struct expectation cases[] = {
        { "sum_within(a, 1m, " PAYS_AMOUNT("a") ") == 9223372036854775807", "yyyn" },
        { "sum_within(a, 1m, " PAYS_AMOUNT("a") ") == 0", "nnny" },
        { "context.input.amount * 2 - 1 == 9223372036854775806", "yynn" },
        { "context.input.note + 1 != 0", "nnnn" },
    };
    assert_formulas(cases, COUNT(cases), steps, COUNT(steps), NULL);
}

TEST(without_a_key_every_principal_shares_one_history) {
    static const struct step steps[] = {
        { .time = 0 },
        { .time = 1, .user = "bob" },
        { .time = 2 },
    };
    static const struct expectation cases[] = {
        { "count_within(1m, " PAYS ") == 3", "nny" },
    };
    assert_formulas(cases, COUNT(cases), steps, COUNT(steps),
                    "decision event <A>::request { callerPrincipal: principalType(A) }");
}

TEST(a_pin_that_is_no_key_narrows_predicates_but_hides_no_event) {
    static const struct step steps[] = {
        { .time = 0 },
        { .time = 1, .user = "bob" },
        { .time = 2 },
        { .time = 3 },
    };
    static const struct expectation cases[] = {
        { "count_within(1m, " PAYS ") == 2", "nnyn" },
        { "previous within 1m " PAYS, "nnny" },
    };
    assert_formulas(cases, COUNT(cases), steps, COUNT(steps),
                    "decision event <A>::request { pin callerPrincipal: principalType(A) = "
                    "principal } event <A>::response {}");
}

TEST(a_key_hides_the_events_of_other_slices) {
    static const struct step steps[] = {
        { .time = 0, .amount = 1 },
        { .time = 1, .user = "bob", .amount = 2 },
        { .time = 2, .user = "bob", .amount = 1 },
    };
    static const struct expectation cases[] = {
        { "previous within 1m " PAYS, "nny" },
    };
    assert_formulas(
        cases, COUNT(cases), steps, COUNT(steps),
        "decision event <A>::request { input: { pin amount: Long = context.input.amount } }");
}

TEST(expiry_keeps_everything_up_to_the_horizon) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l,
              (struct texts){
                  .policy = TEMPORAL("exists (a: Long). a == context.input.amount - 10 && formerly "
                                     "within 5s (formerly within 5s " PAYS_AMOUNT("a") ")") });
    for (int64_t time = 0; time < 3000; time++)
        assert_int_equal(play(&l, (struct step){ .time = time, .amount = time }).allow, time >= 10);
}

TEST(windows_are_scaled_to_the_clock) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = TEMPORAL("formerly within 1s " LOGGED_IN) });
    dw_engine_free(l.engine);
    l.engine = dw_engine_new(l.policy, 1000000000);
    play(&l, (struct step){ .action = "Login", .kind = "response" });
    assert_true(play(&l, (struct step){ .time = 1000000000 }).allow);
    assert_false(play(&l, (struct step){ .time = 1000000001 }).allow);
}

TEST(a_count_over_a_long_history_is_exact) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = TEMPORAL("count_within(1h, " PAID ") == 50000 && !" PAY
                                                     "::error{} since within 1h " LOGGED_IN) });
    play(&l, (struct step){ .action = "Login", .kind = "response" });
    for (int i = 0; i < 100000; i++)
        play(&l, (struct step){ .action = i % 2 ? "Pay" : "Refund", .kind = "response" });
    assert_true(play(&l, (struct step){ 0 }).allow);
    play(&l, (struct step){ .kind = "response" });
    assert_false(play(&l, (struct step){ 0 }).allow);
}

TEST(observing_tells_whether_a_predicate_could_match) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = TEMPORAL("formerly within 1m " PAY
                                                     "::response{ input.note like \"a*\" }") });
    static const struct {
        const char *kind, *note;
        bool watched;
    } cases[] = {
        { "response", "ab", true },
        { "response", "ba", false },
        { "request", "ab", false },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct dw_value input = RECORD(FIELD("note", STRING(cases[i].note)));
        struct dw_event event = {
            .action = UID("Shop::Action", "Pay"),
            .kind = slice_of(cases[i].kind),
            .logged = RECORD(FIELD("input", input),
                             FIELD("callerPrincipal", ENTITY("Shop::User", "ann"))),
        };
        assert_int_equal(dw_engine_observe(l.engine, &event), cases[i].watched);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_and_aggregates_see_one_principals_history),
        cmocka_unit_test(a_window_includes_both_its_ends_and_nested_ones_add_up),
        cmocka_unit_test(events_with_one_timestamp_keep_their_order),
        cmocka_unit_test(an_event_from_a_later_time_is_skipped_but_does_not_end_the_search),
        cmocka_unit_test(patterns_match_logged_fields_against_the_deciding_request),
        cmocka_unit_test(since_follows_each_anchors_own_bindings),
        cmocka_unit_test(sums_are_exact_and_arithmetic_saturates),
        cmocka_unit_test(without_a_key_every_principal_shares_one_history),
        cmocka_unit_test(a_pin_that_is_no_key_narrows_predicates_but_hides_no_event),
        cmocka_unit_test(a_key_hides_the_events_of_other_slices),
        cmocka_unit_test(expiry_keeps_everything_up_to_the_horizon),
        cmocka_unit_test(windows_are_scaled_to_the_clock),
        cmocka_unit_test(a_count_over_a_long_history_is_exact),
        cmocka_unit_test(observing_tells_whether_a_predicate_could_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "fixture.h"

TEST(a_mistake_in_an_action_schema_gives_one_message) {
    static const struct mistake cases[] = {
        { "entty A;", "did you mean `entity`?",
          "@doc(\"a\") entity A, B = { @doc(\"b\") \"c d\"?: Set<Set<A> >, };" },
        { "entity A, B { x: Strng };", "did you mean `String`?",
          "entity String; entity A { x: __cedar::String };" },
        { "namespace N { entity A { x Long }; entity B; }", "expected `:`",
          "namespace N { entity A { x: Long }; entity B; }" },
        { "namespace N { entity A;", "expected `}`",
          "namespace N::M { entity A; } entity B in N::M::A;" },
        { "entity A; entity A;", "declared twice",
          "namespace N { entity A; } namespace M { entity A; }" },
        { "entity A; namespace N { entity A; }", "hides",
          "entity A; namespace N { entity B in [A]; }" },
        { "entity A in [B];", "unknown entity type", "entity A in [A];" },
        { "entity A enum [];", "at least one", "entity A enum [\"a\"];" },
        { "type A = { b: B }; type B = Set<A>;", "in terms of itself",
          "type A = { b: N::B }; namespace N { type B = C; type C = ipaddr; }" },
        { "action a in b; action b in a;", "its own group",
          "action a in N::Action::\"b\"; namespace N { action b; }" },
        { "namespace N { entity A; } namespace N { entity B; }", "opened twice",
          "namespace N { entity A; } namespace N::N { entity B; }" },
        { "namespace __cedar { entity A; }", "reserved", "entity A { __cedar: Long };" },
        { "entity A, if;", "reserved", "entity A, when;" },
        { "entity A { in: Long };", "in quotes", "entity A { \"in\": Long };" },
        { "entity A in [A,];", "expected an entity type", "entity A in [];" },
        { "action a in [];", "is empty", "action a attributes {};" },
        { "action a; entity A in Action;", "not `Action`", "action a; entity A { a: Action };" },
        { "entity A; action a appliesTo { principal: A, resource: Action };", "not `Action`",
          "action a; namespace N { type Action = Long; }" },
        { "action a in b;", "unknown action", "action a in [\"b\"]; action b;" },
        { "entity A; action a appliesTo { principal: A };", "`resource`",
          "entity A; action a appliesTo { resource: A, principal: [A] };" },
        { "entity A; action a appliesTo { principal: A, resource: A, context: Long };",
          "must be a record",
          "entity A; type C = {}; action a appliesTo { principal: A, resource: A, context: C };" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_refused((struct texts){ "", .schema = cases[i].wrong }, cases[i].message);
        assert_accepted((struct texts){ "", .schema = cases[i].right });
    }
}

TEST(the_last_of_two_attributes_with_one_name_counts_and_is_warned_of) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ "permit () when { principal.x > 1 };",
                                  .schema = "entity A { x: String, x: Long };"
                                            "action a appliesTo { principal: A, resource: A };" });
    assert_true(dw_policy_validate(l.policy, &l.diags));
    assert_int_equal(l.diags.count, 1);
    assert_contains(l.diags.items[0].message, "`x` is declared twice");
}

TEST(a_mistake_in_an_event_schema_gives_one_message) {
    static const struct mistake cases[] = {
        { "", "expected `event`", "event <A>::e {}" },
        { "max_window = 0s event <A>::e {}", "above 0", "max_window = 7d event <A>::e {}" },
        { "event <A>::e { ...inputs(B) }", "variable is `A`", "event <B>::e { ...inputs(B), }" },
        { "event <A>::e { ...inputs(A), input: Long }", "declared twice",
          "event <A>::e { m: { ...inputs(A) }, input: Long }" },
        { "event <A>::e { pin f: Long }", "go together", "event <A>::e { pin: Long }" },
        { "event <A>::e { f: Long = context.f }", "go together",
          "event <A>::e { pin f: Long = context.f }" },
        { "event <A>::e { pin g: { f: Long } = context.g }", "group cannot",
          "event <A>::e { g: { pin f: Long = context.g.f } }" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_refused((struct texts){ "", .events = cases[i].wrong }, cases[i].message);
        assert_accepted((struct texts){ "", .events = cases[i].right });
    }
}

TEST(an_event_schema_sets_the_kinds_fields_and_longest_window) {
    const char *events = "max_window = 7d decision event <A>::ask { m: { ...inputs(A) } }";
    assert_accepted((struct texts){
        TEMPORAL("formerly within 7d " PAY "::ask{ m.input.amount: 1 }"), .events = events });
    assert_refused(
        (struct texts){ TEMPORAL("formerly within 8d " PAY "::ask{}"), .events = events },
        "limit of 168h");
    assert_refused((struct texts){ TEMPORAL(PAYS), .events = events }, "unknown kind");
}

TEST(a_type_that_is_vast_when_written_out_is_refused) {
    SCOPED(buf_free) struct buf schema = { 0 };
    buf_add_str(&schema, "type T0 = Long;");
    for (int i = 1; i <= 60; i++) {
        buf_printf(&schema, "type T%d = { a: T%d, b: T%d };", i, i - 1, i - 1);
        if (i == 10)
            assert_accepted((struct texts){ "", .schema = buf_str(&schema) });
    }
    assert_refused((struct texts){ "", .schema = buf_str(&schema) }, "limit of 65536 parts");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_in_an_action_schema_gives_one_message),
        cmocka_unit_test(the_last_of_two_attributes_with_one_name_counts_and_is_warned_of),
        cmocka_unit_test(a_mistake_in_an_event_schema_gives_one_message),
        cmocka_unit_test(an_event_schema_sets_the_kinds_fields_and_longest_window),
        cmocka_unit_test(a_type_that_is_vast_when_written_out_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

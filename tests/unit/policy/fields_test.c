#include "peer.h"

#define SPENT "sum_within(a, 24h, " HTTP_EVENT "response{ input.fields.amount: a })"
#define BUDGET \
    PERMIT_ALL FORBID_HTTP("budget") "when temporal { " SPENT \
                                     " + context.input.fields.amount > 10000 };"

static struct field_config declared[2];

static void declare(enum field_type amount) {
    declared[0] = (struct field_config){ .name = "amount", .type = amount };
    declared[1] = (struct field_config){ .name = "live", .type = FIELD_BOOL };
    box.config.gateway = (struct gateway_config){ .fields = declared, .field_count = 2 };
}

static struct channel_call with_fields(const struct request_field *fields, size_t count) {
    struct channel_call call = ask_call(post_request("/charges"));
    call.request.http.fields = fields;
    call.request.http.field_count = count;
    return call;
}

static struct heard *charge(int64_t amount) {
    return peer_call(with_fields(&(struct request_field){ "amount", FIELD_LONG, amount, NULL }, 1));
}

static struct heard *charge_text(const char *amount) {
    return peer_call(with_fields(&(struct request_field){ "amount", FIELD_STRING, 0, amount }, 1));
}

TEST(a_sum_over_a_field_is_exact_and_survives_a_restart) {
    declare(FIELD_LONG);
    box.limits.snapshot_bytes = 1;
    peer_start(BUDGET);
    struct heard *first = charge(6000), *second = charge(5000);
    assert_waiting(second);
    finish(first, 200);
    assert_denied(second, "[policy: budget]");
    assert_int_equal(journal_count("fields={amount=6000}"), 2);
    peer_start(BUDGET);
    assert_denied(charge(4001), "[policy: budget]");
    peer_start(BUDGET " ");
    assert_denied(charge(4001), "[policy: budget]");
    assert_permitted(charge(4000));
    assert_permitted(ask(post_request("/no-fields")));
}

TEST(either_form_of_has_guards_a_field) {
    static const char *const policies[] = {
        PERMIT_ALL FORBID_HTTP(
            "big") "when { context.input has fields.amount && context.input.fields.amount > 5 };",
        PERMIT_ALL FORBID_HTTP(
            "big") "when { context.input.fields has amount && context.input.fields.amount > 5 };",
    };
    declare(FIELD_LONG);
    for (size_t i = 0; i < COUNT(policies); i++) {
        peer_start(policies[i]);
        assert_denied(charge(6), "[policy: big]");
        assert_permitted(charge(5));
        assert_permitted(ask(post_request("/")));
    }
}

TEST(an_undeclared_field_is_refused_at_load) {
    static const char *const policies[] = {
        FORBID_HTTP("x") "when { context.input has fields.amout };",
        FORBID_HTTP("x") "when temporal { formerly within 1h " HTTP_EVENT
                         "response{ input.fields.amout: 1 } };",
    };
    for (size_t i = 0; i < COUNT(policies); i++) {
        box.config.gateway.field_count = 0;
        assert_null(fixture_try(policies[i]));
        assert_contains(buf_str(&box.complaints), "add [gateway.fields.amout] to the config");
        declare(FIELD_LONG);
        assert_null(fixture_try(policies[i]));
        assert_contains(buf_str(&box.complaints),
                        "`amout` is not declared; did you mean `amount`?");
    }
}

TEST(a_past_value_of_another_type_is_not_seen) {
    static const char once[] =
        PERMIT_ALL FORBID_HTTP("once") "when temporal { formerly within 1h " HTTP_EVENT
                                       "response{ input.fields.amount: * } };";
    box.limits.snapshot_bytes = 1;
    declare(FIELD_STRING);
    peer_start(once);
    finish(charge_text("many"), 200);
    assert_denied(charge_text("more"), "[policy: once]");
    peer_stop();
    declare(FIELD_LONG);
    peer_start(once); /* The same text, so only the schema tells the snapshot apart. */
    finish(charge(1), 200);
    peer_start(BUDGET);
    assert_denied(charge(10000), "[policy: budget]");
    assert_permitted(charge(9999));
    peer_stop();
    box.config.gateway.field_count = 0;
    peer_start(CAPPED); /* The events themselves still count. */
    assert_denied(ask(post_request("/")), "[policy: cap]");
}

TEST(the_monitor_checks_each_field_again) {
    static char long_text[FIELD_TEXT_MAX + 2];
    static const struct {
        struct request_field fields[2];
        const char *complaint;
    } cases[] = {
        { { { "other", FIELD_LONG, 1, NULL } }, "not declared" },
        { { { "amount", FIELD_LONG, 1, NULL } }, "not of that type" },
        { { { "live", FIELD_BOOL, 1, NULL }, { "live", FIELD_BOOL, 0, NULL } }, "twice" },
        { { { "live", FIELD_BOOL, 2, NULL } }, "malformed" },
        { { { "amount", FIELD_STRING, 0, "\xff" } }, "malformed" },
        { { { "amount", FIELD_STRING, 0, long_text } }, "malformed" },
    };
    memset(long_text, 'x', FIELD_TEXT_MAX + 1);
    declare(FIELD_STRING);
    for (size_t i = 0; i < COUNT(cases); i++) {
        peer_start(PERMIT_ALL);
        assert_permitted(charge_text(long_text + 1));
        assert_contains(peer_break(with_fields(cases[i].fields, cases[i].fields[1].name ? 2 : 1)),
                        cases[i].complaint);
        assert_int_equal(journal_count("kind=<request>"), i + 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PEER_CASE(a_sum_over_a_field_is_exact_and_survives_a_restart),
        PEER_CASE(either_form_of_has_guards_a_field),
        PEER_CASE(an_undeclared_field_is_refused_at_load),
        PEER_CASE(a_past_value_of_another_type_is_not_seen),
        PEER_CASE(the_monitor_checks_each_field_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

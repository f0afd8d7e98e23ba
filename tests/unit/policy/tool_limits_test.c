#include "servers.h"

#define AT_MOST(action, kind, test) \
    PERMIT_ALL FORBID("cap", action) "when temporal { count_within(1h, " action "::" kind \
                                     "{}) " test " };"
#define BUDGET \
    PERMIT_ALL FORBID("budget", CHARGE) "when temporal { sum_within(a, 24h, " CHARGE \
                                        "::response{ input.amount: a, output.is_error: false }) " \
                                        "+ context.input.amount > 100 };"

static struct link *start(const char *policy) {
    peer_start(policy);
    struct link *l = broker(PAY);
    assert_permitted(list(l, PAY, PAY_TOOLS));
    return l;
}

static struct channel_call charge(int amount) {
    return tool_call(PAY, "charge", arena_format(&peer.arena, "{'amount': %d}", amount));
}

TEST(a_limit_on_requests_admits_just_its_number) {
    static const char *const policies[] = { AT_MOST(MCP, "request", "> 60"),
                                            AT_MOST(CHARGE, "request", "> 60") };
    for (size_t i = 0; i < COUNT(policies); i++) {
        struct link *l = start(policies[i]);
        peer_pass(3601);
        for (int n = 0; n < 60; n++)
            assert_permitted(link_call(l, charge(1)));
        assert_denied(link_call(l, charge(1)), "[policy: cap]");
    }
}

TEST(parallel_calls_over_many_connections_meet_a_limit_exactly_at_either_gate) {
    static const char *const policies[] = { AT_MOST(MCP, "response", ">= 3"),
                                            AT_MOST(CHARGE, "response", ">= 3") };
    for (size_t i = 0; i < COUNT(policies); i++) {
        start(policies[i]);
        peer_pass(3601);
        struct link *links[20];
        struct heard *heard[20];
        for (size_t n = 0; n < COUNT(heard); n++)
            heard[n] = link_call(links[n] = broker(PAY), charge(1));
        for (size_t n = 0; n < 3; n++) {
            assert_waiting(heard[3]);
            reply(links[n], heard[n], false);
        }
        for (size_t n = 3; n < COUNT(heard); n++) {
            assert_denied(heard[n], "[policy: cap]");
            assert_int_equal(heard[n]->answer.by_tool_gate, i);
        }
    }
}

TEST(a_call_that_fails_gives_its_share_of_a_sum_to_one_that_waits) {
    struct link *l = start(BUDGET);
    struct heard *first = link_call(l, charge(60)), *second = link_call(l, charge(60));
    assert_waiting(second);
    assert_permitted(run(l, PAY, "refund", "{}"));
    assert_denied(link_call(l, charge(101)), "[policy: budget]");
    reply(l, first, true);
    reply(l, second, false);
    assert_denied(link_call(l, charge(41)), "[policy: budget]");
    assert_permitted(link_call(l, charge(40)));
    struct heard *late = link_call(l, charge(1));
    peer_pass(31);
    assert_denied(late, "[enforcement:in-flight]");
    assert_denied(late, "[policy: budget]");
}

TEST(a_peer_that_ends_loses_its_permits_and_its_place_in_the_line) {
    struct link *l = start(BUDGET), *gone = broker(PAY);
    assert_permitted(link_call(gone, charge(60)));
    assert_waiting(link_call(gone, charge(41)));
    struct heard *small = link_call(l, charge(40)), *large = link_call(l, charge(41));
    assert_waiting(small);
    link_close(gone);
    peer_pump();
    assert_permitted(small);
    assert_denied(large, "[policy: budget]");
    assert_int_equal(journal_count("unsure"), 1);
}

static void charge_and_die(void) {
    peer_serve();
    struct link *l = broker(PAY);
    list(l, PAY, PAY_TOOLS);
    assert_permitted(run(l, PAY, "charge", "{'amount': 30}"));
    assert_permitted(link_call(l, charge(40)));
}

TEST(a_rule_added_after_a_crash_counts_the_recorded_and_the_lost) {
    fixture_crash(PERMIT_ALL, charge_and_die);
    for (int round = 0; round < 2; round++)
        assert_denied(link_call(start(BUDGET), charge(31)), "[policy: budget]");
    assert_permitted(link_call(start(BUDGET), charge(30)));
}

TEST(recorded_calls_count_before_any_list_and_a_lost_one_meets_no_precondition) {
    box.limits = SMALL_LIMITS;
    fixture_crash(PERMIT_ALL, charge_and_die);
    for (int amount = 30; amount <= 40; amount += 10) {
        const char *policy = arena_format(
            &peer.arena,
            PERMIT_ALL FORBID_HTTP("paid") "unless temporal { formerly within 1h " CHARGE
                                           "::response{ input.amount: %d } };",
            amount);
        for (int round = 0; round < 2; round++) { /* The second starts from the snapshot. */
            peer_start(policy);
            assert_int_equal(ask(post_request("/"))->answer.yes, amount == 30);
        }
        assert_true(journal_file_exists("snapshot"));
    }
}

static struct heard *call_over(const struct heard *carrier) {
    struct channel_call call = tool_call(REMOTE, "read", "{}");
    assert_permitted(carrier);
    call.relies_on[call.relies_count++] = carrier->answer.permit;
    return peer_call(call);
}

TEST(calls_never_wait_for_each_others_carriers_in_a_ring) {
    peer_start(PERMIT_ALL FORBID("once", MCP) "when temporal { formerly within 1h " HTTP_EVENT
                                              "response{} };");
    list(peer.gateway, REMOTE, FILE_TOOLS);
    struct heard *one = ask(post_request("/")), *two = ask(post_request("/"));
    struct heard *first = call_over(one);
    assert_waiting(first);
    struct heard *second = call_over(two);
    assert_true(first->answer.yes != second->answer.yes);
    finish(first->answer.yes ? one : two, 200);
    assert_denied(first->answer.yes ? second : first, "[policy: once]");
}

TEST(a_call_does_not_wait_behind_a_request_that_waits_for_its_carrier) {
    peer_start(PERMIT_ALL "forbid (principal, action, resource)\n"
                          "when temporal { formerly within 1h " HTTP_EVENT "response{} };");
    list(peer.gateway, REMOTE, FILE_TOOLS);
    struct heard *carrier = ask(post_request("/"));
    assert_waiting(ask(post_request("/")));
    assert_permitted(call_over(carrier));
}

TEST(a_request_waits_for_a_tool_call_whose_success_would_deny_it) {
    struct link *l = start(PERMIT_ALL FORBID_HTTP(
        "leak") "when temporal { formerly within 1h " CHARGE "::response{} };");
    struct heard *open = link_call(l, charge(1)), *upload = ask(post_request("/"));
    assert_waiting(upload);
    reply(l, open, false);
    assert_denied(upload, "[policy: leak]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MCP_CASE(a_limit_on_requests_admits_just_its_number),
        MCP_CASE(parallel_calls_over_many_connections_meet_a_limit_exactly_at_either_gate),
        MCP_CASE(a_call_that_fails_gives_its_share_of_a_sum_to_one_that_waits),
        MCP_CASE(a_peer_that_ends_loses_its_permits_and_its_place_in_the_line),
        MCP_CASE(a_rule_added_after_a_crash_counts_the_recorded_and_the_lost),
        MCP_CASE(recorded_calls_count_before_any_list_and_a_lost_one_meets_no_precondition),
        MCP_CASE(calls_never_wait_for_each_others_carriers_in_a_ring),
        MCP_CASE(a_call_does_not_wait_behind_a_request_that_waits_for_its_carrier),
        MCP_CASE(a_request_waits_for_a_tool_call_whose_success_would_deny_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "clocks.h"
#include "peer.h"
#include "policy/docket/docket.h"
#include "policy/holds/petition.h"

#include <stdatomic.h>

#define POSTS_CAPPED \
    PERMIT_ALL FORBID_HTTP( \
        "cap") "when { context.input.method == \"POST\" } when temporal { " \
               "count_within(10m, " HTTP_EVENT \
               "response{ input.method: \"POST\", output.status: 200 }) >= 2 };"
#define BYTES_CAPPED \
    PERMIT_ALL FORBID_HTTP("bytes") "when temporal { sum_within(n, 1h, " HTTP_EVENT \
                                    "response{ input.body_bytes: n, output.status: 200 }) + " \
                                    "context.input.body_bytes > 100 };"

static struct heard *ask_post(void) {
    return ask(post_request("/"));
}

static struct heard *ask_bytes(int64_t bytes) {
    struct request r = post_request("/");
    r.http.body_bytes = bytes;
    return ask(r);
}

static void finish_sending(const struct heard *permitted, int64_t bytes) {
    struct channel_call report = report_call(permitted, 200);
    report.outcome = (struct outcome){ OUTCOME_COMPLETED, 200, bytes };
    assert_permitted(peer_call(report));
}

TEST(a_request_past_the_limit_waits_unrecorded_and_is_then_denied) {
    peer_start(POSTS_CAPPED);
    struct heard *first = ask_post(), *second = ask_post(), *third = ask_post();
    finish(first, 200);
    assert_waiting(third);
    assert_int_equal(journal_count("kind=<request>"), 2);
    finish(second, 200);
    assert_denied(third, "[policy: cap]");
    assert_int_equal(journal_count("kind=<request>"), 3);
    assert_contains(buf_str(&peer.told), "[policy: cap]");
}

TEST(the_oldest_that_waits_takes_the_place_of_a_failure) {
    peer_start(POSTS_CAPPED);
    struct heard *first = ask_post(), *second = ask_post();
    struct heard *third = ask_post(), *fourth = ask_post();
    /* In the same packet as the report that frees the place. */
    peer_queue(report_call(first, 500));
    struct heard *late = ask_post();
    assert_permitted(third);
    assert_waiting(fourth);
    assert_waiting(late);
    peer_call((struct channel_call){ CALL_REPORT, .permit = second->answer.permit });
    assert_permitted(fourth);
    assert_waiting(late);
}

TEST(an_unrelated_request_never_waits) {
    peer_start(POSTS_CAPPED);
    ask_post();
    ask_post();
    assert_waiting(ask_post());
    struct request get = post_request("/");
    get.http.method = "GET";
    assert_permitted(ask(get));
}

TEST(a_small_request_does_not_take_what_an_earlier_large_one_is_owed) {
    peer_start(BYTES_CAPPED);
    struct heard *flying = ask_bytes(60), *large = ask_bytes(70), *small = ask_bytes(40);
    assert_waiting(small);
    assert_denied(ask_bytes(101), "[policy: bytes]");
    finish(flying, 500);
    assert_permitted(large);
    assert_waiting(small);
    finish(large, 500);
    assert_permitted(small);
}

TEST(a_wait_ends_after_thirty_seconds_and_names_the_rule) {
    peer_start(POSTS_CAPPED);
    struct heard *first = ask_post();
    ask_post();
    struct heard *early = ask_post();
    peer_pass(20);
    struct heard *late = ask_post();
    assert_waiting(early);
    peer_pass(10);
    assert_denied(early, "[enforcement:in-flight]: It waited 30 s for earlier requests to finish, "
                         "and if they succeed it is denied by [policy: cap].");
    assert_int_equal(journal_count("enforcement:in-flight>"), 1);
    finish(first, 500);
    assert_permitted(late);
}

TEST(a_place_that_time_frees_is_taken) {
    peer_start(POSTS_CAPPED);
    finish(ask_post(), 200);
    peer_pass(590);
    ask_post();
    struct heard *waiting = ask_post();
    assert_waiting(waiting);
    peer_pass(11);
    assert_permitted(waiting);
}

/* History alone denies the request until an event expires, and from then on what is in flight does.
 * So there is no moment at which it may go. */
TEST(an_expiry_during_a_decision_does_not_hide_a_request_in_flight) {
    peer_start(BYTES_CAPPED);
    leap = 2 * HOUR;
    for (time_t reading = 1, unread = 0; !unread; reading++) {
        finish_sending(ask_bytes(60), 60);
        struct heard *flying = ask_bytes(30);
        assert_permitted(flying);
        readings_to_leap = reading;
        struct heard *large = ask_bytes(80);
        unread = atomic_exchange(&readings_to_leap, 0);
        assert_false(large->answer.yes);
        finish_sending(flying, 30);
        assert_denied(large, "[policy: bytes]");
        elapsed += leap;
    }
    assert_permitted(ask_bytes(80));
}

TEST(nor_a_file_operation_that_has_not_ended) {
    fixture_start(PERMIT_ALL "forbid (principal, action, resource) when temporal { formerly within "
                             "1h Box::Action::\"fs:write\"::response{} } when { action == "
                             "Box::Action::\"fs:read\" };");
    struct petition calls[2] = { 0 };
    struct request write = file_request(FS_WRITE_CONTENT, "/w");
    struct request read = file_request(FS_READ_CONTENT, "/r");
    write.petition = &calls[0];
    read.petition = &calls[1];
    leap = 2 * HOUR;
    for (time_t reading = 1; reading <= 4; reading++) {
        assert_true(attempt(write, OUTCOME_COMPLETED, 0));
        struct permit *open = must_permit(write);
        readings_to_leap = reading;
        assert_false(permits(read));
        readings_to_leap = 0;
        assert_true(policy_report(box.policy, open, (struct outcome){ .kind = OUTCOME_FAILED }));
        elapsed += leap;
        assert_true(permits(read));
    }
}

TEST(a_request_in_flight_satisfies_no_precondition) {
    peer_start(PERMIT_ALL FORBID_HTTP("login") "when { context.input.path == \"/\" } unless "
                                               "temporal { formerly within 1h " HTTP_EVENT
                                               "response{ input.path: \"/login\" } };");
    struct heard *login = ask(post_request("/login"));
    assert_denied(ask_post(), "[policy: login]");
    finish(login, 200);
    assert_permitted(ask_post());
}

TEST(dials_are_exact_and_never_wait_for_the_request_that_they_serve) {
    static const struct request dial = { ACTION_NET_CONNECT,
                                         .net = { "a.test", "192.0.2.1", 443 } };
    peer_start(PERMIT_ALL "@id(\"one\") forbid (principal, action, resource) when { temporal { "
                          "formerly within 1h " HTTP_EVENT
                          "response{} } || temporal { formerly within 1h "
                          "Box::Action::\"net:connect\"::response{} } };");
    assert_permitted(ask_post());
    struct heard *first = ask(dial), *second = ask(dial);
    assert_waiting(second);
    finish(first, 0);
    assert_denied(second, "[policy: one]");
}

TEST(a_full_line_denies_at_once_and_the_box_goes_on) {
    peer_start(POSTS_CAPPED);
    struct heard *first = ask_post(), *last = NULL;
    ask_post();
    struct heard *oldest = ask_post();
    for (size_t i = 1; i < DOCKET_WAITING_MAX; i++)
        last = peer_queue(ask_call(post_request("/")));
    assert_denied(ask_post(), "would have to wait behind 4096 other requests");
    assert_waiting(last);
    finish(first, 500);
    assert_permitted(oldest);
    assert_waiting(ask_post());
}

TEST(a_long_line_is_decided_in_parts_and_to_its_end) {
    peer_start(POSTS_CAPPED);
    struct heard *first = ask_post(), *last = NULL;
    finish(ask_post(), 200);
    for (size_t i = 0; i < DOCKET_WAITING_MAX; i++)
        last = peer_queue(ask_call(post_request("/")));
    peer_pump();
    channel_server_tick(peer.server);
    assert_true(channel_server_work(peer.server));
    finish(first, 200);
    assert_denied(last, "[policy: cap]");
    assert_true(channel_client_is_idle(peer.gateway->client));
}

TEST(a_request_that_still_waits_at_the_end_leaves_no_trace) {
    peer_start(POSTS_CAPPED);
    ask_post();
    ask_post();
    assert_waiting(ask_post());
    peer_stop();
    assert_int_equal(journal_count("kind=<request>"), 2);
    assert_int_equal(journal_count("unsure=true"), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PEER_CASE(a_request_past_the_limit_waits_unrecorded_and_is_then_denied),
        PEER_CASE(the_oldest_that_waits_takes_the_place_of_a_failure),
        PEER_CASE(an_unrelated_request_never_waits),
        PEER_CASE(a_small_request_does_not_take_what_an_earlier_large_one_is_owed),
        PEER_CASE(a_wait_ends_after_thirty_seconds_and_names_the_rule),
        PEER_CASE(a_place_that_time_frees_is_taken),
        PEER_CASE(an_expiry_during_a_decision_does_not_hide_a_request_in_flight),
        CASE(nor_a_file_operation_that_has_not_ended),
        PEER_CASE(a_request_in_flight_satisfies_no_precondition),
        PEER_CASE(dials_are_exact_and_never_wait_for_the_request_that_they_serve),
        PEER_CASE(a_full_line_denies_at_once_and_the_box_goes_on),
        PEER_CASE(a_long_line_is_decided_in_parts_and_to_its_end),
        PEER_CASE(a_request_that_still_waits_at_the_end_leaves_no_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

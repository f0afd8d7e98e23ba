#include "peer.h"
#include "policy/epoch.h"

#include <sys/mman.h>

#define CUSTOMERS \
    "when temporal { formerly within 1h Box::Action::\"fs:read\"::response{ input.path like " \
    "\"~/customers/*\" } };"
#define NO_LEAK PERMIT_ALL FORBID_HTTP("leak") CUSTOMERS

static const struct request lookup = { ACTION_NET_CONNECT, .net = { "a.test", NULL, 443 } };

static void read_path(const char *path) {
    assert_true(attempt(file_request(FS_READ_CONTENT, path), OUTCOME_DESCRIPTOR, 0));
}

static void read_customers(void) {
    read_path("/home/ann/customers/list");
}

static struct heard *ask_under(struct request r, const struct heard *permitted) {
    struct channel_call call = ask_call(r);
    call.relies_on[call.relies_count++] = permitted->answer.permit;
    return peer_call(call);
}

TEST(the_epoch_moves_only_for_a_watched_event) {
    peer_start(NO_LEAK);
    assert_int_equal(channel_client_epoch(peer.gateway->client), 0);
    uint64_t epoch = ask(post_request("/"))->answer.epoch;
    assert_int_not_equal(epoch, 0);
    read_path("/home/ann/notes");
    assert_int_equal(channel_client_epoch(peer.gateway->client), epoch);
    read_customers();
    assert_int_not_equal(channel_client_epoch(peer.gateway->client), epoch);
}

TEST(the_epoch_stands_still_if_no_network_rule_looks_back) {
    peer_start(PERMIT_ALL
               "forbid (principal, action == Box::Action::\"fs:write\", resource) " CUSTOMERS);
    uint64_t epoch = ask(post_request("/"))->answer.epoch;
    read_customers();
    peer_pass(1);
    assert_int_equal(channel_client_epoch(peer.gateway->client), epoch);
}

TEST(a_reader_cannot_change_the_epoch) {
    struct epoch epoch = EPOCH_CLOSED;
    struct err e;
    assert_true(epoch_open(&epoch, &e));
    const struct shared *shared = epoch_map(epoch.fd, &e);
    assert_int_equal(mprotect((void *)shared, 8, PROT_READ | PROT_WRITE), -1);
    assert_ptr_equal(mmap(NULL, 8, PROT_WRITE, MAP_SHARED, epoch.fd, 0), MAP_FAILED);
    assert_int_equal(write(epoch.fd, "x", 1), -1);
    assert_int_equal(ftruncate(epoch.fd, 0), -1);
    ++epoch.shared->count;
    assert_int_equal(shared->count, 2);
    epoch_unmap(shared);
    epoch_close(&epoch);
}

TEST(a_lapsed_permit_is_told_and_logged_but_adds_nothing_to_history) {
    peer_start(NO_LEAK);
    struct heard *socket = ask(post_request("/ws"));
    finish(socket, 101);
    peer_pass(1);
    struct heard *holding = recheck(socket);
    assert_permitted(holding);
    assert_int_equal(holding->answer.epoch, channel_client_epoch(peer.gateway->client));
    read_customers();
    size_t entries = journal_count("kind=");
    struct heard *lapsed = recheck(socket);
    assert_denied(lapsed, "'chat.test:443/ws' [policy: leak]");
    assert_true(lapsed->answer.stale);
    assert_contains(buf_str(&peer.told), lapsed->text);
    assert_int_equal(journal_count("kind="), entries);
    json_t *records = fixture_records();
    json_t *last = json_array_get(records, json_array_size(records) - 1);
    assert_string_equal(json_string_value(json_object_get(last, "strands.box.policy.note")),
                        "withdrawn");
    assert_string_equal(json_string_value(json_object_get(last, "severity")), "deny");
    json_decref(records);
}

TEST(what_the_deciding_hook_records_comes_before_a_recheck) {
    peer_start(NO_LEAK);
    struct heard *upload = ask(post_request("/"));
    peer.deciding = read_customers;
    assert_denied(recheck(upload), "[policy: leak]");
}

TEST(nothing_is_asked_under_a_lapsed_permit) {
    peer_start(PERMIT_ALL "@id(\"leak\") forbid (principal, action == "
                          "Box::Action::\"net:connect\", resource) " CUSTOMERS);
    struct heard *connection = ask(lookup);
    assert_permitted(ask_under(post_request("/before"), connection));
    read_customers();
    struct heard *after = ask_under(post_request("/after"), connection);
    assert_denied(after, "[policy: leak]");
    assert_true(after->answer.stale);
    assert_int_equal(journal_count("/after"), 0);
    assert_int_equal(peer.told.len, 0);
}

TEST(a_request_that_waited_is_held_to_a_permit_that_was_released_meanwhile) {
    peer_start(CAPPED "@id(\"leak\") forbid (principal, action == Box::Action::\"net:connect\", "
                      "resource) " CUSTOMERS);
    struct heard *connection = ask(lookup), *first = ask(post_request("/"));
    ask(post_request("/"));
    struct heard *waiting = ask_under(post_request("/"), connection);
    peer_call((struct channel_call){ CALL_REPORT, .permit = connection->answer.permit,
                                     .outcome = { OUTCOME_NONE } });
    assert_waiting(waiting);
    read_customers();
    finish(first, 500);
    assert_denied(waiting, "[policy: leak]");
}

TEST(a_permit_does_not_count_against_itself) {
    peer_start(CAPPED);
    struct heard *first = ask(post_request("/")), *second = ask(post_request("/"));
    finish(first, 200);
    finish(second, 200);
    assert_denied(ask(post_request("/")), "[policy: cap]");
    assert_permitted(recheck(first));
    assert_permitted(recheck(second));
}

TEST(a_dial_does_not_count_against_its_own_lookup) {
    peer_start(
        PERMIT_ALL
        "@id(\"one\") forbid (principal, action == Box::Action::\"net:connect\", resource) when "
        "temporal { count_within(1h, Box::Action::\"net:connect\"::response{}) >= 1 };");
    struct heard *name = ask(lookup), *dial = ask_under(lookup, name);
    finish(dial, 0);
    assert_permitted(peer_call((struct channel_call){
        CALL_RECHECK,
        .relies_on = { name->answer.permit, dial->answer.permit, dial->answer.permit },
        .relies_count = 3 }));
    assert_denied(ask(lookup), "[policy: one]");
}

TEST(attempts_that_a_limit_turns_away_do_not_cut_off_those_it_let_in) {
    peer_start(PERMIT_ALL FORBID_HTTP("tries") "when temporal { count_within(1h, " HTTP_EVENT
                                               "request{}) > 2 };");
    struct heard *first = ask(post_request("/")), *second = ask(post_request("/"));
    for (size_t i = 0; i < 50; i++)
        assert_denied(ask(post_request("/")), "[policy: tries]");
    assert_permitted(recheck(first));
    assert_permitted(recheck(second));
}

TEST(a_denied_attempt_of_another_action_takes_a_permit_away) {
    peer_start(PERMIT_ALL
               "forbid (principal, action == Box::Action::\"net:connect\", resource);" FORBID_HTTP(
                   "tripped") "when temporal { formerly within 1h "
                              "Box::Action::\"net:connect\"::request{} };");
    struct heard *upload = ask(post_request("/"));
    assert_denied(ask(lookup), "policy_1");
    assert_denied(recheck(upload), "[policy: tripped]");
}

TEST(a_permit_lapses_with_time_alone) {
    peer_start(PERMIT_ALL FORBID_HTTP(
        "fresh") "unless temporal { formerly within 15m Box::Action::\"fs:read\"::response{} };");
    read_customers();
    struct heard *upload = ask(post_request("/"));
    peer_pass(14 * 60);
    struct heard *holding = recheck(upload);
    assert_permitted(holding);
    peer_pass(2 * 60);
    assert_int_not_equal(channel_client_epoch(peer.gateway->client), holding->answer.epoch);
    assert_denied(recheck(upload), "[policy: fresh]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PEER_CASE(the_epoch_moves_only_for_a_watched_event),
        PEER_CASE(the_epoch_stands_still_if_no_network_rule_looks_back),
        PEER_CASE(a_reader_cannot_change_the_epoch),
        PEER_CASE(a_lapsed_permit_is_told_and_logged_but_adds_nothing_to_history),
        PEER_CASE(what_the_deciding_hook_records_comes_before_a_recheck),
        PEER_CASE(nothing_is_asked_under_a_lapsed_permit),
        PEER_CASE(a_request_that_waited_is_held_to_a_permit_that_was_released_meanwhile),
        PEER_CASE(a_permit_does_not_count_against_itself),
        PEER_CASE(a_dial_does_not_count_against_its_own_lookup),
        PEER_CASE(attempts_that_a_limit_turns_away_do_not_cut_off_those_it_let_in),
        PEER_CASE(a_denied_attempt_of_another_action_takes_a_permit_away),
        PEER_CASE(a_permit_lapses_with_time_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

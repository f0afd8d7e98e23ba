#include "base/io.h"
#include "policy/refusals.h"
#include "servers.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static size_t syncs;

/* Replaces the C library's. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is reserved. */
int fdatasync(int fd) {
    syncs++;
    return (int)syscall(SYS_fdatasync, fd);
}

static void send_and_step(void) {
    struct err e;
    bool full;
    assert_true(channel_client_send(peer.gateway->client, &full, &e));
    assert_int_equal(channel_peer_step(peer.gateway->served, &e), CHANNEL_OPEN);
}

static size_t records_with(const char *key, const char *value) {
    json_t *records = fixture_records(), *record;
    size_t i, count = 0;
    json_array_foreach(records, i, record) {
        count += strcmp(json_string_value(json_object_get(record, key)) ?: "", value) == 0;
    }
    json_decref(records);
    return count;
}

TEST(a_batch_is_recorded_and_synced_once_before_it_is_answered) {
    peer_start(PERMIT_ALL FORBID_HTTP("tries") "when temporal { count_within(1h, " HTTP_EVENT
                                               "request{}) > 90 };");
    peer_pump();
    for (size_t i = 0; i < 100; i++)
        peer_queue(ask_call(post_request("/")));
    syncs = 0;
    send_and_step();
    assert_int_equal(syncs, 1);
    assert_int_equal(journal_count("kind=<request>"), 100);
    assert_int_equal(records_with("severity", "permit"), 90);
    assert_int_equal(records_with("severity", "deny"), 10);
    char byte;
    assert_int_equal(recv(peer.gateway->sockets[0], &byte, 1, MSG_DONTWAIT), 1);
    assert_int_equal(recv(peer.gateway->sockets[0], &byte, 1, MSG_DONTWAIT), -1);
}

TEST(nothing_is_synced_for_events_that_no_rule_watches) {
    peer_start(PERMIT_ALL);
    syncs = 0;
    finish(ask(post_request("/")), 200);
    assert_permitted(ask(post_request("/")));
    assert_int_equal(syncs, 0);
}

TEST(a_batch_that_cannot_be_written_permits_nothing) {
    struct rlimit limit;
    peer_start(PERMIT_ALL);
    struct heard *open = ask(post_request("/"));
    struct heard *first = peer_queue(ask_call(post_request("/")));
    struct heard *report = peer_queue(report_call(open, 200));
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1, limit.rlim_max }), 0);
    peer_pump();
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
    assert_denied(first, "could not be evaluated");
    assert_true(report->answered && !report->answer.yes);
    assert_int_not_equal(channel_client_epoch(peer.gateway->client), open->answer.epoch);
    assert_denied(recheck(open), "could not be evaluated");
}

TEST(an_ask_past_the_open_permits_is_denied_until_one_is_released) {
    peer_start(PERMIT_ALL);
    struct heard *first = ask(post_request("/")), *last = NULL;
    finish(first, 101);
    for (size_t i = 1; i < CHANNEL_PERMITS_MAX; i++)
        last = peer_queue(ask_call(post_request("/")));
    assert_denied(ask(post_request("/")), "the limit of 16384 open connections and requests");
    assert_permitted(last);
    assert_permitted(
        peer_call((struct channel_call){ CALL_RELEASE, .permit = first->answer.permit }));
    assert_permitted(ask(post_request("/")));
    assert_true(channel_client_is_idle(peer.gateway->client));
}

TEST(a_client_that_reads_late_stalls_only_itself_and_loses_no_answer) {
    char path[1000] = "/";
    memset(path + 1, 'x', sizeof path - 2);
    peer_start(NULL);
    for (size_t i = 0; i < 1000; i++)
        peer_queue(ask_call(post_request(path)));
    for (size_t i = 0; i < 100; i++)
        send_and_step();
    assert_int_equal(channel_peer_events(peer.gateway->served), POLLOUT);
    assert_in_range(journal_count("kind=<request>"), 1, 999);
    peer_pump();
    assert_true(channel_client_is_idle(peer.gateway->client));
    assert_int_equal(journal_count("kind=<request>"), 1000);
}

TEST(a_report_that_a_departed_client_left_behind_is_recorded) {
    struct err e;
    bool full;
    peer_start(PERMIT_ALL);
    struct heard *open = ask(post_request("/"));
    peer_queue(ask_call(post_request("/unheard")));
    send_and_step();
    peer_queue(report_call(open, 204));
    assert_true(channel_client_send(peer.gateway->client, &full, &e));
    drop_fd(&peer.gateway->sockets[0]);
    enum channel_state last = CHANNEL_OPEN;
    for (size_t i = 0; i < 3 && last == CHANNEL_OPEN; i++)
        last = channel_peer_step(peer.gateway->served, &e);
    assert_int_equal(last, CHANNEL_CLOSED);
    assert_int_equal(journal_count("status=204"), 1);
}

TEST(a_call_about_a_permit_in_the_wrong_state_breaks_the_protocol) {
    enum { OPEN, KEPT, UNKNOWN };
    static const struct {
        struct channel_call call;
        const char *complaint;
    } cases[] = {
        { { CALL_REPORT, .permit = UNKNOWN }, "no permit" },
        { { CALL_REPORT, .permit = KEPT }, "no permit" },
        { { CALL_REPORT, .permit = OPEN, .outcome = { OUTCOME_NONE } }, "does not fit" },
        { { CALL_RELEASE, .permit = OPEN }, "not kept" },
        { { CALL_RELEASE, .permit = UNKNOWN }, "not kept" },
        { { CALL_RECHECK, .relies_on = { OPEN, UNKNOWN }, .relies_count = 2 }, "not open" },
        { { CALL_RELEASE, .permit = CHANNEL_PERMITS_MAX }, "malformed" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        peer_start(PERMIT_ALL);
        assert_int_equal(ask(post_request("/"))->answer.permit, OPEN);
        finish(ask(post_request("/")), 101);
        assert_contains(peer_break(cases[i].call), cases[i].complaint);
    }
}

TEST(every_refusal_has_words_and_is_recorded) {
    static const struct request lookup = { ACTION_NET_CONNECT, .net = { "a.test", NULL, 443 } };
    static const struct request frame = { ACTION_MCP_CALL, .mcp = { "remote", "" } };
    peer_start(PERMIT_ALL);
    for (enum refusal r = 0; r < REFUSALS; r++) {
        struct request request = refusals[r].action == ACTION_NET_CONNECT ? lookup
                                 : refusals[r].action == ACTION_MCP_CALL  ? frame
                                                                          : post_request("/");
        assert_denied(peer_call((struct channel_call){ CALL_REFUSE, request, .refusal = r }),
                      refusals[r].reason);
    }
    assert_int_equal(journal_count("cause=<enforcement>"), REFUSALS);
}

TEST(a_secret_that_was_not_asked_for_is_noted) {
    struct request r = post_request("/");
    peer_start(PERMIT_ALL);
    ask(r);
    r.http.unasked = true;
    ask(r);
    assert_int_equal(records_with("strands.box.policy.note", "secret_unasked"), 1);
}

static uint64_t file_writes(void) {
    SCOPED(buf_free) struct buf io = { 0 };
    assert_true(read_file(AT_FDCWD, "/proc/self/io", 4096, &io));
    return strtoull(strstr(buf_str(&io), "syscw:") + strlen("syscw:"), NULL, 10);
}

TEST(a_tool_call_costs_two_writes_and_a_sync_only_if_it_can_leave_the_machine) {
    peer_start(PERMIT_ALL FORBID("cap", MCP) "when temporal { count_within(1h, " MCP
                                             "::request{}) > 90 };");
    struct link *links[] = { [FILES] = broker(FILES),
                             [PAY] = broker(PAY),
                             [DIRECT] = broker(DIRECT),
                             [REMOTE] = peer.gateway };
    for (int server = FILES; server <= REMOTE; server++) {
        assert_permitted(list(links[server], server, FILE_TOOLS));
        uint64_t before = file_writes();
        syncs = 0;
        assert_permitted(run(links[server], server, "read", "{'path': 'a'}"));
        assert_int_equal(syncs, server >= DIRECT);
        assert_int_equal(file_writes() - before, server >= DIRECT ? 3 : 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PEER_CASE(a_batch_is_recorded_and_synced_once_before_it_is_answered),
        PEER_CASE(nothing_is_synced_for_events_that_no_rule_watches),
        PEER_CASE(a_batch_that_cannot_be_written_permits_nothing),
        PEER_CASE(an_ask_past_the_open_permits_is_denied_until_one_is_released),
        PEER_CASE(a_client_that_reads_late_stalls_only_itself_and_loses_no_answer),
        PEER_CASE(a_report_that_a_departed_client_left_behind_is_recorded),
        PEER_CASE(a_call_about_a_permit_in_the_wrong_state_breaks_the_protocol),
        MCP_CASE(every_refusal_has_words_and_is_recorded),
        PEER_CASE(a_secret_that_was_not_asked_for_is_noted),
        MCP_CASE(a_tool_call_costs_two_writes_and_a_sync_only_if_it_can_leave_the_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

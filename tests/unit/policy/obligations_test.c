/* Obligations in a running box, on clocks that the tests move. */
#include "clocks.h"
#include "servers.h"

#include "journal/snapshot.h"

#define WROTE "Box::Action::\"fs:write\"::response{ input.path like \"/src/*\" }"
#define PASSED "Box::Action::\"shell:spawn\"::response{ input.program: \"t\", output.status: 0 }"
#define MISSED(id) "Box::Action::\"obligation:missed\"::response{ input.id: \"" id "\" }"
#define EXPECT(id, expected, trigger) \
    "@id(\"" id "\") expect within 10m " expected " after " trigger ";\n"
#define TESTED PERMIT_ALL EXPECT("tested", PASSED, WROTE)
#define GUARDED \
    TESTED FORBID_HTTP("untested") "when temporal { formerly within 1h " MISSED("tested") " };"

static struct request source(void) {
    return file_request(FS_WRITE_CONTENT, "/src/a.c");
}

static struct request tests(void) {
    return spawn_request("t", "/usr/bin/t", NULL);
}

static void edit(void) {
    assert_true(attempt(source(), OUTCOME_DESCRIPTOR, 0));
}

static void pass_tests(void) {
    assert_true(attempt(tests(), OUTCOME_COMPLETED, 0));
}

static size_t misses(void) {
    return journal_count("action=<obligation:missed>");
}

static size_t misses_after(int seconds) {
    elapsed += seconds;
    must_tick();
    return misses();
}

static size_t misses_at_end(void) {
    fixture_stop();
    return misses();
}

TEST(a_later_event_closes_all_that_are_open) {
    fixture_start(TESTED);
    edit();
    elapsed += 5 * MINUTE;
    edit();
    assert_int_equal(misses_after(4 * MINUTE), 0);
    pass_tests();
    assert_int_equal(misses_after(HOUR), 0);
    assert_false(policy_missed_obligation(box.policy));
    edit();
    assert_int_equal(misses_after(9 * MINUTE), 0);
    assert_int_equal(misses_after(MINUTE), 1);
    assert_true(policy_missed_obligation(box.policy));
    assert_int_equal(misses_after(HOUR), 1);
    assert_int_equal(misses_at_end(), 1);
}

TEST(only_what_surely_happened_closes_one_and_what_may_have_opens_one) {
    static const struct {
        enum outcome_kind edit, test;
        int status;
        size_t misses;
    } cases[] = {
        { OUTCOME_DESCRIPTOR, OUTCOME_COMPLETED, 0, 0 },
        { OUTCOME_DESCRIPTOR, OUTCOME_COMPLETED, 1, 1 },
        { OUTCOME_DESCRIPTOR, OUTCOME_FAILED, 0, 1 },
        { OUTCOME_DESCRIPTOR, OUTCOME_INDETERMINATE, 0, 1 },
        { OUTCOME_INDETERMINATE, OUTCOME_FAILED, 0, 1 },
        { OUTCOME_FAILED, OUTCOME_FAILED, 0, 0 },
    };
    for (size_t i = 0, total = 0; i < COUNT(cases); i++) {
        fixture_start(TESTED);
        assert_true(attempt(source(), cases[i].edit, 0));
        assert_true(attempt(tests(), cases[i].test, cases[i].status));
        assert_int_equal(misses_at_end(), total += cases[i].misses);
    }
}

TEST(a_miss_comes_before_the_next_decision_with_no_tick) {
    fixture_start(GUARDED);
    edit();
    elapsed += 9 * MINUTE;
    assert_true(post(200));
    elapsed += MINUTE;
    assert_false(post(200));
    assert_contains(buf_str(&box.why), "[policy: untested]");
}

TEST(a_late_outcome_does_not_hide_the_miss) {
    fixture_start(TESTED);
    edit();
    struct permit *running = must_permit(tests());
    elapsed += 10 * MINUTE;
    assert_true(policy_report(box.policy, running, (struct outcome){ .kind = OUTCOME_COMPLETED }));
    SCOPED(buf_free) struct buf text = fixture_journal();
    const char *miss = strstr(buf_str(&text), "action=<obligation:missed>");
    assert_non_null(miss);
    assert_contains(miss, "input={id=<tested>}}\n{kind=<response> action=<shell:spawn>");
    assert_int_equal(misses_at_end(), 1);
}

TEST(a_miss_advances_the_epoch_and_cuts_an_open_stream) {
    peer_start(GUARDED);
    struct heard *socket = ask(post_request("/ws"));
    finish(socket, 101);
    edit();
    assert_permitted(recheck(socket));
    uint64_t epoch = channel_client_epoch(peer.gateway->client);
    elapsed += 10 * MINUTE;
    assert_denied(recheck(socket), "[policy: untested]");
    assert_int_not_equal(channel_client_epoch(peer.gateway->client), epoch);
}

TEST(a_flood_is_two_misses_and_hides_no_later_one) {
    fixture_start(TESTED);
    edit();
    elapsed += 5 * MINUTE;
    for (int i = 0; i < 2000; i++)
        edit();
    assert_int_equal(misses_after(5 * MINUTE), 1);
    elapsed += MINUTE;
    edit();
    assert_int_equal(misses_after(3 * MINUTE), 1);
    assert_int_equal(misses_after(MINUTE), 2);     /* The flood's last. */
    assert_int_equal(misses_after(5 * MINUTE), 2); /* The one after it has a minute left. */
    assert_int_equal(misses_after(MINUTE), 3);
    assert_int_equal(misses_after(HOUR), 3);
}

/* A step is 3 minutes, so an edit at step N is late from step N + 4 on. */
TEST(misses_are_few_but_none_is_lost_or_made_up) {
    enum { STEPS = 150, LATE = 4 };
    bool open[STEPS] = { 0 };
    int latest = -STEPS, previous = -STEPS;
    size_t seen = 0;
    unsigned seed = 7;
    fixture_start(TESTED);
    for (int step = 0; step < STEPS; step++) {
        bool due = step >= LATE && open[step - LATE];
        if (misses_after(3 * MINUTE) > seen) {
            assert_int_equal(misses(), ++seen);
            assert_true(due);
            assert_true(step - previous >= LATE);
            previous = latest;
            latest = step;
        }
        assert_true(!due || latest > step - LATE);
        if (rand_r(&seed) % 12 == 0) {
            pass_tests();
            memset(open, 0, sizeof open);
        }
        if ((open[step] = rand_r(&seed) % 2))
            edit();
    }
    assert_true(seen > 10);
}

TEST(an_event_that_fits_both_sides_closes_the_old_and_opens_a_new_one) {
    fixture_start(PERMIT_ALL EXPECT("beat", "Box::Action::\"fs:write\"::response{}", WROTE));
    edit();
    elapsed += 9 * MINUTE;
    edit();
    assert_int_equal(misses_after(9 * MINUTE), 0);
    assert_int_equal(misses_after(MINUTE), 1);
}

TEST(a_miss_can_open_another_and_the_end_of_a_run_misses_each_once) {
    fixture_start(EXPECT("told", PASSED, MISSED("tested"))
                      TESTED EXPECT("nag", PASSED, "Box::Action::\"obligation:missed\"::response{}")
                          EXPECT("idle", PASSED, "Box::Action::\"fs:delete\"::response{}"));
    edit();
    assert_int_equal(misses_at_end(), 3);
    assert_int_equal(journal_count("id=<told>") + journal_count("id=<nag>"), 2);
}

static void hear(void *heard, struct slice text, int stream) {
    buf_printf(heard, "%d %.*s\n", stream, SLICE_ARG(text));
}

TEST(a_miss_is_told_inertly_and_logged) {
    SCOPED(buf_free) struct buf heard = { 0 };
    fixture_start(PERMIT_ALL "expect within 90s " PASSED " after " WROTE ";\n"
                             "@description(\"Run\\u{1b}them.\")" EXPECT("slow", PASSED, WROTE));
    policy_cry_misses(box.policy, hear, &heard);
    edit();
    assert_int_equal(misses_after(2 * MINUTE), 1);
    policy_end_obligations(box.policy);
    assert_string_equal(buf_str(&heard),
                        "2 missed an obligation that was due within 90s [policy: obligation_0].\n"
                        "-1 missed an obligation that was open when the run ended [policy: slow]: "
                        "Run\\u{1b}them.\n");
    json_auto_t *records = fixture_records();
    const json_t *last = json_array_get(records, json_array_size(records) - 1);
    assert_string_equal(json_string_value(json_object_get(last, "strands.box.control.operation")),
                        "obligation_missed");
    assert_string_equal(json_string_value(json_object_get(last, "strands.box.control.subject")),
                        "slow");
    assert_int_equal(misses_at_end(), 2);
}

static void read_on(void) {
    for (int i = 0; i < 60; i++)
        assert_true(attempt(file_request(FS_READ_CONTENT, "/a"), OUTCOME_DESCRIPTOR, 0));
    must_tick();
}

static void edit_and_read_on(void) {
    edit();
    read_on();
}

TEST(the_next_run_records_what_a_dead_one_left_open_however_it_recovers) {
    box.limits = SMALL_LIMITS;
    for (size_t way = 0; way < 4; way++) {
        fixture_crash(TESTED, edit_and_read_on);
        assert_true(journal_file_exists(SNAPSHOT_FILE));
        if (way & 1)
            journal_file_remove(SNAPSHOT_FILE);
        if (way & 2)
            elapsed += 2 * HOUR;
        assert_int_equal(misses(), way);
        fixture_start(TESTED);
        assert_int_equal(misses(), way + 1);
        assert_int_equal(misses_after(HOUR), way + 1);
        policy_end_obligations(box.policy);
        assert_false(policy_missed_obligation(box.policy));
    }
}

static void leave_an_edit_in_flight(void) {
    must_permit(source());
}

static void leave_tests_running(void) {
    edit();
    must_permit(tests());
}

static void edit_and_test(void) {
    edit();
    pass_tests();
}

static void miss_a_deadline(void) {
    edit();
    assert_true(misses_after(10 * MINUTE));
}

TEST(a_dead_run_owes_just_what_it_may_have_left_undone) {
    static const struct {
        void (*work)(void);
        size_t before, after;
    } cases[] = {
        { leave_an_edit_in_flight, 0, 1 },
        { leave_tests_running, 1, 2 },
        { edit_and_test, 2, 2 },
        { miss_a_deadline, 3, 3 },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        fixture_crash(TESTED, cases[i].work);
        assert_int_equal(misses(), cases[i].before);
        fixture_start(GUARDED);
        assert_false(post(200));
        assert_int_equal(misses_at_end(), cases[i].after);
    }
}

TEST(a_new_obligation_has_no_claim_on_earlier_runs) {
    fixture_start(PERMIT_ALL);
    edit();
    fixture_start(TESTED);
    fixture_crash(PERMIT_ALL, edit);
    fixture_start(TESTED);
    assert_int_equal(misses_after(HOUR), 0);

    fixture_crash(TESTED, edit);
    fixture_start(TESTED EXPECT("newer", PASSED, WROTE));
    assert_int_equal(misses_at_end(), 1);
    assert_int_equal(journal_count("id=<tested>"), 1);
}

static void reload(const char *text) {
    SCOPED(diags_free) struct diags d = { 0 };
    scratch_write(box.scratch, "policy.dw", text);
    box.policy_file.path = box.policy_file.source.name =
        arena_format(&peer.arena, "%s/policy.dw", box.scratch);
    struct rule_changes changes = { .arena = &peer.arena };
    assert_int_equal(channel_server_reload(peer.server, &changes, &d), RELOAD_DONE);
}

#define TESTED_WITHIN(window) \
    PERMIT_ALL "@id(\"tested\") expect within " window " " PASSED " after " WROTE ";"

TEST(a_reload_keeps_each_deadline_and_repeats_no_miss) {
    box.limits = SMALL_LIMITS;
    peer_start(TESTED);
    edit_and_read_on();
    elapsed += 5 * MINUTE;
    reload(GUARDED);
    assert_int_equal(misses_after(4 * MINUTE), 0);
    assert_int_equal(misses_after(MINUTE), 1);
    reload(TESTED);
    reload(TESTED_WITHIN("1h"));
    assert_int_equal(misses_after(2 * HOUR), 1);
    reload(PERMIT_ALL);
    assert_true(policy_missed_obligation(box.policy));
}

TEST(an_obligation_that_a_reload_adds_sees_this_runs_past_alone) {
    peer_start(PERMIT_ALL);
    edit();
    peer_start(PERMIT_ALL);
    reload(TESTED);
    assert_int_equal(misses_after(HOUR), 0);

    reload(PERMIT_ALL);
    edit();
    elapsed += HOUR;
    pass_tests();
    reload(TESTED);
    assert_int_equal(misses_after(HOUR), 0);

    reload(PERMIT_ALL);
    edit();
    elapsed += HOUR;
    reload(GUARDED);
    assert_false(post(200));
    assert_int_equal(misses(), 1);
}

TEST(a_reload_cannot_drop_an_obligation_that_is_already_overdue) {
    peer_start(TESTED);
    edit();
    elapsed += 10 * MINUTE;
    reload(PERMIT_ALL);
    assert_int_equal(misses(), 1);
}

static void edit_and_add(void) {
    peer_serve();
    edit();
    reload(TESTED);
}

static void edit_and_remove(void) {
    peer_serve();
    edit();
    reload(PERMIT_ALL);
}

TEST(a_dead_run_answers_for_the_obligations_that_it_had_last) {
    fixture_crash(TESTED, edit_and_remove);
    fixture_start(TESTED);
    assert_int_equal(misses(), 0);
    fixture_crash(PERMIT_ALL, edit_and_add);
    fixture_start(GUARDED);
    assert_int_equal(misses(), 1);
}

TEST(an_obligation_on_an_address_or_a_size_has_it_found_out) {
    fixture_start(TESTED);
    assert_int_equal(policy_needs(box.policy), 0);
    fixture_start(EXPECT("a", "Box::Action::\"http:request\"::response{ input.body_bytes: 0 }",
                         "Box::Action::\"net:connect\"::response{ input.ip like \"10.*\" }"));
    assert_int_equal(policy_needs(box.policy), NEEDS_ADDRESS | NEEDS_BODY_BYTES);
}

#define READ_BACK(argument) \
    PERMIT_ALL EXPECT("checked", READ "::response{ input." argument ": \"/log\" }", \
                      "files::Action::\"write\"::response{ input.path like \"/etc/*\" }")

TEST(a_tools_calls_open_and_close_one_and_their_arguments_must_conform) {
    peer_start(READ_BACK("path"));
    struct link *l = broker(FILES);
    assert_permitted(list(l, FILES, FILE_TOOLS));
    assert_denied(run(l, FILES, "write", "{'path': ['/etc/a']}"), "path");
    assert_permitted(run(l, FILES, "write", "{'path': '/etc/a'}"));
    assert_permitted(run(l, FILES, "read", "{'path': '/log'}"));
    assert_int_equal(misses_after(HOUR), 0);
    assert_permitted(run(l, FILES, "write", "{'path': '/etc/a'}"));
    assert_permitted(run(l, FILES, "read", "{'path': '/other'}"));
    assert_int_equal(misses_after(HOUR), 1);
}

TEST(an_obligation_is_checked_against_the_list_of_tools) {
    static const char *const misfits[] = { READ_BACK("pth"), READ_BACK("head") };
    for (size_t i = 0; i < COUNT(misfits); i++) {
        peer_start(misfits[i]);
        struct link *l = broker(FILES);
        assert_permitted(list(l, FILES, FILE_TOOLS));
        assert_denied(run(l, FILES, "write", "{'path': '/etc/a'}"), "policy-mismatch");
    }
}

int main(void) {
    const struct CMUnitTest all[] = {
        CASE(a_later_event_closes_all_that_are_open),
        CASE(only_what_surely_happened_closes_one_and_what_may_have_opens_one),
        CASE(a_miss_comes_before_the_next_decision_with_no_tick),
        CASE(a_late_outcome_does_not_hide_the_miss),
        PEER_CASE(a_miss_advances_the_epoch_and_cuts_an_open_stream),
        CASE(a_flood_is_two_misses_and_hides_no_later_one),
        CASE(misses_are_few_but_none_is_lost_or_made_up),
        CASE(an_event_that_fits_both_sides_closes_the_old_and_opens_a_new_one),
        CASE(a_miss_can_open_another_and_the_end_of_a_run_misses_each_once),
        CASE(a_miss_is_told_inertly_and_logged),
        CASE(the_next_run_records_what_a_dead_one_left_open_however_it_recovers),
        CASE(a_dead_run_owes_just_what_it_may_have_left_undone),
        CASE(a_new_obligation_has_no_claim_on_earlier_runs),
        PEER_CASE(a_reload_keeps_each_deadline_and_repeats_no_miss),
        PEER_CASE(an_obligation_that_a_reload_adds_sees_this_runs_past_alone),
        PEER_CASE(a_reload_cannot_drop_an_obligation_that_is_already_overdue),
        CASE(a_dead_run_answers_for_the_obligations_that_it_had_last),
        CASE(an_obligation_on_an_address_or_a_size_has_it_found_out),
        MCP_CASE(a_tools_calls_open_and_close_one_and_their_arguments_must_conform),
        MCP_CASE(an_obligation_is_checked_against_the_list_of_tools),
    };
    return cmocka_run_group_tests(all, NULL, NULL);
}

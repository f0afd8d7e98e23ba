/* Seeded properties of the engine. $BOX_TEST_SEEDS sets how many cases of each kind are tried. */
#include "oracle.h"
#include "random.h"
#include "saved.h"

enum { RULES = 6, DEFAULT_SEEDS = 250 };

struct trial {
    unsigned events, spread;
    unsigned per_second;    /* About how many events share a second. */
    unsigned restart_every; /* About; or 0. */
    unsigned decide_every;
    bool unordered;
};

static struct { size_t held, failed; } outcomes;

/* Each rule is a permit with one block, so the determining rules are the blocks that hold. */
static void compare(struct loaded *l, const struct oracle *oracle, const struct dw_event *event,
                    uint64_t seed) {
    struct dw_decision d = dw_engine_decide(l->engine, event);
    assert_int_equal(d.error_count, 0);
    for (size_t rule = 0, listed = 0; rule < dw_policy_rule_count(l->policy); rule++) {
        bool held = listed < d.rule_count && d.rules[listed] == rule;
        listed += held;
        ++*(held ? &outcomes.held : &outcomes.failed);
        struct span at = dw_rule_span(l->policy, rule);
        if (held != oracle_holds(oracle, rule))
            fail_msg("seed %lu, time %ld: the engine says %d for\n%.*s", seed, event->time, held,
                     (int)at.len, at.source->text.ptr + at.start);
    }
}

static void try_policy(const char *policy, uint64_t seed, struct trial t) {
    struct dice dice = { ~seed };
    SCOPED(arena_free) struct arena arena = { 0 };
    SCOPED(saved_free) struct saved saved = { 0 };
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ policy, .events = random_event_schemas[seed % 4],
                                  .unordered = t.unordered });
    struct oracle *oracle = oracle_new(l.policy);
    int64_t time = (int64_t)roll(&dice, 10) - 5;
    for (unsigned i = 0; i < t.events; i++) {
        time += random_pause(&dice, t.per_second);
        time -= t.unordered && roll(&dice, 5) == 0 ? roll(&dice, 5) : 0;
        struct dw_event event = random_event(&dice, &arena, time, t.spread);
        oracle_observe(oracle, &event);
        dw_engine_observe(l.engine, &event);
        if (slice_is(event.kind, "request") && roll(&dice, t.decide_every) == 0)
            compare(&l, oracle, &event, seed);
        if (t.restart_every && roll(&dice, t.restart_every) == 0)
            restart(&l, &saved);
    }
    oracle_free(oracle);
}

static void try_random_policies(uint64_t first_seed, struct trial t) {
    uint64_t seeds = seed_count(DEFAULT_SEEDS);
    outcomes.held = outcomes.failed = 0;
    for (uint64_t seed = first_seed; seed < first_seed + seeds; seed++) {
        struct dice dice = { seed };
        SCOPED(buf_free) struct buf policy = { 0 };
        for (size_t i = 0; i < RULES; i++) {
            buf_add_str(&policy, "permit () when temporal { ");
            random_formula(&dice, &policy);
            buf_add_str(&policy, " };\n");
        }
        try_policy(buf_str(&policy), seed, t);
    }
    print_message("blocks held %zu times and failed %zu times\n", outcomes.held, outcomes.failed);
    assert_true(outcomes.held * 5 > outcomes.failed && outcomes.failed * 5 > outcomes.held);
}

TEST(the_engine_agrees_with_the_definition) {
    try_random_policies(0, (struct trial){ 60, 3, 2, .decide_every = 1 });
}

TEST(it_agrees_when_time_runs_backwards) {
    try_random_policies(1u << 24, (struct trial){ 30, 3, 2, .decide_every = 1, .unordered = true });
}

TEST(a_restart_at_any_point_gives_the_same_verdicts) {
    try_random_policies(2u << 24, (struct trial){ 50, 3, 2, 4, .decide_every = 1 });
}

#define RULE(formula) "permit () when temporal { " formula " };"

/* Thousands of events and keys, so that pages fill, split, expire and are used again. */
TEST(it_agrees_over_a_history_of_many_pages) {
    static const char policy[] = RULE("formerly within 3s " KEYED("response"))
        RULE("count_within(5s, " KEYED("request") ") > 1") RULE("count_within(2s, " PAYS ") > 150")
            RULE("sum_within(a, 1s, " PAYS_AMOUNT("a") ") > 30000")
                RULE("count_distinct_within(n, 2s, " PAY "::request{ input.note: n }) > 120")
                    RULE("!" KEYED("response") " since within 4s " PAYS_AMOUNT("context.desk"))
                        RULE("(count for (t: Timepoint). where !" LOGGED_IN
                             " since within 1s (" PAYS " && tp(t))) > 2")
                            RULE("previous within 1s " PAID) RULE("formerly within 2s (" KEYED(
                                "response") " && formerly within 2s " KEYED("request") ")");
    outcomes.held = outcomes.failed = 0;
    for (uint64_t seed = 0; seed < 4; seed++)
        try_policy(policy, seed, (struct trial){ 6000, 600, 200, 700, 30, false });
    assert_true(outcomes.held > 500 && outcomes.failed > 500);
}

#define BUDGET \
    TEMPORAL("count_within(1h, " PAID ") < 50000 && formerly within 1h " KEYED("response"))

static void fill(struct loaded *l, unsigned events) {
    for (unsigned i = 0; i < events; i++) {
        SCOPED(drop_str) char *note = xformat("%u", i);
        play(l, (struct step){ .kind = "response", .note = note });
    }
}

TEST(a_restored_engine_reads_only_the_pages_that_it_needs) {
    SCOPED(saved_free) struct saved saved = { 0 };
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = BUDGET });
    fill(&l, 49999);
    restart(&l, &saved);
    assert_int_equal(saved.reads, 0);
    assert_true(play(&l, (struct step){ .note = "77" }).allow);
    fill(&l, 1);
    assert_false(play(&l, (struct step){ .note = "77" }).allow);
    assert_true(saved.count > 300 && saved.reads < 10);
}

TEST(a_page_that_cannot_be_read_denies_from_then_on) {
    SCOPED(saved_free) struct saved saved = { 0 };
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = TEMPORAL("count_within(1h, " PAID ") < 3") });
    fill(&l, 2);
    restart(&l, &saved);
    assert_true(play(&l, (struct step){ 0 }).allow);
    restart(&l, &saved);
    saved.unreadable = true;
    for (unsigned i = 0; i < 2; i++, saved.unreadable = false) {
        struct dw_decision d = play(&l, (struct step){ 0 });
        assert_true(!d.allow && d.error_count == 1 && !dw_engine_is_sound(l.engine));
    }
}

TEST(a_head_that_is_cut_short_or_is_another_policys_is_refused) {
    SCOPED(saved_free) struct saved saved = { 0 };
    SCOPED(unload) struct loaded l = { 0 };
    SCOPED(unload) struct loaded other = { 0 };
    must_load(&l, (struct texts){ .policy = TEMPORAL("count_within(1h, " PAID ") < 3") });
    must_load(&other, (struct texts){ .policy = TEMPORAL("count_within(2h, " PAID ") < 3") });
    fill(&l, 2);
    restart(&l, &saved);
    assert_false(dw_engine_restore(other.engine, buf_slice(&saved.head), read_page, &saved));
    for (size_t len = 0; len <= saved.head.len; len++) {
        struct dw_engine *engine = dw_engine_new(l.policy, 1);
        assert_int_equal(
            dw_engine_restore(engine, (struct slice){ saved.head.ptr, len }, read_page, &saved),
            len == saved.head.len);
        dw_engine_free(engine);
    }
}

TEST(memory_follows_the_window_and_not_the_history) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l,
              (struct texts){ .policy = TEMPORAL("count_within(1m, " KEYED("response") ") < 3") });
    size_t pages[2];
    for (unsigned round = 0, time = 0; round < 2; round++) {
        SCOPED(buf_free) struct buf head = { 0 };
        for (unsigned i = 0; i < (round ? 90000 : 10000); i++, time++) {
            SCOPED(drop_str) char *note = xformat("%u", time);
            play(&l, (struct step){ time / 20, .kind = "response", .note = note });
        }
        pages[round] = dw_engine_save(l.engine, &head);
    }
    assert_true(pages[0] > 10 && pages[1] < pages[0] * 3 / 2);
}

TEST(a_time_that_runs_backwards_is_raised_to_the_last) {
    static const struct step steps[] = {
        { .time = 100 }, { .time = 100, .kind = "response" }, { .time = 0 }, { .time = 160 },
        { .time = 161 },
    };
    assert_verdicts((struct texts){ .policy = TEMPORAL("count_within(1m, " PAID ") < 1") }, steps,
                    COUNT(steps), "ynny");
}

#define NOTES(kind) "count_distinct_within(n, 1m, " PAY "::" kind "{ input.note: n })"

TEST(two_distinct_counts_do_not_disturb_each_other) {
    static const struct step steps[] = {
        { .note = "a" },
        { .kind = "response", .note = "b" },
        { .note = "b" },
        { .note = "c" },
    };
    assert_verdicts((struct texts){ TEMPORAL(NOTES("request") " < 3 && " NOTES("response") " < 3"),
                                    .events = random_event_schemas[0] },
                    steps, COUNT(steps), "yyn");
}

#define SUCCEEDED PAY "::response{ output.status: 7 }"
#define FORBID(clause) "permit (); forbid () " clause ";"
#define COUNTED "count_within(1m, " SUCCEEDED ")"

TEST(an_unsure_event_counts_against_a_limit_and_meets_no_precondition) {
    static const struct {
        const char *policy;
        bool without, with; /* The verdicts if the event did not happen, and if it did. */
    } cases[] = {
        { FORBID("when temporal { " COUNTED " >= 1 }"), true, false },
        { FORBID("when temporal { 1 - " COUNTED " <= 0 }"), true, false },
        { FORBID("when temporal { bind(n, " COUNTED ", n > 0) }"), true, false },
        { FORBID("when temporal { bind(n, " COUNTED ", n == 0) }"), false, true },
        { FORBID("when temporal { formerly within 1m " SUCCEEDED " }"), true, false },
        { FORBID("unless temporal { formerly within 1m " SUCCEEDED " }"), false, true },
        { FORBID("unless temporal { !" SUCCEEDED " since within 1m " LOGGED_IN " }"), true, false },
        { TEMPORAL(COUNTED " < 1"), true, false },
        { TEMPORAL(COUNTED " == 0"), true, false },
        { TEMPORAL(COUNTED " != 0"), false, true },
        { TEMPORAL("bind(n, " COUNTED ", exists (m: Long). (m == n + 1 && m < 2))"), true, false },
        { TEMPORAL("!" LOGIN "::error{} since within 1m " SUCCEEDED), false, true },
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (unsigned unsure = 0; unsure < 2; unsure++) {
            SCOPED(unload) struct loaded l = { 0 };
            must_load(&l, (struct texts){ .policy = cases[i].policy });
            play(&l, (struct step){ .action = "Login", .kind = "response" });
            assert_int_equal(play(&l, (struct step){ 0 }).allow, cases[i].without);
            struct dw_event outcome = {
                .action = UID("Shop::Action", "Pay"),
                .kind = SLICE("response"),
                .logged = RECORD(FIELD("output", RECORD(FIELD("status", LONG(unsure ? 200 : 7)))),
                                 FIELD("callerPrincipal", ENTITY("Shop::User", "ann"))),
                .unsure = unsure,
            };
            dw_engine_observe(l.engine, &outcome);
            if (play(&l, (struct step){ 0 }).allow != (!unsure && cases[i].with))
                fail_msg("%s, with unsure = %u", cases[i].policy, unsure);
        }
}

TEST(a_block_may_take_only_so_many_values_from_the_request) {
    for (unsigned count = 64; count <= 65; count++) {
        SCOPED(buf_free) struct buf policy = { 0 };
        SCOPED(unload) struct loaded l = { 0 };
        buf_add_str(&policy, "permit () when temporal { " PAYS);
        for (unsigned i = 0; i < count; i++)
            buf_printf(&policy, " && !(context.f%u == 1)", i);
        buf_add_str(&policy, " };");
        load(&l, (struct texts){ .policy = buf_str(&policy) });
        if (count == 64)
            assert_true(play(&l, (struct step){ 0 }).allow);
        else
            assert_contains(l.diags.items[0].message, "limit of 64 request values");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_engine_agrees_with_the_definition),
        cmocka_unit_test(it_agrees_when_time_runs_backwards),
        cmocka_unit_test(a_restart_at_any_point_gives_the_same_verdicts),
        cmocka_unit_test(it_agrees_over_a_history_of_many_pages),
        cmocka_unit_test(a_restored_engine_reads_only_the_pages_that_it_needs),
        cmocka_unit_test(a_page_that_cannot_be_read_denies_from_then_on),
        cmocka_unit_test(a_head_that_is_cut_short_or_is_another_policys_is_refused),
        cmocka_unit_test(memory_follows_the_window_and_not_the_history),
        cmocka_unit_test(a_time_that_runs_backwards_is_raised_to_the_last),
        cmocka_unit_test(two_distinct_counts_do_not_disturb_each_other),
        cmocka_unit_test(an_unsure_event_counts_against_a_limit_and_meets_no_precondition),
        cmocka_unit_test(a_block_may_take_only_so_many_values_from_the_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Verdicts on a supposed history. $BOX_TEST_SEEDS sets how many random policies are tried. */
#include "dogwood/program.h"
#include "oracle.h"
#include "random.h"
#include "saved.h"

enum { RULES = 6, DEFAULT_SEEDS = 100, MOST_WITHOUT = 40 };

struct plan {
    unsigned events, spread, per_second;
    unsigned ask_every, restart_every; /* About; the second may be 0. */
    unsigned with, without;            /* At most. */
    unsigned recent;                   /* How far back the events in `without` mostly lie. */
    bool unordered;
};

struct past {
    struct dw_event event;
    const struct dw_receipt *receipt;
    bool overlooked;
};

struct game {
    struct plan plan;
    uint64_t seed;
    struct dice dice;
    struct arena arena;
    struct loaded loaded;
    struct past *trace;
    size_t count;
    size_t run_start; /* Earlier events have no receipt from this engine. */
    int64_t time;
};

/* Counts of rules' answers. */
static struct { size_t held, failed, cautious, changed; } tally;

static bool looks_back(const struct dw_node *node, void *unused) {
    (void)unused;
    return dw_op_looks_back(node->op);
}

/* A little wider than the exceptions that engine.h lists. */
static bool may_be_inexact(const struct dw_node *node, void *previous_is) {
    for (size_t i = 0; dw_op_looks_back(node->op) && i < node->count; i++)
        if (dw_node_find(node->kids[i], looks_back, NULL))
            return true;
    return (node->op == DW_OP_SINCE && node->kids[1]->op != DW_OP_NOT) ||
           (node->op == DW_OP_PREVIOUS && *(bool *)previous_is);
}

static struct oracle *oracle_for(const struct game *g, const struct dw_event *more, size_t count,
                                 bool overlooking) {
    struct oracle *oracle = oracle_new(g->loaded.policy);
    for (size_t i = 0; i < g->count; i++)
        if (overlooking && g->trace[i].overlooked)
            oracle_skip(oracle);
        else
            oracle_observe(oracle, &g->trace[i].event);
    for (size_t i = 0; i < count; i++)
        oracle_observe(oracle, &more[i]);
    return oracle;
}

/* The rules all permit or all forbid, and each has one block: `when` if its number is even, else
 * `unless`. So the decision lists just those that hold. */
static void compare(const struct game *g, struct dw_decision d, const struct oracle *oracle,
                    size_t overlooked) {
    const struct dw_policy *p = g->loaded.policy;
    bool previous_is_inexact = overlooked > 1 && !p->events.key_count;
    assert_int_equal(d.error_count, 0);
    for (size_t rule = 0, listed = 0; rule < p->rule_count; rule++) {
        bool held = listed < d.rule_count && d.rules[listed] == rule;
        listed += held;
        ++*(held ? &tally.held : &tally.failed);
        if (held == (oracle_holds(oracle, rule) != rule % 2))
            continue;
        struct span at = dw_rule_span(p, rule);
        if (held != p->rules[rule].forbids || !overlooked ||
            !dw_node_find(p->blocks[rule].formula, may_be_inexact, &previous_is_inexact))
            fail_msg("seed %lu, after %zu events less %zu: the engine says %d for\n%.*s", g->seed,
                     g->count, overlooked, held, (int)at.len, at.source->text.ptr + at.start);
        tally.cautious++;
    }
}

static struct dw_event next_event(struct game *g, int64_t *time) {
    *time += random_pause(&g->dice, g->plan.per_second);
    *time -= g->plan.unordered && roll(&g->dice, 5) == 0 ? roll(&g->dice, 5) : 0;
    return random_event(&g->dice, &g->arena, *time, g->plan.spread);
}

static size_t choose_overlooked(struct game *g, const struct dw_receipt **out) {
    size_t count = 0, known = g->count - g->run_start;
    for (size_t i = 0; i < g->count; i++)
        g->trace[i].overlooked = false;
    for (; known && count < g->plan.without && (!count || roll(&g->dice, g->plan.without));) {
        size_t back = roll(&g->dice, roll(&g->dice, 8) ? g->plan.recent : g->plan.events) % known;
        g->trace[g->count - 1 - back].overlooked = true;
        out[count++] = g->trace[g->count - 1 - back].receipt;
    }
    return count;
}

static void assert_same_state(struct dw_engine *engine, const struct saved *before) {
    SCOPED(saved_free) struct saved after = saved_from(engine);
    assert_true(slice_eq(buf_slice(&before->head), buf_slice(&after.head)));
    assert_int_equal(before->count, after.count);
    assert_true(!after.count || !memcmp(before->pages, after.pages, after.count * DW_PAGE_BYTES));
}

static void ask(struct game *g) {
    const struct dw_receipt *without[MOST_WITHOUT];
    size_t with_count = roll(&g->dice, g->plan.with + 1);
    struct dw_event *more = arena_alloc(&g->arena, with_count + 1, sizeof *more);
    int64_t time = g->time;
    for (size_t i = 0; i <= with_count; i++)
        more[i] = next_event(g, &time);
    struct dw_supposition s = { without, choose_overlooked(g, without), more, with_count };
    for (size_t i = 0; i < g->count; i++)
        if (g->trace[i].overlooked && roll(&g->dice, 2))
            more[with_count] = g->trace[i].event;
    more[with_count].time = time;
    more[with_count].kind = SLICE("request");
    more[with_count].unsure = false;

    SCOPED(saved_free) struct saved before = { 0 };
    if (roll(&g->dice, 4) == 0)
        before = saved_from(g->loaded.engine);
    struct oracle *oracle = oracle_for(g, more, with_count + 1, true);
    compare(g, dw_engine_decide_as_if(g->loaded.engine, &more[with_count], &s), oracle,
            s.without_count);
    if (before.head.len)
        assert_same_state(g->loaded.engine, &before);

    if (s.without_count && roll(&g->dice, 4) == 0) {
        struct oracle *whole = oracle_for(g, more, with_count + 1, false);
        for (size_t rule = 0; rule < g->loaded.policy->rule_count; rule++)
            tally.changed += oracle_holds(whole, rule) != oracle_holds(oracle, rule);
        oracle_free(whole);
    }
    oracle_free(oracle);
}

static void try_formulas(const char *const *formulas, size_t count, uint64_t seed,
                         struct plan plan) {
    struct game g = { plan, seed, .dice = { ~seed } };
    SCOPED(saved_free) struct saved saved = { 0 };
    SCOPED(buf_free) struct buf policy = { 0 };
    for (size_t i = 0; i < count; i++)
        buf_printf(&policy, "%s () %s temporal { %s };\n", seed / 4 % 2 ? "forbid" : "permit",
                   i % 2 ? "unless" : "when", formulas[i]);
    must_load(&g.loaded, (struct texts){ buf_str(&policy), .events = random_event_schemas[seed % 4],
                                         .unordered = plan.unordered });
    struct dw_engine *undisturbed =
        (plan.unordered ? dw_engine_new_unordered : dw_engine_new)(g.loaded.policy, 1);
    g.trace = arena_alloc(&g.arena, plan.events, sizeof *g.trace);
    while (g.count < plan.events) {
        struct past *p = &g.trace[g.count++];
        p->event = next_event(&g, &g.time);
        bool watched = dw_engine_would_watch(g.loaded.engine, &p->event);
        bool matters = dw_engine_observe_kept(g.loaded.engine, &p->event, &g.arena, &p->receipt);
        assert_int_equal(matters, dw_engine_observe(undisturbed, &p->event));
        assert_true(matters == (p->receipt != NULL) && (watched || !matters));
        if (roll(&g.dice, plan.ask_every) == 0) {
            ask(&g);
            struct oracle *oracle = oracle_for(&g, NULL, 0, false);
            if (slice_is(p->event.kind, "request"))
                compare(&g, dw_engine_decide(g.loaded.engine, &p->event), oracle, 0);
            oracle_free(oracle);
        }
        if (plan.restart_every && roll(&g.dice, plan.restart_every) == 0) {
            restart(&g.loaded, &saved);
            g.run_start = g.count;
            ask(&g);
        }
    }
    dw_engine_free(undisturbed);
    unload(&g.loaded);
    arena_free(&g.arena);
}

static void check_tally(struct plan plan) {
    print_message("held %zu, failed %zu, cautious %zu; overlooking changed %zu of a quarter\n",
                  tally.held, tally.failed, tally.cautious, tally.changed);
    assert_true(tally.held * 5 > tally.failed && tally.failed * 5 > tally.held);
    assert_true(tally.cautious * 2 < tally.held && (tally.changed || !plan.without));
    memset(&tally, 0, sizeof tally);
}

static void try_random_formulas(uint64_t first_seed, struct plan plan) {
    for (uint64_t seed = first_seed; seed < first_seed + seed_count(DEFAULT_SEEDS); seed++) {
        struct dice dice = { seed };
        struct buf texts[RULES] = { 0 };
        const char *formulas[RULES];
        for (size_t i = 0; i < RULES; i++) {
            random_formula(&dice, &texts[i]);
            formulas[i] = buf_str(&texts[i]);
        }
        try_formulas(formulas, RULES, seed, plan);
        for (size_t i = 0; i < RULES; i++)
            buf_free(&texts[i]);
    }
    check_tally(plan);
}

TEST(supposed_events_count_as_real_ones_would_and_leave_nothing) {
    try_random_formulas(0, (struct plan){ 30, 3, 2, 2, 12, .with = 6 });
}

TEST(overlooking_is_exact_where_promised_and_never_allows_more) {
    try_random_formulas(1u << 24, (struct plan){ 30, 3, 3, 1, 30, 1, 3, .recent = 6 });
}

TEST(both_hold_when_time_runs_backwards) {
    try_random_formulas(2u << 24, (struct plan){ 16, 3, 2, 2, 0, 2, 2, 5, .unordered = true });
}

#define SINCE_LOGIN(tally, what) "(" tally " where !" LOGGED_IN " since within 6s (" what "))"
#define NOTED(kind) PAY "::" kind "{ input.note: n }"

/* Random formulas seldom turn on one event. These do, over the same traces. */
TEST(the_usual_limits_are_exact) {
    static const char *const formulas[] = {
        "count_within(3s, " PAID ") > 2",
        "count_within(4s, " KEYED("request") ") > 1",
        "sum_within(a, 3s, " PAYS_AMOUNT("a") ") > 4",
        "formerly within 3s " KEYED("response"),
        "formerly within 1s " PAID,
        "!" KEYED("response") " since within 5s " LOGGED_IN,
        "!" LOGGED_IN " since within 3s " KEYED("response"),
        SINCE_LOGIN("count for (t: Timepoint).", PAID " && tp(t)") " > 1",
        SINCE_LOGIN("count for (n: String).", NOTED("response")) " > 1",
        "count_distinct_within(n, 3s, " NOTED("request") ") > 2",
        "exists (n: String). (!" NOTED("request") " since within 4s " NOTED("response") ")",
        "exists (a: Long). formerly within 3s (" PAYS_AMOUNT("a") " && a > context.input.amount)",
        "previous within 2s " PAID,
    };
    struct plan plan = { 50, 3, 4, 1, 60, 3, 4, .recent = 8 };
    for (uint64_t seed = 0; seed < seed_count(DEFAULT_SEEDS) / 4; seed++)
        try_formulas(formulas, COUNT(formulas), seed, plan);
    check_tally(plan);
}

#define AFTER(inner) "formerly within 2s (" PAID " && " inner ")"

TEST(what_later_events_settled_errs_towards_denial) {
    static const char *const formulas[] = {
        AFTER("formerly within 2s " LOGGED_IN),
        AFTER("!(formerly within 2s " LOGGED_IN ")"),
        AFTER("previous within 2s " PAYS),
        AFTER("count_within(2s, " PAYS ") > 1"),
        AFTER("2 > count_within(2s, " PAYS ")"),
        AFTER("count_within(2s, " PAYS ") == 1"),
        AFTER("0 - sum_within(a, 2s, " PAYS_AMOUNT("a") ") < 0"),
        AFTER("(!" LOGGED_IN " since within 3s " PAYS ")"),
        "(!" LOGGED_IN " && !" PAYS_AMOUNT("1") ") since within 4s " PAID,
        KEYED("request") " since within 4s " PAID,
        AFTER("!(" KEYED("response") " && formerly within 2s " LOGGED_IN ")"),
        AFTER("(sum a for (a: Long). where formerly within 2s (" LOGGED_IN " && a == 0 - 1)) < 0"),
    };
    struct plan plan = { 30, 3, 3, 1, 0, 1, 2, .recent = 5 };
    for (uint64_t seed = 0; seed < seed_count(DEFAULT_SEEDS) / 3; seed++)
        try_formulas(formulas, COUNT(formulas), seed, plan);
    assert_true(tally.cautious > 0);
    check_tally(plan);
}

TEST(a_supposition_may_fill_and_expire_many_pages) {
    static const char *const formulas[] = {
        "formerly within 3s " KEYED("response"),
        "count_within(5s, " KEYED("request") ") > 1",
        "count_within(2s, " PAYS ") > 150",
        "sum_within(a, 1s, " PAYS_AMOUNT("a") ") > 30000",
        "count_distinct_within(n, 2s, " NOTED("request") ") > 120",
    };
    struct plan plan = { 3000, 600, 200, 250, 1200, 2000, MOST_WITHOUT, .recent = 300 };
    for (uint64_t seed = 0; seed < 4; seed++)
        try_formulas(formulas, COUNT(formulas), seed, plan);
    plan.with = 0;
    plan.ask_every = 30;
    plan.events = 1500;
    try_formulas(formulas, COUNT(formulas), 0, plan);
    check_tally(plan);
}

/* A connection: its request and response, and then other events. */
struct story {
    const char *policy;
    struct step before[4], own, after[3];
    size_t before_count, after_count;
    int64_t recheck_at;
    bool stays_open;
};

static bool recheck(const struct story *story) {
    SCOPED(unload) struct loaded l = { 0 };
    SCOPED(arena_free) struct arena arena = { 0 };
    must_load(&l, (struct texts){ .policy = story->policy });
    for (size_t i = 0; i < story->before_count; i++)
        play(&l, story->before[i]);
    const struct dw_receipt *own[2];
    struct dw_event request = event_of(&arena, story->own), response = request;
    response.kind = SLICE("response");
    dw_engine_observe_kept(l.engine, &request, &arena, &own[0]);
    assert_true(dw_engine_decide(l.engine, &request).allow);
    dw_engine_observe_kept(l.engine, &response, &arena, &own[1]);
    for (size_t i = 0; i < story->after_count; i++)
        play(&l, story->after[i]);
    request.time = story->recheck_at;
    struct dw_decision d = dw_engine_decide_as_if(
        l.engine, &request, &(struct dw_supposition){ .without = own, COUNT(own) });
    assert_int_equal(d.error_count, 0);
    return d.allow;
}

#define RESPONSE(...) \
    { .kind = "response", __VA_ARGS__ }
#define A_LOGIN RESPONSE(.action = "Login")
#define THREE TEMPORAL("count_within(1h, " PAID ") < 3")
#define CAP \
    TEMPORAL("sum_within(a, 1h, " PAY "::response{ input.amount: a }) + context.input.amount <= " \
             "10000")
#define HOURLY TEMPORAL("!(formerly within 1h " PAID ")")
#define LOGIN_AFTER(what) "temporal { formerly within 1m (" LOGGED_IN " && " what ") }"
#define SAW_PAID LOGIN_AFTER("formerly within 1m " PAID)
#define QUIET TEMPORAL("(!" LOGIN "::error{} && !" LOGIN "::request{}) since within 1h " LOGGED_IN)

TEST(an_open_permit_is_cut_by_other_events_and_not_by_its_own) {
    static const struct story stories[] = {
        { THREE, { RESPONSE(), RESPONSE() }, .before_count = 2, .stays_open = true },
        { THREE, { RESPONSE(), RESPONSE() }, .after = { RESPONSE() }, 2, 1 },
        { CAP, .own.amount = 6000, .after = { RESPONSE(.amount = 4000) }, 0, 1, 9, true },
        { CAP, .own.amount = 6000, .after = { RESPONSE(.amount = 4001) }, 0, 1, 9, false },
        { CAP, .own.amount = 6000, .after = { RESPONSE(.time = 9000, .amount = 4001) }, 0, 1,
          9000 },
        { HOURLY, .stays_open = true },
        { HOURLY, { RESPONSE() }, { .time = 3601 }, .before_count = 1, 0, 3602, true },
        { HOURLY, .after = { RESPONSE() }, 0, 1 },
        { QUIET, { A_LOGIN }, .before_count = 1, .stays_open = true },
        { QUIET, { A_LOGIN }, .after = { { .action = "Login" } }, 1, 1 },

        /* A nested operator is in doubt only once it was consulted, only for as long as its windows
         * last, and only where its answer matters. */
        { "permit (); forbid () when " SAW_PAID ";", .stays_open = true },
        { "permit (); forbid () when " SAW_PAID ";", .after = { A_LOGIN }, 0, 1 },
        { "permit () unless " SAW_PAID ";", .after = { A_LOGIN }, 0, 1 },
        { "permit (); forbid () when " SAW_PAID " when { context.input.amount > 0 };",
          .after = { A_LOGIN }, 0, 1, 0, true },
        { "permit (); forbid () when " LOGIN_AFTER("!(formerly within 1m " PAID ")") ";",
          .after = { A_LOGIN }, 0, 1, 60, false },
        { "permit (); forbid () when " LOGIN_AFTER("!(formerly within 1m " PAID ")") ";",
          .after = { A_LOGIN }, 0, 1, 121, true },
    };
    for (size_t i = 0; i < COUNT(stories); i++)
        if (recheck(&stories[i]) != stories[i].stays_open)
            fail_msg("story %zu: %s", i, stories[i].policy);
}

TEST(a_rule_may_have_only_so_many_blocks_in_doubt) {
    for (size_t count = 6; count <= 7; count++) {
        SCOPED(drop_str)
        char *policy =
            repeated("permit (); forbid ()", " when " SAW_PAID, "", "", " when { false };", count);
        assert_int_equal(recheck(&(struct story){ policy, .after = { A_LOGIN }, 0, 1 }),
                         count == 6);
    }
}

TEST(only_an_event_that_some_predicate_could_match_is_watched) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = TEMPORAL("count_within(1h, " PAY "::response{ "
                                                     "input.amount: 1, output.status: 7 }) < 3") });
    static const struct {
        struct step step;
        bool unsure, watched;
    } cases[] = {
        { RESPONSE(.amount = 1), true, true },
        { RESPONSE(.amount = 1), false, false },
        { RESPONSE(.amount = 2), true, false },
        { RESPONSE(.amount = 1, .action = "Login"), true, false },
        { { .amount = 1 }, true, false },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct dw_event event = event_of(&l.arena, cases[i].step);
        event.unsure = cases[i].unsure;
        assert_int_equal(dw_engine_would_watch(l.engine, &event), cases[i].watched);
    }
}

TEST(a_supposition_reads_few_pages_and_denies_if_one_is_lost) {
    SCOPED(saved_free) struct saved saved = { 0 };
    SCOPED(unload) struct loaded l = { 0 };
    SCOPED(arena_free) struct arena arena = { 0 };
    must_load(&l,
              (struct texts){ .policy = TEMPORAL("count_within(1h, " KEYED("response") ") < 2") });
    for (unsigned i = 0; i < 20000; i++)
        play(&l, (struct step)RESPONSE(.note = arena_format(&arena, "%u", i)));
    struct dw_event request = event_of(&arena, (struct step){ .note = "77" });
    struct dw_event response = event_of(&arena, (struct step)RESPONSE(.note = "77"));
    restart(&l, &saved);
    struct dw_supposition nothing = { 0 }, one = { .with = &response, 1 };
    assert_false(dw_engine_decide_as_if(l.engine, &request, &one).allow);
    assert_true(dw_engine_decide_as_if(l.engine, &request, &nothing).allow);
    assert_true(saved.count > 150 && saved.reads < 8);
    restart(&l, &saved);
    saved.unreadable = true;
    assert_false(dw_engine_decide_as_if(l.engine, &request, &nothing).allow);
    assert_false(dw_engine_is_sound(l.engine));
}

TEST(the_last_event_can_still_be_decided_after_a_supposition) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, (struct texts){ .policy = HOURLY });
    struct dw_event pay = event_of(&l.arena, (struct step){ 0 });
    struct dw_event login = event_of(&l.arena, (struct step){ .action = "Login" });
    dw_engine_observe(l.engine, &pay);
    assert_false(dw_engine_decide_as_if(l.engine, &login, &(struct dw_supposition){ 0 }).allow);
    assert_true(dw_engine_decide(l.engine, &pay).allow);
}

TEST(advancing_moves_the_clock_and_supposing_does_not) {
    SCOPED(unload) struct loaded l = { 0 };
    SCOPED(arena_free) struct arena arena = { 0 };
    must_load(&l, (struct texts){ .policy = HOURLY });
    play(&l, (struct step)RESPONSE());
    struct dw_event late = event_of(&arena, (struct step){ .time = 3601 });
    assert_true(dw_engine_decide_as_if(l.engine, &late, &(struct dw_supposition){ 0 }).allow);
    assert_false(play(&l, (struct step){ 0 }).allow);
    dw_engine_advance(l.engine, 3601);
    assert_int_equal(dw_engine_decide(l.engine, &late).error_count, 1);
    assert_true(play(&l, (struct step){ 0 }).allow);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(supposed_events_count_as_real_ones_would_and_leave_nothing),
        cmocka_unit_test(overlooking_is_exact_where_promised_and_never_allows_more),
        cmocka_unit_test(both_hold_when_time_runs_backwards),
        cmocka_unit_test(the_usual_limits_are_exact),
        cmocka_unit_test(what_later_events_settled_errs_towards_denial),
        cmocka_unit_test(a_supposition_may_fill_and_expire_many_pages),
        cmocka_unit_test(an_open_permit_is_cut_by_other_events_and_not_by_its_own),
        cmocka_unit_test(a_rule_may_have_only_so_many_blocks_in_doubt),
        cmocka_unit_test(only_an_event_that_some_predicate_could_match_is_watched),
        cmocka_unit_test(a_supposition_reads_few_pages_and_denies_if_one_is_lost),
        cmocka_unit_test(the_last_event_can_still_be_decided_after_a_supposition),
        cmocka_unit_test(advancing_moves_the_clock_and_supposing_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

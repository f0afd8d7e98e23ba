#include "fixture.h"
#include "random.h"

#include "dogwood/sieve.h"

static void add_text(struct dice *d, struct buf *out, const char *alphabet) {
    for (unsigned left = roll(d, 7); left; left--)
        buf_add_char(out, alphabet[roll(d, (unsigned)strlen(alphabet))]);
}

static void add_test(struct dice *d, struct buf *out, unsigned depth) {
    static const char *const subjects[] = { "context.input.note", "context.input.note",
                                            "context.input.note", "context.input.amount" };
    const char *subject = subjects[roll(d, COUNT(subjects))];
    unsigned choice = roll(d, depth ? 8 : 5);
    if (choice >= 5) {
        buf_add_str(out, choice == 5 ? "!(" : "(");
        add_test(d, out, depth - 1);
        buf_add_str(out, roll(d, 2) ? " || " : " && ");
        add_test(d, out, depth - 1);
        buf_add_str(out, ")");
    } else if (choice == 4) {
        buf_add_str(out, "[\"aba\", \"");
        add_text(d, out, "ab");
        buf_printf(out, "\"].contains(%s)", subject);
    } else {
        buf_printf(out, "%s %s \"", subject, choice ? "like" : "==");
        add_text(d, out, choice ? "aabb*" : "ab");
        buf_add_str(out, "\"");
    }
}

/* A condition that begins with `true` has no gate, so the two policies differ only in the sieve. */
TEST(the_sieve_changes_no_verdict_and_hides_no_error) {
    SCOPED(buf_free) struct buf sieved = { 0 };
    SCOPED(buf_free) struct buf plain = { 0 };
    SCOPED(unload) struct loaded with = { 0 };
    SCOPED(unload) struct loaded without = { 0 };
    struct dice dice = { 1 };
    for (unsigned rule = 0; rule < 500; rule++) {
        SCOPED(buf_free) struct buf test = { 0 };
        add_test(&dice, &test, 2);
        buf_printf(&sieved, "permit () when { %s };\n", buf_str(&test));
        buf_printf(&plain, "permit () when { true } when { %s };\n", buf_str(&test));
    }
    must_load(&with, (struct texts){ .policy = buf_str(&sieved) });
    must_load(&without, (struct texts){ .policy = buf_str(&plain) });
    for (unsigned request = 0; request < 300; request++) {
        SCOPED(buf_free) struct buf note = { 0 };
        add_text(&dice, &note, "ab");
        struct step step = { .note = request % 50 ? buf_str(&note) : NULL };
        struct dw_decision got = play(&with, step), want = play(&without, step);
        assert_true(want.rule_count > 0 && want.error_count > 0);
        assert_int_equal(got.rule_count, want.rule_count);
        assert_memory_equal(got.rules, want.rules, want.rule_count * sizeof *want.rules);
        assert_int_equal(got.error_count, want.error_count);
    }
}

TEST(a_rule_about_other_paths_is_not_evaluated) {
    SCOPED(unload) struct loaded l = { 0 };
    SCOPED(arena_free) struct arena arena = { 0 };
    struct dw_sieve sieve = { 0 };
    must_load(&l, (struct texts){ .policy = WHEN("context.input.note == \"~/data\" || "
                                                 "context.input.note like \"~/data/*.csv\"") });
    struct dw_gate gate = dw_sieve_gate(&sieve, &arena, dw_policy_rule(l.policy, 0));
    static const struct {
        const char *note;
        bool passes;
    } cases[] = { { "~/data", true }, { "~/data/a.csv", true }, { "~/src/main.c", false } };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct dw_event request = {
            .context = RECORD(FIELD("input", RECORD(FIELD("note", STRING(cases[i].note))))),
        };
        dw_sieve_begin(&sieve);
        assert_int_equal(dw_sieve_passes(&sieve, gate, &request), cases[i].passes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sieve_changes_no_verdict_and_hides_no_error),
        cmocka_unit_test(a_rule_about_other_paths_is_not_evaluated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

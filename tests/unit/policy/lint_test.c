/* The checks at load. Each faulty policy stands beside a twin that loads in silence. */
#include "fixture.h"

#include "policy/rules.h"

#define ON(id) "(principal, action == Box::Action::\"" id "\", resource)"
#define FORBID(id, test) "forbid " ON(id) " when { " test " };"
#define READ(test) FORBID("fs:read", test)
#define SPAWN(test) FORBID("shell:spawn", test)
#define POST(formula) "forbid " ON("http:request") " when temporal { " formula " };"
#define EVENT(id, kind, fields) "Box::Action::\"" id "\"::" kind "{ " fields " }"
#define AFTER(id, fields) POST("formerly within 1h " EVENT(id, "response", fields))
#define TALLY(event) "(count for (t: Timepoint). where formerly within 1h (" event " && tp(t)))"
#define ASKED EVENT("http:request", "request", "")
#define ANSWERED EVENT("http:request", "response", "")
#define PATH "context.input.path"
#define PROGRAM "context.input.program"
#define INERT "policy compares an inert literal: "

struct twins {
    const char *faulty, *says, *sound;
};

static void assert_complaints(const char *text, size_t errors, size_t warnings, const char *says) {
    struct source source = { "policy.dw", slice_of(text) };
    SCOPED(rules_free) struct rules rules = { 0 };
    SCOPED(diags_free) struct diags d = { 0 };
    SCOPED(buf_free) struct buf said = { 0 };
    bool loaded = rules_load(&rules, &source, "/home/ann", NULL, &d);
    diags_render(&d, "", &said);
    if (loaded != !errors || d.errors != errors || d.warnings != warnings)
        fail_msg("wanted %zu errors and %zu warnings for\n%s\nbut got\n%s", errors, warnings, text,
                 buf_str(&said));
    if (says)
        assert_contains(d.items[0].message, says);
}

static void assert_twins(const struct twins *cases, size_t count, enum severity severity) {
    for (size_t i = 0; i < count; i++) {
        assert_complaints(cases[i].faulty, severity == SEVERITY_ERROR, severity == SEVERITY_WARNING,
                          cases[i].says);
        assert_complaints(cases[i].sound, 0, 0, NULL);
    }
}

TEST(the_languages_errors_open_with_the_words_of_strands_box) {
    static const struct twins cases[] = {
        { READ("true } when guardrails { true"), "no `guardrails`", READ("true } when { true") },
        { READ("true") "permit", "failed to parse policy source: ", READ("true") },
        { READ("Text::Scan(" PATH ").hits > 0"), "failed to parse policy source: ", READ("true") },
        { "permit " ON("fs:exec") ";",
          "policy references unknown action `Box::Action::\"fs:exec\"`",
          "permit " ON("fs:read") ";" },
        { READ("context.input.pth == \"/a\""),
          "policy fails schema validation: ", READ(PATH " == \"/a\"") },
        { READ("context.input.operation == Box::FsReadOperation::\"peek\""),
          "policy fails schema validation: ",
          READ("context.input.operation == Box::FsReadOperation::\"enumerate\"") },
        { SPAWN("context.input.arg1 == \"a\""), "policy fails schema validation: ",
          SPAWN("context.input has arg1 && context.input.arg1 == \"a\"") },
        { POST("formerly within 1h " EVENT("fs:read", "reply", "")),
          "policy fails schema validation: ", AFTER("fs:read", "") },
        { POST("formerly within 25h " ANSWERED),
          "policy fails schema validation: ", POST("formerly within 24h " ANSWERED) },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_ERROR);
}

TEST(a_path_that_no_event_spells_is_refused_with_the_right_spelling) {
    static const struct twins cases[] = {
        { READ(PATH " == \"/home/ann/.env\""),
          INERT "`path` spells your home as `~`; write \"~/.env\"",
          READ(PATH " == \"/home/anna/.env\"") },
        { READ("\"/home/ann\" == " PATH), "write \"~\"", READ("\"~\" == " PATH) },
        { READ(PATH " like \"/home/ann/a\\*/*.c\""), "write \"~/a\\*/*.c\"",
          READ(PATH " like \"~/a\\*/*.c\"") },
        { READ("[\"~/a\", \"/home/ann/b/\"].contains(" PATH ")"), "write \"~/b\"",
          READ("[\"~/a\", \"~/b\"].contains(" PATH ")") },
        { SPAWN(PROGRAM "_path == \"/home/ann/x\""), INERT "`program_path`",
          SPAWN(PROGRAM "_path == \"~/x\"") },
        { READ(PATH " == \"/etc/\""), INERT "`path` never ends in `/`; write \"/etc\"",
          READ(PATH " == \"/\"") },
        { READ(PATH " like \"~/*/\""), "write \"~/*\"", READ(PATH " like \"~/*\"") },
        { SPAWN(PROGRAM "_path like \"/opt/\""), INERT, SPAWN(PROGRAM "_path like \"/opt/*\"") },
        { "def cedar mine(?p) { ?p == \"/home/ann\" };" READ("mine(" PATH ")")
              FORBID("fs:write", "mine(" PATH ")"),
          INERT,
          "def cedar mine(?p) { ?p == \"/home/ann\" };" READ("mine(\"a\") || " PATH " == \"a\"") },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_ERROR);
}

#define READ_OR_HTTP(test) \
    "forbid (principal, action in [Box::Action::\"fs:read\", Box::Action::\"http:request\"], " \
    "resource) when { " test " };"

TEST(the_path_of_a_url_is_not_held_to_a_files_spelling) {
    assert_complaints(FORBID("http:request", PATH " == \"/home/ann/\""), 0, 0, NULL);
    assert_complaints(AFTER("http:request", "input.path: \"/home/ann/\""), 0, 0, NULL);
    assert_complaints(READ_OR_HTTP(PATH " == \"/v1/\""), 0, 0, NULL);
    assert_complaints(READ_OR_HTTP(PATH " == \"/home/ann\""), 1, 0, INERT);
}

TEST(a_spelling_that_strands_box_loads_is_only_a_warning) {
    static const struct twins cases[] = {
        { READ(PATH " != \"/home/ann/a\""), "write \"~/a\"", READ(PATH " != \"~/a\"") },
        { READ(PATH " like \"*/home/ann/*\""), "after a wildcard",
          READ(PATH " like \"*/home/anna/*\"") },
        { AFTER("fs:read", "input.path: \"/home/ann/a\""), "write \"~/a\"",
          AFTER("fs:read", "input.path: \"~/a\"") },
        { AFTER("fs:read", "input.path like \"/home/ann/*\""), "write \"~/*\"",
          AFTER("fs:read", "input.path like \"~/*\"") },
        { AFTER("fs:read", "input.path: \"~/a/\""), "never ends in `/`",
          AFTER("fs:read", "input.path: \"/\"") },
        { SPAWN("context.input.cwd == \"~/a/\""), "`cwd` never ends in `/`",
          SPAWN("context.input.cwd == \"~/a\"") },
        { AFTER("shell:spawn", "input.cwd: \"/home/ann/a\""), "is taken as \"~/a\"",
          AFTER("shell:spawn", "input.cwd: \"~/a\"") },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_WARNING);
}

static bool permits_launch_in(const char *cwd) {
    struct request r = spawn_request("git", "/usr/bin/git", (const char *[]){ NULL });
    r.launch.cwd = cwd;
    return permits(r);
}

TEST(a_cwd_that_spells_the_home_out_still_matches) {
    static const char *const rules[] = {
        PERMIT_ALL SPAWN("context.input.cwd == \"/home/ann/live\""),
        PERMIT_ALL SPAWN("context.input.cwd like \"/home/ann/l*\""),
        PERMIT_ALL SPAWN("[\"/srv\", \"/home/ann/live\"].contains(context.input.cwd)"),
        PERMIT_ALL "forbid " ON("shell:spawn") " when temporal { " EVENT(
            "shell:spawn", "request", "input.cwd: \"/home/ann/live\"") " };",
        PERMIT_ALL "forbid " ON("shell:spawn") " when temporal { " EVENT(
            "shell:spawn", "request", "input.cwd like \"/home/ann/l*\"") " };",
    };
    for (size_t i = 0; i < COUNT(rules); i++) {
        fixture_start(rules[i]);
        assert_false(permits_launch_in("/home/ann/live"));
        assert_true(permits_launch_in("/home/ann/test"));
    }
}

TEST(what_is_never_decided_draws_a_warning) {
#define OPERATION(id) READ("context.input.operation == Box::FsReadOperation::\"" id "\"")
    static const struct twins cases[] = {
        { OPERATION("read_metadata"), "`read_metadata` is never decided", OPERATION("enumerate") },
        { OPERATION("read_link"), "`read_link` is never decided", OPERATION("read_content") },
        { OPERATION("exec"), "a launch is `shell:exec`", OPERATION("read_content") },
        { AFTER("fs:read", "input.operation: Box::FsReadOperation::\"change_dir\""),
          "`change_dir` is never decided",
          AFTER("fs:read", "input.operation: Box::FsReadOperation::\"enumerate\"") },
        { SPAWN(PROGRAM " == \"/usr/bin/git\""), "compare `program_path`",
          SPAWN(PROGRAM "_path == \"/usr/bin/git\"") },
        { SPAWN(PROGRAM " like \"*/git\""), "compare `program_path`",
          SPAWN(PROGRAM " like \"git*\"") },
        { SPAWN(PROGRAM " == \"/home/ann/x\""), "write \"~/x\"", SPAWN(PROGRAM " == \"x\"") },
        { FORBID("shell:exec", "[\"rm\", \"cd\"].contains(" PROGRAM ")"), "built-in `cd`",
          "permit " ON("shell:exec") " when { [\"rm\", \"cd\"].contains(" PROGRAM ") };" },
        { AFTER("shell:exec", "input.program: \"echo\""), "built-in `echo`",
          AFTER("shell:exec", "input.program: \"cat\"") },
        { "permit " ON("shell:spawn") " when { " PROGRAM " == \"bash\" };", "raises no event",
          "permit " ON("shell:spawn") " when { " PROGRAM " == \"fish\" };" },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_WARNING);
}

#define CAP(id) "permit " ON(id) " when temporal { " TALLY(ANSWERED) " < 3 };"

TEST(a_rule_that_cannot_have_its_effect_is_refused) {
    static const struct twins cases[] = {
        { "@id(\"a\") " PERMIT_ALL "@id(\"a\") " PERMIT_ALL,
          "policy gives one @id to more than one rule",
          "@id(\"a\") " PERMIT_ALL "@id(\"b\") " PERMIT_ALL },
        { "permit " ON("fs:other") ";", "policy names only a reserved action",
          "permit (action in [Box::Action::\"fs:other\", Box::Action::\"fs:read\"]);" },
        { CAP("http:request") PERMIT_ALL,
          "policy writes a cap as a permit: rule 2 permits every `http:request`",
          CAP("http:request") "permit " ON("net:connect") ";" },
        { "permit (principal == Box::Agent::\"self\");" CAP("http:request"),
          "policy writes a cap as a permit",
          "permit (principal == Box::Agent::\"other\");" CAP("http:request") },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_ERROR);
}

TEST(a_rule_that_another_may_obscure_draws_a_warning) {
    static const struct twins cases[] = {
        { "permit " ON("http:request") " when { " PATH " == \"/a\" };" CAP("http:request"),
          "rule 2 does not limit any `http:request` that rule 1 permits",
          CAP("http:request") CAP("http:request") },
        { "@id(\"policy_1\") " PERMIT_ALL PERMIT_ALL, "the default name of another",
          "@id(\"policy_0\") " PERMIT_ALL PERMIT_ALL },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_WARNING);
}

TEST(rules_that_match_nothing_but_load_in_strands_box_load) {
    static const char *const rules[] = {
        READ("context.input.operation == Box::FsWriteOperation::\"write_content\""),
        FORBID("http:request", "context has output && context.output.status == 200"),
    };
    for (size_t i = 0; i < COUNT(rules); i++) {
        fixture_start(rules[i]);
        assert_null(strstr(buf_str(&box.complaints), "error"));
    }
}

TEST(a_count_that_is_off_by_one_draws_a_warning) {
#define ONLY(method, formula) \
    "forbid " ON("http:request") " when { context.input.method == \"" method "\" }" \
                                 " when temporal { " formula " };"
#define PUTS TALLY(EVENT("http:request", "request", "input.method: \"PUT\""))
    static const struct twins cases[] = {
        { POST(TALLY(ASKED) " >= 60"), "admits 59, not 60; to admit 60, compare with `>`",
          POST(TALLY(ASKED) " > 60") },
        { POST("60 <= " TALLY(ASKED)), "compare with `<`", POST("60 < " TALLY(ASKED)) },
        { POST("exists (n: Long). (" TALLY(ASKED) " == n && n >= 60)"), "admits 59",
          POST("exists (n: Long). (" TALLY(ANSWERED) " == n && n >= 60)") },
        { POST("count_within(1h, " ASKED ") >= 60"), "admits 59",
          POST("count_within(1h, " EVENT("fs:read", "request", "") ") >= 60") },
        { POST("bind(n, count_within(1h, " ASKED "), n >= 60)"), "admits 59",
          POST("bind(n, count_within(1h, " ASKED "), n > 60)") },
        { ONLY("PUT", PUTS " >= 5"), "admits 4", ONLY("GET", PUTS " >= 5") },
        { "permit " ON("http:request") " when temporal { " PUTS " < 5 };", "compare with `<=`",
          "permit " ON("http:request") " when temporal { " PUTS " >= 5 };" },
        { "permit " ON("http:request") " unless temporal { " PUTS " >= 5 };", "admits 4",
          "forbid " ON("http:request") " unless temporal { " PUTS " >= 5 };" },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_WARNING);
}

TEST(a_count_that_misses_events_draws_a_warning) {
#define RESULT(id) "output.result: Box::FsResponseResult::\"" id "\""
#define WRITING(id) "input.operation: Box::FsWriteOperation::\"" id "\", " RESULT("completed")
    static const struct twins cases[] = {
        { POST(TALLY(EVENT("fs:write", "response", WRITING("write_content"))) " >= 9"),
          "misses writes",
          POST(TALLY(EVENT("fs:write", "response", WRITING("create_dir"))) " >= 9") },
        { AFTER("fs:read", RESULT("completed")), "misses reads",
          AFTER("fs:read", RESULT("descriptor_issued")) },
        { AFTER("fs:write", RESULT("completed")), "misses writes",
          AFTER("fs:delete", RESULT("completed")) },
        { POST("(count for (t: Timepoint). where (formerly within 1h " ANSWERED " && tp(t))) > 3"),
          "`tp` is outside", POST(TALLY(ANSWERED) " > 3") },
        { POST("(sum n for (n: Long), (t: Timepoint). where tp(t) && formerly within 1h " EVENT(
              "http:request", "response", "input.body_bytes: n") ") > 3"),
          "`tp` is outside", POST(TALLY("formerly within 1m " ANSWERED " && " ANSWERED) " > 3") },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_WARNING);
}

#define ASKING(annotation) annotation " forbid " ON("fs:delete") ";"

TEST(ask_gives_a_forbid_its_wait) {
    static const struct {
        const char *text;
        int64_t seconds;
    } cases[] = {
        { ASKING(""), 0 },
        { ASKING("@task(\"30s\")"), 0 },
        { ASKING("@ask"), 300 },
        { ASKING("@ask(\"1s\")"), 1 },
        { ASKING("@id(\"a\") @ask(\"90m\")"), 5400 },
        { ASKING("@ask(\"24h\")"), 86400 },
        { ASKING("@ask(\"1d\")"), 86400 },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct source source = { "policy.dw", slice_of(cases[i].text) };
        SCOPED(rules_free) struct rules rules = { 0 };
        SCOPED(diags_free) struct diags d = { 0 };
        assert_true(rules_load(&rules, &source, NULL, NULL, &d));
        assert_int_equal(d.count, 0);
        assert_int_equal(rules.labels[0].ask_seconds, cases[i].seconds);
    }
}

TEST(an_ask_that_cannot_work_is_refused_and_a_misspelt_one_draws_a_warning) {
    static const struct twins refused[] = {
        { ASKING("@ask(\"0s\")"), "from 1s to 24h", ASKING("@ask(\"1s\")") },
        { ASKING("@ask(\"86401s\")"), "from 1s to 24h", ASKING("@ask(\"86400s\")") },
        { ASKING("@ask(\"99999999999999999999d\")"), "from 1s to 24h", ASKING("@ask") },
        { ASKING("@ask(\"\")"), "whole number", ASKING("@ask") },
        { ASKING("@ask(\"30\")"), "whole number", ASKING("@ask") },
        { ASKING("@ask(\"-5m\")"), "whole number", ASKING("@ask") },
        { ASKING("@ask(\"1h30m\")"), "whole number", ASKING("@ask") },
        { "@ask permit " ON("fs:delete") ";", "only a `forbid`", ASKING("@ask") },
    };
    static const struct twins misspelt[] = {
        { ASKING("@Ask"), "did you mean `@ask`?", ASKING("@mask") },
        { ASKING("@ASK(\"1m\")"), "did you mean `@ask`?", ASKING("@risk") },
        { ASKING("@aks"), "did you mean `@ask`?", ASKING("@id(\"aks\")") },
        { ASKING("@asks"), "did you mean `@ask`?", ASKING("@doc") },
    };
    assert_twins(refused, COUNT(refused), SEVERITY_ERROR);
    assert_twins(misspelt, COUNT(misspelt), SEVERITY_WARNING);
}

#define WRITTEN(fields) EVENT("fs:write", "response", fields)
#define RAN(fields) EVENT("shell:spawn", "response", fields)
#define EXPECT(expected, trigger) "expect within 10m " expected " after " trigger ";"
#define UPON(trigger) EXPECT(RAN("output.status: 0"), trigger)
#define DUTY UPON(WRITTEN(""))
#define NAMED(id) "@id(\"" id "\") "
#define MISS(kind, fields) \
    NAMED("tested") DUTY POST("formerly within 1h " EVENT("obligation:missed", kind, fields))
#define DEFINE(body) "def temporal changed(?x) { " body " };"

TEST(an_obligation_that_is_badly_written_is_refused_with_the_remedy) {
    static const struct twins cases[] = {
        { "expect 10m " RAN("") " after " WRITTEN("") ";", "as in `within 10m`", DUTY },
        { "expct within 10m " RAN("") " after " WRITTEN("") ";", "did you mean `expect`", DUTY },
        { "expect within 10 " RAN("") " after " WRITTEN("") ";", "unit of time", DUTY },
        { "expect within 0s " RAN("") " after " WRITTEN("") ";", "longer than 0", DUTY },
        { "expect within 2d " RAN("") " after " WRITTEN("") ";", "limit of 24h", DUTY },
        { "expect within ?w " RAN("") " after " WRITTEN("") ";", "macro's body", DUTY },
        { "expect within 10m " RAN("") ";", "expected `after`", DUTY },
        { "expect within 10m " RAN("") " afer " WRITTEN("") ";", "did you mean `after`", DUTY },
        { EXPECT("", WRITTEN("")), "expected a predicate", DUTY },
        { UPON("Box::Action::\"fs:write\""), "the event's kind", UPON("(" WRITTEN("") ")") },
        { UPON("Box::Action::\"fs:write\"::response"), "add `{}`", DUTY },
        { UPON(WRITTEN("") " || " ANSWERED), "write several obligations", DUTY UPON(ANSWERED) },
        { UPON("(" WRITTEN("") " && " ANSWERED ")"), "is one predicate", DUTY },
        { UPON("!" WRITTEN("")), "is one predicate", DUTY },
        { UPON("formerly within 1m " WRITTEN("")), "is one predicate", DUTY },
        { UPON(WRITTEN("") " when { true }"), "takes no `when`", DUTY },
        { UPON(WRITTEN("input.path: p")), "no variables", UPON(WRITTEN("input.path: *")) },
        { UPON(WRITTEN("input.path: " PATH)), "no `context`", UPON(WRITTEN("input.path: \"/a\"")) },
        { UPON(WRITTEN("callerPrincipal: principal")), "no `context`", DUTY },
        { UPON(RAN("input.args: [a]")), "only literals", UPON(RAN("input.args: [\"a\"]")) },
        { DEFINE("formerly within 1m ?x") UPON("changed(" ANSWERED ")"), "is one predicate",
          DEFINE("?x{ input.port: 443 }") UPON("changed(" ANSWERED ")") },
        { DEFINE(WRITTEN("input.path: ?x")) UPON("changed(" PATH ")"), "no `context`",
          DEFINE(WRITTEN("input.path: ?x")) UPON("changed(\"/a\")") },
        { UPON("changed(1)"), "unknown macro", DUTY },
        { "@ask " DUTY, "holds no operation", "@description(\"a\") " DUTY },
    };
    assert_twins(cases, COUNT(cases), SEVERITY_ERROR);
}

TEST(an_obligation_is_held_to_the_vocabulary) {
    static const struct twins refused[] = {
        { UPON(EVENT("fs:wrote", "response", "")), "policy references unknown action", DUTY },
        { UPON("files::Action::\"read\"::response{}"), "--config", DUTY },
        { UPON(EVENT("fs:write", "done", "")), "unknown kind of event", DUTY },
        { UPON(WRITTEN("input.pth: *")), "did you mean `path`", DUTY },
        { EXPECT(RAN("output.status: \"0\""), WRITTEN("")), "`Long`", DUTY },
        { EXPECT(RAN("output.status like \"0\""), WRITTEN("")), "`like` matches", DUTY },
        { UPON(EVENT("http:request", "response", "input.fields.n: 1")), "not declared", DUTY },
        { NAMED("a") DUTY NAMED("a") READ("true"), "rule 1 and obligation 1", DUTY READ("true") },
        { NAMED("a") DUTY NAMED("a") DUTY, "obligation 1 and obligation 2", DUTY DUTY },
        { DUTY NAMED("obligation_0") DUTY, "more than one", DUTY NAMED("obligation_1") DUTY },
        { MISS("request", ""), "only a `::response`", MISS("response", "") },
        { MISS("error", ""), "only a `::response`", MISS("response", "input.id: *") },
        { DUTY "forbid " ON("obligation:missed") ";", "never requested", DUTY },
    };
    static const struct twins doubtful[] = {
        { UPON(WRITTEN("input.path like \"/home/ann/*\"")), "write \"~/*\"",
          UPON(WRITTEN("input.path like \"~/*\"")) },
        { UPON(WRITTEN(RESULT("completed"))), "misses writes", DUTY },
        { EXPECT(RAN("input.program: \"test\""), ANSWERED), "built-in `test`",
          EXPECT(RAN("input.program: \"make\""), ANSWERED) },
        { EXPECT(ASKED, WRITTEN("")), "a refused attempt meets", EXPECT(WRITTEN(""), ASKED) },
        { EXPECT(RAN("input.program: \"make\""), RAN("input.program like \"m*\"")),
          "opens it again", EXPECT(RAN("input.program: \"make\""), RAN("input.program: \"cc\"")) },
        { MISS("response", "input.id: \"testd\""), "did you mean \"tested\"?",
          MISS("response", "input.id: \"tested\"") },
        { MISS("response", "input.id like \"x*\""), "has such an id",
          MISS("response", "input.id like \"t*\"") },
        { AFTER("obligation:missed", ""), "no obligation to miss", MISS("response", "") },
    };
    assert_twins(refused, COUNT(refused), SEVERITY_ERROR);
    assert_twins(doubtful, COUNT(doubtful), SEVERITY_WARNING);
}

TEST(obligations_take_no_rules_number_and_hide_no_other_error) {
    struct source source = { "policy.dw", SLICE(DUTY READ("true") DUTY READ("true")) };
    static const char *const names[] = { "policy_0", "policy_1", "obligation_0", "obligation_1" };
    SCOPED(rules_free) struct rules rules = { 0 };
    SCOPED(diags_free) struct diags d = { 0 };
    assert_true(rules_load(&rules, &source, NULL, NULL, &d));
    assert_int_equal(rules.count, 2);
    assert_int_equal(rules.statement_count, COUNT(names));
    for (size_t i = 0; i < COUNT(names); i++)
        assert_true(slice_is(rules.labels[i].name, names[i]));
    assert_complaints("permit (;\n" UPON(WRITTEN("input.pth: *")) UPON(WRITTEN("input.path: p"))
                          UPON("") READ("context.input.pth"),
                      5, 0, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_languages_errors_open_with_the_words_of_strands_box),
        cmocka_unit_test(a_path_that_no_event_spells_is_refused_with_the_right_spelling),
        cmocka_unit_test(the_path_of_a_url_is_not_held_to_a_files_spelling),
        cmocka_unit_test(a_spelling_that_strands_box_loads_is_only_a_warning),
        CASE(a_cwd_that_spells_the_home_out_still_matches),
        cmocka_unit_test(what_is_never_decided_draws_a_warning),
        cmocka_unit_test(a_rule_that_cannot_have_its_effect_is_refused),
        cmocka_unit_test(a_rule_that_another_may_obscure_draws_a_warning),
        CASE(rules_that_match_nothing_but_load_in_strands_box_load),
        cmocka_unit_test(a_count_that_is_off_by_one_draws_a_warning),
        cmocka_unit_test(a_count_that_misses_events_draws_a_warning),
        cmocka_unit_test(ask_gives_a_forbid_its_wait),
        cmocka_unit_test(an_ask_that_cannot_work_is_refused_and_a_misspelt_one_draws_a_warning),
        cmocka_unit_test(an_obligation_that_is_badly_written_is_refused_with_the_remedy),
        cmocka_unit_test(an_obligation_is_held_to_the_vocabulary),
        cmocka_unit_test(obligations_take_no_rules_number_and_hide_no_other_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

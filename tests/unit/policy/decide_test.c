#include "fixture.h"

#include <pthread.h>

#define READ(path) file_request(FS_READ_CONTENT, path)
#define ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define ON(action) "(principal, action == Box::Action::\"" action "\", resource)"
#define DENIED "policy denied this operation on "
#define BY_DEFAULT " [default-deny]: No permit policy matched this request."

static void assert_denied(struct request r, const char *text) {
    assert_false(permits(r));
    assert_string_equal(buf_str(&box.why), text);
}

static struct request granted(struct request r) {
    r.granted = true;
    return r;
}

static struct request connect_request(const char *ip) {
    return (struct request){ .action = ACTION_NET_CONNECT, .net = { "chat.test", ip, 443 } };
}

static void assert_journal_has(const char *part) {
    SCOPED(buf_free) struct buf journal = fixture_journal();
    assert_contains(buf_str(&journal), part);
}

TEST(with_no_policy_only_what_is_granted_passes) {
    struct request exec = spawn_request("cat", "/usr/bin/cat", NULL);
    exec.action = ACTION_SHELL_EXEC;
    fixture_start(NULL);
    assert_denied(READ("/home/ann/a"), DENIED "'~/a'" BY_DEFAULT);
    assert_denied(READ("/home/anna"), DENIED "'/home/anna'" BY_DEFAULT);
    assert_denied(connect_request("10.0.0.1"), DENIED "'chat.test:443'" BY_DEFAULT);
    assert_denied(post_request("/api"), DENIED "'chat.test:443/api'" BY_DEFAULT);
    assert_denied(exec, DENIED "'cat'" BY_DEFAULT);
    assert_denied(spawn_request("x", "/home/ann/bin/x", NULL), DENIED "'~/bin/x'" BY_DEFAULT);
    assert_true(permits(granted(READ("/home/ann/a"))));
}

TEST(a_grant_stands_in_for_a_permit_but_a_forbid_wins) {
    fixture_start("forbid " ON(
        "fs:read") " when { context.input.path == \"~/no\" };"
                   "permit " ON("fs:read") " when { context.input.path == \"~/yes\" };");
    assert_denied(granted(READ("/home/ann/no")), DENIED "'~/no' [policy: policy_0].");
    static const char *const paths[] = { "/home/ann/other", "/home/ann/yes" };
    for (size_t by_rule = 0; by_rule < COUNT(paths); by_rule++) {
        struct request r = granted(READ(paths[by_rule]));
        struct permit *permit = policy_ask(box.policy, &r, &box.why);
        assert_non_null(permit);
        assert_int_equal(permit_is_by_rule(permit), by_rule);
        assert_true(policy_report(box.policy, permit, (struct outcome){ .kind = OUTCOME_NONE }));
    }
    assert_journal_has("verdict=<permit> cause=<permitted> rules=[<<grant>>] granted=true}");
    assert_journal_has("rules=[<policy_1>] granted=true}");
}

TEST(a_denial_names_every_forbid_that_holds) {
    fixture_start(
        PERMIT_ALL
        "@id(\"a\") @description(\"First\") forbid (principal, action, resource);"
        "forbid " ON("fs:write") ";"
                                 "@id(\"c\") @description(\"Why?\") forbid " ON("fs:delete") ";");
    assert_denied(READ("/x"), DENIED "'/x' [policy: a]: First.");
    assert_denied(file_request(FS_SYMLINK, "/x"),
                  DENIED "'/x' [policy: a]: First; [policy: policy_2].");
    assert_denied(file_request(FS_REMOVE_DIR, "/x"),
                  DENIED "'/x' [policy: a]: First; [policy: c]: Why?");
}

TEST(denial_text_is_inert_and_bounded) {
    SCOPED(drop_str)
    char *policy = xformat("@description(\"%5000s\") forbid " ON("fs:write") ";", "");
    SCOPED(drop_str) char *long_path = xformat("/%2000s", "");
    SCOPED(drop_str) char *cut = xformat(DENIED "'/%1020s...'" BY_DEFAULT, "");
    fixture_start(policy);
    assert_denied(READ("/a\n\x1b[2J\xff"), DENIED "'/a\\n\\u{1b}[2J\\xff'" BY_DEFAULT);
    assert_denied(READ(long_path), cut);
    assert_false(permits(file_request(FS_WRITE_CONTENT, long_path)));
    assert_int_equal(box.why.len, 4096);
    assert_true(slice_ends(buf_slice(&box.why), SLICE(" ...")));
}

TEST(a_rule_that_errors_denies_whatever_else_permits) {
    fixture_start(PERMIT_ALL "@id(\"sum\") forbid " ON(
        "shell:spawn") " when { context.input.arg_count + 9223372036854775807 < 0 };");
    assert_true(permits(spawn_request("x", "/x", NULL)));
    assert_denied(granted(spawn_request("x", "/x", ARGS("one"))),
                  DENIED "'/x' because the request could not be evaluated.");
    assert_journal_has("verdict=<deny> cause=<internal_fault> rules=[<sum>]");
}

TEST(a_refused_request_is_explained_and_enters_history) {
    struct request key = READ("/home/ann/.ssh/id");
    fixture_start(PERMIT_ALL "forbid " ON(
        "http:request") " when temporal { formerly within 1h "
                        "Box::Action::\"fs:read\"::request{ input.path: \"~/.ssh/id\" } };");
    assert_true(permits(post_request("/")));
    policy_refuse(box.policy, &key, "secrets", "is a credential store", &box.why);
    assert_string_equal(buf_str(&box.why),
                        DENIED "'~/.ssh/id' [enforcement:secrets]: It is a credential store.");
    assert_false(permits(post_request("/")));
    assert_journal_has("verdict=<deny> cause=<enforcement> rules=[<enforcement:secrets>]");
}

TEST(a_launch_is_spelt_as_a_person_would_type_it) {
    fixture_start(PERMIT_ALL);
    assert_true(permits(spawn_request(
        "git", "/usr/bin/git", ARGS("diff", "HEAD~1", "--x=é,b", "a b", "it's", "", "~", "$x"))));
    assert_journal_has(
        "input={command=<git diff HEAD~1 --x=é,b 'a b' 'it'\\''s' '' '~' '$x'> program=<git> "
        "program_path=</usr/bin/git> cwd=<~/app> arg1=<diff> arg2=<HEAD~1> arg_count=8 "
        "args=[<diff><HEAD~1><--x=é,b><a b><it's><><~><$x>]}");
    assert_true(permits(spawn_request(NULL, "/home/ann/app/npm", NULL)));
    assert_journal_has("input={command=<~/app/npm> program=<~/app/npm> program_path=<~/app/npm> "
                       "cwd=<~/app> arg_count=0 args=[]}");
}

TEST(rules_see_args_and_each_family_of_address) {
    fixture_start("permit " ON(
        "shell:spawn") " when { context.input.args.contains(\"push\") };"
                       "permit " ON(
                           "net:connect") " when { context.input has ip4 &&"
                                          " context.input has ip && context.input.ip == "
                                          "context.input.ip4 };"
                                          "permit " ON(
                                              "net:connect") " when { context.input has ip6 && "
                                                             "context.input.ip6 like \"fd*\" };");
    assert_true(permits(spawn_request("git", "/git", ARGS("-C", "x", "push"))));
    assert_false(permits(spawn_request("git", "/git", ARGS("-C", "x", "pull"))));
    assert_true(permits(connect_request("10.0.0.1")));
    assert_true(permits(connect_request("fd00::1")));
    assert_false(permits(connect_request("2001:db8::1")));
    assert_false(permits(connect_request(NULL)));
}

TEST(every_operation_has_the_action_and_the_name_that_the_schema_gives_it) {
    static const struct {
        enum fs_operation operation;
        const char *action, *entity;
    } cases[] = {
        { FS_READ_CONTENT, "read", "ReadOperation::\"read_content" },
        { FS_ENUMERATE, "read", "ReadOperation::\"enumerate" },
        { FS_WRITE_CONTENT, "write", "WriteOperation::\"write_content" },
        { FS_CREATE_DIR, "write", "WriteOperation::\"create_dir" },
        { FS_SET_PERMISSIONS, "write", "WriteOperation::\"set_permissions" },
        { FS_SYMLINK, "write", "WriteOperation::\"symlink" },
        { FS_REMOVE_FILE, "delete", "DeleteOperation::\"remove_file" },
        { FS_REMOVE_DIR, "delete", "DeleteOperation::\"remove_dir" },
        { FS_RENAME, "move", "MoveOperation::\"rename" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(drop_str)
        char *policy =
            xformat("permit " ON("fs:%s") " when { context.input.operation == Box::Fs%s\" };",
                    cases[i].action, cases[i].entity);
        fixture_start(policy);
        for (size_t j = 0; j < COUNT(cases); j++)
            assert_int_equal(permits(file_request(cases[j].operation, "/x")), i == j);
        fixture_stop();
    }
}

TEST(an_outcome_follows_its_request_by_number) {
    struct request post = post_request("/p"), launch = spawn_request("x", "/x", NULL);
    struct request sized = post;
    sized.http.body_bytes = 9;
    const struct {
        struct request request;
        struct outcome outcome;
        const char *kind, *ending;
    } cases[] = {
        { READ("/x"), { OUTCOME_DESCRIPTOR, 0, 0 }, "response", "::descriptor_issued}}\n" },
        { READ("/x"), { OUTCOME_COMPLETED, 0, 0 }, "response", "::completed}}\n" },
        { READ("/x"),
          { OUTCOME_INDETERMINATE, 0, 0 },
          "response",
          "::descriptor_issued} unsure=true}\n" },
        { READ("/x"), { OUTCOME_FAILED, 0, 0 }, "error", "::read_content}}\n" },
        { connect_request(NULL), { OUTCOME_COMPLETED, 0, 0 }, "response", "port=443}}\n" },
        { post,
          { OUTCOME_COMPLETED, 500, 7 },
          "response",
          "body_bytes=7 intercepted=true} output={status=500}}\n" },
        { sized,
          { OUTCOME_INDETERMINATE, 0, 0 },
          "response",
          "body_bytes=9 intercepted=true} output={status=200} unsure=true}\n" },
        { post, { OUTCOME_FAILED, 0, 0 }, "error", "body_bytes=0 intercepted=true}}\n" },
        { launch, { OUTCOME_COMPLETED, 3, 0 }, "response", "output={status=3}}\n" },
        { launch, { OUTCOME_INDETERMINATE, 0, 0 }, "response", "output={status=0} unsure=true}\n" },
    };
    fixture_start(PERMIT_ALL);
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct permit *permit = policy_ask(box.policy, &cases[i].request, &box.why);
        assert_true(policy_report(box.policy, permit, cases[i].outcome));
        SCOPED(buf_free) struct buf journal = fixture_journal();
        SCOPED(drop_str) char *kind = xformat("\n{kind=<%s>", cases[i].kind);
        SCOPED(drop_str) char *number = xformat(" request=%zu ", 2 + 2 * i);
        const char *last = memrchr(journal.ptr, '\n', journal.len - 1);
        assert_contains(last, kind);
        assert_contains(last, number);
        assert_contains(last, cases[i].ending);
    }
}

TEST(a_rule_can_pair_an_outcome_with_its_request) {
    fixture_start(PERMIT_ALL "forbid " ON(
        "http:request") " when temporal { exists (id: String). ("
                        "formerly within 1h Box::Action::\"fs:read\"::request{ input.path: \"/a\","
                        " requestId: id } && formerly within 1h"
                        " Box::Action::\"fs:read\"::error{ requestId: id }) };");
    assert_true(attempt(READ("/a"), OUTCOME_DESCRIPTOR, 0));
    assert_true(attempt(READ("/b"), OUTCOME_FAILED, 0));
    assert_true(permits(post_request("/")));
    assert_true(attempt(READ("/a"), OUTCOME_FAILED, 0));
    assert_false(permits(post_request("/")));
}

TEST(body_bytes_is_wanted_only_if_a_rule_reads_it) {
    fixture_start(PERMIT_ALL "// body_bytes\n");
    assert_int_equal(policy_needs(box.policy), 0);
    fixture_start("permit " ON("http:request") " when { context.input.body_bytes < 5 };");
    assert_int_equal(policy_needs(box.policy), NEEDS_BODY_BYTES);
}

TEST(actions_that_are_never_raised_still_load) {
    fixture_start("permit " ON(
        "mcp:call") " when { context.input.server == \"s\" };"
                    "permit (principal == Box::Agent::\"self\", action in "
                    "[Box::Action::\"fs:other\","
                    " Box::Action::\"fs:read\"], resource == Box::Resource::\"unused\");");
    assert_true(permits(READ("/x")));
}

TEST(a_bad_policy_is_refused_at_its_place_before_any_state_exists) {
    static const struct {
        const char *policy, *complaint;
    } cases[] = {
        { "@id(\"a\") " PERMIT_ALL "@id(\"b\") " PERMIT_ALL "@id(\"a\") " PERMIT_ALL,
          "policy gives one @id to more than one rule: `a` names rule 1 and rule 3" },
        { "\n\npermit " ON("fs:read") " when { context.input.pth == \"\" };", "pth" },
        { "\n\npermit " ON("fs:read") " when {};", "error" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_null(fixture_try(cases[i].policy));
        assert_contains(buf_str(&box.complaints), "policy.dw:3:");
        assert_contains(buf_str(&box.complaints), cases[i].complaint);
        assert_int_equal(access(box.dir, F_OK), -1);
    }
}

enum { THREADS = 4, ASKS = 50 };

static void *ask_repeatedly(void *permitted) {
    SCOPED(buf_free) struct buf why = { 0 };
    struct request r = post_request("/");
    struct err e;
    for (int i = 0; i < ASKS && policy_tick(box.policy, &e); i++) {
        struct permit *permit = policy_ask(box.policy, &r, &why);
        if (permit && policy_report(box.policy, permit, (struct outcome){ .kind = OUTCOME_FAILED }))
            ++*(int *)permitted;
    }
    return NULL;
}

TEST(parallel_requests_are_counted_exactly_and_all_recorded) {
    pthread_t threads[THREADS];
    int permitted[THREADS] = { 0 }, total = 0;
    fixture_start(PERMIT_ALL "forbid " ON(
        "http:request") " when temporal { (count for (t: Timepoint). where (formerly within 1h ("
                        "Box::Action::\"http:request\"::request{} && tp(t)))) > 77 };");
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask_repeatedly, &permitted[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        total += permitted[i];
    }
    assert_int_equal(total, 77);
    json_t *records = fixture_records();
    assert_int_equal(json_array_size(records), 2 + THREADS * ASKS);
    json_decref(records);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(with_no_policy_only_what_is_granted_passes),
        CASE(a_grant_stands_in_for_a_permit_but_a_forbid_wins),
        CASE(a_denial_names_every_forbid_that_holds),
        CASE(denial_text_is_inert_and_bounded),
        CASE(a_rule_that_errors_denies_whatever_else_permits),
        CASE(a_refused_request_is_explained_and_enters_history),
        CASE(a_launch_is_spelt_as_a_person_would_type_it),
        CASE(rules_see_args_and_each_family_of_address),
        CASE(every_operation_has_the_action_and_the_name_that_the_schema_gives_it),
        CASE(an_outcome_follows_its_request_by_number),
        CASE(a_rule_can_pair_an_outcome_with_its_request),
        CASE(body_bytes_is_wanted_only_if_a_rule_reads_it),
        CASE(actions_that_are_never_raised_still_load),
        CASE(a_bad_policy_is_refused_at_its_place_before_any_state_exists),
        CASE(parallel_requests_are_counted_exactly_and_all_recorded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

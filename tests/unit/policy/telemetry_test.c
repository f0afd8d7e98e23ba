#include "fixture.h"

/* `want` is JSON with ' for ", and P. for the prefix of the policy's attributes. */
static void assert_record(size_t line, const char *want) {
    SCOPED(buf_free) struct buf text = { 0 };
    for (struct slice rest = slice_of(want), next; rest.len;) {
        if (slice_skip(&rest, SLICE("P.")))
            buf_add_str(&text, "strands.box.policy.");
        else if (slice_take(&rest, 1, &next))
            buf_add(&text, slice_is(next, "'") ? SLICE("\"") : next);
    }
    json_t *records = fixture_records(), *wanted = json_loads(buf_str(&text), 0, NULL), *value;
    json_t *record = json_array_get(records, line);
    const char *name;
    assert_non_null(wanted);
    assert_non_null(record);
    json_object_foreach(wanted, name, value) {
        if (!json_equal(json_object_get(record, name) ?: json_null(), value))
            fail_msg("%s differs in %s", name, json_dumps(record, 0));
    }
    json_decref(records);
    json_decref(wanted);
}

static size_t record_count(void) {
    json_t *records = fixture_records();
    size_t count = json_array_size(records);
    json_decref(records);
    return count;
}

TEST(a_run_is_framed_by_control_records) {
    static const char *const operations[] = { "box_started", "policy_installed", "box_stopped" };
    fixture_start(PERMIT_ALL);
    SCOPED(drop_str) char *id = xstrdup(policy_box_id(box.policy));
    fixture_start(PERMIT_ALL);
    for (size_t i = 0; i < COUNT(operations); i++) {
        SCOPED(drop_str)
        char *want = xformat("{'scope':'strands-box.control','service.name':'strands-box',"
                             "'strands.box.name':'%s','strands.box.source':'box',"
                             "'strands.box.control.operation':'%s',"
                             "'strands.box.control.outcome':'ok'}",
                             id, operations[i]);
        assert_record(i, want);
    }
    json_t *records = fixture_records(), *runs[4];
    for (size_t i = 0; i < COUNT(runs); i++)
        runs[i] = json_object_get(json_array_get(records, i), "strands.box.run.id");
    assert_true(json_equal(runs[0], runs[2]));
    assert_false(json_equal(runs[0], runs[3]));
    json_decref(records);
}

TEST(a_withheld_permit_is_journalled_with_its_outcome_and_logged_in_order) {
    enum { READS = 2000 };
    fixture_start(PERMIT_ALL "forbid (principal, action == Box::Action::\"fs:write\", resource);");
    for (int i = 0; i < READS; i++) {
        SCOPED(drop_str) char *path = xformat("/read/%d", i);
        struct request r = file_request(FS_READ_CONTENT, path);
        r.withheld = true;
        assert_true(attempt(r, OUTCOME_DESCRIPTOR, 0));
    }
    assert_int_equal(journal_count("/read/"), 2 * READS);
    assert_false(permits(file_request(FS_WRITE_CONTENT, "/written")));
    json_t *records = fixture_records();
    assert_int_equal(json_array_size(records), 2 + READS + 1);
    for (int i = 0; i <= READS; i++) {
        SCOPED(drop_str) char *path = i < READS ? xformat("/read/%d", i) : xstrdup("/written");
        json_t *record = json_array_get(records, 2 + (size_t)i);
        assert_string_equal(json_string_value(json_object_get(record, "file.path")), path);
    }
    json_decref(records);
}

TEST(a_file_decision_names_the_operation_and_the_caller) {
    struct request r = file_request(FS_ENUMERATE, "/home/ann/\xff\"\n");
    r.caller = "/usr/bin/ls";
    fixture_start("@id(\"a\") @description(\"No.\") forbid (principal, action, resource);"
                  "forbid (principal, action, resource);");
    assert_false(permits(r));
    assert_record(2, "{'scope':'strands-box.policy','severity':'deny','P.action':'fs:read',"
                     "'P.resource':'~/\\\\xff\\'\\n','file.path':'~/\\\\xff\\'\\n',"
                     "'P.verdict':'deny','P.cause':'forbidden','P.rule':'a','P.description':'No.',"
                     "'P.determining.ids':['a','policy_1'],'P.category':'fs',"
                     "'P.operation':'enumerate','process.executable.path':'/usr/bin/ls',"
                     "'error.type':null}");
    json_t *records = fixture_records();
    assert_string_equal(
        json_string_value(json_object_get(json_array_get(records, 2), "strands.box.policy.reason")),
        buf_str(&box.why));
    json_decref(records);
}

TEST(a_network_decision_is_written_at_once) {
    fixture_start(PERMIT_ALL);
    assert_true(permits(post_request("/p")));
    assert_record(2, "{'P.action':'http:request','P.resource':'chat.test:443/p','P.reason':null,"
                     "'P.verdict':'permit','P.cause':'permitted','P.rule':'policy_0',"
                     "'server.address':'chat.test','server.port':'443',"
                     "'http.request.method':'POST','strands.box.request.id':'2'}");
}

TEST(a_launch_is_logged_with_at_most_64_words) {
    const char *many[100] = { 0 };
    for (size_t i = 0; i + 1 < COUNT(many); i++)
        many[i] = "x";
    fixture_start("");
    assert_false(permits(spawn_request("git", "/usr/bin/git", (const char *[]){ "push", NULL })));
    assert_record(2, "{'P.resource':'/usr/bin/git','P.cause':'no_match','P.rule':'<default-deny>',"
                     "'process.command':'git','process.command_args':['git','push'],"
                     "'process.working_directory':'~/app'}");
    assert_false(permits(spawn_request("git", "/usr/bin/git", many)));
    assert_record(3, "{'process.args_count':'100'}");
    json_t *records = fixture_records();
    assert_int_equal(
        json_array_size(json_object_get(json_array_get(records, 3), "process.command_args")), 64);
    json_decref(records);
}

TEST(a_fault_says_so) {
    fixture_start("permit (principal, action == Box::Action::\"http:request\", resource)"
                  " when { context.input.port * 9223372036854775807 > 0 };");
    assert_false(permits(post_request("/")));
    assert_record(2, "{'P.cause':'internal_fault','P.rule':'policy_0',"
                     "'error.type':'P.evaluation_error'}");
}

TEST(no_decision_is_dropped) {
    struct err e;
    fixture_start(PERMIT_ALL);
    for (int i = 0; i < 500; i++)
        assert_true(attempt(file_request(FS_READ_CONTENT, "/x"), OUTCOME_DESCRIPTOR, 0));
    assert_true(policy_tick(box.policy, &e));
    assert_int_equal(record_count(), 2 + 500);
    assert_true(permits(file_request(FS_READ_CONTENT, "/x")));
    fixture_stop();
    assert_int_equal(record_count(), 2 + 501 + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_run_is_framed_by_control_records),
        CASE(a_withheld_permit_is_journalled_with_its_outcome_and_logged_in_order),
        CASE(a_file_decision_names_the_operation_and_the_caller),
        CASE(a_network_decision_is_written_at_once),
        CASE(a_launch_is_logged_with_at_most_64_words),
        CASE(a_fault_says_so),
        CASE(no_decision_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "mcp/frame.h"
#include "mcp/skim.h"
#include "quoted.h"
#include "unit.h"

#define CANCEL(params) "{'jsonrpc':'2.0','method':'notifications/cancelled','params':" params "}"
#define CALL(params) "{'jsonrpc':'2.0','id':1,'method':'tools/call','params':" params "}"

TEST(a_client_frame_that_could_be_read_two_ways_is_refused) {
    static const char *const cases[][2] = {
        { "[" CALL("{'name':'a'}") "]", "is a batch" },
        { "'text'", "not a JSON object" },
        { CALL("{'name':'a'}") "{}", "not valid JSON" },
        { CALL("{'name':'a\xff'}"), "not valid JSON" },
        { CALL("{'name':'a','name':'b'}"), "repeated key" },
        { CALL("{'name':'a','n\\u0061me':'b'}"), "repeated key" },
        { CALL("{'name':'a','arguments':{'x':{'y':1,'y':2}}}"), "repeated key" },
        { CALL("{'name':'a','Name':'b'}"), "would take for" },
        { CALL("{'name':'a','argument\\u017f':{}}"), "would take for" },
        { CALL("{'name':'a'},'METHOD':'ping'"), "would take for" },
        { CALL("{'name':'a\\u0000b'}"), "needs an id and a params.name" },
        { CALL("{}"), "needs an id and a params.name" },
        { CALL("['a']"), "params that are not" },
        { CALL("{'name':'a','arguments':'{}'}"), "arguments that are not" },
        { CALL("{'name':'a'},'result':{}"), "exactly one" },
        { "{'jsonrpc':'2.0','method':'tools/call','params':{'name':'a'}}", "needs an id" },
        { "{'jsonrpc':'2.0','id':null,'method':'ping'}", "has an id" },
        { "{'jsonrpc':'2.0','id':1.5,'method':'ping'}", "has an id" },
        { "{'jsonrpc':'2.0','id':9007199254740993,'method':'ping'}", "has an id" },
        { "{'jsonrpc':'2.0','id':1,'method':'ping\\u0000'}", "has a method" },
        { CANCEL("{'requestId':1.0}"), "does not clearly name" },
        { CANCEL("{'request_id':1}"), "does not clearly name" },
        { "{'id':1,'method':'ping'}", "not JSON-RPC 2.0" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf text = quoted(cases[i][0]);
        struct frame f;
        struct frame_fault fault;
        if (frame_parse(&text, FROM_CLIENT, &f, &fault))
            fail_msg("accepted %s", text.ptr);
        assert_contains(fault.why.msg, cases[i][1]);
    }
}

static void assert_passes_as(const char *given, enum frame_source from, const char *sent,
                             struct frame *f) {
    SCOPED(buf_free) struct buf text = quoted(given);
    SCOPED(buf_free) struct buf wanted = quoted(sent ? sent : given);
    struct frame_fault fault;
    if (!frame_parse(&text, from, f, &fault))
        fail_msg("%s %s", text.ptr, fault.why.msg);
    assert_string_equal(text.ptr, wanted.ptr);
}

TEST(a_frame_is_classified_and_its_bytes_are_kept) {
    SCOPED(frame_free) struct frame call = { 0 };
    SCOPED(frame_free) struct frame cancel = { 0 };
    SCOPED(frame_free) struct frame reply = { 0 };
    char id[FRAME_ID_MAX + 1];
    assert_passes_as(CALL("{'name':'\\u0061','arguments':{'n':1.10,'big':123456789012345678901}}"),
                     FROM_CLIENT, NULL, &call);
    assert_int_equal(call.kind, FRAME_REQUEST);
    assert_string_equal(call.item, "a");
    assert_passes_as(
        "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':'\\u0078'}}",
        FROM_CLIENT, NULL, &cancel);
    assert_passes_as("{'result':{'text':'\\ud83d \\\\ud83d \\ud83d\\ude00'},'id':'x'}", FROM_SERVER,
                     NULL, &reply);
    assert_int_equal(reply.kind, FRAME_REPLY);
    assert_true(frame_cancels(&cancel, id));
    assert_string_equal(id, reply.id);
    assert_false(frame_cancels(&call, id));
}

TEST(a_client_frame_holds_no_line_break_and_no_half_character) {
    SCOPED(frame_free) struct frame f = { 0 };
    assert_passes_as(CALL("\r{'name':'\\ude00\\r\\ud83d\\ude00'}\n"), FROM_CLIENT,
                     CALL(" {'name':'\\ufffd\\r\\ud83d\\ude00'} "), &f);
    assert_string_equal(f.item, "\xef\xbf\xbd\r\xf0\x9f\x98\x80");
}

#define READ(uri) "{'jsonrpc':'2.0','id':1,'method':'resources/read','params':{'uri':'" uri "'}}"

TEST(a_resource_is_judged_and_sent_in_one_spelling) {
    static const char *const cases[][2] = {
        { READ("file:/a/../%62"), READ("file:///b") },
        { READ("FILE://LocalHost//a\\\\b c/%c3%a9"), READ("file:///a/b%20c/%C3%A9") },
        { READ("file:a"), READ("file:///a") },
        { READ("https:/A.test.:443"), READ("https://a.test/") },
        { READ("Demo://N%61me/x/./y//z?q=/../#f"), READ("demo://Name/x/y//z?q=/../#f") },
        { READ("urn:a:%62/../c"), READ("urn:a:b/../c") },
        { READ("notes"), READ("notes") },
    };
    static const char *const refused[] = {
        READ("file:///ke\\tys"),   READ(" file:///keys"),     READ("file:///keys%2fa"),
        READ("demo://h/a/..%2fb"), READ("file:///%zz"),       READ("%66ile:///a/../b"),
        READ("file:///a.pem#"),    READ("https://u@a.test/"),
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(frame_free) struct frame f = { 0 };
        assert_passes_as(cases[i][0], FROM_CLIENT, cases[i][1], &f);
        assert_contains(cases[i][1], f.item);
    }
    for (size_t i = 0; i < COUNT(refused); i++) {
        SCOPED(buf_free) struct buf text = quoted(refused[i]);
        struct frame f;
        struct frame_fault fault;
        assert_false(frame_parse(&text, FROM_CLIENT, &f, &fault));
        assert_contains(fault.why.msg, "has a URI");
    }
}

TEST(too_many_values_are_refused_before_they_are_parsed) {
    SCOPED(buf_free) struct buf text = quoted("{'id':1,'result':[0");
    struct frame f;
    struct frame_fault fault;
    for (size_t i = 0; i < FRAME_VALUES_MAX; i++)
        buf_add_str(&text, ",0");
    buf_add_str(&text, "]}");
    assert_false(frame_parse(&text, FROM_SERVER, &f, &fault));
    assert_contains(fault.why.msg, "values");
}

TEST(skimming_finds_only_the_outer_id) {
    static const struct {
        const char *text, *id;
        bool has_method;
    } cases[] = {
        { "{'result':{'id':2,'method':'}\\'{'}, 'id' : 7}", "7", false },
        { "{'id':'a,\\\\','method':'x','params':{'a':1,'a':", "\"a,\\\\\"", true },
        { "{'id':{'id':1},'x':2}", "", false },
        { "[{'id':1}]", "", false },
        { "starting up}}", "", false },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf text = quoted(cases[i].text);
        struct skim s = { 0 };
        for (size_t at = 0; at < text.len; at++)
            skim_add(&s, (struct slice){ text.ptr + at, 1 });
        assert_string_equal(s.id, cases[i].id);
        assert_int_equal(s.has_method, cases[i].has_method);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_client_frame_that_could_be_read_two_ways_is_refused),
        cmocka_unit_test(a_frame_is_classified_and_its_bytes_are_kept),
        cmocka_unit_test(a_client_frame_holds_no_line_break_and_no_half_character),
        cmocka_unit_test(a_resource_is_judged_and_sent_in_one_spelling),
        cmocka_unit_test(too_many_values_are_refused_before_they_are_parsed),
        cmocka_unit_test(skimming_finds_only_the_outer_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

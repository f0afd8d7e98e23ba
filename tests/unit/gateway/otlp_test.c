#include "unit.h"

#include "base/arena.h"
#include "base/wire.h"
#include "gateway/otlp/clean.h"
#include "gateway/otlp/schema.h"
#include "policy/export/relayed.h"

#include <jansson.h>

/* In these tests ' stands for ". */
#define WRAP(signal, items, item) \
    "{'resource':{'attributes':[]},'scope" signal "':[{'scope':{'name':''},'" items "':[" item \
    "]}]}"
#define PAIR(key, text) "{'key':'" key "','value':{'stringValue':'" text "'}}"
#define FORGED PAIR("strands.box.source", "box")

static const char *const wrappers[OTLP_SIGNALS] = {
    [OTLP_LOGS] = WRAP("Logs", "logRecords", "%s"),
    [OTLP_TRACES] = WRAP("Spans", "spans", "%s"),
    [OTLP_METRICS] = WRAP("Metrics", "metrics", "%s"),
};

static struct err e;
static struct buf out;
static struct arena arena;

static struct slice quoted(const char *text) {
    char *copy = arena_str(&arena, slice_of(text));
    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return slice_of(copy);
}

static const char *wrapped(enum otlp_signal signal, const char *item) {
    const char *w = wrappers[signal], *hole = strstr(w, "%s");
    return arena_format(&arena, "%.*s%s%s", (int)(hole - w), w, item, hole + 2);
}

/* Whatever comes out is JSON, and passes the monitor's check. */
static bool clean(enum otlp_signal signal, enum otlp_encoding encoding, struct slice body) {
    buf_truncate(&out, 0);
    bool ok = otlp_clean(signal, encoding, body, &out, &e);
    assert_true(ok || out.len == 0);
    for (struct slice rest = buf_slice(&out), resource; slice_cut(&rest, '\n', &resource);) {
        SCOPED(buf_free) struct buf line = { 0 };
        assert_true(relayed_add_line(&line, signal, resource, SLICE("{}")));
        json_t *parsed =
            json_loadb(line.ptr, line.len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
        assert_non_null(parsed);
        json_decref(parsed);
    }
    return ok;
}

static struct slice json_request(enum otlp_signal signal, const char *resource) {
    return quoted(arena_format(&arena, "{'%s':[%s]}", otlp_names[signal].member, resource));
}

static bool clean_json(enum otlp_signal signal, const char *item) {
    return clean(signal, OTLP_JSON, json_request(signal, wrapped(signal, item)));
}

static struct slice sized(unsigned number, struct slice content) {
    SCOPED(buf_free) struct buf field = { 0 };
    wire_put_u64(&field, number << 3 | 2);
    wire_put_slice(&field, content);
    return arena_copy(&arena, buf_slice(&field));
}

static struct slice protobuf_request(struct slice item) {
    return sized(1, sized(2, sized(2, item)));
}

static bool clean_protobuf(enum otlp_signal signal, struct slice item) {
    return clean(signal, OTLP_PROTOBUF, protobuf_request(item));
}

static void assert_gave(enum otlp_signal signal, const char *item) {
    assert_string_equal(buf_str(&out),
                        quoted(arena_format(&arena, "%s\n", wrapped(signal, item))).ptr);
}

static const struct sample {
    enum otlp_signal signal;
    struct slice bytes;
    const char *json;
} samples[] = {
    { OTLP_LOGS, SLICE_INIT("\x09\xff\xff\xff\xff\xff\xff\xff\xff\x10\x09\x45\x01\0\0\0"),
      "{'timeUnixNano':'18446744073709551615','severityNumber':9,'attributes':[],'flags':1}" },
    { OTLP_LOGS, SLICE_INIT("\x2a\x0b\x18\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
      "{'body':{'intValue':'-1'},'attributes':[]}" },
    { OTLP_LOGS, SLICE_INIT("\x2a\x06\x3a\x04\0\1\2\xff"),
      "{'body':{'bytesValue':'AAEC/w=='},'attributes':[]}" },
    { OTLP_LOGS, SLICE_INIT("\x2a\x09\x21\0\0\0\0\0\0\xf0\xff"),
      "{'body':{'doubleValue':'-Infinity'},'attributes':[]}" },
    { OTLP_LOGS, SLICE_INIT("\x1a\x04\n\"\0\xff"),
      "{'severityText':'\\u000a\\'\\u0000\\\\xff','attributes':[]}" },
    /* The last of a choice counts, and fields of each wire type are skipped if unknown. */
    { OTLP_LOGS,
      SLICE_INIT(
          "\x2a\x03\x0a\x01x\x2a\x02\x10\x01\x78\x01\x7a\x01x\x7d\0\0\0\0\x79\0\0\0\0\0\0\0\0"),
      "{'body':{'boolValue':true},'attributes':[]}" },
    { OTLP_TRACES, SLICE_INIT("\x12\x08\1\2\3\4\5\6\7\xff\x22\0\x7a\x02\x18\x02\x7a\x03\x12\x01x"),
      "{'spanId':'01020304050607ff','parentSpanId':'','status':{'message':'x','code':2}}" },
    /* Numbers may be packed or not. */
    { OTLP_METRICS,
      SLICE_INIT("\x52\x15\x0a\x13\x29\0\0\0\0\0\0\xf8\x3f\x30\x03\x42\x06\x12\x02\1\2\x10\3"),
      "{'exponentialHistogram':{'dataPoints':[{'sum':1.5,'scale':-2,'positive':{'bucketCounts':['1'"
      ",'2','3']}}]}}" },
};

TEST(protobuf_and_json_give_the_same) {
    for (const struct sample *s = samples; s < samples + COUNT(samples); s++) {
        assert_true(clean_protobuf(s->signal, s->bytes));
        assert_gave(s->signal, s->json);
        assert_true(clean_json(s->signal, s->json));
        assert_gave(s->signal, s->json);
    }
    assert_true(clean(OTLP_LOGS, OTLP_PROTOBUF, SLICE("")) && out.len == 0);
    assert_true(clean(OTLP_LOGS, OTLP_JSON, json_request(OTLP_LOGS, "{},{}")) && out.len == 0);
}

TEST(json_is_read_in_each_spelling_and_written_in_one) {
    assert_true(clean_json(
        OTLP_LOGS, "{ 'timeUnixNano': 1e3, 'severityNumber': '9', 'new': [1], 'flags': null,"
                   "'severityText': '\\u0041\\/\\ud800', 'body': {'doubleValue': '0.1'} }"));
    assert_gave(OTLP_LOGS,
                "{'timeUnixNano':'1000','severityNumber':9,'severityText':'A/\xef\xbf\xbd',"
                "'body':{'doubleValue':0.1},'attributes':[]}");
}

TEST(malformed_input_is_refused) {
    static const struct slice bytes[] = {
        SLICE_INIT("\x09\0"),
        SLICE_INIT("\x10\x80"),
        SLICE_INIT("\x1a\x05x"),
        SLICE_INIT("\x00\x00"),
        SLICE_INIT("\x7b\x7c"),
        SLICE_INIT("\x7e"),
        SLICE_INIT("\x08\x01"),
        SLICE_INIT("\x12\x01\1"),
        SLICE_INIT("\x4a\x01x"),
        SLICE_INIT("\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"),
        SLICE_INIT("\x1a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
    };
    static const char *const texts[] = {
        "1",
        "null",
        "{'attributes':{}}",
        "{'severityText':1}",
        "{'flags':-1}",
        "{'flags':4294967296}",
        "{'flags':1.5}",
        "{'flags':1,'flags':1}",
        "{'spanId':'0102030405060g08'}",
        "{'traceId':'01'}",
        "{'body':{'intValue':'9223372036854775808'}}",
        "{'body':{'intValue':1,'boolValue':true}}",
        "{'body':{'doubleValue':'1x'}}",
        "{'body':{'doubleValue':'inf'}}",
        "{'body':{'bytesValue':'?'}}",
    };
    for (size_t i = 0; i < COUNT(bytes); i++)
        if (clean_protobuf(OTLP_LOGS, bytes[i]))
            fail_msg("case %zu passed", i);
    for (size_t i = 0; i < COUNT(texts); i++)
        if (clean_json(OTLP_LOGS, texts[i]))
            fail_msg("%s passed", texts[i]);
    assert_false(clean(OTLP_LOGS, OTLP_JSON, SLICE("[]")));
}

TEST(depth_and_size_are_bounded) {
    enum { ABOVE_BODY = 4 };
    struct slice value = SLICE("");
    const char *text = "{}";
    for (size_t depth = ABOVE_BODY + 1; depth < OTLP_DEPTH_MAX + 4; depth += 2) {
        assert_int_equal(clean_protobuf(OTLP_LOGS, sized(5, value)), depth <= OTLP_DEPTH_MAX);
        assert_int_equal(clean_json(OTLP_LOGS, arena_format(&arena, "{'body':%s}", text)),
                         depth <= OTLP_DEPTH_MAX);
        value = sized(5, sized(1, value));
        text = arena_format(&arena, "{'arrayValue':{'values':[%s]}}", text);
    }
    SCOPED(buf_free) struct buf many = { 0 };
    for (size_t i = 0; i < OTLP_VALUES_MAX; i++)
        buf_add(&many, SLICE("\x32\0"));
    assert_false(clean_protobuf(OTLP_LOGS, buf_slice(&many)));
    assert_contains(e.msg, "values");
    struct slice zeros = { arena_alloc(&arena, OTLP_BODY_MAX / 2, 1), OTLP_BODY_MAX / 2 };
    assert_false(clean_protobuf(OTLP_LOGS, sized(3, zeros)));
    assert_contains(e.msg, "as JSON it is larger");
}

TEST(the_names_of_the_box_are_taken_away_at_every_level) {
    static const struct {
        enum otlp_signal signal;
        const char *sent, *want;
    } cases[] = {
        { OTLP_LOGS,
          "{'eventName':'strands.box.policy.decision','attributes':[" FORGED
          "," PAIR("Strands_Box_x", "") "," PAIR(" strands-box.x", "") "," PAIR(
              "strands\\u002ebox.x",
              "") "," PAIR("strands.boxes",
                           "strands.box") "," PAIR("event.name",
                                                   "strands.box.control") ",{'key':'strands','"
                                                                          "value':{'kvlistValue':{}"
                                                                          "}}]}",
          "{'attributes':[" PAIR("strands.boxes", "strands.box") "," PAIR(
              "event.name",
              "agent.strands.box.control") "],'eventName':'agent.strands.box.policy.decision'}" },
        { OTLP_LOGS, "{'body':{'arrayValue':{'values':[{'kvlistValue':{'values':[" FORGED "]}}]}}}",
          "{'body':{'arrayValue':{'values':[{'kvlistValue':{'values':[]}}]}},'attributes':[]}" },
        { OTLP_TRACES,
          "{'name':'strands.agent','attributes':[" FORGED "],'links':[{'attributes':[" FORGED "]}],"
          "'events':[{'name':'strands.box.x','attributes':[" FORGED "]}]}",
          "{'name':'strands.agent','attributes':[],'events':[{'name':'agent.strands.box.x','"
          "attributes':[]}],"
          "'links':[{'attributes':[]}]}" },
        { OTLP_METRICS,
          "{'metadata':[" FORGED "],'gauge':{'dataPoints':[{'attributes':[" FORGED "],"
          "'exemplars':[{'filteredAttributes':[" FORGED "]}]}]}}",
          "{'gauge':{'dataPoints':[{'exemplars':[{'filteredAttributes':[]}],'attributes':[]}]},'"
          "metadata':[]}" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(clean_json(cases[i].signal, cases[i].sent));
        assert_gave(cases[i].signal, cases[i].want);
    }
    assert_true(clean_protobuf(OTLP_LOGS, sized(6, sized(1, SLICE("strands.box.source")))));
    assert_gave(OTLP_LOGS, "{'attributes':[]}");
    assert_true(clean(OTLP_LOGS, OTLP_JSON,
                      json_request(OTLP_LOGS,
                                   "{'resource':{'attributes':[" FORGED "]},'scopeLogs':[{'scope':"
                                   "{'name':'STRANDS-BOX.policy','attributes':[" FORGED "]}}]}")));
    assert_string_equal(buf_str(&out),
                        quoted("{'resource':{'attributes':[]},'scopeLogs':[{'scope':{'name':"
                               "'agent.STRANDS-BOX.policy','attributes':[]},'logRecords':[]}]}\n")
                            .ptr);
}

TEST(no_change_of_one_byte_gets_past_the_checks) {
    size_t passed = 0, refused = 0;
    for (const struct sample *s = samples; s < samples + COUNT(samples); s++) {
        struct slice request = protobuf_request(s->bytes);
        char *bytes = (char *)request.ptr;
        for (size_t at = 0; at < request.len; at++) {
            assert_int_equal(clean(s->signal, OTLP_PROTOBUF, (struct slice){ bytes, at }), at == 0);
            for (unsigned step = 0; step < 256; step++) {
                bytes[at] = (char)(bytes[at] + 1);
                ++*(clean(s->signal, OTLP_PROTOBUF, request) ? &passed : &refused);
            }
        }
    }
    assert_true(passed > 1000 && refused > 1000);
}

TEST(the_monitor_refuses_what_a_sound_gateway_would_not_send) {
    static const char *const endings[] = {
        FORGED "]}}",
        PAIR("strands\\u002ebox.source", "box") "]}}",
        "{'k\\u0065y':'strands.box.source'}]}}",
        "{'key': 'strands.box.source'}]}}",
        "]},'scopeLogs':[{'scope':{'name':'strands-box.policy'}}]}",
        "]},'scopeLogs':[{'logRecords':[{'eventName':'strands.box.control'}]}]}",
        "]},'resource':{}}",
        "]}},{}",
        "]}}]}\n{",
        "]},'a':'\n'}",
        "]},'a':'\xff'}",
        "]},'a':'}",
        "]}",
    };
    buf_truncate(&out, 0);
    for (size_t i = 0; i < COUNT(endings); i++) {
        struct slice text = quoted(arena_format(&arena, OTLP_RESOURCE_OPENING "%s", endings[i]));
        if (relayed_add_line(&out, OTLP_LOGS, text, SLICE("S")) || out.len)
            fail_msg("%s passed", text.ptr);
    }
    assert_false(relayed_add_line(&out, OTLP_LOGS, quoted("{'resource':{}}"), SLICE("S")));
    assert_true(
        relayed_add_line(&out, OTLP_LOGS, quoted(OTLP_RESOURCE_OPENING "{}]}}"), SLICE("S")));
    assert_string_equal(buf_str(&out),
                        quoted("{'resourceLogs':[" OTLP_RESOURCE_OPENING "S,{}]}}]}\n").ptr);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(protobuf_and_json_give_the_same),
        cmocka_unit_test(json_is_read_in_each_spelling_and_written_in_one),
        cmocka_unit_test(malformed_input_is_refused),
        cmocka_unit_test(depth_and_size_are_bounded),
        cmocka_unit_test(the_names_of_the_box_are_taken_away_at_every_level),
        cmocka_unit_test(no_change_of_one_byte_gets_past_the_checks),
        cmocka_unit_test(the_monitor_refuses_what_a_sound_gateway_would_not_send),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The input is a request's head and its body, which are searched for several fields in turn. */
#include "gateway/fields/fields.h"

#include "monitor.h"

static const struct field_config samples[] = {
    { "amount", FIELD_LONG, .method = "POST", .source = FIELD_FROM_BODY, .key = "amount" },
    { "name", FIELD_STRING, .source = FIELD_FROM_BODY, .key = "card.name" },
    { "first", FIELD_BOOL, .source = FIELD_FROM_BODY, .key = "items.0" },
    { "live", FIELD_BOOL, .source = FIELD_FROM_QUERY, .key = "live" },
    { "call", FIELD_STRING, .source = FIELD_FROM_HEADER, .key = "X-Call" },
};

static void check_field(struct arena *a, struct field_config field, struct field_subject subject) {
    const struct fields one = { &field, 1 };
    struct request_field *value;
    struct destination where;
    size_t count;
    struct err e;
    REQUIRE(destination_parse(a, SLICE("pay.test/v1/pay"), &where, &e));
    field.destinations = &where;
    field.destination_count = 1;
    if (!fields_need_body(&one, subject.head, subject.target))
        subject.body = SLICE("");
    if (!fields_extract(&one, a, subject, &value, &count, &e) || count == 0)
        return;
    require_monitor_accepts(&(struct channel_call){
        .request = { ACTION_HTTP_REQUEST, .http = { "pay.test", "POST", "/", 443, .fields = value,
                                                    .field_count = count } } });

    /* Whatever else the request holds, a second value in the query is noticed. */
    struct target doubled = *subject.target;
    doubled.query = slice_of(arena_format(a, "?%s=1&%.*s", field.key, SLICE_ARG(doubled.query)));
    subject.target = &doubled;
    REQUIRE(field.source != FIELD_FROM_BODY ||
            !fields_extract(&one, a, subject, &value, &count, &e));
}

void fuzz_one(struct slice input) {
    static const struct endpoint tunnel = { { HOST_NAME, "pay.test" }, 443, true };
    SCOPED(arena_free) struct arena a = { 0 };
    struct http_head head;
    struct target target;
    struct slice text;
    struct err e;
    size_t len = 0;
    if (http_head_scan(input, &len) != HEAD_WHOLE || !slice_take(&input, len, &text) ||
        !http_parse_request(&a, text, &head, &e) || !target_parse(&a, &head, &tunnel, &target, &e))
        return;
    for (size_t i = 0; i < COUNT(samples); i++)
        check_field(&a, samples[i], (struct field_subject){ &head, &target, input });
}

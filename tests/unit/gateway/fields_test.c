#include "gateway/fields/fields.h"
#include "unit.h"

#include <inttypes.h>

#define JSON "Content-Type: application/json\r\n"
#define FORM "Content-Type: application/x-www-form-urlencoded\r\n"

struct example {
    const char *line, *headers, *body;
    const char *expected; /* The value, "-" if the field does not apply, or part of the refusal. */
};

static void describe(struct buf *out, const struct request_field *value) {
    if (value->type == FIELD_STRING)
        buf_printf(out, "=%s", value->text);
    else
        buf_printf(out, "=%" PRId64, value->number);
}

/* The field takes the same way as in a run: from the config, over the wire. */
static void check(struct field_config field, const struct example *examples, size_t count) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf wire = { 0 };
    struct destination where;
    struct fields fields = { 0 };
    struct err e;
    assert_true(destination_parse(&a, SLICE("pay.test/v1/charges"), &where, &e));
    field.name = "f";
    field.destinations = &where;
    field.destination_count = 1;
    fields_put(&wire, &(struct gateway_config){ .fields = &field, .field_count = 1 });
    assert_true(fields_get(&(struct wire){ .rest = buf_slice(&wire) }, &a, &fields, &e));

    const struct endpoint at = { { HOST_NAME, "pay.test" }, 443, true };
    for (const struct example *x = examples; x < examples + count; x++) {
        const char *text = arena_format(&a, "%s HTTP/1.1\r\nHost: pay.test\r\n%s\r\n",
                                        x->line ? x->line : "POST /v1/charges", x->headers);
        struct http_head head;
        struct target target;
        assert_true(http_parse_request(&a, slice_of(text), &head, &e));
        assert_true(target_parse(&a, &head, &at, &target, &e));
        struct slice body = slice_of(fields_need_body(&fields, &head, &target) ? x->body : "");
        struct request_field *values;
        size_t found;
        SCOPED(buf_free) struct buf got = { 0 };
        if (!fields_extract(&fields, &a, (struct field_subject){ &head, &target, body }, &values,
                            &found, &e))
            buf_add_str(&got, e.msg);
        else if (found)
            describe(&got, values);
        else
            buf_add_char(&got, '-');
        if (strchr("=-", x->expected[0]) ? strcmp(buf_str(&got), x->expected) != 0
                                         : !strstr(buf_str(&got), x->expected))
            fail_msg("%s%.200s gave %s, not %s", text, x->body, buf_str(&got), x->expected);
    }
}

#define CHECK(examples, ...) check((struct field_config){ __VA_ARGS__ }, examples, COUNT(examples))

TEST(a_json_number_is_read_only_where_no_server_could_read_another) {
    static const struct example examples[] = {
        { NULL, JSON, "{\"amount\": 6000, \"amount_note\": \"a&b; c\"}", "=6000" },
        { NULL, JSON, "{\"\\u0061mount\": -5, \"x\": {\"amount\": 9}}", "=-5" },
        { NULL, "Content-Type: Application/vnd.pay+JSON; charset=UTF-8\r\n", "{\"amount\":1}",
          "=1" },
        { NULL, JSON, "{\"amount\": 1, \"amount\": 9}", "repeats a key" },
        { NULL, JSON, "{\"amount\": 1, \"\\u0061mount\": 9}", "repeats a key" },
        { NULL, JSON, "{\"amount\": 1, \"Amount\": 9}", "more than once" },
        { NULL, JSON, "{\"amount\": 1, \"x\": \"&amount=9&\"}", "more than once" },
        { "POST /v1/charges?amount=9", JSON, "{\"amount\": 1}", "more than once" },
        { "POST /v1/charges?amount=9", JSON, "{}", "is missing" },
        { NULL, JSON, "{\"AMOUNT\": 9}", "is missing" },
        { NULL, JSON, "", "is missing" },
        { NULL, JSON, "[{\"amount\": 1}]", "is missing" },
        { NULL, JSON, "{\"amount\": 1.0}", "not a whole number" },
        { NULL, JSON, "{\"amount\": 1e3}", "not a whole number" },
        { NULL, JSON, "{\"amount\": \"1\"}", "not a whole number" },
        { NULL, JSON, "{\"amount\": null}", "not a whole number" },
        { NULL, JSON, "{\"amount\": 18446744073709551617}", "beyond 64 bits" },
        { NULL, JSON, "{\"amount\": 1}{\"amount\": 9}", "not a JSON object" },
        { NULL, JSON, "{\"amount\": 1, \"amount\\u0000\": 9}", "not a JSON object" },
        { NULL, "", "{\"amount\": 1}", "not declared" },
        { NULL, JSON FORM, "{\"amount\": 1}", "not declared" },
        { NULL, JSON "Content-Encoding: gzip\r\n", "{\"amount\": 1}", "not declared" },
        { NULL, "Content-Type: application/json; charset=utf-7\r\n", "{\"amount\":1}",
          "not declared" },
    };
    CHECK(examples, .key = "amount");
}

TEST(a_form_value_is_read_only_where_no_server_could_read_another) {
    static const struct example examples[] = {
        { NULL, FORM, "currency=usd&amount=6000&amount_note=x", "=6000" },
        { NULL, FORM, "%61mount=%30", "=0" },
        { NULL, FORM, "amount=1&amount=9", "more than once" },
        { NULL, FORM, "amount=1&%61mount=9", "more than once" },
        { NULL, FORM, "amount=1&+AMOUNT=9", "more than once" },
        { NULL, FORM, "amount=1&amount[]=9", "more than once" },
        { NULL, FORM, "amount=1&amount%5B0%5D=9", "more than once" },
        { NULL, FORM, "amount=1&amount%00x=9", "more than once" },
        { NULL, FORM, "amount=1&x=y;amount=9", "more than once" },
        { NULL, FORM, "x=y;amount=9", "is missing" },
        { NULL, FORM, "amount=1%", "is missing" },
        { NULL, FORM, "{\"amount\":9,\"x\":\"&amount=1&\"}", "does not begin like one" },
        { NULL, FORM, "amount", "not a whole number" },
        { NULL, FORM, "amount=010", "not a whole number" },
        { NULL, FORM, "amount=+1", "not a whole number" },
        { NULL, FORM, "amount=9223372036854775808", "not a whole number" },
        { NULL, "Content-Type: multipart/form-data; boundary=x\r\n", "amount=1", "not declared" },
    };
    CHECK(examples, .key = "amount");
}

TEST(a_path_leads_into_objects_arrays_and_bracketed_keys) {
    static const struct example examples[] = {
        { NULL, JSON, "{\"items\": [{\"sku\": \"é\"}]}", "=é" },
        { NULL, FORM, "items[0][sku]=a+b", "=a b" },
        { NULL, FORM, "items.0.sku=", "=" },
        { NULL, FORM, "items.0.sku=a&items[0][sku]=b", "more than once" },
        { NULL, JSON, "{\"items\": [{\"sku\": \"a\", \"\\u017f\\u212au\": \"b\"}]}",
          "more than once" },
        { NULL, JSON, "{\"items\": [{\"sku\": \"a\"}], \"Items\": []}", "more than once" },
        { NULL, JSON, "{\"items\": []}", "is missing" },
        { NULL, JSON, "{\"items\": [{\"sku\": 1}]}", "not a UTF-8 string" },
        { NULL, FORM, "items[0][sku]=%ff", "not a UTF-8 string" },
        { NULL, FORM, "items[0][sku]=a%00b", "not a UTF-8 string" },
    };
    CHECK(examples, .key = "items.0.sku", .type = FIELD_STRING);
}

TEST(a_query_value_must_not_also_be_in_the_body) {
    static const struct example examples[] = {
        { "GET /v1/charges?a=b&live=true", "", "", "=1" },
        { "POST /v1/charges?live=false", "Content-Type: image/png\r\n", "live=true", "=0" },
        { "POST /v1/charges?live=false", JSON, "{\"other\": true}", "=0" },
        { "POST /v1/charges?live=false", JSON, "{\"live\": true}", "more than once" },
        { "POST /v1/charges?live=false", FORM, "live=true", "more than once" },
        { "POST /v1/charges?live=false", "", "", "=0" },
        { "POST /v1/charges?live=false", "", "live=true", "not declared" },
        { "POST /v1/charges?live=false", "Content-Type: ;a=b\r\n", "live=true", "not declared" },
        { "POST /v1/charges?live=false", "Content-Type: application/x-www-form-urlencoded x\r\n",
          "live=true", "not declared" },
        { "POST /v1/charges?live=false", "Content-Type: text/JSON\r\n", "{\"live\": true}",
          "not declared" },
        { "POST /v1/charges", FORM, "live=true", "is missing" },
        { "GET /v1/charges?live=1", "", "", "not true or false" },
    };
    CHECK(examples, .source = FIELD_FROM_QUERY, .key = "live", .type = FIELD_BOOL);
}

TEST(a_header_is_given_once) {
    static const struct example examples[] = {
        { NULL, "x-account: main\r\n", "", "=main" },
        { NULL, "X-Account: a\r\nX-Account: b\r\n", "", "more than once" },
        { NULL, "X-Account: a\r\nX_Account: b\r\n", "", "more than once" },
        { NULL, "X-Accounts: a\r\n", "", "is missing" },
    };
    CHECK(examples, .source = FIELD_FROM_HEADER, .key = "X-Account", .type = FIELD_STRING);
}

TEST(a_field_applies_however_its_path_or_method_is_dressed_up) {
    static const struct example examples[] = {
        { "POST /v1/charges/", FORM, "amount=1", "=1" },
        { "POST //v1//charges", FORM, "amount=1", "=1" },
        { "POST /V1/Charges", FORM, "amount=1", "=1" },
        { "POST /v1%2Fcharges", FORM, "amount=1", "=1" },
        { "POST /v1;x=y/charges;z", FORM, "amount=1", "=1" },
        { "POST /v1/.%2Fcharges", FORM, "amount=1", "=1" },
        { "POST /.;x/v1%2f.%5c.%2fcharges", FORM, "amount=1", "=1" },
        { "POST /v1/.charges", FORM, "amount=1", "-" },
        { "POST /v1/charges.json", FORM, "amount=1", "=1" },
        { "POST /v1/charges%20", FORM, "amount=1", "=1" },
        { "PUT /v1/charges", FORM "X-HTTP-Method-Override: POST\r\n", "amount=1", "=1" },
        { "GET /v1/charges?_method=POST", "", "", "is missing" },
        { "GET /v1/charges?%5Fmethod=POST", "", "", "is missing" },
        { "GET /v1/charges", "", "", "-" },
        { "POST /v1/charges_report", FORM, "amount=1", "-" },
        { "POST /v1/refunds", FORM, "amount=1", "-" },
    };
    CHECK(examples, .key = "amount", .method = "POST");
}

TEST(a_body_or_a_string_past_its_limit_is_refused) {
    SCOPED(drop_str) char *body = xformat("s=a&t=%0*d", FIELDS_BODY_MAX - 5, 0);
    SCOPED(drop_str) char *text = xformat("s=%0*d", FIELD_TEXT_MAX + 1, 0);
    SCOPED(drop_str) char *longest = xformat("s=%0*d", FIELD_TEXT_MAX, 0);
    SCOPED(drop_str) char *largest = xformat("s=a&t=%0*d", FIELDS_BODY_MAX - 6, 0);
    const struct example examples[] = {
        { NULL, FORM, largest, "=a" },
        { NULL, FORM, body, "longer than 1 MiB" },
        { NULL, FORM, longest, longest + 1 },
        { NULL, FORM, text, "at most 1,024 bytes" },
    };
    CHECK(examples, .key = "s", .type = FIELD_STRING);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_json_number_is_read_only_where_no_server_could_read_another),
        cmocka_unit_test(a_form_value_is_read_only_where_no_server_could_read_another),
        cmocka_unit_test(a_path_leads_into_objects_arrays_and_bracketed_keys),
        cmocka_unit_test(a_query_value_must_not_also_be_in_the_body),
        cmocka_unit_test(a_header_is_given_once),
        cmocka_unit_test(a_field_applies_however_its_path_or_method_is_dressed_up),
        cmocka_unit_test(a_body_or_a_string_past_its_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

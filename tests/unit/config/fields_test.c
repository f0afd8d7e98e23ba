#include "fixture.h"

#define WHERE "destinations = ['pay.test/v1/charges']\n"
#define AMOUNT WHERE "from = 'body.amount'\ntype = 'Long'\n"

TEST(a_field_names_its_requests_its_source_and_its_type) {
    const struct gateway_config *g =
        &assert_loads(AGENT "[gateway.fields.amount]\nmethod = 'POST'\n" AMOUNT
                            "[gateway.fields.account]\n" WHERE
                            "from = 'header.X-Account'\ntype = 'String'")
             ->gateway;
    assert_int_equal(g->field_count, 2);
    assert_string_equal(g->fields[0].name, "amount");
    assert_string_equal(g->fields[0].method, "POST");
    assert_string_equal(g->fields[0].destinations[0].path, "/v1/charges");
    assert_int_equal(g->fields[0].source, FIELD_FROM_BODY);
    assert_int_equal(g->fields[0].type, FIELD_LONG);
    assert_null(g->fields[1].method);
    assert_string_equal(g->fields[1].key, "X-Account");
    assert_int_equal(g->fields[1].source, FIELD_FROM_HEADER);
    assert_int_equal(g->fields[1].type, FIELD_STRING);
}

TEST(a_mistake_in_a_field_is_refused_with_its_fix) {
    static const struct refusal cases[] = {
        { "a-b]\n" AMOUNT, "could not spell `fields.a-b`" },
        { "1st]\n" AMOUNT, "could not spell" },
        { "like]\n" AMOUNT, "could not spell" },
        { "a]\nmethod = 'post'\n" AMOUNT, "upper case" },
        { "a]\n" WHERE "type = 'Long'", "`from` is missing" },
        { "a]\n" WHERE "type = 'Int'\nfrom = 'body.a'", "unknown type" },
        { "a]\n" WHERE "type = 'Long'\nfrom = 'amount'", "expected where the value is" },
        { "a]\n" WHERE "type = 'Long'\nfrom = 'body.'", "expected where" },
        { "a]\n" WHERE "type = 'Long'\nfrom = 'body.a..b'", "expected where" },
        { "a]\n" WHERE "type = 'Long'\nfrom = 'body.a[0]'", "body.items.0.price" },
        { "a]\ndestinations = []\ntype = 'Long'\nfrom = 'body.a'", "`destinations` is empty" },
        { "a]\ndestinations = ['https://x']\ntype = 'Long'\nfrom = 'body.a'", "no scheme" },
    };
    assert_each_refused(AGENT "[gateway.fields.", cases, COUNT(cases), "");
}

TEST(fields_past_the_limit_are_refused) {
    SCOPED(buf_free) struct buf text = { 0 };
    buf_add_str(&text, AGENT);
    for (int i = 0; i < FIELDS_MAX; i++)
        buf_printf(&text, "[gateway.fields.f%d]\n" AMOUNT, i);
    assert_loads(buf_str(&text));
    buf_add_str(&text, "[gateway.fields.last]\n" AMOUNT);
    assert_refused(buf_str(&text), "limited to 32 fields");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_field_names_its_requests_its_source_and_its_type),
        FIXTURE_TEST(a_mistake_in_a_field_is_refused_with_its_fix),
        FIXTURE_TEST(fields_past_the_limit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

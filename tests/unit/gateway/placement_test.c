/* Where a fixed secret goes in a request, and what asks for it. */
#include "gateway/credentials/placement.h"
#include "unit.h"

#define KEY "made-up/key+0123456789"
#define ESCAPED_KEY "made-up%2Fkey%2B0123456789"

static const struct binding bearer = { .header = "Authorization", .prefix = "Bearer " };
static const struct binding custom = { .header = "X-Api-Key", .prefix = "" };
static const struct binding basic = { .placement = PLACEMENT_BASIC, .header = "Authorization" };
static const struct binding query = { .placement = PLACEMENT_QUERY, .param = "api_key" };

struct example {
    const char *given;
    bool asks;
};

static struct http_head head_with(struct arena *a, const char *fields) {
    struct http_head head;
    struct err e;
    const char *text = arena_format(a, "GET / HTTP/1.1\r\n%s%s\r\n", fields, *fields ? "\r\n" : "");
    assert_true(http_parse_request(a, slice_of(text), &head, &e));
    return head;
}

/* The placeholder is "ph". Whether or not it asks, each request is left with just `sent`. */
static void check_fields(const struct binding *b, const char *secret, const struct example *cases,
                         size_t count, const char *sent) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct placed p;
    placement_prepare(&a, b, SLICE("ph"), slice_of(secret), &p);
    for (size_t i = 0; i < count; i++) {
        struct outgoing request = { .head = head_with(&a, cases[i].given) };
        if (placement_is_asked_for(&p, &request.head, SLICE("")) != cases[i].asks)
            fail_msg("wrong about `%s`", cases[i].given);
        placement_attach(&p, &a, &request);
        const struct http_field *f = request.head.fields;
        assert_int_equal(request.head.field_count, 1);
        assert_true(slice_is(f->name, b->header) && slice_is(f->value, sent) && f->sensitive);
    }
}

TEST(a_header_asks_with_the_exact_placeholder_once) {
    static const struct example bearers[] = {
        { "Authorization: Bearer ph", true },
        { "authorization: bearer ph", true },
        { "Authorization: Bearer PH", false },
        { "Authorization: Bearer phx", false },
        { "Authorization: ph", false },
        { "Authorization: Bearer ph\r\nAuthorization: Bearer ph", false },
        { "", false },
    };
    static const struct example customs[] = {
        { "x-api-key: ph", true },
        { "X-Api-Key: Bearer ph", false },
        { "X-Api-Key: ph\r\nX_Api_Key: mine", false },
    };
    check_fields(&bearer, KEY, bearers, COUNT(bearers), "Bearer " KEY);
    check_fields(&custom, KEY, customs, COUNT(customs), KEY);
}

TEST(basic_asks_with_the_placeholder_as_its_password) {
    static const struct example cases[] = {
        { "Authorization: Basic YTpwaA==", true },  /* a:ph */
        { "Authorization: Basic OnBo", true },      /* :ph */
        { "Authorization: Basic cGg6", false },     /* ph: */
        { "Authorization: Basic YTpwaAA=", false }, /* a:ph and a NUL */
        { "Authorization: Basic cGg=", false },     /* ph */
        { "Authorization: Basic ====", false },     { "Authorization: Basic !", false },
        { "Authorization: Bearer ph", false },
    };
    check_fields(&basic, "user:secret", cases, COUNT(cases), "Basic dXNlcjpzZWNyZXQ=");
}

TEST(a_parameter_is_replaced_in_each_spelling) {
    static const struct {
        const char *given, *kept;
        bool asks;
    } cases[] = {
        { "?api_key=ph", "", true },
        { "?a=1&api_key=%70h&b=%2f+", "a=1&b=%2f+&", true },
        { "?api_key=ph&my_api_key=1", "my_api_key=1&", true },
        { "?api_key=ph&api%5Fkey=mine", "", false },
        { "?api_key=ph&a=1;API.KEY[]=mine", "a=1&", false },
        { "?to=ada&api_key=ph;eve;b=2", "to=ada&eve;b=2&", true },
        { "?to=ada&api_key=ph;api_key=x;eve", "to=ada&eve&", false },
        { "?a=1;api_key=ph;b=2", "a=1;b=2&", true },
        { "?api_key", "", false },
        { "?", "", false },
        { "", "", false },
    };
    SCOPED(arena_free) struct arena a = { 0 };
    struct placed p;
    placement_prepare(&a, &query, SLICE("ph"), SLICE(KEY), &p);
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct outgoing request = { .target.query = slice_of(cases[i].given) };
        if (placement_is_asked_for(&p, &request.head, request.target.query) != cases[i].asks)
            fail_msg("wrong about `%s`", cases[i].given);
        placement_attach(&p, &a, &request);
        assert_string_equal(arena_str(&a, request.target.query),
                            arena_format(&a, "?%sapi_key=%s", cases[i].kept, ESCAPED_KEY));
    }
}

TEST(nothing_asks_for_a_secret_that_has_no_placeholder) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct placed p;
    struct http_head head = head_with(&a, "X-Api-Key:");
    placement_prepare(&a, &custom, SLICE(""), SLICE(KEY), &p);
    assert_false(placement_is_asked_for(&p, &head, SLICE("")));
}

TEST(each_form_that_goes_out_is_hidden) {
    static const struct {
        const struct binding *binding;
        const char *secret, *reply, *shown;
    } cases[] = {
        { &bearer, " " KEY " ", "<" KEY ">", "<[REDACTED]>" },
        { &query, KEY, KEY " " ESCAPED_KEY, "[REDACTED] [REDACTED]" },
        { &basic, "user:secret", "dXNlcjpzZWNyZXQ user secret", "[REDACTED] user [REDACTED]" },
        { &basic, "administrator:secret", "administrator secret", "administrator [REDACTED]" },
        { &basic, KEY ":x", KEY " x", "[REDACTED] x" },
        { &basic, KEY ":x-oauth-basic", KEY, "[REDACTED]" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(arena_free) struct arena a = { 0 };
        SCOPED(buf_free) struct buf shown = { 0 };
        struct placed p;
        placement_prepare(&a, cases[i].binding, SLICE("ph"), slice_of(cases[i].secret), &p);
        scrub_whole(p.forms, slice_of(cases[i].reply), &shown);
        assert_string_equal(buf_str(&shown), cases[i].shown);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_asks_with_the_exact_placeholder_once),
        cmocka_unit_test(basic_asks_with_the_placeholder_as_its_password),
        cmocka_unit_test(a_parameter_is_replaced_in_each_spelling),
        cmocka_unit_test(nothing_asks_for_a_secret_that_has_no_placeholder),
        cmocka_unit_test(each_form_that_goes_out_is_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "mcp/lister.h"
#include "mcp/listing.h"
#include "unit.h"

/* The next frame must be one that the broker would pass, and hold `part`. */
static void assert_sends(struct lister *l, const char *part) {
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(frame_free) struct frame f = { 0 };
    struct frame_fault fault;
    assert_true(lister_next(l, &text));
    assert_true(frame_parse(&text, FROM_CLIENT, &f, &fault));
    assert_contains(buf_str(&text), part);
}

static void reply(struct lister *l, unsigned id, const char *member) {
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(frame_free) struct frame f = { 0 };
    struct frame_fault fault;
    buf_printf(&text, "{\"id\":%u,%s}", id, member);
    assert_true(frame_parse(&text, FROM_SERVER, &f, &fault));
    lister_take(l, &f, &text);
}

TEST(a_handshake_comes_before_the_pages) {
    SCOPED(lister_free) struct lister l = { 0 };
    assert_sends(&l, "\"initialize\"");
    reply(&l, 7, "\"result\":{}");
    assert_false(lister_next(&l, &(struct buf){ 0 }));
    reply(&l, 1, "\"result\":{\"protocolVersion\":\"a\\r\\nHeader: b\"}");
    assert_string_equal(l.version, LISTER_LEGACY_VERSION);
    assert_sends(&l, "notifications/initialized");
    assert_sends(&l, "\"tools/list\",\"params\":{}");
    reply(&l, 2, "\"result\":{\"tools\":[],\"nextCursor\":\"a\\\"b\"}");
    assert_sends(&l, "{\"cursor\":\"a\\\"b\"}");
    reply(&l, 3, "\"result\":{\"tools\":[]}");
    assert_int_equal(l.stage, LISTER_DONE);
}

TEST(a_refusal_is_tried_in_the_other_era_but_a_crash_is_not) {
    SCOPED(lister_free) struct lister l = { 0 };
    assert_sends(&l, "\"initialize\"");
    reply(&l, 1, "\"error\":{\"code\":-32601,\"message\":\"one\"}");
    assert_sends(&l, "protocolVersion\":\"" LISTER_MODERN_VERSION);
    reply(&l, 2, "\"error\":{\"code\":-32601,\"message\":\"two\"}");
    assert_int_equal(l.stage, LISTER_FAILED);
    assert_string_equal(l.why.msg, "initialize failed: one; then tools/list failed: two");

    lister_free(&l);
    assert_sends(&l, "\"initialize\"");
    reply(&l, 1, "\"error\":{\"code\":-32603,\"message\":\"box: it ended\"}");
    assert_int_equal(l.stage, LISTER_FAILED);
}

TEST(an_endless_list_fails) {
    SCOPED(lister_free) struct lister l = { 0 };
    assert_sends(&l, "\"initialize\"");
    lister_refused(&l, "no");
    for (unsigned page = 0; page < LISTING_PAGES_MAX; page++) {
        assert_sends(&l, "tools/list");
        reply(&l, page + 2, "\"result\":{\"tools\":[],\"nextCursor\":\"again\"}");
    }
    assert_int_equal(l.stage, LISTER_FAILED);
    assert_contains(l.why.msg, "too many pages");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handshake_comes_before_the_pages),
        cmocka_unit_test(a_refusal_is_tried_in_the_other_era_but_a_crash_is_not),
        cmocka_unit_test(an_endless_list_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "config/destination.h"
#include "unit.h"

static struct destination parsed(struct arena *a, const char *text) {
    struct destination d;
    struct err e;
    if (!destination_parse(a, slice_of(text), &d, &e))
        fail_msg("%s: %s", text, e.msg);
    return d;
}

TEST(a_host_has_one_spelling) {
    static const struct {
        const char *text, *canonical;
        enum host_kind kind;
    } cases[] = {
        { "API.Example.test.", "api.example.test", HOST_NAME },
        { "_srv.1.x0", "_srv.1.x0", HOST_NAME },
        { "192.0.2.1", "192.0.2.1", HOST_IPV4 },
        { "::FFFF:c000:201", "192.0.2.1", HOST_IPV4 },
        { "::192.0.2.1", "192.0.2.1", HOST_IPV4 },
        { "64:ff9b::192.0.2.1", "192.0.2.1", HOST_IPV4 },
        { "0:0::0001", "::1", HOST_IPV6 },
        { "2001:DB8:0:0::1", "2001:db8::1", HOST_IPV6 },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct host h;
        assert_true(host_parse(slice_of(cases[i].text), &h));
        assert_string_equal(h.text, cases[i].canonical);
        assert_int_equal(h.kind, cases[i].kind);
    }
}

TEST(an_ambiguous_or_malformed_host_is_refused) {
    static const char *const cases[] = {
        "",    ".",        "a..test",   ".a.test", "a.test..",   "-a.test",       "a b",
        "a@b", "a/b",      "127.1",     "0x7f.1",  "0X7F000001", "2130706433",    "010.0.0.1",
        "a.1", "1.2.3.4.", "1.2.3.256", "::1%lo",  "[::1]",      "\xc3\xa9.test",
    };
    struct host h;
    for (size_t i = 0; i < COUNT(cases); i++)
        if (host_parse(slice_of(cases[i]), &h))
            fail_msg("accepted %s", cases[i]);
    assert_false(host_parse(SLICE("1.2.3.4\0.test"), &h));

    char name[HOST_MAX + 1];
    memset(name, 'a', sizeof name);
    assert_false(host_parse((struct slice){ name, 64 }, &h));
    name[63] = name[127] = name[191] = '.';
    assert_true(host_parse((struct slice){ name, HOST_MAX }, &h));
    assert_false(host_parse((struct slice){ name, HOST_MAX + 1 }, &h));
}

TEST(a_port_is_optional_and_plain) {
    static const char *const bad[] = { "a:",  "a:0",  "a:080", "a:65536", "a:+1",      "a:1:2",
                                       "::1", "[::1", "[a]",   "[::1]1",  "[1.2.3.4]", ":1" };
    struct host h;
    uint16_t port;
    for (size_t i = 0; i < COUNT(bad); i++)
        if (host_port_parse(slice_of(bad[i]), &h, &port))
            fail_msg("accepted %s", bad[i]);
    assert_true(host_port_parse(SLICE("[::1]:65535"), &h, &port));
    assert_string_equal(h.text, "::1");
    assert_int_equal(port, 65535);
    assert_true(host_port_parse(SLICE("a.test"), &h, &port));
    assert_int_equal(port, 0);
}

TEST(a_pattern_matches_only_what_it_names) {
    static const struct {
        const char *pattern, *host, *path;
        uint16_t port;
        bool matches;
    } cases[] = {
        { "H.test", "h.test", "/x", 443, true },
        { "h.test/", "h.test", "/x", 80, true },
        { "h.test", "h.test", "/", 8443, false },
        { "h.test", "a.h.test", "/", 443, false },
        { "h.test", "h.test.other", "/", 443, false },
        { "h.test:8443", "h.test", "/", 8443, true },
        { "h.test:8443", "h.test", "/", 443, false },
        { "*.h.test", "a.b.h.test", "/", 443, true },
        { "*.h.test", "h.test", "/", 443, false },
        { "*.h.test", "aah.test", "/", 443, false },
        { "h.test/v2", "h.test", "/v2", 443, true },
        { "h.test/v2", "h.test", "/v2/x", 443, true },
        { "h.test/v2", "h.test", "/v2x", 443, false },
        { "h.test/v2", "h.test", "/V2", 443, false },
        { "h.test/v2/", "h.test", "/v2/x", 443, true },
        { "h.test/*.json", "h.test", "/a/b.json", 443, true },
        { "h.test/*.json", "h.test", "/b.json/c", 443, false },
        { "[::1]:81/a", "::1", "/a", 81, true },
    };
    SCOPED(arena_free) struct arena a = { 0 };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct destination d = parsed(&a, cases[i].pattern);
        if (destination_matches(&d, cases[i].host, cases[i].port, slice_of(cases[i].path)) !=
            cases[i].matches)
            fail_msg("%s against %s%s", cases[i].pattern, cases[i].host, cases[i].path);
    }
}

TEST(a_pattern_that_could_mislead_is_refused) {
    static const char *const cases[] = {
        "",          "*",          "*.",       "a*.test",     "a.*.test",     "*.192.0.2.1",
        "a.test:0",  "http://a",   "u@a.test", "a.test/v2/*", "a.test/a?b=1", "a.test/a/../b",
        "a.test//a", "a.test/a b", "/v2",      "a.test/%7Ea", "a.test/5%",
    };
    SCOPED(arena_free) struct arena a = { 0 };
    struct destination d;
    struct err e;
    for (size_t i = 0; i < COUNT(cases); i++)
        if (destination_parse(&a, slice_of(cases[i]), &d, &e))
            fail_msg("accepted %s", cases[i]);
}

/* The requests hold a witness for every pair of patterns that has one. */
static bool share_a_request(const struct destination *a, const struct destination *b) {
    static const char *const hosts[] = { "h.test", "a.h.test", "b.a.h.test" };
    static const char *const paths[] = { "/v/w/a.json", "/v/w/a.xml", "/vw/a.json", "/vw/a.xml" };
    static const uint16_t ports[] = { 80, 443, 8443 };
    for (size_t h = 0; h < COUNT(hosts); h++)
        for (size_t n = 0; n < COUNT(ports); n++)
            for (size_t p = 0; p < COUNT(paths); p++)
                if (destination_matches(a, hosts[h], ports[n], slice_of(paths[p])) &&
                    destination_matches(b, hosts[h], ports[n], slice_of(paths[p])))
                    return true;
    return false;
}

TEST(patterns_overlap_exactly_when_a_request_matches_both) {
    static const char *const hosts[] = { "h.test", "*.h.test", "a.h.test", "*.a.h.test" };
    static const char *const ports[] = { "", ":80", ":443", ":8443" };
    static const char *const paths[] = { "",    "/v",      "/v/",      "/v/w",
                                         "/vw", "/*.json", "/*a.json", "/*.xml" };
    SCOPED(arena_free) struct arena a = { 0 };
    struct destination *all = NULL;
    size_t count = 0;
    for (size_t h = 0; h < COUNT(hosts); h++)
        for (size_t n = 0; n < COUNT(ports); n++)
            for (size_t p = 0; p < COUNT(paths); p++)
                *ARENA_PUSH(&a, all, count) =
                    parsed(&a, arena_format(&a, "%s%s%s", hosts[h], ports[n], paths[p]));
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < count; j++)
            if (destination_overlaps(&all[i], &all[j]) != share_a_request(&all[i], &all[j]))
                fail_msg("%s and %s", all[i].text, all[j].text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_has_one_spelling),
        cmocka_unit_test(an_ambiguous_or_malformed_host_is_refused),
        cmocka_unit_test(a_port_is_optional_and_plain),
        cmocka_unit_test(a_pattern_matches_only_what_it_names),
        cmocka_unit_test(a_pattern_that_could_mislead_is_refused),
        cmocka_unit_test(patterns_overlap_exactly_when_a_request_matches_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

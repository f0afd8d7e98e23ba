/* Address classes and routes. Nothing here opens a socket. */
#include "gateway/net/routes.h"
#include "unit.h"

static void assert_class(enum address_class class, const char *texts) {
    for (struct slice rest = slice_of(texts), text; slice_cut(&rest, ' ', &text);) {
        struct host host = { .kind = slice_has(text, ':') ? HOST_IPV6 : HOST_IPV4 };
        union address a;
        memcpy(host.text, text.ptr, text.len); /* Not host_parse, which would unwrap it. */
        assert_true(address_from_host(&host, &a));
        if (address_classify(&a) != class)
            fail_msg("%s is in the wrong class", host.text);
    }
}

TEST(an_address_has_its_class_in_every_form) {
    assert_class(ADDRESS_LOOPBACK,
                 "127.0.0.0 127.255.255.255 ::1 ::ffff:127.0.0.1 ::127.0.0.1 "
                 "::ffff:0:127.0.0.1 64:ff9b::7f00:1 64:ff9b:1::7f00:1 2002:7f00:1:: ");
    assert_class(ADDRESS_LINK_LOCAL, "169.254.0.0 169.254.255.255 fe80:: febf::1 64:ff9b::a9fe:1 "
                                     "::ffff:169.254.169.254 2002:a9fe:a9fe:: ");
    assert_class(ADDRESS_NOT_UNICAST, "0.0.0.0 0.255.0.1 224.0.0.0 239.255.255.255 "
                                      "255.255.255.255 :: ff02::1 ::ffff:0.0.0.0 ");
    assert_class(ADDRESS_ORDINARY, "1.0.0.0 10.0.0.1 126.255.255.255 128.0.0.0 169.253.255.255 "
                                   "169.255.0.0 223.255.255.255 2001:db8::1 fe7f::1 fec0::1 "
                                   "64:ff9b::a00:1 2001:db8::7f00:1 ");
}

TEST(metadata_services_are_link_local_and_their_neighbours_are_not) {
    assert_class(ADDRESS_LINK_LOCAL, "100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 "
                                     "fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe "
                                     "fd00:a9fe:a9fe::1 fd00:42::42 fd00:100::100:200 ");
    assert_class(ADDRESS_ORDINARY, "100.100.100.201 168.63.129.17 192.0.0.193 fd00:ec3::254 "
                                   "fd20:ce::255 fd00:c1::1 fd00:42::43 fd00:100::1 ");
}

TEST(a_well_known_name_has_a_class_before_it_is_resolved) {
    static const struct {
        struct host name;
        enum address_class class;
    } cases[] = {
        { { HOST_NAME, "localhost" }, ADDRESS_LOOPBACK },
        { { HOST_NAME, "app.localhost" }, ADDRESS_LOOPBACK },
        { { HOST_NAME, "metadata.google.internal" }, ADDRESS_LINK_LOCAL },
        { { HOST_NAME, "notlocalhost" }, ADDRESS_ORDINARY },
        { { HOST_NAME, "localhost.test" }, ADDRESS_ORDINARY },
        { { HOST_NAME, "metadata.test" }, ADDRESS_ORDINARY },
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(address_classify_name(&cases[i].name), cases[i].class);
}

TEST(the_sandboxs_own_addresses_agree_with_their_texts) {
    union address a;
    assert_true(address_from_host(&(struct host){ HOST_IPV4, OWN_ADDRESS_TEXT }, &a));
    assert_int_equal(ntohl(a.v4.sin_addr.s_addr), OWN_ADDRESS);
    assert_true(address_from_host(&(struct host){ HOST_IPV6, OWN_ADDRESS6_TEXT }, &a));
    assert_memory_equal(&a.v6.sin6_addr, OWN_ADDRESS6, sizeof a.v6.sin6_addr);
}

TEST(routes_reach_the_gateway_whole) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf sent = { 0 };
    struct err e;
    struct destination ssh;
    struct host_route route = { .host = "api.test" };
    union address at = address_loopback(AF_INET6, 8443);
    memcpy(&route.address, &at, sizeof at);
    assert_true(destination_parse(&a, SLICE("git.test:22"), &ssh, &e));
    routes_put(&sent, &(struct routing_config){ &route, 1, &ssh, 1, .proxy = "proxy.test:3128",
                                                .allow_link_local = true });

    struct routes r = { 0 };
    struct addresses found;
    assert_true(routes_get(&(struct wire){ .rest = buf_slice(&sent) }, &a, &r, &e));
    assert_string_equal(r.proxy.text, "proxy.test");
    assert_int_equal(r.proxy_port, 3128);
    assert_int_equal(r.passthrough[0].port, 22);
    assert_true(r.allow_link_local);
    assert_true(routes_find(&r, &(struct host){ HOST_NAME, "api.test" }, &found));
    assert_memory_equal(found.items, &at, sizeof at);
    assert_true(routes_find(&r, &(struct host){ HOST_NAME, MACHINE_HOST }, &found));
    assert_int_equal(found.count, 2);
    assert_false(routes_find(&r, &(struct host){ HOST_NAME, "a." MACHINE_HOST }, &found));

    struct wire cut = { .rest = { sent.ptr, sent.len - 1 } };
    assert_false(routes_get(&cut, &a, &(struct routes){ 0 }, &e));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_has_its_class_in_every_form),
        cmocka_unit_test(metadata_services_are_link_local_and_their_neighbours_are_not),
        cmocka_unit_test(a_well_known_name_has_a_class_before_it_is_resolved),
        cmocka_unit_test(the_sandboxs_own_addresses_agree_with_their_texts),
        cmocka_unit_test(routes_reach_the_gateway_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

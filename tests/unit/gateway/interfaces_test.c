/* Route netlink, as a sandbox with no network namespace is answered. */
#include "config/capture.h"
#include "gateway/capture/interfaces.h"
#include "unit.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

enum { SEQUENCE = 77 };

struct request {
    struct nlmsghdr head;
    uint8_t family;
};

/* A letter for each message: Link, Address, Done or Error. */
static void assert_answer(struct request r, size_t size, const char *expected) {
    SCOPED(buf_free) struct buf out = { 0 };
    SCOPED(buf_free) struct buf letters = { 0 };
    interfaces_answer((struct slice){ (const char *)&r, size }, &out);
    struct nlmsghdr head;
    for (size_t at = 0; at < out.len; at += NLMSG_ALIGN(head.nlmsg_len)) {
        memcpy(&head, out.ptr + at, sizeof head);
        assert_in_range(head.nlmsg_len, sizeof head, out.len - at);
        assert_int_equal(head.nlmsg_seq, SEQUENCE);
        assert_int_equal(head.nlmsg_pid, INTERFACES_ASKER);
        static const char by_type[] = {
            [RTM_NEWLINK] = 'L', [RTM_NEWADDR] = 'A', [NLMSG_DONE] = 'D', [NLMSG_ERROR] = 'E'
        };
        buf_add_char(&letters, by_type[head.nlmsg_type]);
    }
    assert_string_equal(buf_str(&letters), expected);
}

static struct request request(uint16_t type, uint16_t flags, uint8_t family) {
    return (struct request){ { sizeof(struct request), type, NLM_F_REQUEST | flags, SEQUENCE, 0 },
                             family };
}

static void only_lists_are_given(void **state) {
    (void)state;
    const size_t whole = sizeof(struct request);
    assert_answer(request(RTM_GETLINK, NLM_F_DUMP, AF_UNSPEC), whole, "LD");
    assert_answer(request(RTM_GETADDR, NLM_F_DUMP, AF_UNSPEC), whole, "AAAAD");
    assert_answer(request(RTM_GETADDR, NLM_F_DUMP, AF_INET6), whole, "AAD");
    assert_answer(request(RTM_GETROUTE, NLM_F_DUMP, AF_INET), whole, "D");
    assert_answer(request(RTM_GETROUTE, 0, AF_INET), whole, "E");
    assert_answer(request(RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, AF_INET), whole, "E");
}

static void a_cut_request_is_not_read_past_its_end(void **state) {
    (void)state;
    const struct request r = request(RTM_GETADDR, NLM_F_DUMP, AF_INET6);
    for (size_t size = 0; size < sizeof r.head; size++)
        assert_answer(r, size, "");
    assert_answer(r, sizeof r.head, "AAAAD");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_lists_are_given),
        cmocka_unit_test(a_cut_request_is_not_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

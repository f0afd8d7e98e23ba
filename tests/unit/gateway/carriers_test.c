#include "gateway/http/h1.h"
#include "gateway/http/h2.h"
#include "unit.h"

static void rest(void *context) {
    (void)context;
}

static struct task task = { .run = rest };

static struct leg *owned_leg(void) {
    struct leg *l = leg_new();
    l->owner = &task;
    return l;
}

/* Offers one more byte at a time. */
static struct leg *read_request(const char *text) {
    struct leg *l = owned_leg();
    struct h1_reader r = { 0 };
    SCOPED(buf_free) struct buf in = { 0 };
    for (; *text; text++) {
        buf_add_char(&in, *text);
        h1_read(&r, &in, l);
    }
    return l;
}

TEST(a_request_is_read_whole_with_its_trailers_however_it_arrives) {
    struct leg *l = read_request("PUT /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                                 "2;x\r\nab\r\n1\r\nc\r\n0\r\nSum: 6\r\n\r\nGET /next");
    struct slice sum;
    assert_int_equal(l->in.state, MESSAGE_WHOLE);
    assert_string_equal(buf_str(&l->in.data), "abc");
    assert_int_equal(http_field_count(&l->in.trailers, "sum", &sum), 1);
    assert_true(slice_is(sum, "6"));
    leg_disown(l);

    l = read_request("PUT /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nno colon\r\n\r\n");
    assert_int_equal(l->in.fault, 400);
    leg_disown(l);
}

static struct leg *outgoing(const char *path, int64_t length, const char *content) {
    struct leg *l = owned_leg();
    l->authority = SLICE("a.test");
    l->out = (struct message){ .headed = true, .length = length, .state = MESSAGE_WHOLE };
    l->out.head = (struct http_head){ .method = SLICE("POST"), .target = slice_of(path) };
    buf_add_str(&l->out.data, content);
    return l;
}

TEST(content_is_written_only_if_it_has_the_declared_length) {
    static const struct {
        int64_t length;
        enum message_state state;
        const char *ending;
    } cases[] = {
        { 3, MESSAGE_WHOLE, "Content-Length: 3\r\n\r\nabc" },
        { 2, MESSAGE_CUT, "Content-Length: 2\r\n\r\n" },
        { 4, MESSAGE_CUT, "Content-Length: 4\r\n\r\nabc" },
        { LENGTH_NONE, MESSAGE_CUT, "a.test\r\n\r\n" },
        { LENGTH_UNKNOWN, MESSAGE_WHOLE, "chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct leg *l = outgoing("/", cases[i].length, "abc");
        struct h1_writer w = { 0 };
        SCOPED(buf_free) struct buf out = { 0 };
        h1_write(&w, l, &out);
        assert_int_equal(w.state, cases[i].state);
        assert_true(slice_ends(buf_slice(&out), slice_of(cases[i].ending)));
        leg_disown(l);
    }
}

/* Both ends of an HTTP/2 connection, with nothing between them. */
static struct {
    struct h2 *near, *far;
    struct leg *arrived[4];
    size_t count;
} pair;

static struct leg *open_leg(void *context) {
    (void)context;
    return leg_new();
}

static void start_leg(void *context, struct leg *l) {
    (void)context;
    l->owner = &task;
    pair.arrived[pair.count++] = l;
}

static void settle(void) {
    SCOPED(buf_free) struct buf wire = { 0 };
    for (bool moved = true; moved;) {
        moved = h2_send(pair.near, &wire);
        h2_receive(pair.far, &wire);
        moved |= h2_send(pair.far, &wire);
        h2_receive(pair.near, &wire);
    }
}

static int connect_pair(void **state) {
    (void)state;
    pair.near = h2_new_to_server(&task);
    pair.far = h2_new_to_client(&task, (struct h2_hooks){ open_leg, start_leg, NULL });
    pair.count = 0;
    return 0;
}

static int close_pair(void **state) {
    (void)state;
    while (pair.count)
        leg_disown(pair.arrived[--pair.count]);
    h2_free(pair.near, "");
    h2_free(pair.far, "");
    return 0;
}

TEST(what_http1_could_not_carry_is_a_fault_and_spares_the_next_stream) {
    struct leg *value = outgoing("/", 0, ""), *good = outgoing("/good", 0, "");
    struct leg *path = outgoing("/?a HTTP/1.1", 0, "");
    http_add_field(&value->arena, &value->out.head, SLICE("a"), SLICE("b\r\nc: d"));
    http_add_field(&good->arena, &good->out.head, SLICE("cookie"), SLICE("a=1"));
    http_add_field(&good->arena, &good->out.head, SLICE("cookie"), SLICE("b=2"));
    struct leg *legs[] = { value, path, good };
    for (size_t i = 0; i < COUNT(legs); i++)
        h2_request(pair.near, legs[i]);
    settle();
    size_t sound = 0;
    for (size_t i = 0; i < pair.count; i++)
        sound += pair.arrived[i]->in.state != MESSAGE_CUT;
    const struct message *last = &pair.arrived[pair.count - 1]->in;
    struct slice cookie;
    assert_int_equal(sound, 1);
    assert_true(slice_is(last->head.target, "/good"));
    assert_int_equal(http_field_count(&last->head, "cookie", &cookie), 1);
    assert_true(slice_is(cookie, "a=1; b=2"));
    for (size_t i = 0; i < COUNT(legs); i++)
        leg_disown(legs[i]);
}

TEST(a_stream_that_is_not_read_holds_one_window_and_stalls_no_other) {
    struct leg *stalled = outgoing("/", LENGTH_UNKNOWN, ""), *other = outgoing("/", 3, "abc");
    memset(buf_reserve(&stalled->out.data, 1 << 20), 'x', 1 << 20);
    buf_grew(&stalled->out.data, 1 << 20);
    h2_request(pair.near, stalled);
    settle();
    h2_request(pair.near, other);
    settle();
    struct message *in = &pair.arrived[0]->in;
    assert_int_equal(in->data.len, 65535);
    assert_string_equal(buf_str(&pair.arrived[1]->in.data), "abc");
    size_t total = 0;
    for (; in->data.len; settle()) {
        total += in->data.len;
        buf_free(&in->data);
    }
    assert_int_equal(total, 1 << 20);
    assert_int_equal(in->state, MESSAGE_WHOLE);
    leg_disown(stalled);
    leg_disown(other);
}

TEST(a_cut_reply_arrives_up_to_the_cut) {
    struct leg *l = outgoing("/", 0, "");
    h2_request(pair.near, l);
    settle();
    struct message *reply = &pair.arrived[0]->out;
    *reply = (struct message){
        .headed = true, .head.status = 200, .length = LENGTH_UNKNOWN, .state = MESSAGE_CUT
    };
    buf_add_str(&reply->data, "part");
    settle();
    assert_int_equal(l->in.head.status, 200);
    assert_string_equal(buf_str(&l->in.data), "part");
    assert_int_equal(l->in.state, MESSAGE_CUT);
    assert_false(l->unprocessed);
    leg_disown(l);
}

#define PAIR_CASE(name) cmocka_unit_test_setup_teardown(name, connect_pair, close_pair)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_read_whole_with_its_trailers_however_it_arrives),
        cmocka_unit_test(content_is_written_only_if_it_has_the_declared_length),
        PAIR_CASE(what_http1_could_not_carry_is_a_fault_and_spares_the_next_stream),
        PAIR_CASE(a_stream_that_is_not_read_holds_one_window_and_stalls_no_other),
        PAIR_CASE(a_cut_reply_arrives_up_to_the_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

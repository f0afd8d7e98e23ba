#include "gateway/net/stream.h"
#include "gateway/tls/tls.h"
#include "unit.h"

#include <sys/socket.h>

enum { TOTAL = 4 << 20, PIECE = 10000 };

static const struct host host = { HOST_NAME, "api.test" };
static struct tls tls;

/* Each end has a loop of its own, so that the test says whose turn it is. */
struct end {
    uv_loop_t loop;
    struct stream *stream;
    size_t moved;
};

static void ignore(void *context) {
    (void)context;
}

static void open_end(struct end *end, int fd, SSL *session) {
    assert_int_equal(uv_loop_init(&end->loop), 0);
    end->stream = stream_new(&end->loop, fd, (struct waker){ ignore, NULL });
    if (session)
        stream_start_tls(end->stream, session);
}

static void open_ends(struct end *a, SSL *a_tls, struct end *b, SSL *b_tls) {
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    open_end(a, fds[0], a_tls);
    open_end(b, fds[1], b_tls);
}

static void close_end(struct end *end) {
    stream_discard(end->stream);
    uv_run(&end->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&end->loop), 0);
}

static void give_turn(struct end *end) {
    uv_run(&end->loop, UV_RUN_NOWAIT);
    stream_pump(end->stream);
}

static char byte_at(size_t place) {
    return (char)(place % 251);
}

/* Keeps the socket full. */
static void feed(struct end *sender) {
    struct stream *s = sender->stream;
    for (give_turn(sender); sender->moved < TOTAL && stream_has_room(s); stream_pump(s))
        for (size_t i = 0; i < PIECE && sender->moved < TOTAL; i++)
            buf_add_char(&s->out, byte_at(sender->moved++));
    if (sender->moved == TOTAL)
        stream_finish(s, STREAM_CLOSED);
}

static void consume(struct end *reader) {
    struct buf *in = &reader->stream->in;
    for (size_t i = 0; i < in->len && i < PIECE; i++)
        if (in->ptr[i] != byte_at(reader->moved++))
            fail_msg("byte %zu is wrong", reader->moved - 1);
    buf_consume(in, PIECE);
}

static void check_turns(SSL *sending, SSL *reading) {
    struct end sender = { 0 }, reader = { 0 };
    open_ends(&sender, sending, &reader, reading);
    for (size_t turns = 0; reader.stream->end == STREAM_OPEN; turns++) {
        size_t before = reader.moved;
        give_turn(&reader);
        do {
            consume(&reader);
            feed(&sender);
        } while (stream_pump(reader.stream) || reader.stream->in.len);
        assert_in_range(reader.moved - before, 0, 512 << 10);
        assert_in_range(turns, 0, 1000);
    }
    assert_int_equal(reader.moved, TOTAL);
    assert_int_equal(reader.stream->end, STREAM_CLOSED);
    close_end(&sender);
    close_end(&reader);
}

TEST(a_peer_that_never_pauses_leaves_other_connections_their_turn) {
    check_turns(NULL, NULL);
}

TEST(so_does_one_under_tls) {
    check_turns(tls_accept_as(&tls, &host), tls_connect_to(&tls, &host, false));
}

/* Before each read of the socket, until `left` is 0, the peer sends some padded key updates. */
static struct {
    SSL *tls;
    size_t left;
} flood;

static long send_flood(BIO *bio, int operation, const char *bytes, size_t len, int number,
                       long other, int result, size_t *moved) {
    (void)bio, (void)bytes, (void)len, (void)number, (void)other, (void)moved;
    for (int i = 0; operation == BIO_CB_READ && i < 2 && flood.left; i++) {
        if (SSL_is_init_finished(flood.tls))
            flood.left -= SSL_key_update(flood.tls, SSL_KEY_UPDATE_NOT_REQUESTED) == 1;
        SSL_do_handshake(flood.tls);
    }
    return result;
}

TEST(so_does_one_whose_records_have_no_content) {
    struct end sender = { 0 }, reader = { 0 };
    open_ends(&sender, tls_accept_as(&tls, &host), &reader, tls_connect_to(&tls, &host, false));
    for (size_t turns = 0; !sender.stream->secured; turns++) {
        give_turn(&reader);
        give_turn(&sender);
        assert_in_range(turns, 0, 10);
    }
    flood.tls = sender.stream->tls;
    flood.left = 200;
    SSL_set_block_padding(flood.tls, 16384);
    BIO_set_callback_ex(SSL_get_rbio(reader.stream->tls), send_flood);
    send_flood(NULL, BIO_CB_READ, NULL, 0, 0, 0, 1, NULL);
    give_turn(&reader);
    assert_in_range(flood.left, 100, 196);
    assert_int_equal(reader.stream->end, STREAM_OPEN);
    close_end(&sender);
    close_end(&reader);
}

static int trust_own_ca(void **state) {
    (void)state;
    SCOPED(buf_free) struct buf pem = { 0 };
    struct err e;
    return !(tls_init(&tls, &e) && ca_add_pem(tls.ca, &pem, &e) &&
             tls_trust(&tls, buf_slice(&pem), &e));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_peer_that_never_pauses_leaves_other_connections_their_turn),
        cmocka_unit_test(so_does_one_under_tls),
        cmocka_unit_test(so_does_one_whose_records_have_no_content),
    };
    return cmocka_run_group_tests(tests, trust_own_ca, NULL);
}

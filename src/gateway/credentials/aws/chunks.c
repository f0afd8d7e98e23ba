/*   SIZE;chunk-signature=HEX CRLF DATA CRLF     for each chunk
 *   0;chunk-signature=HEX CRLF
 *   NAME:VALUE CRLF                             for each trailer, if the head announced them
 *   x-amz-trailer-signature:HEX CRLF            likewise
 *   CRLF */
#include "gateway/credentials/aws/chunks.h"

#include <ctype.h>

#define CHUNK_MARK ";chunk-signature="
#define TRAILER_MARK "x-amz-trailer-signature:"

enum { SIZE_LINE_MAX = 128 };

struct body_signer {
    struct sigv4_signer signer;
    struct sigv4_hex last;
    enum { AT_SIZE, AT_DATA, AT_TRAILERS, AT_TAIL } at;
    bool has_trailers;
    struct buf held; /* The line or the chunk so far. */
    size_t line_len, data_len;
    size_t reserved;     /* Its share of `all_reserved`. */
    struct buf trailers; /* As they are signed. */
    size_t after_chunks; /* Bytes seen since the last chunk. */
};

static size_t all_reserved;

struct body_signer *body_signer_new(const struct sigv4_signer *signer, struct sigv4_hex seed,
                                    bool has_trailers) {
    struct body_signer *s = xcalloc(1, sizeof *s);
    *s = (struct body_signer){ .signer = *signer, .last = seed, .has_trailers = has_trailers };
    return s;
}

static bool malformed(struct err *e) {
    return err_set(e, "the body is not in the signed aws-chunked form that its head announces");
}

/* Sends what is held, with the next signature of the chain at `place`. */
static void release(struct body_signer *s, const char *algorithm, const char *digests, size_t place,
                    struct buf *out) {
    SCOPED(drop_str) char *rest = xformat("%s\n%s", s->last.text, digests);
    s->last = sigv4_sign(&s->signer, algorithm, rest);
    memcpy(s->held.ptr + place, s->last.text, SIGV4_HEX_LEN);
    buf_add(out, buf_slice(&s->held));
    buf_free(&s->held);
    all_reserved -= s->reserved;
    s->reserved = 0;
}

static void release_chunk(struct body_signer *s, struct buf *out) {
    struct sigv4_hex nothing = sigv4_digest(SLICE(""));
    struct sigv4_hex data = sigv4_digest((struct slice){ s->held.ptr + s->line_len, s->data_len });
    SCOPED(drop_str) char *digests = xformat("%s\n%s", nothing.text, data.text);
    release(s, SIGV4_ALGORITHM "-PAYLOAD", digests, s->line_len - 2 - SIGV4_HEX_LEN, out);
    s->at = s->data_len ? AT_SIZE : s->has_trailers ? AT_TRAILERS : AT_TAIL;
}

static bool on_size_line(struct body_signer *s, struct buf *out, struct err *e) {
    struct slice rest = buf_slice(&s->held);
    size_t size = 0;
    for (struct slice digit; rest.len && hex_digit(*rest.ptr) >= 0 && slice_take(&rest, 1, &digit);)
        if ((size = size * 16 + (size_t)hex_digit(*digit.ptr)) > AWS_CHUNK_MAX)
            return err_set(e, "a signed chunk is limited to %d MiB", AWS_CHUNK_MAX >> 20);
    if (rest.len == s->held.len || !slice_skip(&rest, SLICE(CHUNK_MARK)) ||
        rest.len != SIGV4_HEX_LEN + 2 || !slice_ends(rest, SLICE("\r\n")))
        return malformed(e);
    if (size > AWS_CHUNKS_HELD_MAX - all_reserved)
        return err_set(e, "signed chunks of at most %d MiB can be held at once; send fewer uploads",
                       AWS_CHUNKS_HELD_MAX >> 20);
    all_reserved += s->reserved = s->data_len = size;
    s->line_len = s->held.len;
    s->at = AT_DATA;
    if (size == 0)
        release_chunk(s, out);
    return true;
}

/* Clients differ over blank lines and line endings here, and none of those is signed. */
static bool on_trailer_line(struct body_signer *s, struct buf *out, struct err *e) {
    struct slice line = buf_slice(&s->held), name;
    line.len -= slice_ends(line, SLICE("\r\n")) ? 2 : 1;
    if (s->at == AT_TAIL && line.len)
        return malformed(e);
    if (slice_skip(&line, SLICE(TRAILER_MARK))) {
        line = http_trim(line);
        if (line.len != SIGV4_HEX_LEN)
            return malformed(e);
        struct sigv4_hex digest = sigv4_digest(buf_slice(&s->trailers));
        release(s, SIGV4_ALGORITHM "-TRAILER", digest.text, (size_t)(line.ptr - s->held.ptr), out);
        s->at = AT_TAIL;
        return true;
    }
    if (line.len) {
        if (!http_is_text(line) || !slice_cut(&line, ':', &name))
            return malformed(e);
        for (size_t i = 0; i < name.len; i++)
            buf_add_char(&s->trailers, (char)tolower((unsigned char)name.ptr[i]));
        line = http_trim(line);
        buf_printf(&s->trailers, ":%.*s\n", SLICE_ARG(line));
    }
    buf_add(out, buf_slice(&s->held));
    buf_truncate(&s->held, 0);
    return true;
}

static void hold(struct body_signer *s, struct slice *content, size_t most) {
    struct slice piece;
    if (slice_take(content, most < content->len ? most : content->len, &piece))
        buf_add(&s->held, piece);
}

static bool add_data(struct body_signer *s, struct slice *content, struct buf *out, struct err *e) {
    size_t whole = s->line_len + s->data_len + 2;
    hold(s, content, whole - s->held.len);
    if (s->held.len < whole)
        return true;
    if (!slice_ends(buf_slice(&s->held), SLICE("\r\n")))
        return malformed(e);
    release_chunk(s, out);
    return true;
}

static bool add_line(struct body_signer *s, struct slice *content, struct buf *out, struct err *e) {
    const char *end = memchr(content->ptr, '\n', content->len);
    size_t len = end ? (size_t)(end - content->ptr) + 1 : content->len;
    if (s->at == AT_SIZE && s->held.len + len > SIZE_LINE_MAX)
        return malformed(e);
    if (s->at != AT_SIZE && (s->after_chunks += len) > AWS_TRAILERS_MAX)
        return err_set(e, "a signed body's trailers are limited to %d bytes", AWS_TRAILERS_MAX);
    hold(s, content, len);
    return !end || (s->at == AT_SIZE ? on_size_line : on_trailer_line)(s, out, e);
}

bool body_signer_add(struct body_signer *s, struct slice content, struct buf *out, struct err *e) {
    while (content.len)
        if (!(s->at == AT_DATA ? add_data : add_line)(s, &content, out, e))
            return false;
    return true;
}

bool body_signer_end(struct body_signer *s, struct err *e) {
    return (s->at == AT_TAIL && s->held.len == 0) || malformed(e);
}

void body_signer_free(struct body_signer *s) {
    if (!s)
        return;
    all_reserved -= s->reserved;
    buf_free(&s->held);
    buf_free(&s->trailers);
    explicit_bzero(s, sizeof *s);
    free(s);
}

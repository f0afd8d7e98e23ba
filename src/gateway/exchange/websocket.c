#include "gateway/exchange/websocket.h"

#include "base/mem.h"

enum {
    FINAL = 0x80,
    RESERVED = 0x70,
    CONTROL = 0x08,
    OPCODE = 0x0f,
    MASKED = 0x80,
    SHORT_MAX = 125,
    TWO_BYTES = 126,
    EIGHT_BYTES = 127,
    HEADER_MAX = 10,
};

struct frame_scrubber {
    struct scrubber message;
    size_t *held, most;
    bool in_message;

    unsigned char header[HEADER_MAX];
    size_t header_len;
    uint64_t left; /* Of the frame's payload, once the header is whole. */
    struct buf payload;
};

struct frame_scrubber *frame_scrubber_new(struct secrets secrets, size_t *held, size_t most) {
    struct frame_scrubber *f = xcalloc(1, sizeof *f);
    *f = (struct frame_scrubber){ .message.secrets = secrets, .held = held, .most = most };
    return f;
}

static void drop_payload(struct frame_scrubber *f) {
    *f->held -= f->payload.len;
    buf_free(&f->payload);
}

void frame_scrubber_free(struct frame_scrubber *f) {
    if (!f)
        return;
    drop_payload(f);
    scrub_free(&f->message);
    free(f);
}

static size_t header_size(const struct frame_scrubber *f) {
    unsigned char size = f->header_len < 2 ? 0 : f->header[1];
    return size == EIGHT_BYTES ? HEADER_MAX : size == TWO_BYTES ? 4 : 2;
}

static bool accept_header(struct frame_scrubber *f) {
    unsigned char first = f->header[0];
    f->left = f->header_len == 2 ? f->header[1] : 0;
    for (size_t i = 2; i < f->header_len; i++)
        f->left = f->left << 8 | f->header[i];
    if ((first & RESERVED) || (f->header[1] & MASKED))
        return false;
    if (first & CONTROL)
        return (first & FINAL) && f->left <= SHORT_MAX;
    bool continues = (first & OPCODE) == 0, expected = f->in_message;
    f->in_message = !(first & FINAL);
    return continues == expected;
}

static void add_frame(struct buf *to, unsigned char first, struct slice payload) {
    size_t width = payload.len <= SHORT_MAX ? 0 : payload.len <= UINT16_MAX ? 2 : 8;
    buf_add_char(to, (char)first);
    buf_add_char(to, (char)(width == 0 ? payload.len : width == 2 ? TWO_BYTES : EIGHT_BYTES));
    while (width--)
        buf_add_char(to, (char)((uint64_t)payload.len >> 8 * width));
    buf_add(to, payload);
}

static void pass_payload(struct frame_scrubber *f, struct buf *to) {
    SCOPED(buf_free) struct buf clean = { 0 };
    unsigned char first = f->left ? f->header[0] & OPCODE : f->header[0];
    if (first & CONTROL) {
        scrub_whole(f->message.secrets, buf_slice(&f->payload), &clean);
        buf_truncate(&clean, SHORT_MAX);
    } else {
        scrub_add(&f->message, buf_slice(&f->payload), &clean);
        if (first & FINAL)
            scrub_end(&f->message, &clean);
    }
    add_frame(to, first, buf_slice(&clean));
    drop_payload(f);
    f->header[0] &= FINAL; /* What is left of it is a continuation. */
    if (f->left == 0)
        f->header_len = 0;
}

bool frame_scrubber_add(struct frame_scrubber *f, struct buf *from, struct buf *to) {
    struct slice in = buf_slice(from), piece;
    while (in.len) {
        if (f->header_len < header_size(f) && slice_take(&in, 1, &piece)) {
            f->header[f->header_len++] = (unsigned char)piece.ptr[0];
            if (f->header_len < header_size(f))
                continue;
            if (!accept_header(f))
                return false;
        }
        if (slice_take(&in, in.len < f->left ? in.len : f->left, &piece)) {
            buf_add(&f->payload, piece);
            *f->held += piece.len;
            f->left -= piece.len;
        }
        bool too_much = f->payload.len > FRAME_HELD_MAX || *f->held > f->most;
        if (f->left == 0 || (too_much && !(f->header[0] & CONTROL)))
            pass_payload(f, to);
    }
    buf_truncate(from, 0);
    return true;
}

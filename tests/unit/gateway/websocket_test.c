#include "gateway/exchange/websocket.h"
#include "unit.h"

static struct slice secret = SLICE_INIT("made-up-key");

/* Offers `step` bytes at a time. */
static bool scrub(struct slice frames, size_t step, size_t most, struct buf *out) {
    size_t held = 0;
    struct frame_scrubber *f = frame_scrubber_new((struct secrets){ &secret, 1 }, &held, most);
    SCOPED(buf_free) struct buf in = { 0 };
    bool sound = true;
    for (struct slice piece; sound && frames.len &&
                             slice_take(&frames, step < frames.len ? step : frames.len, &piece);) {
        buf_add(&in, piece);
        sound = frame_scrubber_add(f, &in, out);
    }
    frame_scrubber_free(f);
    assert_int_equal(held, 0);
    return sound;
}

TEST(a_secret_is_scrubbed_across_frames_and_the_pings_between_them) {
    struct slice frames = SLICE("\001\007a made-\211\013made-up-key\200\010up-key b\202\000");
    struct slice clean = SLICE("\001\002a \211\012[REDACTED]\200\014[REDACTED] b\202\000");
    for (size_t step = 1; step <= frames.len; step++) {
        SCOPED(buf_free) struct buf out = { 0 };
        assert_true(scrub(frames, step, SIZE_MAX, &out));
        assert_true(slice_eq(buf_slice(&out), clean));
    }
}

TEST(a_frame_of_each_length_passes_as_it_is) {
    static const struct {
        struct slice header;
        size_t len;
    } cases[] = {
        { SLICE_INIT("\202\175"), 125 },
        { SLICE_INIT("\202\176\000\176"), 126 },
        { SLICE_INIT("\202\176\377\377"), 65535 },
        { SLICE_INIT("\202\177\0\0\0\0\0\001\0\0"), 65536 },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf frame = { 0 };
        SCOPED(buf_free) struct buf out = { 0 };
        buf_add(&frame, cases[i].header);
        for (size_t at = 0; at < cases[i].len; at++)
            buf_add_char(&frame, (char)at);
        assert_true(scrub(buf_slice(&frame), 7, SIZE_MAX, &out));
        assert_true(slice_eq(buf_slice(&out), buf_slice(&frame)));
    }
}

TEST(when_memory_is_short_a_frame_goes_in_fragments) {
    SCOPED(buf_free) struct buf out = { 0 };
    assert_true(scrub(SLICE("\201\015a made-up-key"), 8, 0, &out));
    assert_true(slice_eq(buf_slice(&out), SLICE("\001\002a \200\012[REDACTED]")));
}

TEST(a_frame_that_could_hide_a_secret_ends_the_stream) {
    static const struct slice bad[] = {
        SLICE_INIT("\301\001a"),          /* Compressed. */
        SLICE_INIT("\201\201\0\0\0\0a"),  /* Masked. */
        SLICE_INIT("\200\001a"),          /* It continues nothing. */
        SLICE_INIT("\001\001a\201\001a"), /* A message inside another. */
        SLICE_INIT("\011\001a"),          /* A ping in fragments. */
        SLICE_INIT("\211\176\000\176"),   /* A long ping. */
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        SCOPED(buf_free) struct buf out = { 0 };
        assert_false(scrub(bad[i], 1, SIZE_MAX, &out));
        assert_false(slice_has(buf_slice(&out), 'a'));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_scrubbed_across_frames_and_the_pings_between_them),
        cmocka_unit_test(a_frame_of_each_length_passes_as_it_is),
        cmocka_unit_test(when_memory_is_short_a_frame_goes_in_fragments),
        cmocka_unit_test(a_frame_that_could_hide_a_secret_ends_the_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

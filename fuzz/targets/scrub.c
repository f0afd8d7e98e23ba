/* After a byte that says whether lengths are kept, the input's sections are two secrets and a
 * reply.
 */
#include "gateway/credentials/scrub.h"

#include "fuzz.h"

#include <ctype.h>

/* One that shares a character with the marker could appear in it, or across its edge. */
static bool is_fit(struct slice secret) {
    for (size_t i = 0; i < secret.len; i++)
        if (iscntrl((unsigned char)secret.ptr[i]) || strchr("[REDACTED]*", secret.ptr[i]))
            return false;
    return secret.len > 0;
}

static struct buf scrubbed(struct scrubber s, struct pieces pieces, bool pours) {
    struct buf out = { 0 };
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        SCOPED(buf_free) struct buf copy = { 0 };
        buf_add(&copy, piece);
        if (pours)
            scrub_pour(&s, &copy, &out);
        else
            scrub_add(&s, piece, &out);
    }
    scrub_end(&s, &out);
    return out;
}

void fuzz_one(struct slice input) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct slice items[2];
    const struct scrubber s = { { items, COUNT(items) }, .keeps_length = fuzz_byte(&input) & 1 };
    for (size_t i = 0; i < COUNT(items); i++)
        if (!is_fit(items[i] = fuzz_section(&a, &input)))
            return;
    SCOPED(buf_free) struct buf whole = scrubbed(s, pieces_whole(input), false);
    SCOPED(buf_free) struct buf added = scrubbed(s, pieces_of(input), false);
    SCOPED(buf_free) struct buf poured = scrubbed(s, pieces_of(input), true);
    for (size_t i = 0; i < COUNT(items); i++)
        REQUIRE(!memmem(buf_str(&whole), whole.len, items[i].ptr, items[i].len));
    REQUIRE(slice_eq(buf_slice(&whole), buf_slice(&added)));
    REQUIRE(slice_eq(buf_slice(&whole), buf_slice(&poured)));
    REQUIRE(scrub_finds_any(s.secrets, input) != slice_eq(buf_slice(&whole), input));
    REQUIRE(!s.keeps_length || whole.len == input.len);
}

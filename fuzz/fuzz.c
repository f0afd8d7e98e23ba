#include "fuzz.h"

#include "base/err.h"
#include "base/siphash.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_one((struct slice){ (const char *)data, size });
    return 0;
}

/* The linker leads `die` here, since libFuzzer keeps no input over an _exit. */
__typeof__(_exit) __wrap__exit;
void __wrap__exit(int status) {
    (void)status;
    abort();
}

void fuzz_fail(const char *file, int line, const char *condition) {
    say("%s:%d: this does not hold: %s", file, line, condition);
    abort();
}

struct slice fuzz_exact(struct arena *a, struct slice s) {
    char *copy = arena_alloc(a, s.len, 1);
    if (s.len)
        memcpy(copy, s.ptr, s.len);
    return (struct slice){ copy, s.len };
}

unsigned fuzz_byte(struct slice *in) {
    struct slice byte;
    return slice_take(in, 1, &byte) ? (uint8_t)byte.ptr[0] : 0;
}

struct slice fuzz_section(struct arena *a, struct slice *in) {
    const struct slice divider = SLICE("\n%%\n");
    const char *end = memmem(in->ptr, in->len, divider.ptr, divider.len);
    struct slice section;
    REQUIRE(slice_take(in, end ? (size_t)(end - in->ptr) : in->len, &section));
    slice_skip(in, divider);
    return fuzz_exact(a, section);
}

void require_complaints(const struct diags *d, bool succeeded) {
    SCOPED(buf_free) struct buf text = { 0 };
    REQUIRE(succeeded == (d->errors == 0));
    diags_render(d, "", &text);
    uint32_t c;
    for (struct slice rest = buf_slice(&text); rest.len;)
        REQUIRE(utf8_next(&rest, &c) && (c == '\n' || !text_steers_display(c)));
}

struct pieces pieces_whole(struct slice input) {
    return (struct pieces){ .rest = input };
}

struct pieces pieces_of(struct slice input) {
    struct sip128 hash = siphash((struct sip128){ 0 }, input.ptr, input.len);
    return (struct pieces){ input, hash.low, (size_t)1 << hash.high % 8 };
}

bool pieces_next(struct pieces *p, struct slice *piece) {
    p->state = p->state * 6364136223846793005U + 1442695040888963407U;
    size_t len = p->longest ? 1 + (p->state >> 33) % p->longest : p->rest.len;
    return p->rest.len && slice_take(&p->rest, len < p->rest.len ? len : p->rest.len, piece);
}

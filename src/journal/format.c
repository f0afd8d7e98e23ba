#include "journal/format.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#define MAGIC SLICE("BOXWOODJ")

static void put_u64(struct buf *out, uint64_t n) {
    n = htole64(n);
    buf_add(out, (struct slice){ (const char *)&n, sizeof n });
}

static uint64_t get_u64(const char *bytes) {
    uint64_t n;
    memcpy(&n, bytes, sizeof n);
    return le64toh(n);
}

/* A number that is used before any hash can vouch for it is followed by its complement. */
static void put_checked(struct buf *out, uint32_t n) {
    put_u64(out, (uint64_t)(uint32_t)~n << 32 | n);
}

static bool get_checked(const char *bytes, uint32_t *n) {
    uint64_t both = get_u64(bytes);
    *n = (uint32_t)both;
    return (uint32_t) ~*n == both >> 32;
}

static void put_block(struct buf *out, const uint64_t *numbers, size_t count, struct slice rest) {
    unsigned char chain[DIGEST_BYTES] = { 0 };
    size_t start = out->len;
    buf_add(out, MAGIC);
    put_checked(out, FORMAT_VERSION);
    for (size_t i = 0; i < count; i++)
        put_u64(out, numbers[i]);
    buf_add(out, rest);
    digest_add_tag(out, start, chain);
}

/* What follows the preamble of a sound block of `size` bytes at the start of a file, or null. */
static const char *block_body(struct slice file, size_t size) {
    unsigned char chain[DIGEST_BYTES] = { 0 };
    if (file.len < size || format_version(file) != FORMAT_VERSION ||
        !digest_tag_holds((struct slice){ file.ptr, size }, chain))
        return NULL;
    return file.ptr + PREAMBLE_BYTES;
}

struct segment_name segment_name(uint64_t segment) {
    struct segment_name name;
    snprintf(name.text, sizeof name.text, "%010" PRIu64 ".seg", segment);
    return name;
}

uint32_t format_version(struct slice file) {
    uint32_t version;
    if (file.len < PREAMBLE_BYTES || !slice_skip(&file, MAGIC) || !get_checked(file.ptr, &version))
        return 0;
    return version;
}

void format_put_index(struct buf *out, struct segment_range range) {
    const uint64_t numbers[] = { range.oldest, range.newest };
    put_block(out, numbers, COUNT(numbers), SLICE(""));
}

bool format_parse_index(struct slice file, struct segment_range *out) {
    const char *body = block_body(file, INDEX_BYTES);
    if (!body || file.len != INDEX_BYTES)
        return false;
    *out = (struct segment_range){ get_u64(body), get_u64(body + 8) };
    return out->oldest >= 1 && out->oldest <= out->newest;
}

void format_put_header(struct buf *out, const struct journal_position *start) {
    const uint64_t numbers[] = { start->segment, start->sequence + 1, (uint64_t)start->time };
    put_block(out, numbers, COUNT(numbers),
              (struct slice){ (const char *)start->chain, DIGEST_BYTES });
}

bool format_parse_header(struct slice file, struct journal_position *start) {
    const char *body = block_body(file, HEADER_BYTES);
    if (!body)
        return false;
    start->segment = get_u64(body);
    start->offset = HEADER_BYTES;
    start->sequence = get_u64(body + 8) - 1;
    start->time = (int64_t)get_u64(body + 16);
    memcpy(start->chain, body + 24, DIGEST_BYTES);
    return true;
}

bool format_parse_length(const char *frame, size_t *frame_bytes) {
    uint32_t len;
    if (!get_checked(frame, &len) || len > JOURNAL_RECORD_MAX)
        return false;
    *frame_bytes = (size_t)len + FRAME_OVERHEAD;
    return true;
}

void format_put_frame(struct buf *out, struct journal_position *at, int64_t time,
                      struct slice bytes) {
    size_t start = out->len;
    put_checked(out, (uint32_t)bytes.len);
    put_u64(out, (uint64_t)time);
    buf_add(out, bytes);
    digest_add_tag(out, start, at->chain);
    at->offset += out->len - start;
    at->sequence++;
    at->time = time;
}

bool format_parse_frame(struct slice frame, struct journal_position *at,
                        struct journal_record *out) {
    struct journal_position next = *at;
    next.offset += frame.len;
    next.sequence++;
    next.time = (int64_t)get_u64(frame.ptr + LENGTH_BYTES);
    if (!digest_tag_holds(frame, next.chain) || next.time < at->time)
        return false;
    *at = next;
    out->sequence = next.sequence;
    out->time = next.time;
    out->bytes = (struct slice){ frame.ptr + LENGTH_BYTES + 8, frame.len - FRAME_OVERHEAD };
    return true;
}

void format_put_position(struct buf *out, const struct journal_position *at) {
    wire_put_u64(out, at->segment);
    wire_put_u64(out, at->offset);
    wire_put_u64(out, at->sequence);
    wire_put_i64(out, at->time);
    wire_put_slice(out, (struct slice){ (const char *)at->chain, sizeof at->chain });
}

struct journal_position format_get_position(struct wire *in) {
    struct journal_position at = { .segment = wire_u64(in, UINT64_MAX) };
    at.offset = wire_u64(in, INT64_MAX);
    at.sequence = wire_u64(in, UINT64_MAX);
    at.time = wire_i64(in);
    struct slice chain = wire_slice(in, sizeof at.chain);
    memcpy(at.chain, chain.ptr, chain.len);
    return at;
}

bool format_continues(const struct journal_position *a, const struct journal_position *b) {
    return a->sequence == b->sequence && a->time == b->time &&
           memcmp(a->chain, b->chain, sizeof a->chain) == 0;
}

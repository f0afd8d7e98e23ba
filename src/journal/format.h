/* format.h: the journal's bytes on disk, as docs/history.md gives them. Performs no I/O. Released
 * journals must stay readable, so any change here needs a new FORMAT_VERSION. */
#pragma once

#include "base/wire.h"
#include "journal/journal.h"

#define INDEX_FILE "index"

enum {
    FORMAT_VERSION = 1,
    PREAMBLE_BYTES = 16, /* The magic and the version. The same in every version. */
    INDEX_BYTES = PREAMBLE_BYTES + 16 + TAG_BYTES,
    HEADER_BYTES = PREAMBLE_BYTES + 24 + DIGEST_BYTES + TAG_BYTES,
    LENGTH_BYTES = 8,
    FRAME_OVERHEAD = LENGTH_BYTES + 8 + TAG_BYTES,
};

/* The segments that make up the journal, both ends included. */
struct segment_range {
    uint64_t oldest, newest;
};

struct segment_name {
    char text[32];
};

struct segment_name segment_name(uint64_t segment);

/* The version that a file's first bytes declare, or 0 if they are not a preamble. */
uint32_t format_version(struct slice file);

/* Each parser is false if the bytes fail their check. */
void format_put_index(struct buf *out, struct segment_range range);
MUST_USE bool format_parse_index(struct slice file, struct segment_range *out);

/* A segment's header states the position just after it. */
void format_put_header(struct buf *out, const struct journal_position *start);
MUST_USE bool format_parse_header(struct slice file, struct journal_position *start);

/* Gives the size of a whole frame from its first LENGTH_BYTES. */
MUST_USE bool format_parse_length(const char *frame, size_t *frame_bytes);

/* Both move *at past the frame, unless it fails its check. */
void format_put_frame(struct buf *out, struct journal_position *at, int64_t time,
                      struct slice bytes);
MUST_USE bool format_parse_frame(struct slice frame, struct journal_position *at,
                                 struct journal_record *out);

/* For the caches beside the journal. */
void format_put_position(struct buf *out, const struct journal_position *at);
struct journal_position format_get_position(struct wire *in);

/* Whether the same records come before both positions. */
bool format_continues(const struct journal_position *a, const struct journal_position *b);

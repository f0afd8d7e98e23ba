/* lines.h: a stream of lines in each direction. A descriptor's flags may be shared with the agent,
 * so nothing here sets them or counts on them. */
#pragma once

#include "mcp/skim.h"

/* Start with `fd` and zeroes. */
struct inlet {
    int fd;
    bool nowait; /* The kernel has yet to refuse RWF_NOWAIT. */
    bool ended;
    struct buf line; /* With no line break. Of one that is too long, only the first part. */
    bool overlong;
    struct skim skim; /* Of all of an overlong line. */
};

struct inlet inlet_of(int fd); /* Call before confinement. */

/* Call when poll says so. The bytes last until the next call. The end gives a line break. */
struct slice inlet_read(struct inlet *in);

/* Consumes bytes until it is true, and then `line` is whole and not blank. */
bool inlet_take(struct inlet *in, struct slice *bytes);

/* After a fault, `skim` is of the line. */
MUST_USE bool inlet_parse(struct inlet *in, enum frame_source from, struct frame *out,
                          struct frame_fault *fault);
void inlet_clear(struct inlet *in); /* Call after each line. */

struct outlet {
    int fd;
    bool nowait;
    bool full;   /* Wait for POLLOUT, and then clear this. */
    bool broken; /* Nobody reads it, so what is added is discarded. */
    struct buf bytes;
    size_t written;
};

struct outlet outlet_of(int fd);                       /* Call before confinement. */
void outlet_add(struct outlet *out, struct buf *line); /* Takes the line, and adds its break. */
bool outlet_flush(struct outlet *out);                 /* True if anything went. */

static inline size_t outlet_backlog(const struct outlet *out) {
    return out->bytes.len - out->written;
}

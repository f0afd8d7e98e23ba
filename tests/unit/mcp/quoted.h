/* quoted.h: JSON with ' for ", to be readable in a test. */
#pragma once

#include "base/buf.h"

static inline struct buf quoted(const char *text) {
    struct buf out = { 0 };
    for (; *text; text++)
        buf_add(&out, *text == '\'' ? SLICE("\"") : (struct slice){ text, 1 });
    return out;
}

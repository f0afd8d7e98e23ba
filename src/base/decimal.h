/* decimal.h: an integer as text, for paths where printf would cost as much as all the rest. */
#pragma once

#include "base/slice.h"

struct decimal {
    char text[sizeof "-9223372036854775808"];
};

/* The result lies in `room`, and is followed by a NUL. */
static inline struct slice decimal_of(struct decimal *room, int64_t n) {
    size_t at = sizeof room->text - 1;
    room->text[at] = '\0';
    uint64_t rest = n < 0 ? -(uint64_t)n : (uint64_t)n;
    do
        room->text[--at] = (char)('0' + rest % 10);
    while (rest /= 10);
    if (n < 0)
        room->text[--at] = '-';
    return (struct slice){ room->text + at, sizeof room->text - 1 - at };
}

static inline const char *decimal_text(struct decimal *room, int64_t n) {
    return decimal_of(room, n).ptr;
}

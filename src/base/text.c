#include "base/text.h"

#include <ctype.h>

bool utf8_next(struct slice *in, uint32_t *point) {
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (in->len == 0)
        return false;
    unsigned char lead = (unsigned char)in->ptr[0];
    size_t len = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (len == 0 || len > in->len || lead > 0xf4)
        return false;
    uint32_t c = len == 1 ? lead : lead & (0x7fu >> len);
    for (size_t i = 1; i < len; i++) {
        if ((in->ptr[i] & 0xc0) != 0x80)
            return false;
        c = c << 6 | (in->ptr[i] & 0x3f);
    }
    if (c < least[len] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
        return false;
    *point = c;
    *in = (struct slice){ in->ptr + len, in->len - len };
    return true;
}

size_t utf8_valid_prefix(struct slice s) {
    struct slice rest = s;
    uint32_t point;
    while (utf8_next(&rest, &point))
        continue;
    return s.len - rest.len;
}

void utf8_add(struct buf *out, uint32_t point) {
    static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buf_add_char(out, (char)(leads[more] | point >> (6 * more)));
    while (more--)
        buf_add_char(out, (char)(0x80 | (point >> (6 * more) & 0x3f)));
}

bool text_steers_display(uint32_t c) {
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static void add_one_inert(struct buf *out, struct slice *in) {
    uint32_t c;
    if (!utf8_next(in, &c)) {
        buf_printf(out, "\\x%02x", (unsigned char)in->ptr[0]);
        *in = (struct slice){ in->ptr + 1, in->len - 1 };
    } else if (c == '\n' || c == '\r' || c == '\t') {
        buf_add_str(out, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
    } else if (text_steers_display(c)) {
        buf_printf(out, "\\u{%x}", c);
    } else {
        utf8_add(out, c);
    }
}

void text_add_inert(struct buf *out, struct slice s, size_t limit) {
    size_t start = out->len, cut = start;
    while (s.len) {
        add_one_inert(out, &s);
        if (out->len - start > limit) {
            buf_truncate(out, cut);
            buf_add_str(out, "...");
            return;
        }
        if (out->len - start + 3 <= limit)
            cut = out->len;
    }
}

enum { WORD_MAX = 64, EFFORT_MAX = 1 << 20 };

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours each cost one. */
static size_t edit_distance(struct slice a, struct slice b) {
    unsigned char cost[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t i = 0; i <= a.len; i++)
        for (size_t j = 0; j <= b.len; j++) {
            size_t best = i + j;
            if (i && j)
                best = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (size_t)(a.ptr[i - 1] != b.ptr[j - 1]));
            if (i > 1 && j > 1 && a.ptr[i - 1] == b.ptr[j - 2] && a.ptr[i - 2] == b.ptr[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1u);
            cost[i][j] = (unsigned char)best;
        }
    return cost[a.len][b.len];
}

void suggestion_offer(struct suggestion *s, struct slice candidate) {
    if (s->typed.len > WORD_MAX || candidate.len > WORD_MAX || s->effort > EFFORT_MAX)
        return;
    s->effort += (s->typed.len + 1) * (candidate.len + 1);
    size_t distance = edit_distance(s->typed, candidate);
    size_t longer = s->typed.len > candidate.len ? s->typed.len : candidate.len;
    if (distance <= (longer + 2) / 3 && (s->best.len == 0 || distance < s->distance)) {
        s->best = candidate;
        s->distance = distance;
    }
}

/* The next letter or digit in lower case, or 0 at the end or at a NUL. Some servers fold case,
 * including these few letters from beyond ASCII; some turn `-`, `.` or a blank into `_`; and some
 * take "userId" for "user_id". */
static uint32_t next_significant(struct slice *name) {
    enum { DOTTED_I = 0x130, DOTLESS_I = 0x131, LONG_S = 0x17f, KELVIN = 0x212a };
    for (uint32_t c; name->len && name->ptr[0];) {
        if (!utf8_next(name, &c)) {
            *name = (struct slice){ name->ptr + 1, name->len - 1 };
            continue;
        }
        if (c == DOTTED_I || c == DOTLESS_I)
            return 'i';
        if (c == LONG_S || c == KELVIN)
            return c == KELVIN ? 'k' : 's';
        if (c < 0x80 && isalnum((int)c))
            return (uint32_t)tolower((int)c);
    }
    return 0;
}

bool text_resembles(struct slice name, struct slice key) {
    for (uint32_t c; (c = next_significant(&key));)
        if (next_significant(&name) != c)
            return false;
    return slice_starts(name, SLICE("[")) || slice_starts(name, SLICE("][")) ||
           !next_significant(&name);
}

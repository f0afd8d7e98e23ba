/* The values that are written without quotes: booleans, numbers, dates and times. */
#include "config/toml/parser.h"

#include <ctype.h>
#include <math.h>

/* Whether `s` begins with `form`, in which 0 stands for any digit. */
static bool has_form(struct slice s, const char *form) {
    for (size_t i = 0; form[i]; i++)
        if (i >= s.len ||
            (form[i] == '0' ? !isdigit((unsigned char)s.ptr[i]) : s.ptr[i] != form[i]))
            return false;
    return true;
}

/* Consumes `before`, then exactly `width` digits whose value is at most `max`. */
static bool take_field(struct slice *in, const char *before, size_t width, uint64_t max,
                       uint64_t *out) {
    struct slice digits;
    return slice_skip(in, slice_of(before)) && slice_take(in, width, &digits) &&
           slice_to_u64(digits, max, out);
}

static bool take_date(struct slice *in) {
    static const unsigned char days[] = { 0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
    uint64_t year, month, day;
    if (!take_field(in, "", 4, 9999, &year) || !take_field(in, "-", 2, 12, &month) ||
        !take_field(in, "-", 2, days[month], &day) || day == 0)
        return false;
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return leap || month != 2 || day < 29;
}

static bool take_hour_minute(struct slice *in) {
    uint64_t n;
    return take_field(in, "", 2, 23, &n) && take_field(in, ":", 2, 59, &n);
}

static bool take_time(struct slice *in) {
    uint64_t n;
    if (!take_hour_minute(in) || !take_field(in, ":", 2, 60, &n))
        return false;
    if (has_form(*in, ".0"))
        for (const char *before = "."; take_field(in, before, 1, 9, &n) && has_form(*in, "0");)
            before = "";
    return true;
}

static bool take_sign(struct slice *in) {
    return slice_skip(in, SLICE("+")) || slice_skip(in, SLICE("-"));
}

static bool classify_moment(struct slice in, enum toml_type *type) {
    *type = TOML_TIME_LOCAL;
    if (has_form(in, "00:"))
        return take_time(&in) && in.len == 0;
    *type = TOML_DATE_LOCAL;
    if (!take_date(&in))
        return false;
    if (in.len == 0)
        return true;
    if (!slice_skip(&in, SLICE("T")) || !take_time(&in))
        return false;
    *type = in.len ? TOML_DATETIME : TOML_DATETIME_LOCAL;
    return in.len == 0 || slice_is(in, "Z") ||
           (take_sign(&in) && take_hour_minute(&in) && in.len == 0);
}

static bool read_moment(struct parser *p, struct slice word, struct toml_value *out) {
    char *text = arena_str(p->arena, word);
    for (char *c = text; *c; c++)
        *c = (char)(*c == ' ' ? 'T' : toupper((unsigned char)*c));
    out->text = slice_of(text);
    return classify_moment(out->text, &out->type) ||
           parser_fail(p, out->at,
                       "expected a real date or time, such as 2030-05-27, 07:32:00 or "
                       "2030-05-27T07:32:00Z; if this is text, put it in \"quotes\"");
}

static bool starts_with_digit(struct slice s, int base) {
    return s.len && hex_digit(s.ptr[0]) >= 0 && hex_digit(s.ptr[0]) < base;
}

/* digits = digit *( ["_"] digit ). Appends them without the underscores. */
static bool take_digits(struct slice *in, int base, struct buf *out) {
    do {
        struct slice digit;
        if (!starts_with_digit(*in, base) || !slice_take(in, 1, &digit))
            return false;
        buf_add(out, digit);
    } while (slice_skip(in, SLICE("_")) || starts_with_digit(*in, base));
    return true;
}

static void take_sign_into(struct slice *in, struct buf *out) {
    if (slice_starts(*in, SLICE("-")))
        buf_add_char(out, '-');
    take_sign(in);
}

/* Checks the grammar, and appends the number as strtoll or strtod reads it. A float has base 0. */
static bool spell_number(struct slice in, int *base, struct buf *out) {
    *base = slice_skip(&in, SLICE("0x"))   ? 16
            : slice_skip(&in, SLICE("0o")) ? 8
            : slice_skip(&in, SLICE("0b")) ? 2
                                           : 10;
    if (*base != 10)
        return take_digits(&in, *base, out) && in.len == 0;
    take_sign_into(&in, out);
    if (slice_is(in, "inf") || slice_is(in, "nan")) {
        *base = 0;
        buf_add(out, in);
        return true;
    }
    bool zero = slice_starts(in, SLICE("0"));
    size_t before = out->len;
    if (!take_digits(&in, 10, out) || (zero && out->len > before + 1))
        return false;
    if (slice_skip(&in, SLICE("."))) {
        *base = 0;
        buf_add_char(out, '.');
        if (!take_digits(&in, 10, out))
            return false;
    }
    if (slice_skip(&in, SLICE("e")) || slice_skip(&in, SLICE("E"))) {
        *base = 0;
        buf_add_char(out, 'e');
        take_sign_into(&in, out);
        if (!take_digits(&in, 10, out))
            return false;
    }
    return in.len == 0;
}

static bool read_number(struct parser *p, struct slice word, struct toml_value *out) {
    SCOPED(buf_free) struct buf plain = { 0 };
    int base;
    if (!spell_number(word, &base, &plain))
        return parser_fail(p, out->at,
                           "expected a value: a \"string\", a number, true, false, a date, an "
                           "[array] or a {table}; if this is text, put it in \"quotes\"");
    errno = 0;
    out->type = base ? TOML_INTEGER : TOML_FLOAT;
    if (base)
        out->integer = strtoll(buf_str(&plain), NULL, base);
    else
        out->real = strtod(buf_str(&plain), NULL);
    if (errno == ERANGE && (base || isinf(out->real)))
        return parser_fail(p, out->at, "this number does not fit in 64 bits; use a smaller one");
    return true;
}

bool toml_read_scalar(struct parser *p, struct toml_value *out) {
    uint32_t start = parser_offset(p);
    size_t len = has_form(p->rest, "0000-00-00 00") ? sizeof "0000-00-00" : 0;
    while (len < p->rest.len && !strchr(" \t\r\n,]}#", p->rest.ptr[len]))
        len++;
    struct slice word = { p->rest.ptr, len };
    slice_skip(&p->rest, word);
    out->at = parser_since(p, start);
    if (slice_is(word, "true") || slice_is(word, "false")) {
        out->type = TOML_BOOL;
        out->boolean = slice_is(word, "true");
        return true;
    }
    if (has_form(word, "0000-") || has_form(word, "00:"))
        return read_moment(p, word, out);
    return read_number(p, word, out);
}

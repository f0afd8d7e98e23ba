#include "dogwood/extension.h"

#include <arpa/inet.h>
#include <time.h>

enum { SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR };
enum { LESS = 1, EQUAL = 2, GREATER = 4 };

static bool narrow(__int128 exact, int64_t *out) {
    *out = (int64_t)exact;
    return *out == exact;
}

static struct slice take_digits(struct slice *in) {
    size_t n = 0;
    while (n < in->len && in->ptr[n] >= '0' && in->ptr[n] <= '9')
        n++;
    struct slice digits = { 0 };
    return n && slice_take(in, n, &digits) ? digits : SLICE("");
}

static bool parse_decimal(struct slice text, int64_t *out) {
    bool negative = slice_skip(&text, SLICE("-"));
    struct slice head;
    uint64_t whole, fraction;
    if (!slice_cut(&text, '.', &head) || text.len > 4 || !slice_to_u64(head, INT64_MAX, &whole) ||
        !slice_to_u64(text, 9999, &fraction))
        return false;
    for (size_t i = text.len; i < 4; i++)
        fraction *= 10;
    __int128 exact = (__int128)whole * 10000 + fraction;
    return narrow(negative ? -exact : exact, out);
}

struct dw_value dw_decimal_of(struct slice text) {
    struct dw_value v = { .kind = DW_DECIMAL };
    if (parse_decimal(text, &v.number))
        return v;
    return (struct dw_value){ .kind = DW_RAW_DECIMAL, .string = text };
}

static bool parse_duration(struct slice text, int64_t *out) {
    static const struct {
        const char *name;
        int64_t size;
    } units[] = { { "d", DAY }, { "h", HOUR }, { "m", MINUTE }, { "s", SECOND }, { "ms", 1 } };
    bool negative = slice_skip(&text, SLICE("-"));
    __int128 total = 0;
    size_t unit = 0;
    do {
        uint64_t n;
        struct slice name;
        if (!slice_to_u64(take_digits(&text), UINT64_MAX, &n) ||
            !slice_take(&text, slice_starts(text, SLICE("ms")) ? 2 : 1, &name))
            return false;
        while (unit < COUNT(units) && !slice_is(name, units[unit].name))
            unit++;
        if (unit == COUNT(units))
            return false;
        total += (__int128)n * units[unit++].size;
    } while (text.len);
    return narrow(negative ? -total : total, out);
}

/* Consumes `before`, then a number of exactly `width` digits. */
static bool take_field(struct slice *in, const char *before, size_t width, uint64_t max, int *out) {
    struct slice digits;
    uint64_t n;
    if (!slice_skip(in, slice_of(before)) || !slice_take(in, width, &digits) ||
        !slice_to_u64(digits, max, &n))
        return false;
    *out = (int)n;
    return true;
}

/* Parses what follows the date, as milliseconds after that day's start in UTC. */
static bool parse_time(struct slice text, int64_t *out) {
    int hour, minute, second, milli = 0;
    if (!take_field(&text, "T", 2, 23, &hour) || !take_field(&text, ":", 2, 59, &minute) ||
        !take_field(&text, ":", 2, 59, &second) ||
        (slice_starts(text, SLICE(".")) && !take_field(&text, ".", 3, 999, &milli)))
        return false;
    *out = hour * HOUR + minute * MINUTE + second * SECOND + milli;
    if (slice_is(text, "Z"))
        return true;
    bool behind = slice_starts(text, SLICE("-"));
    if (!take_field(&text, behind ? "-" : "+", 2, 23, &hour) ||
        !take_field(&text, "", 2, 59, &minute))
        return false;
    *out += (behind ? 1 : -1) * (hour * HOUR + minute * MINUTE);
    return text.len == 0;
}

static bool parse_datetime(struct slice text, int64_t *out) {
    int year, month, day;
    int64_t time_of_day = 0;
    if (!take_field(&text, "", 4, 9999, &year) || !take_field(&text, "-", 2, 12, &month) ||
        !take_field(&text, "-", 2, 31, &day) || (text.len && !parse_time(text, &time_of_day)))
        return false;
    struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    *out = (int64_t)timegm(&date) * SECOND + time_of_day;
    return date.tm_mon == month - 1; /* timegm moves a day that does not exist to another month. */
}

static bool parse_ip(struct slice text, struct dw_ip *out) {
    struct slice address = text;
    bool ranged = slice_cut(&text, '/', &address);
    char spelt[INET6_ADDRSTRLEN] = { 0 };
    *out = (struct dw_ip){ .v6 = slice_has(address, ':') };
    if (address.len == 0 || address.len >= sizeof spelt || slice_has(address, '\0') ||
        (out->v6 && slice_has(address, '.')))
        return false;
    memcpy(spelt, address.ptr, address.len);
    uint64_t prefix = out->v6 ? 128 : 32;
    if (ranged && (!slice_to_u64(text, prefix, &prefix) || (text.len > 1 && text.ptr[0] == '0')))
        return false;
    out->prefix = (uint8_t)prefix;
    return inet_pton(out->v6 ? AF_INET6 : AF_INET, spelt, out->bytes) == 1;
}

static bool within(const struct dw_ip *ip, const struct dw_ip *range) {
    for (unsigned bit = 0; bit < range->prefix; bit++)
        if ((ip->bytes[bit / 8] ^ range->bytes[bit / 8]) & (0x80 >> (bit % 8)))
            return false;
    return ip->v6 == range->v6 && ip->prefix >= range->prefix;
}

static bool construct(const struct dw_function *f, const struct dw_value *args,
                      struct dw_value *out) {
    switch (f->gives) {
    case DW_DECIMAL:
        return parse_decimal(args->string, &out->number);
    case DW_DATETIME:
        return parse_datetime(args->string, &out->number);
    case DW_DURATION:
        return parse_duration(args->string, &out->number);
    default:
        return parse_ip(args->string, &out->ip);
    }
}

static bool order(const struct dw_function *f, const struct dw_value *args, struct dw_value *out) {
    int64_t a = args[0].number, b = args[1].number;
    out->truth = f->detail & (a < b ? LESS : a == b ? EQUAL : GREATER);
    return true;
}

enum { IP_V4, IP_V6, IP_LOOPBACK, IP_MULTICAST, IP_IN_RANGE };

static bool test_ip(const struct dw_function *f, const struct dw_value *args,
                    struct dw_value *out) {
    static const struct dw_ip ranges[][2] = {
        [IP_V4] = { { .v6 = false }, { .v6 = false } },
        [IP_V6] = { { .v6 = true }, { .v6 = true } },
        [IP_LOOPBACK] = { { { 127 }, 8, false }, { { [15] = 1 }, 128, true } },
        [IP_MULTICAST] = { { { 224 }, 4, false }, { { 0xff }, 8, true } },
    };
    const struct dw_ip *ip = &args[0].ip;
    out->truth = within(ip, f->detail == IP_IN_RANGE ? &args[1].ip : &ranges[f->detail][ip->v6]);
    return true;
}

static bool shift(const struct dw_function *f, const struct dw_value *args, struct dw_value *out) {
    return narrow(args[0].number + (__int128)f->detail * args[1].number, &out->number);
}

static bool split_day(const struct dw_function *f, const struct dw_value *args,
                      struct dw_value *out) {
    __int128 time_of_day = (args->number % DAY + DAY) % DAY;
    return narrow(f->gives == DW_DURATION ? time_of_day : args->number - time_of_day, &out->number);
}

static bool in_units(const struct dw_function *f, const struct dw_value *args,
                     struct dw_value *out) {
    out->number = args->number / f->detail;
    return true;
}

static const struct dw_function functions[] = {
    { "decimal", { DW_STRING }, DW_DECIMAL, construct, 0, "12.5" },
    { "ip", { DW_STRING }, DW_IP, construct, 0, "192.0.2.0/24" },
    { "datetime", { DW_STRING }, DW_DATETIME, construct, 0, "2030-01-31T09:00:00Z" },
    { "duration", { DW_STRING }, DW_DURATION, construct, 0, "1h30m" },
    { "lessThan", { DW_DECIMAL, DW_DECIMAL }, DW_BOOL, order, LESS, NULL },
    { "lessThanOrEqual", { DW_DECIMAL, DW_DECIMAL }, DW_BOOL, order, LESS | EQUAL, NULL },
    { "greaterThan", { DW_DECIMAL, DW_DECIMAL }, DW_BOOL, order, GREATER, NULL },
    { "greaterThanOrEqual", { DW_DECIMAL, DW_DECIMAL }, DW_BOOL, order, GREATER | EQUAL, NULL },
    { "isIpv4", { DW_IP }, DW_BOOL, test_ip, IP_V4, NULL },
    { "isIpv6", { DW_IP }, DW_BOOL, test_ip, IP_V6, NULL },
    { "isLoopback", { DW_IP }, DW_BOOL, test_ip, IP_LOOPBACK, NULL },
    { "isMulticast", { DW_IP }, DW_BOOL, test_ip, IP_MULTICAST, NULL },
    { "isInRange", { DW_IP, DW_IP }, DW_BOOL, test_ip, IP_IN_RANGE, NULL },
    { "offset", { DW_DATETIME, DW_DURATION }, DW_DATETIME, shift, 1, NULL },
    { "durationSince", { DW_DATETIME, DW_DATETIME }, DW_DURATION, shift, -1, NULL },
    { "toDate", { DW_DATETIME }, DW_DATETIME, split_day, 0, NULL },
    { "toTime", { DW_DATETIME }, DW_DURATION, split_day, 0, NULL },
    { "toMilliseconds", { DW_DURATION }, DW_LONG, in_units, 1, NULL },
    { "toSeconds", { DW_DURATION }, DW_LONG, in_units, SECOND, NULL },
    { "toMinutes", { DW_DURATION }, DW_LONG, in_units, MINUTE, NULL },
    { "toHours", { DW_DURATION }, DW_LONG, in_units, HOUR, NULL },
    { "toDays", { DW_DURATION }, DW_LONG, in_units, DAY, NULL },
};

const struct dw_function *dw_function_find(struct slice name, bool method) {
    for (size_t i = 0; i < COUNT(functions); i++)
        if (method == !functions[i].example && slice_is(name, functions[i].name))
            return &functions[i];
    return NULL;
}

void dw_function_offer(struct suggestion *s, bool method) {
    for (size_t i = 0; i < COUNT(functions); i++)
        if (method == !functions[i].example)
            suggestion_offer(s, slice_of(functions[i].name));
}

#include "policy/export/relayed.h"

#include "base/text.h"

/* An escape may not spell what could have been written plainly, so a name has one spelling. */
static bool take_escape(struct slice *in) {
    struct slice digits;
    if (slice_skip(in, SLICE("\"")) || slice_skip(in, SLICE("\\")))
        return true;
    if (!slice_skip(in, SLICE("u")) || !slice_take(in, 4, &digits))
        return false;
    uint32_t point = 0;
    for (size_t i = 0; i < digits.len; i++) {
        if (hex_digit(digits.ptr[i]) < 0)
            return false;
        point = point << 4 | (uint32_t)hex_digit(digits.ptr[i]);
    }
    return text_steers_display(point);
}

/* From after the opening quote. */
static bool take_string(struct slice *in, struct slice *text) {
    const char *start = in->ptr;
    for (uint32_t c; utf8_next(in, &c);) {
        if (c == '"') {
            *text = (struct slice){ start, (size_t)(in->ptr - start) - 1 };
            return true;
        }
        if (c == '\\' ? !take_escape(in) : text_steers_display(c))
            break;
    }
    return false;
}

static bool is_naming(struct slice member) {
    return slice_is(member, "key") || slice_is(member, "name") || slice_is(member, "eventName");
}

static bool is_harmless(struct slice in) {
    size_t depth = 0, resources = 0;
    struct slice last = { 0 }, text, c;
    do {
        if (!slice_take(&in, 1, &c))
            return false;
        if (c.ptr[0] == '"') {
            if (!take_string(&in, &text) || (is_naming(last) && otlp_is_reserved(text)))
                return false;
            last = slice_starts(in, SLICE(":")) ? text : SLICE("");
            /* A second would take the place of the one with the stamps. */
            resources += slice_is(last, "resource");
        } else if (c.ptr[0] == '{' || c.ptr[0] == '[') {
            depth++;
        } else if (c.ptr[0] == '}' || c.ptr[0] == ']') {
            depth--;
        } else if (!slice_has(SLICE(":,0123456789+-.truefals"), c.ptr[0])) {
            return false;
        }
    } while (depth > 0);
    return in.len == 0 && resources == 1;
}

bool relayed_add_line(struct buf *out, enum otlp_signal signal, struct slice resource,
                      struct slice stamps) {
    struct slice rest = resource;
    if (resource.len > OTLP_RESOURCE_MAX || !slice_skip(&rest, SLICE(OTLP_RESOURCE_OPENING)) ||
        !is_harmless(resource))
        return false;
    otlp_open_line(out, signal);
    buf_add(out, SLICE(OTLP_RESOURCE_OPENING));
    buf_add(out, stamps);
    if (!slice_starts(rest, SLICE("]")))
        buf_add_char(out, ',');
    buf_add(out, rest);
    otlp_close_line(out);
    return true;
}

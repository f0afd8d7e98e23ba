#include "journal/otlp.h"

const struct otlp_names otlp_names[OTLP_SIGNALS] = {
    [OTLP_LOGS] = { "/v1/logs", "resourceLogs" },
    [OTLP_TRACES] = { "/v1/traces", "resourceSpans" },
    [OTLP_METRICS] = { "/v1/metrics", "resourceMetrics" },
};

void otlp_open_line(struct buf *out, enum otlp_signal signal) {
    buf_add(out, SLICE("{\""));
    buf_add_str(out, otlp_names[signal].member);
    buf_add(out, SLICE("\":["));
}

void otlp_close_line(struct buf *out) {
    buf_add(out, SLICE("]}\n"));
}

void otlp_merge(struct buf *out, enum otlp_signal signal, struct slice lines) {
    SCOPED(buf_free) struct buf opening = { 0 };
    otlp_open_line(&opening, signal);
    buf_add(out, buf_slice(&opening));
    size_t empty = out->len;
    for (struct slice line; slice_cut(&lines, '\n', &line);) {
        if (!slice_skip(&line, buf_slice(&opening)) || !slice_ends(line, SLICE("}]}")) ||
            slice_has(line, '\0'))
            continue;
        if (out->len > empty)
            buf_add_char(out, ',');
        buf_add(out, (struct slice){ line.ptr, line.len - 2 });
    }
    otlp_close_line(out);
}

static bool is_alphanumeric(char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool take_word(struct slice *in, const char *word) {
    struct slice taken;
    while (in->len && !is_alphanumeric(in->ptr[0]))
        *in = (struct slice){ in->ptr + 1, in->len - 1 };
    return slice_take(in, strlen(word), &taken) && slice_is_nocase(taken, word);
}

bool otlp_is_reserved(struct slice name) {
    return take_word(&name, "strands") && take_word(&name, "box") &&
           (name.len == 0 || !is_alphanumeric(name.ptr[0]));
}

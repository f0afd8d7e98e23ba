/* [limits], for the box as a whole: what is promised at the start, and when it has been passed. */
#include "cli/run/box.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>

struct unit {
    uint64_t size; /* Largest first, down to 1. */
    const char *suffix;
};

static const struct unit sizes[] = {
    { UINT64_C(1) << 40, "T" }, { 1 << 30, "G" }, { 1 << 20, "M" }, { 1 << 10, "K" }, { 1, "" },
};
static const struct unit times[] = { { 86400, "d" }, { 3600, "h" }, { 60, "m" }, { 1, "s" } };

struct spelling {
    char text[24];
};

/* As box.toml would have it. */
static struct spelling spell(uint64_t n, const struct unit *unit) {
    while (n % unit->size)
        unit++;
    struct spelling s;
    snprintf(s.text, sizeof s.text, "%" PRIu64 "%s", n / unit->size, unit->suffix);
    return s;
}

static void disclose_processes(const struct box *b, bool quiet) {
    const struct config *c = b->config;
    uint64_t n = c->limits.processes;
    if (getuid() == 0 || !sandbox_has_namespaces(&b->sandbox))
        say("warning: [limits] processes = %" PRIu64
            " is sampled, because the kernel %s: the box is killed once it is seen to have more",
            n,
            getuid() == 0 ? "does not hold root to it"
                          : "cannot count a box that has no namespaces");
    else if (c->tool_count)
        say("warning: [limits] processes = %" PRIu64 " is exact for each sandbox, but the total "
            "with tools is sampled: the box is killed once it is seen to have more",
            n);
    else if (!quiet)
        say("[limits] processes = %" PRIu64 ", threads included: starting another fails", n);
}

void box_disclose_limits(const struct box *b) {
    bool quiet = b->quiet;
    const struct limits_config *limits = &b->config->limits;
    if (limits->memory_bytes)
        say("warning: [limits] memory = \"%s\" is sampled, up to ten times a second: the box is "
            "killed once it is seen to use more, and can overshoot until then",
            spell(limits->memory_bytes, sizes).text);
    if (limits->processes)
        disclose_processes(b, quiet);
    if (limits->seconds && !quiet)
        say("[limits] time = \"%s\": the box is then ended", spell(limits->seconds, times).text);
}

void box_set_limits(struct box *b) {
    const struct limits_config *limits = &b->config->limits;
    b->options.limits.scratch_bytes = limits->memory_bytes;
    b->options.limits.tasks = limits->processes;
    if (limits->seconds)
        b->options.limits.deadline_ms = monotonic_ms() + (int64_t)limits->seconds * 1000;
    if (limits->memory_bytes || limits->processes)
        b->options.meter = meter_new();
}

bool box_within_time(const struct box *b, struct err *e) {
    int64_t deadline = b->options.limits.deadline_ms;
    return !deadline || monotonic_ms() < deadline ||
           err_set(e, "the box was ended, because it reached [limits] time = \"%s\"",
                   spell(b->config->limits.seconds, times).text);
}

static bool measure_once(const struct box *b, struct err *e) {
    const struct limits_config *limits = &b->config->limits;
    uint64_t allowed_bytes = limits->memory_bytes ? limits->memory_bytes : UINT64_MAX;
    struct usage used;
    if (!meter_read(b->options.meter, allowed_bytes, &used, e))
        return err_wrap(e, "the box was killed, because [limits] cannot be checked");
    if (used.bytes > allowed_bytes)
        return err_set(
            e, "the box was killed, because it used %" PRIu64 "M, past [limits] memory = \"%s\"",
            (used.bytes + (1 << 20) - 1) >> 20, spell(allowed_bytes, sizes).text);
    if (limits->processes && used.tasks > limits->processes)
        return err_set(e,
                       "the box was killed, because it had %" PRIu64 " processes and threads, "
                       "past [limits] processes = %" PRIu64,
                       used.tasks, limits->processes);
    return true;
}

bool box_within_usage(const struct box *b, struct err *e) {
    /* A measurement is no snapshot: it may count both a process and the one that replaced it. */
    enum { CONFIRMATIONS = 2 };
    for (int i = 0; i < CONFIRMATIONS; i++)
        if (measure_once(b, e))
            return true;
    return false;
}

/* Times the engine for bench/decisions.py, in nanoseconds for each decision, one round a line.
 *
 *   engine-bench POLICY KEYS EVENTS...
 *
 * For each EVENTS, an engine gets that many responses spread over one hour, drawn from KEYS
 * paths (0: four times as many paths as events, so that most are new). Then, for each line of
 * standard input, each runs a round in turn. A step of a round is what an open() costs the engine:
 * a request is recorded and decided, and its response is recorded, while the oldest event leaves
 * the window. */
#include "dogwood/engine.h"
#include "base/err.h"
#include "base/io.h"
#include "policy/fields.h"
#include "policy/schema.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

enum { STEPS = 20000, ENGINES_MAX = 2, PATH_DIGITS = 9, POLICY_MAX = 1 << 20 };

#define SECOND INT64_C(1000000000)

struct subject {
    struct dw_engine *engine;
    uint64_t events, keys, step;
};

/* Returns whether a request was allowed. */
static bool offer(struct subject *s, struct slice kind, uint64_t key) {
    char path[] = "~/project/src/000000000.c";
    for (size_t i = 0; i < PATH_DIGITS; i++, key /= 10)
        path[sizeof path - sizeof ".c" - 1 - i] = (char)('0' + key % 10);
    const struct dw_field input[] = {
        { SLICE("path"), value_string((struct slice){ path, sizeof path - 1 }) },
        { SLICE("operation"),
          value_entity((struct dw_uid){ SLICE("Box::FsReadOperation"), SLICE("read_content") }) },
        { SLICE("size"), value_long((int64_t)(s->step % 100)) },
    };
    const struct dw_field logged[] = { { SLICE("input"), value_record(input, COUNT(input)) } };
    struct dw_event event = {
        .time = (int64_t)s->step * (3600 * SECOND / (int64_t)s->events),
        .action = BOX_ACTION(SLICE("fs:read")),
        .kind = kind,
        .logged = value_record(logged, COUNT(logged)),
        .context = value_record(logged, COUNT(logged)),
        .principal = value_entity(BOX_PRINCIPAL),
        .resource = value_entity(BOX_RESOURCE),
    };
    dw_engine_observe(s->engine, &event);
    return !slice_is(kind, "request") || dw_engine_decide(s->engine, &event).allow;
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Scattered, so that neither the processor nor the engine can guess the next. */
static uint64_t key_of(const struct subject *s) {
    uint64_t z = s->step * 0x9e3779b97f4a7c15;
    return ((z ^ z >> 32) * 0xbf58476d1ce4e5b9 >> 32) % (s->keys ? s->keys : 4 * s->events);
}

static double run_round(struct subject *s) {
    int64_t start = now_ns();
    for (unsigned i = 0; i < STEPS; i++, s->step++) {
        if (!offer(s, SLICE("request"), key_of(s)))
            die("the benchmark's policy must allow, so that every rule is evaluated");
        offer(s, SLICE("response"), key_of(s));
    }
    return (double)(now_ns() - start) / STEPS;
}

static uint64_t number(const char *text) {
    uint64_t n;
    if (!slice_to_u64(slice_of(text), 100000000, &n))
        die("`%s` is not a count", text);
    return n;
}

int main(int argc, char **argv) {
    struct buf text = { 0 }, complaints = { 0 };
    struct diags d = { 0 };
    if (argc < 4 || argc > 3 + ENGINES_MAX || !read_file(AT_FDCWD, argv[1], POLICY_MAX, &text))
        die("usage: engine-bench POLICY KEYS EVENTS [EVENTS]");
    struct source policy = { argv[1], buf_slice(&text) };
    struct buf actions = { 0 };
    schema_add_box(&actions, NULL);
    struct source schema = { "actions.cedarschema", buf_slice(&actions) };
    struct dw_policy *p =
        dw_policy_load(&(struct dw_sources){ &policy, &schema, &box_event_schema, NULL }, &d);
    diags_render(&d, "", &complaints);
    if (!p)
        die("%s", buf_str(&complaints));

    struct subject subjects[ENGINES_MAX];
    size_t count = (size_t)argc - 3;
    for (size_t i = 0; i < count; i++) {
        struct subject *s = &subjects[i];
        *s = (struct subject){ dw_engine_new(p, SECOND), number(argv[3 + i]), number(argv[2]), 0 };
        for (; s->step < 2 * s->events; s->step++)
            offer(s, SLICE("response"), key_of(s));
    }
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout))
        for (size_t i = 0; i < count; i++)
            printf("%.1f%c", run_round(&subjects[i]), i + 1 < count ? ' ' : '\n');
    return 0;
}

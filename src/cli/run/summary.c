#include "cli/run/summary.h"

#include "base/text.h"
#include "cli/run/git/watch.h"
#include "policy/telemetry.h"

#include <inttypes.h>

enum { RULES_MAX = 64, RULES_SHOWN = 8, RULE_BYTES = 64, SUBJECT_BYTES = 120 };

struct tally {
    const char *rule, *example; /* Both inert. */
    uint64_t count;
    size_t arrival;
};

struct summary {
    const struct config *config;
    struct policy *policy;
    struct git_watch *git;
    struct arena arena;
    struct tally tallies[RULES_MAX];
    size_t tally_count;
    uint64_t refused;
    bool by_default;
};

static void count_refusal(struct summary *s, const struct decided *d) {
    SCOPED(buf_free) struct buf text = { 0 };
    bool by_default = d->verdict->cause == CAUSE_NO_MATCH;
    s->refused++;
    s->by_default |= by_default;
    text_add_inert(&text, by_default ? SLICE("default-deny") : d->verdict->rules[0], RULE_BYTES);
    size_t at = 0;
    while (at < s->tally_count && strcmp(s->tallies[at].rule, buf_str(&text)) != 0)
        at++;
    if (at == RULES_MAX)
        return;
    struct tally *t = &s->tallies[at];
    if (t->count++)
        return;
    t->arrival = s->tally_count++;
    t->rule = arena_str(&s->arena, buf_slice(&text));
    buf_truncate(&text, 0);
    text_add_inert(&text, d->subject, SUBJECT_BYTES);
    t->example = arena_format(&s->arena, "%.*s %s", SLICE_ARG(d->event->action), buf_str(&text));
}

static void on_decision(void *summary, const struct decided *d) {
    struct summary *s = summary;
    if (d->verdict->cause != CAUSE_PERMITTED)
        count_refusal(s, d);
    else if (slice_eq(d->event->action, event_action_id(ACTION_FS_WRITE)))
        git_watch_note_change(s->git, d->subject);
}

struct summary *summary_begin(const struct config *c, struct policy *p) {
    struct summary *s = xcalloc(1, sizeof *s);
    s->config = c;
    s->policy = p;
    s->git = git_watch_begin(c);
    policy_witness_decisions(p, on_decision, s);
    return s;
}

static int by_count(const void *left, const void *right) {
    const struct tally *a = left, *b = right;
    if (a->count != b->count)
        return a->count < b->count ? 1 : -1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

/* What another command needs in order to find this box. */
static void add_config_option(struct buf *out, const struct config *c) {
    const char *name = c->file.source.name;
    if (strcmp(name, CONFIG_DEFAULT) == 0)
        return;
    const char *quote = strpbrk(name, " \t\"$&()*;<>?[\\]`{|}") ? "'" : "";
    buf_printf(out, " --config %s", quote);
    text_add_inert(out, slice_of(name), 1024);
    buf_add_str(out, quote);
}

static void tell_refusals(struct summary *s) {
    SCOPED(buf_free) struct buf option = { 0 };
    uint64_t rest = s->refused;
    add_config_option(&option, s->config);
    qsort(s->tallies, s->tally_count, sizeof *s->tallies, by_count);
    say("%" PRIu64 " operation%s refused; `box log --denied%s` says why", s->refused,
        s->refused == 1 ? " was" : "s were", buf_str(&option));
    for (size_t i = 0; i < s->tally_count && i < RULES_SHOWN; i++) {
        const struct tally *t = &s->tallies[i];
        say("%5" PRIu64 " by %s%s %s", t->count, t->rule, t->count == 1 ? ":" : ", first",
            t->example);
        rest -= t->count;
    }
    if (rest)
        say("%5" PRIu64 " by other rules", rest);
    if (s->by_default)
        say("`box policy suggest%s` prints rules for what was refused by default",
            buf_str(&option));
}

void summary_end(struct summary *s, bool quiet) {
    policy_witness_decisions(s->policy, NULL, NULL);
    if (s->refused && !quiet)
        tell_refusals(s);
    git_watch_end(s->git);
    arena_free(&s->arena);
    free(s);
}

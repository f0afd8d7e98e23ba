/* lint_ask.c: `@ask`, and the annotations that were probably meant to be it. */
#include "base/text.h"
#include "policy/lint.h"

#include <ctype.h>

enum { ASK_DEFAULT_SECONDS = 5 * 60, ASK_MAX_SECONDS = 24 * 60 * 60 };

/* `task` and `mask` are words of their own. */
static bool resembles_ask(struct slice name) {
    char lower[sizeof "ask"];
    if (name.len > sizeof lower || slice_ends(name, SLICE("ask")))
        return false;
    for (size_t i = 0; i < name.len; i++)
        lower[i] = (char)tolower((unsigned char)name.ptr[i]);
    struct suggestion near = { .typed = { lower, name.len } };
    suggestion_offer(&near, SLICE("ask"));
    return near.best.len && near.distance <= 1;
}

static bool read_wait(const struct dw_annotation *ask, int64_t *seconds, struct diags *d) {
    bool is_bare = ask->span.source->text.ptr[ask->span.start + ask->span.len - 1] != ')';
    int64_t wait = ASK_DEFAULT_SECONDS;
    if (!is_bare && !dw_seconds_of(ask->value, &wait))
        return diag_error(d, ask->span,
                          "policy misuses @ask: the wait is a whole number of `s`, `m`, `h` or "
                          "`d`, as in `@ask(\"30s\")`");
    if (wait == 0 || wait > ASK_MAX_SECONDS)
        return diag_error(d, ask->span, "policy misuses @ask: the wait is from 1s to 24h");
    *seconds = wait;
    return true;
}

bool lint_ask(const struct dw_rule *rule, int64_t *seconds, struct diags *d) {
    const struct dw_annotation *ask = NULL;
    *seconds = 0;
    for (size_t i = 0; i < rule->annotation_count; i++) {
        const struct dw_annotation *a = &rule->annotations[i];
        if (slice_is(a->name, "ask"))
            ask = a;
        else if (resembles_ask(a->name))
            diag_warn(d, a->span, "`@%.*s` is ignored; did you mean `@ask`?", SLICE_ARG(a->name));
    }
    if (ask && rule->obliges)
        return diag_error(d, ask->span,
                          "policy misuses @ask: an obligation holds no operation; put `@ask` on a "
                          "`forbid` that looks for its miss");
    if (ask && !rule->forbids)
        return diag_error(d, ask->span,
                          "policy misuses @ask: only a `forbid` can ask; permit the operation, and "
                          "put `@ask` on a `forbid` that covers it");
    return !ask || read_wait(ask, seconds, d);
}

/* fixture.h: a small shop to write policies about, and ways to load and run them. */
#pragma once

#include "dogwood/engine.h"
#include "unit.h"

#define LOGIN "Shop::Action::\"Login\""
#define PAY "Shop::Action::\"Pay\""
#define LOGGED_IN LOGIN "::response{}"
#define PAYS PAY "::request{}"
#define PAYS_AMOUNT(term) PAY "::request{ input.amount: " term " }"
#define PAID PAY "::response{}"
#define KEYED(kind) PAY "::" kind "{ input.note: context.input.note }"

#define WHEN(expression) "permit (action == " PAY ") when { " expression " };"
#define TEMPORAL(formula) "permit (action == " PAY ") when temporal { " formula " };"

#define LONG(n) ((struct dw_value){ .kind = DW_LONG, .number = (n) })
#define STRING(s) ((struct dw_value){ .kind = DW_STRING, .string = slice_of(s) })
#define UID(type, id) ((struct dw_uid){ slice_of(type), slice_of(id) })
#define ENTITY(type, id) ((struct dw_value){ .kind = DW_ENTITY, .entity = UID(type, id) })
#define FIELD(name, value) \
    { SLICE(name), value }
#define RECORD(...) \
    ((struct dw_value){ .kind = DW_RECORD, \
                        .record = { (struct dw_field[]){ __VA_ARGS__ }, \
                                    COUNT(((struct dw_field[]){ __VA_ARGS__ })) } })

/* A null schema stands for the shop's, and the others for their defaults. */
struct texts {
    const char *policy, *schema, *events, *macros;
    bool unordered; /* Times may run backwards. */
};

struct loaded {
    struct source sources[4];
    struct diags diags;
    struct dw_policy *policy;         /* Null if it did not load. */
    struct dw_engine *engine;         /* Counts in seconds. */
    const struct dw_entity *entities; /* These come with each event. */
    size_t entity_count;
    struct arena arena; /* Holds the event played last. */
};

void load(struct loaded *out, struct texts texts); /* Does not validate. */
void must_load(struct loaded *out, struct texts texts);
void unload(struct loaded *l); /* Fits SCOPED. */

/* Both load and validate. A refusal must be exactly one message, which contains `part`. */
void assert_accepted(struct texts texts);
void assert_refused(struct texts texts, const char *part);

/* A policy with one mistake, what the message says, and the policy with the mistake mended. */
struct mistake {
    const char *wrong, *message, *right;
};

void assert_mistakes(const struct mistake *cases, size_t count);

/* Null members stand for ann, Pay and request. */
struct step {
    int64_t time;
    const char *user, *action, *kind;
    int64_t amount;
    const char *note; /* Absent if null. */
};

/* The event lives in `a`, and has no entities. */
struct dw_event event_of(struct arena *a, struct step step);

/* Observes the event, and decides it if it is a request. */
struct dw_decision play(struct loaded *l, struct step step);

/* `verdicts` has a letter for each request: y if it is allowed, otherwise n. */
void assert_verdicts(struct texts texts, const struct step *steps, size_t count,
                     const char *verdicts);

/* Returns `before`, `count` times `open`, `middle`, `count` times `close`, then `after`. */
char *repeated(const char *before, const char *open, const char *middle, const char *close,
               const char *after, size_t count);

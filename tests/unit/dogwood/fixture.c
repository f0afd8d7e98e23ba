#include "fixture.h"

static const char shop[] =
    "namespace Shop {\n"
    "  entity Team in [Team];\n"
    "  entity User in [Team] { level: Long, nick?: String, boss?: User } tags String;\n"
    "  entity Robot { level: String };\n"
    "  entity Till;\n"
    "  entity Method enum [\"cash\", \"card\"];\n"
    "  type Payment = { amount: Long, note?: String, method: Method, labels: Set<String>,\n"
    "                   rate: decimal, card?: { issuer?: String } };\n"
    "  action Spend;\n"
    "  action Login appliesTo { principal: [User, Robot], resource: Till,\n"
    "    context: { input: { password: String }, output?: { ok: Bool } } };\n"
    "  action Pay, Refund in [Spend] appliesTo { principal: User, resource: Till,\n"
    "    context: { input: Payment, output?: { status: Long } } };\n"
    "}\n";

void load(struct loaded *out, struct texts texts) {
    const char *names[] = { "policy.dw", "shop.cedarschema", "events.dwschema", "macros.dw" };
    const char *given[] = { texts.policy, texts.schema ? texts.schema : shop, texts.events,
                            texts.macros };
    const struct source *sources[COUNT(given)] = { 0 };
    *out = (struct loaded){ 0 };
    for (size_t i = 0; i < COUNT(given); i++)
        if (given[i]) {
            out->sources[i] = (struct source){ names[i], slice_of(given[i]) };
            sources[i] = &out->sources[i];
        }
    out->policy = dw_policy_load(
        &(struct dw_sources){ sources[0], sources[1], sources[2], sources[3] }, &out->diags);
    if (out->policy)
        out->engine = (texts.unordered ? dw_engine_new_unordered : dw_engine_new)(out->policy, 1);
}

static void fail_showing(const struct loaded *l, const char *wanted) {
    SCOPED(buf_free) struct buf text = { 0 };
    diags_render(&l->diags, "", &text);
    fail_msg("%.300s\nwanted: %s\ngot:\n%s", l->sources[0].text.ptr, wanted, buf_str(&text));
}

void must_load(struct loaded *out, struct texts texts) {
    load(out, texts);
    if (!out->policy)
        fail_showing(out, "it to load");
}

void unload(struct loaded *l) {
    dw_engine_free(l->engine);
    dw_policy_free(l->policy);
    diags_free(&l->diags);
    arena_free(&l->arena);
}

void assert_accepted(struct texts texts) {
    SCOPED(unload) struct loaded l = { 0 };
    must_load(&l, texts);
    if (!dw_policy_validate(l.policy, &l.diags) || l.diags.errors)
        fail_showing(&l, "no error");
}

void assert_refused(struct texts texts, const char *part) {
    SCOPED(unload) struct loaded l = { 0 };
    load(&l, texts);
    if ((l.policy && dw_policy_validate(l.policy, &l.diags)) || l.diags.count != 1 ||
        !strstr(l.diags.items[0].message, part))
        fail_showing(&l, part);
}

void assert_mistakes(const struct mistake *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        assert_refused((struct texts){ .policy = cases[i].wrong }, cases[i].message);
        assert_accepted((struct texts){ .policy = cases[i].right });
    }
}

static struct dw_value kept(struct arena *a, struct dw_value v) {
    struct dw_field *fields = arena_alloc(a, v.record.count, sizeof *fields);
    v.record.fields = memcpy(fields, v.record.fields, v.record.count * sizeof *fields);
    return v;
}

struct dw_event event_of(struct arena *a, struct step step) {
    struct dw_value input = kept(a, RECORD(FIELD("amount", LONG(step.amount)),
                                           FIELD("note", STRING(step.note ? step.note : ""))));
    input.record.count -= !step.note;
    struct dw_value user = ENTITY("Shop::User", step.user ? step.user : "ann");
    return (struct dw_event){
        .time = step.time,
        .action = UID("Shop::Action", step.action ? step.action : "Pay"),
        .kind = slice_of(step.kind ? step.kind : "request"),
        .logged = kept(a, RECORD(FIELD("input", input), FIELD("callerPrincipal", user))),
        .context = kept(a, RECORD(FIELD("input", input))),
        .principal = user,
        .resource = ENTITY("Shop::Till", "front"),
    };
}

struct dw_decision play(struct loaded *l, struct step step) {
    arena_reset(&l->arena);
    struct dw_event event = event_of(&l->arena, step);
    event.entities = l->entities;
    event.entity_count = l->entity_count;
    dw_engine_observe(l->engine, &event);
    if (!dw_policy_decides(l->policy, event.kind))
        return (struct dw_decision){ 0 };
    return dw_engine_decide(l->engine, &event);
}

void assert_verdicts(struct texts texts, const struct step *steps, size_t count,
                     const char *verdicts) {
    SCOPED(unload) struct loaded l = { 0 };
    SCOPED(buf_free) struct buf got = { 0 };
    must_load(&l, texts);
    for (size_t i = 0; i < count; i++) {
        struct dw_decision d = play(&l, steps[i]);
        assert_int_equal(d.error_count, 0);
        if (!steps[i].kind)
            buf_add_char(&got, d.allow ? 'y' : 'n');
    }
    if (strcmp(buf_str(&got), verdicts) != 0)
        fail_msg("%s\nwanted %s, got %s", texts.policy, verdicts, buf_str(&got));
}

char *repeated(const char *before, const char *open, const char *middle, const char *close,
               const char *after, size_t count) {
    struct buf text = { 0 };
    buf_add_str(&text, before);
    for (size_t i = 0; i < count; i++)
        buf_add_str(&text, open);
    buf_add_str(&text, middle);
    for (size_t i = 0; i < count; i++)
        buf_add_str(&text, close);
    buf_add_str(&text, after);
    return text.ptr;
}

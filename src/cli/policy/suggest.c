/* box policy suggest */
#include "cli/commands.h"

#include "base/json.h"
#include "cli/flags.h"
#include "cli/log/view.h"
#include "cli/policy/findings.h"
#include "policy/review/advice.h"

#include <inttypes.h>

struct output {
    struct buf text, objects; /* The same statements, in both forms. */
    size_t rules;
};

/* The blank line also ends a last line of the policy that has no end. */
static void add_part(struct output *o, const char *kind, const char *id, struct slice text) {
    buf_add_char(&o->text, '\n');
    buf_add(&o->text, text);
    buf_printf(&o->objects, "{\"kind\":\"%s\",", kind);
    if (id)
        buf_printf(&o->objects, "\"id\":\"%s\",", id);
    buf_add_str(&o->objects, "\"text\":");
    json_add_string(&o->objects, text);
    buf_add_str(&o->objects, "}\n");
}

static void add_statement(void *output, const char *id, struct slice text) {
    struct output *o = output;
    add_part(o, id ? "rule" : "macro", id, text);
    o->rules += id != NULL;
}

static void add_omissions(struct output *o, const struct advice *a) {
    for (enum omission why = 0; why < OMISSIONS; why++) {
        if (!a->omitted[why].count)
            continue;
        SCOPED(buf_free) struct buf text = { 0 };
        buf_printf(&text, "// Left out, because %s:\n//   %s", omission_reason(why),
                   a->omitted[why].first);
        if (a->omitted[why].count > 1)
            buf_printf(&text, ", and %" PRIu64 " more refusal(s)", a->omitted[why].count - 1);
        buf_add_char(&text, '\n');
        add_part(o, "left_out", NULL, buf_slice(&text));
    }
}

/* The output may go straight into the policy, so it must not be able to break that. */
static bool loads_when_appended(const struct config *c, const struct rules *rules,
                                struct slice text) {
    SCOPED(buf_free) struct buf both = { 0 };
    SCOPED(diags_free) struct diags d = { 0 };
    buf_add(&both, rules->source->text);
    buf_add(&both, text);
    const struct source source = { rules->source->name, buf_slice(&both) };
    SCOPED(rules_free) struct rules longer = { 0 };
    if (rules_load(&longer, &source, c->operator_home, &c->gateway, &d))
        return true;
    say("error: the policy would not load with the suggested rules after it, so none is printed");
    diags_print(&d);
    return false;
}

static int suggest(const struct config *c, const struct rules *rules, bool json) {
    SCOPED(retrial_close) struct retrial retrial = retrial_open(c, rules);
    SCOPED(advice_free) struct advice advice = { 0 };
    SCOPED(view_close) struct view view = view_open(json);
    struct err e;
    enum journal_step step = advice_take(&advice, &retrial, &e);
    if (step != JOURNAL_END)
        return view_finish(&view, step, &e);

    struct output o = { 0 };
    draft_write(&advice.draft, rules, add_statement, &o);
    add_omissions(&o, &advice);
    bool loads = loads_when_appended(c, rules, buf_slice(&o.text));
    if (loads)
        buf_pour(&view.text, json ? &o.objects : &o.text);
    buf_free(&o.text);
    buf_free(&o.objects);
    int status = view_finish(&view, step, &e);
    if (!past_exists(&retrial.past))
        say("this box has not run yet, so there is nothing to suggest");
    else if (!o.rules)
        say("there is no rule to suggest");
    else if (!c->policy)
        say("%s names no policy; put these rules in a file, and set `policy` to its name",
            c->file.source.name);
    return loads ? status : EXIT_BOX_FAILED;
}

int command_policy_suggest(int argc, char **argv) {
    const char *path = NULL;
    bool json = false;
    const struct flag flags[] = { { "--config", .value = &path }, { "--json", .given = &json } };
    int status;
    if (!flags_parse(flags, COUNT(flags), argc, argv, &status))
        return status;
    SCOPED(diags_free) struct diags d = { 0 };
    struct config *c = config_inspect(path ? path : CONFIG_DEFAULT, &d);
    if (!c) {
        diags_print(&d);
        return EXIT_BOX_FAILED;
    }
    struct rules rules = { 0 };
    status =
        rules_load(&rules, c->policy ? &c->policy->source : NULL, c->operator_home, &c->gateway, &d)
            ? suggest(c, &rules, json)
            : findings_print_fatal(&d, false);
    rules_free(&rules);
    config_free(c);
    return status;
}

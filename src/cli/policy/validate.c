/* box policy validate */
#include "cli/commands.h"

#include "base/err.h"
#include "cli/policy/findings.h"
#include "cli/policy/options.h"
#include "policy/rules.h"

/* Resolved, as `box run` sees it. A home that is not on this machine is taken as written. */
static char *operator_home(void) {
    const char *given = getenv("HOME");
    char *home = given && given[0] == '/' ? realpath(given, NULL) ?: xstrdup(given) : xstrdup("");
    for (size_t n = strlen(home); n && home[n - 1] == '/';)
        home[--n] = '\0';
    return home;
}

/* These return whether the policy got as far as being validated. */
static bool check_for_box(const struct policy_options *o, struct diags *d) {
    SCOPED(drop_str) char *home = operator_home();
    SCOPED(rules_free) struct rules rules = { 0 };
    if (!*home)
        say("$HOME names no home directory, so paths are not checked for their `~` spelling");
    return rules_load(&rules, &o->sources[INPUT_POLICY], *home ? home : NULL, NULL, d) ||
           rules.policy;
}

static bool check_for_config(const struct policy_options *o, const struct config *c,
                             struct diags *d) {
    SCOPED(rules_free) struct rules rules = { 0 };
    const struct source *source = o->paths[INPUT_POLICY] ? &o->sources[INPUT_POLICY]
                                  : c->policy            ? &c->policy->source
                                                         : NULL;
    if (!source)
        return diag_error(d, (struct span){ 0 },
                          "%s names no policy; name one there, or give a policy file", o->config);
    return rules_load(&rules, source, c->operator_home, &c->gateway, d) || rules.policy;
}

/* A policy that is named alone can do without the default config, so that one's faults are not its
 * own. */
static bool check_for_any_config(const struct policy_options *o, struct diags *d) {
    SCOPED(diags_free) struct diags ignored = { 0 };
    struct config *c =
        o->config ? config_inspect(o->config, d) : config_inspect(CONFIG_DEFAULT, &ignored);
    bool validated = c ? check_for_config(o, c, d) : !o->config && check_for_box(o, d);
    config_free(c);
    return validated;
}

static bool check_for_schema(const struct policy_options *o, struct diags *d) {
    struct dw_sources sources = policy_options_sources(o);
    struct dw_policy *policy = dw_policy_load(&sources, d);
    if (!policy) {
        dw_policy_validate_remains(&sources, d);
        return false;
    }
    bool reported = dw_policy_validate(policy, d) || d->errors;
    dw_policy_free(policy);
    return reported;
}

int command_policy_validate(int argc, char **argv) {
    SCOPED(policy_options_free) struct policy_options o = { .command = "validate" };
    int status = policy_options_parse(&o, argc, argv);
    if (status || o.help)
        return status ? status : print_help();
    bool for_box = !o.paths[INPUT_POLICY_SCHEMA];
    if (for_box && (o.paths[INPUT_EVENT_SCHEMA] || o.paths[INPUT_MACROS]))
        return usage_error("--event-schema and --macros need --policy-schema; a box has its own "
                           "events, and only the default macros");
    if (!for_box && o.config)
        return usage_error(
            "--config and --policy-schema each say what a policy is checked against; give one");
    status = policy_options_read(&o);
    if (status)
        return status;

    SCOPED(diags_free) struct diags d = { 0 };
    bool validated = for_box ? check_for_any_config(&o, &d) : check_for_schema(&o, &d);
    return validated ? findings_print(&d, o.json) : findings_print_fatal(&d, o.json);
}

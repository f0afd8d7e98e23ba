/* The input is a box's policy.dw. If it parses, even with errors of type, it decides some requests.
 */
#include "policy/history/history.h"
#include "policy/rules.h"
#include "sample_box.h"
#include "verdicts.h"

enum { SECONDS_APART = 200 };

static void decide_samples(const struct dw_policy *p) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct dw_engine *engine = dw_engine_new(p, 1), *scanning = dw_engine_new_unordered(p, 1);
    for (size_t i = 0; i < sample_request_count; i++) {
        const struct request *r = &sample_requests[i];
        struct event events[2] = { event_of_request(&a, r, &sample_box) };
        events[0].request = i + 1;
        events[1] =
            event_of_outcome(&a, events,
                             (struct outcome){ OUTCOME_COMPLETED,
                                               .status = action_leaves_machine(r->action) * 200 });
        for (size_t k = 0; k < COUNT(events); k++) {
            struct shown shown;
            history_shape(&shown, &events[k], (int64_t)(i * SECONDS_APART));
            require_one_verdict(p, engine, scanning, &shown.event);
        }
    }
    dw_engine_free(engine);
    dw_engine_free(scanning);
}

void fuzz_one(struct slice input) {
    const struct source source = { "policy.dw", input };
    SCOPED(diags_free) struct diags d = { 0 };
    SCOPED(rules_free) struct rules rules = { 0 };
    /* With servers, the policy and the schema are each read twice. */
    struct gateway_config gateway = sample_box.gateway;
    if (!memmem(input.ptr, input.len, "helpdesk", strlen("helpdesk")))
        gateway.server_count = 0;
    require_complaints(&d, rules_load(&rules, &source, sample_box.operator_home, &gateway, &d));
    if (rules.policy)
        decide_samples(rules.policy);
}

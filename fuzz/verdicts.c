#include "verdicts.h"

#include "base/wire.h"

void verdict_describe(struct buf *out, struct dw_decision d) {
    REQUIRE(!d.allow || d.permit_count);
    wire_put_u64(out, d.allow);
    wire_put_u64(out, d.rule_count);
    for (size_t i = 0; i < d.rule_count; i++)
        wire_put_u64(out, d.rules[i]);
    wire_put_u64(out, d.error_count);
    for (size_t i = 0; i < d.error_count; i++)
        wire_put_str(out, d.errors[i].message);
}

struct dw_decision require_one_verdict(const struct dw_policy *p, struct dw_engine *engine,
                                       struct dw_engine *scanning, const struct dw_event *event) {
    SCOPED(buf_free) struct buf supposed = { 0 };
    SCOPED(buf_free) struct buf scanned = { 0 };
    SCOPED(buf_free) struct buf actual = { 0 };
    bool decides = dw_policy_decides(p, event->kind);
    if (decides)
        verdict_describe(&supposed,
                         dw_engine_decide_as_if(engine, event, &(struct dw_supposition){ 0 }));
    dw_engine_observe(engine, event);
    dw_engine_observe(scanning, event);
    if (!decides)
        return (struct dw_decision){ 0 };
    verdict_describe(&scanned, dw_engine_decide(scanning, event));
    struct dw_decision d = dw_engine_decide(engine, event);
    verdict_describe(&actual, d);
    REQUIRE(slice_eq(buf_slice(&actual), buf_slice(&supposed)));
    REQUIRE(slice_eq(buf_slice(&actual), buf_slice(&scanned)));
    return d;
}

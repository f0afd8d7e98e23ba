/* verdicts.h: the engine has several ways to a verdict, and they must agree. */
#pragma once

#include "dogwood/engine.h"
#include "fuzz.h"

/* Observes the event in both engines. If it gets a verdict, that is the same beforehand as a
 * supposition, afterwards, and from `scanning`, an unordered engine, which keeps no index. */
struct dw_decision require_one_verdict(const struct dw_policy *p, struct dw_engine *engine,
                                       struct dw_engine *scanning, const struct dw_event *event);

void verdict_describe(struct buf *out, struct dw_decision d);

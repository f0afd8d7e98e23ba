/* The part that the monitor plays for [telemetry]. */
#include "cli/run/box.h"

#include "base/text.h"
#include "gateway/courier/courier.h"
#include "policy/export/targets.h"

bool box_start_couriers(struct box *b, struct err *e) {
    const struct telemetry_config *t = &b->config->telemetry;
    for (size_t i = 0; i < t->target_count; i++) {
        struct carrier carrier;
        if (!t->targets[i].url)
            continue;
        if (!courier_start(b->config, &t->targets[i], &carrier, e))
            return false;
        targets_connect(policy_targets(b->policy), i, carrier);
    }
    return true;
}

void box_disclose_telemetry(const struct config *c) {
    for (size_t i = 0; i < c->telemetry.target_count; i++) {
        const struct target_config *t = &c->telemetry.targets[i];
        SCOPED(buf_free) struct buf place = { 0 };
        text_add_inert(&place, slice_of(t->url ? t->url : t->path), 2048);
        say("[telemetry.%s] records go to %s%s", t->label, buf_str(&place),
            t->url ? "; so does the agent's own telemetry, and no rule sees what that holds" : "");
    }
}

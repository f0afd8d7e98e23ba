#include "gateway/permit/pass.h"

struct pass *pass_new(struct proxy *p, const struct endpoint *to, struct dial_result r) {
    struct pass *pass = xcalloc(1, sizeof *pass);
    *pass = (struct pass){ p, *to, r.permit, .holders = 1 };
    return pass;
}

struct pass *pass_hold(struct pass *pass) {
    pass->holders++;
    return pass;
}

void pass_drop(struct pass **pass) {
    if (*pass && --(*pass)->holders == 0) {
        permit_release((*pass)->proxy, (*pass)->permit);
        free(*pass);
    }
    *pass = NULL;
}

bool pass_covers(const struct pass *pass, const struct endpoint *to) {
    return pass && !pass->doubted && endpoint_same_place(&pass->to, to);
}

void pass_withdraw(struct pass *pass) {
    const struct channel_call call = { CALL_RECHECK, .relies_on = { pass->permit },
                                       .relies_count = 1 };
    channel_client_call(pass->proxy->channel, &call, NULL, NULL);
}

void permit_release(struct proxy *p, uint32_t permit) {
    const struct channel_call call = { .kind = CALL_RELEASE, .permit = permit };
    channel_client_call(p->channel, &call, NULL, NULL);
}

#include "gateway/exchange/visitor.h"

struct visitor *visitor_new(struct proxy *p, const char *origin) {
    struct visitor *v = xcalloc(1, sizeof *v);
    *v = (struct visitor){ .proxy = p, .origin = origin, .holders = 1 };
    return v;
}

struct visitor *visitor_hold(struct visitor *v) {
    v->holders++;
    return v;
}

void visitor_drop(struct visitor *v) {
    if (--v->holders)
        return;
    claim_drop(&v->spare);
    pass_drop(&v->pass);
    free(v->verdict);
    free(v);
}

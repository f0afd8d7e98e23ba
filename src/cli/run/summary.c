#include "cli/run/summary.h"

struct summary *summary_begin(const struct config *c, struct policy *p) {
    (void)c, (void)p;
    return NULL;
}

void summary_end(struct summary *s, bool quiet) {
    (void)s, (void)quiet;
}

#include "dogwood/temporal/seen.h"

static struct dw_cell *place_for(const struct dw_seen *seen, struct dw_cell digest) {
    size_t at = digest.low;
    while (seen->digests[at &= seen->cap - 1].high && !dw_cell_eq(seen->digests[at], digest))
        at++;
    return &seen->digests[at];
}

static void grow(struct dw_seen *seen) {
    struct dw_seen old = *seen;
    seen->cap = old.cap ? old.cap * 2 : 16;
    seen->digests = xcalloc(seen->cap, sizeof *seen->digests);
    for (size_t i = 0; i < old.cap; i++)
        if (old.digests[i].high)
            *place_for(seen, old.digests[i]) = old.digests[i];
    dw_seen_free(&old);
}

bool dw_seen_add(struct dw_seen *seen, struct sip128 secret, dw_mask variables,
                 const struct dw_cell *env) {
    struct dw_cell tuple[DW_ENV_SIZE];
    struct dw_cell digest =
        dw_cell_join(secret, DW_DOMAIN_TUPLE, tuple, dw_mask_gather(variables, env, tuple));
    if (seen->count * 2 >= seen->cap)
        grow(seen);
    struct dw_cell *place = place_for(seen, digest);
    bool is_new = !place->high;
    *place = digest;
    seen->count += is_new;
    return is_new;
}

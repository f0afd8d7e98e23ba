#include "gateway/net/destinations.h"

void destinations_put(struct buf *out, const struct destination *items, size_t count) {
    wire_put_u64(out, count);
    for (size_t i = 0; i < count; i++)
        wire_put_slice(out, slice_of(items[i].text));
}

bool destinations_get(struct wire *in, struct arena *a, struct destination **items, size_t *count,
                      struct err *e) {
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--)
        if (!destination_parse(a, wire_slice(in, in->rest.len), ARENA_PUSH(a, *items, *count), e))
            return false;
    return true;
}

#include "policy/history/pending.h"

#include "base/mem.h"

/* The first slot whose request is `request` or later. */
static size_t place_of(const struct pending *p, uint64_t request) {
    size_t low = 0, high = p->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (p->slots[middle].request < request)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct pending_request *find(const struct pending *p, uint64_t request) {
    size_t at = place_of(p, request);
    return at < p->count && p->slots[at].request == request && p->slots[at].entry ? &p->slots[at]
                                                                                  : NULL;
}

void pending_add(struct pending *p, uint64_t request, uint64_t recorded_at, struct slice entry) {
    struct pending_request *slot = find(p, request);
    if (slot) {
        free(slot->entry);
    } else {
        size_t at = place_of(p, request);
        p->slots = xgrow(p->slots, p->count, &p->cap, sizeof *p->slots);
        slot = &p->slots[at];
        memmove(slot + 1, slot, (p->count++ - at) * sizeof *slot);
    }
    char *copy = memcpy(xreallocarray(NULL, entry.len + 1, 1), entry.ptr, entry.len);
    *slot = (struct pending_request){ request, recorded_at, copy, entry.len };
}

bool pending_has(const struct pending *p, uint64_t request) {
    return find(p, request) != NULL;
}

/* Slots are closed up in batches: renaming a directory settles thousands of requests in a row. */
void pending_settle(struct pending *p, uint64_t request) {
    struct pending_request *slot = find(p, request);
    if (!slot)
        return;
    free(slot->entry);
    slot->entry = NULL;
    if (++p->settled * 2 < p->count)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < p->count; i++)
        if (p->slots[i].entry)
            p->slots[kept++] = p->slots[i];
    p->count = kept;
    p->settled = 0;
}

const struct pending_request *pending_next(const struct pending *p, uint64_t after) {
    for (size_t at = place_of(p, after + 1); at < p->count; at++)
        if (p->slots[at].entry)
            return &p->slots[at];
    return NULL;
}

void pending_save(const struct pending *p, struct buf *out) {
    wire_put_u64(out, p->count - p->settled);
    for (const struct pending_request *r = pending_next(p, 0); r; r = pending_next(p, r->request)) {
        wire_put_u64(out, r->request);
        wire_put_u64(out, r->recorded_at);
        wire_put_slice(out, (struct slice){ r->entry, r->entry_len });
    }
}

void pending_restore(struct pending *p, struct wire *in) {
    for (uint64_t left = wire_u64(in, in->rest.len); left && !in->bad; left--) {
        uint64_t request = wire_u64(in, INT64_MAX), recorded_at = wire_u64(in, INT64_MAX);
        pending_add(p, request, recorded_at, wire_slice(in, SIZE_MAX));
    }
}

void pending_free(struct pending *p) {
    for (size_t i = 0; i < p->count; i++)
        free(p->slots[i].entry);
    free(p->slots);
    *p = (struct pending){ 0 };
}

#include "dogwood/temporal/pages.h"

#include "base/err.h"

#include <sys/mman.h>

enum { PAGES_MAX = 1 << 24, CACHE_LINE = 64, HUGE_PAGE = 2 << 20, SMALL_CHUNKS = 256 };

/* Marks a page that nobody holds, and that `read` must not be asked for. */
static char unused_mark;

static void keep_spare(struct dw_pages *p, void *bytes) {
    *(void **)bytes = p->spare;
    p->spare = bytes;
}

/* A large table is reached at random, and translating each address would cost more than the
 * look-up. So past the first few megabytes, memory comes in huge pages where the kernel has them.
 */
static void add_chunk(struct dw_pages *p) {
    bool huge = p->chunk_count >= SMALL_CHUNKS;
    size_t size = huge ? HUGE_PAGE : DW_PAGE_BYTES;
    char *chunk = aligned_alloc(huge ? HUGE_PAGE : CACHE_LINE, size);
    if (!chunk)
        die("out of memory");
    if (huge)
        madvise(chunk, size, MADV_HUGEPAGE);
    p->chunks = xgrow(p->chunks, p->chunk_count, &p->chunk_cap, sizeof *p->chunks);
    p->chunks[p->chunk_count++] = chunk;
    for (; size; size -= DW_PAGE_BYTES)
        keep_spare(p, chunk + size - DW_PAGE_BYTES);
}

void *dw_pages_scratch(struct dw_pages *p) {
    if (!p->spare)
        add_chunk(p);
    void *bytes = p->spare;
    p->spare = *(void **)bytes;
    return memset(bytes, 0, DW_PAGE_BYTES);
}

void dw_page_list_add(struct dw_page_list *list, uint32_t page) {
    list->items = xgrow(list->items, list->count, &list->cap, sizeof *list->items);
    list->items[list->count++] = page;
}

uint32_t dw_pages_take(struct dw_pages *p) {
    if (p->unused.count == 0) {
        if (p->count == PAGES_MAX)
            die("out of memory");
        p->resident = xgrow(p->resident, p->count, &p->cap, sizeof *p->resident);
        dw_page_list_add(&p->unused, (uint32_t)p->count++);
    }
    uint32_t page = p->unused.items[--p->unused.count];
    p->resident[page] = dw_pages_scratch(p);
    return page;
}

void dw_pages_release(struct dw_pages *p, uint32_t page) {
    if (p->resident[page])
        keep_spare(p, p->resident[page]);
    p->resident[page] = &unused_mark;
    dw_page_list_add(&p->unused, page);
}

void dw_pages_put_back(struct dw_pages *p, uint32_t page, size_t count) {
    dw_pages_release(p, page);
    if (page >= count) {
        p->unused.count--;
        p->count--;
    }
}

void dw_pages_free(struct dw_pages *p) {
    for (size_t i = 0; i < p->chunk_count; i++)
        free(p->chunks[i]);
    free(p->chunks);
    free(p->resident);
    free(p->unused.items);
}

bool dw_pages_copy(struct dw_pages *p, size_t page, void *out) {
    if (page >= p->count || p->lost)
        return false;
    if (p->resident[page] == &unused_mark)
        memset(out, 0, DW_PAGE_BYTES);
    else if (p->resident[page])
        memcpy(out, p->resident[page], DW_PAGE_BYTES);
    else
        p->lost = !p->read(p->context, page, out);
    return !p->lost;
}

void *dw_pages_fetch(struct dw_pages *p, uint32_t page) {
    void *bytes = dw_pages_scratch(p);
    if (!dw_pages_copy(p, page, bytes))
        memset(bytes, 0, DW_PAGE_BYTES);
    return p->resident[page] = bytes;
}

void dw_page_list_save(const uint32_t *items, size_t count, struct buf *out) {
    wire_put_u64(out, count);
    for (size_t i = 0; i < count; i++)
        wire_put_u64(out, items[i]);
}

void dw_page_list_restore(struct dw_page_list *list, const struct dw_pages *p, struct wire *in) {
    for (size_t left = wire_u64(in, p->count ? in->rest.len : 0); left && !in->bad; left--) {
        uint32_t page = (uint32_t)wire_u64(in, p->count - 1);
        in->bad |= p->resident[page] == &unused_mark;
        dw_page_list_add(list, page);
    }
}

void dw_pages_save(const struct dw_pages *p, struct buf *out) {
    wire_put_u64(out, p->count);
    dw_page_list_save(p->unused.items, p->unused.count, out);
}

void dw_pages_restore(struct dw_pages *p, struct wire *in) {
    p->count = p->cap = wire_u64(in, PAGES_MAX);
    p->resident = xcalloc(p->count, sizeof *p->resident);
    dw_page_list_restore(&p->unused, p, in);
    for (size_t i = 0; i < p->unused.count; i++)
        p->resident[p->unused.items[i]] = &unused_mark;
}

#include "saved.h"

struct saved saved_from(struct dw_engine *engine) {
    struct saved s = { 0 };
    s.count = dw_engine_save(engine, &s.head);
    s.pages = xcalloc(s.count, DW_PAGE_BYTES);
    for (size_t i = 0; i < s.count; i++)
        assert_true(dw_engine_copy_page(engine, i, s.pages + i * DW_PAGE_BYTES));
    return s;
}

void saved_free(struct saved *s) {
    buf_free(&s->head);
    free(s->pages);
}

bool read_page(void *context, size_t page, void *out) {
    struct saved *s = context;
    assert_true(page < s->count);
    s->reads++;
    memcpy(out, s->pages + page * DW_PAGE_BYTES, DW_PAGE_BYTES);
    return !s->unreadable;
}

void restart(struct loaded *l, struct saved *old) {
    struct saved s = saved_from(l->engine);
    dw_engine_free(l->engine);
    saved_free(old);
    *old = s;
    l->engine = dw_engine_new(l->policy, 1);
    assert_true(dw_engine_restore(l->engine, buf_slice(&old->head), read_page, old));
}

#include "base/arena.h"

#include "base/buf.h"
#include "base/err.h"

#include <stdalign.h>

#ifdef __SANITIZE_ADDRESS__
/* A block per allocation, so that ASan sees each one's edges. */
enum { FIRST_BLOCK_BYTES = 0, BLOCK_BYTES = 0 };
#else
/* Each open permit has an arena, and most fit the first block. Later ones double. */
enum { FIRST_BLOCK_BYTES = 1000, BLOCK_BYTES = 8000 };
#endif

struct arena_block {
    struct arena_block *previous;
    size_t used, cap;
    alignas(max_align_t) char bytes[];
};

void *arena_alloc(struct arena *a, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        die("out of memory");
    struct arena_block *block = a->last;
    size_t start = block ? block->used + -block->used % alignof(max_align_t) : 0;
    if (!block || start + bytes > block->cap) {
        size_t doubled = block ? block->cap * 2 : FIRST_BLOCK_BYTES;
        size_t usual = doubled > BLOCK_BYTES ? BLOCK_BYTES : doubled;
        size_t cap = bytes > usual ? bytes : usual;
        block = xreallocarray(NULL, 1, sizeof *block + cap);
        *block = (struct arena_block){ .previous = a->last, .cap = cap };
        a->last = block;
        start = 0;
    }
    block->used = start + bytes;
    a->total += bytes;
    return memset(block->bytes + start, 0, bytes);
}

char *arena_str(struct arena *a, struct slice s) {
    char *copy = arena_alloc(a, s.len + 1, 1);
    if (s.len)
        memcpy(copy, s.ptr, s.len);
    return copy;
}

char *arena_format(struct arena *a, const char *fmt, ...) {
    SCOPED(buf_free) struct buf text = { 0 };
    va_list ap;
    va_start(ap, fmt);
    buf_vprintf(&text, fmt, ap);
    va_end(ap);
    return arena_str(a, buf_slice(&text));
}

void *arena_grow(struct arena *a, void *items, size_t count, size_t size) {
    bool full = (count & (count - 1)) == 0;
    if (items && !full)
        return items;
    void *moved = arena_alloc(a, count ? count * 2 : 1, size);
    if (items)
        memcpy(moved, items, count * size);
    return moved;
}

static void free_blocks(struct arena_block *block) {
    while (block) {
        struct arena_block *previous = block->previous;
        free(block);
        block = previous;
    }
}

void arena_reset(struct arena *a) {
    if (!a->last || a->last->cap > BLOCK_BYTES) {
        arena_free(a);
        return;
    }
    free_blocks(a->last->previous);
    a->last->previous = NULL;
    a->last->used = a->total = 0;
}

void arena_free(struct arena *a) {
    free_blocks(a->last);
    *a = (struct arena){ 0 };
}

#include "cli/allocators.h"

#include "base/mem.h"

#include <jansson.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <uv.h>

static void *resize(void *ptr, size_t size) {
    return xreallocarray(ptr, size, 1);
}

static void *allocate(size_t size) {
    return resize(NULL, size);
}

static void *openssl_allocate(size_t size, const char *file, int line) {
    (void)file, (void)line;
    return allocate(size);
}

static void *openssl_resize(void *ptr, size_t size, const char *file, int line) {
    (void)file, (void)line;
    if (size)
        return resize(ptr, size);
    free(ptr);
    return NULL;
}

static void openssl_release(void *ptr, const char *file, int line) {
    (void)file, (void)line;
    free(ptr);
}

void allocators_install(void) {
    /* The monitor's threads come and go with tools. Given a heap each, they take turns in up to
     * eight a core, and every one of those slowly fills with pages that only it can reuse. */
    mallopt(M_ARENA_MAX, 1);
    /* Left to move, the threshold rises past the table that each broker gets, and those then leave
     * holes in the heap that the next one does not fit. */
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
    CRYPTO_set_mem_functions(openssl_allocate, openssl_resize, openssl_release);
    json_set_alloc_funcs(allocate, free);
    uv_replace_allocator(allocate, resize, xcalloc, free);
}

#include "cli/allocators.h"

#include "base/mem.h"

#include <jansson.h>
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
    CRYPTO_set_mem_functions(openssl_allocate, openssl_resize, openssl_release);
    json_set_alloc_funcs(allocate, free);
    uv_replace_allocator(allocate, resize, xcalloc, free);
}

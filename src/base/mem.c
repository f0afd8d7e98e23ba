#include "base/mem.h"

#include "base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *ptr) {
    if (!ptr)
        die("out of memory");
    return ptr;
}

void *xcalloc(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *ptr, size_t count, size_t size) {
    return checked(reallocarray(ptr, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *s) {
    return checked(strdup(s));
}

char *xformat(const char *fmt, ...) {
    char *text = NULL;
    va_list ap;
    va_start(ap, fmt);
    int len = vasprintf(&text, fmt, ap);
    va_end(ap);
    return checked(len < 0 ? NULL : text);
}

void *xgrow(void *items, size_t count, size_t *cap, size_t size) {
    if (items && count < *cap)
        return items;
    *cap = count < 4 ? 8 : count * 2;
    return xreallocarray(items, *cap, size);
}

/* A library to preload. It counts the allocations of one of box's processes, and refuses those that
 * the test names. The plan is a file that is mapped at the start, because the gateway can open
 * nothing once it has confined itself. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PLAN_NAME "/etc/starve.plan" /* Holds the plan's path. */

static struct plan {
    _Atomic int64_t made, first_refused, last_refused;
    char victim[32];
} * plan;

__attribute__((constructor)) static void map_plan(void) {
    char path[4096] = "";
    if (readlink(PLAN_NAME, path, sizeof path - 1) < 0)
        return;
    int fd = open(path, O_RDWR);
    if (fd < 0)
        return;
    struct plan *found = mmap(NULL, sizeof *found, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (found != MAP_FAILED && strcmp(program_invocation_short_name, found->victim) == 0)
        plan = found;
}

static bool refuses(void) {
    int64_t number = plan ? ++plan->made : 0;
    if (!plan || number < plan->first_refused || number > plan->last_refused)
        return false;
    errno = ENOMEM;
    return true;
}

/* Passes on to the sanitizer's allocator if there is one, or else to the C library's. */
#define ALLOCATOR(name, parameters, arguments)                                                     \
    void *usual_##name parameters __asm__("__libc_" #name);                                        \
    void *sanitized_##name parameters __asm__("__interceptor_" #name) __attribute__((weak));       \
    void *name parameters {                                                                        \
        return refuses() ? NULL : (sanitized_##name ? sanitized_##name : usual_##name)arguments;   \
    }

ALLOCATOR(malloc, (size_t size), (size))
ALLOCATOR(calloc, (size_t nmemb, size_t size), (nmemb, size))
ALLOCATOR(realloc, (void *ptr, size_t size), (ptr, size))

/* The sanitizer would otherwise insist on being loaded first. */
const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void) {
    return "verify_asan_link_order=0";
}

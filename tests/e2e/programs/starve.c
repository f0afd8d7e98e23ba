/* A library to preload. It grants one of box's processes so many allocations, and then refuses so
 * many. The plan is a file that is mapped at the start, because the gateway can open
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

#define PLAN_NAME "/etc/starve.plan" /* A link to the plan. */

static struct plan {
    _Atomic int64_t to_grant, to_refuse, refused;
    char victim[32];
} * plan;

__attribute__((constructor)) static void map_plan(void) {
    int fd = open(PLAN_NAME, O_RDWR);
    if (fd < 0)
        return;
    struct plan *found = mmap(NULL, sizeof *found, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (found != MAP_FAILED && strcmp(program_invocation_short_name, found->victim) == 0)
        plan = found;
}

static bool refuses(void) {
    if (!plan || plan->to_grant-- > 0 || plan->refused >= plan->to_refuse)
        return false;
    plan->refused++;
    errno = ENOMEM;
    return true;
}

void *usual_malloc(size_t size) __asm__("__libc_malloc");
void *usual_calloc(size_t nmemb, size_t size) __asm__("__libc_calloc");
void *usual_realloc(void *ptr, size_t size) __asm__("__libc_realloc");

void *malloc(size_t size) {
    return refuses() ? NULL : usual_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    return refuses() ? NULL : usual_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    return refuses() ? NULL : usual_realloc(ptr, size);
}

/* A library to preload. It adds the seconds held in SKIPPED_FILE to the gateway's monotonic clocks.
 * The file is mapped at the start, because the gateway can open nothing once it has confined
 * itself. */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef SKIPPED_FILE
#define SKIPPED_FILE "skipped"
#endif

static const volatile int64_t *skipped;

__attribute__((constructor)) static void map_file(void) {
    if (strcmp(program_invocation_name, "box-gateway") != 0)
        return;
    int fd = open(SKIPPED_FILE, O_RDONLY);
    skipped = mmap(NULL, sizeof *skipped, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
}

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (skipped && (clock_id == CLOCK_MONOTONIC || clock_id == CLOCK_MONOTONIC_COARSE))
        tp->tv_sec += *skipped;
    return result;
}

/* The sanitizer would otherwise insist on being loaded first. */
const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void) {
    return "verify_asan_link_order=0";
}

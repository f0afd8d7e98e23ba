/* This folder is linked into box-sanitized alone, which is box for the end-to-end tests under a
 * sanitizer. It steps in through the runtime's own hooks and the linker's --wrap, so nothing in
 * src/ makes an allowance. */
#pragma once

#include <stdbool.h>

/* Declares `hook_NAME`, which the runtime or the C library knows as `__NAME`. */
#define HOOK(type, name, ...) type hook_##name(__VA_ARGS__) __asm__("__" #name)

/* Declares `wrap_NAME`, to which other files' calls go once CMakeLists.txt lists NAME, and
 * `real_NAME`. */
#define WRAP(name) \
    __typeof__(name) wrap_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)

extern bool is_in_sandbox; /* This process is a workload, such as a relay. */

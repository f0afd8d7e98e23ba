/* unit.h: cmocka, and what every unit test needs beside it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

void assert_contains(const char *text, const char *part);

/* A new empty directory under $TMPDIR, by its canonical path. scratch_remove also frees it. */
char *scratch_make(void);
void scratch_remove(char *dir);
void scratch_write(const char *dir, const char *name, const char *text);

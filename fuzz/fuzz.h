/* fuzz.h: what the fuzz targets share. */
#pragma once

#include "base/diag.h"

/* Each target defines this. It must leave nothing behind that changes what a later input does. */
void fuzz_one(struct slice input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that every input must have. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* A copy with nothing after it, not even a NUL, so that ASan sees any read past its end. */
struct slice fuzz_exact(struct arena *a, struct slice s);

/* Consumes a byte, or gives 0 if there is none. */
unsigned fuzz_byte(struct slice *in);

/* Consumes up to the next line that reads "%%", or to the end, and gives an exact copy. */
struct slice fuzz_section(struct arena *a, struct slice *in);

/* There is an error exactly if the call failed, and no complaint can steer a terminal. */
void require_complaints(const struct diags *d, bool succeeded);

/* Cuts an input into pieces whose sizes depend only on its content. */
struct pieces {
    struct slice rest;
    uint64_t state;
    size_t longest;
};

struct pieces pieces_whole(struct slice input); /* Just the one. */
struct pieces pieces_of(struct slice input);
MUST_USE bool pieces_next(struct pieces *p, struct slice *piece);

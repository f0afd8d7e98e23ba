/* diag.h: complaints about a file that a person wrote, each with its place and its fix.
 *
 *   box: error: box.toml:4:1: unknown key `comand` in [agent]; did you mean `command`?
 *       4 | comand = ["bash"]
 *         | ^~~~~~
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

struct source {
    const char *name;
    struct slice text;
};

/* A run of bytes in a source. A null source means that the complaint has no place. */
struct span {
    const struct source *source;
    uint32_t start, len;
};

enum severity { SEVERITY_ERROR, SEVERITY_WARNING };

/* Holds copies only, so it outlives the source. */
struct diag {
    enum severity severity;
    const char *file; /* Null when there is no place. */
    const char *message;
    const char *excerpt;   /* The source line and its caret. */
    unsigned line, column; /* From 1; a column counts characters. */
    uint32_t start, len;
};

/* Zeroed memory is an empty list. Complaints past DIAGS_MAX are counted but not kept, and one that
 * repeats an earlier one's place and text is dropped. */
struct diags {
    struct arena arena;
    struct diag *items;
    size_t count, errors, warnings;
};

enum { DIAGS_MAX = 200 };

void diag_add(struct diags *d, enum severity severity, struct span at, const char *fmt, ...)
    PRINTF(4, 5);

/* diag_error is false, for `return diag_error(...)`. */
#define diag_error(d, ...) (diag_add(d, SEVERITY_ERROR, __VA_ARGS__), diag_false())
#define diag_warn(d, ...) diag_add(d, SEVERITY_WARNING, __VA_ARGS__)

static inline bool diag_false(void) {
    return false;
}

/* Appends every complaint, each beginning with `prefix` ("box: ", say), in order of place. */
void diags_render(const struct diags *d, const char *prefix, struct buf *out);
void diags_free(struct diags *d); /* Leaves it empty. Fits SCOPED. */

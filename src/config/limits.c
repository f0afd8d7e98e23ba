/* The [limits] table. */
#include "config/loader.h"

enum { PROCESSES_MAX = 1 << 22 }; /* The kernel's own ceiling. */

struct unit {
    const char *suffix; /* Null ends a list. */
    uint64_t size;
};

static const struct quantity {
    struct unit units[5];
    uint64_t max;
    const char *advice;
} memory = {
    { { "K", 1 << 10 }, { "M", 1 << 20 }, { "G", 1 << 30 }, { "T", UINT64_C(1) << 40 } },
    UINT64_C(1) << 50,
    "a size from \"1K\" to \"1024T\"; write a whole number and K, M, G or T, such as \"4G\"",
}, duration = {
    { { "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 } },
    UINT64_C(365) * 86400,
    "a time from \"1s\" to \"365d\"; write a whole number and s, m, h or d, such as \"2h\"",
};

static uint64_t read_quantity(struct loader *l, const struct toml_value *v,
                              const struct quantity *q) {
    if (!v)
        return 0;
    struct slice digits = { v->text.ptr, strspn(v->text.ptr, "0123456789") };
    uint64_t n;
    for (const struct unit *u = q->units; u->suffix; u++)
        if (strcmp(digits.ptr + digits.len, u->suffix) == 0 &&
            slice_to_u64(digits, q->max / u->size, &n) && n > 0)
            return n * u->size;
    load_error(l, v->at, "expected %s", q->advice);
    return 0;
}

void limits_table_read(struct loader *l, const struct toml_value *table,
                       struct limits_config *out) {
    out->memory_bytes = read_quantity(l, toml_get(table, "memory"), &memory);
    out->seconds = read_quantity(l, toml_get(table, "time"), &duration);
    const struct toml_value *processes = toml_get(table, "processes");
    if (processes && (processes->integer < 1 || processes->integer > PROCESSES_MAX))
        load_error(l, processes->at,
                   "expected a number of processes from 1 to %d; for no limit, remove the key",
                   PROCESSES_MAX);
    else if (processes)
        out->processes = (uint64_t)processes->integer;
}

/* Tables, and the questions that callers ask of a parsed document. */
#include "base/io.h"
#include "config/toml/parser.h"

#include <pthread.h>

/* Unknown to the author of the text, who therefore cannot choose keys that collide. */
static uint64_t seed;

static void choose_seed(void) {
    random_bytes(&seed, sizeof seed);
}

static uint64_t hash(struct slice key) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_seed);
    uint64_t h = seed;
    for (size_t i = 0; i < key.len; i++) {
        h = (h ^ (unsigned char)key.ptr[i]) * UINT64_C(0x9e3779b97f4a7c15);
        h ^= h >> 32;
    }
    return h;
}

/* Where the key's entry hangs, or would. */
static struct toml_entry **slot_of(struct toml_entry **slot, struct slice key) {
    for (uint64_t h = hash(key); *slot && !slice_eq((*slot)->key, key); h <<= 2)
        slot = &(*slot)->branches[h >> 62];
    return slot;
}

struct toml_value *toml_find(const struct toml_value *table, struct slice key) {
    struct toml_entry *root = table->index, *entry = *slot_of(&root, key);
    return entry ? entry->value : NULL;
}

void toml_insert(struct arena *a, struct toml_value *table, struct slice key, struct span at,
                 struct toml_value *value) {
    struct toml_entry *entry = arena_alloc(a, 1, sizeof *entry);
    *entry = (struct toml_entry){ .key = key, .at = at, .value = value };
    *slot_of(&table->index, key) = entry;
    *(table->last ? &table->last->next : &table->first) = entry;
    table->last = entry;
    table->count++;
}

const struct toml_value *toml_get(const struct toml_value *table, const char *key) {
    return table && table->type == TOML_TABLE ? toml_find(table, slice_of(key)) : NULL;
}

const struct toml_entry *toml_entries(const struct toml_value *table) {
    return table && table->type == TOML_TABLE ? table->first : NULL;
}

const char *toml_type_name(enum toml_type type) {
    static const char *const names[] = {
        [TOML_STRING] = "a string",
        [TOML_INTEGER] = "an integer",
        [TOML_FLOAT] = "a float",
        [TOML_BOOL] = "a boolean",
        [TOML_DATETIME] = "a date and time",
        [TOML_DATETIME_LOCAL] = "a date and time",
        [TOML_DATE_LOCAL] = "a date",
        [TOML_TIME_LOCAL] = "a time",
        [TOML_ARRAY] = "an array",
        [TOML_TABLE] = "a table",
    };
    return names[type];
}

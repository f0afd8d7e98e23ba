/* settings.h: reading other programs' settings. A file that is missing or malformed reads as empty,
 * since its own program will say what is wrong with it. All results last as long as the plan. */
#pragma once

#include "cli/init/plan.h"

#include <jansson.h>

/* One `key = value` of a file like git's, npm's or pip's. */
struct setting {
    const char *section; /* In lower case, without its subsection: "remote". */
    const char *key;     /* In lower case. */
    const char *value;
};

struct settings {
    struct setting *items;
    size_t count;
};

struct settings settings_read_git(struct plan *p, const char *path);
/* A key ends at the first of `separators`. */
struct settings settings_read_ini(struct plan *p, const char *path, const char *separators);
const char *settings_last(struct settings s, const char *section, const char *key); /* Or null. */

/* Takes comments and trailing commas. May be null, which Jansson's getters take for empty. */
MUST_USE json_t *settings_read_json(struct plan *p, const char *path);
const char *settings_string(struct plan *p, const json_t *object, const char *key); /* Or null. */

static inline void drop_settings(json_t **json) {
    json_decref(*json);
}

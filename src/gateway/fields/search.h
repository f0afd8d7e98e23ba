/* search.h: looks for one key in the parts of a request. Servers differ in which spellings they
 * take for the same key, so every likely one is counted, and only the exact one gives a value. */
#pragma once

#include "gateway/http/head.h"

#include <jansson.h>

/* Start with { arena, key }. */
struct search {
    struct arena *arena;
    const char *key;
    size_t count;       /* Places that some server would read as the key. */
    struct slice text;  /* The value, decoded, if it was spelt exactly and is not JSON. */
    const json_t *json; /* The value, if it was spelt exactly and is JSON. */
};

void search_headers(struct search *s, const struct http_head *head);

/* `form` is a query with no '?', or an application/x-www-form-urlencoded body. The key "a.b" may
 * also be spelt "a[b]". */
void search_form(struct search *s, struct slice form);

/* The key is a path: members' names and arrays' indexes, with dots between them. */
void search_json(struct search *s, json_t *root);

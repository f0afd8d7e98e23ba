#include "gateway/fields/search.h"

#include "gateway/http/escape.h"

#include "base/buf.h"
#include "base/text.h"

void search_headers(struct search *s, const struct http_head *head) {
    for (size_t i = 0; i < head->field_count; i++) {
        s->count += text_resembles(head->fields[i].name, slice_of(s->key));
        if (slice_is_nocase(head->fields[i].name, s->key))
            s->text = head->fields[i].value;
    }
}

/* False if an escape is malformed. That is kept as it is, as most servers keep it. */
static bool decode(struct slice text, struct buf *out) {
    buf_truncate(out, 0);
    return unescape_add(out, text, true);
}

static bool is_bracketed_spelling(struct slice name, struct slice key) {
    struct slice step;
    if (!slice_cut(&key, '.', &step) || !slice_skip(&name, step))
        return false;
    for (bool more = true; more;) {
        step = key;
        more = slice_cut(&key, '.', &step);
        if (!slice_skip(&name, SLICE("[")) || !slice_skip(&name, step) ||
            !slice_skip(&name, SLICE("]")))
            return false;
    }
    return name.len == 0;
}

/* Some servers also end a pair at a `;`. So each of the pieces is counted, and a value that holds
 * one is in doubt. */
static void search_pair(struct search *s, struct slice pair, struct buf *scratch) {
    bool whole = !slice_has(pair, ';');
    struct slice key = slice_of(s->key);
    for (bool more = true; more;) {
        struct slice value = pair, name;
        more = slice_cut(&pair, ';', &value);
        if (!slice_cut(&value, '=', &name)) {
            name = value;
            value.len = 0;
        }
        decode(name, scratch);
        name = buf_slice(scratch);
        if (!text_resembles(name, key))
            continue;
        bool exact = whole && (slice_eq(name, key) || is_bracketed_spelling(name, key));
        if (++s->count == 1 && exact && decode(value, scratch))
            s->text = (struct slice){ arena_str(s->arena, buf_slice(scratch)), scratch->len };
    }
}

void search_form(struct search *s, struct slice form) {
    SCOPED(buf_free) struct buf scratch = { 0 };
    for (bool more = form.len > 0; more;) {
        struct slice pair = form;
        more = slice_cut(&form, '&', &pair);
        search_pair(s, pair, &scratch);
    }
}

static json_t *descend(struct search *s, json_t *from, struct slice step) {
    uint64_t index;
    if (json_is_array(from))
        return slice_to_u64(step, INT32_MAX, &index) ? json_array_get(from, index) : NULL;
    json_t *found = NULL, *member;
    const char *name;
    json_object_foreach(from, name, member) {
        if (slice_is(step, name))
            found = member;
        else
            s->count += text_resembles(slice_of(name), step);
    }
    return found;
}

void search_json(struct search *s, json_t *root) {
    struct slice rest = slice_of(s->key);
    for (bool more = true; more && root;) {
        struct slice step = rest;
        more = slice_cut(&rest, '.', &step);
        root = descend(s, root, step);
    }
    s->count += root != NULL;
    s->json = root;
}

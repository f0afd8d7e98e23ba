#include "cli/init/settings.h"

#include <ctype.h>

static struct slice trimmed(struct slice s) {
    while (s.len && isspace((unsigned char)s.ptr[0]))
        s = (struct slice){ s.ptr + 1, s.len - 1 };
    while (s.len && isspace((unsigned char)s.ptr[s.len - 1]))
        s.len--;
    return s;
}

static const char *lowered(struct plan *p, struct slice s) {
    char *text = arena_str(&p->arena, trimmed(s));
    for (char *c = text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return text;
}

/* By git's rules: quotes come and go, a backslash escapes, and a comment may follow. */
static const char *value_of(struct plan *p, struct slice s) {
    SCOPED(buf_free) struct buf value = { 0 };
    bool quoted = false;
    for (size_t i = 0; i < s.len && (quoted || (s.ptr[i] != '#' && s.ptr[i] != ';')); i++) {
        if (s.ptr[i] == '"')
            quoted = !quoted;
        else
            buf_add_char(&value, s.ptr[s.ptr[i] == '\\' && i + 1 < s.len ? ++i : i]);
    }
    return arena_str(&p->arena, trimmed(buf_slice(&value)));
}

struct settings settings_read_ini(struct plan *p, const char *path) {
    struct settings found = { 0 };
    const char *text = plan_read(p, path), *section = "";
    struct slice rest = slice_of(arena_format(&p->arena, "%s\n", text ? text : "")), line, key;
    while (slice_cut(&rest, '\n', &line)) {
        line = trimmed(line);
        if (slice_skip(&line, SLICE("[")))
            section = lowered(p, (struct slice){ line.ptr, strcspn(line.ptr, " \t]\n") });
        else if (line.len && !strchr("#;", line.ptr[0]) && slice_cut(&line, '=', &key))
            *ARENA_PUSH(&p->arena, found.items, found.count) =
                (struct setting){ section, lowered(p, key), value_of(p, line) };
    }
    return found;
}

const char *settings_last(struct settings s, const char *section, const char *key) {
    for (size_t i = s.count; i-- > 0;)
        if (strcmp(s.items[i].section, section) == 0 && strcmp(s.items[i].key, key) == 0)
            return s.items[i].value;
    return NULL;
}

static size_t string_length(const char *text) {
    size_t n = 1;
    while (text[n] && text[n] != '"')
        n += text[n] == '\\' && text[n + 1] ? 2 : 1;
    return n + (text[n] != '\0');
}

/* The length of the comment or blank that `text` begins with, or 0. */
static size_t gap_length(const char *text) {
    if (text[0] == '/' && text[1] == '/')
        return strcspn(text, "\n");
    const char *end = text[0] == '/' && text[1] == '*' ? strstr(text + 2, "*/") : NULL;
    return end ? (size_t)(end + 2 - text) : strspn(text, " \t\r\n");
}

json_t *settings_read_json(struct plan *p, const char *path) {
    SCOPED(buf_free) struct buf plain = { 0 };
    for (const char *at = plan_read(p, path); at && *at;) {
        size_t n = gap_length(at);
        if (!n) {
            n = *at == '"' ? string_length(at) : 1;
            if ((*at == '}' || *at == ']') && slice_ends(buf_slice(&plain), SLICE(",")))
                buf_truncate(&plain, plain.len - 1);
            buf_add(&plain, (struct slice){ at, n });
        }
        at += n;
    }
    return json_loads(buf_str(&plain), 0, NULL);
}

const char *settings_string(struct plan *p, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text && *text ? arena_str(&p->arena, slice_of(text)) : NULL;
}

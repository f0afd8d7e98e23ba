#include "cli/init/settings.h"

#include "cli/run/git/settings.h"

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

static const char *unquoted(struct plan *p, struct slice s) {
    s = trimmed(s);
    if (s.len >= 2 && s.ptr[0] == '"' && s.ptr[s.len - 1] == '"')
        s = (struct slice){ s.ptr + 1, s.len - 2 };
    return arena_str(&p->arena, s);
}

static bool cut_key(struct slice *line, const char *separators, struct slice *key) {
    size_t at = strcspn(line->ptr, separators);
    return at < line->len && slice_cut(line, line->ptr[at], key);
}

struct collector {
    struct plan *plan;
    struct settings found;
};

static void collect(void *context, const char *key, const char *value) {
    struct collector *c = context;
    const char *last_dot = strrchr(key, '.');
    if (last_dot)
        *ARENA_PUSH(&c->plan->arena, c->found.items, c->found.count) = (struct setting){
            lowered(c->plan, (struct slice){ key, strcspn(key, ".") }),
            lowered(c->plan, slice_of(last_dot + 1)),
            arena_str(&c->plan->arena, slice_of(value ? value : "")),
        };
}

struct settings settings_read_git(struct plan *p, const char *path) {
    struct collector c = { .plan = p };
    const char *text = plan_read(p, path);
    if (text)
        git_settings_parse(slice_of(text), collect, &c);
    return c.found;
}

struct settings settings_read_ini(struct plan *p, const char *path, const char *separators) {
    struct settings found = { 0 };
    const char *text = plan_read(p, path), *section = "";
    struct slice rest = slice_of(arena_format(&p->arena, "%s\n", text ? text : "")), line, key;
    while (slice_cut(&rest, '\n', &line)) {
        line = trimmed(line);
        if (slice_skip(&line, SLICE("[")))
            section = lowered(p, (struct slice){ line.ptr, strcspn(line.ptr, " \t]\n") });
        else if (line.len && !strchr("#;", line.ptr[0]) && cut_key(&line, separators, &key))
            *ARENA_PUSH(&p->arena, found.items, found.count) =
                (struct setting){ section, lowered(p, key), unquoted(p, line) };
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

#include "mcp/skim.h"

static struct slice token_of(const struct skim *s) {
    return (struct slice){ s->token, s->len <= sizeof s->token ? s->len : 0 };
}

static void take_id(struct skim *s) {
    struct slice token = token_of(s);
    json_t *id = json_loadb(token.ptr, token.len, JSON_DECODE_ANY, NULL);
    frame_spell_id(id, s->id);
    json_decref(id);
}

/* True if it is punctuation, or a blank. */
static bool take_mark(struct skim *s, char c) {
    bool opens = c == '{' || c == '[', closes = c == '}' || c == ']';
    if (!opens && !closes && c != ':' && c != ',')
        return (unsigned char)c <= ' ';
    if (s->depth == 1 && c == ':') {
        s->after_id = slice_is(token_of(s), "\"id\"");
        s->has_method |= slice_is(token_of(s), "\"method\"");
    } else if (s->depth == 1) {
        if (s->after_id && !opens)
            take_id(s);
        s->after_id = false;
    }
    s->depth = s->depth + opens - (closes && s->depth);
    s->len = 0;
    return true;
}

void skim_add(struct skim *s, struct slice text) {
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (!s->in_string && take_mark(s, c))
            continue;
        if (s->len < sizeof s->token)
            s->token[s->len] = c;
        s->len++;
        s->in_string ^= c == '"' && !s->escaped;
        s->escaped = s->in_string && c == '\\' && !s->escaped;
    }
}

/* The text of the starter box.toml. A JSON string is also a TOML one. */
#include "base/json.h"
#include "base/path.h"
#include "cli/init/harness.h"

#include <ctype.h>

enum { LABEL_MAX = 24 };

static const char *label_from(struct plan *p, const char *text, const char *fallback) {
    SCOPED(buf_free) struct buf label = { 0 };
    for (; *text && label.len < LABEL_MAX; text++)
        if (isalnum((unsigned char)*text))
            buf_add_char(&label, (char)tolower((unsigned char)*text));
        else if (label.len && label.ptr[label.len - 1] != '-')
            buf_add_char(&label, '-');
    if (slice_ends(buf_slice(&label), SLICE("-")))
        buf_truncate(&label, label.len - 1);
    return label.len ? arena_str(&p->arena, buf_slice(&label)) : fallback;
}

/* A literal string where that saves escapes. */
static void add_string(struct buf *out, const char *text) {
    bool literal = strpbrk(text, "\"\\");
    for (const char *c = text; *c; c++)
        literal &= *c >= ' ' && *c <= '~' && *c != '\'';
    if (literal)
        buf_printf(out, "'%s'", text);
    else
        json_add_string(out, slice_of(text));
}

static void add_pair(struct buf *out, const char *key, const char *value) {
    buf_printf(out, "%s = ", key);
    add_string(out, value);
    buf_add_char(out, '\n');
}

static void add_command(const struct plan *p, struct buf *out) {
    bool is_long = p->command.count > 2;
    buf_add_str(out, "command = [");
    for (size_t i = 0; i < p->command.count; i++) {
        const char *word = p->command.items[i];
        buf_add_str(out, !i ? "" : is_long && word[0] == '-' ? ",\n    " : ", ");
        add_string(out, word);
    }
    buf_add_str(out, "]\n");
}

static void add_paths(struct plan *p, struct buf *out, const char *key, struct strings paths,
                      const char *comment) {
    if (!paths.count)
        return;
    buf_printf(out, "# %s\n%s = [", comment, key);
    for (size_t i = 0; i < paths.count; i++) {
        buf_add_str(out, i ? ", " : "");
        add_string(out, plan_spelt(p, paths.items[i]));
    }
    buf_add_str(out, "]\n");
}

static bool is_bound(const struct plan *p, const char *variable) {
    for (size_t i = 0; i < p->key_count; i++)
        if (strcmp(p->keys[i].variable, variable) == 0)
            return true;
    return false;
}

static void add_environment(struct plan *p, struct buf *out) {
    SCOPED(buf_free) struct buf path = { 0 };
    for (size_t i = 0; i < p->search_path.count; i++)
        buf_printf(&path, "%s%s", i ? ":" : "", p->search_path.items[i]);
    buf_add_str(out, "\n# The agent inherits no variable but HOME.\n[agent.env]\n");
    add_pair(out, "PATH", buf_str(&path));
    for (size_t i = 0; i < p->withheld.count; i++)
        if (!is_bound(p, p->withheld.items[i]))
            plan_set(p, p->withheld.items[i], "not-a-key");
    for (size_t i = 0; i < p->env_count; i++)
        add_pair(out, p->env[i].name, p->env[i].value);
}

static void add_key(struct buf *out, const char *lead, const char *name,
                    const struct model_key *key) {
    buf_printf(out, "%s[egress.%s]\n%sdestinations = [", lead, name, lead);
    add_string(out, key->destination.text);
    buf_printf(out, "]\n%ssecret.ref = \"env://", lead);
    json_add_escaped(out, slice_of(key->variable));
    buf_add_str(out, "\"\n");
    if (key->header)
        buf_printf(out, "%ssecret.header = \"%s\"\n", lead, key->header);
}

void config_text(struct plan *p, struct buf *out) {
    buf_printf(out,
               "# A box for %s: start it with `box run`.\n"
               "# After you edit this file, run `box trust`. The rules are in policy.dw.\n",
               p->harness->title);
    add_pair(out, "name", label_from(p, path_name(p->workspace), "project"));
    buf_add_str(out, "policy = \"policy.dw\"\n\n[agent]\n");
    add_command(p, out);
    add_pair(out, "workspace", p->workspace);
    add_environment(p, out);

    if (p->granted.count || p->reach.count)
        buf_add_str(out, "\n[agent.filesystem]\n");
    add_paths(p, out, "read", p->granted, "Installed programs.");
    add_paths(p, out, "unwatched", p->unwatched, "Reading the harness's own code is not recorded.");
    add_paths(p, out, "reach", p->reach, "Outside your home, rules apply only to these.");

    for (size_t i = 0; i < p->key_count; i++) {
        buf_add_str(out,
                    "\n# The agent gets a placeholder, and the gateway puts the real key in.\n");
        add_key(out, "", i ? arena_format(&p->arena, "model-%zu", i + 1) : "model", &p->keys[i]);
    }
    if (!p->key_count && p->example_key.variable) {
        buf_add_str(out, "\n# The agent can read a stored login. It cannot read a key bound so:\n");
        add_key(out, "# ", "model", &p->example_key);
    }
}

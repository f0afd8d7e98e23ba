/* Keeps secrets out of box.toml, whence they would reach the sandbox, and out of the excerpts that
 * complaints quote. Every secret is masked before the first complaint is made, since two may share
 * a line. The document's shape has not been checked yet. */
#include "config/loader.h"
#include "config/protected.h"

/* A shorter secret turns up in innocent text, so it counts only as a whole value that the agent
 * would be given. */
enum { DISTINCTIVE_BYTES = 8 };

struct secret {
    const char *name;   /* Its variable, or its file's path. */
    struct slice value; /* Borrowed. */
};

struct finding {
    struct span at;
    const char *message;
};

struct screen {
    struct loader *l;
    struct strings bound; /* The variables that references name, set or not. */
    size_t placeheld;     /* The first so many of them hold a placeholder inside. */
    bool for_collectors;  /* The references now being read are those of [telemetry]. */
    struct secret *secrets;
    size_t secret_count;
    struct finding *findings;
    size_t finding_count;
};

static void note_secret(struct screen *s, const char *name, const char *value) {
    if (!value || !*value)
        return;
    for (size_t i = 0; i < s->secret_count; i++)
        if (s->secrets[i].value.ptr == value)
            return;
    *ARENA_PUSH(s->l->arena, s->secrets, s->secret_count) =
        (struct secret){ name, slice_of(value) };
}

static void note_variable(struct screen *s, const char *name) {
    if (!variable_bars_name(name) && !variable_is_inherited(name))
        note_secret(s, name, getenv(name));
}

static void note_file(struct screen *s, const char *path) {
    if (path[0] == '/')
        note_secret(s, path, source_load_file(s->l, path)->value);
}

static void mask(struct screen *s, struct span at) {
    char *text = (char *)s->l->config->file.source.text.ptr; /* The loader's own copy. */
    for (size_t i = at.start; i < at.start + at.len; i++)
        if (text[i] != '\n' && text[i] != '\r')
            text[i] = '*';
}

static void add_finding(struct screen *s, struct span at, const char *message) {
    mask(s, at);
    *ARENA_PUSH(s->l->arena, s->findings, s->finding_count) = (struct finding){ at, message };
}

static bool is_placeheld(const struct screen *s, const char *name) {
    for (size_t i = 0; i < s->placeheld; i++)
        if (strcmp(s->bound.items[i], name) == 0)
            return true;
    return false;
}

static void add_leak(struct screen *s, struct span at, const struct secret *secret) {
    const char *instead =
        !is_placeheld(s, secret->name)
            ? ""
            : arena_format(s->l->arena, ", and the agent finds a placeholder in $%s", secret->name);
    add_finding(s, at,
                arena_format(s->l->arena,
                             "this holds the value of the bound secret %s, which must not enter "
                             "the box; remove it%s",
                             secret->name, instead));
}

static const char *find_in(struct slice text, const struct secret *secret) {
    if (secret->value.len < DISTINCTIVE_BYTES)
        return NULL;
    return memmem(text.ptr, text.len, secret->value.ptr, secret->value.len);
}

/* What is written out in the text, in comments and keys too. */
static void search_text(struct screen *s) {
    const struct source *source = &s->l->config->file.source;
    for (size_t i = 0; i < s->secret_count; i++) {
        const struct secret *secret = &s->secrets[i];
        struct slice rest = source->text;
        for (const char *hit; (hit = find_in(rest, secret));) {
            size_t start = (size_t)(hit - source->text.ptr), end = start + secret->value.len;
            add_leak(s, (struct span){ source, start, secret->value.len }, secret);
            rest = (struct slice){ source->text.ptr + end, source->text.len - end };
        }
    }
}

static bool was_masked(const struct toml_value *v) {
    return v->at.len && v->at.source->text.ptr[v->at.start] == '*';
}

static void search_string(struct screen *s, struct slice text, struct span at, bool given) {
    for (size_t i = 0; i < s->secret_count; i++)
        if (find_in(text, &s->secrets[i]) || (given && slice_eq(text, s->secrets[i].value))) {
            add_leak(s, at, &s->secrets[i]);
            return;
        }
}

/* What strings and keys hold once their escapes are read. The parser bounds the depth. */
static void search_value(struct screen *s, const struct toml_value *v, bool given) {
    if (!v || was_masked(v))
        return;
    if (v->type == TOML_STRING)
        search_string(s, v->text, v->at, given);
    for (size_t i = 0; v->type == TOML_ARRAY && i < v->count; i++)
        search_value(s, v->items[i], given);
    for (const struct toml_entry *e = toml_entries(v); e; e = e->next) {
        search_value(s, e->value, given);
        if (!given)
            search_string(s, e->key, e->at, false);
    }
}

/* `ref` is whatever stands where a reference should. Anything else may be the secret itself. */
static void screen_reference(struct screen *s, const struct toml_value *ref) {
    if (!ref || ref->type != TOML_STRING)
        return;
    struct slice rest = ref->text;
    if (slice_skip(&rest, SLICE("env://")) ||
        (s->for_collectors && slice_skip(&rest, SLICE("secret://")))) {
        note_variable(s, rest.ptr);
        *ARENA_PUSH(s->l->arena, s->bound.items, s->bound.count) = rest.ptr;
    } else if (slice_skip(&rest, SLICE("file://"))) {
        note_file(s, rest.ptr);
    } else if (!source_is_reference(ref->text)) {
        add_finding(s, ref->at,
                    "expected a reference to a secret, never the secret itself; export it as a "
                    "variable, and write secret.ref = \"env://NAME\", or else use file:///PATH or "
                    "aws://PROFILE");
    }
}

/* What a process is given. */
static void screen_process(struct screen *s, const struct toml_value *table) {
    const struct toml_value *env = toml_get(table, "env");
    for (size_t i = 0; i < s->bound.count; i++) {
        const char *name = s->bound.items[i];
        const struct toml_value *shadow = toml_get(env, name);
        if (shadow && !was_masked(shadow) && !variable_is_inherited(name))
            add_finding(s, shadow->at,
                        arena_format(s->l->arena,
                                     "%s is a bound secret, so %s; remove it from `env`", name,
                                     is_placeheld(s, name) ? "the box sets it to a placeholder"
                                                           : "no sandbox may have it"));
    }
    search_value(s, env, true);
    search_value(s, toml_get(table, "command"), true);
}

static struct screen begin(struct loader *l) {
    l->config->protected = arena_alloc(l->arena, 1, sizeof *l->config->protected);
    l->config->protected->arena = l->arena;
    return (struct screen){ .l = l };
}

static void screen_bindings(struct screen *s, const struct toml_value *tables) {
    for (const struct toml_entry *e = toml_entries(tables); e; e = e->next) {
        const struct toml_value *secret = toml_get(e->value, "secret");
        screen_reference(s, secret);
        screen_reference(s, toml_get(secret, "ref"));
        const struct toml_value *variable = toml_get(secret, "variable");
        if (variable && variable->type == TOML_STRING)
            *ARENA_PUSH(s->l->arena, s->bound.items, s->bound.count) = variable->text.ptr;
    }
}

bool secrets_screen(struct loader *l, const struct toml_value *root) {
    struct screen s = begin(l);
    l->root = root;
    screen_bindings(&s, toml_get(root, "egress"));
    screen_bindings(&s, toml_get(root, "mcp"));
    s.placeheld = s.bound.count;
    s.for_collectors = true;
    screen_bindings(&s, toml_get(root, "telemetry"));
    screen_process(&s, toml_get(root, "agent"));
    for (const struct toml_entry *e = toml_entries(toml_get(root, "tool")); e; e = e->next)
        screen_process(&s, e->value);
    for (const struct toml_entry *e = toml_entries(toml_get(root, "mcp")); e; e = e->next)
        screen_process(&s, e->value);
    search_value(&s, root, false);
    search_text(&s);
    for (size_t i = 0; i < s.finding_count; i++)
        load_error(l, s.findings[i].at, "%s", s.findings[i].message);
    return s.finding_count == 0;
}

void secrets_mask(struct loader *l) {
    struct screen s = begin(l);
    struct slice rest = l->config->file.source.text, before;
    while (slice_cut(&rest, ':', &before)) {
        if (!slice_skip(&rest, SLICE("//")))
            continue;
        if (slice_ends(before, SLICE("env")) || slice_ends(before, SLICE("secret")))
            note_variable(
                &s, arena_str(l->arena,
                              (struct slice){ rest.ptr, strspn(rest.ptr, ALPHANUMERIC "_") }));
        if (slice_ends(before, SLICE("file")))
            note_file(
                &s, arena_str(l->arena, (struct slice){ rest.ptr, strcspn(rest.ptr, "'\"\r\n") }));
    }
    search_text(&s);
}

const char *config_secret_of(const struct binding *b) {
    return b->file ? b->file->value : b->variable ? getenv(b->variable) : NULL;
}

/* The gateway's bindings, then the telemetry targets'. Null past the last. */
static const struct binding *binding_at(const struct config *c, size_t i) {
    if (i < c->gateway.binding_count)
        return &c->gateway.bindings[i];
    i -= c->gateway.binding_count;
    return i < c->telemetry.target_count ? &c->telemetry.targets[i].secret : NULL;
}

bool config_has_placeholder(const struct config *c, const char *variable) {
    const struct gateway_config *g = &c->gateway;
    for (const struct binding *b = g->bindings; b < g->bindings + g->binding_count; b++)
        if (b->variable && strcmp(b->variable, variable) == 0)
            return true;
    return false;
}

const char *config_secret_in(const struct config *c, struct slice text) {
    const struct binding *b;
    for (size_t i = 0; (b = binding_at(c, i)); i++) {
        const char *value = config_secret_of(b);
        if (value &&
            (slice_is(text, value) || find_in(text, &(struct secret){ .value = slice_of(value) })))
            return b->file && !b->variable ? b->file->path : b->variable;
    }
    return NULL;
}

static void erase_files(const struct config *c) {
    for (struct secret_file *f = c->secret_files; f; f = f->next) {
        explicit_bzero(f->bytes, sizeof f->bytes);
        f->value = NULL;
    }
}

/* Ambient AWS keys are never used, but may be the very ones that a profile holds. */
static bool is_source(const struct config *c, struct slice name, const char *value) {
    const struct binding *b;
    for (size_t i = 0; (b = binding_at(c, i)); i++)
        if (config_secret_of(b) == value)
            return true;
    return c->gateway.aws_config_file &&
           (slice_is(name, "AWS_SECRET_ACCESS_KEY") || slice_is(name, "AWS_SESSION_TOKEN"));
}

/* unsetenv alone would leave the bytes where /proc/PID/environ shows them. The sources go last,
 * because the other variables are compared with them. */
void config_erase_secrets(const struct config *c) {
    for (int last = 0; last <= 1; last++)
        for (char **entry = environ; entry && *entry; entry++) {
            struct slice value = slice_of(*entry), name;
            if (slice_cut(&value, '=', &name) && is_source(c, name, value.ptr) == last &&
                (last || config_secret_in(c, value)))
                explicit_bzero(*entry + name.len + 1, value.len);
        }
    const struct binding *b;
    for (size_t i = 0; (b = binding_at(c, i)); i++)
        if (b->variable)
            unsetenv(b->variable);
    erase_files(c);
}

void secrets_free(struct config *c) {
    erase_files(c);
    for (size_t i = 0; c->protected && i < c->protected->count; i++)
        drop_fd(&c->protected->items[i].pin);
}

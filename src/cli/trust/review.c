/* The settings come from the document itself rather than from the structs, so none can be missed.
 * They come first, so that a long file cannot push the summary off the screen. */
#include "cli/trust/review.h"

#include "base/json.h"
#include "base/text.h"
#include "config/toml/toml.h"

#include <inttypes.h>

static const struct toml_value *document_of(struct arena *a, const struct config *c) {
    struct toml_error error;
    const struct toml_value *root = toml_parse(a, &c->file.source, &error);
    if (!root)
        die("%s", error.why.msg);
    return root;
}

/* As JSON. A config that loads has no floats or dates. */
static void add_value(struct buf *out, const struct toml_value *v) {
    if (v->type == TOML_TABLE) {
        buf_add_char(out, '{');
        for (const struct toml_entry *e = toml_entries(v); e; e = e->next) {
            json_add_string(out, e->key);
            buf_add_str(out, ": ");
            add_value(out, e->value);
            buf_add_str(out, e->next ? ", " : "");
        }
        buf_add_char(out, '}');
    } else if (v->type == TOML_ARRAY) {
        buf_add_char(out, '[');
        for (size_t i = 0; i < v->count; i++) {
            buf_add_str(out, i ? ", " : "");
            add_value(out, v->items[i]);
        }
        buf_add_char(out, ']');
    } else if (v->type == TOML_BOOL) {
        buf_add_str(out, v->boolean ? "true" : "false");
    } else if (v->type == TOML_INTEGER) {
        buf_printf(out, "%" PRId64, v->integer);
    } else {
        json_add_string(out, v->type == TOML_STRING ? v->text : SLICE(""));
    }
}

static void add_settings(struct buf *out, const struct toml_value *table, struct buf *key) {
    size_t stem = key->len;
    for (const struct toml_entry *e = toml_entries(table); e; e = e->next) {
        buf_add_str(key, stem ? "." : "");
        json_add_escaped(key, e->key);
        if (toml_entries(e->value)) {
            add_settings(out, e->value, key);
        } else {
            buf_printf(out, "  %s = ", buf_str(key));
            add_value(out, e->value);
            buf_add_char(out, '\n');
        }
        buf_truncate(key, stem);
    }
}

static const char *source_of(struct arena *a, const struct binding *b) {
    return b->file      ? arena_format(a, "file://%s", b->file->path)
           : b->profile ? arena_format(a, "aws://%s", b->profile)
                        : arena_format(a, "env://%s", b->variable);
}

struct sent_secret {
    const char *source;
    struct strings destinations;
};

/* Ends in an entry with no source. */
static const struct sent_secret *secrets_of(struct arena *a, const struct config *c) {
    const struct gateway_config *g = &c->gateway;
    const struct telemetry_config *t = &c->telemetry;
    struct sent_secret *all = arena_alloc(a, g->binding_count + t->target_count + 1, sizeof *all);
    struct sent_secret *s = all;
    for (const struct binding *b = g->bindings; b < g->bindings + g->binding_count; b++, s++) {
        s->source = source_of(a, b);
        for (size_t i = 0; i < b->destination_count; i++)
            *ARENA_PUSH(a, s->destinations.items, s->destinations.count) = b->destinations[i].text;
    }
    for (size_t i = 0; i < t->target_count; i++)
        if (t->targets[i].secret.header) {
            s->source = source_of(a, &t->targets[i].secret);
            *ARENA_PUSH(a, s->destinations.items, s->destinations.count) = t->targets[i].url;
            s++;
        }
    return all;
}

#define WARN(a, list, ...) \
    (*ARENA_PUSH(a, (list)->items, (list)->count) = arena_format(a, __VA_ARGS__))

static void warn_of_process(struct arena *a, const struct process_config *p, struct strings *out) {
    for (const struct grant *g = p->grants; g < p->grants + p->grant_count; g++)
        if (g->store)
            WARN(a, out, "[%s] exposes the credential store %s (%s)", p->table, g->store,
                 grant_kind_name(g->kind));
    for (size_t i = 0; i < p->sockets.count; i++)
        WARN(a, out, "[%s] can use the socket %s, where no rule sees what is sent", p->table,
             p->sockets.items[i]);
    if (p->direct_network)
        WARN(a, out, "[%s] uses the machine's network, with no gateway and no rule", p->table);
}

static struct strings warnings_of(struct arena *a, const struct config *c) {
    const struct routing_config *r = &c->gateway.routing;
    struct strings found = { 0 };
    warn_of_process(a, &c->agent, &found);
    for (size_t i = 0; i < c->tool_count; i++)
        warn_of_process(a, &c->tools[i], &found);
    if (c->gateway.ca_file_count && secrets_of(a, c)->source)
        WARN(a, &found,
             "whoever has the key of a certificate in ca_files can pose as a host that "
             "gets a secret");
    for (size_t i = 0; i < r->host_count; i++)
        WARN(a, &found, "%s is dialled at an address that this file chooses", r->hosts[i].host);
    if (r->proxy)
        WARN(a, &found, "connections go through the proxy %s", r->proxy);
    if (r->passthrough_count || r->publish_count)
        WARN(a, &found, "no rule sees what is sent through `passthrough` or `publish`");
    if (r->allow_link_local)
        WARN(a, &found, "link-local and cloud metadata addresses can be reached");
    for (size_t i = 0; i < c->telemetry.target_count; i++) {
        const struct target_config *t = &c->telemetry.targets[i];
        WARN(a, &found, "records, in which the agent can put anything, are %s %s",
             t->path ? "written to" : "sent to", t->path ? t->path : t->url);
    }
    return found;
}

static void add_line(struct buf *out, const char *label, const char *text) {
    buf_add_str(out, label);
    text_add_inert(out, slice_of(text), TOML_BYTES_MAX);
    buf_add_char(out, '\n');
}

void review_add_text(struct buf *out, const struct config *c) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf key = { 0 };
    add_line(out, "Settings of ", c->file.path);
    add_settings(out, document_of(&a, c), &key);
    add_line(out, "Runs:    ", c->agent.program);
    add_line(out, "In:      ", c->agent.workspace);
    add_line(out, "Policy:  ",
             c->policy ? arena_format(&a,
                                      "%s (it can open your home to the agent, and can change "
                                      "without new trust)",
                                      c->policy->path)
                       : "none, so all that is not granted is refused");
    for (const struct sent_secret *s = secrets_of(&a, c); s->source; s++) {
        SCOPED(buf_free) struct buf line = { 0 };
        buf_printf(&line, "%s is sent to", s->source);
        for (size_t i = 0; i < s->destinations.count; i++)
            buf_printf(&line, "%s %s", i ? "," : "", s->destinations.items[i]);
        add_line(out, "Secret:  ", buf_str(&line));
    }
    struct strings warnings = warnings_of(&a, c);
    for (size_t i = 0; i < warnings.count; i++)
        add_line(out, "Warning: ", warnings.items[i]);
}

void review_add_json(struct buf *out, const struct config *c) {
    SCOPED(arena_free) struct arena a = { 0 };
    buf_add_str(out, "\"settings\":");
    add_value(out, document_of(&a, c));
    buf_add_str(out, ",\"bindings\":[");
    const struct sent_secret *all = secrets_of(&a, c);
    for (const struct sent_secret *s = all; s->source; s++) {
        buf_add_str(out, s == all ? "{\"secret\":" : ",{\"secret\":");
        json_add_string(out, slice_of(s->source));
        buf_add_str(out, ",\"destinations\":");
        json_add_strings(out, s->destinations.items, s->destinations.count);
        buf_add_char(out, '}');
    }
    struct strings warnings = warnings_of(&a, c);
    buf_add_str(out, "],\"warnings\":");
    json_add_strings(out, warnings.items, warnings.count);
}

#include "gateway/credentials/vault.h"

#include "base/io.h"
#include "base/wire.h"

enum { PLACEHOLDER_RANDOM_BYTES = 32, WIRE_STRING_OVERHEAD = 11 };

/* Empty if there is none. */
static const char *value_of(const struct vault *v, const char *name) {
    for (size_t i = 0; name && i < v->variable_count; i++)
        if (strcmp(v->variables[i].name, name) == 0)
            return v->variables[i].value;
    return "";
}

/* The first value stays. */
static void give(struct vault *v, const char *name, struct slice value) {
    if (!*value_of(v, name))
        *ARENA_PUSH(&v->arena, v->variables, v->variable_count) =
            (struct variable){ name, arena_str(&v->arena, value) };
}

static void give_placeholder(struct vault *v, const struct binding *b) {
    unsigned char random[PLACEHOLDER_RANDOM_BYTES];
    SCOPED(buf_free) struct buf text = { 0 };
    random_bytes(random, sizeof random);
    buf_add_str(&text, b->phantom_prefix);
    buf_add_hex(&text, random, sizeof random);
    give(v, b->variable, buf_slice(&text));
}

void vault_open(struct vault *v, const struct config *c) {
    *v = (struct vault){ .config = c };
    for (size_t i = 0; i < c->gateway.binding_count; i++)
        if (c->gateway.bindings[i].variable)
            give_placeholder(v, &c->gateway.bindings[i]);
}

static void put_binding(const struct vault *v, const struct binding *b, struct buf *out) {
    wire_put_u64(out, b->destination_count);
    for (size_t i = 0; i < b->destination_count; i++)
        wire_put_str(out, b->destinations[i].text);
    wire_put_u64(out, b->only_count);
    for (size_t i = 0; i < b->only_count; i++)
        wire_put_str(out, b->only[i]);
    wire_put_str(out, b->name);
    wire_put_u64(out, b->placement);
    wire_put_str(out, b->header);
    wire_put_str(out, b->prefix);
    wire_put_str(out, b->param);
    wire_put_str(out, b->profile ? b->profile : "");
    wire_put_u64(out, b->always);
    wire_put_str(out, value_of(v, b->variable));
}

static const char *secret_or_empty(const struct binding *b) {
    const char *secret = config_secret_of(b);
    return secret ? secret : "";
}

void vault_put(const struct vault *v, struct buf *out) {
    const struct gateway_config *g = &v->config->gateway;
    size_t room = 0;
    wire_put_u64(out, g->binding_count);
    for (size_t i = 0; i < g->binding_count; i++) {
        put_binding(v, &g->bindings[i], out);
        room += strlen(secret_or_empty(&g->bindings[i])) + WIRE_STRING_OVERHEAD;
    }
    buf_reserve(out, room);
    for (size_t i = 0; i < g->binding_count; i++)
        wire_put_str(out, secret_or_empty(&g->bindings[i]));
}

void vault_close(struct vault *v) {
    arena_free(&v->arena);
    *v = (struct vault){ 0 };
}

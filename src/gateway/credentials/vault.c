#include "gateway/credentials/vault.h"

#include "base/io.h"
#include "base/wire.h"
#include "gateway/net/destinations.h"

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

bool vault_open(struct vault *v, const struct config *c, int *keys, struct err *e) {
    *v = (struct vault){ .config = c };
    for (size_t i = 0; i < c->gateway.binding_count; i++)
        if (c->gateway.bindings[i].variable)
            give_placeholder(v, &c->gateway.bindings[i]);
    return !c->gateway.aws_config_file || aws_launcher_start(&v->aws, c, keys, e);
}

static bool sets_region(const struct config *c) {
    for (size_t i = 0; i <= c->tool_count; i++) {
        const struct process_config *p = i ? &c->tools[i - 1] : &c->agent;
        for (const struct variable *v = p->env; v < p->env + p->env_count; v++)
            if (strcmp(v->name, "AWS_REGION") == 0 || strcmp(v->name, "AWS_DEFAULT_REGION") == 0)
                return true;
    }
    return false;
}

bool vault_await(struct vault *v, struct err *e) {
    const struct config *c = v->config;
    SCOPED(buf_free) struct buf region = { 0 };
    if (!c->gateway.aws_config_file)
        return true;
    if (!aws_launcher_await(&v->aws, c, &region, e))
        return false;
    /* A client will not sign without keys. These are the examples in AWS's manuals. */
    give(v, "AWS_ACCESS_KEY_ID", SLICE("AKIAIOSFODNN7EXAMPLE"));
    give(v, "AWS_SECRET_ACCESS_KEY", SLICE("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"));
    /* Some clients prefer one of the pair and some the other, so neither may outvote `env`. */
    if (region.len && !sets_region(c)) {
        give(v, "AWS_REGION", buf_slice(&region));
        give(v, "AWS_DEFAULT_REGION", buf_slice(&region));
    }
    /* Otherwise each client would try the operator's files, and be refused. */
    if (strcmp(c->agent.home, c->operator_home) == 0) {
        give(v, "AWS_CONFIG_FILE", SLICE("/dev/null"));
        give(v, "AWS_SHARED_CREDENTIALS_FILE", SLICE("/dev/null"));
    }
    return true;
}

static void put_binding(const struct vault *v, const struct binding *b, struct buf *out) {
    destinations_put(out, b->destinations, b->destination_count);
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
    aws_launcher_stop(&v->aws);
    arena_free(&v->arena);
    *v = (struct vault){ 0 };
}

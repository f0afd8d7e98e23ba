#include "gateway/settings.h"

#include "base/io.h"
#include "base/wire.h"

enum { PIECE_MAX = 32768, SETTINGS_MAX = 64 << 20, WIRE_STRING_OVERHEAD = 11 };

static void put_binding(struct buf *out, const struct binding *b, const char *placeholder) {
    wire_put_u64(out, b->destination_count);
    for (size_t i = 0; i < b->destination_count; i++)
        wire_put_str(out, b->destinations[i].text);
    wire_put_str(out, b->name);
    wire_put_str(out, b->header);
    wire_put_str(out, b->prefix);
    wire_put_str(out, placeholder);
    wire_put_u64(out, b->always);
}

/* These come last, into room reserved for them, so that growth leaves no copy behind. */
static bool put_secrets(struct buf *out, const struct gateway_config *c, struct err *e) {
    size_t room = 0;
    for (size_t i = 0; i < c->binding_count; i++) {
        const char *secret = getenv(c->bindings[i].variable);
        if (!secret)
            return err_set(e, "%s is not set", c->bindings[i].variable);
        room += strlen(secret) + WIRE_STRING_OVERHEAD;
    }
    buf_reserve(out, room);
    for (size_t i = 0; i < c->binding_count; i++)
        wire_put_str(out, getenv(c->bindings[i].variable));
    return true;
}

bool settings_send(int control, const struct gateway_config *c, const char *const *placeholders,
                   bool needs_body_bytes, struct err *e) {
    SCOPED(buf_wipe) struct buf out = { 0 };
    wire_put_u64(&out, needs_body_bytes);
    wire_put_u64(&out, c->ca_file_count);
    for (size_t i = 0; i < c->ca_file_count; i++) {
        wire_put_str(&out, c->ca_files[i].source.name);
        wire_put_slice(&out, c->ca_files[i].source.text);
    }
    routes_put(&out, &c->routing);
    wire_put_u64(&out, c->binding_count);
    for (size_t i = 0; i < c->binding_count; i++)
        put_binding(&out, &c->bindings[i], placeholders[i]);
    if (!put_secrets(&out, c, e))
        return false;
    if (out.len > SETTINGS_MAX)
        return err_set(e, "the gateway's settings are larger than %d MiB", SETTINGS_MAX >> 20);

    bool sent = message_send(control, &out.len, sizeof out.len, NULL, 0);
    for (size_t at = 0; sent && at < out.len; at += PIECE_MAX) {
        size_t left = out.len - at;
        sent = message_send(control, out.ptr + at, left < PIECE_MAX ? left : PIECE_MAX, NULL, 0);
    }
    return sent || err_set(e, "send the gateway its settings: %m");
}

static bool get_credential(struct wire *in, struct arena *a, struct credential *c, struct err *e) {
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--)
        if (!destination_parse(a, slice_of(wire_str(in, SETTINGS_MAX)),
                               ARENA_PUSH(a, c->destinations, c->destination_count), e))
            return false;
    c->name = wire_str(in, SETTINGS_MAX);
    c->header = wire_str(in, SETTINGS_MAX);
    c->prefix = wire_str(in, SETTINGS_MAX);
    c->placeholder = wire_str(in, SETTINGS_MAX);
    c->always = wire_u64(in, 1);
    return true;
}

static bool get_settings(struct wire *in, struct settings *s, struct err *e) {
    struct arena *a = &s->arena;
    s->needs_body_bytes = wire_u64(in, 1);
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--) {
        struct source *file = ARENA_PUSH(a, s->ca_files, s->ca_file_count);
        file->name = wire_str(in, SETTINGS_MAX);
        file->text = wire_slice(in, SETTINGS_MAX);
    }
    if (!routes_get(in, a, &s->routes, e))
        return false;
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--)
        if (!get_credential(in, a, ARENA_PUSH(a, s->credentials, s->credential_count), e))
            return false;
    for (size_t i = 0; i < s->credential_count; i++)
        s->credentials[i].secret = wire_str(in, SETTINGS_MAX);
    return wire_done(in) || err_set(e, "the settings are malformed");
}

bool settings_receive(int control, struct settings *out, struct err *e) {
    size_t len = 0;
    *out = (struct settings){ 0 };
    if (message_receive(control, &len, sizeof len, NULL) != sizeof len || len > SETTINGS_MAX)
        return err_set(e, "no settings came");
    char *bytes = arena_alloc(&out->arena, len, 1);
    for (size_t at = 0; at < len;) {
        ssize_t got = message_receive(control, bytes + at, len - at, NULL);
        if (got <= 0)
            return err_set(e, "the settings were cut short");
        at += (size_t)got;
    }
    return get_settings(&(struct wire){ .rest = { bytes, len } }, out, e);
}

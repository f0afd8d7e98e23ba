#include "gateway/settings.h"

#include "base/io.h"
#include "base/wire.h"

enum { PIECE_MAX = 32768, SETTINGS_MAX = 64 << 20 };

bool settings_send(int control, const struct gateway_config *c, const struct vault *vault,
                   struct err *e) {
    SCOPED(buf_wipe) struct buf out = { 0 };
    wire_put_u64(&out, c->ca_file_count);
    for (size_t i = 0; i < c->ca_file_count; i++) {
        wire_put_str(&out, c->ca_files[i].source.name);
        wire_put_slice(&out, c->ca_files[i].source.text);
    }
    routes_put(&out, &c->routing);
    fields_put(&out, c);
    remote_servers_put(&out, c);
    vault_put(vault, &out);
    if (out.len > SETTINGS_MAX)
        return err_set(e, "the gateway's settings are larger than %d MiB", SETTINGS_MAX >> 20);

    bool sent = message_send(control, &out.len, sizeof out.len, NULL, 0);
    for (size_t at = 0; sent && at < out.len; at += PIECE_MAX) {
        size_t left = out.len - at;
        sent = message_send(control, out.ptr + at, left < PIECE_MAX ? left : PIECE_MAX, NULL, 0);
    }
    return sent || err_set(e, "send the gateway its settings: %m");
}

static bool get_settings(struct wire *in, struct settings *s, struct err *e) {
    struct arena *a = &s->arena;
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--) {
        struct source *file = ARENA_PUSH(a, s->ca_files, s->ca_file_count);
        file->name = wire_str(in, SETTINGS_MAX);
        file->text = wire_slice(in, SETTINGS_MAX);
    }
    if (!routes_get(in, a, &s->routes, e) || !fields_get(in, a, &s->fields, e) ||
        !remote_servers_get(in, a, &s->servers, e))
        return false;
    if (!(s->credentials = credentials_get(in, a, e)))
        return false;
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

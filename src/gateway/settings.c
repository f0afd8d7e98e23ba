#include "gateway/settings.h"

#include "base/io.h"
#include "base/wire.h"

enum { PIECE_MAX = 32768 };

bool parcel_send(int control, struct slice bytes) {
    bool sent = message_send(control, &bytes.len, sizeof bytes.len, NULL, 0);
    for (size_t at = 0; sent && at < bytes.len; at += PIECE_MAX) {
        size_t left = bytes.len - at;
        sent = message_send(control, bytes.ptr + at, left < PIECE_MAX ? left : PIECE_MAX, NULL, 0);
    }
    return sent;
}

bool parcel_receive(int control, struct arena *a, struct slice *out) {
    size_t len = 0;
    if (message_receive(control, &len, sizeof len, NULL) != sizeof len || len > PARCEL_MAX)
        return false;
    char *bytes = arena_alloc(a, len, 1);
    for (size_t at = 0; at < len;) {
        ssize_t got = message_receive(control, bytes + at, len - at, NULL);
        if (got <= 0)
            return false;
        at += (size_t)got;
    }
    *out = (struct slice){ bytes, len };
    return true;
}

void settings_put_network(struct buf *out, const struct gateway_config *c) {
    wire_put_u64(out, c->ca_file_count);
    for (size_t i = 0; i < c->ca_file_count; i++) {
        wire_put_str(out, c->ca_files[i].source.name);
        wire_put_slice(out, c->ca_files[i].source.text);
    }
    routes_put(out, &c->routing);
}

bool settings_get_network(struct wire *in, struct settings *s, struct err *e) {
    for (uint64_t n = wire_u64(in, in->rest.len); n > 0; n--) {
        struct source *file = ARENA_PUSH(&s->arena, s->ca_files, s->ca_file_count);
        file->name = wire_str(in, PARCEL_MAX);
        file->text = wire_slice(in, PARCEL_MAX);
    }
    return routes_get(in, &s->arena, &s->routes, e);
}

bool settings_trust(const struct settings *s, struct tls *tls, struct err *e) {
    for (size_t i = 0; i < s->ca_file_count; i++)
        if (!tls_trust(tls, s->ca_files[i].text, e))
            return err_wrap(e, "%s", s->ca_files[i].name);
    return true;
}

bool settings_send(int control, const struct gateway_config *c, const struct vault *vault, int keys,
                   struct err *e) {
    SCOPED(buf_wipe) struct buf out = { 0 };
    settings_put_network(&out, c);
    fields_put(&out, c);
    remote_servers_put(&out, c);
    vault_put(vault, &out);
    if (out.len > PARCEL_MAX)
        return err_set(e, "the gateway's settings are larger than %d MiB", PARCEL_MAX >> 20);
    return (message_send(control, "", 1, &keys, keys >= 0) &&
            parcel_send(control, buf_slice(&out))) ||
           err_set(e, "send the gateway its settings: %m");
}

static bool get_settings(struct wire *in, struct settings *s, struct err *e) {
    struct arena *a = &s->arena;
    if (!settings_get_network(in, s, e) || !fields_get(in, a, &s->fields, e) ||
        !remote_servers_get(in, a, &s->servers, e))
        return false;
    if (!(s->credentials = credentials_get(in, a, e)))
        return false;
    return wire_done(in) || err_set(e, "the settings are malformed");
}

bool settings_receive(int control, struct settings *out, struct err *e) {
    struct wire in = { 0 };
    SCOPED(enclosed_close) struct enclosed with;
    *out = (struct settings){ 0 };
    if (message_receive(control, &(char){ 0 }, 1, &with) != 1 ||
        !parcel_receive(control, &out->arena, &in.rest))
        return err_set(e, "the settings did not come whole");
    out->keys = take_fd(&with.fds[0]);
    return get_settings(&in, out, e);
}

#include "gateway/compose.h"

#include <inttypes.h>

#define MARKER "x-strands-box-egress"

static bool is_for_one_hop(const struct http_head *h, struct slice name) {
    static const char *const names[] = {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    };
    for (size_t i = 0; i < COUNT(names); i++)
        if (slice_is_nocase(name, names[i]))
            return true;
    return http_field_lists(h, "connection", name);
}

static void add_field(struct buf *out, const struct http_field *f, struct secrets secrets) {
    buf_add(out, f->name);
    buf_add_str(out, ": ");
    scrub_whole(secrets, f->value, out);
    buf_add_str(out, "\r\n");
}

static void end_head(struct buf *out, struct delivery d) {
    if (d.framing == FRAMING_LENGTH)
        buf_printf(out, "Content-Length: %" PRIu64 "\r\n", d.length);
    if (d.framing == FRAMING_CHUNKED)
        buf_add_str(out, "Transfer-Encoding: chunked\r\n");
    if (d.last)
        buf_add_str(out, "Connection: close\r\n");
    buf_add_str(out, "\r\n");
}

static bool is_replaced(struct amendments with, struct slice name) {
    return slice_is_nocase(name, "host") || slice_is_nocase(name, "content-length") ||
           (with.uncompressed && slice_is_nocase(name, "accept-encoding")) ||
           (with.spooled && slice_is_nocase(name, "expect"));
}

void compose_request(struct buf *out, const struct http_head *h, const struct target *t,
                     struct amendments with, struct delivery d) {
    buf_printf(out, "%.*s %s%.*s HTTP/1.1\r\nHost: ", SLICE_ARG(h->method), t->path,
               SLICE_ARG(t->query));
    endpoint_add(out, &t->endpoint);
    buf_add_str(out, "\r\n");
    for (size_t i = 0; i < h->field_count; i++) {
        struct slice name = h->fields[i].name;
        if (h->fields[i].sensitive || (!is_for_one_hop(h, name) && !is_replaced(with, name)))
            add_field(out, &h->fields[i], (struct secrets){ 0 });
    }
    if (with.uncompressed)
        buf_add_str(out, "Accept-Encoding: identity\r\n");
    end_head(out, d);
}

void compose_reply(struct buf *out, const struct http_head *h, struct secrets secrets,
                   struct delivery d) {
    buf_printf(out, "HTTP/1.1 %u ", h->status);
    scrub_whole(secrets, h->reason, out);
    buf_add_str(out, "\r\n");
    /* Where no body follows, as after HEAD, the length describes the resource and frames nothing.
     */
    bool keeps_length = d.framing == FRAMING_NONE && h->status >= 200;
    for (size_t i = 0; i < h->field_count; i++) {
        struct slice name = h->fields[i].name;
        if (!is_for_one_hop(h, name) && !slice_is_nocase(name, MARKER) &&
            (keeps_length || !slice_is_nocase(name, "content-length")) &&
            !scrub_finds_any(secrets, name))
            add_field(out, &h->fields[i], secrets);
    }
    end_head(out, d);
}

static const char *reason_for(unsigned status) {
    static const struct {
        unsigned status;
        const char *reason;
    } reasons[] = {
        { 400, "Bad Request" },       { 403, "Forbidden" },
        { 413, "Content Too Large" }, { 431, "Request Header Fields Too Large" },
        { 502, "Bad Gateway" },       { 503, "Service Unavailable" },
    };
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "";
}

void compose_notice(struct buf *out, struct notice n) {
    const char *from = n.status == 403 ? "" : "box: ";
    buf_printf(out, "HTTP/1.1 %u %s\r\nContent-Type: text/plain; charset=utf-8\r\n", n.status,
               reason_for(n.status));
    if (n.status == 403)
        buf_add_str(out, MARKER ": refused\r\n");
    end_head(out, (struct delivery){ FRAMING_LENGTH, strlen(from) + strlen(n.text) + 1, n.last });
    if (!n.head_only)
        buf_printf(out, "%s%s\n", from, n.text);
}

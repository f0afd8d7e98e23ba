#include "gateway/http/grpc.h"

enum { PREFIX_SIZE = 5, WEB_TRAILERS = 0x80 };

bool grpc_is_type_of(const struct http_head *h) {
    struct slice type;
    return http_field_count(h, "content-type", &type) == 1 &&
           slice_skip(&type, SLICE("application/grpc")) && !slice_starts(type, SLICE("-web-text"));
}

bool grpc_advance(struct grpc_position *at, struct slice content) {
    for (size_t used = 0; used < content.len;) {
        if (at->prefix_seen < PREFIX_SIZE) {
            unsigned char byte = (unsigned char)content.ptr[used++];
            at->garbled |= at->prefix_seen == 0 && byte != 0 && byte != WEB_TRAILERS;
            at->left = at->prefix_seen++ ? at->left << 8 | byte : 0;
        } else {
            uint32_t len =
                content.len - used < at->left ? (uint32_t)(content.len - used) : at->left;
            at->left -= len;
            used += len;
        }
        if (at->prefix_seen == PREFIX_SIZE && at->left == 0)
            at->prefix_seen = 0;
    }
    return at->prefix_seen == 0;
}

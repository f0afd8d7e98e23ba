#include "gateway/http/body.h"

static bool declared_framing(const struct http_head *h, struct http_body *out, struct err *e) {
    struct slice length = { 0 }, coding = { 0 };
    size_t lengths = http_field_count(h, "content-length", &length);
    size_t codings = http_field_count(h, "transfer-encoding", &coding);
    *out = (struct http_body){ 0 };
    if (lengths + codings > 1)
        return err_set(e, "Content-Length or Transfer-Encoding is repeated, or both are given");
    if (codings) {
        if (h->http10 || !slice_is_nocase(coding, "chunked"))
            return err_set(e, "the only Transfer-Encoding is chunked, in HTTP/1.1");
        *out = (struct http_body){ .framing = FRAMING_CHUNKED, .at = BODY_AT_SIZE };
    } else if (lengths) {
        if (!slice_to_u64(length, INT64_MAX, &out->length))
            return err_set(e, "Content-Length is not a number");
        out->framing = FRAMING_LENGTH;
        out->left = out->length;
        out->at = out->left ? BODY_AT_DATA : BODY_AT_END;
    }
    return true;
}

bool http_request_body(const struct http_head *h, struct http_body *out, struct err *e) {
    return declared_framing(h, out, e);
}

bool http_reply_body(const struct http_head *h, struct slice method, struct http_body *out,
                     struct err *e) {
    if (!declared_framing(h, out, e))
        return false;
    if (h->status < 200 || h->status == 204 || h->status == 304 || slice_is(method, "HEAD"))
        *out = (struct http_body){ 0 };
    else if (out->framing == FRAMING_NONE)
        *out = (struct http_body){ .framing = FRAMING_CLOSE, .at = BODY_AT_DATA };
    return true;
}

/* chunk-size = 1*HEXDIG [ BWS ";" extensions ] */
static bool on_size(struct http_body *b, struct slice line, struct err *e) {
    size_t digits = 0;
    for (b->left = 0; digits < line.len && hex_digit(line.ptr[digits]) >= 0; digits++) {
        if (b->left > INT64_MAX / 16)
            return err_set(e, "a chunk's size is too large");
        b->left = b->left * 16 + (uint64_t)hex_digit(line.ptr[digits]);
    }
    struct slice rest = http_trim((struct slice){ line.ptr + digits, line.len - digits });
    if (digits == 0 || (rest.len > 0 && rest.ptr[0] != ';') || !http_is_text(rest))
        return err_set(e, "a chunk's size is malformed");
    b->at = b->left ? BODY_AT_DATA : BODY_AT_TRAILER;
    return true;
}

static bool on_line(struct http_body *b, struct slice line, struct err *e) {
    if (!slice_ends(line, SLICE("\r")))
        return err_set(e, "a chunk's line does not end in CR LF");
    line.len--;
    if (b->at == BODY_AT_SIZE)
        return on_size(b, line, e);
    if (b->at == BODY_AT_DATA_END) {
        b->at = BODY_AT_SIZE;
        return line.len == 0 || err_set(e, "a chunk is longer than its size");
    }
    b->trailer_bytes += line.len + 2;
    if (b->trailer_bytes > HTTP_HEAD_MAX)
        return err_set(e, "the trailers are longer than %d bytes", HTTP_HEAD_MAX);
    if (line.len == 0)
        b->at = BODY_AT_END;
    return true;
}

static enum body_step take_data(struct http_body *b, struct slice *in, struct slice *data) {
    bool counted = b->framing != FRAMING_CLOSE;
    size_t len = counted && b->left < in->len ? b->left : in->len;
    if (len == 0 || !slice_take(in, len, data))
        return BODY_HUNGRY;
    if (counted)
        b->left -= len;
    if (counted && b->left == 0)
        b->at = b->framing == FRAMING_CHUNKED ? BODY_AT_DATA_END : BODY_AT_END;
    return BODY_DATA;
}

enum body_step http_body_next(struct http_body *b, struct slice *in, struct slice *data,
                              struct err *e) {
    while (b->at != BODY_AT_END) {
        if (b->at == BODY_AT_DATA)
            return take_data(b, in, data);
        struct slice line;
        bool whole = slice_cut(in, '\n', &line);
        if ((whole ? line.len : in->len) >= HTTP_CHUNK_LINE_MAX) {
            err_format(e, "a chunk's line is longer than %d bytes", HTTP_CHUNK_LINE_MAX);
            return BODY_BAD;
        }
        if (!whole)
            return BODY_HUNGRY;
        bool trails = b->at == BODY_AT_TRAILER;
        if (!on_line(b, line, e))
            return BODY_BAD;
        if (trails && b->at != BODY_AT_END) {
            *data = (struct slice){ line.ptr, line.len - 1 };
            return BODY_TRAILER;
        }
    }
    return BODY_END;
}

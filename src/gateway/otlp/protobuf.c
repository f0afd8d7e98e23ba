#include "gateway/otlp/protobuf.h"

#include "base/wire.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>

enum wire_type { WIRE_VARINT = 0, WIRE_64 = 1, WIRE_SIZED = 2, WIRE_32 = 5 };

static const enum wire_type wire_types[OTLP_TYPES] = {
    [OTLP_MESSAGE] = WIRE_SIZED,  [OTLP_STRING] = WIRE_SIZED,  [OTLP_BYTES] = WIRE_SIZED,
    [OTLP_TRACE_ID] = WIRE_SIZED, [OTLP_SPAN_ID] = WIRE_SIZED, [OTLP_BOOL] = WIRE_VARINT,
    [OTLP_INT32] = WIRE_VARINT,   [OTLP_SINT32] = WIRE_VARINT, [OTLP_UINT32] = WIRE_VARINT,
    [OTLP_FIXED32] = WIRE_32,     [OTLP_INT64] = WIRE_VARINT,  [OTLP_SFIXED64] = WIRE_64,
    [OTLP_UINT64] = WIRE_VARINT,  [OTLP_FIXED64] = WIRE_64,    [OTLP_DOUBLE] = WIRE_64,
};

struct reader {
    size_t depth, values;
    struct err *e;
};

struct raw {
    uint64_t number;
    struct slice bytes;
};

/* Protobuf's varints and sized values are laid out as our own are. */
static bool take_raw(struct wire *in, uint64_t type, struct raw *out) {
    *out = (struct raw){ 0 };
    if (type == WIRE_VARINT) {
        out->number = wire_u64(in, UINT64_MAX);
    } else if (type == WIRE_SIZED) {
        out->bytes = wire_slice(in, in->rest.len);
    } else if ((type == WIRE_64 || type == WIRE_32) &&
               slice_take(&in->rest, type == WIRE_64 ? 8 : 4, &out->bytes)) {
        memcpy(&out->number, out->bytes.ptr, out->bytes.len);
        out->number = le64toh(out->number);
    } else {
        return false;
    }
    return !in->bad;
}

static json_t *double_of(uint64_t bits) {
    double d;
    memcpy(&d, &bits, sizeof d);
    return isfinite(d) ? json_real(d)
                       : json_string(isnan(d) ? "NaN"
                                     : d > 0  ? "Infinity"
                                              : "-Infinity");
}

static json_t *encoded(enum otlp_type type, struct slice bytes) {
    SCOPED(buf_free) struct buf text = { 0 };
    if (type == OTLP_BYTES) {
        unsigned char *room = (unsigned char *)buf_reserve(&text, bytes.len / 3 * 4 + 5);
        buf_grew(&text,
                 (size_t)EVP_EncodeBlock(room, (const unsigned char *)bytes.ptr, (int)bytes.len));
    } else {
        buf_add_hex(&text, bytes.ptr, bytes.len);
    }
    return json_stringn_nocheck(buf_str(&text), text.len);
}

/* A number that is too wide for its field loses its high bits, as protobuf says. */
static json_t *scalar_of(enum otlp_type type, struct raw raw) {
    uint32_t low = (uint32_t)raw.number;
    switch (type) {
    case OTLP_STRING:
        return json_stringn_nocheck(raw.bytes.ptr, raw.bytes.len);
    case OTLP_BOOL:
        return json_boolean(raw.number);
    case OTLP_INT32:
        return json_integer((int32_t)low);
    case OTLP_SINT32:
        return json_integer((int32_t)(low & 1 ? ~(low >> 1) : low >> 1));
    case OTLP_UINT32:
    case OTLP_FIXED32:
        return json_integer(low);
    case OTLP_INT64:
    case OTLP_SFIXED64:
        return json_integer((int64_t)raw.number);
    case OTLP_UINT64:
    case OTLP_FIXED64:
        return json_sprintf("%" PRIu64, raw.number);
    case OTLP_DOUBLE:
        return double_of(raw.number);
    default:
        return encoded(type, raw.bytes);
    }
}

/* Takes the value, and lends it back. */
static json_t *store(json_t *object, const struct otlp_field *f, json_t *value) {
    json_t *list = f->traits & OTLP_REPEATED ? json_object_get(object, f->name) : NULL;
    if (f->traits & OTLP_REPEATED && !list)
        json_object_set_new_nocheck(object, f->name, list = json_array());
    if ((f->traits & OTLP_REPEATED ? json_array_append_new(list, value)
                                   : json_object_set_new_nocheck(object, f->name, value)) < 0)
        die("out of memory");
    return value;
}

static bool read_message(struct reader *r, const struct otlp_field *message, struct slice bytes,
                         json_t *object);

/* Of a field that comes twice the last counts, except that two messages are merged. */
static bool read_value(struct reader *r, const struct otlp_field *f, struct raw raw,
                       json_t *object) {
    if (++r->values > OTLP_VALUES_MAX)
        return err_set(r->e, "it holds more than %d values", OTLP_VALUES_MAX);
    if (f->type != OTLP_MESSAGE) {
        store(object, f, scalar_of(f->type, raw));
        return true;
    }
    json_t *earlier = f->traits & OTLP_REPEATED ? NULL : json_object_get(object, f->name);
    return read_message(r, f->message, raw.bytes,
                        earlier ? earlier : store(object, f, json_object()));
}

static bool read_packed(struct reader *r, const struct otlp_field *f, struct slice bytes,
                        json_t *object) {
    for (struct wire in = { .rest = bytes }; in.rest.len;) {
        struct raw raw;
        if (!take_raw(&in, wire_types[f->type], &raw))
            return err_set(r->e, "`%s` is cut short", f->name);
        if (!read_value(r, f, raw, object))
            return false;
    }
    return true;
}

static bool read_field(struct reader *r, const struct otlp_field *message, struct wire *in,
                       json_t *object) {
    uint64_t tag = wire_u64(in, UINT32_MAX), type = tag & 7;
    struct raw raw;
    if (tag >> 3 == 0 || !take_raw(in, type, &raw))
        return err_set(r->e, "it is not well-formed protobuf");
    const struct otlp_field *f = message;
    while (f->name && f->number != tag >> 3)
        f++;
    if (!f->name)
        return true;
    for (const struct otlp_field *other = message; f->traits & OTLP_CHOICE && other->name; other++)
        if (other != f && other->traits & OTLP_CHOICE)
            json_object_del(object, other->name);
    if (type == wire_types[f->type])
        return read_value(r, f, raw, object);
    if (type == WIRE_SIZED && f->traits & OTLP_REPEATED)
        return read_packed(r, f, raw.bytes, object);
    return err_set(r->e, "`%s` has the wrong type", f->name);
}

static bool read_message(struct reader *r, const struct otlp_field *message, struct slice bytes,
                         json_t *object) {
    if (++r->depth > OTLP_DEPTH_MAX)
        return err_set(r->e, "it is nested more than %d deep", OTLP_DEPTH_MAX);
    for (struct wire in = { .rest = bytes }; in.rest.len;)
        if (!read_field(r, message, &in, object))
            return false;
    r->depth--;
    return true;
}

json_t *protobuf_read(const struct otlp_field *message, struct slice bytes, struct err *e) {
    json_t *root = json_object();
    if (read_message(&(struct reader){ .e = e }, message, bytes, root))
        return root;
    json_decref(root);
    return NULL;
}

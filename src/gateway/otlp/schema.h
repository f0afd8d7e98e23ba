/* schema.h: the messages of OTLP 1.x, as tables. Only what is listed here is ever passed on. */
#pragma once

#include "journal/otlp.h"

enum {
    OTLP_DEPTH_MAX = 48,       /* Messages within messages. */
    OTLP_VALUES_MAX = 1 << 18, /* In one request, since each costs memory. */
};

enum otlp_type {
    OTLP_MESSAGE,
    OTLP_STRING,
    OTLP_BYTES,
    OTLP_TRACE_ID,
    OTLP_SPAN_ID,
    OTLP_BOOL,
    OTLP_INT32, /* Enums too. */
    OTLP_SINT32,
    OTLP_UINT32,
    OTLP_FIXED32,
    OTLP_INT64,
    OTLP_SFIXED64,
    OTLP_UINT64,
    OTLP_FIXED64,
    OTLP_DOUBLE,
    OTLP_TYPES
};

enum otlp_trait {
    OTLP_REPEATED = 1,
    OTLP_CHOICE = 2, /* Of the message's one `oneof`. */
    OTLP_ALWAYS =
        4, /* Written even if it is absent, so that a reader of the file can rely on it. */
    OTLP_NAMING = 8, /* Says who speaks, so it may not be one of the box's names. */
};

/* A message is an array of these, which ends in a null name. */
struct otlp_field {
    uint32_t number;
    const char *name; /* In JSON. */
    enum otlp_type type;
    unsigned traits;
    const struct otlp_field *message;
};

/* Each has one field, the list of resources. */
extern const struct otlp_field *const otlp_requests[OTLP_SIGNALS];
extern const struct otlp_field otlp_attribute[];

static inline size_t otlp_id_bytes(enum otlp_type type) {
    return type == OTLP_TRACE_ID ? 16 : 8;
}

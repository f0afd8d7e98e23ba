/* catalogue.h: an MCP server's tools, as a confined process describes them to the monitor. */
#pragma once

#include "base/slice.h"

enum {
    CATALOGUE_TOOLS_MAX = 4096,
    CATALOGUE_SHAPES_MAX = 65536, /* Of all its tools together. */
    CATALOGUE_NAME_MAX = 256,     /* Of a tool, or of a member. Each is UTF-8 with no NUL. */
    CATALOGUE_DEPTH_MAX = 16,     /* Of a shape, and of a call's arguments. */
    CATALOGUE_DIGEST_SIZE = 32,
};

enum shape_kind {
    SHAPE_OPAQUE, /* No Cedar type fits, so no rule can read it. */
    SHAPE_STRING,
    SHAPE_BOOL,
    SHAPE_LONG,
    SHAPE_SET,
    SHAPE_RECORD,
    SHAPE_KINDS
};

/* The type of an argument. */
struct shape {
    enum shape_kind kind;
    const char *name;            /* As a member of a record; otherwise empty. */
    bool optional;               /* It may be absent or null. */
    const struct shape *members; /* A record's, with distinct names; or a set's one element. */
    size_t member_count;
};

struct tool {
    const char *name;
    unsigned char description[CATALOGUE_DIGEST_SIZE]; /* Digests all of it but its schemas. */
    unsigned char schema[CATALOGUE_DIGEST_SIZE];
    struct shape input; /* A record. */
};

struct catalogue {
    const char *server;
    const struct tool *tools;
    size_t tool_count;
    bool
        complete; /* It is the server's whole list. Otherwise it is a page, and is only screened. */
};

/* fields.h: the [gateway.fields.NAME] tables, which show rules a value from inside a request. */
#pragma once

#include "config/destination.h"

enum { FIELDS_MAX = 32, FIELD_NAME_MAX = 32, FIELD_TEXT_MAX = 1024 };

enum field_source { FIELD_FROM_BODY, FIELD_FROM_QUERY, FIELD_FROM_HEADER, FIELD_SOURCES };
enum field_type { FIELD_LONG, FIELD_STRING, FIELD_BOOL, FIELD_TYPES };

struct field_config {
    const char *name; /* An identifier, and no reserved word. */
    enum field_type type;
    struct destination *destinations;
    size_t destination_count;
    const char *method; /* Null for any. */
    enum field_source source;
    const char *key; /* What follows "body.", "query." or "header.". */
};

struct gateway_config;
struct loader;
struct toml_value;

/* For the loader. `tables` may be null. */
void fields_read(struct loader *l, const struct toml_value *tables, struct gateway_config *out);

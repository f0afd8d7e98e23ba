/* clean.h: turns a sandbox's OTLP export request into text that cannot pass for the box's own. A
 * pure function of hostile bytes. Nothing is copied: each value is checked against schema.h and
 * written anew. Attributes that bear one of the box's names are left out, and other such names get
 * OTLP_RENAMED in front. No error quotes the input. */
#pragma once

#include "base/err.h"
#include "journal/otlp.h"

#define OTLP_RENAMED "agent."

enum { OTLP_BODY_MAX = 4 << 20 };

enum otlp_encoding { OTLP_PROTOBUF, OTLP_JSON };

/* Appends each resource that has a scope, as JSON that begins with OTLP_RESOURCE_OPENING, and a
 * newline. They come to at most OTLP_RESOURCE_MAX bytes. Appends nothing if it fails. */
MUST_USE bool otlp_clean(enum otlp_signal signal, enum otlp_encoding encoding, struct slice body,
                         struct buf *out, struct err *e);

/* protobuf.h: reads a protobuf message into its OTLP/JSON form. Performs no I/O, and the bytes are
 * hostile. Fields that the table lacks are skipped; groups, and a field of the wrong wire type, are
 * refused. No error quotes the input. */
#pragma once

#include "base/err.h"
#include "gateway/otlp/schema.h"

#include <jansson.h>

/* The caller owns the object, whose strings may be any bytes. Null after an error. */
MUST_USE json_t *protobuf_read(const struct otlp_field *message, struct slice bytes, struct err *e);

#include "gateway/otlp/schema.h"

#define ONE(fields) OTLP_MESSAGE, .message = (fields)
#define MANY(fields) OTLP_MESSAGE, OTLP_REPEATED, (fields)
#define PLAIN(kind) .type = (kind)
#define NAMING OTLP_STRING, .traits = OTLP_NAMING
#define CHOICE(kind) (kind), .traits = OTLP_CHOICE
#define LIST(kind) (kind), .traits = OTLP_REPEATED

/* ---- Common ---- */

static const struct otlp_field any_value[8];

const struct otlp_field otlp_attribute[] = {
    { 1, "key", OTLP_STRING, .traits = OTLP_ALWAYS },
    { 2, "value", OTLP_MESSAGE, OTLP_ALWAYS, any_value },
    { 0 },
};

static const struct otlp_field array_value[] = { { 1, "values", MANY(any_value) }, { 0 } };
static const struct otlp_field map_value[] = { { 1, "values", MANY(otlp_attribute) }, { 0 } };

static const struct otlp_field any_value[8] = {
    { 1, "stringValue", CHOICE(OTLP_STRING) },
    { 2, "boolValue", CHOICE(OTLP_BOOL) },
    { 3, "intValue", CHOICE(OTLP_INT64) },
    { 4, "doubleValue", CHOICE(OTLP_DOUBLE) },
    { 5, "arrayValue", OTLP_MESSAGE, OTLP_CHOICE, array_value },
    { 6, "kvlistValue", OTLP_MESSAGE, OTLP_CHOICE, map_value },
    { 7, "bytesValue", CHOICE(OTLP_BYTES) },
    { 0 },
};

/* It comes first in each list of scopes, which gives OTLP_RESOURCE_OPENING. */
static const struct otlp_field resource[] = {
    { 1, "attributes", OTLP_MESSAGE, OTLP_REPEATED | OTLP_ALWAYS, otlp_attribute },
    { 2, "droppedAttributesCount", PLAIN(OTLP_UINT32) },
    { 0 },
};

static const struct otlp_field scope[] = {
    { 1, "name", OTLP_STRING, .traits = OTLP_NAMING | OTLP_ALWAYS },
    { 2, "version", PLAIN(OTLP_STRING) },
    { 3, "attributes", MANY(otlp_attribute) },
    { 4, "droppedAttributesCount", PLAIN(OTLP_UINT32) },
    { 0 },
};

/* ---- Logs ---- */

static const struct otlp_field log_record[] = {
    { 1, "timeUnixNano", PLAIN(OTLP_FIXED64) },
    { 2, "severityNumber", PLAIN(OTLP_INT32) },
    { 3, "severityText", PLAIN(OTLP_STRING) },
    { 5, "body", ONE(any_value) },
    { 6, "attributes", OTLP_MESSAGE, OTLP_REPEATED | OTLP_ALWAYS, otlp_attribute },
    { 7, "droppedAttributesCount", PLAIN(OTLP_UINT32) },
    { 8, "flags", PLAIN(OTLP_FIXED32) },
    { 9, "traceId", PLAIN(OTLP_TRACE_ID) },
    { 10, "spanId", PLAIN(OTLP_SPAN_ID) },
    { 11, "observedTimeUnixNano", PLAIN(OTLP_FIXED64) },
    { 12, "eventName", NAMING },
    { 0 },
};

/* ---- Traces ---- */

static const struct otlp_field span_event[] = {
    { 1, "timeUnixNano", PLAIN(OTLP_FIXED64) },
    { 2, "name", NAMING },
    { 3, "attributes", MANY(otlp_attribute) },
    { 4, "droppedAttributesCount", PLAIN(OTLP_UINT32) },
    { 0 },
};

static const struct otlp_field span_link[] = {
    { 1, "traceId", PLAIN(OTLP_TRACE_ID) },
    { 2, "spanId", PLAIN(OTLP_SPAN_ID) },
    { 3, "traceState", PLAIN(OTLP_STRING) },
    { 4, "attributes", MANY(otlp_attribute) },
    { 5, "droppedAttributesCount", PLAIN(OTLP_UINT32) },
    { 6, "flags", PLAIN(OTLP_FIXED32) },
    { 0 },
};

static const struct otlp_field span_status[] = {
    { 2, "message", PLAIN(OTLP_STRING) },
    { 3, "code", PLAIN(OTLP_INT32) },
    { 0 },
};

static const struct otlp_field span[] = {
    { 1, "traceId", PLAIN(OTLP_TRACE_ID) },
    { 2, "spanId", PLAIN(OTLP_SPAN_ID) },
    { 3, "traceState", PLAIN(OTLP_STRING) },
    { 4, "parentSpanId", PLAIN(OTLP_SPAN_ID) },
    { 5, "name", NAMING },
    { 6, "kind", PLAIN(OTLP_INT32) },
    { 7, "startTimeUnixNano", PLAIN(OTLP_FIXED64) },
    { 8, "endTimeUnixNano", PLAIN(OTLP_FIXED64) },
    { 9, "attributes", MANY(otlp_attribute) },
    { 10, "droppedAttributesCount", PLAIN(OTLP_UINT32) },
    { 11, "events", MANY(span_event) },
    { 12, "droppedEventsCount", PLAIN(OTLP_UINT32) },
    { 13, "links", MANY(span_link) },
    { 14, "droppedLinksCount", PLAIN(OTLP_UINT32) },
    { 15, "status", ONE(span_status) },
    { 16, "flags", PLAIN(OTLP_FIXED32) },
    { 0 },
};

/* ---- Metrics ---- */

static const struct otlp_field exemplar[] = {
    { 2, "timeUnixNano", PLAIN(OTLP_FIXED64) },
    { 3, "asDouble", CHOICE(OTLP_DOUBLE) },
    { 4, "spanId", PLAIN(OTLP_SPAN_ID) },
    { 5, "traceId", PLAIN(OTLP_TRACE_ID) },
    { 6, "asInt", CHOICE(OTLP_SFIXED64) },
    { 7, "filteredAttributes", MANY(otlp_attribute) },
    { 0 },
};

static const struct otlp_field number_point[] = {
    { 2, "startTimeUnixNano", PLAIN(OTLP_FIXED64) },
    { 3, "timeUnixNano", PLAIN(OTLP_FIXED64) },
    { 4, "asDouble", CHOICE(OTLP_DOUBLE) },
    { 5, "exemplars", MANY(exemplar) },
    { 6, "asInt", CHOICE(OTLP_SFIXED64) },
    { 7, "attributes", MANY(otlp_attribute) },
    { 8, "flags", PLAIN(OTLP_UINT32) },
    { 0 },
};

static const struct otlp_field histogram_point[] = {
    { 2, "startTimeUnixNano", PLAIN(OTLP_FIXED64) },
    { 3, "timeUnixNano", PLAIN(OTLP_FIXED64) },
    { 4, "count", PLAIN(OTLP_FIXED64) },
    { 5, "sum", PLAIN(OTLP_DOUBLE) },
    { 6, "bucketCounts", LIST(OTLP_FIXED64) },
    { 7, "explicitBounds", LIST(OTLP_DOUBLE) },
    { 8, "exemplars", MANY(exemplar) },
    { 9, "attributes", MANY(otlp_attribute) },
    { 10, "flags", PLAIN(OTLP_UINT32) },
    { 11, "min", PLAIN(OTLP_DOUBLE) },
    { 12, "max", PLAIN(OTLP_DOUBLE) },
    { 0 },
};

static const struct otlp_field buckets[] = {
    { 1, "offset", PLAIN(OTLP_SINT32) },
    { 2, "bucketCounts", LIST(OTLP_UINT64) },
    { 0 },
};

static const struct otlp_field exponential_point[] = {
    { 1, "attributes", MANY(otlp_attribute) },
    { 2, "startTimeUnixNano", PLAIN(OTLP_FIXED64) },
    { 3, "timeUnixNano", PLAIN(OTLP_FIXED64) },
    { 4, "count", PLAIN(OTLP_FIXED64) },
    { 5, "sum", PLAIN(OTLP_DOUBLE) },
    { 6, "scale", PLAIN(OTLP_SINT32) },
    { 7, "zeroCount", PLAIN(OTLP_FIXED64) },
    { 8, "positive", ONE(buckets) },
    { 9, "negative", ONE(buckets) },
    { 10, "flags", PLAIN(OTLP_UINT32) },
    { 11, "exemplars", MANY(exemplar) },
    { 12, "min", PLAIN(OTLP_DOUBLE) },
    { 13, "max", PLAIN(OTLP_DOUBLE) },
    { 14, "zeroThreshold", PLAIN(OTLP_DOUBLE) },
    { 0 },
};

static const struct otlp_field quantile[] = {
    { 1, "quantile", PLAIN(OTLP_DOUBLE) },
    { 2, "value", PLAIN(OTLP_DOUBLE) },
    { 0 },
};

static const struct otlp_field summary_point[] = {
    { 2, "startTimeUnixNano", PLAIN(OTLP_FIXED64) },
    { 3, "timeUnixNano", PLAIN(OTLP_FIXED64) },
    { 4, "count", PLAIN(OTLP_FIXED64) },
    { 5, "sum", PLAIN(OTLP_DOUBLE) },
    { 6, "quantileValues", MANY(quantile) },
    { 7, "attributes", MANY(otlp_attribute) },
    { 8, "flags", PLAIN(OTLP_UINT32) },
    { 0 },
};

static const struct otlp_field gauge[] = { { 1, "dataPoints", MANY(number_point) }, { 0 } };
static const struct otlp_field summary[] = { { 1, "dataPoints", MANY(summary_point) }, { 0 } };

static const struct otlp_field sum[] = {
    { 1, "dataPoints", MANY(number_point) },
    { 2, "aggregationTemporality", PLAIN(OTLP_INT32) },
    { 3, "isMonotonic", PLAIN(OTLP_BOOL) },
    { 0 },
};

static const struct otlp_field histogram[] = {
    { 1, "dataPoints", MANY(histogram_point) },
    { 2, "aggregationTemporality", PLAIN(OTLP_INT32) },
    { 0 },
};

static const struct otlp_field exponential[] = {
    { 1, "dataPoints", MANY(exponential_point) },
    { 2, "aggregationTemporality", PLAIN(OTLP_INT32) },
    { 0 },
};

static const struct otlp_field metric[] = {
    { 1, "name", NAMING },
    { 2, "description", PLAIN(OTLP_STRING) },
    { 3, "unit", PLAIN(OTLP_STRING) },
    { 5, "gauge", OTLP_MESSAGE, OTLP_CHOICE, gauge },
    { 7, "sum", OTLP_MESSAGE, OTLP_CHOICE, sum },
    { 9, "histogram", OTLP_MESSAGE, OTLP_CHOICE, histogram },
    { 10, "exponentialHistogram", OTLP_MESSAGE, OTLP_CHOICE, exponential },
    { 11, "summary", OTLP_MESSAGE, OTLP_CHOICE, summary },
    { 12, "metadata", MANY(otlp_attribute) },
    { 0 },
};

/* ---- Requests, which differ only in their names and their items ---- */

/* clang-format off */
#define GROUP(head_name, head, list_name, list)                               \
    (const struct otlp_field[]){                                              \
        { 1, head_name, OTLP_MESSAGE, OTLP_ALWAYS, head },                    \
        { 2, list_name, OTLP_MESSAGE, OTLP_REPEATED | OTLP_ALWAYS, list },    \
        { 3, "schemaUrl", PLAIN(OTLP_STRING) },                               \
        { 0 },                                                                \
    }

#define REQUEST(signal, items, item)                                          \
    (const struct otlp_field[]){                                              \
        { 1, "resource" signal, OTLP_MESSAGE, OTLP_REPEATED,                  \
          GROUP("resource", resource, "scope" signal, GROUP("scope", scope, items, item)) }, \
        { 0 },                                                                \
    }
/* clang-format on */

const struct otlp_field *const otlp_requests[OTLP_SIGNALS] = {
    [OTLP_LOGS] = REQUEST("Logs", "logRecords", log_record),
    [OTLP_TRACES] = REQUEST("Spans", "spans", span),
    [OTLP_METRICS] = REQUEST("Metrics", "metrics", metric),
};

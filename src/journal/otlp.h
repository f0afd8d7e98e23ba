/* otlp.h: what all who write or carry OTLP/JSON agree on. A *line* is one export request that holds
 * one resource, as in {"resourceLogs":[RESOURCE]} and a newline. */
#pragma once

#include "base/buf.h"

enum otlp_signal { OTLP_LOGS, OTLP_TRACES, OTLP_METRICS, OTLP_SIGNALS };

extern const struct otlp_names {
    const char *path;   /* "/v1/logs" */
    const char *member; /* "resourceLogs" */
} otlp_names[OTLP_SIGNALS];

enum { OTLP_RESOURCE_MAX = 8 << 20, OTLP_LINE_MAX = OTLP_RESOURCE_MAX + 4096 };

#define OTLP_RESOURCE_OPENING "{\"resource\":{\"attributes\":["

void otlp_open_line(struct buf *out, enum otlp_signal signal);
void otlp_close_line(struct buf *out);

/* Appends one request that holds the resources of all the lines. A damaged line is left out. */
void otlp_merge(struct buf *out, enum otlp_signal signal, struct slice lines);

/* Whether it begins with the words "strands box", in any case and however they are set apart: a
 * store may well turn "strands.box.source" and "strands_box_source" into one name. */
bool otlp_is_reserved(struct slice name);

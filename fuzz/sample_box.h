/* sample_box.h: a box for the targets that need one. */
#pragma once

#include "policy/event.h"

#define FORBIDDEN_HOST "forbidden.test"

enum { SAMPLE_HTTP_SERVER, SAMPLE_STDIO_SERVER }; /* "helpdesk" and "files" */

/* It has no box_dir. Its policy has a rule of each kind, and forbids FORBIDDEN_HOST outright. */
extern const struct config sample_box;

/* A request of each action, and a few that come twice. */
extern const struct request sample_requests[];
extern const size_t sample_request_count;

/* status.h: the usual words for a status, which HTTP/2 leaves out and some clients show. */
#pragma once

const char *http_reason(unsigned status); /* Empty if it has none. */

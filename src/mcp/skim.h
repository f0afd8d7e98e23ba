/* skim.h: finds whom to tell about a message that cannot be parsed, or is too long to keep. Nothing
 * is ever let through on its word. Performs no I/O. */
#pragma once

#include "mcp/frame.h"

/* Start with zeroes. */
struct skim {
    char id[FRAME_ID_MAX + 1]; /* As in a frame. Empty if none was found. */
    bool has_method;

    /* The rest is the module's own. */
    size_t depth, len;
    bool in_string, escaped, after_id;
    char token[FRAME_ID_MAX];
};

void skim_add(struct skim *s, struct slice text);

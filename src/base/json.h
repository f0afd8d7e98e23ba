/* json.h: writing JSON text. */
#pragma once

#include "base/buf.h"

/* Appends `s` in quotes. The result is valid, and inert on a terminal, whatever the bytes. JSON
 * cannot carry a byte that is not UTF-8, so the text `\xNN` stands for one. */
void json_add_string(struct buf *out, struct slice s);

/* The same without the quotes, for a string that is written in parts. */
void json_add_escaped(struct buf *out, struct slice s);

void json_add_strings(struct buf *out, const char *const *items, size_t count); /* An array. */

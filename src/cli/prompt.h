/* prompt.h: a question to the person at the terminal. */
#pragma once

#include "base/buf.h"

bool prompt_is_possible(void);

/* Asks on standard error, and reads one line, less its blanks. False at end of input. */
MUST_USE bool prompt_ask(const char *question, struct buf *answer);

#include "cli/prompt.h"

#include <ctype.h>
#include <stdio.h>

bool prompt_is_possible(void) {
    return isatty(STDIN_FILENO);
}

bool prompt_ask(const char *question, struct buf *answer) {
    fprintf(stderr, "box: %s ", question);
    /* A byte at a time, so that what is typed ahead is left for the shell. */
    for (char c; TEMP_FAILURE_RETRY(read(STDIN_FILENO, &c, 1)) == 1;) {
        if (c == '\n')
            return true;
        if (!isspace((unsigned char)c))
            buf_add_char(answer, c);
    }
    fputc('\n', stderr);
    return false;
}

/* Copies a file to standard output. Linked statically, so no preloaded library could see it. */
#include <stdio.h>

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "re") : NULL;
    if (!file) {
        perror("reader");
        return 1;
    }
    for (int c; (c = getc(file)) != EOF;)
        putchar(c);
    return fclose(file) != 0;
}

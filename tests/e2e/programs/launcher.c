/* What the tests know as `box`. Whichever way a test reaches it, the real one runs under the
 * wrapper of the mode, and the test is seen to have started a sandbox.
 *
 * Beside this program, `line` holds the words to put before the arguments, each ended by a NUL, and
 * `started` is made unless the command is known to start no sandbox. */
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_one_of(const char *word, const char *const *list) {
    while (*list && strcmp(word, *list) != 0)
        list++;
    return *list;
}

static bool starts_nothing(int argc, char **argv) {
    if (argc > 2 && strcmp(argv[1], "policy") == 0)
        return is_one_of(argv[2], (const char *[]){ "validate", "suggest", "replay", NULL });
    return argc < 2 ||
           is_one_of(argv[1], (const char *[]){ "log", "trust", "--help", "--version", NULL });
}

static const char *beside(const char *name) {
    static char path[PATH_MAX + NAME_MAX];
    if (!realpath("/proc/self/exe", path))
        perror("launcher"), exit(126);
    snprintf(strrchr(path, '/') + 1, NAME_MAX, "%s", name);
    return path;
}

int main(int argc, char **argv) {
    static char line[4 * PATH_MAX];
    int fd = open(beside("line"), O_RDONLY | O_CLOEXEC);
    ssize_t length = read(fd, line, sizeof line - 1);
    char **words = calloc(sizeof line + (size_t)argc, sizeof *words), **next = words;
    if (length <= 0 || !words)
        perror("launcher: this is not box itself, which is harness.BINARY"), exit(126);
    for (char *word = line; word < line + length; word += strlen(word) + 1)
        *next++ = word;
    memcpy(next, argv + 1, (size_t)argc * sizeof *argv);
    if (!starts_nothing(argc, argv))
        mknod(beside("started"), S_IFREG | 0600, 0);
    execv(line, words);
    perror(line), exit(126);
}

/* Makes one call many times while a second thread flips its argument between two strings of equal
 * length, and prints how often it had each effect.
 *
 *   flipper open TIMES A B       counts the files that began with 'a', and with anything else
 *   flipper exec TIMES A B       runs `/bin/mkdir -p A`, and counts successes and failures */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile char argument[4096];

static void set_argument(const char *text) {
    for (size_t i = 0; text[i]; i++)
        argument[i] = text[i];
}

static void *flip(void *choices) {
    for (unsigned turn = 0;; turn++)
        set_argument(((char **)choices)[turn % 2]);
    return NULL;
}

static void start_flipping(char **choices) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, flip, choices))
        exit(2);
}

static int open_once(void) {
    char first = 0;
    int fd = open((const char *)argument, O_RDONLY);
    if (fd < 0)
        return -1;
    ssize_t got = read(fd, &first, 1);
    close(fd);
    return got != 1 || first != 'a';
}

static int exec_once(char **choices) {
    int status;
    if (fork() == 0) {
        start_flipping(choices);
        execl("/bin/mkdir", "mkdir", "-p", (const char *)argument, NULL);
        _exit(126);
    }
    return wait(&status) < 0 || status != 0;
}

int main(int argc, char **argv) {
    long counts[2] = { 0 };
    if (argc != 5)
        return 2;
    int opens = strcmp(argv[1], "open") == 0;
    set_argument(argv[3]);
    if (opens)
        start_flipping(argv + 3);
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
        int effect = opens ? open_once() : exec_once(argv + 3);
        if (effect >= 0)
            counts[effect]++;
    }
    printf("%ld %ld\n", counts[0], counts[1]);
    return 0;
}

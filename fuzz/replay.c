/* Stands in for libFuzzer: gives the target each file of a directory, once. */
#include "base/err.h"
#include "base/io.h"
#include "fuzz.h"

#include <fcntl.h>
#include <glob.h>

enum { INPUT_MAX = 1 << 20 };

static void replay(const char *path) {
    SCOPED(buf_free) struct buf content = { 0 };
    SCOPED(arena_free) struct arena a = { 0 };
    if (!read_file(AT_FDCWD, path, INPUT_MAX, &content))
        die("read %s: %m", path);
    say("replaying %s", path);
    fuzz_one(fuzz_exact(&a, buf_slice(&content)));
}

int main(int argc, char **argv) {
    if (argc != 2)
        die("usage: %s DIRECTORY", argv[0]);
    SCOPED(drop_str) char *pattern = xformat("%s/*", argv[1]);
    SCOPED(globfree) glob_t found = { 0 };
    if (glob(pattern, 0, NULL, &found) != 0)
        die("%s holds no inputs", argv[1]);
    for (size_t i = 0; i < found.gl_pathc; i++)
        replay(found.gl_pathv[i]);
    return 0;
}

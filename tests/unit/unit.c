#include "unit.h"

#include "base/mem.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("expected \"%s\" in:\n%s", part, text);
}

char *scratch_make(void) {
    const char *tmp = getenv("TMPDIR");
    SCOPED(drop_str) char *pattern = xformat("%s/box-unit-XXXXXX", tmp ? tmp : "/tmp");
    assert_non_null(mkdtemp(pattern));
    return realpath(pattern, NULL);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where) {
    (void)st, (void)type, (void)where;
    return remove(path);
}

void scratch_remove(char *dir) {
    assert_int_equal(nftw(dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
    free(dir);
}

void scratch_write(const char *dir, const char *name, const char *text) {
    SCOPED(drop_str) char *path = xformat("%s/%s", dir, name);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

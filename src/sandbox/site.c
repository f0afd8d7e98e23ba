#include "sandbox/site.h"

#include "base/mem.h"
#include "base/path.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>

static const char *const shared_dirs[] = { "/tmp", "/var/tmp" };
static const char *const parts[] = { SITE_TMP, SITE_SHM, SITE_NET };

/* Nowhere else will do: /tmp is the one such place that no config can put in a sandbox's reach. */
const char *site_make(struct arena *a, struct err *e) {
    SCOPED(drop_str) char *real = realpath("/tmp", NULL);
    char *site = real ? mkdtemp(arena_format(a, "%s/box-XXXXXX", real)) : NULL;
    bool made = site;
    for (size_t i = 0; made && i < COUNT(parts); i++)
        made = mkdir(arena_format(a, "%s/%s", site, parts[i]), 0700) == 0;
    if (made)
        return site;
    err_format(e, "make a directory in /tmp: %m; without namespaces, /tmp must be writable");
    if (site)
        site_remove_unused(site);
    return NULL;
}

void site_remove(const char *site) {
    FTS *walk = fts_open((char *[]){ (char *)site, NULL }, FTS_PHYSICAL | FTS_XDEV, NULL);
    for (FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_D)
            remove(entry->fts_accpath);
        else if (~entry->fts_statp->st_mode & S_IRWXU &&
                 fchmodat(AT_FDCWD, entry->fts_accpath, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
            fts_set(walk, entry, FTS_SKIP);
    if (walk)
        fts_close(walk);
}

void site_remove_unused(const char *site) {
    for (size_t i = 0; i < COUNT(parts); i++) {
        SCOPED(drop_str) char *part = xformat("%s/%s", site, parts[i]);
        rmdir(part);
    }
    rmdir(site);
}

bool site_is_shared_scratch(const char *path) {
    for (size_t i = 0; i < COUNT(shared_dirs); i++)
        if (path_within(path, shared_dirs[i]))
            return true;
    return false;
}

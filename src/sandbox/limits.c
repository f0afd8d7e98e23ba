#include "sandbox/limits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/statfs.h>

bool limits_is_scratch(const struct layout *layout, const struct region *r) {
    return r->area == AREA_PRIVATE && layout_find(layout, r->path) == r;
}

static bool shrink_tmpfs(const char *path, uint64_t bytes) {
    struct statfs fs;
    if (statfs(path, &fs) < 0)
        return false;
    if (fs.f_blocks * (uint64_t)fs.f_bsize <= bytes)
        return true;
    SCOPED(drop_str) char *size = xformat("%" PRIu64, bytes);
    SCOPED(drop_fd) int context = fspick(AT_FDCWD, path, FSPICK_CLOEXEC);
    return context >= 0 && fsconfig(context, FSCONFIG_SET_STRING, "size", size, 0) == 0 &&
           fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) == 0;
}

bool limits_size_scratch(const struct limits *limits, const struct layout *layout, struct err *e) {
    for (size_t i = 0; limits->scratch_bytes && i < layout->count; i++) {
        const struct region *r = &layout->regions[i];
        if (limits_is_scratch(layout, r) && !shrink_tmpfs(r->path, limits->scratch_bytes))
            return err_set(e, "limit the size of %s: %m", r->path);
    }
    return true;
}

/* Never raises what the operator had lowered. */
static bool lower(int resource, rlim_t soft, rlim_t hard) {
    struct rlimit now;
    if (getrlimit(resource, &now) < 0)
        return false;
    struct rlimit next = { soft < now.rlim_cur ? soft : now.rlim_cur,
                           hard < now.rlim_max ? hard : now.rlim_max };
    return setrlimit(resource, &next) == 0;
}

bool limits_enter(const struct limits *limits, const struct layout *layout, struct err *e) {
    /* The kernel counts tasks by user namespace, and init is one of this one's. Without one it
     * would count all of the user's, and so the limit is left to the meter. */
    if (limits->tasks && !layout->site &&
        !lower(RLIMIT_NPROC, limits->tasks + 1, limits->tasks + 1))
        return err_set(e, "limit the number of processes: %m");
    if (limits->descriptors && !lower(RLIMIT_NOFILE, limits->descriptors, RLIM_INFINITY))
        return err_set(e, "restore the limit on open files: %m");
    return true;
}

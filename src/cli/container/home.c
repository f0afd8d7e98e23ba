#include "cli/container/home.h"

#include "base/err.h"
#include "base/mem.h"

#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

static bool is_no_home(const char *path) {
    return !path || !*path || strcmp(path, "/") == 0;
}

static bool is_directory(const char *path) {
    struct stat st;
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* The name can be guessed, since later commands must find it, so another user may have taken it. */
static void use_stand_in(void) {
    SCOPED(drop_str) char *path = xformat("/tmp/box-home-%u", geteuid());
    struct stat st;
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &st) < 0)
        say("warning: this user has no home, and %s cannot be made: %m", path);
    else if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid() || (st.st_mode & 077))
        say("warning: this user has no home, and %s is not a private directory of theirs", path);
    else if (setenv("HOME", path, 1) == 0)
        say("warning: this user has no home, so %s stands in; to keep a box's history for longer "
            "than /tmp lasts, set $HOME or `box_dir`",
            path);
}

void home_settle(void) {
    if (!is_no_home(getenv("HOME")))
        return;
    errno = 0;
    const struct passwd *account = getpwuid(geteuid());
    /* After any other failure there may be a real home, whose history must not be passed over. */
    if (account ? is_no_home(account->pw_dir) : errno == 0 || errno == ENOENT)
        use_stand_in();
    else if (account && is_directory(account->pw_dir))
        setenv("HOME", account->pw_dir, 1);
}

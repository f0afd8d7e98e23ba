#include "policy/box_dir.h"

#include "base/io.h"
#include "journal/durable.h"
#include "journal/journal.h"
#include "policy/policy.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

/* A new box is built under this name, and one rename commits it. So a crash leaves something that
 * is plainly ours and holds no history, and a private/ without its record is always damage. */
#define DRAFT_DIR BOX_PRIVATE_DIR ".new"
#define RECORD_PATH BOX_PRIVATE_DIR "/" BOX_RECORD_FILE

enum { RECORD_VERSION = 1, RECORD_MAX = 4096, ID_BYTES = 8 };

static bool open_and_lock(struct box_dir *dir, const struct config *c, struct err *e) {
    const char *path = c->box_dir;
    struct stat st;
    struct err cause;
    if (c->box_dir_is_default && !directory_make_parents(path, &cause))
        return err_set(e, "%s; set box_dir to a place that you can write", cause.msg);
    dir->fd = directory_make(AT_FDCWD, path);
    if (dir->fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        return err_set(e, "%s is not a real directory; set box_dir to one, not to a file or a link",
                       path);
    if (dir->fd < 0 || fstat(dir->fd, &st) < 0)
        return err_set(
            e, "open the box directory %s: %m; set box_dir to a place that you can write", path);
    if (st.st_uid != geteuid())
        return err_set(e, "the box directory %s belongs to another user; set box_dir to your own",
                       path);
    if ((st.st_mode & 0777) != 0700)
        return err_set(e, "the box directory %s has mode %04o, not 0700; run `chmod 700 %s`", path,
                       st.st_mode & 0777, path);
    if (flock(dir->fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return err_set(e, "lock the box directory %s: %m", path);
    return err_set(e,
                   "another run is already using the box directory %s; wait for it to end, or set "
                   "a different box_dir",
                   path);
}

/* Whether the directory holds nothing, or only an uncommitted box. */
static bool check_unused(int dir_fd, const char *path, struct err *e) {
    SCOPED(drop_fd) int fd = directory_open(dir_fd, ".");
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return err_set(e, "list %s: %m", path);
    take_fd(&fd);
    bool unused = true;
    errno = 0;
    for (struct dirent *entry; unused && (entry = readdir(listing));)
        unused = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
                 strcmp(entry->d_name, DRAFT_DIR) == 0;
    if (!unused)
        err_format(e, "%s is not empty and is not a box; set box_dir to a new or empty directory",
                   path);
    else if (errno)
        unused = err_set(e, "list %s: %m", path);
    closedir(listing);
    return unused;
}

static bool box_create(int dir_fd, struct err *e) {
    unsigned char id[ID_BYTES];
    SCOPED(buf_free) struct buf record = { 0 };
    random_bytes(id, sizeof id);
    buf_printf(&record, "boxwood %d\nbox-", RECORD_VERSION);
    buf_add_hex(&record, id, sizeof id);
    buf_add_char(&record, '\n');

    SCOPED(drop_fd) int draft = directory_make(dir_fd, DRAFT_DIR);
    SCOPED(drop_fd) int journal = draft < 0 ? -1 : directory_make(draft, BOX_JOURNAL_DIR);
    if (journal < 0)
        return err_set(e, "%m");
    if (!journal_create(journal, e))
        return false;
    if (!durable_replace(draft, BOX_RECORD_FILE, buf_slice(&record)) ||
        renameat(dir_fd, DRAFT_DIR, dir_fd, BOX_PRIVATE_DIR) < 0 || fsync(dir_fd) < 0)
        return err_set(e, "%m");
    /* The box directory's own name must last too. A parent need not be readable. */
    SCOPED(drop_fd) int parent = directory_open(dir_fd, "..");
    return parent < 0 || fsync(parent) == 0 || err_set(e, "%m");
}

static bool is_box_id(struct slice id) {
    if (!slice_skip(&id, SLICE("box-")) || id.len != 2 * ID_BYTES)
        return false;
    for (size_t i = 0; i < id.len; i++)
        if (hex_digit(id.ptr[i]) < 0)
            return false;
    return true;
}

/* The record is "boxwood VERSION\n" in every version; in this one the id's line follows. */
static bool record_load(struct box_dir *dir, const char *path, struct err *e) {
    SCOPED(buf_free) struct buf text = { 0 };
    if (!read_file(dir->private_fd, BOX_RECORD_FILE, RECORD_MAX, &text))
        return err_set(e,
                       "read %s/" RECORD_PATH ": %m; if that was never a box, set box_dir to a new "
                       "or empty directory; otherwise " BOX_DIR_REMEDY,
                       path);

    struct slice rest = buf_slice(&text), line;
    uint64_t version = 0;
    bool versioned = slice_skip(&rest, SLICE("boxwood ")) && slice_cut(&rest, '\n', &line) &&
                     slice_to_u64(line, UINT64_MAX, &version);
    if (versioned && version > RECORD_VERSION)
        return err_set(e,
                       "the box directory %s has format %" PRIu64
                       ", and this Boxwood reads up to %d; use a newer Boxwood",
                       path, version, RECORD_VERSION);
    if (!versioned || version != RECORD_VERSION || !slice_cut(&rest, '\n', &line) ||
        !is_box_id(line) || rest.len)
        return err_set(e, "%s/" RECORD_PATH " is damaged; " BOX_DIR_REMEDY, path);
    snprintf(dir->id, sizeof dir->id, "%.*s", SLICE_ARG(line));
    return true;
}

bool box_dir_open(struct box_dir *out, const struct config *c, struct err *e) {
    const char *path = c->box_dir;
    if (!open_and_lock(out, c, e))
        return false;
    out->private_fd = directory_open(out->fd, BOX_PRIVATE_DIR);
    if (out->private_fd < 0 && errno == ENOENT) {
        if (!check_unused(out->fd, path, e))
            return false;
        if (!box_create(out->fd, e))
            return err_wrap(e, "create a box in %s", path);
        out->is_new = true;
        out->private_fd = directory_open(out->fd, BOX_PRIVATE_DIR);
    }
    if (out->private_fd < 0)
        return err_set(e, "open %s/" BOX_PRIVATE_DIR ": %m; " BOX_DIR_REMEDY, path);
    if (!record_load(out, path, e))
        return false;
    out->journal_fd = directory_open(out->private_fd, BOX_JOURNAL_DIR);
    if (out->journal_fd < 0)
        return err_set(e,
                       "open the history in %s/" BOX_PRIVATE_DIR "/" BOX_JOURNAL_DIR
                       ": %m; " BOX_DIR_REMEDY,
                       path);
    return true;
}

void box_dir_close(struct box_dir *dir) {
    drop_fd(&dir->journal_fd);
    drop_fd(&dir->private_fd);
    /* A child between fork and exec shares the descriptor, and would keep the lock. */
    if (dir->fd >= 0)
        flock(dir->fd, LOCK_UN);
    drop_fd(&dir->fd);
}

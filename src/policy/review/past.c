#include "policy/review/past.h"

#include "journal/durable.h"
#include "policy/fields.h"
#include "policy/history/history.h"
#include "policy/policy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

/* A run that cuts off a torn tail, or drops a segment, can fail one read that is under way. */
enum { ATTEMPTS = 3 };

struct past past_of(const struct config *c) {
    struct past p = { .private_path = xformat("%s/" BOX_PRIVATE_DIR, c->box_dir), .fd = -1 };
    p.path = xformat("%s/" BOX_JOURNAL_DIR, p.private_path);
    return p;
}

static void let_go(struct past *p) {
    journal_reader_free(p->reader);
    p->reader = NULL;
    p->last = 0;
    drop_fd(&p->fd);
}

void past_close(struct past *p) {
    let_go(p);
    arena_free(&p->arena);
    free(p->private_path);
    free(p->path);
}

static bool was_replaced(const struct past *p) {
    struct stat held, named;
    return fstat(p->fd, &held) < 0 || stat(p->path, &named) < 0 || held.st_dev != named.st_dev ||
           held.st_ino != named.st_ino;
}

/* A new box appears whole, by one rename, so a private folder without a journal is damage. */
static enum journal_step take_hold(struct past *p, struct err *e) {
    SCOPED(drop_fd) int private_fd = directory_open(AT_FDCWD, p->private_path);
    if (private_fd < 0 && errno == ENOENT)
        return JOURNAL_END;
    p->fd = private_fd < 0 ? -1 : directory_open(private_fd, BOX_JOURNAL_DIR);
    if (p->fd < 0) {
        err_format(e, "%m");
        return errno == ENOENT ? JOURNAL_DAMAGED : JOURNAL_FAILED;
    }
    p->reader = journal_reader_new(p->fd, NULL);
    return JOURNAL_RECORD;
}

static enum journal_step read_record(struct past *p, struct journal_record *out, struct err *e) {
    enum journal_step step = JOURNAL_FAILED;
    for (int failures = 0; failures < ATTEMPTS;) {
        if (!past_exists(p) && (step = take_hold(p, e)) != JOURNAL_RECORD)
            return step;
        if ((step = journal_next(p->reader, out, e)) == JOURNAL_RECORD)
            return step;
        if (was_replaced(p))
            let_go(p);
        else if (step == JOURNAL_END)
            return step;
        else if (!journal_reader_skip_dropped(p->reader))
            failures++;
    }
    return step;
}

enum journal_step past_next(struct past *p, struct moment *out, struct err *e) {
    struct journal_record record;
    struct err cause;
    arena_reset(&p->arena);
    enum journal_step step = read_record(p, &record, &cause);
    if (step == JOURNAL_DAMAGED)
        err_format(e, HISTORY_DAMAGED, p->path, cause.msg);
    if (step == JOURNAL_FAILED)
        err_format(e, "read the history in %s: %s", p->path, cause.msg);
    if (step != JOURNAL_RECORD)
        return step;
    *out =
        (struct moment){ record.sequence, record.time, .expired = record.sequence - p->last - 1 };
    p->last = record.sequence;
    if (entry_read(&p->arena, record.bytes, &out->entry) &&
        entry_decode(&p->arena, record.bytes, &out->members))
        return JOURNAL_RECORD;
    err_format(e, "record %" PRIu64 " in %s is of an unknown form; use a newer Boxwood",
               record.sequence, p->path);
    return JOURNAL_FAILED;
}

struct slice moment_string(const struct moment *m, const char *name) {
    return field_of(&m->members, name, DW_STRING).string;
}

struct slice moment_rule(const struct moment *m, const char *list) {
    struct dw_value rules = field_of(&m->members, list, DW_SET);
    return rules.set.count && rules.set.items[0].kind == DW_STRING ? rules.set.items[0].string
                                                                   : SLICE("");
}

bool moment_is(const struct moment *m, const char *name, const char *text) {
    return slice_is(moment_string(m, name), text);
}

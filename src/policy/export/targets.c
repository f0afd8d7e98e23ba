#include "policy/export/targets.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/path.h"
#include "journal/durable.h"
#include "journal/roll.h"
#include "policy/box_dir.h"
#include "policy/export/relayed.h"
#include "policy/policy.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { BUFFER_BYTES = 64 << 10, FILE_OWN_BYTES = 64 << 20, FILE_GUEST_BYTES = 16 << 20 };

#define GUEST_MARK \
    OTLP_RESOURCE_OPENING "{\"key\":\"strands.box.source\",\"value\":{\"stringValue\":\"agent\"}}"

struct target {
    const bool *takes;
    const char *directory;          /* For messages. */
    struct buf pending[LANE_GUEST]; /* A file uses only the first. */
    struct delivery *delivery;

    int dir_fd;
    const char *name;
    pthread_mutex_t lock; /* Guards the rolls. */
    struct roll *roll, *overflow;
};

struct targets {
    struct arena arena;
    struct target items[TARGETS_MAX];
    size_t count;
    struct buf stamps;
    bool failed;
    struct err failure;
};

static bool is_guest(struct slice line) {
    struct slice member;
    return slice_cut(&line, '[', &member) && slice_starts(line, SLICE(GUEST_MARK));
}

/* Makes what is missing. Follows no link: the config was checked to have none on the way. */
static int open_directory(struct arena *a, struct slice path) {
    int fd = open("/", O_PATH | O_CLOEXEC);
    slice_skip(&path, SLICE("/"));
    while (fd >= 0 && path.len) {
        SCOPED(drop_fd) int parent = fd;
        struct slice part = path;
        if (!slice_cut(&path, '/', &part))
            path.len = 0;
        const char *name = arena_str(a, part);
        int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
        fd = openat(parent, name, flags);
        if (fd < 0 && errno == ENOENT && (mkdirat(parent, name, 0700) == 0 || errno == EEXIST))
            fd = openat(parent, name, flags);
    }
    return fd;
}

/* Takes the directory, which is -1 if it could not be opened. */
static bool open_file(struct target *t, int dir_fd, const char *name, struct err *e) {
    static const struct roll_limits limits = { FILE_OWN_BYTES, TARGET_OLDER_FILES, FILE_GUEST_BYTES,
                                               is_guest };
    t->dir_fd = dir_fd;
    t->name = name;
    if (dir_fd < 0)
        return err_set(e, "%m");
    return (t->roll = roll_open(dir_fd, name, limits, e)) != NULL;
}

static bool open_spool(struct arena *a, struct target *t, int private_fd, const char *label,
                       struct err *e) {
    SCOPED(drop_fd) int all = directory_make(private_fd, BOX_SPOOL_DIR);
    int own = all < 0 ? -1 : directory_make(all, label);
    if (own < 0)
        return err_set(e, "%m");
    t->delivery = delivery_open(own, t->directory, arena_format(a, "[telemetry.%s]:", label),
                                DELIVERY_LIMITS, e);
    return t->delivery != NULL;
}

/* `config` is null for the default file. */
static bool open_target(struct targets *all, const struct target_config *config,
                        const char *private_dir, int private_fd, struct err *e) {
    static const bool everything[TOPICS] = { true, true, true, true, true };
    struct arena *a = &all->arena;
    struct target *t = &all->items[all->count++];
    *t = (struct target){ config ? config->takes : everything, .dir_fd = -1,
                          .lock = PTHREAD_MUTEX_INITIALIZER };
    bool opened;
    if (!config) {
        t->directory = arena_format(a, "%s/" BOX_TELEMETRY_DIR, private_dir);
        opened = open_file(t, directory_make(private_fd, BOX_TELEMETRY_DIR), RECORDS_FILE, e);
    } else if (config->path) {
        t->directory = arena_str(a, path_parent(config->path));
        opened =
            open_file(t, open_directory(a, slice_of(t->directory)), path_name(config->path), e);
    } else {
        t->directory = arena_format(a, "%s/" BOX_SPOOL_DIR "/%s", private_dir, config->label);
        opened = open_spool(a, t, private_fd, config->label, e);
    }
    return opened || err_wrap(e, "cannot record in %s", t->directory);
}

struct targets *targets_open(const struct config *c, int private_fd, const char *box_id,
                             const char *run_id, struct err *e) {
    const struct record_attribute stamps[] = {
        { "strands.box.source", "agent" }, /* First, for GUEST_MARK. */
        { "strands.box.name", box_id },
        { "strands.box.run.id", run_id },
    };
    const struct telemetry_config *declared = &c->telemetry;
    struct targets *all = xcalloc(1, sizeof *all);
    const char *private_dir = arena_format(&all->arena, "%s/" BOX_PRIVATE_DIR, c->box_dir);
    records_add_attributes(&all->stamps, stamps, COUNT(stamps));
    bool ok = declared->target_count || open_target(all, NULL, private_dir, private_fd, e);
    for (size_t i = 0; ok && i < declared->target_count; i++)
        ok = open_target(all, &declared->targets[i], private_dir, private_fd, e);
    if (ok)
        return all;
    targets_close(all);
    return NULL;
}

void targets_connect(struct targets *all, size_t index, struct carrier carrier) {
    delivery_start(all->items[index].delivery, carrier);
}

static void buffer(struct target *t, enum lane lane, const struct buf *line, bool urgent) {
    struct buf *pending = &t->pending[t->delivery ? lane : LANE_RECORDS];
    if (line->len &&
        (!t->delivery || delivery_admits(t->delivery, lane, pending->len + line->len, urgent)))
        buf_add(pending, buf_slice(line));
}

bool targets_add(struct targets *all, enum topic topic, const struct records *r, struct err *e) {
    bool due = all->failed;
    for (struct target *t = all->items; t < all->items + all->count; t++) {
        if (!t->takes[topic])
            continue;
        buffer(t, LANE_RECORDS, &r->line, topic != TOPIC_PERMIT);
        buffer(t, LANE_SPANS, &r->span, topic != TOPIC_PERMIT);
        due |= t->pending[LANE_RECORDS].len + t->pending[LANE_SPANS].len >= BUFFER_BYTES;
    }
    return !due || targets_flush(all, e);
}

static bool write_pending(struct target *t, enum lane lane, struct err *e) {
    struct slice lines = buf_slice(&t->pending[lane]);
    LOCKED(&t->lock);
    return (t->delivery ? delivery_add(t->delivery, lane, lines, e)
                        : roll_append(t->roll, lines, e)) ||
           err_wrap(e, "cannot record in %s", t->directory);
}

bool targets_flush(struct targets *all, struct err *e) {
    for (struct target *t = all->items; t < all->items + all->count; t++)
        for (enum lane lane = 0; lane < LANE_GUEST; lane++) {
            if (!all->failed && t->pending[lane].len)
                all->failed = !write_pending(t, lane, &all->failure);
            buf_truncate(&t->pending[lane], 0);
        }
    if (all->failed)
        *e = all->failure;
    return !all->failed;
}

/* Past its share of the file, it goes on in one of its own, which rotates apart. */
static bool relay_to_file(struct target *t, struct slice line, struct err *e) {
    static const struct roll_limits limits = { FILE_GUEST_BYTES, .older_files = 1 };
    LOCKED(&t->lock);
    if (!t->overflow && roll_append_guest(t->roll, line))
        return true;
    SCOPED(drop_str) char *name = xformat("%s" TARGET_OVERFLOW_SUFFIX, t->name);
    if (!t->overflow)
        t->overflow = roll_open(t->dir_fd, name, limits, e);
    return t->overflow && roll_append(t->overflow, line, e);
}

static bool relay_to(struct target *t, enum otlp_signal signal, struct slice line) {
    enum lane lane = (enum lane)(LANE_GUEST + signal);
    struct err ignored;
    if (!t->delivery)
        return relay_to_file(t, line, &ignored);
    return delivery_admits(t->delivery, lane, line.len, true) &&
           delivery_add(t->delivery, lane, line, &ignored);
}

bool targets_relay(struct targets *all, enum otlp_signal signal, struct slice resource) {
    static const enum topic topics[OTLP_SIGNALS] = {
        [OTLP_LOGS] = TOPIC_LOGS, [OTLP_TRACES] = TOPIC_TRACE, [OTLP_METRICS] = TOPIC_METRICS
    };
    SCOPED(buf_free) struct buf line = { 0 };
    if (!relayed_add_line(&line, signal, resource, buf_slice(&all->stamps)))
        return false;
    for (struct target *t = all->items; t < all->items + all->count; t++)
        if (t->takes[topics[signal]])
            relay_to(t, signal, buf_slice(&line));
    return true;
}

void targets_close(struct targets *all) {
    if (!all)
        return;
    int64_t deadline_ms = monotonic_ms() + TARGETS_PARTING_MS;
    for (struct target *t = all->items; t < all->items + all->count; t++)
        delivery_hurry(t->delivery);
    for (struct target *t = all->items; t < all->items + all->count; t++) {
        delivery_close(t->delivery, deadline_ms);
        roll_close(t->roll);
        roll_close(t->overflow);
        drop_fd(&t->dir_fd);
        for (size_t i = 0; i < COUNT(t->pending); i++)
            buf_free(&t->pending[i]);
    }
    buf_free(&all->stamps);
    arena_free(&all->arena);
    free(all);
}

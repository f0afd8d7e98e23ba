#include "sandbox/protocol.h"

#include "base/io.h"
#include "base/wire.h"
#include "sandbox/warden.h"

enum { PLAN_MAX = 16 << 20 };

static bool open_plan(int file, struct arena *a, struct wire *in) {
    SCOPED(buf_free) struct buf bytes = { 0 };
    if (!read_all(file, PLAN_MAX, &bytes))
        return false;
    *in = (struct wire){ .rest = arena_copy(a, buf_slice(&bytes)) };
    return true;
}

int plan_write_layout(const struct layout *l, const struct sandbox_options *options) {
    SCOPED(buf_free) struct buf out = { 0 };
    wire_put_u64(&out, options->notify_exit);
    wire_put_u64(&out, options->direct_network);
    wire_put_u64(&out, options->limits.scratch_bytes);
    wire_put_u64(&out, options->limits.tasks);
    wire_put_u64(&out, options->limits.descriptors);
    wire_put_i64(&out, options->limits.deadline_ms);
    wire_put_str(&out, l->site ? l->site : "");
    wire_put_u64(&out, l->count);
    for (size_t i = 0; i < l->count; i++) {
        wire_put_str(&out, l->regions[i].path);
        wire_put_u64(&out, l->regions[i].area);
        wire_put_u64(&out, l->regions[i].writable);
    }
    wire_put_u64(&out, l->cover_count);
    for (size_t i = 0; i < l->cover_count; i++) {
        wire_put_str(&out, l->covers[i].path);
        wire_put_str(&out, l->covers[i].source);
    }
    return sealed_file("layout", buf_slice(&out));
}

bool plan_read_layout(int file, struct layout *l, struct sandbox_options *options) {
    struct wire in;
    if (!open_plan(file, &l->arena, &in))
        return false;
    options->notify_exit = wire_u64(&in, 1);
    options->direct_network = wire_u64(&in, 1);
    options->limits.scratch_bytes = wire_u64(&in, UINT64_MAX);
    options->limits.tasks = wire_u64(&in, UINT32_MAX);
    options->limits.descriptors = wire_u64(&in, UINT64_MAX);
    options->limits.deadline_ms = wire_i64(&in);
    const char *site = wire_str(&in, PLAN_MAX);
    l->site = *site ? site : NULL;
    options->isolation = l->site ? ISOLATION_LANDLOCK : ISOLATION_NAMESPACES;
    l->count = wire_u64(&in, in.rest.len);
    l->regions = arena_alloc(&l->arena, l->count, sizeof *l->regions);
    for (size_t i = 0; i < l->count; i++) {
        l->regions[i].path = wire_str(&in, PLAN_MAX);
        l->regions[i].area = (enum area)wire_u64(&in, AREA_KINDS - 1);
        l->regions[i].writable = wire_u64(&in, 1);
    }
    for (uint64_t n = wire_u64(&in, in.rest.len); n > 0; n--) {
        struct cover *cover = ARENA_PUSH(&l->arena, l->covers, l->cover_count);
        cover->path = wire_str(&in, PLAN_MAX);
        cover->source = wire_str(&in, PLAN_MAX);
    }
    return wire_done(&in);
}

static void put_strings(struct buf *out, struct strings list) {
    wire_put_u64(out, list.count);
    for (size_t i = 0; i < list.count; i++)
        wire_put_str(out, list.items[i]);
}

static struct strings get_strings(struct wire *in, struct arena *a) {
    struct strings list = { .count = wire_u64(in, in->rest.len) };
    list.items = arena_alloc(a, list.count + 1, sizeof *list.items);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = wire_str(in, PLAN_MAX);
    return list;
}

int plan_write_launch(const struct launch_plan *plan) {
    SCOPED(buf_free) struct buf out = { 0 };
    wire_put_str(&out, plan->program);
    wire_put_str(&out, plan->directory);
    put_strings(&out, plan->argv);
    put_strings(&out, plan->environment);
    wire_put_u64(&out, plan->umask);
    return sealed_file("launch", buf_slice(&out));
}

bool plan_read_launch(int file, struct arena *a, struct launch_plan *plan) {
    struct wire in;
    if (!open_plan(file, a, &in))
        return false;
    plan->program = wire_str(&in, PLAN_MAX);
    plan->directory = wire_str(&in, PLAN_MAX);
    plan->argv = get_strings(&in, a);
    plan->environment = get_strings(&in, a);
    plan->umask = (mode_t)wire_u64(&in, 0777);
    return wire_done(&in);
}

void note_send(enum note_kind kind, int status, const int *fds, size_t fd_count) {
    struct note note = { .kind = kind, .status = status };
    if (!message_send(CONTROL_FD, &note, sizeof note, fds, fd_count))
        warden_leave(1);
}

void note_failure(const struct err *cause, bool lacks_namespaces) {
    struct note note = { .kind = NOTE_FAILED, .lacks_namespaces = lacks_namespaces };
    err_format(&note.cause, "%s", cause->msg);
    if (!message_send(CONTROL_FD, &note, sizeof note, NULL, 0))
        die("%s", cause->msg);
    warden_leave(1);
}

#include "policy/history/checkpoint.h"

#include "policy/schema.h"

#include <sys/stat.h>

/* The engine's bytes mean something only to the same program, and two builds can share a version,
 * so the executable's size and time go into the key too. */
static struct snapshot_kind kind_of(const struct history *h) {
    struct snapshot_kind kind = { .page_bytes = DW_PAGE_BYTES };
    struct stat program;
    if (stat("/proc/self/exe", &program) < 0)
        program = (struct stat){ 0 };
    const int64_t build[] = { program.st_size, program.st_mtim.tv_sec, program.st_mtim.tv_nsec };
    const struct slice parts[] = {
        SLICE(BOX_VERSION),     { (const char *)build, sizeof build },
        h->setup.action_schema, box_event_schema.text,
        h->setup.policy_text,   slice_of(h->setup.home),
    };
    for (size_t i = 0; i < COUNT(parts); i++)
        digest_extend(kind.key, parts[i]);
    return kind;
}

static bool read_page(void *history, size_t page, void *out) {
    struct history *h = history;
    h->pages_read++;
    return snapshot_read_page(&h->restored, page, out);
}

bool checkpoint_restore(struct history *h, struct journal_position *at) {
    SCOPED(buf_free) struct buf head = { 0 };
    struct snapshot_kind kind = kind_of(h);
    if (!snapshot_open(&h->restored, h->setup.dir_fd, &kind, at, &head) ||
        !survey_holds(&h->survey, at))
        return false;
    struct wire in = { .rest = buf_slice(&head) };
    pending_restore(&h->pending, &in);
    obligations_restore(&h->obligations, &in);
    h->snapshot_bytes = head.len + h->restored.page_count * DW_PAGE_BYTES;
    return !in.bad && dw_engine_restore(h->engine, in.rest, read_page, h);
}

static bool copy_page(void *engine, size_t page, void *out) {
    return dw_engine_copy_page(engine, page, out);
}

int checkpoint_draft(struct history *h) {
    SCOPED(buf_free) struct buf head = { 0 };
    SCOPED(buf_free) struct buf engine_head = { 0 };
    size_t pages = dw_engine_save(h->engine, &engine_head);
    pending_save(&h->pending, &head);
    obligations_save(&h->obligations, &head);
    buf_add(&head, buf_slice(&engine_head));

    /* Even if the draft fails, so that a full disk is not tried again at every tick. */
    h->unsaved_bytes = 0;
    h->snapshot_bytes = head.len + pages * DW_PAGE_BYTES;

    struct snapshot_kind kind = kind_of(h);
    const struct snapshot_content content = { journal_end(h->journal), buf_slice(&head), pages,
                                              copy_page, h->engine };
    return snapshot_draft(h->setup.dir_fd, &kind, &content);
}

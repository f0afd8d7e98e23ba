/* snapshot.h: a cache of what a reader made of the journal up to one position: a small head, which
 * is checked on opening, and pages of one size, each checked when it is read. A failure leaves no
 * more than a slower start, so these calls give no cause. */
#pragma once

#include "journal/journal.h"

#define SNAPSHOT_FILE "snapshot"

/* What a snapshot is good for. `key` is a digest of all else that its meaning depends on. */
struct snapshot_kind {
    unsigned char key[DIGEST_BYTES];
    size_t page_bytes;
};

struct snapshot {
    int fd;
    size_t page_bytes, page_count;
    uint64_t pages_offset;
    unsigned char chain[DIGEST_BYTES]; /* Of the head. Each page's tag goes on from it. */
    struct buf page;
};

#define SNAPSHOT_CLOSED ((struct snapshot){ .fd = -1 })

/* Gives the position and appends the head. False if the snapshot is missing, damaged or of another
 * kind. The pages stay readable even if it is then replaced or removed. */
MUST_USE bool snapshot_open(struct snapshot *s, int dir_fd, const struct snapshot_kind *kind,
                            struct journal_position *at, struct buf *head);
MUST_USE bool snapshot_read_page(struct snapshot *s, size_t page, void *out);
void snapshot_close(struct snapshot *s);

typedef bool snapshot_page_source(void *context, size_t page, void *out);

struct snapshot_content {
    struct journal_position at;
    struct slice head;
    size_t page_count;
    snapshot_page_source *copy_page;
    void *context;
};

/* Writes a draft, and returns its descriptor; or leaves none, and returns -1. */
MUST_USE int snapshot_draft(int dir_fd, const struct snapshot_kind *kind,
                            const struct snapshot_content *content);

/* Syncs the draft, and puts it in the old snapshot's place. Sync the journal first. */
void snapshot_commit(int dir_fd, int draft_fd);

void snapshot_remove(int dir_fd); /* And any draft. */

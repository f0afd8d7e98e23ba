/* The file is the magic, the length of a body, the body and a tag, and then each page with a tag.
 * The body holds the position, the page count, a nonce and the head. The first tag's chain starts
 * from the key, so a snapshot of another kind fails its check. */
#include "journal/snapshot.h"

#include "base/io.h"
#include "base/mem.h"
#include "journal/durable.h"
#include "journal/format.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define MAGIC SLICE("BOXWOODS1")
#define DRAFT_FILE SNAPSHOT_FILE ".new"

enum { NONCE_BYTES = 16, OPENING_MAX = 32, WRITE_BYTES = 256 << 10 };

/* Ties a page to its place in one snapshot. */
static void page_chain(const unsigned char *head_chain, uint64_t page, unsigned char *out) {
    memcpy(out, head_chain, DIGEST_BYTES);
    digest_extend(out, (struct slice){ (const char *)&page, sizeof page });
}

static bool read_into(struct buf *out, int fd, uint64_t offset, size_t n) {
    buf_truncate(out, 0);
    if (!read_exactly(fd, offset, buf_reserve(out, n), n))
        return false;
    buf_grew(out, n);
    return true;
}

static bool read_front(struct snapshot *s, uint64_t file_size, struct buf *front,
                       struct slice *body) {
    if (!read_into(front, s->fd, 0, OPENING_MAX))
        return false;
    struct wire in = { .rest = buf_slice(front) };
    if (!slice_skip(&in.rest, MAGIC))
        return false;
    size_t len = wire_u64(&in, file_size), start = OPENING_MAX - in.rest.len;
    s->pages_offset = start + len + TAG_BYTES;
    if (in.bad || !read_into(front, s->fd, 0, s->pages_offset))
        return false;
    *body = (struct slice){ front->ptr + start, len };
    return digest_tag_holds(buf_slice(front), s->chain);
}

static bool load(struct snapshot *s, struct journal_position *at, struct buf *head) {
    SCOPED(buf_free) struct buf front = { 0 };
    struct wire in = { 0 };
    struct stat st;
    if (s->fd < 0 || fstat(s->fd, &st) < 0 ||
        !read_front(s, (uint64_t)st.st_size, &front, &in.rest))
        return false;
    uint64_t stride = s->page_bytes + TAG_BYTES, page_space = st.st_size - s->pages_offset;
    *at = format_get_position(&in);
    s->page_count = wire_u64(&in, page_space / stride);
    wire_slice(&in, NONCE_BYTES);
    buf_add(head, in.rest);
    return !in.bad && s->page_count * stride == page_space;
}

bool snapshot_open(struct snapshot *s, int dir_fd, const struct snapshot_kind *kind,
                   struct journal_position *at, struct buf *head) {
    *s = (struct snapshot){
        .fd = openat(dir_fd, SNAPSHOT_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC),
        .page_bytes = kind->page_bytes,
    };
    memcpy(s->chain, kind->key, DIGEST_BYTES);
    if (load(s, at, head))
        return true;
    snapshot_close(s);
    return false;
}

bool snapshot_read_page(struct snapshot *s, size_t page, void *out) {
    size_t stride = s->page_bytes + TAG_BYTES;
    unsigned char chain[DIGEST_BYTES];
    page_chain(s->chain, page, chain);
    if (page >= s->page_count ||
        !read_into(&s->page, s->fd, s->pages_offset + page * stride, stride) ||
        !digest_tag_holds(buf_slice(&s->page), chain))
        return false;
    memcpy(out, s->page.ptr, s->page_bytes);
    return true;
}

void snapshot_close(struct snapshot *s) {
    drop_fd(&s->fd);
    buf_free(&s->page);
    *s = SNAPSHOT_CLOSED;
}

static void put_front(struct buf *out, const struct snapshot_content *content,
                      unsigned char *chain) {
    SCOPED(buf_free) struct buf body = { 0 };
    char nonce[NONCE_BYTES];
    random_bytes(nonce, sizeof nonce);
    format_put_position(&body, &content->at);
    wire_put_u64(&body, content->page_count);
    wire_put_slice(&body, (struct slice){ nonce, sizeof nonce });
    buf_add(&body, content->head);
    buf_add(out, MAGIC);
    wire_put_slice(out, buf_slice(&body));
    digest_add_tag(out, 0, chain);
}

static bool store(int fd, const struct snapshot_kind *kind,
                  const struct snapshot_content *content) {
    SCOPED(buf_free) struct buf out = { 0 };
    unsigned char head_chain[DIGEST_BYTES], chain[DIGEST_BYTES];
    memcpy(head_chain, kind->key, DIGEST_BYTES);
    put_front(&out, content, head_chain);
    for (size_t page = 0; page < content->page_count; page++) {
        if (out.len >= WRITE_BYTES) {
            if (!write_all(fd, out.ptr, out.len))
                return false;
            buf_truncate(&out, 0);
        }
        /* Not straight into `out`, where a page would be misaligned. */
        SCOPED(drop_str) char *bytes = xcalloc(1, kind->page_bytes);
        if (!content->copy_page(content->context, page, bytes))
            return false;
        buf_add(&out, (struct slice){ bytes, kind->page_bytes });
        page_chain(head_chain, page, chain);
        digest_add_tag(&out, out.len - kind->page_bytes, chain);
    }
    return write_all(fd, out.ptr, out.len);
}

int snapshot_draft(int dir_fd, const struct snapshot_kind *kind,
                   const struct snapshot_content *content) {
    SCOPED(drop_fd)
    int fd =
        openat(dir_fd, DRAFT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && store(fd, kind, content))
        return take_fd(&fd);
    unlinkat(dir_fd, DRAFT_FILE, 0);
    return -1;
}

/* The rename need not be durable: the old snapshot is as true as the new one. */
void snapshot_commit(int dir_fd, int draft_fd) {
    if (fsync(draft_fd) < 0 || renameat(dir_fd, DRAFT_FILE, dir_fd, SNAPSHOT_FILE) < 0)
        unlinkat(dir_fd, DRAFT_FILE, 0);
}

void snapshot_remove(int dir_fd) {
    unlinkat(dir_fd, SNAPSHOT_FILE, 0);
    unlinkat(dir_fd, DRAFT_FILE, 0);
}

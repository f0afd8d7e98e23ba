#include "policy/tools/memory.h"

#include "base/io.h"
#include "base/wire.h"
#include "journal/digest.h"
#include "journal/durable.h"

#define PREAMBLE SLICE("boxwood tools 1\n")
#define FILE_FORMAT "%s.digests"

enum { FILE_MAX = MEMORY_TOOLS_MAX * (CATALOGUE_NAME_MAX + 2 * CATALOGUE_DIGEST_SIZE + 8) };

static bool get_digest(struct wire *in, unsigned char out[static CATALOGUE_DIGEST_SIZE]) {
    struct slice bytes = wire_slice(in, CATALOGUE_DIGEST_SIZE);
    if (bytes.len == CATALOGUE_DIGEST_SIZE)
        memcpy(out, bytes.ptr, bytes.len);
    return bytes.len == CATALOGUE_DIGEST_SIZE;
}

static bool parse(struct memory *m, struct slice bytes) {
    unsigned char chain[DIGEST_BYTES] = { 0 };
    if (bytes.len < TAG_BYTES || !digest_tag_holds(bytes, chain))
        return false;
    struct wire in = { .rest = { bytes.ptr, bytes.len - TAG_BYTES } };
    if (!slice_skip(&in.rest, PREAMBLE))
        return false;
    size_t count = wire_u64(&in, MEMORY_TOOLS_MAX);
    m->tools = arena_alloc(m->arena, count, sizeof *m->tools);
    for (struct tool *t = m->tools; t < m->tools + count; t++) {
        t->name = wire_str(&in, CATALOGUE_NAME_MAX);
        if (!get_digest(&in, t->description) || !get_digest(&in, t->schema))
            return false;
    }
    m->count = wire_done(&in) ? count : 0;
    return wire_done(&in);
}

bool memory_load(struct memory *m, int private_fd, const char *server) {
    SCOPED(buf_free) struct buf bytes = { 0 };
    const char *path = arena_format(m->arena, BOX_TOOLS_DIR "/" FILE_FORMAT, server);
    if (!read_file(private_fd, path, FILE_MAX, &bytes))
        return errno == ENOENT;
    return parse(m, arena_copy(m->arena, buf_slice(&bytes)));
}

struct index_entry {
    const char *name;
    size_t place;
};

static int by_name(const void *left, const void *right) {
    return strcmp(((const struct index_entry *)left)->name,
                  ((const struct index_entry *)right)->name);
}

static unsigned char compare(const struct tool *old, const struct tool *now) {
    bool description = memcmp(old->description, now->description, CATALOGUE_DIGEST_SIZE) != 0;
    bool schema = memcmp(old->schema, now->schema, CATALOGUE_DIGEST_SIZE) != 0;
    return (description ? CHANGED_DESCRIPTION : 0) | (schema ? CHANGED_SCHEMA : 0);
}

bool memory_update(struct memory *m, const struct catalogue *c, unsigned char *changes) {
    struct index_entry *index = arena_alloc(m->arena, c->tool_count, sizeof *index);
    struct tool *merged = arena_alloc(m->arena, c->tool_count + m->count, sizeof *merged);
    size_t count = c->tool_count, unchanged = 0;
    for (size_t i = 0; i < count; i++) {
        index[i] = (struct index_entry){ c->tools[i].name, i };
        merged[i] = c->tools[i];
        changes[i] = 0;
    }
    qsort(index, count, sizeof *index, by_name);
    for (size_t i = 0; i < m->count; i++) {
        const struct index_entry *found = bsearch(&(struct index_entry){ .name = m->tools[i].name },
                                                  index, c->tool_count, sizeof *index, by_name);
        if (found) {
            changes[found->place] = compare(&m->tools[i], &c->tools[found->place]);
            unchanged += !changes[found->place];
        } else if (count < MEMORY_TOOLS_MAX) {
            merged[count++] = m->tools[i];
        }
    }
    m->tools = merged;
    m->count = count;
    return unchanged < c->tool_count;
}

bool memory_save(const struct memory *m, int private_fd, const char *server) {
    SCOPED(buf_free) struct buf bytes = { 0 };
    unsigned char chain[DIGEST_BYTES] = { 0 };
    buf_add(&bytes, PREAMBLE);
    wire_put_u64(&bytes, m->count);
    for (size_t i = 0; i < m->count; i++) {
        const struct tool *t = &m->tools[i];
        wire_put_str(&bytes, t->name);
        wire_put_slice(&bytes,
                       (struct slice){ (const char *)t->description, sizeof t->description });
        wire_put_slice(&bytes, (struct slice){ (const char *)t->schema, sizeof t->schema });
    }
    digest_add_tag(&bytes, 0, chain);
    SCOPED(drop_fd) int dir_fd = directory_make(private_fd, BOX_TOOLS_DIR);
    return dir_fd >= 0 && fsync(private_fd) == 0 &&
           durable_replace(dir_fd, arena_format(m->arena, FILE_FORMAT, server), buf_slice(&bytes));
}

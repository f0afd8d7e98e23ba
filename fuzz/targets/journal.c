/* Each section of the input adds to a journal's directory, as its first byte says. The target works
 * out the checksums, which would otherwise keep the fuzzer from all that lies behind them.
 *
 *   s  begins a segment                     i  is the index: two numbers
 *   h  begins one at the position given     v  is the body of the survey's cache
 *   x  is raw bytes, in the segment         n  is the body of a snapshot, and N a raw one
 *
 * Any other section is a record. Its first byte moves the time on, and the rest is an entry. */
#include "journal/format.h"
#include "policy/history/checkpoint.h"
#include "policy/rules.h"
#include "sample_box.h"
#include "scratch.h"
#include "verdicts.h"

enum { PAGE_BYTES = 8 };

/* Far ahead of the machine's clock, which then plays no part. */
#define FIRST_TIME (INT64_C(1) << 62)

static const struct snapshot_kind small_pages = { .page_bytes = PAGE_BYTES };

struct made {
    struct journal_position at;
    struct segment_range range;
    struct buf segment;
    struct slice *records;
    size_t record_count;
    bool damaged; /* It has raw bytes, so the records may end early. */
    bool forged;  /* It has what no writer would put, under a sound checksum. */
};

static void made_free(struct made *m) {
    buf_free(&m->segment);
}

static void end_segment(struct made *m) {
    scratch_write(segment_name(m->at.segment).text, buf_slice(&m->segment));
}

static void begin_segment(struct made *m, struct journal_position start) {
    m->at = start;
    m->range.newest = start.segment;
    buf_truncate(&m->segment, 0);
    format_put_header(&m->segment, &start);
}

static void write_sealed(const char *name, const char *magic, struct slice body, bool counted) {
    SCOPED(buf_free) struct buf file = { 0 };
    unsigned char chain[DIGEST_BYTES] = { 0 };
    buf_add_str(&file, magic);
    (counted ? wire_put_slice : buf_add)(&file, body);
    digest_add_tag(&file, 0, chain);
    scratch_write(name, buf_slice(&file));
}

static void add_section(struct made *m, struct arena *a, struct slice section) {
    unsigned kind = fuzz_byte(&section);
    struct wire in = { .rest = section };
    struct journal_position next = m->at;
    next.segment++;
    m->forged |= kind == 'h' || kind == 'i' || kind == 'v';
    m->damaged |= kind == 'x';
    if (kind == 's' || kind == 'h') {
        end_segment(m);
        begin_segment(m, kind == 's' ? next : format_get_position(&in));
    } else if (kind == 'x') {
        buf_add(&m->segment, section);
    } else if (kind == 'i') {
        m->range.oldest = wire_u64(&in, UINT64_MAX);
        m->range.newest = wire_u64(&in, UINT64_MAX);
    } else if (kind == 'v') {
        write_sealed(SURVEY_FILE, "BOXWOODV1", section, false);
    } else if (kind == 'n') {
        write_sealed(SNAPSHOT_FILE, "BOXWOODS1", section, true);
    } else if (kind == 'N') {
        scratch_write(SNAPSHOT_FILE, section);
    } else {
        uint64_t pause = (uint64_t)kind * kind * NANOSECONDS_PER_SECOND;
        format_put_frame(&m->segment, &m->at, (int64_t)((uint64_t)m->at.time + pause), section);
        *ARENA_PUSH(a, m->records, m->record_count) = section;
    }
}

static void make_journal(struct made *m, struct arena *a, struct slice input) {
    SCOPED(buf_free) struct buf index = { 0 };
    scratch_empty();
    m->range.oldest = 1;
    begin_segment(m, (struct journal_position){ .segment = 1, .time = FIRST_TIME });
    while (input.len)
        add_section(m, a, fuzz_section(a, &input));
    end_segment(m);
    format_put_index(&index, m->range);
    scratch_write(INDEX_FILE, buf_slice(&index));
}

static void check_entry(struct slice bytes) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf once = { 0 };
    SCOPED(buf_free) struct buf twice = { 0 };
    struct dw_value value;
    if (!entry_decode(&a, bytes, &value))
        return;
    entry_encode(&once, &value);
    REQUIRE(once.len <= bytes.len && entry_decode(&a, buf_slice(&once), &value));
    entry_encode(&twice, &value);
    REQUIRE(slice_eq(buf_slice(&once), buf_slice(&twice)));
}

/* The reader gives what was written, and the survey is of the same mind. */
static enum journal_step check_reading(const struct made *m) {
    SCOPED(drop_journal_reader) struct journal_reader *r = journal_reader_new(scratch_fd(), NULL);
    SCOPED(survey_free) struct survey survey = { 0 };
    struct journal_record record;
    struct err e;
    enum journal_step step;
    size_t count = 0;
    for (; (step = journal_next(r, &record, &e)) == JOURNAL_RECORD; count++)
        REQUIRE(m->forged || (count < m->record_count && record.sequence == count + 1 &&
                              slice_eq(record.bytes, m->records[count])));
    REQUIRE(m->forged || m->damaged || (step == JOURNAL_END && count == m->record_count));
    REQUIRE(survey_take(&survey, scratch_fd(), 1, &e) == step || m->forged);
    return step;
}

/* The engine trusts what its pages hold, so the restored one is not run. */
static void check_snapshot(const struct dw_policy *p) {
    SCOPED(snapshot_close) struct snapshot s = SNAPSHOT_CLOSED;
    SCOPED(buf_free) struct buf head = { 0 };
    SCOPED(pending_free) struct pending pending = { 0 };
    SCOPED(obligations_free) struct obligations obligations = { 0 };
    struct journal_position at;
    if (!snapshot_open(&s, scratch_fd(), &small_pages, &at, &head))
        return;
    REQUIRE(!snapshot_read_page(&s, s.page_count, (char[PAGE_BYTES]){ 0 }));
    struct wire in = { .rest = buf_slice(&head) };
    obligations_reset(&obligations, p);
    pending_restore(&pending, &in);
    obligations_restore(&obligations, &in);
    struct dw_engine *engine = dw_engine_new(p, NANOSECONDS_PER_SECOND);
    if (dw_engine_restore(engine, in.rest, NULL, NULL))
        REQUIRE(dw_engine_is_sound(engine));
    dw_engine_free(engine);
}

static void describe_verdicts(struct history *h, struct buf *out) {
    SCOPED(arena_free) struct arena a = { 0 };
    for (size_t i = 0; i < sample_request_count; i++) {
        struct shown shown;
        if (!action_leaves_machine(sample_requests[i].action))
            continue;
        struct event event = event_of_request(&a, &sample_requests[i], &sample_box);
        history_shape(&shown, &event, journal_end(h->journal).time);
        verdict_describe(
            out, dw_engine_decide_as_if(h->engine, &shown.event, &(struct dw_supposition){ 0 }));
    }
}

/* Starts as a run does, and leaves a snapshot. */
static bool recover(const struct rules *rules, struct buf *verdicts, bool *from_snapshot) {
    SCOPED(history_close) struct history h = HISTORY_CLOSED;
    SCOPED(diags_free) struct diags d = { 0 };
    const struct history_setup setup = { rules->policy,         .gateway = &sample_box.gateway,
                                         .home = "/home/ann",   .dir_fd = scratch_fd(),
                                         .path = "the journal", .limits = HISTORY_LIMITS };
    bool opened = history_open(&h, &setup, (struct span){ 0 }, &d);
    require_complaints(&d, opened);
    if (!opened)
        return false;
    describe_verdicts(&h, verdicts);
    *from_snapshot = h.restored.fd >= 0;
    if (!*from_snapshot) {
        SCOPED(drop_fd) int draft = checkpoint_draft(&h);
        REQUIRE(draft >= 0);
        snapshot_commit(scratch_fd(), draft);
    }
    return true;
}

static void check_recovery(const struct rules *rules, const struct made *m, bool readable) {
    SCOPED(buf_free) struct buf replayed = { 0 };
    SCOPED(buf_free) struct buf restored = { 0 };
    bool from_snapshot;
    if (!recover(rules, &replayed, &from_snapshot) || m->forged)
        return;
    REQUIRE(readable && recover(rules, &restored, &from_snapshot) && from_snapshot);
    REQUIRE(slice_eq(buf_slice(&replayed), buf_slice(&restored)));
}

void fuzz_one(struct slice input) {
    static struct rules rules;
    SCOPED(diags_free) struct diags d = { 0 };
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(made_free) struct made m = { 0 };
    REQUIRE(rules.policy ||
            rules_load(&rules, &sample_box.policy->source, NULL, &sample_box.gateway, &d));
    make_journal(&m, &a, input);
    for (size_t i = 0; i < m.record_count; i++)
        check_entry(m.records[i]);
    check_snapshot(rules.policy);
    check_recovery(&rules, &m, check_reading(&m) == JOURNAL_END);
}

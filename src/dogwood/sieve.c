#include "dogwood/sieve.h"

/* A longer string would set nearly every bit. */
enum { SUBJECT_BYTES_MAX = 512 };

static void add_trigram(struct dw_print *print, uint32_t last_bytes) {
    unsigned bit = (last_bytes & 0xffffff) * 0x9e3779b1u >> 24;
    print->words[bit / 64] |= UINT64_C(1) << bit % 64;
}

/* A string is read as if it had two NULs before it and one after, so its ends count too. */
static void add_run(struct dw_print *print, struct slice run, bool at_start, bool at_end) {
    uint32_t last_bytes = 0;
    for (size_t i = 0; i < run.len + at_end; i++) {
        last_bytes = last_bytes << 8 | (i < run.len ? (unsigned char)run.ptr[i] : 0);
        if (at_start || i >= 2)
            add_trigram(print, last_bytes);
    }
}

struct gate_builder {
    struct arena *arena;
    const struct dw_node *subject;
    struct dw_print *prints;
    size_t count;
};

static bool is_context_path(const struct dw_node *node) {
    return node->op == DW_OP_CONTEXT ||
           (node->op == DW_OP_ATTRIBUTE && is_context_path(node->kids[0]));
}

static bool add_pattern(struct gate_builder *b, const struct dw_node *subject,
                        struct dw_pattern pattern) {
    if (b->subject ? !dw_node_alike(b->subject, subject) : !is_context_path(subject))
        return false;
    b->subject = subject;
    struct dw_print *print = ARENA_PUSH(b->arena, b->prints, b->count);
    for (size_t i = 0; i < pattern.count; i++)
        add_run(print, pattern.runs[i], i == 0, i + 1 == pattern.count);
    return true;
}

static bool add_literal(struct gate_builder *b, const struct dw_node *subject,
                        const struct dw_node *literal) {
    struct slice text = literal->value.string;
    return literal->op == DW_OP_LITERAL && literal->value.kind == DW_STRING &&
           add_pattern(b, subject, (struct dw_pattern){ &text, 1 });
}

/* False if the test could hold, or fail with an error, without one of the patterns matching. */
static bool add_test(struct gate_builder *b, const struct dw_node *test) {
    bool sound = true;
    switch (test->op) {
    case DW_OP_AND:
        return test->count && add_test(b, test->kids[0]);
    case DW_OP_OR:
        for (size_t i = 0; sound && i < test->count; i++)
            sound = add_test(b, test->kids[i]);
        return sound;
    case DW_OP_LIKE:
        return add_pattern(b, test->kids[0], test->pattern);
    case DW_OP_EQ:
        return add_literal(b, test->kids[0], test->kids[1]) ||
               add_literal(b, test->kids[1], test->kids[0]);
    case DW_OP_CONTAINS:
        sound = test->kids[0]->op == DW_OP_SET && test->kids[0]->count;
        for (size_t i = 0; sound && i < test->kids[0]->count; i++)
            sound = add_literal(b, test->kids[1], test->kids[0]->kids[i]);
        return sound;
    default:
        return false;
    }
}

struct dw_gate dw_sieve_gate(struct dw_sieve *s, struct arena *a, const struct dw_rule *rule) {
    struct gate_builder b = { .arena = a };
    if (!add_test(&b, rule->condition))
        return (struct dw_gate){ 0 };
    size_t subject = 0;
    while (subject < s->subject_count && !dw_node_alike(s->subjects[subject], b.subject))
        subject++;
    if (subject == DW_SIEVE_SUBJECTS)
        return (struct dw_gate){ 0 };
    if (subject == s->subject_count)
        s->subjects[s->subject_count++] = b.subject;
    return (struct dw_gate){ b.prints, (uint32_t)b.count, (uint32_t)subject };
}

static const struct dw_value *value_at(const struct dw_node *path, const struct dw_event *request) {
    return path->op == DW_OP_CONTEXT
               ? &request->context
               : dw_value_member(value_at(path->kids[0], request), path->name);
}

/* Whatever is not a string of usual length lacks nothing, and is left to the evaluator. */
void dw_sieve_take_print(struct dw_sieve *s, uint32_t subject, const struct dw_event *request) {
    const struct dw_value *v = value_at(s->subjects[subject], request);
    bool usual = v && v->kind == DW_STRING && v->string.len <= SUBJECT_BYTES_MAX;
    struct dw_print print = { 0 };
    if (usual)
        add_run(&print, v->string, true, true);
    for (size_t w = 0; w < DW_PRINT_WORDS; w++)
        s->missing[subject].words[w] = usual ? ~print.words[w] : 0;
    s->taken |= 1u << subject;
}

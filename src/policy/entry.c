#include "policy/entry.h"

#include "base/err.h"
#include "base/wire.h"
#include "policy/fields.h"

enum tag {
    TAG_BOOL = 'b',
    TAG_LONG = 'i',
    TAG_STRING = 's',
    TAG_ENTITY = 'e',
    TAG_SET = 'l',
    TAG_RECORD = 'r',
};

static const char *const kind_names[] = {
    [ENTRY_REQUEST] = "request", [ENTRY_RESPONSE] = "response", [ENTRY_ERROR] = "error",
    [ENTRY_OPEN] = "open",       [ENTRY_CLOSED] = "closed",     [ENTRY_EXPIRY] = "expiry",
    [ENTRY_START] = "start",     [ENTRY_STOP] = "stop",         [ENTRY_HELD] = "held",
    [ENTRY_RELOAD] = "reload",
};

/* An entry has under 128 members, so its second byte is their count. */
static void add(struct buf *out, const char *name, struct dw_value value) {
    out->ptr[1]++;
    wire_put_slice(out, slice_of(name));
    entry_encode(out, &value);
}

static void add_text(struct buf *out, const char *name, const char *text) {
    add(out, name, value_string(slice_of(text)));
}

static void add_names(struct buf *out, const char *name, const struct slice *names, size_t count) {
    out->ptr[1]++;
    wire_put_slice(out, slice_of(name));
    wire_put_u64(out, TAG_SET);
    wire_put_u64(out, count);
    for (size_t i = 0; i < count; i++) {
        struct dw_value item = value_string(names[i]);
        entry_encode(out, &item);
    }
}

static void begin(struct buf *out, struct slice kind) {
    buf_truncate(out, 0);
    wire_put_u64(out, TAG_RECORD);
    wire_put_u64(out, 0);
    add(out, "kind", value_string(kind));
}

static void begin_event(struct buf *out, struct slice kind, const struct event *event) {
    begin(out, kind);
    add(out, "action", value_string(event->action));
    add(out, "request", value_long((int64_t)event->request));
    add(out, "input", event->input);
    if (event->tool.type.len) {
        add(out, "tool_type", value_string(event->tool.type));
        add(out, "arguments", event->tool.arguments);
    }
}

void entry_of_decision(struct buf *out, const struct decided_request *d) {
    const struct verdict *v = d->verdict;
    begin_event(out, EVENT_REQUEST, d->event);
    add_text(out, "verdict", verdict_name(v));
    add_text(out, "cause", verdict_cause_name(v));
    add_names(out, "rules", v->rules, v->rule_count);
    if (v->answer) {
        add_text(out, "answer", verdict_answer_name(v));
        add_names(out, "asked", v->asked, v->asked_count);
    }
    if (v->reason.len)
        add(out, "reason", value_string(v->reason));
    if (v->fault.len)
        add(out, "fault", value_string(v->fault));
    if (d->granted)
        add(out, "granted", value_bool(true));
    if (d->caller)
        add_text(out, "caller", d->caller);
    if (!d->has_outcome)
        add(out, "final", value_bool(true));
}

void entry_of_hold(struct buf *out, const struct decided_request *d, const char *id) {
    struct event unnumbered = *d->event;
    unnumbered.request = 0;
    begin_event(out, slice_of(kind_names[ENTRY_HELD]), &unnumbered);
    add_names(out, "rules", d->verdict->rules, d->verdict->rule_count);
    add_text(out, "id", id);
    if (d->caller)
        add_text(out, "caller", d->caller);
}

void entry_of_outcome(struct buf *out, const struct event *event) {
    begin_event(out, event->kind, event);
    if (event->output.kind == DW_RECORD)
        add(out, "output", event->output);
    if (event->unsure)
        add(out, "unsure", value_bool(true));
}

void entry_of_open_permit(struct buf *out, const struct event *asked) {
    begin_event(out, slice_of(kind_names[ENTRY_OPEN]), asked);
}

void entry_of_closing(struct buf *out, uint64_t request) {
    begin(out, slice_of(kind_names[ENTRY_CLOSED]));
    add(out, "request", value_long((int64_t)request));
}

void entry_of_expiry(struct buf *out, uint64_t last_dropped) {
    begin(out, slice_of(kind_names[ENTRY_EXPIRY]));
    add(out, "through", value_long((int64_t)last_dropped));
}

void entry_of_run(struct buf *out, enum entry_kind kind, const char *run_id, int64_t wall_clock) {
    begin(out, slice_of(kind_names[kind]));
    add_text(out, "run", run_id);
    add(out, "clock", value_long(wall_clock));
}

void entry_extend(struct buf *entry, const char *name, struct dw_value value) {
    add(entry, name, value);
}

void entry_encode(struct buf *out, const struct dw_value *v) {
    switch (v->kind) {
    case DW_BOOL:
        wire_put_u64(out, TAG_BOOL);
        wire_put_u64(out, v->truth);
        break;
    case DW_LONG:
        wire_put_u64(out, TAG_LONG);
        wire_put_i64(out, v->number);
        break;
    case DW_STRING:
        wire_put_u64(out, TAG_STRING);
        wire_put_slice(out, v->string);
        break;
    case DW_ENTITY:
        wire_put_u64(out, TAG_ENTITY);
        wire_put_slice(out, v->entity.type);
        wire_put_slice(out, v->entity.id);
        break;
    case DW_SET:
        wire_put_u64(out, TAG_SET);
        wire_put_u64(out, v->set.count);
        for (size_t i = 0; i < v->set.count; i++)
            entry_encode(out, &v->set.items[i]);
        break;
    case DW_RECORD:
        wire_put_u64(out, TAG_RECORD);
        wire_put_u64(out, v->record.count);
        for (size_t i = 0; i < v->record.count; i++) {
            wire_put_slice(out, v->record.fields[i].name);
            entry_encode(out, &v->record.fields[i].value);
        }
        break;
    default:
        die("the journal has no encoding for a value of kind %d", v->kind);
    }
}

struct decoder {
    struct arena *arena;
    struct wire in;
    size_t values_left; /* A value takes two bytes or more, which bounds what counts may claim. */
};

static size_t decode_count(struct decoder *d) {
    size_t count = wire_u64(&d->in, d->values_left);
    d->values_left -= count;
    return count;
}

static bool decode(struct decoder *d, unsigned depth, struct dw_value *out);

static bool decode_set(struct decoder *d, unsigned depth, struct dw_value *out) {
    size_t count = decode_count(d);
    struct dw_value *items = arena_alloc(d->arena, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        if (!decode(d, depth + 1, &items[i]))
            return false;
    *out = value_set(items, count);
    return true;
}

static bool decode_record(struct decoder *d, unsigned depth, struct dw_value *out) {
    size_t count = decode_count(d);
    struct dw_field *fields = arena_alloc(d->arena, count, sizeof *fields);
    for (size_t i = 0; i < count; i++) {
        fields[i].name = wire_slice(&d->in, SIZE_MAX);
        if (!decode(d, depth + 1, &fields[i].value))
            return false;
    }
    *out = value_record(fields, count);
    return true;
}

static bool decode(struct decoder *d, unsigned depth, struct dw_value *out) {
    if (depth > ENTRY_DEPTH_MAX)
        return false;
    switch (wire_u64(&d->in, UINT8_MAX)) {
    case TAG_BOOL:
        *out = value_bool(wire_u64(&d->in, 1));
        return true;
    case TAG_LONG:
        *out = value_long(wire_i64(&d->in));
        return true;
    case TAG_STRING:
        *out = value_string(wire_slice(&d->in, SIZE_MAX));
        return true;
    case TAG_ENTITY:
        *out = value_entity((struct dw_uid){ .type = wire_slice(&d->in, SIZE_MAX) });
        out->entity.id = wire_slice(&d->in, SIZE_MAX);
        return true;
    case TAG_SET:
        return decode_set(d, depth, out);
    case TAG_RECORD:
        return decode_record(d, depth, out);
    default:
        return false;
    }
}

bool entry_decode(struct arena *a, struct slice bytes, struct dw_value *entry) {
    struct decoder d = { .arena = a, .in = { .rest = bytes }, .values_left = bytes.len / 2 };
    return decode(&d, 0, entry) && wire_done(&d.in) && entry->kind == DW_RECORD;
}

static enum entry_kind kind_named(struct slice name) {
    for (size_t kind = ENTRY_UNKNOWN + 1; kind < COUNT(kind_names); kind++)
        if (slice_is(name, kind_names[kind]))
            return (enum entry_kind)kind;
    return ENTRY_UNKNOWN;
}

/* The outcome of a lost permit is written from these. Records are numbered from 1. */
static bool can_be_answered(const struct event *asked) {
    return asked->request >= 1 && asked->request <= INT64_MAX && asked->input.kind == DW_RECORD &&
           (!asked->tool.type.len || asked->tool.arguments.kind == DW_RECORD);
}

bool entry_read(struct arena *a, struct slice bytes, struct entry *out) {
    struct dw_value entry;
    if (!entry_decode(a, bytes, &entry))
        return false;
    out->event = (struct event){
        .action = field_of(&entry, "action", DW_STRING).string,
        .kind = field_of(&entry, "kind", DW_STRING).string,
        .request = (uint64_t)field_of(&entry, "request", DW_LONG).number,
        .input = field_of(&entry, "input", DW_RECORD),
        .output = field_of(&entry, "output", DW_RECORD),
        .unsure = field_of(&entry, "unsure", DW_BOOL).truth,
        .tool = { field_of(&entry, "tool_type", DW_STRING).string,
                  field_of(&entry, "arguments", DW_RECORD) },
    };
    out->kind = kind_named(out->event.kind);
    out->awaits_outcome = out->kind == ENTRY_OPEN ||
                          (out->kind == ENTRY_REQUEST &&
                           slice_is(field_of(&entry, "verdict", DW_STRING).string, "permit") &&
                           !field_of(&entry, "final", DW_BOOL).truth);
    return !out->awaits_outcome || can_be_answered(&out->event);
}

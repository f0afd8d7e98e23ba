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

static struct fields event_fields(struct arena *a, const struct event *event) {
    struct fields f = { .arena = a };
    fields_add(&f, "kind", value_string(event->kind));
    fields_add(&f, "action", value_string(event->action));
    fields_add(&f, "request", value_long((int64_t)event->request));
    fields_add(&f, "input", event->input);
    if (event->output.kind == DW_RECORD)
        fields_add(&f, "output", event->output);
    return f;
}

struct dw_value entry_of_outcome(struct arena *a, const struct event *event) {
    struct fields f = event_fields(a, event);
    return fields_record(&f);
}

struct dw_value entry_of_decision(struct arena *a, const struct event *event,
                                  const struct request *r, const struct verdict *v) {
    struct dw_value *rules = arena_alloc(a, v->rule_count, sizeof *rules);
    for (size_t i = 0; i < v->rule_count; i++)
        rules[i] = value_string(v->rules[i]);

    struct fields f = event_fields(a, event);
    fields_add(&f, "verdict", value_string(slice_of(verdict_name(v))));
    fields_add(&f, "cause", value_string(slice_of(verdict_cause_name(v))));
    fields_add(&f, "rules", value_set(rules, v->rule_count));
    if (v->reason.len)
        fields_add(&f, "reason", value_string(v->reason));
    if (v->fault.len)
        fields_add(&f, "fault", value_string(v->fault));
    if (r->granted)
        fields_add(&f, "granted", value_bool(true));
    if (r->caller)
        fields_add(&f, "caller", value_string(slice_of(r->caller)));
    return fields_record(&f);
}

struct dw_value entry_of_run(struct arena *a, const char *kind, const char *run_id,
                             int64_t wall_clock) {
    struct fields f = { .arena = a };
    fields_add(&f, "kind", value_string(slice_of(kind)));
    fields_add(&f, "run", value_string(slice_of(run_id)));
    fields_add(&f, "clock", value_long(wall_clock));
    return fields_record(&f);
}

bool entry_event(const struct dw_value *entry, struct event *out) {
    *out = (struct event){
        .action = field_of(entry, "action", DW_STRING).string,
        .kind = field_of(entry, "kind", DW_STRING).string,
        .request = (uint64_t)field_of(entry, "request", DW_LONG).number,
        .input = field_of(entry, "input", DW_RECORD),
        .output = field_of(entry, "output", DW_RECORD),
    };
    return out->action.len != 0;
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

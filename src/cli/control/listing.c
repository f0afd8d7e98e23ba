#include "cli/control/listing.h"

#include "base/json.h"
#include "base/text.h"
#include "policy/fields.h"

#include <inttypes.h>

enum { SHOWN_MAX = 8192 };

/* The operator answers for all of it, so what is left out must not go unnoticed. */
static void add_shown(struct buf *out, struct slice text) {
    text_add_inert(out, text, SHOWN_MAX);
    SCOPED(buf_free) struct buf whole = { 0 };
    text_add_inert(&whole, text, SHOWN_MAX + 8);
    if (whole.len > SHOWN_MAX)
        buf_printf(out, " (CUT: it has %zu bytes, which `box approvals --json` shows)", text.len);
    buf_add_char(out, '\n');
}

static void add_line(struct buf *out, const char *label, struct slice text) {
    if (!text.len)
        return;
    buf_printf(out, "    %-10s ", label);
    add_shown(out, text);
}

void listing_add_value(struct buf *out, const struct dw_value *v) {
    if (v->kind == DW_SET) {
        buf_add_char(out, '[');
        for (size_t i = 0; i < v->set.count; i++) {
            buf_add_str(out, i ? "," : "");
            listing_add_value(out, &v->set.items[i]);
        }
        buf_add_char(out, ']');
    } else if (v->kind == DW_RECORD) {
        buf_add_char(out, '{');
        for (size_t i = 0; i < v->record.count; i++) {
            buf_add_str(out, i ? "," : "");
            json_add_string(out, v->record.fields[i].name);
            buf_add_char(out, ':');
            listing_add_value(out, &v->record.fields[i].value);
        }
        buf_add_char(out, '}');
    } else if (v->kind == DW_STRING || v->kind == DW_ENTITY) {
        json_add_string(out, v->kind == DW_STRING ? v->string : v->entity.id);
    } else if (v->kind == DW_LONG) {
        buf_printf(out, "%" PRId64, v->number);
    } else if (v->kind == DW_BOOL) {
        buf_add_str(out, v->truth ? "true" : "false");
    } else {
        buf_add_str(out, v->kind == DW_NULL ? "null" : "{\"box:unreadable\":true}");
    }
}

static void add_value_line(struct buf *out, const char *label, const struct dw_value *v) {
    SCOPED(buf_free) struct buf text = { 0 };
    if (v && (v->kind != DW_RECORD || v->record.count))
        listing_add_value(&text, v);
    add_line(out, label, buf_slice(&text));
}

void listing_add_headline(struct buf *out, const struct approval *a) {
    buf_printf(out, "%s  %.*s  ", a->id, SLICE_ARG(a->event->action));
    add_shown(out, a->operation);
}

void listing_add_text(struct buf *out, const struct approval *a) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    listing_add_headline(out, a);
    add_line(out, "program", event_string(a->event, "program_path"));
    add_line(out, "address", event_string(a->event, "ip"));
    add_line(out, "in", event_string(a->event, "cwd"));
    add_value_line(out, "fields", dw_value_member(&a->event->input, SLICE("fields")));
    add_value_line(out, "arguments", a->arguments);
    add_line(out, "by", slice_of(a->caller ? a->caller : ""));
    for (size_t i = 0; i < a->rules->rule_count; i++)
        add_line(out, "rule",
                 i || !a->rules->description.len
                     ? a->rules->rules[i]
                     : slice_of(arena_format(&scratch, "%.*s: %.*s", SLICE_ARG(a->rules->rules[0]),
                                             SLICE_ARG(a->rules->description))));
    add_line(out, "time left", slice_of(arena_format(&scratch, "%" PRId64 " s", a->seconds_left)));
}

void listing_add_names(struct buf *out, const struct slice *names, size_t count) {
    buf_add_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        buf_add_str(out, i ? "," : "");
        json_add_string(out, names[i]);
    }
    buf_add_char(out, ']');
}

static void add_member(struct buf *out, const char *name, struct slice text) {
    buf_printf(out, ",\"%s\":", name);
    json_add_string(out, text);
}

void listing_add_json(struct buf *out, const struct approval *a) {
    buf_printf(out, "{\"id\":\"%s\",\"seconds_left\":%" PRId64, a->id, a->seconds_left);
    add_member(out, "action", a->event->action);
    add_member(out, "subject", a->subject);
    add_member(out, "operation", a->operation);
    add_member(out, "rule", a->rules->rules[0]);
    add_member(out, "description", a->rules->description);
    if (a->caller)
        add_member(out, "caller", slice_of(a->caller));
    buf_add_str(out, ",\"rules\":");
    listing_add_names(out, a->rules->rules, a->rules->rule_count);
    buf_add_str(out, ",\"input\":");
    listing_add_value(out, &a->event->input);
    if (a->arguments) {
        buf_add_str(out, ",\"arguments\":");
        listing_add_value(out, a->arguments);
    }
    buf_add_str(out, "}\n");
}

#include "dogwood/schema/type.h"

enum { DESCRIBED_BYTES = 120 };

const struct dw_type *dw_type_plain(enum dw_kind kind) {
    static const struct dw_type plain[] = {
        [DW_BOOL] = { .kind = DW_BOOL },           [DW_LONG] = { .kind = DW_LONG },
        [DW_STRING] = { .kind = DW_STRING },       [DW_RECORD] = { .kind = DW_RECORD },
        [DW_DECIMAL] = { .kind = DW_DECIMAL },     [DW_DATETIME] = { .kind = DW_DATETIME },
        [DW_DURATION] = { .kind = DW_DURATION },   [DW_IP] = { .kind = DW_IP },
        [DW_RAW_DECIMAL] = { .kind = DW_DECIMAL },
    };
    return &plain[kind];
}

const struct dw_attribute *dw_type_attribute(const struct dw_type *record, struct slice name) {
    for (size_t i = 0; record && i < record->count; i++)
        if (slice_eq(record->attributes[i].name, name))
            return &record->attributes[i];
    return NULL;
}

void dw_type_offer(const struct dw_type *record, struct suggestion *s) {
    for (size_t i = 0; record && i < record->count; i++)
        suggestion_offer(s, record->attributes[i].name);
}

static void describe(struct buf *out, const struct dw_type *type) {
    if (type->kind == DW_SET) {
        buf_add_str(out, "Set<");
        describe(out, type->element);
        buf_add_char(out, '>');
    } else if (type->kind == DW_RECORD) {
        buf_add_char(out, '{');
        for (size_t i = 0; i < type->count; i++) {
            const struct dw_attribute *each = &type->attributes[i];
            if (out->len > DESCRIBED_BYTES) {
                buf_add_str(out, " ...");
                break;
            }
            buf_printf(out, "%s%.*s%s: ", i ? ", " : "", SLICE_ARG(each->name),
                       each->optional ? "?" : "");
            describe(out, each->type);
        }
        buf_add_char(out, '}');
    } else if (type->name.len) {
        buf_add(out, type->name);
    } else {
        buf_add_str(out, type->kind == DW_NULL ? "any" : dw_kind_name(type->kind));
    }
}

const char *dw_type_describe(struct arena *a, const struct dw_type *type) {
    SCOPED(buf_free) struct buf text = { 0 };
    describe(&text, type);
    return arena_str(a, buf_slice(&text));
}

#include "dogwood/temporal/cell.h"

#define DIGEST_MARK (UINT64_C(1) << 63)

static struct dw_cell digest(struct sip128 secret, uint64_t domain, const void *bytes, size_t n) {
    secret.low += domain;
    struct sip128 hash = siphash(secret, bytes, n);
    return (struct dw_cell){ hash.low, hash.high | DIGEST_MARK };
}

struct dw_cell dw_cell_join(struct sip128 secret, uint64_t domain, const struct dw_cell *cells,
                            size_t count) {
    for (size_t i = 0; i < count; i++)
        if (cells[i].high == DW_CELL_UNDEFINED)
            return cells[i];
    /* A digest is unpredictable already, and has only to be moved out of the other domains' way. */
    if (count == 1 && cells[0].high & DIGEST_MARK)
        return (struct dw_cell){ cells[0].low + domain * 0x9e3779b97f4a7c15, cells[0].high };
    return digest(secret, domain, cells, count * sizeof *cells);
}

struct dw_cell dw_cell_append(struct sip128 secret, struct dw_cell array, struct dw_cell element) {
    return dw_cell_join(secret, DW_SET, (struct dw_cell[]){ array, element }, 2);
}

static struct dw_cell of_text(struct sip128 secret, uint64_t domain, struct slice text) {
    return digest(secret, domain, text.ptr, text.len);
}

/* Members come in any order, and have distinct names, so their digests are simply added. */
static struct dw_cell of_record(struct sip128 secret, const struct dw_value *v) {
    uint64_t total[2] = { 0 };
    for (size_t i = 0; i < v->record.count; i++) {
        const struct dw_field *field = &v->record.fields[i];
        struct dw_cell pair[] = { of_text(secret, DW_STRING, field->name),
                                  dw_cell_of(secret, &field->value) };
        struct dw_cell member = dw_cell_join(secret, DW_DOMAIN_MEMBER, pair, 2);
        total[0] += member.low;
        total[1] += member.high;
    }
    return digest(secret, DW_RECORD, total, sizeof total);
}

static struct dw_cell of_array(struct sip128 secret, const struct dw_value *v) {
    struct dw_cell array = dw_cell_join(secret, DW_SET, NULL, 0);
    for (size_t i = 0; i < v->set.count; i++)
        array = dw_cell_append(secret, array, dw_cell_of(secret, &v->set.items[i]));
    return array;
}

struct dw_cell dw_cell_of(struct sip128 secret, const struct dw_value *v) {
    if (!v)
        return (struct dw_cell){ 0 };
    switch (v->kind) {
    case DW_LONG:
        return dw_cell_long(v->number);
    case DW_NULL:
        return digest(secret, DW_NULL, NULL, 0);
    case DW_BOOL:
        return digest(secret, DW_BOOL, "", v->truth);
    case DW_STRING:
    case DW_RAW_DECIMAL:
        return of_text(secret, v->kind, v->string);
    case DW_ENTITY:
        return dw_cell_join(secret, DW_ENTITY,
                            (struct dw_cell[]){ of_text(secret, DW_STRING, v->entity.type),
                                                of_text(secret, DW_STRING, v->entity.id) },
                            2);
    case DW_SET:
        return of_array(secret, v);
    case DW_RECORD:
        return of_record(secret, v);
    case DW_IP:
        return digest(secret, DW_IP, &v->ip, sizeof v->ip); /* Bytes only, so no padding. */
    default:
        return digest(secret, v->kind, &v->number, sizeof v->number);
    }
}

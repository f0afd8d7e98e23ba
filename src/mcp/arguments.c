#include "mcp/arguments.h"

#include "policy/catalogue.h"
#include "policy/request.h"

#define EXACT_MAX 9007199254740992.0 /* 2^53 */

static const struct dw_value opaque = { .kind = ARGUMENT_OPAQUE };

/* Counts as ARGUMENTS_MAX does. Stops once it is past that. */
static size_t weigh(json_t *value, size_t depth) {
    size_t weight = ARGUMENT_WEIGHT + json_string_length(value), index;
    const char *key;
    json_t *member;
    if (depth == CATALOGUE_DEPTH_MAX)
        return weight;
    json_object_foreach(value, key, member) {
        if (weight <= ARGUMENTS_MAX)
            weight += strlen(key) + weigh(member, depth + 1);
    }
    json_array_foreach(value, index, member) {
        if (weight <= ARGUMENTS_MAX)
            weight += weigh(member, depth + 1);
    }
    return weight;
}

/* Some encoders write each number with a point. */
static struct dw_value of_real(double real) {
    bool whole = real > -EXACT_MAX && real < EXACT_MAX && (double)(int64_t)real == real;
    return whole ? (struct dw_value){ .kind = DW_LONG, .number = (int64_t)real } : opaque;
}

static struct dw_value convert(struct arena *a, json_t *value, size_t depth);

static struct dw_value of_array(struct arena *a, json_t *array, size_t depth) {
    size_t count = json_array_size(array);
    struct dw_value *items = arena_alloc(a, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = convert(a, json_array_get(array, i), depth + 1);
    return (struct dw_value){ .kind = DW_SET, .set = { items, count } };
}

static struct dw_value of_object(struct arena *a, json_t *object, size_t depth) {
    struct dw_field *fields = arena_alloc(a, json_object_size(object), sizeof *fields);
    size_t count = 0;
    const char *key;
    json_t *member;
    json_object_foreach(object, key, member) {
        fields[count++] = (struct dw_field){ slice_of(key), convert(a, member, depth + 1) };
    }
    return (struct dw_value){ .kind = DW_RECORD, .record = { fields, count } };
}

static struct dw_value convert(struct arena *a, json_t *value, size_t depth) {
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        return depth < CATALOGUE_DEPTH_MAX ? of_object(a, value, depth) : opaque;
    case JSON_ARRAY:
        return depth < CATALOGUE_DEPTH_MAX ? of_array(a, value, depth) : opaque;
    case JSON_STRING:
        return (struct dw_value){
            .kind = DW_STRING, .string = { json_string_value(value), json_string_length(value) }
        };
    case JSON_INTEGER:
        return (struct dw_value){ .kind = DW_LONG, .number = json_integer_value(value) };
    case JSON_REAL:
        return of_real(json_real_value(value));
    case JSON_NULL:
        return (struct dw_value){ .kind = DW_NULL };
    default:
        return (struct dw_value){ .kind = DW_BOOL, .truth = json_is_true(value) };
    }
}

struct member {
    const char *key;
    json_t *value;
    size_t weight;
};

static int by_weight(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    return a->weight != b->weight ? (a->weight > b->weight) - (a->weight < b->weight)
                                  : strcmp(a->key, b->key);
}

/* The lightest are kept, so that a file's content cannot crowd out its path. */
struct dw_value arguments_of(struct arena *a, json_t *object) {
    size_t count = 0, total = ARGUMENT_WEIGHT;
    struct member *members = arena_alloc(a, json_object_size(object), sizeof *members);
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        members[count++] = (struct member){ key, value, weigh(value, 1) - ARGUMENT_WEIGHT };
        total += strlen(key) + ARGUMENT_WEIGHT;
    }
    if (total > ARGUMENTS_MAX)
        return opaque;
    qsort(members, count, sizeof *members, by_weight);
    struct dw_field *fields = arena_alloc(a, count, sizeof *fields);
    for (size_t i = 0; i < count; i++) {
        total += members[i].weight;
        fields[i].name = slice_of(members[i].key);
        fields[i].value = total <= ARGUMENTS_MAX ? convert(a, members[i].value, 1) : opaque;
    }
    return (struct dw_value){ .kind = DW_RECORD, .record = { fields, count } };
}

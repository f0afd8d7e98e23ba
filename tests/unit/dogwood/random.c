#include "random.h"

#include "fixture.h"

#define KINDS(members, more) \
    "decision event <A>::request { ...inputs(A), " members " }" \
    "event <A>::response { ...inputs(A), ...outputs(A), " members more " }"

const char *const random_event_schemas[4] = {
    KINDS("callerPrincipal: principalType(A)", ""),
    NULL,
    KINDS("pin desk: Long = context.desk", ""),
    KINDS("callerPrincipal: principalType(A)", ", pin desk: Long = context.input.amount"),
};

unsigned roll(struct dice *d, unsigned sides) {
    uint64_t z = d->state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (unsigned)((z ^ z >> 31) % sides);
}

uint64_t seed_count(uint64_t usual) {
    const char *wanted = getenv("BOX_TEST_SEEDS");
    return wanted ? strtoull(wanted, NULL, 10) : usual;
}

unsigned random_pause(struct dice *d, unsigned per_second) {
    return roll(d, per_second) ? 0 : roll(d, 10) ? 1 : roll(d, 9);
}

#define PICK(d, ...) \
    ((const char *[]){ __VA_ARGS__ }[roll(d, COUNT(((const char *[]){ __VA_ARGS__ })))])

/* Variables are named by a letter for their type and a number. A set of them is a bit mask. */
enum type { AMOUNT, NOTE, POINT, TYPES };
enum { VARIABLES = 24 };

struct writer {
    struct dice *dice;
    struct buf *out;
    enum type types[VARIABLES];
    unsigned declared;
};

static void formula(struct writer *w, unsigned depth, unsigned known, unsigned owed);

static void put(struct writer *w, const char *text) {
    buf_add_str(w->out, text);
}

static void put_variable(struct writer *w, unsigned v) {
    buf_printf(w->out, "%c%u", "ant"[w->types[v]], v);
}

static bool put_any(struct writer *w, unsigned among, enum type type) {
    for (unsigned i = 0, start = roll(w->dice, VARIABLES); i < VARIABLES; i++) {
        unsigned v = (start + i) % VARIABLES;
        if (among >> v & 1 && w->types[v] == type) {
            put_variable(w, v);
            return true;
        }
    }
    return false;
}

static unsigned declare(struct writer *w, enum type type) {
    static const char *const names[] = { "Long", "String", "Timepoint" };
    w->types[w->declared] = type;
    put(w, "(");
    put_variable(w, w->declared);
    buf_printf(w->out, ": %s)", names[type]);
    return 1u << w->declared++;
}

static void value(struct writer *w, enum type type, unsigned known) {
    if (roll(w->dice, 3) && put_any(w, known, type))
        return;
    if (type == NOTE)
        put(w, PICK(w->dice, "\"n0\"", "\"n1\"", "context.input.note", "context.input.note",
                    "principal.id"));
    else
        put(w, PICK(w->dice, "0", "1", "2", "context.input.amount", "context.input.amount",
                    "context.desk"));
}

static void tally(struct writer *w, unsigned depth, unsigned known) {
    static const enum type shapes[][2] = { { POINT, TYPES },  { NOTE, TYPES },   { NOTE, POINT },
                                           { AMOUNT, POINT }, { AMOUNT, TYPES }, { AMOUNT, NOTE } };
    const enum type *shape = shapes[roll(w->dice, COUNT(shapes))];
    if (shape[0] == AMOUNT && roll(w->dice, 4))
        buf_printf(w->out, "(sum a%u for ", w->declared);
    else
        put(w, "(count for ");
    unsigned own = declare(w, shape[0]);
    if (shape[1] != TYPES) {
        put(w, ", ");
        own |= declare(w, shape[1]);
    }
    put(w, ". where (");
    formula(w, depth, known, own);
    put(w, "))");
}

static void comparison(struct writer *w, unsigned depth, unsigned known) {
    enum type type = roll(w->dice, 2) ? AMOUNT : (enum type)roll(w->dice, TYPES);
    if (depth && w->declared + 2 <= VARIABLES && roll(w->dice, 3)) {
        tally(w, depth, known);
        type = AMOUNT;
    } else {
        value(w, type, known);
    }
    if (type == AMOUNT && roll(w->dice, 4) == 0) {
        put(w, PICK(w->dice, " + ", " - ", " * "));
        value(w, AMOUNT, known);
    }
    put(w, type == NOTE ? PICK(w->dice, " == ", " != ")
                        : PICK(w->dice, " == ", " != ", " < ", " <= ", " > ", " >= "));
    value(w, type, known);
}

/* A predicate, with a `tp` or a binding equality where needed, that gives each of `owed`. */
static void event(struct writer *w, unsigned known, unsigned owed) {
    const char *separator = "";
    put(w, PICK(w->dice, PAY "::request{", PAY "::request{", PAY "::response{", PAY "::response{",
                LOGIN "::response{"));
    unsigned by_equality = roll(w->dice, 8) ? 0 : owed;
    for (unsigned v = 0; v < VARIABLES; v++)
        if ((owed & ~by_equality) >> v & 1 && w->types[v] != POINT) {
            buf_printf(w->out, "%s input.%s: ", separator, w->types[v] == NOTE ? "note" : "amount");
            put_variable(w, v);
            separator = ",";
        }
    for (; roll(w->dice, known ? 2 : 3) == 0; separator = ",") {
        unsigned choice = roll(w->dice, 10);
        put(w, separator);
        if (choice < 8) {
            put(w, choice % 2 ? " input.note: " : " input.amount: ");
            value(w, choice % 2 ? NOTE : AMOUNT, known);
        } else if (choice == 8) {
            put(w, " input.pair: [1, ");
            value(w, AMOUNT, known | owed);
            put(w, "]");
        } else {
            put(w, PICK(w->dice, " input.note like \"*1\"", " input.note: *",
                        " callerPrincipal: principal", " input.card: context.input.card"));
        }
    }
    put(w, " }");
    for (unsigned v = 0; v < VARIABLES; v++) {
        bool is_point = w->types[v] == POINT;
        if (!(owed >> v & 1 ? is_point || by_equality
                            : known >> v & 1 && is_point && roll(w->dice, 4) == 0))
            continue;
        put(w, is_point ? " && tp(" : " && (");
        put_variable(w, v);
        put(w, is_point ? ")" : w->types[v] == NOTE ? " == context.input.note)" : " == 1)");
    }
}

static void enclosed(struct writer *w, unsigned depth, unsigned known, unsigned owed) {
    put(w, "(");
    formula(w, depth, known, owed);
    put(w, ")");
}

static void window(struct writer *w, const char *word) {
    buf_printf(w->out, " %s within %us ", word, 1 + roll(w->dice, 6));
}

/* Writes a formula that needs only `known`, and gives a value to each of `owed`. */
static void formula(struct writer *w, unsigned depth, unsigned known, unsigned owed) {
    unsigned choice = depth ? roll(w->dice, 14) : 13;
    if (choice < 4) {
        window(w, choice == 0 ? "previous" : "formerly");
        enclosed(w, depth - 1, known, owed);
    } else if (choice < 6) {
        put(w, roll(w->dice, 3) ? "!" : "");
        enclosed(w, roll(w->dice, depth), known | owed, 0);
        window(w, "since");
        enclosed(w, depth - 1, known, owed);
    } else if (choice < 9) {
        unsigned first = owed & (roll(w->dice, 3) ? ~0u : roll(w->dice, 1u << VARIABLES));
        enclosed(w, depth - 1, known, first);
        put(w, " && ");
        enclosed(w, depth - 1, known | first, owed & ~first);
    } else if (choice == 9 && w->declared < VARIABLES) {
        put(w, "exists ");
        unsigned own = declare(w, (enum type)roll(w->dice, TYPES));
        put(w, ". ");
        enclosed(w, depth, known, owed | own);
    } else if (choice == 10 && !owed) {
        put(w, "!");
        enclosed(w, depth - 1, known, 0);
    } else if (!owed && (choice < 13 || roll(w->dice, 4) == 0)) {
        comparison(w, depth ? depth - 1 : 0, known);
    } else {
        event(w, known, owed);
    }
}

void random_formula(struct dice *d, struct buf *out) {
    struct writer w = { .dice = d, .out = out };
    unsigned depth = 1 + roll(d, 4);
    if (roll(d, 3) == 0)
        comparison(&w, depth < 3 ? depth : 3, 0);
    else
        formula(&w, depth, 0, 0);
}

static void add_field(struct arena *a, struct dw_value *record, const char *name,
                      struct dw_value v) {
    struct dw_field *fields = (struct dw_field *)record->record.fields;
    *ARENA_PUSH(a, fields, record->record.count) = (struct dw_field){ slice_of(name), v };
    record->record.fields = fields;
}

static struct dw_value random_input(struct dice *d, struct arena *a, unsigned spread) {
    struct dw_value input = { .kind = DW_RECORD }, card = input;
    add_field(a, &input, "amount", roll(d, 20) ? LONG(roll(d, spread)) : STRING("n1"));
    if (roll(d, 8))
        add_field(a, &input, "note", STRING(arena_format(a, "n%u", roll(d, spread))));
    struct dw_value *pair = arena_alloc(a, 2, sizeof *pair);
    pair[0] = LONG(roll(d, 4) != 0);
    pair[1] = LONG(roll(d, 3));
    add_field(a, &input, "pair", (struct dw_value){ .kind = DW_SET, .set = { pair, 2 } });
    bool swapped = roll(d, 2);
    add_field(a, &card, swapped ? "x" : "y", LONG(roll(d, 2)));
    add_field(a, &card, swapped ? "y" : "x", LONG(0));
    add_field(a, &input, "card", card);
    return input;
}

/* Now and then an event logs other keys than its request has, or none, or is not declared. */
struct dw_event random_event(struct dice *d, struct arena *a, int64_t time, unsigned spread) {
    const char *kind = roll(d, 30) ? PICK(d, "request", "response") : "remark";
    const char *action = roll(d, 30) ? PICK(d, "Pay", "Pay", "Pay", "Login") : "Dance";
    const char *user = arena_format(a, "n%u", roll(d, 2) ? 0 : roll(d, spread));
    struct dw_value input = random_input(d, a, spread), desk = LONG(roll(d, 4) == 0);
    struct dw_event e = {
        .time = time,
        .action = UID("Shop::Action", action),
        .kind = slice_of(kind),
        .logged.kind = DW_RECORD,
        .context.kind = DW_RECORD,
        .principal = ENTITY("Shop::User", user),
        .resource = ENTITY("Shop::Till", "front"),
        .unsure = strcmp(kind, "response") == 0 && roll(d, 12) == 0,
    };
    add_field(a, &e.logged, "input", input);
    add_field(a, &e.context, "input", input);
    if (roll(d, 16)) {
        add_field(a, &e.logged, "callerPrincipal",
                  roll(d, 16) ? e.principal : ENTITY("Shop::User", "n1"));
        add_field(a, &e.logged, "desk", desk);
    }
    if (roll(d, 16))
        add_field(a, &e.context, "desk", roll(d, 16) ? desk : LONG(1));
    return e;
}

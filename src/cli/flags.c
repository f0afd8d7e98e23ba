#include "cli/flags.h"

#include "cli/commands.h"

static int take_word(const struct flag *flags, size_t count, const char *word) {
    for (const struct flag *f = flags; f < flags + count; f++)
        if (!f->name && !*f->value) {
            *f->value = word;
            return 0;
        }
    return usage_error("unexpected argument `%s`", word);
}

/* Takes the option at argv[*i], and its value, which follows `=` or is the next word. */
static int take_option(const struct flag *flags, size_t count, int argc, char **argv, int *i) {
    struct slice rest = slice_of(argv[*i]), name = rest;
    bool joined = slice_cut(&rest, '=', &name);
    struct suggestion near = { .typed = name };
    const struct flag *f = flags;
    for (; f < flags + count && !(f->name && slice_is(name, f->name)); f++)
        if (f->name)
            suggestion_offer(&near, slice_of(f->name));
    if (f == flags + count)
        return unknown_word("option", &near);
    if (f->given) {
        *f->given = true;
        return joined ? usage_error("%s takes no value", f->name) : 0;
    }
    if (*f->value)
        return usage_error("%s is given twice", f->name);
    *f->value = joined ? rest.ptr : ++*i < argc ? argv[*i] : "";
    if (!**f->value || (!joined && slice_starts(slice_of(*f->value), SLICE("--"))))
        return usage_error("%s needs a value", f->name);
    return 0;
}

bool flags_parse(const struct flag *flags, size_t count, int argc, char **argv, int *status) {
    *status = 0;
    for (int i = 0; i < argc && !*status; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            *status = print_help();
            return false;
        }
        *status = argv[i][0] == '-' ? take_option(flags, count, argc, argv, &i)
                                    : take_word(flags, count, argv[i]);
    }
    return !*status;
}

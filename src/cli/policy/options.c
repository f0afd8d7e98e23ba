#include "cli/policy/options.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/policy/findings.h"
#include "config/config.h"
#include "dogwood/limits.h"
#include "dogwood/trace/trace.h"

#include <fcntl.h>

static const struct {
    const char *flag, *noun;
    size_t limit;
} inputs[INPUT_COUNT] = {
    [INPUT_POLICY] = { NULL, "policy", DW_MAX_SOURCE_BYTES },
    [INPUT_POLICY_SCHEMA] = { "--policy-schema", "policy schema", DW_MAX_SOURCE_BYTES },
    [INPUT_EVENT_SCHEMA] = { "--event-schema", "event schema", DW_MAX_SOURCE_BYTES },
    [INPUT_MACROS] = { "--macros", "macro library", DW_MAX_SOURCE_BYTES },
    [INPUT_TRACE] = { "--trace", "trace", DW_TRACE_MAX_BYTES },
};

static int unknown_option(struct slice flag, struct suggestion *near) {
    if (slice_is(flag, "--providers"))
        return usage_error("--providers is not supported: a policy cannot call information "
                           "providers");
    suggestion_offer(near, SLICE("--config"));
    suggestion_offer(near, SLICE("--json"));
    suggestion_offer(near, SLICE("--format"));
    if (slice_eq(near->best, flag))
        return usage_error("%.*s takes no value", SLICE_ARG(flag));
    return unknown_word("option", near);
}

/* Takes the option at argv[*i], and its value, which follows `=` or is the next word. */
static int take_option(struct policy_options *o, int argc, char **argv, int *i,
                       const char **format) {
    struct slice rest = slice_of(argv[*i]), flag = rest;
    bool joined = slice_cut(&rest, '=', &flag);
    struct suggestion near = { .typed = flag };
    const char **slot = slice_is(flag, "--format") ? format : NULL;
    if (slice_is(flag, "--config"))
        slot = &o->config;
    for (size_t k = 0; k < INPUT_COUNT; k++) {
        if (!inputs[k].flag || (k == INPUT_TRACE && !o->takes_trace))
            continue;
        if (slice_is(flag, inputs[k].flag))
            slot = &o->paths[k];
        suggestion_offer(&near, slice_of(inputs[k].flag));
    }
    if (!slot)
        return unknown_option(flag, &near);
    if (*slot)
        return usage_error("%.*s is given twice", SLICE_ARG(flag));
    *slot = joined ? rest.ptr : ++*i < argc ? argv[*i] : "";
    if (!**slot || (!joined && slice_starts(slice_of(*slot), SLICE("--"))))
        return usage_error("%.*s needs a value", SLICE_ARG(flag));
    return 0;
}

static int choose_format(struct policy_options *o, const char *format) {
    if (!format)
        return 0;
    bool json = strcmp(format, "json") == 0;
    if (!json && strcmp(format, "human") != 0)
        return usage_error("--format is `human` or `json`, not `%s`", format);
    if (o->json && !json)
        return usage_error("--json and --format human disagree; give one");
    o->json = json;
    return 0;
}

static bool is_stdin(const char *path) {
    return path && strcmp(path, "-") == 0;
}

static int check_inputs(struct policy_options *o) {
    if (!o->paths[INPUT_POLICY] && !o->paths[INPUT_POLICY_SCHEMA] && !o->config &&
        access(CONFIG_DEFAULT, F_OK) == 0)
        o->config = CONFIG_DEFAULT;
    if (!o->paths[INPUT_POLICY] && (!o->config || o->takes_trace))
        return usage_error("`box policy %s` needs a policy file", o->command);
    size_t from_stdin = 0;
    for (size_t k = 0; k < INPUT_COUNT; k++)
        from_stdin += is_stdin(o->paths[k]);
    return from_stdin > 1 ? usage_error("only one file can be `-`, standard input") : 0;
}

int policy_options_parse(struct policy_options *o, int argc, char **argv) {
    const char *format = NULL;
    bool only_files = false;
    int status = 0;
    for (int i = 0; i < argc && !status; i++) {
        struct slice word = slice_of(argv[i]);
        bool is_file = only_files || argv[i][0] != '-' || is_stdin(argv[i]);
        if (is_file && o->paths[INPUT_POLICY])
            status = usage_error("`box policy %s` takes one policy file, and `%s` is a second",
                                 o->command, argv[i]);
        else if (is_file)
            o->paths[INPUT_POLICY] = argv[i];
        else if (slice_is(word, "--"))
            only_files = true;
        else if (slice_is(word, "--json"))
            o->json = true;
        else if (slice_is(word, "--help") || slice_is(word, "-h"))
            o->help = true;
        else
            status = take_option(o, argc, argv, &i, &format);
    }
    if (status || o->help)
        return status;
    status = choose_format(o, format);
    return status ? status : check_inputs(o);
}

static int read_input(struct policy_options *o, enum input k) {
    const char *path = o->paths[k], *name = is_stdin(path) ? "(stdin)" : path;
    if (is_stdin(path) ? read_all(STDIN_FILENO, inputs[k].limit, &o->texts[k])
                       : read_file(AT_FDCWD, path, inputs[k].limit, &o->texts[k])) {
        o->sources[k] = (struct source){ name, buf_slice(&o->texts[k]) };
        return 0;
    }
    SCOPED(diags_free) struct diags d = { 0 };
    if (errno == EFBIG) {
        diag_add(&d, SEVERITY_ERROR, (struct span){ 0 }, "the %s %s passes the limit of %zu bytes",
                 inputs[k].noun, name, inputs[k].limit);
        return findings_print_fatal(&d, o->json);
    }
    diag_add(&d, SEVERITY_ERROR, (struct span){ 0 }, "cannot read the %s %s: %s", inputs[k].noun,
             name, strerror(errno));
    diags_print(&d);
    return EXIT_BOX_FAILED;
}

int policy_options_read(struct policy_options *o) {
    int status = 0;
    for (enum input k = 0; k < INPUT_COUNT && !status; k++)
        if (o->paths[k])
            status = read_input(o, k);
    return status;
}

struct dw_sources policy_options_sources(const struct policy_options *o) {
    return (struct dw_sources){
        .policy = &o->sources[INPUT_POLICY],
        .action_schema = &o->sources[INPUT_POLICY_SCHEMA],
        .event_schema = o->paths[INPUT_EVENT_SCHEMA] ? &o->sources[INPUT_EVENT_SCHEMA] : NULL,
        .macros = o->paths[INPUT_MACROS] ? &o->sources[INPUT_MACROS] : NULL,
    };
}

void policy_options_free(struct policy_options *o) {
    for (size_t k = 0; k < INPUT_COUNT; k++)
        buf_free(&o->texts[k]);
}

#include "fixture.h"

#include <sys/stat.h>

static char *root;
static struct arena arena;
static struct config *config;
static struct diags diags;

const char *expand(const char *text) {
    SCOPED(buf_free) struct buf out = { 0 };
    struct slice rest = slice_of(text), head;
    while (slice_cut(&rest, '@', &head))
        buf_printf(&out, "%.*s%s", SLICE_ARG(head), root);
    buf_add(&out, rest);
    return arena_str(&arena, buf_slice(&out));
}

void make_dir(const char *path) {
    assert_int_equal(mkdir(expand(path), 0700), 0);
}

void make_file(const char *path, const char *text) {
    scratch_write("", expand(path), expand(text));
}

void make_link(const char *path, const char *target) {
    assert_int_equal(symlink(expand(target), expand(path)), 0);
}

int fixture_setup(void **state) {
    static const char *const dirs[] = {
        "@/home",       "@/home/.ssh",      "@/home/.config", "@/home/.config/gh",
        "@/home/notes", "@/home/notes/sub", "@/project",      "@/bin",
    };
    (void)state;
    root = scratch_make();
    for (size_t i = 0; i < COUNT(dirs); i++)
        make_dir(dirs[i]);
    make_file("@/home/.ssh/id", "");
    make_file("@/home/notes/a.txt", "");
    make_file("@/project/policy.dw", "// rules\n");
    make_file("@/bin/agent", "#!/bin/sh\n");
    return chmod(expand("@/bin/agent"), 0700) || chdir(expand("@/project")) ||
           setenv("HOME", expand("@/home"), 1) || setenv("PATH", expand("@/bin"), 1) ||
           setenv("TOKEN", SECRET, 1);
}

static void forget(void) {
    config_free(config);
    config = NULL;
    diags_free(&diags);
}

int fixture_teardown(void **state) {
    (void)state;
    forget();
    arena_free(&arena);
    scratch_remove(root);
    return chdir("/");
}

const struct config *load_path(const char *path) {
    forget();
    return config = config_load(expand(path), &diags);
}

const struct config *load_text(const char *text) {
    make_file("@/project/box.toml", text);
    char cwd[4096];
    assert_non_null(getcwd(cwd, sizeof cwd));
    return load_path(strcmp(cwd, expand("@/project")) == 0 ? "box.toml" : "@/project/box.toml");
}

const char *complaints(void) {
    SCOPED(buf_free) struct buf out = { 0 };
    diags_render(&diags, "", &out);
    return arena_str(&arena, buf_slice(&out));
}

static void assert_outcome(const char *text, size_t errors, size_t warnings) {
    bool loaded = load_text(text) != NULL;
    if (loaded != (errors == 0) || diags.errors != errors || diags.warnings != warnings)
        fail_msg("expected %zu errors and %zu warnings from:\n%s\nbut got:\n%s", errors, warnings,
                 text, complaints());
    for (size_t i = 0; i < diags.count; i++)
        assert_non_null(diags.items[i].file);
}

const struct config *assert_loads(const char *text) {
    assert_outcome(text, 0, 0);
    return config;
}

void assert_warns(const char *text, const char *part) {
    assert_outcome(text, 0, 1);
    assert_contains(complaints(), expand(part));
}

void assert_refused(const char *text, const char *part) {
    assert_outcome(text, 1, 0);
    const struct diag *only = &diags.items[0];
    /* Without the excerpt, which would match any part that merely repeats the input. */
    assert_contains(
        arena_format(&arena, "%s:%u:%u: %s", only->file, only->line, only->column, only->message),
        expand(part));
}

void assert_each_refused(const char *before, const struct refusal *cases, size_t count,
                         const char *after) {
    for (size_t i = 0; i < count; i++)
        assert_refused(arena_format(&arena, "%s%s%s", before, cases[i].text, after), cases[i].part);
}

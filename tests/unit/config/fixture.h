/* fixture.h: a scratch home and project, and configs loaded in them.
 *
 *   @/home/         $HOME, with .ssh/id, .config/gh/, notes/a.txt and notes/sub/
 *   @/project/      the current directory, with box.toml and policy.dw
 *   @/bin/agent     the only program on $PATH
 *
 * In any text given to these functions, `@` stands for the scratch directory. */
#pragma once

#include "config/config.h"
#include "unit.h"

#define SECRET "made-up-key-0123456789" /* The value of $TOKEN. */
#define AGENT "name = 'test'\n[agent]\ncommand = ['agent']\n"

#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)
int fixture_setup(void **state);
int fixture_teardown(void **state);

const char *expand(const char *text); /* Lasts until the test ends. */
void make_dir(const char *path);
void make_file(const char *path, const char *text);
void make_link(const char *path, const char *target);

/* The result, and what `complaints` renders, last until the next load. */
const struct config *load_path(const char *path);
const struct config *load_text(const char *text);
const char *complaints(void);

/* Each asserts all that the load said: nothing, one warning, or one error. */
const struct config *assert_loads(const char *text);
void assert_warns(const char *text, const char *part);
void assert_refused(const char *text, const char *part);

struct refusal {
    const char *text, *part;
};

/* assert_refused for each case, with its text between `before` and `after`. */
void assert_each_refused(const char *before, const struct refusal *cases, size_t count,
                         const char *after);

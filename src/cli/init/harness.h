/* harness.h: the agents that `box init` knows, and what each needs. */
#pragma once

#include "cli/init/plan.h"

struct harness {
    const char *name, *alias, *title, *program;
    const char *package; /* On npm. */

    /* Its directory of settings, by plan_directory. The lists are names for plan_forbid; one
     * that is a bare directory keeps a link from taking its place. */
    const char *home_variable, *home;
    const char *const *logins;           /* In the operator's home. */
    const char *const *own_settings;     /* In its directory: what can make it run a program. */
    const char *const *project_settings; /* The same, in a project. */

    /* Adds the arguments, variables and endpoints. `dir` is its directory of settings. */
    bool (*adapt)(struct plan *p, const char *dir, struct err *e);
};

/* In order of preference. The last is the shell, which is always installed. */
enum { HARNESS_COUNT = 6 };
extern const struct harness harnesses[HARNESS_COUNT];

/* On the operator's search path, or where installers put it. Null if nowhere. */
const char *harness_find(struct plan *p, const struct harness *h);

/* The last part of the survey. */
MUST_USE bool survey_harness(struct plan *p, struct err *e);

/* For the adapters. */
extern const char harness_instructions[]; /* What the model is told about the box. */

#define ARGUMENTS(p, ...) harness_add_arguments(p, (const char *const[]){ __VA_ARGS__, NULL })
void harness_add_arguments(struct plan *p, const char *const *arguments);
const char *harness_quoted(struct plan *p, const char *text); /* For JSON or TOML in `command`. */

bool adapt_claude(struct plan *p, const char *dir, struct err *e);
bool adapt_codex(struct plan *p, const char *dir, struct err *e);
bool adapt_gemini(struct plan *p, const char *dir, struct err *e);
bool adapt_opencode(struct plan *p, const char *dir, struct err *e);
bool adapt_pi(struct plan *p, const char *dir, struct err *e);

/* plan.h: what `box init` has found out, from which it writes the two files.
 *
 * The project may be a stranger's. So a key's destination comes only from the operator's
 * environment and own settings. What the project's own files add to the permits is limited to its
 * git directories and remotes, and is reported. */
#pragma once

#include "base/err.h"
#include "config/files.h"

struct place {
    const char *path;
    enum { PLACE_EXACT, PLACE_TREE, PLACE_PREFIX } extent;
};

struct places {
    struct place *items;
    size_t count;
};

struct endpoint {
    const char *host; /* As the box names it. */
    uint16_t port;
    const char *path; /* Empty, or begins with a slash and does not end in one. */
    const char *url;  /* For use in the box. */
    bool is_tls, is_local;
};

struct endpoints {
    struct endpoint *items;
    size_t count;
};

struct model_key {
    const char *variable;
    const char *header; /* Null for a bearer token. */
    struct destination destination;
};

struct harness;

struct plan {
    struct arena arena;
    const struct harness *harness;
    const char *launch; /* The harness's program, its last links not followed. */
    const char *home, *workspace;
    const char *project; /* The work tree that holds the workspace, or else the workspace. */

    struct strings command, search_path, granted, unwatched, reach;
    struct variable *env;
    size_t env_count;
    struct model_key *keys;
    size_t key_count;
    struct strings withheld;      /* Keys that cannot be bound, and so get a made-up value. */
    struct model_key example_key; /* Shown in a comment when nothing is bound. */

    struct places work, state, caches, tools; /* Permitted; the last for reading only. */
    struct places env_files, hooks, start_up, settings, logins; /* Forbidden. */
    const char *git_entry;                                      /* The project's .git. */
    struct endpoints models, registries, remotes;

    struct support_file {
        const char *path, *text;
        bool is_seed; /* Written only if it is missing. */
    } * support;
    size_t support_count;
    struct strings notes; /* For the operator. */
    const char *login;    /* The stored login that the agent can read, or null. */
};

void plan_free(struct plan *p);

void plan_push(struct plan *p, struct strings *list, const char *item); /* Unless it is there. */
void plan_note(struct plan *p, const char *fmt, ...) PRINTF(2, 3);
void plan_set(struct plan *p, const char *name, const char *value);
void plan_pass_on(struct plan *p, const char *name); /* The operator's value, if there is one. */

/* The operator's variable, or null if it is unset or empty. */
const char *operator_variable(const char *name);

/* Each gives an absolute path. plan_path takes one that is absolute, begins "~/" or is relative to
 * `base`. plan_directory gives the directory that `variable` names and passes that on, or else
 * `fallback`, in the home. */
const char *plan_path(struct plan *p, const char *base, const char *path);
const char *plan_real(struct plan *p, const char *path); /* Canonical, as far as can be told. */
const char *plan_directory(struct plan *p, const char *variable, const char *fallback);
const char *plan_spelt(struct plan *p, const char *path); /* With "~" for the home. */

bool plan_exists(struct plan *p, const char *base, const char *path);
const char *plan_read(struct plan *p, const char *path); /* A regular file's text, or null. */

/* `name` is as for plan_path. A final "/" covers the tree, and a final "*" any ending. A permit is
 * for where the name leads; a forbid is for each link on the way, too. */
void plan_permit(struct plan *p, struct places *list, const char *base, const char *name);
void plan_forbid(struct plan *p, struct places *list, const char *base, const char *name);
void plan_permit_tree(struct plan *p, struct places *list, const char *dir);
void plan_forbid_tree(struct plan *p, struct places *list, const char *dir);

/* A read grant in box.toml. False if box.toml cannot name the path. */
bool plan_grant(struct plan *p, const char *path);

/* Has a file written in ~/.local/share/boxwood, which the agent can only read. Gives its path. */
const char *plan_support(struct plan *p, const char *name, const char *text);
void plan_seed(struct plan *p, const char *path, const char *text);

/* False for anything but http(s)://HOST[:PORT][/PATH]. */
MUST_USE bool endpoint_parse(struct plan *p, const char *url, struct endpoint *out);
void endpoints_add(struct plan *p, struct endpoints *list, struct endpoint e);
void endpoints_add_urls(struct plan *p, struct endpoints *list, const char *const *urls);

/* The parts of the survey, in the order in which they are run. */
void survey_repository(struct plan *p);
void survey_toolchains(struct plan *p);
void survey_packages(struct plan *p);

/* Where a program is, on a search path. Null if nowhere. */
const char *search_program(struct plan *p, struct strings dirs, const char *name);
struct strings operator_search_dirs(struct plan *p);

void config_text(struct plan *p, struct buf *out);
void policy_text(struct plan *p, struct buf *out);

/* fixture.h: one box in a scratch directory, for an operator whose home is /home/ann. */
#pragma once

#include "unit.h"

#include "policy/policy.h"

#include <jansson.h>

struct fixture {
    char *scratch, *dir; /* `dir` is the box directory, which does not exist at first. */
    struct config config;
    struct authority policy_file;
    struct history_limits limits;
    struct policy *policy;
    struct buf complaints; /* From the last start. */
    struct buf why;        /* From the last request. */
};

extern struct fixture box;

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define CASE(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

/* Loads and opens, or gives null. A null text means that no policy is named. */
struct policy *fixture_try(const char *policy_text);
void fixture_start(const char *policy_text); /* Stops the run before, if any. */
void fixture_stop(void);

/* Stops the run before, does `work` in a run of its own, and kills that with SIGKILL. */
void fixture_crash(const char *policy_text, void (*work)(void));

struct request file_request(enum fs_operation operation, const char *path);
struct request post_request(const char *path);
struct request spawn_request(const char *name, const char *path, const char *const *args);

/* Asks, and reports the outcome if permitted. */
bool attempt(struct request r, enum outcome_kind kind, int64_t status);
bool permits(struct request r);
bool post(int64_t status);
void spend_budget(void);                      /* That of CAPPED. */
struct permit *must_permit(struct request r); /* Leaves the outcome to the caller. */
void must_tick(void);

/* A file of the journal's directory. */
bool journal_file_exists(const char *name);
uint64_t journal_file_size(const char *name);
void journal_file_flip(const char *name, uint64_t offset);
void journal_file_remove(const char *name);
size_t journal_count(const char *part); /* How often it occurs in fixture_journal. */

/* The attributes of each line of records.jsonl, as an array of objects with plain values. */
json_t *fixture_records(void);

/* Each journal entry as a line of text. The journal must be sound. */
struct buf fixture_journal(void);

/* Every name, mode and byte under the scratch directory. */
struct buf fixture_snapshot(void);

/* A segment holds about ten requests with their outcomes, and two are worth a snapshot. */
#define SMALL_LIMITS ((struct history_limits){ 4096, 1 << 20, 512 })

#define PERMIT_ALL "permit (principal, action, resource);\n"
#define TWO_POSTS_IN_TEN_MINUTES \
    "@id(\"cap\") forbid (principal, action == Box::Action::\"http:request\", resource)\n" \
    "when temporal { (count for (t: Timepoint). where (formerly within 10m (\n" \
    "  Box::Action::\"http:request\"::response{ output.status: 200 } && tp(t)))) >= 2 };\n"
#define CAPPED PERMIT_ALL TWO_POSTS_IN_TEN_MINUTES

/* roster.h: the list of tools that was accepted for one MCP server, and what rules read of each. */
#pragma once

#include "config/config.h"
#include "policy/catalogue.h"

/* How rules use one argument, or a member of one. */
struct use {
    const struct shape *shape;
    bool whole;          /* They read its value. Otherwise only its presence, and `members`. */
    struct use *members; /* Those of a record that they use. */
    size_t member_count;
};

struct listed {
    struct tool tool;
    struct use input;

    /* The rules for every action whose errors do not count for this tool, in order. */
    size_t *excused;
    size_t excused_count;
};

struct roster {
    const struct mcp_config *server;
    unsigned replacements;
    bool accepted, ever_accepted;
    bool denial_told; /* The operator knows that the policy denies its tools/list. */

    struct arena arena;   /* Holds the rest. */
    struct slice type;    /* Of its actions. */
    struct listed *tools; /* In order of name. */
    size_t count;
    const char *misfit; /* The first thing that a rule gets wrong about these tools, or null. */
};

/* One for each server, with nothing accepted. */
struct roster *rosters_new(const struct gateway_config *gateway);

/* With the same lists accepted, and nothing known of what rules use. */
struct roster *rosters_copy(const struct roster *all, const struct gateway_config *gateway);
void rosters_free(struct roster *all, const struct gateway_config *gateway);

/* Each is null if there is none of that name. */
struct roster *roster_find(struct roster *all, const struct gateway_config *gateway,
                           const char *server);
struct listed *roster_tool(const struct roster *r, struct slice name);
const struct shape *shape_member(const struct shape *record, struct slice name);

/* Whether the accepted list has just these names, with the same schemas. The names are distinct. */
bool roster_matches(const struct roster *r, const struct catalogue *c);

void roster_fill(struct roster *r, const struct catalogue *c); /* Copies it. */
void roster_clear(struct roster *r);

/* Appends the namespace of the accepted tools, if there are any. */
void roster_add_schema(const struct roster *r, struct buf *text);

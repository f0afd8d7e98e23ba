/* request.h: what an enforcement point asks about, and how it turned out. This is the `Box::`
 * vocabulary as C types. Strings are borrowed and hostile; paths are absolute and canonical, and
 * get their `~` spelling inside the policy. */
#pragma once

#include "config/fields.h"
#include "dogwood/value.h"
#include "policy/trace.h"

enum action {
    ACTION_FS_READ,
    ACTION_FS_WRITE,
    ACTION_FS_DELETE,
    ACTION_FS_MOVE,
    ACTION_NET_CONNECT,
    ACTION_HTTP_REQUEST,
    ACTION_SHELL_EXEC,
    ACTION_SHELL_SPAWN,
    ACTION_MCP_CALL,
};

enum { ACTIONS = ACTION_MCP_CALL + 1 };

enum fs_operation {
    FS_READ_CONTENT,
    FS_ENUMERATE,
    FS_WRITE_CONTENT,
    FS_CREATE_DIR,
    FS_SET_PERMISSIONS,
    FS_SYMLINK,
    FS_REMOVE_FILE,
    FS_REMOVE_DIR,
    FS_RENAME,
};

enum action fs_operation_action(enum fs_operation operation);

/* The value of one of [gateway.fields]. */
struct request_field {
    const char *name;
    enum field_type type;
    int64_t number;   /* A Long, or a Bool as 0 or 1. */
    const char *text; /* A String: UTF-8 of at most FIELD_TEXT_MAX bytes. */
};

enum { MCP_METHOD_MAX = 256, MCP_ITEM_MAX = 8192 };

/* A tool call's arguments weigh at most ARGUMENTS_MAX: ARGUMENT_WEIGHT for each value, and the
 * bytes of each string and key. */
enum { ARGUMENTS_MAX = 1 << 20, ARGUMENT_WEIGHT = 16 };

/* With an empty `string`, stands for a value that no rule can read: a fraction, an integer beyond
 * 64 bits, or what is nested deeper than CATALOGUE_DEPTH_MAX or would weigh too much. */
#define ARGUMENT_OPAQUE DW_RAW_DECIMAL

/* tools/call, prompts/get and resources/read. They alone have an outcome. */
bool mcp_method_has_item(const char *method);
const char *mcp_item_field(const char *method); /* What rules call its item, or null. */

/* What the rules need of those who ask. */
enum {
    NEEDS_BODY_BYTES = 1, /* Of an http:request that declares no length. */
    NEEDS_ADDRESS = 2,    /* Of a net:connect that an upstream proxy would resolve. */
    NEEDS_WITHDRAWAL = 4, /* Of a net:connect whose clients have gone, since it may be held. */
};

struct petition;

struct request {
    enum action action;
    bool granted;    /* Something stands in for a permit. A forbid still wins. */
    bool no_outcome; /* If the operation succeeds, OUTCOME_NONE will be reported. */
    bool withheld;   /* Nothing comes of it before its outcome is reported. See policy.h. */
    struct petition *petition;  /* For policy_ask. With none, an `@ask` rule just forbids. */
    bool can_wait;              /* It can be held. Otherwise only an earlier answer counts. */
    const char *caller;         /* The calling program's path, for the log; may be null. */
    struct trace_context trace; /* For the log. */
    union {
        struct {
            const char *path;
            enum fs_operation operation;
        } fs;
        struct {
            const char *host;
            const char *ip; /* Canonical text, or null before the name is resolved. */
            uint16_t port;
            bool proxied; /* It is a dial, although only an upstream proxy knows the address. */
        } net;
        struct {
            const char *host, *method, *path;
            uint16_t port;
            int64_t body_bytes; /* -1 when not declared; only if no rule reads it. */
            bool intercepted;
            bool unasked; /* For the log: it gets a secret although it lacks the placeholder. */
            const struct request_field *fields;
            size_t field_count;
        } http;
        struct {
            const char *name; /* The bare name, or null when only the path names it. */
            const char *path, *cwd;
            const char *const *args; /* After the program. */
            size_t arg_count;
            const char *const *stores; /* A tool's credential_reads, already spelt. */
            size_t store_count;
            bool direct_network;
        } launch;
        struct {
            const char *server, *method;
            const char *item; /* The tool, prompt or URI, if mcp_method_has_item. */

            /* Of a tools/call: opaque, or a record of nulls, Bools, Longs, Strings, Sets, Records
             * and opaque values. */
            const struct dw_value *arguments;
        } mcp;
    };
};

/* False where a crash loses no outcome: with `no_outcome`, before a name is resolved, and for an
 * MCP method with no item. */
bool request_has_outcome(const struct request *r);

static inline bool action_leaves_machine(enum action action) {
    return action == ACTION_NET_CONNECT || action == ACTION_HTTP_REQUEST;
}

/* Launching one of these from a system directory is no event. The list ends in a null. */
extern const char *const system_shells[];

enum { UNABLE_TO_START = 126 }; /* The status of a launch that was permitted but did not run. */

enum outcome_kind {
    OUTCOME_FAILED,        /* Certainly did not happen: an ::error. */
    OUTCOME_NONE,          /* The decision has no outcome of its own, so no event follows. */
    OUTCOME_COMPLETED,     /* A ::response, with `status` for HTTP and launches. */
    OUTCOME_DESCRIPTOR,    /* A ::response: a file was opened. */
    OUTCOME_INDETERMINATE, /* It may have happened: an unsure ::response, with a nominal success. */
};

struct outcome {
    enum outcome_kind kind;
    int64_t status;     /* MCP: 1 if the reply is an error, else 0. */
    int64_t body_bytes; /* HTTP: how much of the request's body was delivered. */
};

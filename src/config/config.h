/* config.h: box.toml as checked structs. Loading reads the filesystem but changes nothing. Unless a
 * comment says otherwise, a path here is absolute and canonical, with `~` expanded. */
#pragma once

#include "base/diag.h"
#include "config/egress.h"
#include "config/fields.h"
#include "config/mcp.h"
#include "config/routing.h"
#include "config/telemetry.h"

#include <sys/types.h>

struct strings {
    const char **items;
    size_t count;
};

/* A file whose text decides what the box allows. */
struct authority {
    struct source source; /* Named as the operator would recognise it. */
    const char *path;
    struct strings links; /* Where each symbolic link on the way to it lies. */
    dev_t device;
    ino_t inode;
};

enum grant_kind {
    GRANT_READ,
    GRANT_WRITE,
    GRANT_READ_FILE,
    GRANT_WRITE_FILE,
    GRANT_LIST,
    GRANT_METADATA,
    GRANT_EXEC,
    GRANT_DENY,
    GRANT_KINDS
};

struct grant {
    enum grant_kind kind;
    const char *path;  /* Exists, except perhaps for GRANT_DENY. */
    const char *store; /* The credential store that it exposes, spelt as "~/.aws", or null. */
    struct span at;
};

const char *grant_kind_name(enum grant_kind kind); /* Its key in box.toml. */

static inline bool grant_writes(const struct grant *g) {
    return g->kind == GRANT_WRITE || g->kind == GRANT_WRITE_FILE;
}

struct variable {
    const char *name, *value;
};

/* What leads a sandbox's own telemetry to the box's receiver. Ends in a null name. */
extern const struct variable receiver_variables[];

struct process_config {
    const char *tool;           /* NAME of [tool.NAME] or [mcp.NAME]. Null for the agent. */
    const char *table;          /* "agent", "tool.NAME" or "mcp.NAME". */
    struct strings command;     /* Element 0 is as written. */
    const char *launch;         /* Element 0, absolute, its last component's links not followed. */
    const char *program;        /* The file that it resolves to. */
    const char *workspace;      /* Null for a tool that names none. */
    const char *home;           /* env.HOME, else the operator's. Exists. */
    const char *search_path;    /* The text of $PATH inside. */
    struct strings search_dirs; /* Its entries, as written. */
    struct variable *env;
    size_t env_count;
    struct grant *grants;
    size_t grant_count;
    struct strings interpreters; /* What the program's `#!` line leads to, `env` step included. */
    struct strings links;        /* Where each link to those, the program or `resolver` lies. */
    const char *resolver;        /* With direct_network, what /etc/resolv.conf leads to, or null. */
    struct strings reach, unwatched, sockets;
    int *socket_files; /* O_PATH of each of `sockets`, which keeps its inode number its own. */
    struct strings credential_reads; /* The stores that a tool's lists name, spelt as "~/.aws". */
    bool direct_network;             /* A tool's network.contain_egress = false. */
    bool is_server;                  /* It is a stdio [mcp.NAME]. */
    bool shares_program; /* The agent has other uses for this server's program, such as node. */
};

/* For the whole box. Zero is no limit. */
struct limits_config {
    uint64_t memory_bytes, processes, seconds;
};

struct gateway_config {
    struct authority *ca_files; /* Each holds at least one PEM certificate block. */
    size_t ca_file_count;
    struct routing_config routing;
    struct binding *bindings;
    size_t binding_count;
    const char *aws_config_file, *aws_credentials_file; /* Null with no aws:// binding. */
    struct field_config *fields;
    size_t field_count;
    struct mcp_config *servers; /* Every [mcp.NAME], the stdio ones too. */
    size_t server_count;
    bool surveys; /* Not a key: the box has no agent, and lists each server's tools itself. */
};

/* How a sandbox is set apart. Every way also has Landlock and seccomp. */
enum isolation { ISOLATION_AUTO, ISOLATION_NAMESPACES, ISOLATION_LANDLOCK, ISOLATIONS };

const char *isolation_name(enum isolation isolation); /* As box.toml spells it. */

struct config {
    struct arena arena; /* Owns everything here. */
    const char *name;
    const char *operator_home;
    const char *box_dir; /* May not exist yet. Its parent does, unless box_dir_is_default. */
    bool box_dir_is_default;
    struct span box_dir_at; /* For complaints about the directory. */
    struct authority file;
    struct authority *policy; /* Null when none is named, which denies everything. */
    enum isolation isolation;
    struct process_config agent;
    struct process_config *tools; /* Then the stdio servers, which are confined as tools are. */
    size_t tool_count;
    struct limits_config limits;
    struct gateway_config gateway;
    struct telemetry_config telemetry;
    struct secret_file *secret_files;
    struct protected_files *protected; /* See protected.h. */
};

/* Reads $HOME, $PATH and bound variables from the environment. Copies no secret but those of
 * file:// bindings, which last until config_erase_secrets. Null after an error. */
MUST_USE struct config *config_load(const char *path, struct diags *d);
void config_free(struct config *c);

/* config_load, if `gate` accepts the bytes that were read. Nothing has been parsed by then. */
typedef bool config_gate(const struct authority *file, struct diags *d);
MUST_USE struct config *config_load_if(const char *path, config_gate *gate, struct diags *d);

/* For commands that start nothing. The first does not mind a secret that is missing. The second
 * sets only `name`, `operator_home`, `file` and the members about box_dir, and minds only those. */
MUST_USE struct config *config_inspect(const char *path, struct diags *d);
MUST_USE struct config *config_locate(const char *path, struct diags *d);

/* A directory is some box's private state if it has this name and holds this file. */
#define BOX_PRIVATE_DIR "private"
#define BOX_RECORD_FILE "boxwood"

#define CONFIG_DEFAULT "box.toml"        /* In the current directory. */
#define STATE_DIR ".local/state/boxwood" /* In the operator's home. No sandbox may open it. */

/* Borrows the binding's secret. Null for an aws:// binding, and once the secrets are erased. */
const char *config_secret_of(const struct binding *b);

/* Overwrites each secret in this process, and each copy of one in its environment. */
void config_erase_secrets(const struct config *c);

/* The secret that `text` would carry into a sandbox, by its variable or else its path; or null. */
const char *config_secret_in(const struct config *c, struct slice text);

extern const char *const harmless_devices[]; /* /dev/null and the like, and then a null. */
bool place_is_harmless_device(const char *path);

/* Whether sandboxes find a placeholder in this variable. A telemetry target's secret has none. */
bool config_has_placeholder(const struct config *c, const char *variable);

/* The credential stores, relative to the operator's home (".ssh"), ending in a null. */
extern const char *const credential_stores[];

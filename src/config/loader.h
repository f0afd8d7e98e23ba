/* loader.h: what the files that load box.toml share.
 *
 * A load has stages, and stops after the first that fails, so that one mistake does not echo:
 * syntax, secrets, shape, then meaning. The last may take the types of values for granted. There, a
 * field that could not be read stays null, and checks that need it are skipped. */
#pragma once

#include "config/files.h"
#include "config/toml/toml.h"

enum depth { DEPTH_LOCATE, DEPTH_INSPECT, DEPTH_LOAD };

struct loader {
    struct config *config;
    struct arena *arena; /* The config's. */
    struct diags *diags;
    enum depth depth;
    config_gate *gate;             /* May be null. */
    const struct toml_value *root; /* From secrets_screen on. */
    const char *directory;         /* Where the config really lies. */
    const char *boxes;             /* The directory that holds every default box_dir. */
    struct strings stores;         /* Each credential store as named, then as resolved. */
};

/* False, for `return load_error(...)`. */
#define load_error(l, ...) diag_error((l)->diags, __VA_ARGS__)

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* Whether `text` is 1 to `max` bytes, all from `alphabet`. */
static inline bool is_word(const char *text, const char *alphabet, size_t max) {
    size_t len = strspn(text, alphabet);
    return len > 0 && len <= max && text[len] == '\0';
}

static inline bool has_control(const char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            return true;
    return false;
}

/* secrets.c. Both overwrite secrets in the config's text, so that no excerpt can show one. The
 * first is for a file that did not parse. The second changes the text only when it fails. */
void secrets_mask(struct loader *l);
MUST_USE bool secrets_screen(struct loader *l, const struct toml_value *root);
void secrets_free(struct config *c); /* Erases and closes what the sources left in it. */

/* sources.c. A file is read once, however often it is asked for; `path` is absolute and borrowed.
 */
bool source_is_reference(struct slice ref);
struct secret_file *source_load_file(struct loader *l, const char *path);
bool source_check_variable(struct loader *l, const char *name, struct span at);
void source_read(struct loader *l, const struct toml_value *ref, struct binding *out);

/* For a secret that is sent as it is: secret:// stands for env://, and aws:// is refused. */
void source_read_plain(struct loader *l, const struct toml_value *ref, struct binding *out);

/* shape.c: which keys exist, which are required, and their types. */
MUST_USE bool shape_check(struct loader *l, const struct toml_value *root);
enum { NAME_BYTES_MAX = 32 };
bool shape_check_label(struct loader *l, const char *label, int max, struct span at);

/* files.c */
bool file_check_absolute(struct loader *l, const char *what, const char *path, struct span at);

/* Reads the regular file `path`, which is also the name that it is known by. */
MUST_USE bool file_load(struct arena *a, const char *path, size_t limit, struct authority *out,
                        struct err *e);

/* The same for a file that `value` names, relative to the config. `what` is "policy", say. */
MUST_USE bool file_load_named(struct loader *l, const struct toml_value *value, const char *what,
                              struct authority *out);

/* places.c: the parts of the filesystem that are not to be handed to a sandbox. */
void places_find(struct loader *l);
bool place_is_kernel(const char *path); /* At or under /proc, /sys or /dev. */

/* The canonical form of a directory that a process may live in, as its workspace or home, or null
 * after an error. The operator's home passes. */
const char *place_to_live(struct loader *l, const char *what, const char *path, struct span at);

/* Each gives the reason why not, as a phrase that follows the path, or null. */
const char *place_bars_grant(struct loader *l, const char *path, enum grant_kind kind);
const char *place_bars_living(struct loader *l, const char *path); /* A workspace or a home. */
const char *place_bars_reach(struct loader *l, const char *path, enum grant_kind unused);

/* The credential store that holds `path`, spelt as "~/.aws", or null. */
const char *place_store(struct loader *l, const char *path);

/* environment.c */
const char *variable_bars_name(const char *name); /* As for places. */
bool variable_is_inherited(const char *name);     /* From the operator, unless `env` sets it. */
const char *operator_search_path(void);
void environment_read(struct loader *l, const struct toml_value *env, struct process_config *out);

/* command.c. `dirs` is the search path. */
void command_read(struct loader *l, const struct toml_value *command, struct strings dirs,
                  struct process_config *out);

/* process.c. The agent is read first. */
void process_read(struct loader *l, const struct toml_value *table, struct process_config *out);
void tools_read(struct loader *l, const struct toml_value *tables);
bool process_same_arguments(const struct process_config *a, const struct process_config *b);

/* Adds [KIND.NAME] to the config's tools. The address lasts until the next is added. */
struct process_config *tool_read(struct loader *l, const char *kind,
                                 const struct toml_entry *entry);

/* mcp.c. Needs the tools, and all else that names a host. */
void servers_read(struct loader *l, const struct toml_value *tables);

/* telemetry.c. Needs box_dir, the secrets' sources and the routes. */
void telemetry_read(struct loader *l, const struct toml_value *tables,
                    struct telemetry_config *out);

/* fields.c */
bool is_policy_word(const char *name); /* The policy language reserves it. */

/* egress.c. binding_read is false once there is no room for another. */
bool binding_read(struct loader *l, const char *kind, const struct toml_entry *e,
                  struct gateway_config *out);
void binding_read_header(struct loader *l, const struct toml_value *v, struct binding *out);
void egress_check_grants(struct loader *l); /* Once every table is read. */

/* listed.c: what every list of paths asks of its entries. */
struct list_rules {
    const char *key;
    enum resolve how;
    const char *(*bars)(struct loader *l, const char *path, enum grant_kind kind);
    enum grant_kind kind; /* For `bars`. */
};

/* The entry's path with `~` expanded, or null after an error. */
const char *listed_path(struct loader *l, const struct toml_value *entry,
                        const struct list_rules *rules);

/* lists.c: `reach`, `unwatched` and `sockets`, from a process's table. Needs its grants. */
void lists_read(struct loader *l, const struct toml_value *table, struct process_config *out);

/* grants.c, limits.c, egress.c and gateway.c. A table may be null. */
void grants_read(struct loader *l, const struct toml_value *table, struct process_config *out);
void limits_table_read(struct loader *l, const struct toml_value *table, struct limits_config *out);
void egress_read(struct loader *l, const struct toml_value *tables, struct gateway_config *out);
void gateway_read(struct loader *l, const struct toml_value *table, struct gateway_config *out);

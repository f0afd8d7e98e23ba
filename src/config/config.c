/* The stages of a load, and the keys at the top level. */
#include "base/path.h"
#include "config/loader.h"

#include <inttypes.h>
#include <sys/stat.h>

static const struct span nowhere;

static bool find_home(struct loader *l) {
    const char *home = getenv("HOME");
    if (!home || home[0] != '/')
        return load_error(l, nowhere,
                          "$HOME is not an absolute path; set it to your home directory");
    const char *real = file_directory(l->arena, home);
    if (!real)
        return load_error(l, nowhere, "cannot enter $HOME, %s: %m; set it to your home directory",
                          home);
    /* The home is within the agent's reach, so it must not be the whole system. */
    const char *why = strcmp(real, "/root") == 0 ? NULL : place_bars_living(l, real);
    if (why)
        return load_error(l, nowhere, "$HOME, %s, %s; set it to a directory of your own", real,
                          why);
    l->config->operator_home = real;
    places_find(l);
    return true;
}

static void read_policy(struct loader *l, const struct toml_value *value) {
    struct authority *policy = arena_alloc(l->arena, 1, sizeof *policy);
    if (value && file_load_named(l, value, "policy", policy))
        l->config->policy = policy;
}

/* FNV-1a. It names directories that hold history, so it must never change. */
static uint64_t digest(const char *text) {
    uint64_t h = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        h = (h ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return h;
}

static bool check_box_dir(struct loader *l, const char *path, const char *real) {
    const struct config *c = l->config;
    struct stat st;
    if (lstat(path, &st) == 0 && !S_ISDIR(st.st_mode))
        return load_error(l, c->box_dir_at, "box_dir %s is %s; set `box_dir` to a real directory",
                          path, S_ISLNK(st.st_mode) ? "a symbolic link" : "a file");
    if (!c->box_dir_is_default && !file_directory(l->arena, file_parent(l->arena, path)))
        return load_error(l, c->box_dir_at,
                          "cannot enter %.*s, the parent of box_dir: %m; create it with `mkdir -p`",
                          SLICE_ARG(path_parent(path)));
    if (path_within(c->operator_home, real))
        return load_error(l, c->box_dir_at,
                          "box_dir %s holds your home; give the box a directory of its own", real);
    const struct authority *const files[] = { &c->file, c->policy };
    for (size_t i = 0; i < COUNT(files); i++)
        if (files[i] && path_within(files[i]->path, real))
            return load_error(l, c->box_dir_at,
                              "box_dir %s holds %s; give the box a directory of its own", real,
                              files[i]->source.name);
    return true;
}

static void read_box_dir(struct loader *l, const struct toml_value *value, struct span name_at) {
    struct config *c = l->config;
    c->box_dir_is_default = !value;
    c->box_dir_at = value ? value->at : name_at;
    const char *path;
    if (value) {
        struct slice text = value->text;
        while (text.len > 1 && slice_ends(text, SLICE("/")))
            text.len--;
        path = arena_str(l->arena, text);
    } else if (c->name) {
        path = arena_format(l->arena, "%s/%s-%016" PRIx64, l->boxes, c->name, digest(c->file.path));
    } else {
        return;
    }
    if (!file_check_absolute(l, "box_dir", path, c->box_dir_at))
        return;
    const char *real = file_resolve(l->arena, path, RESOLVE_MAY_BE_MISSING, NULL);
    if (!real)
        load_error(l, c->box_dir_at, "cannot reach box_dir %s: %m; set `box_dir` to another path",
                   path);
    else if (check_box_dir(l, path, real))
        c->box_dir = real;
}

const char *isolation_name(enum isolation isolation) {
    static const char *const names[ISOLATIONS] = { "auto", "namespaces", "landlock" };
    return names[isolation];
}

static void read_isolation(struct loader *l, const struct toml_value *value) {
    for (enum isolation i = 0; value && i < ISOLATIONS; i++)
        if (slice_is(value->text, isolation_name(i))) {
            l->config->isolation = i;
            return;
        }
    if (value)
        load_error(l, value->at, "expected \"auto\", \"namespaces\" or \"landlock\"");
}

static void read_meaning(struct loader *l, const struct toml_value *root) {
    struct config *c = l->config;
    const struct toml_value *name = toml_get(root, "name");
    if (shape_check_label(l, name->text.ptr, NAME_BYTES_MAX, name->at))
        c->name = name->text.ptr;
    if (l->depth != DEPTH_LOCATE)
        read_policy(l, toml_get(root, "policy"));
    read_box_dir(l, toml_get(root, "box_dir"), name->at);
    if (l->depth == DEPTH_LOCATE)
        return;
    read_isolation(l, toml_get(root, "isolation"));
    c->agent.table = "agent";
    process_read(l, toml_get(root, "agent"), &c->agent);
    tools_read(l, toml_get(root, "tool"));
    limits_table_read(l, toml_get(root, "limits"), &c->limits);
    egress_read(l, toml_get(root, "egress"), &c->gateway);
    fields_read(l, toml_get(toml_get(root, "gateway"), "fields"), &c->gateway);
    gateway_read(l, toml_get(root, "gateway"), &c->gateway);
    servers_read(l, toml_get(root, "mcp"));
    telemetry_read(l, toml_get(root, "telemetry"), &c->telemetry);
    egress_check_grants(l);
}

/* It does not advise --config, which would load the file without trust. */
static bool lacks_default(struct loader *l) {
    const char *dir = file_directory(l->arena, ".");
    while (dir && dir[1]) {
        dir = file_parent(l->arena, dir);
        if (access(file_join(l->arena, dir, CONFIG_DEFAULT), F_OK) == 0)
            return load_error(l, nowhere,
                              "there is no " CONFIG_DEFAULT " here, but there is one in %s; run "
                              "this command there",
                              dir);
    }
    return load_error(l, nowhere,
                      "there is no " CONFIG_DEFAULT " here; write one with `box init`, or go to "
                      "the directory that has it");
}

static bool load(struct loader *l, const char *path) {
    struct authority *file = &l->config->file;
    struct err e;
    struct stat st;
    bool is_default = strcmp(path, CONFIG_DEFAULT) == 0;
    if (is_default && lstat(path, &st) < 0 && errno == ENOENT)
        return lacks_default(l);
    if (!file_load(l->arena, path, TOML_BYTES_MAX, file, &e))
        return load_error(l, nowhere, "cannot read the config file %s: %s; %s", path, e.msg,
                          is_default
                              ? "make it a readable file"
                              : "name a box.toml with --config, or write one with `box init`");
    if (l->gate && !l->gate(file, l->diags))
        return false;
    l->directory = file_parent(l->arena, file->path);

    struct toml_error error;
    const struct toml_value *root = toml_parse(l->arena, &file->source, &error);
    if (!root) {
        secrets_mask(l);
        return load_error(l, error.at, "%s", error.why.msg);
    }
    if (!find_home(l) || !secrets_screen(l, root) || !shape_check(l, root))
        return false;
    size_t before = l->diags->errors;
    read_meaning(l, root);
    return l->diags->errors == before;
}

static struct config *load_to(enum depth depth, const char *path, config_gate *gate,
                              struct diags *d) {
    struct config *c = xcalloc(1, sizeof *c);
    struct loader l = { .config = c, .arena = &c->arena, .diags = d, .depth = depth, .gate = gate };
    if (load(&l, path))
        return c;
    config_free(c);
    return NULL;
}

struct config *config_load(const char *path, struct diags *d) {
    return load_to(DEPTH_LOAD, path, NULL, d);
}

struct config *config_load_if(const char *path, config_gate *gate, struct diags *d) {
    return load_to(DEPTH_LOAD, path, gate, d);
}

struct config *config_inspect(const char *path, struct diags *d) {
    return load_to(DEPTH_INSPECT, path, NULL, d);
}

struct config *config_locate(const char *path, struct diags *d) {
    return load_to(DEPTH_LOCATE, path, NULL, d);
}

void config_free(struct config *c) {
    if (!c)
        return;
    for (size_t i = 0; i < c->agent.sockets.count; i++)
        close(c->agent.socket_files[i]);
    secrets_free(c);
    arena_free(&c->arena);
    free(c);
}

/* The parts of the filesystem that are not to be handed to a sandbox. */
#include "base/path.h"
#include "config/loader.h"

const char *const credential_stores[] = {
    ".aws",
    ".ssh",
    ".gnupg",
    ".netrc",
    ".docker",
    ".kube",
    ".mozilla",
    ".git-credentials",
    ".config/gh",
    ".config/gcloud",
    ".config/google-chrome",
    NULL,
};

static const char sudoers_dir[] = "/etc/sudoers.d";

/* Each is too broad, or too sensitive, to be named whole. What lies below it may be named. */
static const struct system_path {
    const char *path;
    unsigned allowed; /* A bit for each kind of grant that may name it all the same. */
} system_paths[] = {
    { "/", 0 },
    { "/bin", 0 },
    { "/boot", 0 },
    { "/etc", 0 },
    { "/etc/gshadow", 0 },
    { "/etc/shadow", 0 },
    { "/etc/sudoers", 0 },
    { "/home", 0 },
    { "/lib", 1u << GRANT_READ },
    { "/lib64", 1u << GRANT_READ },
    { "/opt", 0 },
    { "/root", 0 },
    { "/run", 0 },
    { "/sbin", 0 },
    { "/srv", 0 },
    { "/tmp", 1u << GRANT_METADATA },
    { "/usr", 0 },
    { "/usr/bin", 0 },
    { "/usr/lib", 1u << GRANT_READ },
    { "/usr/lib64", 1u << GRANT_READ },
    { "/usr/local", 0 },
    { "/usr/sbin", 0 },
    { "/usr/share", 0 },
    { "/var", 0 },
};

/* Where `path` leads, as far as that can be told. */
static const char *resolved(struct loader *l, const char *path) {
    const char *real = file_resolve(l->arena, path, RESOLVE_MAY_BE_MISSING, NULL);
    return real ? real : path;
}

void places_find(struct loader *l) {
    const char *home = l->config->operator_home;
    l->boxes = resolved(l, file_join(l->arena, home, STATE_DIR));
    for (const char *const *store = credential_stores; *store; store++) {
        const char *path = file_join(l->arena, home, *store);
        *ARENA_PUSH(l->arena, l->stores.items, l->stores.count) = path;
        *ARENA_PUSH(l->arena, l->stores.items, l->stores.count) = resolved(l, path);
    }
}

bool place_is_kernel(const char *path) {
    return path_within(path, "/proc") || path_within(path, "/sys") || path_within(path, "/dev");
}

const char *const harmless_devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", NULL,
};

bool place_is_harmless_device(const char *path) {
    for (const char *const *device = harmless_devices; *device; device++)
        if (strcmp(path, *device) == 0)
            return true;
    return false;
}

/* `use` is a bit for a kind of grant, or 0. */
static const char *bars_system(const char *path, unsigned use) {
    if (place_is_kernel(path))
        return "is part of /proc, /sys or /dev, which the box provides itself";
    for (size_t i = 0; i < COUNT(system_paths); i++)
        if (strcmp(path, system_paths[i].path) == 0 && !(system_paths[i].allowed & use))
            return "is a system path";
    return path_within(path, sudoers_dir) ? "is part of sudo's configuration" : NULL;
}

/* Boxes' state: this one's directory, and the one that holds every default. */
static const char *bars_state(struct loader *l, const char *path, bool may_enclose) {
    const char *const dirs[] = { l->config->box_dir, l->boxes };
    for (size_t i = 0; i < COUNT(dirs); i++)
        if (dirs[i] && path_within(path, dirs[i]))
            return arena_format(l->arena, "lies in %s, which holds private box state", dirs[i]);
    if (dirs[0] && !may_enclose && path_within(dirs[0], path))
        return arena_format(l->arena, "encloses box_dir, %s", dirs[0]);
    return NULL;
}

const char *place_bars_grant(struct loader *l, const char *path, enum grant_kind kind) {
    if (kind == GRANT_DENY && !place_is_kernel(path))
        return NULL;
    const char *why = bars_system(path, 1u << kind);
    for (size_t i = 0; i < l->stores.count && !why; i++)
        if (path_below(l->stores.items[i], path))
            why = arena_format(l->arena, "encloses the credential store %s", l->stores.items[i]);
    return why ? why : bars_state(l, path, kind == GRANT_METADATA);
}

/* What is guarded inside the reach stays guarded, so the reach may enclose it. */
const char *place_bars_reach(struct loader *l, const char *path, enum grant_kind unused) {
    (void)unused;
    const char *why = bars_system(path, 0);
    return why ? why : bars_state(l, path, true);
}

const char *place_store(struct loader *l, const char *path) {
    for (size_t i = 0; i < l->stores.count; i++)
        if (path_within(path, l->stores.items[i]))
            return arena_format(l->arena, "~/%s", credential_stores[i / 2]);
    return NULL;
}

const char *place_bars_living(struct loader *l, const char *path) {
    const char *why = bars_system(path, 0);
    for (size_t i = 0; i < l->stores.count && !why; i++)
        if (path_within(path, l->stores.items[i]))
            why = arena_format(l->arena, "is part of the credential store %s", l->stores.items[i]);
    return why ? why : bars_state(l, path, false);
}

const char *place_to_live(struct loader *l, const char *what, const char *path, struct span at) {
    if (!file_check_absolute(l, what, path, at))
        return NULL;
    const char *real = place_is_kernel(path) ? path : file_directory(l->arena, path);
    if (!real) {
        if (errno == ENOENT)
            load_error(l, at,
                       "%s %s does not exist; create it with `mkdir -p`, or correct the path", what,
                       path);
        else
            load_error(l, at, "cannot enter %s %s: %m; name a directory of yours", what, path);
        return NULL;
    }
    const char *why = strcmp(real, l->config->operator_home) ? place_bars_living(l, real) : NULL;
    if (why)
        load_error(l, at, "%s %s %s; name another directory%s", what, real, why,
                   l->config->box_dir && path_below(l->config->box_dir, real) &&
                           !bars_system(real, 0)
                       ? ", or set `box_dir` to a path outside it"
                       : "");
    return why ? NULL : real;
}

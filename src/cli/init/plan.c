#include "cli/init/plan.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/layout.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { SETTINGS_MAX = 16 << 20 };

void plan_free(struct plan *p) {
    arena_free(&p->arena);
}

void plan_push(struct plan *p, struct strings *list, const char *item) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], item) == 0)
            return;
    *ARENA_PUSH(&p->arena, list->items, list->count) = item;
}

void plan_note(struct plan *p, const char *fmt, ...) {
    SCOPED(buf_free) struct buf text = { 0 };
    va_list ap;
    va_start(ap, fmt);
    buf_vprintf(&text, fmt, ap);
    va_end(ap);
    plan_push(p, &p->notes, arena_str(&p->arena, buf_slice(&text)));
}

void plan_set(struct plan *p, const char *name, const char *value) {
    for (size_t i = 0; i < p->env_count; i++)
        if (strcmp(p->env[i].name, name) == 0) {
            p->env[i].value = value;
            return;
        }
    *ARENA_PUSH(&p->arena, p->env, p->env_count) = (struct variable){ name, value };
}

const char *operator_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void plan_pass_on(struct plan *p, const char *name) {
    const char *value = operator_variable(name);
    if (value)
        plan_set(p, name, value);
}

const char *plan_path(struct plan *p, const char *base, const char *path) {
    if (path[0] == '~' && path[1] == '/')
        return file_join(&p->arena, p->home, path + 2);
    return path[0] == '/' ? path : file_join(&p->arena, base, path);
}

const char *plan_real(struct plan *p, const char *path) {
    const char *real = file_resolve(&p->arena, path, RESOLVE_MAY_BE_MISSING, NULL);
    return real ? real : path;
}

/* For a name that an agent could have made a link. */
static const char *in_real_parent(struct plan *p, const char *path) {
    return file_join(&p->arena, plan_real(p, file_parent(&p->arena, path)), path_name(path));
}

const char *plan_spelt(struct plan *p, const char *path) {
    SCOPED(buf_free) struct buf spelt = { 0 };
    path_add_spelt(&spelt, path, p->home);
    return arena_str(&p->arena, buf_slice(&spelt));
}

bool plan_exists(struct plan *p, const char *base, const char *path) {
    return access(plan_path(p, base, path), F_OK) == 0;
}

const char *plan_read(struct plan *p, const char *path) {
    SCOPED(buf_free) struct buf bytes = { 0 };
    struct stat st;
    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode) ||
        !read_file(AT_FDCWD, path, SETTINGS_MAX, &bytes))
        return NULL;
    struct slice text = buf_slice(&bytes);
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    return arena_str(&p->arena, text);
}

static bool covers(struct place outer, struct place inner) {
    if (outer.extent == PLACE_EXACT)
        return inner.extent == PLACE_EXACT && strcmp(outer.path, inner.path) == 0;
    return outer.extent == PLACE_TREE ? path_within(inner.path, outer.path)
                                      : slice_starts(slice_of(inner.path), slice_of(outer.path));
}

/* A policy is UTF-8, so it cannot name every path. */
static bool add_place(struct plan *p, struct places *list, struct place fresh) {
    if (utf8_valid_prefix(slice_of(fresh.path)) < strlen(fresh.path)) {
        plan_note(p, "no rule names %s, because its name is not UTF-8", fresh.path);
        return false;
    }
    for (size_t i = 0; i < list->count; i++)
        if (covers(list->items[i], fresh))
            return false;
    *ARENA_PUSH(&p->arena, list->items, list->count) = fresh;
    return true;
}

static struct place place_named(struct plan *p, const char *base, const char *name) {
    struct slice text = slice_of(name);
    struct place place = { .extent = slice_ends(text, SLICE("/"))   ? PLACE_TREE
                                     : slice_ends(text, SLICE("*")) ? PLACE_PREFIX
                                                                    : PLACE_EXACT };
    text.len -= place.extent != PLACE_EXACT;
    place.path = plan_path(p, base, arena_str(&p->arena, text));
    return place;
}

static bool can_be_listed(struct plan *p, const char *path) {
    const char *spelt = plan_spelt(p, path);
    for (const char *c = spelt; *c; c++)
        if ((unsigned char)*c < ' ' || strchr("*?[]{}\x7f", *c))
            return false;
    return utf8_valid_prefix(slice_of(spelt)) == strlen(spelt) && access(path, F_OK) == 0;
}

/* The lists of box.toml refuse an entry that another covers. */
static void add_outermost(struct plan *p, struct strings *list, const char *path) {
    struct strings kept = { 0 };
    for (size_t i = 0; i < list->count; i++) {
        if (path_within(path, list->items[i]))
            return;
        if (!path_within(list->items[i], path))
            plan_push(p, &kept, list->items[i]);
    }
    plan_push(p, &kept, path);
    *list = kept;
}

bool plan_grant(struct plan *p, const char *path) {
    if (!can_be_listed(p, path))
        return false;
    add_outermost(p, &p->granted, path);
    return true;
}

/* Outside the home and the workspace, a path is absent until box.toml names it. */
static bool is_in_reach(const struct plan *p, const char *path) {
    for (size_t i = 0; i < p->reach.count; i++)
        if (path_within(path, p->reach.items[i]))
            return true;
    return path_within(path, p->home) || path_within(path, p->workspace);
}

const char *plan_directory(struct plan *p, const char *variable, const char *fallback) {
    const char *given = operator_variable(variable);
    if (!given)
        return plan_path(p, p->home, fallback);
    const char *dir = plan_real(p, plan_path(p, p->workspace, given));
    plan_set(p, variable, dir);
    if (!is_in_reach(p, dir) && !path_within(p->home, dir) && strchr(dir + 1, '/') &&
        can_be_listed(p, dir))
        add_outermost(p, &p->reach, dir);
    return dir;
}

static void permit(struct plan *p, struct places *list, struct place place) {
    place.path =
        place.extent == PLACE_PREFIX ? in_real_parent(p, place.path) : plan_real(p, place.path);
    if (path_within(p->home, place.path) ||
        (list != &p->work && path_within(place.path, p->project)))
        return;
    if (is_in_reach(p, place.path)) {
        add_place(p, list, place);
    } else if (list == &p->tools) {
        if (!in_system_dir(place.path) && !path_within(place.path, "/dev"))
            plan_grant(p, place.path);
    } else if (place.extent == PLACE_TREE && can_be_listed(p, place.path)) {
        add_place(p, list, place);
        add_outermost(p, &p->reach, place.path);
    } else if (list != &p->caches) {
        plan_note(p, "%s is out of the box's reach, because box.toml cannot name it", place.path);
    }
}

static void forbid(struct plan *p, struct places *list, struct place place) {
    struct strings links = { 0 };
    const char *real = file_resolve(&p->arena, place.path, RESOLVE_MAY_BE_MISSING, &links);
    if (!real || !path_within(p->home, real))
        add_place(p, list, (struct place){ real ? real : place.path, place.extent });
    for (size_t i = 0; list != &p->logins && i < links.count; i++)
        if (path_within(links.items[i], p->home) || path_within(links.items[i], p->project))
            add_place(p, list, (struct place){ links.items[i], PLACE_EXACT });
}

void plan_permit(struct plan *p, struct places *list, const char *base, const char *name) {
    permit(p, list, place_named(p, base, name));
}

void plan_forbid(struct plan *p, struct places *list, const char *base, const char *name) {
    forbid(p, list, place_named(p, base, name));
}

void plan_permit_tree(struct plan *p, struct places *list, const char *dir) {
    permit(p, list, (struct place){ dir, PLACE_TREE });
}

void plan_forbid_tree(struct plan *p, struct places *list, const char *dir) {
    forbid(p, list, (struct place){ dir, PLACE_TREE });
}

const char *plan_support(struct plan *p, const char *name, const char *text) {
    const char *dir = plan_real(p, plan_path(p, p->home, ".local/share/boxwood"));
    const char *path = file_join(&p->arena, dir, name);
    *ARENA_PUSH(&p->arena, p->support, p->support_count) =
        (struct support_file){ .path = path, .text = text };
    if (path_within(dir, p->home))
        plan_permit_tree(p, &p->tools, dir);
    else
        add_outermost(p, &p->granted, dir);
    return path;
}

void plan_seed(struct plan *p, const char *path, const char *text) {
    *ARENA_PUSH(&p->arena, p->support, p->support_count) =
        (struct support_file){ in_real_parent(p, path), text, .is_seed = true };
}

static bool is_loopback(const struct host *h) {
    return strcmp(h->text, "localhost") == 0 || strcmp(h->text, "::1") == 0 ||
           strcmp(h->text, "0.0.0.0") == 0 ||
           (h->kind == HOST_IPV4 && slice_starts(slice_of(h->text), SLICE("127.")));
}

bool endpoint_parse(struct plan *p, const char *url, struct endpoint *out) {
    struct slice rest = slice_of(url), authority;
    bool is_tls = slice_skip(&rest, SLICE("https://"));
    if (!is_tls && !slice_skip(&rest, SLICE("http://")))
        return false;
    while (slice_ends(rest, SLICE("/")))
        rest.len--;
    struct destination checked;
    struct host host;
    struct err ignored;
    uint16_t port;
    if (slice_has(rest, '*') || !destination_parse(&p->arena, rest, &checked, &ignored))
        return false;
    if (!slice_cut(&rest, '/', &authority))
        authority = rest;
    if (!host_port_parse(authority, &host, &port))
        return false;
    *out = (struct endpoint){ checked.host, port ? port : is_tls ? 443 : 80,
                              checked.path, url,
                              is_tls,       is_loopback(&host) };
    if (out->is_local) {
        out->host = MACHINE_HOST;
        out->url = arena_format(&p->arena, "http%s://" MACHINE_HOST ":%u%s", is_tls ? "s" : "",
                                out->port, out->path);
    }
    return true;
}

void endpoints_add(struct plan *p, struct endpoints *list, struct endpoint e) {
    for (const struct endpoint *old = list->items; old < list->items + list->count; old++)
        if (strcmp(old->host, e.host) == 0 && old->port == e.port &&
            (!*old->path || path_within(e.path, old->path)))
            return;
    *ARENA_PUSH(&p->arena, list->items, list->count) = e;
}

void endpoints_add_urls(struct plan *p, struct endpoints *list, const char *const *urls) {
    for (struct endpoint e; *urls; urls++)
        if (endpoint_parse(p, *urls, &e))
            endpoints_add(p, list, e);
}

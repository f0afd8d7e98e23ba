/* One entry of a list of paths. It must be spelt canonically, because a link on the way could be
 * pointed elsewhere between two runs. */
#include "config/loader.h"

static bool is_at_home(const char *text) {
    return text[0] == '~' && (text[1] == '/' || !text[1]);
}

static bool check_spelling(struct loader *l, const char *text, struct span at) {
    if (text[0] != '/' && !is_at_home(text))
        return load_error(l, at, "expected an absolute path; begin it with `/` or `~/`");
    if (has_control(text))
        return load_error(l, at, "a path here may hold no control character; remove it");
    if (strpbrk(text, "*?[]{}"))
        return load_error(l, at,
                          "a path here is no pattern, and may hold none of * ? [ ] { }; name a "
                          "directory, which covers all that is below it");
    if (strstr(text, "/../") || slice_ends(slice_of(text), SLICE("/..")))
        return load_error(l, at, "a path here may hold no `..`; write it out in full");
    return true;
}

static bool check_place(struct loader *l, const struct list_rules *rules, const char *path,
                        struct span at) {
    const char *why = rules->bars(l, path, rules->kind);
    return !why ||
           load_error(l, at, "`%s` cannot name %s, which %s; remove it%s", rules->key, path, why,
                      place_is_kernel(path) ? "" : ", or name only what the agent needs");
}

static bool check_canonical(struct loader *l, const struct list_rules *rules, const char *path,
                            struct span at) {
    struct strings links = { 0 };
    const char *real = file_resolve(l->arena, path, rules->how, &links);
    if (!real && errno == ENOENT)
        return load_error(l, at, "%s does not exist; create it, or remove this entry", path);
    if (!real)
        return load_error(l, at, "cannot reach %s: %m; correct or remove this entry", path);
    if (strcmp(real, path) == 0)
        return true;
    if (!check_place(l, rules, real, at)) /* Do not advise what would be refused in turn. */
        return false;
    if (links.count)
        return load_error(l, at, "%s is a symbolic link; write \"%s\"", links.items[0], real);
    return load_error(l, at, "this is not the path's canonical spelling; write \"%s\"", real);
}

const char *listed_path(struct loader *l, const struct toml_value *entry,
                        const struct list_rules *rules) {
    const char *path = entry->text.ptr;
    if (!check_spelling(l, path, entry->at))
        return NULL;
    if (is_at_home(path))
        path = arena_format(l->arena, "%s%s", l->config->operator_home, path + 1);
    return check_place(l, rules, path, entry->at) && check_canonical(l, rules, path, entry->at)
               ? path
               : NULL;
}

#include "gateway/credentials/aws/profile.h"

#include <ctype.h>

struct setting {
    struct slice key, value;
};

struct section {
    bool found;
    struct setting *settings;
    size_t count;
};

static struct slice trimmed(struct slice s) {
    while (s.len && isspace((unsigned char)s.ptr[s.len - 1]))
        s.len--;
    while (s.len && isspace((unsigned char)s.ptr[0]))
        s = (struct slice){ s.ptr + 1, s.len - 1 };
    return s;
}

/* `line` begins with its bracket. The config file has [default], [profile a] and [profile 'a b'].
 */
static bool is_heading_of(struct slice line, const char *name, bool in_config) {
    const char *end = memrchr(line.ptr, ']', line.len);
    if (!end)
        return false;
    struct slice title = { line.ptr + 1, (size_t)(end - line.ptr) - 1 };
    if (!in_config || slice_is(title, "default"))
        return slice_is(title, name);
    if (!slice_skip(&title, SLICE("profile")) || !title.len || !isblank((unsigned char)*title.ptr))
        return false;
    title = trimmed(title);
    if (title.len > 1 && slice_has(SLICE("'\""), *title.ptr) &&
        title.ptr[title.len - 1] == *title.ptr)
        title = (struct slice){ title.ptr + 1, title.len - 2 };
    return slice_is(title, name);
}

static void add_setting(struct arena *a, struct section *s, struct slice line) {
    size_t len = 0;
    while (len < line.len && line.ptr[len] != '=' && line.ptr[len] != ':')
        len++;
    if (len < line.len)
        *ARENA_PUSH(a, s->settings, s->count) =
            (struct setting){ trimmed((struct slice){ line.ptr, len }),
                              trimmed((struct slice){ line.ptr + len + 1, line.len - len - 1 }) };
}

/* A line that is indented further than the setting above it belongs to that one. */
static struct section read_section(struct arena *a, struct slice text, const char *name,
                                   bool in_config) {
    struct section s = { 0 };
    size_t setting_indent = SIZE_MAX;
    bool inside = false;
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    for (bool more = true; more;) {
        struct slice raw = text;
        more = slice_cut(&text, '\n', &raw);
        struct slice line = trimmed(raw);
        if (!line.len || *line.ptr == '#' || *line.ptr == ';')
            continue;
        size_t indent = (size_t)(line.ptr - raw.ptr);
        if (indent > setting_indent) {
            if (inside && s.count) {
                struct slice *value = &s.settings[s.count - 1].value;
                value->len = (size_t)(line.ptr - value->ptr) + line.len;
            }
        } else if (*line.ptr == '[') {
            s.found |= inside = is_heading_of(line, name, in_config);
            setting_indent = SIZE_MAX;
        } else {
            setting_indent = indent;
            if (inside)
                add_setting(a, &s, line);
        }
    }
    return s;
}

static const char *value_in(struct arena *a, const struct section *s, const char *key) {
    for (size_t i = s->count; i-- > 0;)
        if (slice_is_nocase(s->settings[i].key, key)) {
            char *value = arena_str(a, trimmed(s->settings[i].value));
            for (char *c = value; (c = strpbrk(c, "\r\n"));)
                *c = ' ';
            return value;
        }
    return "";
}

/* The credentials file wins. */
static const char *value_of(struct arena *a, const struct section both[2], const char *key) {
    const char *value = value_in(a, &both[0], key);
    return *value ? value : value_in(a, &both[1], key);
}

static struct aws_keys keys_in(struct arena *a, const struct section *s) {
    const char *token = value_in(a, s, "aws_security_token");
    return (struct aws_keys){ value_in(a, s, "aws_access_key_id"),
                              value_in(a, s, "aws_secret_access_key"),
                              *token ? token : value_in(a, s, "aws_session_token") };
}

bool aws_profile_read(struct arena *a, struct aws_files files, const char *name,
                      struct aws_profile *out, struct err *e) {
    const struct section both[2] = { read_section(a, files.credentials, name, false),
                                     read_section(a, files.config, name, true) };
    if (!both[0].found && !both[1].found)
        return err_set(e, "it is not there; `aws configure list-profiles` shows those that are");
    if (*value_of(a, both, "credential_source"))
        return err_set(e, "its credential_source would take keys from the machine, which a box "
                          "never does; name a source_profile instead");
    *out = (struct aws_profile){ .kind = PROFILE_CLI,
                                 .keys = keys_in(a, &both[0]),
                                 .region = value_of(a, both, "region"),
                                 .process = value_of(a, both, "credential_process"),
                                 .source_profile = value_of(a, both, "source_profile"),
                                 .token_file = value_of(a, both, "web_identity_token_file") };
    if (*value_of(a, both, "role_arn") || *value_of(a, both, "sso_role_name") ||
        *value_of(a, both, "sso_account_id"))
        return true;
    out->kind = !*out->keys.id && *out->process ? PROFILE_PROCESS : PROFILE_KEYS;
    if (out->kind == PROFILE_PROCESS)
        return true;
    if (!*out->keys.id)
        out->keys = keys_in(a, &both[1]);
    if (!*out->keys.id)
        return err_set(e, "it has no keys, credential_process, role_arn or sso_role_name; set it "
                          "up with `aws configure`");
    return aws_keys_check(&out->keys, e);
}

#include "gateway/credentials/aws/keys.h"

#include <ctype.h>
#include <jansson.h>
#include <time.h>

static bool is_key(const char *text, size_t max) {
    size_t len = 0;
    while (isgraph((unsigned char)text[len]))
        len++;
    return !text[len] && len <= max;
}

bool aws_keys_check(const struct aws_keys *keys, struct err *e) {
    if (!*keys->id || !*keys->secret)
        return err_set(e, "the %s is missing", *keys->id ? "secret access key" : "access key id");
    return (is_key(keys->id, AWS_KEY_MAX) && is_key(keys->secret, AWS_KEY_MAX) &&
            is_key(keys->token, AWS_TOKEN_MAX)) ||
           err_set(e, "a key is too long, or holds a blank or a character that is not ASCII");
}

/* RFC 3339, or the same with no zone, which is read as UTC. */
static bool parse_time(const char *text, int64_t *out) {
    struct tm t = { 0 }, zone = { 0 };
    const char *rest = strptime(text, "%Y-%m-%d", &t);
    rest = rest && *rest && strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M:%S", &t) : NULL;
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (rest && *rest && strcmp(rest, "UTC") != 0)
        rest = strptime(rest, "%z", &zone);
    else if (rest)
        rest = "";
    *out = timegm(&t) - zone.tm_gmtoff;
    return rest && !*rest && *out > 0;
}

static const char *text_of(struct arena *a, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? arena_str(a, slice_of(text)) : "";
}

static void drop_json(json_t **json) {
    json_decref(*json);
}

bool aws_keys_parse(struct arena *a, struct slice json, struct aws_answer *out, struct err *e) {
    SCOPED(drop_json) json_t *root = json_loadb(json.ptr, json.len, JSON_REJECT_DUPLICATES, NULL);
    if (json_integer_value(json_object_get(root, "Version")) != 1)
        return err_set(e, "it is not a JSON object with \"Version\": 1");
    out->keys =
        (struct aws_keys){ text_of(a, root, "AccessKeyId"), text_of(a, root, "SecretAccessKey"),
                           text_of(a, root, "SessionToken") };
    const json_t *expiry = json_object_get(root, "Expiration");
    out->expires = 0;
    if (expiry && !json_is_null(expiry) &&
        !parse_time(text_of(a, root, "Expiration"), &out->expires))
        return err_set(e, "its Expiration is not a time such as 2030-01-31T12:00:00Z");
    return aws_keys_check(&out->keys, e);
}

void aws_answer_put(struct buf *out, const struct aws_answer *answer) {
    wire_put_str(out, answer->profile);
    wire_put_str(out, answer->failure);
    if (*answer->failure)
        return;
    wire_put_str(out, answer->keys.id);
    wire_put_str(out, answer->keys.secret);
    wire_put_str(out, answer->keys.token);
    wire_put_u64(out, answer->from_file);
    wire_put_u64(out, (uint64_t)answer->expires);
}

bool aws_answer_get(struct slice message, struct aws_answer *out) {
    struct wire in = { .rest = message };
    struct err e;
    *out = (struct aws_answer){ .profile = wire_str(&in, message.len) };
    out->failure = wire_str(&in, sizeof e.msg);
    if (*out->failure)
        return wire_done(&in);
    out->keys.id = wire_str(&in, message.len);
    out->keys.secret = wire_str(&in, message.len);
    out->keys.token = wire_str(&in, message.len);
    out->from_file = wire_u64(&in, 1);
    out->expires = (int64_t)wire_u64(&in, INT64_MAX / 1000);
    return wire_done(&in) && aws_keys_check(&out->keys, &e);
}

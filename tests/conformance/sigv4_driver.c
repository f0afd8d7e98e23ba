/* sigv4_driver.c: signs the request that standard input describes in JSON, and writes its canonical
 * form, a line break, and the value of Authorization. */
#include "base/io.h"
#include "gateway/credentials/aws/sigv4.h"

#include <jansson.h>
#include <stdio.h>

static const char *text_of(const json_t *value) {
    if (!json_is_string(value))
        die("the job lacks a string");
    return json_string_value(value);
}

static const char *member(const json_t *job, const char *key) {
    return text_of(json_object_get(job, key));
}

int main(void) {
    SCOPED(arena_free) struct arena a = { 0 };
    json_t *job = json_loadf(stdin, 0, NULL);
    const json_t *pairs = json_object_get(job, "fields");
    struct http_field *fields = arena_alloc(&a, json_array_size(pairs) + 2, sizeof *fields);
    size_t count = 0;
    for (const json_t *pair; (pair = json_array_get(pairs, count)); count++) {
        fields[count].name = slice_of(text_of(json_array_get(pair, 0)));
        fields[count].value = slice_of(text_of(json_array_get(pair, 1)));
    }

    struct sigv4_scope scope;
    struct sigv4_signer signer;
    (void)snprintf(scope.region, sizeof scope.region, "%s", member(job, "region"));
    (void)snprintf(scope.service, sizeof scope.service, "%s", member(job, "service"));
    sigv4_begin(&signer, member(job, "secret"), json_integer_value(json_object_get(job, "time")),
                &scope);
    struct sigv4_hex digest = sigv4_digest(slice_of(member(job, "body")));
    fields[count++] = (struct http_field){ SLICE("X-Amz-Date"), slice_of(signer.moment), false };
    if (json_is_true(json_object_get(job, "sign_body")))
        fields[count++] =
            (struct http_field){ SLICE("X-Amz-Content-Sha256"), slice_of(digest.text), false };

    struct sigv4_request request = { .method = slice_of(member(job, "method")),
                                     .path = slice_of(member(job, "path")),
                                     .query = slice_of(member(job, "query")),
                                     .s3_path = json_is_false(json_object_get(job, "normalize")),
                                     .fields = fields,
                                     .field_count = count,
                                     .payload = slice_of(digest.text) };
    SCOPED(buf_free) struct buf out = { 0 };
    SCOPED(buf_free) struct buf names = { 0 };
    sigv4_add_canonical(&request, &out, &names);
    buf_add_char(&out, '\n');
    sigv4_authorize(&signer, member(job, "id"), &request, &out);
    json_decref(job);
    return write_all(STDOUT_FILENO, out.ptr, out.len) ? 0 : 1;
}

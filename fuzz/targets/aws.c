/* The input's sections are AWS's config file, its credentials file, and what a credential_process
 * prints. */
#include "fuzz.h"
#include "gateway/credentials/aws/profile.h"

/* Keys that are accepted reach the gateway as they are, and cannot break out of a header. */
static void check_answer(struct aws_answer answer) {
    SCOPED(buf_free) struct buf sent = { 0 };
    struct aws_answer got;
    answer.profile = "dev";
    answer.failure = "";
    aws_answer_put(&sent, &answer);
    REQUIRE(aws_answer_get(buf_slice(&sent), &got) && got.expires == answer.expires);
    const char *const pairs[][2] = { { got.keys.id, answer.keys.id },
                                     { got.keys.secret, answer.keys.secret },
                                     { got.keys.token, answer.keys.token } };
    for (size_t i = 0; i < COUNT(pairs); i++)
        REQUIRE(strcmp(pairs[i][0], pairs[i][1]) == 0 && !strpbrk(pairs[i][0], " \t\r\n"));
}

void fuzz_one(struct slice input) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct aws_files files = { .config = fuzz_section(&a, &input) };
    files.credentials = fuzz_section(&a, &input);
    struct aws_profile profile;
    struct aws_answer printed = { 0 };
    struct err e;
    if (aws_profile_read(&a, files, "dev", &profile, &e)) {
        REQUIRE(!strpbrk(profile.process, "\r\n") && !strpbrk(profile.region, "\r\n"));
        if (profile.kind == PROFILE_KEYS)
            check_answer((struct aws_answer){ .keys = profile.keys });
    }
    if (aws_keys_parse(&a, input, &printed, &e))
        check_answer(printed);
}

/* profile.h: a profile of AWS's config and credentials files, read as the AWS CLI reads it.
 * Performs no I/O. No error quotes the files. */
#pragma once

#include "gateway/credentials/aws/keys.h"

struct aws_files {
    struct slice config, credentials;
};

enum profile_kind {
    PROFILE_KEYS,    /* Written in the files. */
    PROFILE_PROCESS, /* Printed by `process`. */
    PROFILE_CLI,     /* A role or single sign-on, which the AWS CLI resolves. */
};

/* A setting that is absent is empty. */
struct aws_profile {
    enum profile_kind kind;
    struct aws_keys keys;
    const char *region, *process, *source_profile, *token_file;
};

/* *out lives in `a`. An error is a phrase that follows the profile's name. */
MUST_USE bool aws_profile_read(struct arena *a, struct aws_files files, const char *name,
                               struct aws_profile *out, struct err *e);

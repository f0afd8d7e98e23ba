/* survey.h: what the AWS helper finds in the operator's files and on its PATH. */
#pragma once

#include "gateway/credentials/aws/profile.h"

/* As aws_profile_read, from the files that the environment names. */
MUST_USE bool aws_survey_profile(struct arena *a, const char *name, struct aws_profile *out,
                                 struct err *e);

/* The path of the AWS CLI, in `a`; or null after an error. */
const char *aws_survey_cli(struct arena *a, struct err *e);

/* Appends the helper's message to the monitor. False if it says that the helper cannot start. */
MUST_USE bool aws_survey_report(char **profiles, size_t count, struct buf *out);

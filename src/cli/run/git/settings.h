/* settings.h: git's configuration files, as git-config(1) describes them. Performs no I/O. The text
 * is hostile. */
#pragma once

#include "base/slice.h"

/* A key is "section.name" or "section.subsection.name". Like git's own, these strings end at a NUL
 * that the file holds. */
typedef void git_setting_visitor(void *context, const char *key, const char *value);

/* Git gives up at a line that it cannot parse. This goes on, so that it misses nothing where a
 * version of git is more lenient. */
void git_settings_parse(struct slice text, git_setting_visitor *visit, void *context);

/* Whether the setting names a program for git to run, or decides where git finds some. */
bool git_setting_runs(const char *key, const char *value);

bool git_setting_includes(const char *key); /* Its value names another file of settings. */

/* grants.h: what the filesystem lists of box.toml stand in for. */
#pragma once

#include "config/config.h"
#include "policy/request.h"

/* Whether a grant at or below `floor` covers the operation on a canonical path. */
bool grants_cover(const struct process_config *process, enum fs_operation operation,
                  const char *path, const char *floor);

bool grants_unwatched(const struct process_config *process, const char *path);

bool grants_cover_launch(const struct process_config *process, const char *path);

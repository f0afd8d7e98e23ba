/* scope.h: which requests a field applies to. A request that escaped its field would escape the
 * rules that read it, so this errs towards applying. */
#pragma once

#include "config/fields.h"
#include "gateway/http/target.h"

bool field_applies(const struct field_config *f, const struct http_head *head,
                   const struct target *t);

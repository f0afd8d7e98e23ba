/* schema.h: the `Box::` vocabulary, as the schemas that a policy is checked against. */
#pragma once

#include "base/diag.h"
#include "config/config.h"
#include "dogwood/value.h"

extern const struct source box_event_schema;

/* Both take a null `gateway` for one that declares no fields. */
const struct source *schema_of_actions(struct arena *a, const struct gateway_config *gateway);
const struct field_config *schema_find_field(const struct gateway_config *gateway,
                                             struct slice name);

#define BOX_PRINCIPAL ((struct dw_uid){ SLICE("Box::Agent"), SLICE("self") })
#define BOX_RESOURCE ((struct dw_uid){ SLICE("Box::Resource"), SLICE("unused") })
#define BOX_ACTION(id) ((struct dw_uid){ SLICE("Box::Action"), id })

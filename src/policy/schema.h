/* schema.h: the `Box::` vocabulary, as the schemas that a policy is checked against. */
#pragma once

#include "base/diag.h"
#include "dogwood/value.h"

extern const struct source box_action_schema, box_event_schema;

#define BOX_PRINCIPAL ((struct dw_uid){ SLICE("Box::Agent"), SLICE("self") })
#define BOX_RESOURCE ((struct dw_uid){ SLICE("Box::Resource"), SLICE("unused") })
#define BOX_ACTION(id) ((struct dw_uid){ SLICE("Box::Action"), id })

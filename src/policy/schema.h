/* schema.h: the `Box::` vocabulary and the tools of MCP servers, as the schemas that a policy is
 * checked against. */
#pragma once

#include "base/diag.h"
#include "config/config.h"
#include "dogwood/value.h"
#include "policy/catalogue.h"

extern const struct source box_event_schema;

/* Both take a null `gateway` for one that declares no fields. */
void schema_add_box(struct buf *text, const struct gateway_config *gateway);
const struct field_config *schema_find_field(const struct gateway_config *gateway,
                                             struct slice name);

/* A server's namespace follows `Box`. With a null `input`, a tool's arguments are left unchecked.
 */
void schema_begin_server(struct buf *text, const struct mcp_config *server);
void schema_add_tool(struct buf *text, struct slice name, const struct shape *input);
void schema_end_server(struct buf *text);

const struct source *schema_source(struct arena *a, const struct buf *text); /* Copies it. */

bool schema_is_of_server(struct dw_uid action, const struct mcp_config *server);

static inline bool schema_is_of_box(struct dw_uid action) {
    return slice_is(action.type, "Box::Action");
}

#define BOX_PRINCIPAL ((struct dw_uid){ SLICE("Box::Agent"), SLICE("self") })
#define BOX_RESOURCE ((struct dw_uid){ SLICE("Box::Resource"), SLICE("unused") })
#define BOX_ACTION(id) ((struct dw_uid){ SLICE("Box::Action"), id })
#define BOX_MISSED BOX_ACTION(SLICE("obligation:missed")) /* It has only a ::response. */

/* servers.h: MCP servers beside peer.h's gateway. "files" and "pay-desk" are stdio servers,
 * "direct" is one whose traffic is not contained, and "remote" is an http server. */
#pragma once

#include "peer.h"

enum { FILES, PAY, DIRECT, REMOTE };

int servers_set_up(void **state);
#define MCP_CASE(name) cmocka_unit_test_setup_teardown(name, servers_set_up, peer_tear_down)

struct link *broker(int server); /* A new connection. */

/* Tools are written as one JSON object, in which ' stands for ": {'read': {'path': 'S', 'n?':
 * 'L'}}. A type is 'S', 'L', 'B', 'O' for opaque, [type] or an object. A tool's member '#' is its
 * description. */
struct channel_call list_call(int server, const char *tools);
struct heard *list(struct link *l, int server, const char *tools);

/* The arguments are JSON too. A fraction is opaque. */
struct channel_call tool_call(int server, const char *tool, const char *arguments);
struct heard *call(struct link *l, int server, const char *tool, const char *arguments);

void reply(struct link *l, const struct heard *permitted, bool is_error);

/* Calls, and replies if that is permitted. */
struct heard *run(struct link *l, int server, const char *tool, const char *arguments);

#define FORBID(id, action) "@id(\"" id "\") forbid (principal, action == " action ", resource)\n"
#define MCP "Box::Action::\"mcp:call\""
#define READ "files::Action::\"read\""
#define CHARGE "pay_desk::Action::\"charge\""
#define FILE_TOOLS "{'read': {'path': 'S', 'head?': 'L'}, 'write': {'path': 'S', 'text': 'S'}}"
#define PAY_TOOLS "{'charge': {'amount': 'L', 'memo?': 'S'}, 'refund': {'amount': 'L'}}"

#include "sample_box.h"

#define HTTP "Box::Action::\"http:request\""
#define CONNECT "Box::Action::\"net:connect\""
#define CREDIT "helpdesk::Action::\"credit\""

static const char rules[] =
    "permit (principal, action, resource);\n"
    "forbid (action in [" HTTP ", " CONNECT "])\n"
    "when { context.input.host == \"" FORBIDDEN_HOST "\" };\n"
    "@ask forbid (action == " HTTP ") when { context.input.method == \"PUT\" };\n"
    "forbid (action == " HTTP ") when { context.input has fields.amount } when temporal {\n"
    "  sum_within(a, 1h, " HTTP "::response{ input.fields.amount: a })\n"
    "  + context.input.fields.amount > 100 };\n"
    "forbid (action == " CONNECT ") when temporal {\n"
    "  formerly within 1h " HTTP "::response{ input.host: context.input.host, output.status: 403 }"
    " };\n"
    "forbid (action == " CREDIT ") when { context.input.cents > 0 } when temporal {\n"
    "  count_within(1h, " CREDIT "::response{ input.ticket: context.input.ticket }) >= 1 };\n"
    "@id(\"undo\") expect within 1h " HTTP "::response{ input.method: \"DELETE\" }\n"
    "after " HTTP "::response{ input.method: \"PATCH\" };\n";

static struct authority policy = { { "policy.dw", { rules, sizeof rules - 1 } },
                                   .path = "/etc/policy.dw" };

static struct field_config fields[] = {
    { "amount", .type = FIELD_LONG },    { "aws_call", .type = FIELD_STRING },
    { "channel", .type = FIELD_STRING }, { "currency", .type = FIELD_STRING },
    { "live", .type = FIELD_BOOL },
};

static const struct process_config stdio_server;

static struct mcp_config servers[] = {
    [SAMPLE_HTTP_SERVER] = { "helpdesk", "helpdesk" },
    [SAMPLE_STDIO_SERVER] = { "files", "files", &stdio_server },
};

const struct config sample_box = {
    .name = "sample",
    .operator_home = "/home/ann",
    .file = { .source.name = CONFIG_DEFAULT },
    .policy = &policy,
    .gateway = { .fields = fields,
                 .field_count = COUNT(fields),
                 .servers = servers,
                 .server_count = COUNT(servers) },
};

static const struct request_field payment[] = { { "amount", FIELD_LONG, .number = 60 },
                                                { "currency", FIELD_STRING, .text = "usd" } };
static const char *const test[] = { "test" }, *const push[] = { "push", "origin" };

#define APP "/home/ann/my-project"
#define PAYMENT \
    { \
        ACTION_HTTP_REQUEST, .http = { \
            "api.pay.example", \
            "POST", \
            "/v1/payments", \
            443, \
            20, \
            true, \
            .fields = payment, \
            .field_count = COUNT(payment) \
        } \
    }

const struct request sample_requests[] = {
    { ACTION_FS_READ, .fs = { "/home/ann/customers/a", FS_READ_CONTENT } },
    { ACTION_SHELL_SPAWN, .launch = { "npm", "/usr/bin/npm", APP, test, COUNT(test) } },
    { ACTION_FS_WRITE, .fs = { APP "/a", FS_WRITE_CONTENT } },
    { ACTION_FS_DELETE, .fs = { APP "/b", FS_REMOVE_FILE } },
    { ACTION_FS_MOVE, .fs = { APP "/a", FS_RENAME } },
    { ACTION_SHELL_EXEC, .launch = { "git", "/usr/bin/git", APP, push, COUNT(push) } },
    { ACTION_NET_CONNECT, .net = { "api.pay.example", "10.0.0.1", 443 } },
    PAYMENT,
    PAYMENT,
    { ACTION_MCP_CALL, .mcp = { "helpdesk", "tools/call", "credit" } },
};

const size_t sample_request_count = COUNT(sample_requests);

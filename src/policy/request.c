#include "policy/request.h"

const char *const system_shells[] = { "sh", "bash", "dash", "zsh", NULL };

enum action fs_operation_action(enum fs_operation operation) {
    static const enum action actions[] = {
        [FS_READ_CONTENT] = ACTION_FS_READ,     [FS_ENUMERATE] = ACTION_FS_READ,
        [FS_WRITE_CONTENT] = ACTION_FS_WRITE,   [FS_CREATE_DIR] = ACTION_FS_WRITE,
        [FS_SET_PERMISSIONS] = ACTION_FS_WRITE, [FS_SYMLINK] = ACTION_FS_WRITE,
        [FS_REMOVE_FILE] = ACTION_FS_DELETE,    [FS_REMOVE_DIR] = ACTION_FS_DELETE,
        [FS_RENAME] = ACTION_FS_MOVE,
    };
    return actions[operation];
}

bool request_has_outcome(const struct request *r) {
    if (r->action == ACTION_MCP_CALL)
        return mcp_method_has_item(r->mcp.method);
    return !r->no_outcome && (r->action != ACTION_NET_CONNECT || r->net.ip || r->net.proxied);
}

const char *mcp_item_field(const char *method) {
    return strcmp(method, "tools/call") == 0       ? "tool"
           : strcmp(method, "prompts/get") == 0    ? "prompt"
           : strcmp(method, "resources/read") == 0 ? "uri"
                                                   : NULL;
}

bool mcp_method_has_item(const char *method) {
    return mcp_item_field(method) != NULL;
}

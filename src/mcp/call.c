#include "mcp/call.h"

#include "mcp/arguments.h"

struct mcp_call {
    struct mcp_server *server;
    struct mcp_setting setting;
    enum mcp_state state;
    char id[FRAME_ID_MAX + 1];
    char *method, *cursor;
    bool has_outcome, lists, by_tool_gate;
    bool calling, ended; /* An ended call is freed when the monitor answers. */
    bool unreported;
    uint32_t permit;
    json_t *reply; /* Of a tools/list, until the monitor has screened it. */
    size_t first;
    struct buf text;
};

void mcp_server_free(struct mcp_server *s) {
    listings_free(&s->listings);
    asked_free(&s->asked);
}

void mcp_server_note_refusal(struct mcp_server *s) {
    const struct channel_call call = {
        .kind = CALL_REFUSE,
        .refusal = REFUSAL_FRAME,
        .request = { .action = ACTION_MCP_CALL, .mcp = { .server = s->name, .method = "" } },
    };
    channel_client_call(s->channel, &call, NULL, NULL);
}

static void call_monitor(struct mcp_call *c, const struct channel_call *call,
                         channel_answered *answered) {
    c->calling = answered != NULL;
    channel_client_call(c->server->channel, call, answered, c);
}

static void report(struct mcp_call *c, struct outcome outcome, channel_answered *recorded) {
    const struct channel_call call = { CALL_REPORT, .permit = c->permit, .outcome = outcome };
    c->unreported = false;
    call_monitor(c, &call, recorded);
}

void mcp_call_withdraw(struct mcp_call *c) {
    if (c->state == MCP_DECIDING)
        channel_client_withdraw(c->server->channel, c);
}

void mcp_call_end(struct mcp_call *c, bool sent) {
    if (!c)
        return;
    c->ended = true;
    if (c->calling) {
        mcp_call_withdraw(c);
        return;
    }
    if (c->unreported)
        report(c, (struct outcome){ .kind = sent ? OUTCOME_INDETERMINATE : OUTCOME_FAILED }, NULL);
    json_decref(c->reply);
    buf_free(&c->text);
    free(c->method);
    free(c->cursor);
    free(c);
}

/* May free the call, so it is the last thing that a caller does. */
static void conclude(struct mcp_call *c, enum mcp_state state) {
    c->calling = false;
    c->state = state;
    if (c->ended)
        mcp_call_end(c, false);
    else
        c->setting.changed(c->setting.context);
}

static void on_decided(void *context, const struct channel_answer *answer) {
    struct mcp_call *c = context;
    c->unreported = answer->yes && c->has_outcome;
    c->permit = answer->permit;
    c->by_tool_gate = answer->by_tool_gate;
    buf_add(&c->text, answer->text);
    conclude(c, answer->yes ? MCP_PERMITTED : MCP_DENIED);
}

static bool passes_undecided(const struct mcp_server *s, enum frame_kind kind, const char *method) {
    if (kind == FRAME_NOTIFICATION && slice_starts(slice_of(method), SLICE("notifications/")))
        return true;
    return strcmp(method, "ping") == 0 || strcmp(method, "server/discover") == 0 ||
           strcmp(method, "subscriptions/listen") == 0 ||
           (!s->remote && strcmp(method, "initialize") == 0);
}

static struct trace_context trace_in(const json_t *meta) {
    const char *parent = frame_text_of(json_object_get(meta, "traceparent"), TRACE_STATE_MAX);
    const char *state = frame_text_of(json_object_get(meta, "tracestate"), TRACE_STATE_MAX);
    return trace_context_of(slice_of(parent ? parent : ""), slice_of(state ? state : ""));
}

static void ask(struct mcp_call *c, const struct frame *f) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct dw_value arguments;
    struct channel_call call = {
        .kind = CALL_ASK,
        .request = { .action = ACTION_MCP_CALL, .mcp = { c->server->name, c->method, f->item } },
    };
    call.request.trace = trace_in(json_object_get(f->params, "_meta"));
    if (strcmp(c->method, "tools/call") == 0) {
        arguments = arguments_of(&a, json_object_get(f->params, "arguments"));
        call.request.mcp.arguments = &arguments;
    }
    if (c->setting.permit)
        call.relies_on[call.relies_count++] = *c->setting.permit;
    call_monitor(c, &call, on_decided);
}

struct mcp_call *mcp_call_start(struct mcp_server *s, const struct frame *f,
                                struct mcp_setting setting) {
    struct mcp_call *c = xcalloc(1, sizeof *c);
    *c = (struct mcp_call){ .server = s, .setting = setting, .has_outcome = f->item != NULL };
    memcpy(c->id, f->id, sizeof c->id);
    c->method = f->method ? xstrdup(f->method) : asked_take(&s->asked, setting.session, f->id);
    /* A server's request must not lend its client's reply the name of a call. */
    if (!c->method || (!f->method && mcp_method_has_item(c->method))) {
        buf_add_str(&c->text, "the message answers no request that the server has open");
        c->state = MCP_DENIED;
    } else if (passes_undecided(s, f->kind, c->method)) {
        c->state = MCP_PERMITTED;
    } else {
        const json_t *cursor = json_object_get(f->params, "cursor");
        c->lists = f->kind == FRAME_REQUEST && strcmp(c->method, "tools/list") == 0;
        if (c->lists && cursor && !json_is_null(cursor))
            c->cursor = xstrdup(json_is_string(cursor) ? json_string_value(cursor) : "");
        ask(c, f);
    }
    return c;
}

static void replace_with_error(struct mcp_call *c, const char *problem, struct slice detail) {
    SCOPED(drop_str)
    char *text = xformat("box: %s%.*s (%s)", problem, SLICE_ARG(detail), c->method);
    frame_add_error(&c->text, c->id, RPC_INTERNAL, text);
}

static void on_recorded(void *context, const struct channel_answer *answer) {
    if (!answer->yes)
        replace_with_error(context, "the reply is withheld, because it could not be recorded",
                           SLICE(""));
    conclude(context, answer->yes ? MCP_SETTLED : MCP_REPLACED);
}

/* A task's handle, or a request for more input, says that the work has begun and not how it ends.
 */
static struct outcome outcome_of(const struct frame *reply) {
    const json_t *result = json_object_get(reply->root, "result");
    const char *type = json_string_value(json_object_get(result, "resultType"));
    if ((type && strcmp(type, "complete") != 0) ||
        (json_object_get(result, "task") && !json_object_get(result, "content")))
        return (struct outcome){ .kind = OUTCOME_INDETERMINATE };
    return (struct outcome){ .kind = OUTCOME_COMPLETED,
                             .status =
                                 !result || json_is_true(json_object_get(result, "isError")) };
}

static void on_screened(void *context, const struct channel_answer *answer) {
    struct mcp_call *c = context;
    json_t *tools = json_object_get(json_object_get(c->reply, "result"), "tools");
    size_t listed = json_array_size(tools);
    for (size_t i = listed; answer->yes && i-- > 0;)
        if (channel_hides(answer, c->first + i))
            json_array_remove(tools, i);
    if (!answer->yes)
        replace_with_error(c, "the list of tools is not accepted: ", answer->text);
    else if (json_array_size(tools) < listed)
        frame_add_json(&c->text, c->reply, 0);
    conclude(c, c->text.len ? MCP_REPLACED : MCP_SETTLED);
}

static void screen(struct mcp_call *c, const struct frame *reply) {
    json_t *result = json_object_get(reply->root, "result");
    struct page page = { 0 };
    struct err e;
    if (!result) {
        c->state = MCP_SETTLED;
    } else if (listings_add(&c->server->listings, c->cursor, result, &page, &e)) {
        page.catalogue.server = c->server->name;
        c->reply = json_incref(reply->root);
        c->first = page.first;
        call_monitor(c, &(struct channel_call){ CALL_CATALOGUE, .catalogue = page.catalogue },
                     on_screened);
    } else {
        replace_with_error(c, "the list of tools ", slice_of(e.msg));
        c->state = MCP_REPLACED;
    }
    arena_free(&page.arena);
}

void mcp_call_settle(struct mcp_call *c, const struct frame *reply) {
    c->state = mcp_call_needs_reply(c) ? MCP_SETTLING : MCP_SETTLED;
    if (c->lists)
        screen(c, reply);
    else if (c->has_outcome)
        report(c, outcome_of(reply), on_recorded);
}

enum mcp_state mcp_call_state(const struct mcp_call *c) {
    return c->state;
}

const char *mcp_call_text(const struct mcp_call *c) {
    return buf_str(&c->text);
}

const char *mcp_call_method(const struct mcp_call *c) {
    return c->method ? c->method : "";
}

bool mcp_call_met_tool_gate(const struct mcp_call *c) {
    return c->by_tool_gate;
}

bool mcp_call_needs_reply(const struct mcp_call *c) {
    return c->has_outcome || c->lists;
}

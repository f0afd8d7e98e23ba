/* The first byte says what the rest is: `u` a URI, `c` a client's message, and otherwise a server's
 * messages, a section each, which are taken for the pages of a list of tools. */
#include "mcp/arguments.h"
#include "mcp/listing.h"
#include "mcp/skim.h"
#include "mcp/uri.h"
#include "monitor.h"

static void check_uri(struct slice uri) {
    SCOPED(buf_free) struct buf once = { 0 };
    SCOPED(buf_free) struct buf twice = { 0 };
    struct err e;
    if (!uri_canonical(uri, &once, &e))
        return;
    REQUIRE(uri_canonical(buf_slice(&once), &twice, &e));
    REQUIRE(slice_eq(buf_slice(&once), buf_slice(&twice)));
    if (slice_starts(buf_slice(&once), SLICE("file:")))
        REQUIRE(!strstr(once.ptr + strlen("file:///"), "/../") &&
                !slice_has(buf_slice(&once), '\\'));
}

static struct skim skim_of(struct pieces pieces) {
    struct skim s = { 0 };
    for (struct slice piece; pieces_next(&pieces, &piece);)
        skim_add(&s, piece);
    return s;
}

/* Whatever id is found can be answered. */
static void check_answer(const char *id) {
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(frame_free) struct frame f = { 0 };
    struct frame_fault fault;
    frame_add_error(&text, id, RPC_INVALID, "refused");
    REQUIRE(frame_parse(&text, FROM_SERVER, &f, &fault) && strcmp(f.id, id) == 0);
}

static bool parse(struct slice input, enum frame_source from, struct buf *text, struct frame *f) {
    struct frame_fault fault;
    struct skim whole = skim_of(pieces_whole(input)), pieced = skim_of(pieces_of(input));
    REQUIRE(strcmp(whole.id, pieced.id) == 0 && whole.has_method == pieced.has_method);
    if (*whole.id)
        check_answer(whole.id);
    buf_add(text, input);
    if (!frame_parse(text, from, f, &fault))
        return false;
    if (!slice_has(input, '\\')) /* Skimming reads no escape in a key. */
        REQUIRE(strcmp(whole.id, f->id) == 0 && whole.has_method == (f->method != NULL));
    return true;
}

/* The text that goes on is one line, and means what was judged. */
static void check_client(struct slice input) {
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(buf_free) struct buf copy = { 0 };
    SCOPED(frame_free) struct frame f = { 0 };
    SCOPED(frame_free) struct frame again = { 0 };
    SCOPED(arena_free) struct arena a = { 0 };
    if (!parse(input, FROM_CLIENT, &text, &f))
        return;
    REQUIRE(!slice_has(buf_slice(&text), '\n') && !slice_has(buf_slice(&text), '\r'));
    REQUIRE(parse(buf_slice(&text), FROM_CLIENT, &copy, &again));
    REQUIRE(slice_eq(buf_slice(&text), buf_slice(&copy)) && json_equal(f.root, again.root));
    if (!f.method)
        return;
    bool calls_tool = strcmp(f.method, "tools/call") == 0;
    struct dw_value arguments =
        arguments_of(&a, calls_tool ? json_object_get(f.params, "arguments") : NULL);
    require_monitor_accepts(&(struct channel_call){
        .request = { ACTION_MCP_CALL,
                     .mcp = { "files", f.method, f.item, calls_tool ? &arguments : NULL } } });
}

static void check_page(struct listings *lists, const char *cursor, json_t *result) {
    struct page page;
    struct err e;
    if (listings_add(lists, cursor, result, &page, &e)) {
        page.catalogue.server = "files";
        REQUIRE(page.catalogue.tool_count - page.first ==
                json_array_size(json_object_get(result, "tools")));
        require_monitor_accepts(
            &(struct channel_call){ CALL_CATALOGUE, .catalogue = page.catalogue });
    }
    arena_free(&page.arena);
}

/* A reply's id, if it is a string, stands for the cursor that it was asked with. */
static void check_server(struct slice input) {
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(listings_free) struct listings lists = { 0 };
    while (input.len) {
        SCOPED(buf_free) struct buf text = { 0 };
        SCOPED(frame_free) struct frame f = { 0 };
        if (parse(fuzz_section(&a, &input), FROM_SERVER, &text, &f))
            check_page(&lists, frame_text_of(json_object_get(f.root, "id"), MCP_ITEM_MAX),
                       json_object_get(f.root, "result"));
    }
}

void fuzz_one(struct slice input) {
    unsigned kind = fuzz_byte(&input);
    (kind == 'u' ? check_uri : kind == 'c' ? check_client : check_server)(input);
}

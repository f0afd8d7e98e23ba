#include "mcp/listing.h"

#include "mcp/tool.h"

void listings_free(struct listings *l) {
    for (size_t i = 0; i < LISTINGS_MAX; i++)
        arena_free(&l->items[i].arena);
    *l = (struct listings){ 0 };
}

static bool resume(struct listings *l, const char *cursor, struct listing *out) {
    for (struct listing *item = l->items; item < l->items + LISTINGS_MAX; item++) {
        if (item->cursor && strcmp(item->cursor, cursor) == 0) {
            *out = *item;
            *item = (struct listing){ 0 };
            return true;
        }
    }
    return false;
}

static void suspend(struct listings *l, const struct listing *unfinished) {
    struct listing *place = l->items;
    while (place < l->items + LISTINGS_MAX && place->cursor)
        place++;
    if (place == l->items + LISTINGS_MAX)
        place = &l->items[l->next++ % LISTINGS_MAX];
    arena_free(&place->arena);
    *place = *unfinished;
}

static bool add_tools(struct listing *list, json_t *tools, struct err *e) {
    if (!json_is_array(tools))
        return err_set(e, "has no array of tools");
    if (++list->pages > LISTING_PAGES_MAX ||
        list->tool_count + json_array_size(tools) > CATALOGUE_TOOLS_MAX)
        return err_set(e, "has more than %d pages or %d tools", LISTING_PAGES_MAX,
                       CATALOGUE_TOOLS_MAX);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        struct tool *tool = ARENA_PUSH(&list->arena, list->tools, list->tool_count);
        if (!tool_describe(&list->arena, json_array_get(tools, i), &list->shapes_left, tool))
            return err_set(e, "has a tool whose name is not a string of 1 to %d bytes",
                           CATALOGUE_NAME_MAX);
    }
    return true;
}

bool listings_add(struct listings *l, const char *cursor, json_t *result, struct page *out,
                  struct err *e) {
    struct listing list = { .shapes_left = CATALOGUE_SHAPES_MAX - CATALOGUE_TOOLS_MAX };
    bool chained = !cursor || resume(l, cursor, &list);
    size_t first = list.tool_count;
    bool sound = add_tools(&list, json_object_get(result, "tools"), e);
    const char *next = frame_text_of(json_object_get(result, "nextCursor"), MCP_ITEM_MAX);
    bool more = next && *next;
    size_t from = chained && !more ? 0 : first;
    *out = (struct page){ .first = first - from };
    out->catalogue.tools = list.tools ? list.tools + from : NULL;
    out->catalogue.tool_count = list.tool_count - from;
    out->catalogue.complete = chained && !more;
    if (sound && chained && more) {
        list.cursor = arena_str(&list.arena, slice_of(next));
        suspend(l, &list);
    } else {
        out->arena = list.arena;
    }
    return sound;
}

#include "mcp/arguments.h"
#include "mcp/listing.h"
#include "mcp/tool.h"
#include "quoted.h"
#include "unit.h"

static json_t *parsed(const char *text) {
    SCOPED(buf_free) struct buf json = quoted(text);
    json_t *value = json_loads(json.ptr, 0, NULL);
    assert_non_null(value);
    return value;
}

static void spell(const struct shape *s, struct buf *out) {
    static const char *const kinds[] = { "opaque", "String", "Bool", "Long", "Set", "Record" };
    buf_printf(out, "%s%s:%s", s->name, s->optional ? "?" : "", kinds[s->kind]);
    for (size_t i = 0; i < s->member_count; i++) {
        buf_add_str(out, i ? " " : "(");
        spell(&s->members[i], out);
    }
    buf_add_str(out, s->member_count ? ")" : "");
}

static struct tool described(struct arena *a, const char *text) {
    json_auto_t *entry = parsed(text);
    struct tool tool;
    assert_true(tool_describe(a, entry, &(size_t){ CATALOGUE_SHAPES_MAX }, &tool));
    return tool;
}

TEST(a_schema_gives_the_type_that_every_conforming_value_has) {
    static const char *const cases[][2] = {
        { "{'type':'number'}", "a:Long" },
        { "{'type':['string','null']}", "a?:String" },
        { "{'anyOf':[{'type':'null'},{'$ref':'#/$defs/flag'}]}", "a?:Bool" },
        { "{'enum':['x','y']}", "a:String" },
        { "{'type':'array','items':{'properties':{'b':{'const':1}}}}", "a:Set(:Record(b?:Long))" },
        { "{'enum':['x',1]}", "a:opaque" },
        { "{'type':['string','integer']}", "a:opaque" },
        { "{'oneOf':[{'type':'string'},{'type':'integer'}]}", "a:opaque" },
        { "{'$ref':'https://elsewhere.test/flag'}", "a:opaque" },
        { "{'$ref':'#/$defs/loop'}", "a:opaque" },
        { "true", "a:opaque" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(arena_free) struct arena a = { 0 };
        SCOPED(buf_free) struct buf text = { 0 };
        struct tool tool = described(
            &a,
            arena_format(
                &a,
                "{'name':'t','inputSchema':{'type':'object','required':['a'],'properties':{'a':%s},"
                "'$defs':{'flag':{'type':'boolean'},'loop':{'$ref':'#/$defs/loop'}}}}",
                cases[i][0]));
        spell(&tool.input.members[0], &text);
        assert_string_equal(text.ptr, cases[i][1]);
    }
}

static size_t allocations;

static void *counted_malloc(size_t size) {
    allocations++;
    return malloc(size);
}

TEST(a_definition_is_read_once_however_many_refer_to_it) {
    enum { NAMES = 300 };
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(buf_free) struct buf text = { 0 };
    buf_add_str(&text, "{'name':'t','inputSchema':{'$defs':{'t':{'properties':{'7':{'const':1}},"
                       "'required':['x'");
    for (int i = 0; i < NAMES; i++)
        buf_printf(&text, ",'%d'", i);
    buf_add_str(&text, "]}},'properties':{'x':true");
    for (int i = 0; i < NAMES; i++)
        buf_printf(&text, ",'%d':{'$ref':'#/$defs/t'}", i);
    buf_add_str(&text, "}}}");
    json_set_alloc_funcs(counted_malloc, free);
    struct tool tool = described(&a, buf_str(&text));
    json_set_alloc_funcs(malloc, free);
    assert_in_range(allocations, NAMES, 30 * NAMES);
    buf_truncate(&text, 0);
    spell(&tool.input.members[NAMES], &text);
    assert_string_equal(text.ptr, "299?:Record(7:Long)");
}

TEST(a_recursive_schema_ends_and_spares_the_arguments_after_it) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct tool tool = described(
        &a, "{'name':'t','inputSchema':{'properties':{'tree':{'$ref':'#/$defs/"
            "n'},'last':{'type':'string'}},"
            "'$defs':{'n':{'properties':{'l':{'$ref':'#/$defs/n'},'r':{'$ref':'#/$defs/n'}}}}}}");
    assert_int_equal(tool.input.members[1].kind, SHAPE_STRING);
    assert_in_range(a.total, 1, 1 << 20);
}

TEST(digests_tell_a_description_from_a_schema_and_ignore_order) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct tool first = described(&a, "{'name':'t','description':'a','inputSchema':{'x':1,'y':2}}");
    struct tool text = described(&a, "{'inputSchema':{'y':2,'x':1},'description':'b','name':'t'}");
    struct tool type = described(&a, "{'description':'a','name':'t','inputSchema':{'x':1}}");
    assert_memory_equal(first.schema, text.schema, CATALOGUE_DIGEST_SIZE);
    assert_memory_not_equal(first.description, text.description, CATALOGUE_DIGEST_SIZE);
    assert_memory_equal(first.description, type.description, CATALOGUE_DIGEST_SIZE);
    assert_memory_not_equal(first.schema, type.schema, CATALOGUE_DIGEST_SIZE);
}

/* Such as "a b|1 complete": the catalogue's tools, and where the page begins. */
static void assert_page(struct listings *l, const char *cursor, const char *text,
                        const char *wanted) {
    json_auto_t *result = parsed(text);
    SCOPED(buf_free) struct buf got = { 0 };
    struct page page;
    struct err e;
    assert_true(listings_add(l, cursor, result, &page, &e));
    for (size_t i = 0; i < page.catalogue.tool_count; i++)
        buf_printf(&got, "%s%s", i ? " " : "", page.catalogue.tools[i].name);
    buf_printf(&got, "|%zu%s", page.first, page.catalogue.complete ? " complete" : "");
    arena_free(&page.arena);
    assert_string_equal(got.ptr, wanted);
}

TEST(only_an_unbroken_chain_of_pages_is_a_whole_catalogue) {
    SCOPED(listings_free) struct listings l = { 0 };
    assert_page(&l, NULL, "{'tools':[{'name':'a'}],'nextCursor':'2'}", "a|0");
    assert_page(&l, "3", "{'tools':[{'name':'c'}]}", "c|0");
    assert_page(&l, "2", "{'tools':[{'name':'b'}],'nextCursor':'3'}", "b|0");
    assert_page(&l, "3", "{'tools':[{'name':'c'}]}", "a b c|2 complete");
    assert_page(&l, NULL, "{'tools':[]}", "|0 complete");
    assert_page(&l, NULL, "{'tools':[{'name':'left'}],'nextCursor':'2'}", "left|0");
}

TEST(what_no_rule_could_read_is_opaque_and_hides_nothing_else) {
    SCOPED(arena_free) struct arena a = { 0 };
    json_auto_t *object =
        parsed("{'content':0,'half':0.5,'whole':2e3,'list':[null,'x'],'path':'p'}");
    char *big = memset(arena_alloc(&a, ARGUMENTS_MAX, 1), 'x', ARGUMENTS_MAX);
    json_object_set_new(object, "content", json_stringn(big, ARGUMENTS_MAX));
    struct dw_value all = arguments_of(&a, object);
    assert_int_equal(dw_value_member(&all, SLICE("content"))->kind, ARGUMENT_OPAQUE);
    assert_int_equal(dw_value_member(&all, SLICE("half"))->kind, ARGUMENT_OPAQUE);
    assert_int_equal(dw_value_member(&all, SLICE("whole"))->number, 2000);
    assert_int_equal(dw_value_member(&all, SLICE("list"))->set.items[1].kind, DW_STRING);
    assert_true(slice_is(dw_value_member(&all, SLICE("path"))->string, "p"));
    assert_int_equal(arguments_of(&a, NULL).kind, DW_RECORD);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_schema_gives_the_type_that_every_conforming_value_has),
        cmocka_unit_test(a_definition_is_read_once_however_many_refer_to_it),
        cmocka_unit_test(a_recursive_schema_ends_and_spares_the_arguments_after_it),
        cmocka_unit_test(digests_tell_a_description_from_a_schema_and_ignore_order),
        cmocka_unit_test(only_an_unbroken_chain_of_pages_is_a_whole_catalogue),
        cmocka_unit_test(what_no_rule_could_read_is_opaque_and_hides_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

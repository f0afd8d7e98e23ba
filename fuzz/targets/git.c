/* The input is a git configuration file. */
#include "cli/run/git/settings.h"
#include "fuzz.h"

static void judge_setting(void *context, const char *key, const char *value) {
    (void)context;
    REQUIRE(git_setting_runs(key, value) || !*value || !git_setting_includes(key));
}

static void note_key(void *last, const char *key, const char *value) {
    buf_truncate(last, 0);
    buf_printf(last, "%s=%s", key, value);
}

void fuzz_one(struct slice input) {
    git_settings_parse(input, judge_setting, NULL);

    /* Nothing that comes before a setting hides it. The blank line ends a continued one. */
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(buf_free) struct buf last = { 0 };
    buf_add(&text, input);
    buf_add_str(&text, "\n\n[core]\npager = planted\n");
    git_settings_parse(buf_slice(&text), note_key, &last);
    REQUIRE(slice_is(buf_slice(&last), "core.pager=planted"));
}

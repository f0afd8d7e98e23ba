/* box trust */
#include "cli/commands.h"

#include "base/json.h"
#include "cli/flags.h"
#include "cli/prompt.h"
#include "cli/trust/review.h"
#include "cli/trust/trusted.h"

#include <stdio.h>

static bool is_confirmed(void) {
    SCOPED(buf_free) struct buf answer = { 0 };
    return prompt_ask("trust ./" CONFIG_DEFAULT "? [y/N]", &answer) &&
           (slice_is_nocase(buf_slice(&answer), "y") || slice_is_nocase(buf_slice(&answer), "yes"));
}

static int print_json(const struct config *c, bool trusted) {
    SCOPED(buf_free) struct buf out = { 0 };
    buf_add_str(&out, "{\"config\":");
    json_add_string(&out, slice_of(c->file.path));
    buf_printf(&out, ",\"trusted\":%s,", trusted ? "true" : "false");
    review_add_json(&out, c);
    buf_add_str(&out, "}\n");
    return print_output(buf_slice(&out));
}

/* What is accepted is what was shown, even if the file changes while the operator reads. */
static int review_and_accept(const struct config *c, bool json) {
    SCOPED(buf_free) struct buf text = { 0 };
    review_add_text(&text, c);
    bool known = trusted_has(&c->file), asks = !known && prompt_is_possible();
    if (!json && print_output(buf_slice(&text)))
        return EXIT_BOX_FAILED;
    if (json && asks)
        fputs(buf_str(&text), stderr);
    bool accepted = !asks || is_confirmed();
    struct err e;
    if (accepted && !known && !trusted_add(c, &e)) {
        say("error: cannot record the trust: %s", e.msg);
        return EXIT_BOX_FAILED;
    }
    if (json && print_json(c, accepted))
        return EXIT_BOX_FAILED;
    if (!json)
        say("./" CONFIG_DEFAULT " is %s", known      ? "already trusted"
                                          : accepted ? "trusted until it changes"
                                                     : "not trusted");
    return accepted ? 0 : EXIT_BOX_FAILED;
}

int command_trust(int argc, char **argv) {
    bool json = false;
    const struct flag flags[] = { { "--json", .given = &json } };
    int status;
    if (!flags_parse(flags, COUNT(flags), argc, argv, &status))
        return status;
    struct diags d = { 0 };
    struct config *c = config_inspect(CONFIG_DEFAULT, &d);
    diags_print(&d);
    status = c ? review_and_accept(c, json) : EXIT_BOX_FAILED;
    config_free(c);
    return status;
}

#include "cli/run/git/settings.h"

#include "base/buf.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

/* The end of the text reads as the end of a line. */
static char next(struct slice *in) {
    struct slice one;
    return slice_skip(in, SLICE("\r\n")) || !slice_take(in, 1, &one) ? '\n' : one.ptr[0];
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r';
}

static bool is_in_name(char c) {
    return isalnum((unsigned char)c) || c == '-';
}

static void skip_line(struct slice *in) {
    while (next(in) != '\n')
        continue;
}

/* After the `[`. A setting may follow on the same line. */
static void parse_header(struct slice *in, struct buf *key) {
    char c;
    buf_truncate(key, 0);
    while (is_in_name(c = next(in)) || c == '.')
        buf_add_char(key, c);
    while (is_blank(c))
        c = next(in);
    if (c == '"') {
        buf_add_char(key, '.');
        while ((c = next(in)) != '"' && c != '\n')
            buf_add_char(key, c == '\\' ? next(in) : c);
        slice_skip(in, SLICE("]"));
    }
    buf_add_char(key, '.');
}

/* After the `=`, through the end of the line. */
static void parse_value(struct slice *in, struct buf *value) {
    size_t solid = 0; /* The length without trailing blanks. */
    bool quoted = false;
    for (char c; (c = next(in)) != '\n';) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(in);
            break;
        }
        if (!quoted && is_blank(c)) {
            if (value->len)
                buf_add_char(value, c);
            continue;
        }
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buf_add_char(value, c);
        else if ((c = next(in)) != '\n')
            buf_add_char(value, c == 'n' ? '\n' : c == 't' ? '\t' : c == 'b' ? '\b' : c);
        solid = value->len;
    }
    buf_truncate(value, solid);
}

void git_settings_parse(struct slice text, git_setting_visitor *visit, void *context) {
    SCOPED(buf_free) struct buf key = { 0 };
    SCOPED(buf_free) struct buf value = { 0 };
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    for (size_t section = 0; text.len;) {
        char c = next(&text);
        if (c == '#' || c == ';') {
            skip_line(&text);
        } else if (c == '[') {
            parse_header(&text, &key);
            section = key.len;
        } else if (is_in_name(c)) {
            buf_truncate(&key, section);
            buf_truncate(&value, 0);
            for (; is_in_name(c); c = next(&text))
                buf_add_char(&key, c);
            while (is_blank(c))
                c = next(&text);
            if (c == '=')
                parse_value(&text, &value);
            else
                buf_add_str(&value, "true");
            visit(context, buf_str(&key), buf_str(&value));
        }
    }
}

/* Each of the `patterns` ends in a blank. */
static bool matches_any(const char *patterns, const char *text) {
    struct slice rest = slice_of(patterns);
    for (struct slice one; slice_cut(&rest, ' ', &one);) {
        char pattern[64] = { 0 };
        memcpy(pattern, one.ptr, one.len < sizeof pattern ? one.len : sizeof pattern - 1);
        if (fnmatch(pattern, text, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static bool is_anything(const char *value) {
    return *value != '\0';
}

static bool is_no_switch(const char *value) {
    return *value && !matches_any("true false yes no on off 0 1 ", value);
}

static bool is_shell_command(const char *value) {
    return *value == '!';
}

/* Some of git's own options and commands take a program, or change the settings. */
static bool is_running_alias(const char *value) {
    return matches_any("[!a-z]* *[[:space:]]-[xO]* *--exec* *--extcmd* *-pack* *-pager* *-cmd* "
                       "*foreach* *bisect*run* *filter-branch* *config* *--template* *::* ",
                       value);
}

/* TRANSPORT::ADDRESS goes to a helper, and the helper `ext` runs the address. */
static bool names_a_helper(const char *url) {
    while (is_in_name(*url) || *url == '+' || *url == '.')
        url++;
    return url[0] == ':' && url[1] == ':';
}

static bool is_a_path(const char *value) {
    return *value == '/';
}

static bool is_not_never(const char *value) {
    return strcasecmp(value, "never") != 0;
}

#define INCLUDES "include.path includeIf.*.path "

static const struct {
    bool (*runs)(const char *value);
    const char *keys;
} settings[] = {
    { is_anything,
      INCLUDES "core.hooksPath core.sshCommand core.gitProxy core.askPass core.editor core.pager "
               "core.alternateRefsCommand sequence.editor interactive.diffFilter "
               "credential.helper credential.*.helper filter.*.clean filter.*.smudge "
               "filter.*.process diff.external diff.*.command diff.*.textconv merge.*.driver "
               "diff.tool diff.guitool merge.tool merge.guitool difftool.*.cmd difftool.*.path "
               "mergetool.*.cmd mergetool.*.path guitool.*.cmd browser.*.cmd browser.*.path "
               "web.browser help.browser man.viewer man.*.cmd man.*.path instaweb.browser "
               "instaweb.httpd instaweb.modulePath gpg.program gpg.*.program "
               "gpg.ssh.defaultKeyCommand imap.tunnel sendemail.*Cmd remote.*.uploadPack "
               "remote.*.receivePack remote.*.vcs uploadpack.packObjectsHook gc.recentObjectsHook "
               "hook.*.command trailer.*.cmd trailer.*.command tar.*.command init.templateDir "
               "safe.directory url.ext::*.*insteadOf lfs.customTransfer.*.path "
               "lfs.extension.*.clean lfs.extension.*.smudge " },
    { is_no_switch, "core.fsmonitor pager.* " },
    { is_running_alias, "alias.* " },
    { is_shell_command, "submodule.*.update " },
    { names_a_helper, "remote.*.url remote.*.pushUrl remote.pushDefault branch.*.remote "
                      "branch.*.pushRemote submodule.*.url " },
    { is_a_path, "sendemail.*smtpServer " },
    { is_not_never, "protocol.allow protocol.ext.allow " },
};

bool git_setting_runs(const char *key, const char *value) {
    for (size_t i = 0; i < COUNT(settings); i++)
        if (matches_any(settings[i].keys, key))
            return settings[i].runs(value);
    return false;
}

bool git_setting_includes(const char *key) {
    return matches_any(INCLUDES, key);
}

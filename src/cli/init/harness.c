#include "cli/init/harness.h"

#include "base/json.h"
#include "base/path.h"

#include <dirent.h>

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

const char harness_instructions[] =
    "You run in a sandbox. When a file, program or host is refused (EACCES, permission denied, "
    "HTTP 403), run `tail $BOX_DENIALS` to read why. Do not work around a refusal: tell the user.";

/* Start-up files often export keys, so the shell is told to do without them. */
static bool adapt_shell(struct plan *p, const char *dir, struct err *e) {
    (void)dir, (void)e;
    ARGUMENTS(p, "--norc");
    plan_set(p, "PS1", "[box] \\w\\$ ");
    plan_set(p, "HISTFILE", "/tmp/history");
    return true;
}

const struct harness harnesses[HARNESS_COUNT] = {
    { "claude", "claude-code", "Claude Code", "claude", "@anthropic-ai/claude-code",
      "CLAUDE_CONFIG_DIR", ".claude", NAMES(".claude/.credentials.json", ".claude.json"),
      NAMES("settings.json", "settings.local.json", "CLAUDE.md", "statusline*", "hooks/",
            "plugins/", "skills/", "commands/", "agents/", "local/", "rm-guard/"),
      NAMES(".claude", ".claude/settings.json", ".claude/settings.local.json", ".claude/hooks/",
            ".mcp.json"),
      adapt_claude },
    { "codex", "codex-cli", "Codex", "codex", "@openai/codex", "CODEX_HOME", ".codex",
      NAMES(".codex/auth.json"),
      NAMES("config.toml", "hooks.json", "AGENTS.md", "rules/", "plugins/", "packages/"),
      NAMES(".codex/"), adapt_codex },
    { "gemini", "gemini-cli", "Gemini CLI", "gemini", "@google/gemini-cli", NULL, ".gemini",
      NAMES(".gemini/oauth_creds.json", ".gemini/gemini-credentials.json"),
      NAMES("settings.json", "trustedFolders.json", "GEMINI.md", "extensions/", "commands/",
            "policies/", "skills/", "tmp", "tmp/bin/"),
      NAMES(".gemini", ".gemini/settings.json"), adapt_gemini },
    { "opencode", "opencode-ai", "opencode", "opencode", "opencode-ai", NULL, NULL,
      NAMES(".local/share/opencode/auth.json"), NULL,
      NAMES("opencode.json", "opencode.jsonc", ".opencode/"), adapt_opencode },
    { "pi", "pi-coding-agent", "pi", "pi", "@mariozechner/pi-coding-agent", "PI_CODING_AGENT_DIR",
      ".pi/agent", NAMES(".pi/agent/auth.json"),
      NAMES("settings.json", "models.json", "AGENTS.md", "extensions/", "skills/", "git/", "bin/"),
      NAMES(".pi/"), adapt_pi },
    { "shell", "bash", "a shell", "bash", .adapt = adapt_shell },
};

static const char *const start_up_files[] = {
    ".profile", ".bashrc",   ".bash_profile", ".bash_login", ".bash_logout",  ".bash_aliases",
    ".zshenv",  ".zprofile", ".zshrc",        ".zlogin",     ".config/fish/", ".gitconfig",
};

const char *harness_find(struct plan *p, const struct harness *h) {
    static const char *const usual[] = {
        "~/.local/bin", "~/.npm-global/bin", "~/.bun/bin", "~/.opencode/bin", "~/.claude/local",
    };
    struct strings dirs = operator_search_dirs(p);
    for (size_t i = 0; i < COUNT(usual); i++)
        plan_push(p, &dirs, plan_path(p, p->home, usual[i]));
    if (!h->package)
        plan_push(p, &dirs, "/bin");
    const char *nvm = plan_path(p, p->home, ".nvm/versions/node");
    struct dirent **versions;
    int count = scandir(nvm, &versions, NULL, versionsort);
    for (int i = count; i-- > 0; free(versions[i]))
        if (versions[i]->d_name[0] != '.')
            plan_push(p, &dirs, arena_format(&p->arena, "%s/%s/bin", nvm, versions[i]->d_name));
    if (count >= 0)
        free(versions);
    return search_program(p, dirs, h->program);
}

void harness_add_arguments(struct plan *p, const char *const *arguments) {
    for (; *arguments; arguments++)
        *ARENA_PUSH(&p->arena, p->command.items, p->command.count) = *arguments;
}

/* `${` is reserved in `command`. */
const char *harness_quoted(struct plan *p, const char *text) {
    SCOPED(buf_free) struct buf out = { 0 };
    struct slice rest = slice_of(text), before;
    while (slice_cut(&rest, '$', &before)) {
        json_add_escaped(&out, before);
        buf_add_str(&out, "\\u0024");
    }
    json_add_escaped(&out, rest);
    return arena_format(&p->arena, "\"%s\"", buf_str(&out));
}

static void forbid_each(struct plan *p, struct places *list, const char *base,
                        const char *const *names) {
    for (; names && *names; names++)
        plan_forbid(p, list, base, *names);
}

/* Any harness may be started in this project later, outside the box. */
static void protect_from(struct plan *p, const struct harness *h) {
    forbid_each(p, &p->settings, p->project, h->project_settings);
    forbid_each(p, &p->settings, p->workspace, h->project_settings);
    if (h != p->harness)
        forbid_each(p, &p->logins, p->home, h->logins);
}

static const char *open_own_directory(struct plan *p) {
    const struct harness *h = p->harness;
    if (!h->home)
        return NULL;
    const char *dir = plan_real(p, h->home_variable ? plan_directory(p, h->home_variable, h->home)
                                                    : plan_path(p, p->home, h->home));
    plan_permit_tree(p, &p->state, dir);
    forbid_each(p, &p->settings, dir, h->own_settings);
    /* A dotfile manager makes these links. */
    for (const char *const *name = h->own_settings; *name; name++)
        if (!path_within(plan_real(p, plan_path(p, dir, *name)), dir))
            plan_permit(p, &p->tools, dir, *name);
    return dir;
}

bool survey_harness(struct plan *p, struct err *e) {
    for (size_t i = 0; i < COUNT(start_up_files); i++)
        plan_forbid(p, &p->start_up, p->home, start_up_files[i]);
    for (size_t i = 0; i < HARNESS_COUNT; i++)
        protect_from(p, &harnesses[i]);
    plan_set(p, "SHELL", "/bin/bash");
    /* A first-level bash whose input is a socket, as under Node, would try to read ~/.bashrc. */
    plan_set(p, "SHLVL", "1");
    plan_set(p, "LANG", "C.UTF-8");
    plan_set(p, "TERM", "xterm-256color");
    plan_pass_on(p, "LANG");
    plan_pass_on(p, "COLORTERM");
    if (operator_variable("HTTPS_PROXY") || operator_variable("https_proxy"))
        plan_note(p, "the box does not use your HTTPS_PROXY; if you need it, set `upstream_proxy` "
                     "under [gateway]");
    return p->harness->adapt(p, open_own_directory(p), e);
}

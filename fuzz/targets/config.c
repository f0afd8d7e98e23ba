/* The input is a box.toml, on a small machine that is made up for it. */
#include "config/config.h"

#include "base/path.h"
#include "fuzz.h"
#include "pretend_root.h"
#include "scratch.h"

#include <sys/stat.h>

#define SECRET "made-up:4f9c1e7a52b8"

static void make_machine(void) {
    static const char *const dirs[] = { "bin",           "dev",          "etc",
                                        "home",          "home/ann",     "home/ann/.aws",
                                        "home/ann/.ssh", "home/ann/app", "home/ann/my-project",
                                        "proc",          "tmp",          "usr" };
    static const char *const files[][2] = {
        { "bin/bash", "\177ELF" },
        { "bin/env", "\177ELF" },
        { "bin/node", "\177ELF" },
        { "bin/npm", "#!/usr/bin/env node\n" },
        { "etc/ca.pem", "-----BEGIN CERTIFICATE-----\n-----END CERTIFICATE-----\n" },
        { "etc/resolv.conf", "" },
        { "home/ann/.ssh/id", "" },
        { "home/ann/app/policy.dw", "" },
        { "home/ann/key", SECRET "\n" },
    };
    static const char *const links[][2] = { { "usr/bin", "../bin" },
                                            { "home/ann/app/keys", "../.ssh" },
                                            { "home/ann/loop", "loop" } };
    for (size_t i = 0; i < COUNT(dirs); i++)
        REQUIRE(mkdirat(scratch_fd(), dirs[i], 0700) == 0);
    for (size_t i = 0; i < COUNT(files); i++)
        scratch_write(files[i][0], slice_of(files[i][1]));
    for (size_t i = 0; i < COUNT(links); i++)
        REQUIRE(symlinkat(links[i][1], scratch_fd(), links[i][0]) == 0);
    REQUIRE(mknodat(scratch_fd(), "tmp/socket", S_IFSOCK | 0600, 0) == 0);
    REQUIRE(clearenv() == 0 && setenv("HOME", "/home/ann", 1) == 0 &&
            setenv("PATH", "/usr/bin", 1) == 0 && setenv("TOKEN", SECRET, 1) == 0);
}

static void require_canonical(const char *path) {
    REQUIRE(path[0] == '/' && !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../"));
    REQUIRE(strcmp(path_name(path), "..") != 0 && strcmp(path_name(path), ".") != 0);
}

/* No grant opens a credential store unnoticed, and no variable carries a bound secret. */
static void check_process(const struct config *c, const struct process_config *p) {
    require_canonical(p->program);
    require_canonical(p->home);
    for (const struct grant *g = p->grants; g && g < p->grants + p->grant_count; g++) {
        require_canonical(g->path);
        REQUIRE(g->kind == GRANT_DENY || g->store || !path_within(g->path, "/home/ann/.ssh"));
    }
    for (size_t i = 0; i < p->env_count; i++)
        REQUIRE(!config_secret_in(c, slice_of(p->env[i].value)));
}

static void check_config(const struct config *c) {
    require_canonical(c->box_dir);
    check_process(c, &c->agent);
    for (size_t i = 0; i < c->tool_count; i++)
        check_process(c, &c->tools[i]);
}

void fuzz_one(struct slice input) {
    static bool made;
    if (!made)
        make_machine();
    made = true;
    SCOPED(diags_free) struct diags d = { 0 };
    SCOPED(buf_free) struct buf said = { 0 };
    scratch_write("home/ann/app/" CONFIG_DEFAULT, input);
    pretend_root_enter();
    struct config *c = config_load(CONFIG_DEFAULT, &d);
    pretend_root_leave();
    require_complaints(&d, c != NULL);
    diags_render(&d, "", &said);
    REQUIRE(!strstr(buf_str(&said), SECRET) || memmem(input.ptr, input.len, "4f9c", 4));
    if (c)
        check_config(c);
    config_free(c);
}

#include "mediate/launch/program.h"

#include "base/path.h"
#include "mediate/judge.h"

#include <fcntl.h>

/* The kernel's own limits, at their widest with pages of 4 KiB. */
enum {
    ARGUMENT_MAX = 32 * 4096,
    LAUNCH_BYTES_MAX = 6 << 20,
    SCRIPT_HEAD = 256,
    INTERPRETERS_MAX = 5,
    LINKS_MAX = 40,
};

/* What Strands Box's own shell implements. Its policies permit these as `shell:exec`. */
static const char *const builtins[] = {
    "alias",  "basename", "builtin", "cat",   "cd",     "chmod",   "cp",    "curl",     "cut",
    "date",   "dirname",  "echo",    "env",   "eval",   "export",  "false", "find",     "getopts",
    "grep",   "hash",     "head",    "jq",    "ln",     "local",   "ls",    "lua",      "mkdir",
    "mktemp", "mv",       "printf",  "pwd",   "python", "python3", "read",  "readlink", "rm",
    "rmdir",  "sed",      "set",     "shift", "shopt",  "sleep",   "sort",  "source",   "tail",
    "tee",    "test",     "touch",   "tr",    "trap",   "true",    "type",  "umask",    "uniq",
    "unset",  "wait",     "wc",      "xargs", NULL,
};

static bool is_system_among(const struct program *p, const char *const *names) {
    for (; p->is_system && *names; names++)
        if (strcmp(p->name, *names) == 0)
            return true;
    return false;
}

bool program_is_shell(const struct program *p) {
    return is_system_among(p, system_shells);
}

bool program_is_builtin(const struct program *p) {
    return is_system_among(p, builtins);
}

void strings_join(struct buf *out, struct strings list, size_t from) {
    for (size_t i = from; i < list.count; i++)
        buf_add(out, (struct slice){ list.items[i], strlen(list.items[i]) + 1 });
}

static int read_arguments(struct call *c, struct strings *argv) {
    SCOPED(drop_str) char *text = xreallocarray(NULL, ARGUMENT_MAX, 1);
    size_t total = 0;
    for (uint64_t at = c->values[0], address; at; at += sizeof address) {
        int failed = call_peek(c, at, &address, sizeof address);
        if (!failed && !address)
            break;
        if (failed || (failed = call_peek_string(c, address, text, ARGUMENT_MAX)))
            return failed == -ENAMETOOLONG ? -E2BIG : failed;
        if ((total += strlen(text) + 1 + sizeof address) > LAUNCH_BYTES_MAX)
            return -E2BIG;
        *ARENA_PUSH(&c->arena, argv->items, argv->count) = arena_str(&c->arena, slice_of(text));
    }
    if (argv->count == 0) /* The kernel supplies one. */
        *ARENA_PUSH(&c->arena, argv->items, argv->count) = "";
    return 0;
}

static bool is_on_search_path(const struct call *c, struct slice dir) {
    const struct strings *dirs = &c->m->search_dirs;
    for (size_t i = 0; i < dirs->count; i++)
        if (slice_is(dir, dirs->items[i]))
            return true;
    return false;
}

/* Follows the last component link by link. The first step that lies in a trusted directory gives
 * the name, so npm's is not npm-cli.js, and a link from elsewhere cannot choose one. */
static int follow_and_name(struct call *c, struct program *p) {
    const struct layout *layout = &c->m->sandbox->layout;
    struct target *t = &p->file;
    int failed =
        resolve_text(c, c->first.dir, p->spelling, resolve_how(c->flags) & RESOLVE_EMPTY, t);
    for (unsigned links = 0; !failed; links++) {
        bool system = !t->nameless && layout_is_system(layout, t->path);
        if (!p->name && (system || (!t->nameless && is_on_search_path(c, path_parent(t->path))))) {
            p->name = arena_str(&c->arena, slice_of(path_name(t->path)));
            p->is_system = system;
        }
        if (!S_ISLNK(t->st.st_mode)) {
            p->is_system &= system;
            return 0;
        }
        char text[PATH_MAX];
        if (links == LINKS_MAX || c->flags & AT_SYMLINK_NOFOLLOW || t->nameless)
            return -ELOOP;
        if (path_below(t->path, "/proc"))
            failed = resolve_text(c, AT_FDCWD, arena_str(&c->arena, slice_of(t->path)),
                                  RESOLVE_FOLLOW, t);
        else if (!read_link(t->fd, "", text))
            failed = -errno;
        else
            failed =
                resolve_text(c, AT_FDCWD,
                             *text == '/' ? text
                                          : arena_format(&c->arena, "%.*s/%s",
                                                         SLICE_ARG(path_parent(t->path)), text),
                             0, t);
    }
    return failed;
}

static int check_executable(const struct target *t) {
    if (!S_ISREG(t->st.st_mode))
        return -EACCES;
    return (int)result_of(access(fd_path(t->fd).text, X_OK));
}

int program_find(struct call *c, struct program *p) {
    char text[PATH_MAX];
    if (c->flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
        return -EINVAL;
    int failed = call_peek_string(c, c->first.address, text, sizeof text);
    if (failed)
        return failed;
    p->spelling = arena_str(&c->arena, slice_of(text));
    if ((failed = follow_and_name(c, p)) || (failed = check_executable(&p->file)))
        return failed;
    return read_arguments(c, &p->argv);
}

struct shebang {
    const char *interpreter, *argument; /* Either may be null. */
};

/* Lets go of the tree while it waits for a lease. The file is pinned, and has been judged. */
static int open_program(struct call *c, const struct target *t) {
    int fd = (int)result_of(call_reopen(c, t->fd, O_RDONLY | O_NONBLOCK, 0));
    if (fd == -EWOULDBLOCK) {
        pthread_rwlock_unlock(c->m->tree);
        fd = (int)result_of(call_reopen(c, t->fd, O_RDONLY, 0));
        tree_share(c->m);
    }
    return fd != -EACCES
               ? fd
               : judge_refuse(
                     c, FS_READ_CONTENT, t->path,
                     (struct refusal){ "launch",
                                       "cannot be started without read "
                                       "permission, which the box needs to tell what would run" });
}

/* As the kernel reads it: the interpreter, then the rest of the line as one argument. */
static int read_shebang(struct call *c, const struct target *t, struct shebang *out) {
    *out = (struct shebang){ 0 };
    char *head = arena_alloc(&c->arena, SCRIPT_HEAD, 1);
    SCOPED(drop_fd) int fd = open_program(c, t);
    if (fd < 0 || read(fd, head, SCRIPT_HEAD - 1) < 0)
        return fd < 0 ? fd : -errno;
    if (head[0] != '#' || head[1] != '!')
        return 0;
    char *end = strchr(head, '\n');
    if (!end)
        end = head + SCRIPT_HEAD - 1;
    while (end[-1] == ' ' || end[-1] == '\t')
        end--;
    *end = '\0';
    char *name = head + 2 + strspn(head + 2, " \t");
    char *gap = name + strcspn(name, " \t");
    if (*gap)
        out->argument = gap + strspn(gap, " \t");
    *gap = '\0';
    out->interpreter = *name ? name : NULL;
    return 0;
}

/* How the kernel names the script to its interpreter. */
static const char *script_name(struct call *c, const struct program *p) {
    if (c->first.dir == AT_FDCWD || p->spelling[0] == '/')
        return p->spelling;
    return arena_format(&c->arena, "/dev/fd/%d%s%s", c->first.dir, *p->spelling ? "/" : "",
                        p->spelling);
}

int program_predict(struct call *c, const struct program *p, bool granted, struct image *out) {
    TARGET(interpreter);
    const struct target *file = &p->file;
    const char *name = script_name(c, p);
    struct shebang lines[INTERPRETERS_MAX + 1];
    size_t depth = 0;
    for (;; depth++) {
        int failed = granted ? judge_granted_read(c, file) : judge(c, FS_READ_CONTENT, file);
        if (failed || (failed = read_shebang(c, file, &lines[depth])))
            return failed;
        if (!lines[depth].interpreter)
            break;
        if (depth == INTERPRETERS_MAX)
            return -ELOOP;
        file = &interpreter;
        if ((failed = resolve_text(c, AT_FDCWD, lines[depth].interpreter, RESOLVE_FOLLOW,
                                   &interpreter)) ||
            (failed = check_executable(file)))
            return failed;
    }

    out->file = file->st;
    out->path = arena_str(&c->arena, slice_of(file->path));
    out->is_system = !file->nameless && layout_is_system(&c->m->sandbox->layout, file->path);
    bool env =
        depth && out->is_system && strcmp(path_name(lines[depth - 1].interpreter), "env") == 0;
    for (size_t i = depth; i-- > 0;) {
        const char *words[] = { lines[i].interpreter, lines[i].argument };
        strings_join(&out->cmdline, (struct strings){ words, words[1] ? 2 : 1 }, 0);
    }
    out->script_at = env ? out->cmdline.len : 0;
    if (depth)
        strings_join(&out->cmdline, (struct strings){ &name, 1 }, 0);
    strings_join(&out->cmdline, p->argv, depth ? 1 : 0);
    return 0;
}

/* A process's `command`: the program that it names, and what starting that program needs. */
#include "base/path.h"
#include "config/loader.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { SCRIPT_HEAD = 256, INTERPRETERS_MAX = 8 };

/* Consumes the "NAME}" of one of the receiver's variables, and gives its value; or null. */
static const char *take_variable(struct slice *in) {
    for (const struct variable *v = receiver_variables; v->name; v++) {
        struct slice rest = *in;
        if (slice_skip(&rest, slice_of(v->name)) && slice_skip(&rest, SLICE("}"))) {
            *in = rest;
            return v->value;
        }
    }
    return NULL;
}

/* Null after an error. The program's own name takes no variable. */
static const char *expand(struct loader *l, const struct toml_value *arg, bool is_program) {
    SCOPED(buf_free) struct buf done = { 0 };
    struct slice rest = arg->text;
    for (const char *token; (token = strstr(rest.ptr, "${"));) {
        buf_add(&done, (struct slice){ rest.ptr, (size_t)(token - rest.ptr) });
        rest = slice_of(token + 2);
        const char *value = is_program ? NULL : take_variable(&rest);
        if (!value) {
            load_error(l, arg->at,
                       "`${` is reserved in `command`, where only an argument's "
                       "${OTEL_EXPORTER_OTLP_ENDPOINT}, ${OTEL_EXPORTER_OTLP_TRACES_ENDPOINT} and "
                       "${OTEL_EXPORTER_OTLP_PROTOCOL} are expanded; write the value out, write "
                       "$NAME for a shell to expand, or pass the argument after `--`");
            return NULL;
        }
        buf_add_str(&done, value);
    }
    buf_add(&done, rest);
    return arena_str(l->arena, buf_slice(&done));
}

/* Sets errno if not. */
static bool can_run(const char *path) {
    struct stat st;
    if (stat(path, &st) < 0 || access(path, X_OK) < 0)
        return false;
    errno = S_ISDIR(st.st_mode) ? EISDIR : EACCES;
    return S_ISREG(st.st_mode);
}

/* Where a name, or an absolute path, finds something to run. Null if nowhere. */
static const char *locate(struct loader *l, const char *name, struct strings dirs) {
    if (strchr(name, '/'))
        return name[0] == '/' && can_run(name) ? name : NULL;
    for (size_t i = 0; i < dirs.count; i++) {
        const char *path = file_join(l->arena, dirs.items[i], name);
        if (dirs.items[i][0] == '/' && can_run(path))
            return path;
    }
    return NULL;
}

/* One that is missing is left for the launch to report. */
static void add_interpreter(struct loader *l, const char *name, struct strings dirs,
                            struct process_config *out) {
    const char *path = name ? locate(l, name, dirs) : NULL;
    const char *real = path ? file_resolve(l->arena, path, RESOLVE_EXISTING, &out->links) : NULL;
    if (real)
        *ARENA_PUSH(l->arena, out->interpreters.items, out->interpreters.count) = real;
}

static void read_script_head(struct loader *l, const char *path, struct strings dirs,
                             struct process_config *out) {
    char head[SCRIPT_HEAD] = "", *rest;
    SCOPED(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || read(fd, head, sizeof head - 1) < 2 || head[0] != '#' || head[1] != '!')
        return;
    head[strcspn(head, "\n")] = '\0';
    const char *word = strtok_r(head + 2, " \t", &rest);
    if (!word || word[0] != '/')
        return;
    add_interpreter(l, word, dirs, out);
    if (strcmp(path_name(word), "env") != 0)
        return;
    do
        word = strtok_r(NULL, " \t", &rest);
    while (word && (word[0] == '-' || strchr(word, '=')));
    add_interpreter(l, word, dirs, out);
}

static bool find_program(struct loader *l, const struct toml_value *first, struct strings dirs,
                         struct process_config *out) {
    const char *name = first->text.ptr;
    bool is_path = strchr(name, '/');
    if (is_path && !file_check_absolute(l, "a program with a `/`", name, first->at))
        return false;
    const char *path = locate(l, name, dirs);
    if (!path && !is_path)
        return load_error(
            l, first->at, "there is no program `%s` on the PATH %s; %s", name, out->search_path,
            strchr(name, ' ') ? "make each argument a string of its own"
                              : "install it, give its absolute path, or set env.PATH");
    const char *dir = path ? file_directory(l->arena, file_parent(l->arena, path)) : NULL;
    if (!dir || !(out->program = file_resolve(l->arena, path, RESOLVE_EXISTING, &out->links)))
        return load_error(l, first->at, "cannot run %s: %m; name an executable file", name);
    out->launch = file_join(l->arena, dir, path_name(path));

    read_script_head(l, out->program, dirs, out);
    for (size_t i = 0; i < out->interpreters.count && i < INTERPRETERS_MAX; i++)
        read_script_head(l, out->interpreters.items[i], dirs, out);
    return true;
}

void command_read(struct loader *l, const struct toml_value *command, struct strings dirs,
                  struct process_config *out) {
    if (command->count == 0 || command->items[0]->text.len == 0) {
        load_error(l, command->at, "`command` names no program; write command = [\"bash\"], say");
        return;
    }
    for (size_t i = 0; i < command->count; i++) {
        const struct toml_value *arg = command->items[i];
        const char *text = expand(l, arg, i == 0);
        if (text && i == 0)
            find_program(l, arg, dirs, out);
        *ARENA_PUSH(l->arena, out->command.items, out->command.count) = text ? text : arg->text.ptr;
    }
}

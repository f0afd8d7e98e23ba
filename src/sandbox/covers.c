#include "sandbox/covers.h"

#include "base/io.h"
#include "base/path.h"
#include "config/capture.h"
#include "sandbox/offered.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    NULL,
};

struct search {
    struct layout *layout;
    const struct config *config;
};

static bool is_covered(const struct layout *l, const char *path) {
    for (size_t i = 0; i < l->cover_count; i++)
        if (strcmp(l->covers[i].path, path) == 0)
            return true;
    return false;
}

/* The last component is not followed, so no link can aim a cover at some other file. A project's
 * own files are left as they are, or version control would see a change. */
static void cover(const struct search *s, const char *path, const char *file) {
    struct layout *l = s->layout;
    char real[PATH_MAX];
    struct stat st;
    if (lstat(path, &st) < 0 || S_ISDIR(st.st_mode) ||
        (S_ISLNK(st.st_mode) && realpath(path, real) && is_covered(l, real)) ||
        !realpath(arena_str(&l->arena, path_parent(path)), real))
        return;
    const char *place = arena_format(&l->arena, "%s/%s", real, path_name(path));
    const char *workspace = s->config->agent.workspace;
    bool in_project =
        path_within(place, workspace) && strcmp(workspace, s->config->operator_home) != 0;
    if (layout_shows(l, place) && !in_project && !is_covered(l, place))
        *ARENA_PUSH(&l->arena, l->covers, l->cover_count) =
            (struct cover){ place, offered_path(&l->arena, s->config, file) };
}

static void cover_java(const struct search *s, struct slice home) {
    static const char *const stores[] = { "lib/security/cacerts", "jre/lib/security/cacerts" };
    for (size_t i = 0; slice_starts(home, SLICE("/")) && i < COUNT(stores); i++)
        cover(s, arena_format(&s->layout->arena, "%.*s/%s", SLICE_ARG(home), stores[i]),
              OFFERED_JAVA_STORE);
}

/* `program` is HOME/bin/java, or a link to it. */
static void cover_java_of(const struct search *s, const char *program) {
    char real[PATH_MAX];
    if (program[0] == '/' && access(program, X_OK) == 0 && realpath(program, real) &&
        slice_ends(slice_of(real), SLICE("/bin/java")))
        cover_java(s, (struct slice){ real, strlen(real) - strlen("/bin/java") });
}

/* Java reads no variable for its roots but JAVA_TOOL_OPTIONS, which it announces at each start. */
static void cover_javas(const struct search *s, const struct process_config *p) {
    cover(s, "/etc/ssl/certs/java/cacerts", OFFERED_JAVA_STORE);
    cover(s, "/etc/pki/ca-trust/extracted/java/cacerts", OFFERED_JAVA_STORE);
    glob_t found = { 0 };
    if (glob("/usr/lib/jvm/*", GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            cover_java(s, slice_of(found.gl_pathv[i]));
    globfree(&found);
    for (size_t i = 0; i < p->env_count; i++)
        if (strcmp(p->env[i].name, "JAVA_HOME") == 0)
            cover_java(s, slice_of(p->env[i].value));
    for (size_t i = 0; i < p->search_dirs.count; i++)
        cover_java_of(s, arena_format(&s->layout->arena, "%s/java", p->search_dirs.items[i]));
    cover_java_of(s, p->program);
}

void covers_add(struct layout *l, const struct config *c, const struct process_config *p) {
    struct search s = { l, c };
    cover(&s, "/etc/resolv.conf", OFFERED_RESOLV_CONF);
    cover(&s, "/etc/hosts", OFFERED_HOSTS);
    cover(&s, "/etc/nsswitch.conf", OFFERED_NSSWITCH);
    for (const char *const *bundle = system_bundles; *bundle; bundle++)
        cover(&s, *bundle, OFFERED_BUNDLE);
    cover_javas(&s, p);
}

/* The machine's own, but for `hosts`, whose other sources would ask a service outside. */
static void add_nsswitch(struct buf *out) {
    SCOPED(buf_free) struct buf machine = { 0 };
    if (!read_file(AT_FDCWD, "/etc/nsswitch.conf", 1 << 16, &machine))
        buf_truncate(&machine, 0);
    buf_add_char(&machine, '\n');
    struct slice rest = buf_slice(&machine);
    for (struct slice line; slice_cut(&rest, '\n', &line);) {
        const char *word = line.ptr + strspn(line.ptr, " \t");
        if (strncmp(word, "hosts", strlen("hosts")) != 0)
            buf_printf(out, "%.*s\n", SLICE_ARG(line));
    }
    buf_add_str(out, "hosts: files dns\n");
}

static bool offer(const struct config *c, const char *file, const char *text, struct err *e) {
    SCOPED(drop_fd) int fd = offered_create(c, file, 0644, e);
    return fd >= 0 &&
           (write_all(fd, text, strlen(text)) || err_set(e, "write %s/%s: %m", c->box_dir, file));
}

bool covers_write_resolver(const struct config *c, struct err *e) {
    SCOPED(buf_free) struct buf nsswitch = { 0 };
    add_nsswitch(&nsswitch);
    SCOPED(drop_str)
    char *hosts = xformat("127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
                          "127.0.0.1 %s\n",
                          capture_own_name().text);
    /* With ndots:0 a name is asked for as it was written, before any domain is added to it. */
    return offer(c, OFFERED_RESOLV_CONF, "nameserver 127.0.0.1\noptions ndots:0\n", e) &&
           offer(c, OFFERED_HOSTS, hosts, e) && offer(c, OFFERED_NSSWITCH, buf_str(&nsswitch), e);
}

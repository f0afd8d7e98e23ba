#include "base/mem.h"
#include "gateway/confine.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* Each attempt runs in a child, in a scratch directory that holds `file` and `roots/root`, and
 * fails as a system call does. */
static long read_root(void) {
    return open("roots/root", O_RDONLY | O_CLOEXEC);
}

static long read_other(void) {
    return open("file", O_RDONLY | O_CLOEXEC);
}

static long list(void) {
    return open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static long write_root(void) {
    return open("roots/root", O_WRONLY | O_CLOEXEC);
}

static long create(void) {
    return open("new", O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static long remove_other(void) {
    return unlink("file");
}

static long start_process(void) {
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    return pid;
}

static long start_program(void) {
    return execl("/bin/true", "true", NULL);
}

static long map_code(void) {
    return mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? -1 : 0;
}

static long probe_parent(void) {
    return kill(getppid(), 0);
}

static long open_tcp(void) {
    return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

static long open_unix(void) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

static uv_loop_t loop;

static void on_writable(uv_poll_t *poll, int status, int events) {
    (void)poll, (void)events;
    _exit(-status);
}

static long turn_loop(void) {
    uv_poll_t poll;
    if (uv_poll_init(&loop, &poll, socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) == 0 &&
        uv_poll_start(&poll, UV_WRITABLE, on_writable) == 0)
        uv_run(&loop, UV_RUN_DEFAULT);
    errno = EINVAL;
    return -1;
}

/* The error number that the attempt gets, or 0. */
static int error_of(long (*attempt)(void), const char *dir, bool confined) {
    pid_t pid = fork();
    if (pid == 0) {
        struct err e;
        if (chdir(dir) < 0 ||
            !(confined ? confine_enter("roots", &loop, &e) : !uv_loop_init(&loop)))
            _exit(UINT8_MAX);
        _exit(attempt() < 0 ? errno : 0);
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(the_gateway_keeps_only_what_it_needs) {
    static const struct {
        long (*attempt)(void);
        int error;
    } cases[] = {
        { read_root, 0 },         { open_tcp, 0 },         { turn_loop, 0 },
        { read_other, EACCES },   { list, EACCES },        { write_root, EPERM },
        { create, EPERM },        { remove_other, EPERM }, { start_process, EPERM },
        { start_program, EPERM }, { map_code, EPERM },     { probe_parent, EPERM },
        { open_unix, EPERM },
    };
    char *dir = scratch_make();
    SCOPED(drop_str) char *roots = xformat("%s/roots", dir);
    assert_int_equal(mkdir(roots, 0700), 0);
    scratch_write(roots, "root", "public");
    scratch_write(dir, "file", "private");
    /* The second attempt could not create or remove its file if the first had done so. */
    for (size_t i = 0; i < COUNT(cases); i++) {
        int confined = error_of(cases[i].attempt, dir, true);
        int unconfined = error_of(cases[i].attempt, dir, false);
        if (confined != cases[i].error || unconfined != 0)
            fail_msg("case %zu gave %d when confined, and %d when not", i, confined, unconfined);
    }
    scratch_remove(dir);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gateway_keeps_only_what_it_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

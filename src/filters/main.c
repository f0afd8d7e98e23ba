/* Runs during the build, and writes the tables that sandbox/filter.h declares as a C file.
 * Compiling a filter takes libseccomp longer than a sandbox's mounts take the kernel. */
#include "base/io.h"
#include "filters/rules.h"
#include "sandbox/filter.h"
#include "sandbox/syscalls.h"

#include <fcntl.h>

static void add_program(struct buf *out, unsigned traits) {
    SCOPED(buf_free) struct buf program = { 0 };
    struct err e;
    if (!rules_compile(traits, &program, &e))
        die("%s", e.msg);
    struct sock_filter step;
    buf_printf(out, "    { %zu, (const struct sock_filter[]){\n", program.len / sizeof step);
    for (size_t at = 0; at < program.len; at += sizeof step) {
        memcpy(&step, program.ptr + at, sizeof step);
        buf_printf(out, "        { 0x%02x, %u, %u, 0x%08x },\n", step.code, step.jt, step.jf,
                   step.k);
    }
    buf_add_str(out, "    } },\n");
}

int main(int argc, char **argv) {
    if (argc != 2)
        die("usage: make-filters OUTPUT.c");
    SCOPED(buf_free) struct buf out = { 0 };
    buf_add_str(&out, "/* Written by src/filters. */\n#include \"sandbox/filter.h\"\n\n"
                      "const struct filter filters[FILTERS] = {\n");
    for (unsigned traits = 0; traits < FILTERS; traits++)
        add_program(&out, traits);
    buf_add_str(&out, "};\n\nconst int mediated_numbers[] = {\n");
    for (const struct mediated_call *call = mediated_calls; call->name; call++)
        buf_printf(&out, "    %d, /* %s */\n", rules_call_number(call->name), call->name);
    buf_add_str(&out, "};\n");

    int fd = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0 || !write_all(fd, out.ptr, out.len) || close(fd) < 0)
        die("write %s: %m", argv[1]);
    return 0;
}

#include "config/url_path.h"

#include "config/destination.h"

#include <strings.h>

static bool add_segment(struct slice in, struct buf *out, struct err *e) {
    for (struct slice next; slice_take(&in, 1, &next);) {
        unsigned char c = (unsigned char)next.ptr[0];
        if (c == '%') {
            char plain;
            if (!escape_take(&in, &plain))
                return err_set(e, "a %% in the path is not followed by two hexadecimal digits");
            if (plain)
                buf_add_char(out, plain);
            else
                buf_add(out, (struct slice){ next.ptr, 3 });
        } else if (c <= ' ' || c == 0x7f || c == '#' || c == '?') {
            return err_set(e, "the path holds a character that must be escaped");
        } else if (c > 0x7f || c == '\\') { /* Some servers take a bare backslash for a slash. */
            buf_printf(out, "%%%02X", c);
        } else {
            buf_add_char(out, (char)c);
        }
    }
    return true;
}

/* Whether a server would find ".." in the path if it first decoded escaped slashes, as nginx does,
 * or dropped a segment's parameters, as Tomcat does. */
static bool hides_a_parent(const char *path) {
    static const char *const edges[] = { "/", ";", "%2f", "%5c" };
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++) {
        bool starts = false, ends = dots[2] == '\0';
        for (size_t i = 0; i < COUNT(edges); i++) {
            size_t len = strlen(edges[i]);
            starts |= (size_t)(dots - path) >= len && strncasecmp(dots - len, edges[i], len) == 0;
            ends |= strncasecmp(dots + 2, edges[i], len) == 0;
        }
        if (starts && ends)
            return true;
    }
    return false;
}

bool url_path_canonical(struct slice path, struct buf *out, struct err *e) {
    if (!slice_skip(&path, SLICE("/")))
        return err_set(e, "the path does not begin with /");
    for (bool more = true; more;) {
        struct slice segment;
        size_t start = out->len;
        more = slice_cut(&path, '/', &segment);
        buf_add_char(out, '/');
        if (!add_segment(more ? segment : path, out, e))
            return false;
        bool up = strcmp(out->ptr + start, "/..") == 0;
        if (!up && strcmp(out->ptr + start, "/.") != 0)
            continue;
        const char *parent = up ? memrchr(out->ptr, '/', start) : NULL;
        buf_truncate(out, parent ? (size_t)(parent - out->ptr) : start);
        if (!more)
            buf_add_char(out, '/');
    }
    return !hides_a_parent(buf_str(out)) ||
           err_set(e, "the path has `..` beside an escaped slash or a `;`, which servers resolve "
                      "in different ways");
}

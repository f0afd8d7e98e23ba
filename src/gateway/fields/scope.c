#include "gateway/fields/scope.h"

#include "gateway/fields/search.h"
#include "gateway/http/escape.h"

#include <ctype.h>

static void drop_dot_segment(struct buf *path) {
    if (slice_ends(buf_slice(path), SLICE("/.")))
        buf_truncate(path, path->len - 2);
}

/* A path as the most lenient server would route it: in lower case, with every escape decoded, and
 * with no empty or `.` segment, `;` parameter or final slash. */
static void loosen(const char *path, struct buf *out) {
    bool in_parameter = false, slash_due = false;
    for (; *path; path++) {
        int c = (unsigned char)*path;
        if (c == '%' && hex_digit(path[1]) >= 0 && hex_digit(path[2]) >= 0) {
            c = hex_digit(path[1]) * 16 + hex_digit(path[2]);
            path += 2;
        }
        bool slash = c == '/' || c == '\\';
        in_parameter = !slash && (in_parameter || c == ';');
        slash_due |= slash;
        if (slash || in_parameter)
            continue;
        if (slash_due) {
            drop_dot_segment(out);
            buf_add_char(out, '/');
        }
        slash_due = false;
        buf_add_char(out, (char)tolower(c));
    }
    drop_dot_segment(out);
}

static bool covers(const struct destination *d, const struct target *t) {
    struct destination whole_host = *d;
    whole_host.path_kind = PATH_ANY;
    if (!destination_matches(&whole_host, t->endpoint.host.text, t->endpoint.port, SLICE("/")))
        return false;
    SCOPED(buf_free) struct buf wanted = { 0 }, asked = { 0 };
    loosen(d->path, &wanted);
    loosen(t->path, &asked);
    struct slice rest = buf_slice(&asked);
    if (d->path_kind == PATH_SUFFIX)
        return slice_ends(rest, buf_slice(&wanted));
    /* Many servers take "/charges.json" for "/charges", and some ignore blanks after it. */
    return slice_skip(&rest, buf_slice(&wanted)) &&
           (rest.len == 0 || rest.ptr[0] == '/' || rest.ptr[0] == '.' ||
            (unsigned char)rest.ptr[0] <= ' ');
}

/* Many servers let a header or a parameter name the method. */
static bool may_become_another_method(const struct http_head *head, const struct target *t) {
    static const char *const headers[] = { "x-http-method-override", "x-http-method",
                                           "x-method-override" };
    SCOPED(arena_free) struct arena scratch = { 0 };
    for (size_t i = 0; i < COUNT(headers); i++) {
        struct search header = { &scratch, .key = headers[i] };
        search_headers(&header, head);
        if (header.count)
            return true;
    }
    /* PHP reads a blank or a dot in a name as `_`. */
    SCOPED(buf_free) struct buf query = { 0 };
    unescape_add(&query, t->query, true);
    for (size_t at = 0; at < query.len; at++)
        if (slice_has(SLICE("_. "), query.ptr[at]) &&
            strncasecmp(query.ptr + at + 1, "method=", strlen("method=")) == 0)
            return true;
    return false;
}

bool field_applies(const struct field_config *f, const struct http_head *head,
                   const struct target *t) {
    bool covered = false;
    for (size_t i = 0; i < f->destination_count && !covered; i++)
        covered = covers(&f->destinations[i], t);
    return covered &&
           (!f->method || slice_is(head->method, f->method) || may_become_another_method(head, t));
}

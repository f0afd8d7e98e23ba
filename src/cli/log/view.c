#include "cli/log/view.h"

#include "base/io.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/control/listing.h"
#include "policy/clock.h"
#include "policy/fields.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <time.h>

enum { FLUSH_BYTES = 64 << 10, SHOWN_MAX = 1024, ACTION_WIDTH = 12 };

struct view view_open(bool json) {
    const char *unwanted = getenv("NO_COLOR"), *terminal = getenv("TERM");
    signal(SIGPIPE, SIG_IGN);
    tzset();
    return (struct view){
        .json = json,
        .coloured = !json && isatty(STDOUT_FILENO) && !(unwanted && *unwanted) &&
                    !(terminal && strcmp(terminal, "dumb") == 0),
    };
}

void view_close(struct view *v) {
    buf_free(&v->text);
}

void view_flush(struct view *v) {
    if (!v->over && !write_all(STDOUT_FILENO, v->text.ptr, v->text.len)) {
        v->over = true;
        if (errno != EPIPE) {
            say("error: write to standard output: %m");
            v->status = EXIT_BOX_FAILED;
        }
    }
    buf_truncate(&v->text, 0);
}

void view_end_line(struct view *v) {
    buf_add_str(&v->text, v->json ? "}\n" : "\n");
    if (v->text.len >= FLUSH_BYTES)
        view_flush(v);
}

void view_wait(struct view *v, int milliseconds) {
    view_flush(v);
    struct pollfd out = { .fd = STDOUT_FILENO }; /* Errors and hang-ups are always reported. */
    v->over = v->over || poll(&out, 1, milliseconds) > 0;
}

int view_finish(struct view *v, enum journal_step step, const struct err *e) {
    view_flush(v);
    if (v->over || step == JOURNAL_END)
        return v->status;
    say("error: %s", e->msg);
    return EXIT_BOX_FAILED;
}

static void paint(struct view *v, enum colour colour) {
    static const char *const codes[] = {
        [COLOUR_NONE] = "0",   [COLOUR_DIM] = "2",       [COLOUR_GREEN] = "32",
        [COLOUR_RED] = "1;31", [COLOUR_YELLOW] = "1;33",
    };
    if (v->coloured)
        buf_printf(&v->text, "\033[%sm", codes[colour]);
}

static void add_time(struct view *v, int64_t nanoseconds) {
    time_t seconds = nanoseconds / NANOSECONDS_PER_SECOND;
    struct tm parts = { 0 };
    char text[64];
    (v->json ? gmtime_r : localtime_r)(&seconds, &parts);
    buf_add(&v->text, (struct slice){
                          text, strftime(text, sizeof text, v->json ? "%FT%T" : "%F %T", &parts) });
    if (v->json)
        buf_printf(&v->text, ".%06" PRId64 "Z", nanoseconds % NANOSECONDS_PER_SECOND / 1000);
}

/* An entry that is about no request goes by its kind. */
static struct slice action_of(const struct moment *m) {
    return m->entry.event.action.len ? m->entry.event.action : m->entry.event.kind;
}

static struct slice subject_of(struct past *p, const struct moment *m) {
    const struct event *event = &m->entry.event;
    if (!event->action.len)
        return moment_string(m, "run");
    return slice_is(event->action, "obligation:missed") ? event_string(event, "id")
                                                        : event_subject(&p->arena, event);
}

static void add_subject(struct view *v, struct past *p, const struct moment *m) {
    const struct event *event = &m->entry.event;
    struct slice command = event_string(event, "command");
    struct slice operation = field_of(&event->input, "operation", DW_ENTITY).entity.id;
    if (slice_is(event->action, "http:request")) {
        text_add_inert(&v->text, event_string(event, "method"), SHOWN_MAX);
        buf_add_char(&v->text, ' ');
    }
    text_add_inert(&v->text, command.len ? command : subject_of(p, m), SHOWN_MAX);
    struct slice detail = operation.len ? operation : event_string(event, "ip");
    if (detail.len && !slice_ends(detail, SLICE("_content"))) {
        buf_add_str(&v->text, " (");
        text_add_inert(&v->text, detail, SHOWN_MAX);
        buf_add_char(&v->text, ')');
    }
}

void view_begin_line(struct view *v, struct past *p, const struct moment *m, enum colour colour,
                     const char *word, int width) {
    paint(v, COLOUR_DIM);
    add_time(v, m->time);
    paint(v, COLOUR_NONE);
    paint(v, colour);
    buf_printf(&v->text, "  %-*s", width, word);
    paint(v, COLOUR_NONE);
    buf_add_str(&v->text, "  ");
    size_t column = v->text.len + ACTION_WIDTH;
    text_add_inert(&v->text, action_of(m), SHOWN_MAX);
    if (!m->entry.event.action.len && !subject_of(p, m).len)
        return;
    buf_printf(&v->text, "%*s  ", column > v->text.len ? (int)(column - v->text.len) : 0, "");
    add_subject(v, p, m);
}

void view_add_remark(struct view *v, struct slice remark) {
    if (!remark.len)
        return;
    buf_add_str(&v->text, "  ");
    paint(v, COLOUR_DIM);
    text_add_inert(&v->text, remark, SHOWN_MAX);
    paint(v, COLOUR_NONE);
}

void view_add_string(struct view *v, const char *name, struct slice text) {
    buf_printf(&v->text, ",\"%s\":", name);
    json_add_string(&v->text, text);
}

void view_begin_object(struct view *v, struct past *p, const struct moment *m, struct slice verdict,
                       struct slice rule) {
    buf_add_str(&v->text, "{\"time\":\"");
    add_time(v, m->time);
    buf_add_char(&v->text, '"');
    view_add_string(v, "action", action_of(m));
    view_add_string(v, "subject", subject_of(p, m));
    view_add_string(v, "verdict", verdict);
    view_add_string(v, "rule", rule);
    buf_printf(&v->text, ",\"record\":%" PRIu64, m->number);
}

void view_add_member(struct view *v, const struct moment *m, const char *name) {
    const struct dw_value *value = dw_value_member(&m->members, slice_of(name));
    if (!value)
        return;
    buf_printf(&v->text, ",\"%s\":", name);
    listing_add_value(&v->text, value);
}

/* box log, and box log verify */
#include "cli/commands.h"

#include "cli/flags.h"
#include "cli/log/view.h"

#include <inttypes.h>

enum { FOLLOW_MS = 100, VERDICT_WIDTH = 6, SUBJECT_MAX = 1024 };

/* While a box's directory is being deleted, its journal looks damaged. */
enum { FOLLOW_PATIENCE = 5 };

struct options {
    const char *config;
    bool follow, denied, json;
};

/* What a line says of an entry. */
struct heading {
    const char *verdict; /* Null for an entry that gets no line. */
    enum colour colour;
    bool is_refusal;
    struct slice rule;
};

static struct heading heading_of(const struct moment *m, bool json) {
    const struct entry *entry = &m->entry;
    struct slice rule = moment_rule(m, "rules");
    if (entry->kind == ENTRY_REQUEST)
        return moment_is(m, "verdict", "permit")
                   ? (struct heading){ "permit", COLOUR_GREEN, false, rule }
                   : (struct heading){ "deny", COLOUR_RED, true, rule };
    if (entry->kind == ENTRY_HELD)
        return (struct heading){ "held", COLOUR_YELLOW, false, rule };
    if (moment_is(m, "action", "obligation:missed"))
        return (struct heading){ "missed", COLOUR_RED, true, event_string(&entry->event, "id") };
    bool marks_run = entry->kind == ENTRY_START || entry->kind == ENTRY_STOP;
    bool shown = entry->kind == ENTRY_RELOAD || (marks_run && !json);
    return (struct heading){ .verdict = shown ? "" : NULL };
}

/* The denial text from the end of its subject on, since the line has named that already. */
static struct slice reason_of(struct past *p, const struct moment *m) {
    SCOPED(buf_free) struct buf quoted = { 0 };
    buf_add_char(&quoted, '\'');
    text_add_inert(&quoted, event_subject(&p->arena, &m->entry.event), SUBJECT_MAX);
    buf_add_str(&quoted, "' ");
    struct slice reason = moment_string(m, "reason"), before;
    const char *found = reason.len ? memmem(reason.ptr, reason.len, quoted.ptr, quoted.len) : NULL;
    return found && slice_take(&reason, (size_t)(found - reason.ptr) + quoted.len, &before)
               ? reason
               : moment_string(m, "reason");
}

static void add_line(struct view *v, struct past *p, const struct moment *m, struct heading h) {
    SCOPED(buf_free) struct buf remark = { 0 };
    struct slice answer = moment_string(m, "answer");
    view_begin_line(v, p, m, h.colour, h.verdict, VERDICT_WIDTH);
    if (moment_is(m, "cause", "no_match"))
        buf_add_str(&remark, "[default-deny]");
    else if (moment_string(m, "reason").len)
        buf_add(&remark, reason_of(p, m));
    else if (moment_rule(m, "rules").len)
        buf_printf(&remark, "[%.*s]", SLICE_ARG(h.rule));
    if (moment_string(m, "fault").len)
        buf_printf(&remark, " [%.*s]: %.*s", SLICE_ARG(h.rule),
                   SLICE_ARG(moment_string(m, "fault")));
    if (answer.len)
        buf_printf(&remark, " (asked by %.*s: %.*s)", SLICE_ARG(moment_rule(m, "asked")),
                   SLICE_ARG(answer));
    if (m->entry.kind == ENTRY_HELD)
        buf_printf(&remark, " (id %.*s)", SLICE_ARG(moment_string(m, "id")));
    view_add_remark(v, buf_slice(&remark));
}

static void add_object(struct view *v, struct past *p, const struct moment *m, struct heading h) {
    static const char *const members[] = { "cause", "rules",  "reason", "fault", "caller",
                                           "id",    "answer", "asked",  "input", "arguments" };
    view_begin_object(v, p, m, slice_of(h.verdict), h.rule);
    for (size_t i = 0; i < COUNT(members); i++)
        view_add_member(v, m, members[i]);
}

static void show(struct view *v, struct past *p, const struct moment *m, const struct options *o) {
    if (m->expired && m->expired < m->number - 1) {
        view_flush(v);
        say("warning: %" PRIu64 " records expired before they were shown", m->expired);
    }
    struct heading h = heading_of(m, o->json);
    if (!h.verdict || (o->denied && !h.is_refusal))
        return;
    (o->json ? add_object : add_line)(v, p, m, h);
    view_end_line(v);
}

static int list(struct view *v, struct past *p, const struct options *o) {
    struct moment m;
    struct err e;
    enum journal_step step = past_next(p, &m, &e);
    if (step == JOURNAL_END && !past_exists(p))
        say("this box has not run yet%s", o->follow ? "; waiting for it" : "");
    for (int failures = 0; !v->over; step = past_next(p, &m, &e)) {
        failures = step == JOURNAL_DAMAGED ? failures + 1 : 0;
        if (step == JOURNAL_RECORD)
            show(v, p, &m, o);
        else if (o->follow && step != JOURNAL_FAILED && failures < FOLLOW_PATIENCE)
            view_wait(v, FOLLOW_MS);
        else
            break;
    }
    return view_finish(v, step, &e);
}

static int verify(struct view *v, struct past *p) {
    struct moment m;
    struct err e;
    enum journal_step step;
    uint64_t count = 0;
    while ((step = past_next(p, &m, &e)) == JOURNAL_RECORD)
        count++;
    bool sound = step == JOURNAL_END;
    uint64_t torn = sound && past_exists(p) ? journal_reader_torn(p->reader) : 0;
    SCOPED(buf_free) struct buf chain = { 0 };
    if (sound && count)
        buf_add_hex(&chain, journal_reader_position(p->reader).chain, DIGEST_BYTES);
    if (v->json) {
        buf_printf(&v->text,
                   "{\"ok\":%s,\"records\":%" PRIu64 ",\"last\":%" PRIu64
                   ",\"unfinished_bytes\":%" PRIu64,
                   sound ? "true" : "false", count, p->last, torn);
        view_add_string(v, sound ? "chain" : "error", sound ? buf_slice(&chain) : slice_of(e.msg));
        view_end_line(v);
    } else if (sound && count) {
        buf_printf(&v->text, "OK: %" PRIu64 " records; the chain at record %" PRIu64 " is %s\n",
                   count, p->last, buf_str(&chain));
    } else if (sound) {
        buf_add_str(&v->text, "OK: this box has no history yet\n");
    }
    if (torn && !v->json)
        buf_printf(&v->text,
                   "%" PRIu64 " bytes follow, of a record that is being written or was cut off\n",
                   torn);
    int status = view_finish(v, step, &e);
    return sound ? status : EXIT_BOX_FAILED;
}

int command_log(int argc, char **argv) {
    struct options o = { 0 };
    const char *command = NULL;
    const struct flag flags[] = {
        { "--config", .value = &o.config },
        { "--follow", .given = &o.follow },
        { "--denied", .given = &o.denied },
        { "--json", .given = &o.json },
        { .value = &command },
    };
    int status;
    if (!flags_parse(flags, COUNT(flags), argc, argv, &status))
        return status;
    if (command && strcmp(command, "verify") != 0) {
        struct suggestion near = { .typed = slice_of(command) };
        suggestion_offer(&near, SLICE("verify"));
        return unknown_word("command", &near);
    }
    if (command && (o.follow || o.denied))
        return usage_error("`box log verify` takes only --config and --json");

    struct diags d = { 0 };
    struct config *c = config_locate(o.config ? o.config : CONFIG_DEFAULT, &d);
    diags_print(&d);
    if (!c)
        return EXIT_BOX_FAILED;
    SCOPED(past_close) struct past past = past_of(c);
    SCOPED(view_close) struct view view = view_open(o.json);
    config_free(c);
    return command ? verify(&view, &past) : list(&view, &past, &o);
}

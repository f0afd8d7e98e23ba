#include "cli/control/orders.h"

#include "base/io.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/control/listing.h"

#include <fcntl.h>

enum { NAME_SHOWN = 256, PATH_SHOWN = 4096 };

struct job {
    const struct governed *box;
    struct order order;
    struct reply *reply;
};

static void list_one(const struct approval *a, void *context) {
    const struct job *j = context;
    struct buf *out = &j->reply->output;
    buf_add_str(out, out->len && !j->order.json ? "\n" : "");
    (j->order.json ? listing_add_json : listing_add_text)(out, a);
}

static int list(struct job *j) {
    approvals_list(j->box->policy, list_one, j);
    if (!j->reply->output.len && !j->order.json)
        buf_add_str(&j->reply->messages, "box: no operation is held\n");
    return 0;
}

static void confirm(const struct approval *a, void *context) {
    const struct job *j = context;
    struct buf *messages = &j->reply->messages;
    if (j->order.json) {
        listing_add_json(&j->reply->output, a);
        return;
    }
    buf_printf(messages, "box: %s ", j->order.verb == VERB_APPROVE ? "approved" : "denied");
    listing_add_headline(messages, a);
}

static int answer(struct job *j) {
    bool found =
        approvals_answer(j->box->policy, j->order.id, j->order.verb == VERB_APPROVE, confirm, j);
    channel_server_tick(j->box->channel);
    if (found)
        return 0;
    buf_add_str(&j->reply->messages, "box: error: no operation is held under the id `");
    text_add_inert(&j->reply->messages, slice_of(j->order.id), NAME_SHOWN);
    buf_add_str(&j->reply->messages, "`; it may have been answered or withdrawn, or have run out "
                                     "of time (see `box approvals`)\n");
    return EXIT_BOX_FAILED;
}

static const char *const change_names[CHANGES] = {
    [RULE_ADDED] = "added",
    [RULE_CHANGED] = "changed",
    [RULE_REMOVED] = "removed",
};

static void add_changes_json(struct buf *out, const struct rule_changes *changes) {
    for (size_t kind = 0; kind < CHANGES; kind++) {
        buf_printf(out, "%c\"%s\":", kind ? ',' : '{', change_names[kind]);
        listing_add_names(out, changes->by[kind].names, changes->by[kind].count);
    }
    buf_add_str(out, "}\n");
}

static void add_changes_text(struct buf *out, const struct rule_changes *changes) {
    size_t before = out->len;
    for (size_t kind = 0; kind < CHANGES; kind++)
        for (size_t i = 0; i < changes->by[kind].count; i++) {
            if (i == 0)
                buf_printf(out, "; %s ", change_names[kind]);
            buf_add_str(out, i ? ", " : "");
            text_add_inert(out, changes->by[kind].names[i], NAME_SHOWN);
        }
    buf_add_str(out, out->len > before ? "\n" : "; no rule's text has changed\n");
}

static bool has_changed(const struct authority *file) {
    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(drop_fd) int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 || !read_all(fd, file->source.text.len, &text) ||
           !slice_eq(buf_slice(&text), file->source.text);
}

static int reload(struct job *j) {
    const struct config *c = j->box->config;
    struct buf *messages = &j->reply->messages;
    SCOPED(arena_free) struct arena a = { 0 };
    SCOPED(diags_free) struct diags d = { 0 };
    struct rule_changes changes = { .arena = &a };
    enum reload_result result = channel_server_reload(j->box->channel, &changes, &d);
    if (has_changed(&c->file))
        diag_warn(&d, (struct span){ 0 }, "%s has changed too, and that takes a new run",
                  c->file.path);
    diags_render(&d, "box: ", messages);
    if (result != RELOAD_DONE) {
        buf_add_str(messages, "box: the running box keeps the policy that it had\n");
        return result == RELOAD_REJECTED ? EXIT_USAGE : EXIT_BOX_FAILED;
    }
    if (j->order.json) {
        add_changes_json(&j->reply->output, &changes);
        return 0;
    }
    buf_add_str(messages, "box: reloaded ");
    text_add_inert(messages, slice_of(c->policy->path), PATH_SHOWN);
    add_changes_text(messages, &changes);
    return 0;
}

int orders_obey(const struct governed *box, struct slice order, struct reply *out) {
    static int (*const handlers[VERBS])(struct job *) = {
        [VERB_APPROVALS] = list,
        [VERB_APPROVE] = answer,
        [VERB_DENY] = answer,
        [VERB_RELOAD] = reload,
    };
    struct job j = { box, .reply = out };
    if (order_get(order, &j.order))
        return handlers[j.order.verb](&j);
    buf_add_str(&out->messages, "box: error: the running box is Boxwood " BOX_VERSION
                                ", which does not know this command\n");
    return EXIT_BOX_FAILED;
}

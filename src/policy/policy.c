/* A run from its start to its end. Decisions are in decide.c and docket/. */
#include "policy/state.h"

#include "base/io.h"
#include "journal/durable.h"
#include "policy/history/upkeep.h"
#include "policy/schema.h"

#include <inttypes.h>

bool policy_stop(struct policy *p, const struct err *e) {
    if (!p->failed)
        p->failure = *e;
    p->failed = true;
    ++p->epoch.shared->count;
    return false;
}

bool policy_fail(struct policy *p, const char *file, struct err *e) {
    err_prefix(e, "cannot record in %s/" BOX_PRIVATE_DIR "/%s", p->config->box_dir, file);
    return policy_stop(p, e);
}

bool policy_write(struct policy *p) {
    struct err e;
    return journal_flush(p->history.journal, &e) || policy_fail(p, BOX_JOURNAL_DIR, &e);
}

void policy_sync(struct policy *p, uint64_t sequence) {
    struct journal *journal = p->history.journal; /* A reload keeps it, but moves the history. */
    struct err e;
    pthread_mutex_unlock(&p->lock);
    bool synced = journal_sync(journal, sequence, &e);
    pthread_mutex_lock(&p->lock);
    if (!synced)
        policy_fail(p, BOX_JOURNAL_DIR, &e);
}

void policy_flush_log(struct policy *p) {
    struct err e;
    if (!scribe_flush(p->scribe, &e))
        policy_stop(p, &e);
}

static bool reads(const struct policy *p, enum action action, const char *field) {
    return dw_policy_reads(p->rules.policy, BOX_ACTION(event_action_id(action)), field);
}

static bool reads_address(const struct policy *p) {
    return reads(p, ACTION_NET_CONNECT, "input.ip") || reads(p, ACTION_NET_CONNECT, "input.ip4") ||
           reads(p, ACTION_NET_CONNECT, "input.ip6");
}

static bool some_rule_asks(const struct rules *rules, struct dw_uid action) {
    for (size_t i = 0; i < rules->count; i++)
        if (rules->labels[i].ask_seconds && dw_rule_reaches(rules->policy, i, action))
            return true;
    return false;
}

void policy_study_rules(struct policy *p) {
    p->permits_can_lapse = false;
    for (size_t i = 0; i < ACTIONS; i++) {
        struct dw_uid action = BOX_ACTION(event_action_id((enum action)i));
        p->looks_back[i] = rules_look_back(&p->rules, action);
        p->asks[i] = some_rule_asks(&p->rules, action);
        p->permits_can_lapse |= p->looks_back[i] && action_leaves_machine((enum action)i);
    }
    for (size_t i = 0; i < dw_policy_action_count(p->rules.policy); i++) {
        struct dw_uid action = dw_policy_action(p->rules.policy, i);
        if (schema_is_of_box(action))
            continue;
        p->looks_back[ACTION_MCP_CALL] |= rules_look_back(&p->rules, action);
        p->asks[ACTION_MCP_CALL] |= some_rule_asks(&p->rules, action);
    }
    p->needs = (reads(p, ACTION_HTTP_REQUEST, "input.body_bytes") ? NEEDS_BODY_BYTES : 0) |
               (reads_address(p) ? NEEDS_ADDRESS : 0) |
               (p->asks[ACTION_NET_CONNECT] ? NEEDS_WITHDRAWAL : 0);
    if (p->epoch.shared)
        p->epoch.shared->needs = p->needs;
}

struct policy *policy_load(const struct config *c, struct diags *d) {
    struct policy *p = xcalloc(1, sizeof *p);
    p->config = c;
    p->dir = BOX_DIR_CLOSED;
    p->epoch = EPOCH_CLOSED;
    p->history = HISTORY_CLOSED;
    TAILQ_INIT(&p->holds);
    pthread_mutex_init(&p->upkeep_lock, NULL);
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->turns.settled, NULL);
    if (rules_load(&p->rules, c->policy ? &c->policy->source : NULL, c->operator_home, &c->gateway,
                   d)) {
        policy_study_rules(p);
        p->rosters = rosters_new(&c->gateway);
        return p;
    }
    policy_close(p);
    return NULL;
}

bool policy_record_run(struct policy *p, enum entry_kind kind) {
    struct err e;
    return history_record_run(&p->history, kind, buf_str(&p->run_id), &e) ||
           policy_fail(p, BOX_JOURNAL_DIR, &e);
}

static bool is_healthy(struct policy *p, struct err *e) {
    LOCKED(&p->lock);
    if (p->failed)
        *e = p->failure;
    return !p->failed;
}

/* Does nothing once the run has failed. */
static bool keep_up(struct policy *p, enum upkeep_moment moment, struct err *e) {
    LOCKED(&p->upkeep_lock);
    if (is_healthy(p, e) && !upkeep_run(&p->history, &p->lock, moment, e)) {
        pthread_mutex_lock(&p->lock);
        policy_stop(p, e);
        pthread_mutex_unlock(&p->lock);
    }
    return is_healthy(p, e);
}

bool policy_log_control(struct policy *p, struct control c) {
    struct err e;
    return (scribe_control(p->scribe, &c, &e) && scribe_flush(p->scribe, &e)) || policy_stop(p, &e);
}

static bool log_control(struct policy *p, const char *operation, const char *subject) {
    return policy_log_control(p, (struct control){ operation, .subject = subject });
}

static bool run_begin(struct policy *p) {
    const struct config *c = p->config;
    unsigned char id[16];
    struct err e;
    random_bytes(id, sizeof id);
    buf_add_hex(&p->run_id, id, sizeof id);

    p->scribe = scribe_open(c, p->dir.private_fd, p->dir.id, buf_str(&p->run_id), &e);
    if (!p->scribe)
        return policy_stop(p, &e);
    misses_inherit(p);
    return policy_record_run(p, ENTRY_START) && log_control(p, "box_started", c->name) &&
           (!c->policy || log_control(p, "policy_installed", c->policy->path)) &&
           keep_up(p, UPKEEP_START, &e);
}

bool policy_open(struct policy *p, struct diags *d) {
    return policy_open_within(p, HISTORY_LIMITS, d);
}

bool policy_open_within(struct policy *p, struct history_limits limits, struct diags *d) {
    const struct config *c = p->config;
    struct err e;
    if (!epoch_open(&p->epoch, &e) || !box_dir_open(&p->dir, c, &e))
        return diag_error(d, c->box_dir_at, "%s", e.msg);
    p->epoch.shared->needs = p->needs;
    p->journal_path = xformat("%s/" BOX_PRIVATE_DIR "/" BOX_JOURNAL_DIR, c->box_dir);
    p->full_reason = xformat("needs a record, and the box's history is full (%" PRIu64
                             " MiB); wait until its oldest events expire, after 24 hours, or move "
                             "the box directory aside to start a new box with no history",
                             limits.total_bytes >> 20);
    const struct history_setup setup = {
        .policy = p->rules.policy,
        .action_schema = p->rules.action_schema->text,
        .gateway = &c->gateway,
        .home = c->operator_home,
        .policy_text = c->policy ? c->policy->source.text : SLICE(""),
        .dir_fd = p->dir.journal_fd,
        .path = p->journal_path,
        .limits = limits,
    };
    if (!history_open(&p->history, &setup, c->box_dir_at, d))
        return false;
    if (!run_begin(p))
        return diag_error(d, c->box_dir_at, "%s", p->failure.msg);
    if (history_is_full(&p->history))
        diag_warn(d, (struct span){ 0 }, "every request will be refused: it %s", p->full_reason);
    return true;
}

const char *policy_box_id(const struct policy *p) {
    return p->dir.id;
}

void policy_witness_decisions(struct policy *p, policy_witness *seen, void *context) {
    LOCKED(&p->lock);
    p->witness = seen;
    p->witness_context = context;
}

struct targets *policy_targets(const struct policy *p) {
    return scribe_targets(p->scribe);
}

int policy_epoch_fd(const struct policy *p) {
    return p->epoch.fd;
}

bool policy_box_is_new(const struct policy *p) {
    return p->dir.is_new;
}

unsigned policy_needs(const struct policy *p) {
    return p->needs;
}

bool policy_declares_field(const struct policy *p, const struct request_field *field) {
    const struct field_config *declared =
        schema_find_field(&p->config->gateway, slice_of(field->name));
    return declared && declared->type == field->type;
}

bool policy_has_catalogue(struct policy *p, const struct mcp_config *server) {
    return roster_find(p->rosters, &p->config->gateway, server->name)->accepted;
}

void policy_add_action_schema(struct policy *p, struct buf *out) {
    schema_add_box(out, &p->config->gateway);
    for (size_t i = 0; i < p->config->gateway.server_count; i++)
        roster_add_schema(&p->rosters[i], out);
}

const struct mcp_config *policy_find_server(const struct policy *p, const char *name) {
    const struct roster *found = roster_find(p->rosters, &p->config->gateway, name);
    return found ? found->server : NULL;
}

static void flush_and_sync(struct policy *p) {
    LOCKED(&p->lock);
    misses_catch_up(p);
    if (p->permits_can_lapse) /* An event may have left a rule's window. */
        ++p->epoch.shared->count;
    policy_flush_log(p);
    policy_sync(p, JOURNAL_ALL);
}

bool policy_tick(struct policy *p, struct err *e) {
    flush_and_sync(p);
    return keep_up(p, UPKEEP_TICK, e);
}

/* Nobody is left to ask, so a failure that is new is told here. */
static void run_end(struct policy *p) {
    bool known = p->failed;
    struct err e;
    if (misses_conclude(p))
        policy_record_run(p, ENTRY_STOP);
    log_control(p, "box_stopped", p->config->name);
    flush_and_sync(p);
    if (!keep_up(p, UPKEEP_STOP, &e) && !known)
        say("warning: %s", e.msg);
}

void editions_free(struct edition *latest) {
    for (struct edition *earlier; latest; latest = earlier) {
        earlier = latest->earlier;
        rules_free(&latest->rules);
        arena_free(&latest->arena);
        free(latest);
    }
}

void policy_close(struct policy *p) {
    if (!p)
        return;
    if (p->scribe)
        run_end(p);
    scribe_close(p->scribe);
    history_close(&p->history);
    epoch_close(&p->epoch);
    box_dir_close(&p->dir);
    rosters_free(p->rosters, &p->config->gateway);
    rules_free(&p->rules);
    editions_free(p->editions);
    misses_free(&p->misses);
    arena_free(&p->scratch);
    buf_free(&p->run_id);
    free(p->journal_path);
    free(p->full_reason);
    pthread_mutex_destroy(&p->upkeep_lock);
    pthread_cond_destroy(&p->turns.settled);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

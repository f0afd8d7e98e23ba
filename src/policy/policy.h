/* policy.h: the one place where a box decides. Every enforcement point builds a request, asks, and
 * reports the outcome. Each step is in the journal before the call returns, except that the permit
 * of a `withheld` request is written with its outcome. Thread-safe; decisions are
 * serialised. What leaves the machine, and each MCP call, is asked through docket/docket.h instead.
 */
#pragma once

#include "base/err.h"
#include "config/config.h"
#include "policy/history/limits.h"
#include "policy/request.h"

struct policy;
struct permit; /* One permitted request whose outcome is still to be reported. */

/* Parses and checks the config's policy, touching no state. Borrows the config. Null after an
 * error. */
MUST_USE struct policy *policy_load(const struct config *c, struct diags *d);

/* Makes or opens the box directory, locks it against a second run, and recovers the history. May
 * add a warning when it succeeds. After a failure only policy_close may be called. */
MUST_USE bool policy_open(struct policy *p, struct diags *d); /* Within HISTORY_LIMITS. */
MUST_USE bool policy_open_within(struct policy *p, struct history_limits limits, struct diags *d);

const char *policy_box_id(const struct policy *p);
bool policy_box_is_new(const struct policy *p);

unsigned policy_needs(const struct policy *p); /* As in request.h. */

/* Whether [gateway.fields] has one of that name and type. */
bool policy_declares_field(const struct policy *p, const struct request_field *field);

const struct mcp_config *policy_find_server(const struct policy *p,
                                            const char *name); /* Or null. */

/* Only the thread that serves the channel may call the next two. */

/* Whether a whole list of the server's tools has been accepted in this run. */
bool policy_has_catalogue(struct policy *p, const struct mcp_config *server);

/* Appends actions.cedarschema: the `Box::` actions, and those of the accepted lists of tools.
 * events.dwschema is box_event_schema, in schema.h. */
void policy_add_action_schema(struct policy *p, struct buf *out);

/* Has `seen` called with each decision before its effect, under the policy's lock. The permit of a
 * `withheld` request is left out. Null stops that. */
struct decided;
typedef void policy_witness(void *context, const struct decided *decision);
void policy_witness_decisions(struct policy *p, policy_witness *seen, void *context);

/* Has `cry` tell the agent of each held request and missed obligation, starting with those that the
 * last run left open. It is called under the policy's lock, and `stream` is the operator's, or -1.
 */
typedef void policy_crier(void *context, struct slice text, int stream);
void policy_cry_misses(struct policy *p, policy_crier *cry, void *context);

/* Once every permit is reported: what is still open is missed, and the crier is dropped. */
void policy_end_obligations(struct policy *p);
bool policy_missed_obligation(struct policy *p); /* In this run. */

/* See export/targets.h. The policy owns them. */
struct targets *policy_targets(const struct policy *p);

/* A file for epoch_map. The policy owns it. */
int policy_epoch_fd(const struct policy *p);

/* Null denies, and appends the denial text to `why`; or else holds, as holds/petition.h says. */
MUST_USE struct permit *policy_ask(struct policy *p, const struct request *r, struct buf *why);

/* Whether policy_ask would permit it as things stand. Records nothing, and binds nothing. */
bool policy_foresees(struct policy *p, const struct request *r);

/* Whether a rule gave the permit, rather than `granted` alone. */
bool permit_is_by_rule(const struct permit *permit);

/* Frees the permit. False means that the outcome could not be recorded: withhold what can still be
 * withheld. Every later request is then denied. */
bool policy_report(struct policy *p, struct permit *permit, struct outcome outcome);

/* Logs the `withheld` requests whose outcomes are reported. For when their asker has its answer. */
void policy_log_withheld(struct policy *p);

/* Records a request that a fixed check refused, under the rule "enforcement:GATE", and appends the
 * text to `why`. `reason` completes "It ...", as in "is a credential store". */
void policy_refuse(struct policy *p, const struct request *r, const char *gate, const char *reason,
                   struct buf *why);

/* Call at least once a second: syncs the journal, drops what has expired, and now and then takes a
 * snapshot. False, with the cause, once the history can no longer be kept or trusted. */
MUST_USE bool policy_tick(struct policy *p, struct err *e);

/* Records the end of the run if it was opened, syncs, unlocks and frees. Report every permit
 * first. */
void policy_close(struct policy *p);

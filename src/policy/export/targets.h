/* targets.h: the files and collectors that a run's records go to. */
#pragma once

#include "config/config.h"
#include "journal/delivery.h"
#include "journal/records.h"

#define RECORDS_FILE "records.jsonl" /* The default target, in BOX_TELEMETRY_DIR. */

enum { TARGETS_PARTING_MS = 2000 };

struct targets;

/* Borrows the config. `private_fd` is the box's private folder. Null after an error. Errors here
 * say where the record was to go. */
MUST_USE struct targets *targets_open(const struct config *c, int private_fd, const char *box_id,
                                      const char *run_id, struct err *e);

/* Does not flush. Gives the collectors TARGETS_PARTING_MS to take what is left. Takes null. */
void targets_close(struct targets *all);

/* Takes the carrier for the OTLP target of that number in the config. */
void targets_connect(struct targets *all, size_t index, struct carrier carrier);

/* The box's own records, from one thread at a time. They wait in a buffer until it fills or is
 * flushed. Once a write has failed, both always fail with its cause. */
MUST_USE bool targets_add(struct targets *all, enum topic topic, const struct records *r,
                          struct err *e);
MUST_USE bool targets_flush(struct targets *all, struct err *e);

/* One resource of a sandbox's own telemetry, from any thread. It is dropped where there is no room
 * for it. False if it fails the check of relayed.h. */
MUST_USE bool targets_relay(struct targets *all, enum otlp_signal signal, struct slice resource);

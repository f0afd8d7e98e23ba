/* monitor.h: the monitor ends the box over a call that it cannot read, so no input may lead a
 * confined process to make one. */
#pragma once

#include "fuzz.h"
#include "policy/channel.h"

/* The call is read back whole, and as it was written. */
static inline void require_monitor_accepts(const struct channel_call *call) {
    SCOPED(buf_free) struct buf sent = { 0 };
    SCOPED(buf_free) struct buf again = { 0 };
    SCOPED(arena_free) struct arena a = { 0 };
    struct channel_received got;
    channel_put_call(&sent, 1, call);
    struct wire in = { .rest = buf_slice(&sent) };
    REQUIRE(channel_get_call(&in, &a, &got) && wire_done(&in));
    channel_put_call(&again, got.id, &got.call);
    REQUIRE(slice_eq(buf_slice(&sent), buf_slice(&again)));
}

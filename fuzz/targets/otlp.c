/* The input is an OTLP export request, after a byte that chooses its signal and its encoding. */
#include "fuzz.h"
#include "gateway/otlp/clean.h"
#include "policy/export/relayed.h"

/* The monitor lets it through, and cleaning it again changes nothing. */
static void check_resource(enum otlp_signal signal, struct slice resource) {
    SCOPED(buf_free) struct buf line = { 0 };
    SCOPED(buf_free) struct buf again = { 0 };
    struct err e;
    REQUIRE(relayed_add_line(&line, signal, resource, SLICE("{}")));
    buf_free(&line);
    otlp_open_line(&line, signal);
    buf_add(&line, resource);
    otlp_close_line(&line);
    REQUIRE(otlp_clean(signal, OTLP_JSON, buf_slice(&line), &again, &e));
    buf_truncate(&again, again.len - 1);
    /* Jansson reads -0 as an integer. */
    REQUIRE(slice_eq(resource, buf_slice(&again)) || memmem(resource.ptr, resource.len, "-0", 2));
}

void fuzz_one(struct slice input) {
    unsigned choice = fuzz_byte(&input);
    enum otlp_signal signal = (enum otlp_signal)(choice % OTLP_SIGNALS);
    SCOPED(buf_free) struct buf cleaned = { 0 };
    struct err e;
    if (!otlp_clean(signal, choice >= '0' ? OTLP_JSON : OTLP_PROTOBUF, input, &cleaned, &e))
        REQUIRE(cleaned.len == 0);
    for (struct slice rest = buf_slice(&cleaned), resource; slice_cut(&rest, '\n', &resource);)
        check_resource(signal, resource);
}

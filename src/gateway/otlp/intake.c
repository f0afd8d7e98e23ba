#include "gateway/otlp/intake.h"

#include "base/io.h"
#include "gateway/otlp/conduit.h"

#include <pthread.h>

struct intake {
    int fd;
    struct targets *targets;
    pthread_t thread;
};

static bool pass_on(const struct intake *in, struct slice line) {
    struct slice digit;
    uint64_t signal;
    return slice_take(&line, 1, &digit) && slice_to_u64(digit, OTLP_SIGNALS - 1, &signal) &&
           targets_relay(in->targets, (enum otlp_signal)signal, line);
}

/* False if the gateway has broken the protocol. */
static bool take_piece(const struct intake *in, struct buf *line, struct slice piece) {
    for (struct slice end; slice_cut(&piece, '\n', &end); buf_free(line)) {
        buf_add(line, end);
        if (!pass_on(in, buf_slice(line)))
            return false;
    }
    buf_add(line, piece);
    return line->len <= OTLP_LINE_MAX;
}

static void *take_all(void *intake) {
    const struct intake *in = intake;
    SCOPED(buf_free) struct buf line = { 0 };
    char piece[CONDUIT_PIECE];
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){ 0 });
    for (ssize_t len; (len = message_receive(in->fd, piece, sizeof piece, NULL)) > 0;)
        if (!take_piece(in, &line, (struct slice){ piece, (size_t)len })) {
            say("warning: the gateway passed on telemetry that fails its check, so no more of the "
                "agent's is relayed");
            break;
        }
    shutdown(in->fd, SHUT_RDWR);
    return NULL;
}

struct intake *intake_start(int fd, struct targets *targets, struct err *e) {
    struct intake *in = xcalloc(1, sizeof *in);
    *in = (struct intake){ fd, .targets = targets };
    if ((errno = pthread_create(&in->thread, NULL, take_all, in)) == 0)
        return in;
    err_format(e, "start a thread: %m");
    close(fd);
    free(in);
    return NULL;
}

void intake_stop(struct intake *in) {
    if (!in)
        return;
    shutdown(in->fd, SHUT_RD); /* What is queued can still be read. */
    pthread_join(in->thread, NULL);
    close(in->fd);
    free(in);
}

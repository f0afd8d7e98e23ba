#include "gateway/gateway.h"

#include "base/io.h"
#include "base/text.h"
#include "gateway/settings.h"

#include <signal.h>

#define GATEWAY_NONE ((struct gateway){ .channel = -1, .control = -1, .conduit = -1 })

bool gateway_spawn(struct gateway *g, struct err *e) {
    *g = GATEWAY_NONE;
    int far[] = { -1, -1, -1 };
    bool ok = (child_pair(&g->control, &far[0]) && child_pair(&g->channel, &far[1]) &&
               child_pair(&g->conduit, &far[2])) ||
              err_set(e, "make the gateway's sockets: %m");
    ok = ok && child_start(&g->process, (const char *[]){ GATEWAY_PROCESS_NAME, NULL },
                           (const char *[]){ NULL }, far, COUNT(far), e);
    for (size_t i = 0; i < COUNT(far); i++)
        drop_fd(&far[i]);
    return ok;
}

bool gateway_start(struct gateway *g, const struct config *c, struct targets *targets,
                   struct err *e) {
    SCOPED(drop_fd) int keys = -1;
    bool ok = vault_open(&g->vault, c, &keys, e) &&
              (g->intake = intake_start(take_fd(&g->conduit), targets, e)) &&
              settings_send(g->control, &c->gateway, &g->vault, keys, e);
    config_erase_secrets(c);
    return ok;
}

bool gateway_await(struct gateway *g, struct buf *ca_pem, struct err *e) {
    char reply[CONTROL_REPLY_MAX];
    ssize_t len = message_receive(g->control, reply, sizeof reply, NULL);
    if (len <= 0)
        return err_set(e, "the gateway ended as it started");
    struct slice text = { reply + 1, (size_t)len - 1 };
    if (reply[0] != CONTROL_READY) {
        SCOPED(buf_free) struct buf cause = { 0 };
        text_add_inert(&cause, text, sizeof reply);
        return err_set(e, "start the gateway: %s", buf_str(&cause));
    }
    buf_add(ca_pem, text);
    return true;
}

bool gateway_await_placeholders(struct gateway *g, struct err *e) {
    if (!vault_await(&g->vault, e))
        return false;
    g->placeholders = g->vault.variables;
    g->placeholder_count = g->vault.variable_count;
    return true;
}

void gateway_drain(struct gateway *g) {
    shutdown(g->control, SHUT_WR);
}

void gateway_stop(struct gateway *g) {
    child_stop(&g->process, SIGKILL);
    intake_stop(g->intake);
    if (g->control != g->channel) { /* They are equal only in a handle that holds nothing. */
        drop_fd(&g->channel);
        drop_fd(&g->control);
        drop_fd(&g->conduit);
    }
    vault_close(&g->vault);
    *g = GATEWAY_NONE;
}

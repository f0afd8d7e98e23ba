#include "gateway/credentials/aws/keyring.h"

#include "base/io.h"
#include "gateway/credentials/aws/helper.h"
#include "gateway/http/escape.h"

#include <time.h>

enum {
    GENERATIONS = 4, /* A reply may come after the keys that signed its request were replaced. */
    FILE_MS = 1000,  /* How long keys from a file are used before it is read again. */
    REFRESH_MS = 300000, /* Before expiry, or half of their life if that is less. */
    MARGIN_MS = 30000,   /* Likewise, or a quarter: from then on, a request waits for new keys. */
    RETRY_MS = 2000,     /* After a failure. */
    PATIENCE_MS = (AWS_FETCH_SECONDS + 5) * 1000,
};

struct generation {
    struct arena arena;
    struct aws_keys keys;
    struct secrets forms; /* Of the token. */
};

/* Times are by the wall clock, which unlike the loop's goes on while the machine sleeps. */
struct keyring_entry {
    struct keyring *ring;
    struct keyring_entry *next;
    const char *profile;
    struct generation generations[GENERATIONS]; /* The newest first. */
    int64_t answered_at, ask_at, usable_until;
    bool asking, failed;
    struct err failure;
    uv_timer_t timer;
    struct waker *waiting;
    size_t waiting_count, waiting_cap;
};

struct keyring {
    struct arena *arena;
    struct keyring_entry *entries;
    int helper; /* -1 once it has gone. */
    uv_poll_t poll;
};

static int64_t wall_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

struct keyring *keyring_new(struct arena *a) {
    struct keyring *k = arena_alloc(a, 1, sizeof *k);
    *k = (struct keyring){ .arena = a, .helper = -1 };
    return k;
}

static struct keyring_entry *find(const struct keyring *k, const char *profile) {
    struct keyring_entry *entry = k->entries;
    while (entry && strcmp(entry->profile, profile) != 0)
        entry = entry->next;
    return entry;
}

struct keyring_entry *keyring_entry(struct keyring *k, const char *profile) {
    struct keyring_entry *entry = find(k, profile);
    if (!entry) {
        entry = arena_alloc(k->arena, 1, sizeof *entry);
        *entry = (struct keyring_entry){ .ring = k, .next = k->entries, .profile = profile };
        k->entries = entry;
    }
    return entry;
}

/* ---- The keys ---- */

static void add_form(struct arena *a, struct secrets *forms, struct slice text) {
    if (text.len)
        *ARENA_PUSH(a, forms->items, forms->count) = arena_copy(a, text);
}

/* S3 quotes the canonical request twice: as text, and as hexadecimal bytes. */
static void list_forms(struct generation *g) {
    SCOPED(buf_wipe) struct buf escaped = { 0 };
    SCOPED(buf_wipe) struct buf json = { 0 };
    SCOPED(buf_wipe) struct buf bytes = { 0 };
    escape_add(&escaped, slice_of(g->keys.token), "");
    for (const char *c = g->keys.token; *c; c++) {
        buf_printf(&json, "%s%c", *c == '/' ? "\\" : "", *c);
        buf_printf(&bytes, "%s%02x", bytes.len ? " " : "", (unsigned char)*c);
    }
    const char *const forms[] = { g->keys.token, buf_str(&escaped), buf_str(&json),
                                  buf_str(&bytes) };
    for (size_t i = 0; i < COUNT(forms); i++)
        add_form(&g->arena, &g->forms, slice_of(forms[i]));
}

static void store(struct keyring_entry *entry, const struct aws_keys *keys) {
    struct generation *g = entry->generations;
    if (g->keys.id && strcmp(g->keys.id, keys->id) == 0 &&
        strcmp(g->keys.secret, keys->secret) == 0 && strcmp(g->keys.token, keys->token) == 0)
        return;
    arena_free(&g[GENERATIONS - 1].arena);
    memmove(g + 1, g, (GENERATIONS - 1) * sizeof *g);
    *g = (struct generation){ 0 };
    g->keys = (struct aws_keys){ arena_str(&g->arena, slice_of(keys->id)),
                                 arena_str(&g->arena, slice_of(keys->secret)),
                                 arena_str(&g->arena, slice_of(keys->token)) };
    list_forms(g);
}

const struct aws_keys *keyring_keys(const struct keyring_entry *entry) {
    return &entry->generations[0].keys;
}

void keyring_add_forms(const struct keyring_entry *entry, bool ids, struct arena *a,
                       struct secrets *out) {
    for (size_t age = 0; age < GENERATIONS && entry->generations[age].keys.id; age++) {
        const struct generation *g = &entry->generations[age];
        if (ids)
            add_form(a, out, slice_of(g->keys.id));
        for (size_t i = 0; i < g->forms.count; i++)
            add_form(a, out, g->forms.items[i]);
    }
}

/* ---- Asking ---- */

/* One at a time, since a waker may cancel another, or wait again. */
static void settle(struct keyring_entry *entry) {
    entry->asking = false;
    uv_timer_stop(&entry->timer);
    while (entry->waiting_count && !entry->asking) {
        struct waker waker = entry->waiting[0];
        keyring_cancel(entry, waker);
        waker.wake(waker.context);
    }
}

static void note_failure(struct keyring_entry *entry, const char *why) {
    err_format(&entry->failure, "the AWS profile `%s` gave no keys: %s", entry->profile, why);
    if (!entry->failed)
        say("warning: %s", entry->failure.msg);
    entry->failed = true;
    entry->answered_at = wall_ms();
    entry->ask_at = entry->answered_at + RETRY_MS;
}

static void note_answer(struct keyring_entry *entry, const struct aws_answer *answer) {
    int64_t now = wall_ms(), end = answer->expires * 1000, life = end - now;
    if (*answer->failure || (answer->expires && life <= 0)) {
        note_failure(entry, *answer->failure ? answer->failure : "those that came have expired");
        return;
    }
    store(entry, &answer->keys);
    entry->failed = false;
    entry->answered_at = now;
    entry->ask_at = entry->usable_until = answer->from_file ? now + FILE_MS : INT64_MAX;
    if (answer->expires) {
        entry->ask_at = end - least(REFRESH_MS, life / 2);
        entry->usable_until = end - least(MARGIN_MS, life / 4);
    }
}

static void on_overdue(uv_timer_t *timer) {
    note_failure(timer->data, "its helper does not answer; restart the box");
    settle(timer->data);
}

static const char helper_gone[] = "its helper has ended; restart the box";

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct keyring *k = poll->data;
    char message[AWS_ANSWER_MAX];
    ssize_t len = message_receive(k->helper, message, sizeof message, NULL);
    if (len < 0 && errno == EAGAIN)
        return;
    struct aws_answer answer;
    bool valid = len > 0 && aws_answer_get((struct slice){ message, (size_t)len }, &answer);
    struct keyring_entry *entry = valid ? find(k, answer.profile) : NULL;
    if (entry) {
        note_answer(entry, &answer);
        settle(entry);
        return;
    }
    uv_poll_stop(poll);
    k->helper = -1;
    for (entry = k->entries; entry; entry = entry->next)
        if (entry->asking) {
            note_failure(entry, helper_gone);
            settle(entry);
        }
}

void keyring_start(struct keyring *k, uv_loop_t *loop, int helper) {
    int failure = uv_poll_init(loop, &k->poll, helper);
    if (failure)
        die("gateway: watch the AWS helper: %s", uv_strerror(failure));
    k->helper = helper;
    k->poll.data = k;
    uv_poll_start(&k->poll, UV_READABLE, on_readable);
    for (struct keyring_entry *entry = k->entries; entry; entry = entry->next) {
        uv_timer_init(loop, &entry->timer);
        entry->timer.data = entry;
    }
}

static void ask(struct keyring_entry *entry) {
    int helper = entry->ring->helper;
    entry->asking = helper >= 0 && send(helper, entry->profile, strlen(entry->profile),
                                        MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
    if (entry->asking)
        uv_timer_start(&entry->timer, on_overdue, PATIENCE_MS, 0);
    else
        note_failure(entry, helper_gone);
}

enum credential_state keyring_await(struct keyring_entry *entry, struct waker waker,
                                    struct err *e) {
    int64_t now = wall_ms();
    bool clock_went_back = now < entry->answered_at;
    if (!entry->asking && (now >= entry->ask_at || clock_went_back))
        ask(entry);
    if (now < entry->usable_until)
        return CREDENTIAL_READY;
    if (!entry->asking) {
        *e = entry->failure;
        return CREDENTIAL_FAILED;
    }
    keyring_cancel(entry, waker);
    entry->waiting = xgrow(entry->waiting, entry->waiting_count, &entry->waiting_cap, sizeof waker);
    entry->waiting[entry->waiting_count++] = waker;
    return CREDENTIAL_PENDING;
}

void keyring_cancel(struct keyring_entry *entry, struct waker waker) {
    size_t kept = 0;
    for (size_t i = 0; i < entry->waiting_count; i++)
        if (entry->waiting[i].wake != waker.wake || entry->waiting[i].context != waker.context)
            entry->waiting[kept++] = entry->waiting[i];
    entry->waiting_count = kept;
}

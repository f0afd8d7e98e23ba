#include "gateway/net/lookup.h"

enum { THREAD_STACK = 512 << 10 };

struct query {
    uv_async_t finished;
    LIST_ENTRY(query) link;
    LIST_HEAD(, lookup) waiters;
    pthread_t thread;
    bool has_thread;
    struct host name;
    struct addresses found; /* These two are the thread's, until it is joined. */
    const char *problem;
};

static LIST_HEAD(, query) queries;
static size_t threads;

static void *resolve(void *argument) {
    struct query *q = argument;
    struct addrinfo *list = NULL;
    const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    int failure = getaddrinfo(q->name.text, "0", &hints, &list);
    for (struct addrinfo *a = list; a && q->found.count < ADDRESSES_MAX; a = a->ai_next)
        if (a->ai_family == AF_INET || a->ai_family == AF_INET6)
            memcpy(&q->found.items[q->found.count++], a->ai_addr, a->ai_addrlen);
    if (list)
        freeaddrinfo(list);
    if (q->found.count == 0)
        q->problem = failure ? gai_strerror(failure) : "it has no usable address";
    uv_async_send(&q->finished);
    return NULL;
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

static void on_finished(uv_async_t *finished) {
    struct query *q = finished->data;
    if (q->has_thread) {
        pthread_join(q->thread, NULL);
        threads--;
    }
    LIST_REMOVE(q, link);
    for (struct lookup *l; (l = LIST_FIRST(&q->waiters));) {
        lookup_cancel(l);
        l->done(l->context, &q->found, q->problem);
    }
    uv_close((uv_handle_t *)finished, on_closed);
}

static bool start_thread(struct query *q) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    bool started = pthread_create(&q->thread, &attributes, resolve, q) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static struct query *query_for(uv_loop_t *loop, const struct host *name) {
    for (struct query *q = LIST_FIRST(&queries); q; q = LIST_NEXT(q, link))
        if (strcmp(q->name.text, name->text) == 0)
            return q;
    struct query *q = xcalloc(1, sizeof *q);
    int failure = uv_async_init(loop, &q->finished, on_finished);
    if (failure)
        die("gateway: start a lookup: %s", uv_strerror(failure));
    q->finished.data = q;
    q->name = *name;
    LIST_INSERT_HEAD(&queries, q, link);
    q->has_thread = threads < LOOKUPS_MAX && start_thread(q);
    threads += q->has_thread;
    if (!q->has_thread) {
        q->problem = "the limit on names being resolved at once is reached";
        uv_async_send(&q->finished);
    }
    return q;
}

void lookup_start(struct lookup *l, uv_loop_t *loop, const struct host *name) {
    struct query *q = query_for(loop, name);
    LIST_INSERT_HEAD(&q->waiters, l, link);
    l->waiting = true;
}

void lookup_cancel(struct lookup *l) {
    if (l->waiting)
        LIST_REMOVE(l, link);
    l->waiting = false;
}

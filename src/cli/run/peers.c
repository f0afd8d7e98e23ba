#include "cli/run/peers.h"

#include "base/lock.h"

#include <sys/eventfd.h>

struct entry {
    int fd;
    const struct mcp_config *server;
    struct channel_peer *peer;
};

struct entries {
    struct entry *items;
    size_t count, cap;
};

struct broker_peers {
    pthread_mutex_t mutex;
    struct entries arrivals; /* Under the mutex. */
    int bell;
    struct entries served;
    struct pollfd *polls; /* The caller's, the bell, then one for each that is served. */
    size_t poll_cap, bell_at;
};

struct broker_peers *broker_peers_new(struct err *e) {
    int bell = eventfd(0, EFD_CLOEXEC);
    if (bell < 0) {
        err_format(e, "prepare for MCP servers: %m");
        return NULL;
    }
    struct broker_peers *all = xcalloc(1, sizeof *all);
    *all = (struct broker_peers){ PTHREAD_MUTEX_INITIALIZER, .bell = bell };
    return all;
}

static void push(struct entries *list, struct entry entry) {
    list->items = xgrow(list->items, list->count, &list->cap, sizeof entry);
    list->items[list->count++] = entry;
}

static void remove_at(struct entries *list, size_t at) {
    channel_peer_free(list->items[at].peer);
    drop_fd(&list->items[at].fd);
    list->items[at] = list->items[--list->count];
}

static void clear(struct entries *list) {
    while (list->count)
        remove_at(list, 0);
    free(list->items);
}

void broker_peers_free(struct broker_peers *all) {
    if (!all)
        return;
    clear(&all->arrivals);
    clear(&all->served);
    drop_fd(&all->bell);
    free(all->polls);
    free(all);
}

void broker_peers_add(struct broker_peers *all, int fd, const struct mcp_config *server) {
    LOCKED(&all->mutex);
    push(&all->arrivals, (struct entry){ fd, server, NULL });
    eventfd_write(all->bell, 1);
}

struct pollfd *broker_peers_watch(struct broker_peers *all, const struct pollfd *own,
                                  size_t own_count, size_t *count) {
    *count = own_count + 1 + all->served.count;
    if (*count > all->poll_cap)
        all->polls = xreallocarray(all->polls, all->poll_cap = *count, sizeof *all->polls);
    memcpy(all->polls, own, own_count * sizeof *own);
    all->bell_at = own_count;
    struct pollfd *next = all->polls + own_count;
    *next++ = (struct pollfd){ all->bell, POLLIN, 0 };
    for (size_t i = 0; i < all->served.count; i++)
        *next++ = (struct pollfd){ all->served.items[i].fd,
                                   channel_peer_events(all->served.items[i].peer), 0 };
    return all->polls;
}

static void welcome(struct broker_peers *all, struct channel_server *server) {
    LOCKED(&all->mutex);
    eventfd_t rings;
    eventfd_read(all->bell, &rings);
    for (size_t i = 0; i < all->arrivals.count; i++) {
        struct entry entry = all->arrivals.items[i];
        entry.peer = channel_peer_new(server, entry.fd, entry.server);
        push(&all->served, entry);
    }
    all->arrivals.count = 0;
}

/* A broker exits when its channel closes, and its server is then ended. */
bool broker_peers_serve(struct broker_peers *all, struct channel_server *server) {
    const struct pollfd *bell = all->polls + all->bell_at;
    bool heard = false;
    for (size_t i = all->served.count; i-- > 0;) {
        if (!bell[1 + i].revents)
            continue;
        struct err e;
        enum channel_state state = channel_peer_step(all->served.items[i].peer, &e);
        if (state == CHANNEL_BROKEN)
            say("warning: the broker of [mcp.%s] failed: %s", all->served.items[i].server->name,
                e.msg);
        if (state != CHANNEL_OPEN)
            remove_at(&all->served, i);
        heard = true;
    }
    if (bell->revents)
        welcome(all, server);
    return heard;
}

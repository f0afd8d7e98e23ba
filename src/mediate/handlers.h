/* handlers.h: one function per kind of mediated call. Each returns the call's result, unless it has
 * answered already. Permits that it leaves with the call are settled by that result. */
#pragma once

#include "mediate/interruption.h"

typedef long call_handler(struct call *c);

call_handler on_open;
call_handler on_mkdir, on_mknod, on_symlink, on_link, on_unlink;
call_handler on_rename;
call_handler on_truncate, on_chmod, on_chown, on_utime, on_utimes, on_utimens;
call_handler on_setxattr, on_removexattr, on_watch;
call_handler on_connect, on_bind, on_peer_name;
call_handler on_socket, on_listen, on_accept, on_own_name, on_get_option, on_set_option;
call_handler on_send_to, on_receive_from, on_receive_message;
call_handler on_exec, on_exit_group, on_relay;
call_handler on_lock, on_fcntl, on_ioctl;
call_handler on_tune, on_priority;
call_handler on_join_group, on_foreground;

/* The result, explained, for a caller that worker_wait_begin has turned away. */
int call_cannot_wait(struct call *c);

/* Borrows the call's first value, unless it is no socket or belongs to the machine's network. */
MUST_USE int call_borrow_socket(struct call *c);

struct bound_sockets *bound_sockets_new(void);
void bound_sockets_free(struct bound_sockets *b);

/* helper.h: the process that fetches AWS keys. It runs outside every sandbox, since a profile may
 * name any program, and its only input from the box is which profile the gateway wants.
 *
 *   arguments     the profiles
 *   environment   what its programs get, with the paths of AWS's two files
 *   to monitor    one message, with no key in it: why it cannot start, or an empty string; the
 *                 region; and to the end, each path that a profile names
 *   from gateway  a profile's name, which gets one struct aws_answer
 *
 * It ends, with what it has started, on SIGTERM, and when the monitor or the gateway ends. */
#pragma once

#include "confine/child.h"

#define AWS_HELPER_PROCESS_NAME "box-aws"

enum { AWS_HELPER_MONITOR_FD = CHILD_FIRST_FD, AWS_HELPER_GATEWAY_FD };
enum { AWS_FETCH_SECONDS = 30, AWS_REPORT_MAX = 65536 };

int aws_helper_main(char **profiles, size_t count);

/* post.h: one export request to a collector, over HTTP/1.1. The collector is hostile, and may send
 * the secret back, so a receipt holds none of its bytes. */
#pragma once

#include "gateway/net/dial.h"
#include "gateway/proxy.h"
#include "journal/delivery.h"

enum { POST_SECONDS = 30, POST_REPLY_MAX = 65536 };

struct collector {
    struct proxy proxy; /* Has only its loop, its TLS and its routes. */
    struct endpoint at;
    const char *base_path;
    struct http_field secret; /* Its name is empty if there is none. */
    struct stream *stream;    /* Kept between requests. */
};

/* Runs the loop until the reply has come, or for POST_SECONDS. */
struct receipt collector_post(struct collector *c, enum otlp_signal signal, struct slice lines);

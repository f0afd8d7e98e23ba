/* lock.h: a mutex held for a scope: `LOCKED(&thing->mutex);` */
#pragma once

#include "base/base.h"

#include <pthread.h>

static inline pthread_mutex_t *hold_mutex(pthread_mutex_t *mutex) {
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void drop_mutex(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

#define LOCKED(mutex) SCOPED(drop_mutex) pthread_mutex_t *scope_lock = hold_mutex(mutex)

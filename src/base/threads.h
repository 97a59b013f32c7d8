// Short-lived threads, for compiling. Kernels run on the pool instead.
#ifndef BALUN_BASE_THREADS_H
#define BALUN_BASE_THREADS_H

#include <stddef.h>

#include "base/error.h"

// How many threads this process can keep busy: its affinity mask, capped by its cgroup's quota.
int balun_usable_processors(void);

// Calls task(user, 0) to task(user, count - 1), starting them in that order, on all usable
// processors. Returns when all have ended.
void balun_in_parallel(int count, void (*task)(void *user, int number), void *user);

// Calls `task` on a thread of its own with a stack of that size, and waits for it.
balun_status balun_call_with_stack(size_t stack_bytes, void *(*task)(void *user), void *user,
                                   balun_error *err);

#endif

// The process's worker threads, which run a list of parallel stages together with its caller.
#ifndef BALUN_BASE_POOL_H
#define BALUN_BASE_POOL_H

#include <stdint.h>

#include "base/error.h"

enum { BALUN_POOL_MOST_THREADS = 256 };

typedef struct balun_pool_stage {
  int32_t items;
  double estimated_us; // with all threads at work; it only decides how finely the items are cut
} balun_pool_stage;

// A stage starts when all items of the one before it are done.
typedef struct balun_pool_job {
  int n_stages;
  const balun_pool_stage *stages;
  // Does items `first` to `end` - 1. Calls at one time differ in `thread`; the caller's is 0.
  void (*work)(void *user, int stage, int32_t first, int32_t end, int thread);
  void *user;
} balun_pool_job;

// BALUN_THREADS, or else the processors that this process may use.
balun_status balun_pool_wanted_threads(int *count, balun_error *err);

// Starts any workers that are not running, as after a fork. The first call settles the number of
// threads, the caller included, and every call returns it.
int balun_pool_start(int n_threads);

// Returns when the job is done. It takes no lock and allocates nothing. If the pool is busy or was
// never started, the caller does the job alone.
void balun_pool_run(const balun_pool_job *job);
void balun_pool_run_alone(const balun_pool_job *job);

#endif

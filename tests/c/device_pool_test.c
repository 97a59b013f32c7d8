// The worker pool under stress, with more threads than most machines have processors: every item
// is done once, no stage starts early, and no two calls at one time share a thread number.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/pool.h"
#include "support/runtime.h"

enum { N_THREADS = 19, MOST_STAGES = 6, MOST_ITEMS = 700 };

typedef struct ledger {
  balun_pool_stage stages[MOST_STAGES];
  int visits[MOST_STAGES][MOST_ITEMS];
  atomic_int n_done[MOST_STAGES];
  atomic_bool thread_in_use[N_THREADS], wrong;
} ledger;

static void record(void *user, int stage, int32_t first, int32_t end, int thread) {
  ledger *l = user;
  if (first >= end || atomic_exchange(&l->thread_in_use[thread], true))
    l->wrong = true;
  for (int earlier = 0; earlier < stage; earlier++)
    if (l->n_done[earlier] != l->stages[earlier].items)
      l->wrong = true;

  for (int item = first; item < end; item++)
    l->visits[stage][item]++;
  if (first % 61 == 60)
    sched_yield(); // lets others in, even on one processor

  l->n_done[stage] += end - first;
  l->thread_in_use[thread] = false;
}

static bool random_job_is_right(unsigned *seed) {
  ledger l = {0};
  balun_pool_job job = {rand_r(seed) % (MOST_STAGES + 1), l.stages, record, &l};
  for (int i = 0; i < job.n_stages; i++) {
    int most = rand_r(seed) % 2 ? MOST_ITEMS : 4;
    l.stages[i] = (balun_pool_stage){rand_r(seed) % most, rand_r(seed) % 100};
  }

  balun_pool_run(&job);

  for (int i = 0; i < MOST_STAGES; i++)
    for (int item = 0; item < MOST_ITEMS; item++)
      if (l.visits[i][item] != (item < l.stages[i].items))
        return false;
  return !l.wrong;
}

static bool random_jobs_are_right(unsigned seed, int count) {
  for (int i = 0; i < count; i++) {
    if (!random_job_is_right(&seed))
      return false;
    if (i % 200 == 0)
      usleep(1000); // the workers fall asleep
  }
  return true;
}

static void does_every_item_once_and_in_order(void **state) {
  (void)state;
  assert_true(random_jobs_are_right(1, 3000));
}

static void *run_jobs(void *seed) {
  return random_jobs_are_right(*(unsigned *)seed, 1000) ? seed : NULL;
}

static void serves_several_callers(void **state) {
  (void)state;
  pthread_t callers[4];
  unsigned seeds[] = {2, 3, 4, 5};
  for (int i = 0; i < 4; i++)
    assert_int_equal(pthread_create(&callers[i], NULL, run_jobs, &seeds[i]), 0);

  for (int i = 0; i < 4; i++) {
    void *result;
    pthread_join(callers[i], &result);
    assert_non_null(result);
  }
}

// No item ends until all have begun, so this returns only if every thread takes part.
static void meet(void *barrier, int stage, int32_t first, int32_t end, int thread) {
  (void)stage, (void)first, (void)end, (void)thread;
  pthread_barrier_wait(barrier);
}

static void gather_all_threads(void) {
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, N_THREADS);
  balun_pool_run(&(balun_pool_job){1, &(balun_pool_stage){N_THREADS, 0}, meet, &barrier});
  pthread_barrier_destroy(&barrier);
}

static void wakes_sleeping_workers(void **state) {
  (void)state;
  for (int i = 0; i < 20; i++) {
    usleep(i * 100);
    gather_all_threads();
  }
}

static void fork_and_check(void *result, int stage, int32_t first, int32_t end, int thread) {
  (void)stage, (void)first, (void)end, (void)thread;
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    bool right = random_jobs_are_right(6, 50);
    balun_pool_start(N_THREADS);
    gather_all_threads();
    _exit(!(right && random_jobs_are_right(7, 200)));
  }
  waitpid(child, result, 0);
}

static void works_in_a_child_forked_during_a_job(void **state) {
  (void)state;
  int ending = -1;
  balun_pool_run(&(balun_pool_job){1, &(balun_pool_stage){1, 0}, fork_and_check, &ending});
  assert_int_equal(ending, 0);
}

int main(void) {
  balun_pool_start(N_THREADS);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(does_every_item_once_and_in_order),
      cmocka_unit_test(serves_several_callers),
      cmocka_unit_test(wakes_sleeping_workers),
      cmocka_unit_test(works_in_a_child_forked_during_a_job),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

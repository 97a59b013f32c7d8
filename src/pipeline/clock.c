// The slot clock. A thread of its own, so that pinning and priority leave the caller's alone, runs
// one slot for each tick. Ticks are counted from the first, so they do not drift.
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "base/numbers.h"
#include "pipeline/runner.h"

enum {
  SPIN_NS = 200000,           // before a tick: waking from sleep may take about this long
  LONGEST_SLEEP_NS = 10000000 // between looks at whether the runner was cancelled
};

static const double shortest_us = 0.1, longest_us = 1e9;

typedef struct ticker {
  balun_runner *runner;
  balun_clock clock;
  int64_t start_ns, deadline_ns;
  bool stopped;
  balun_error result;
} ticker;

static int64_t due_ns(const ticker *t, uint64_t number) {
  return t->start_ns + (int64_t)((long double)number * t->clock.period_us * 1000);
}

static void sleep_until(const balun_runner *runner, int64_t when_ns) {
  for (int64_t left_ns; (left_ns = when_ns - balun_now_ns()) > 0 && !runner->cancelled;)
    if (left_ns > SPIN_NS)
      nanosleep(&(struct timespec){0, balun_min(left_ns - SPIN_NS, LONGEST_SLEEP_NS)}, NULL);
}

// The slot is begun before its tick, which in armed mode takes the launch out of its time.
static balun_status run_tick(ticker *t, balun_tick *tick, balun_error *err) {
  balun_runner *runner = t->runner;
  int64_t tick_ns = due_ns(t, tick->number);
  sleep_until(runner, tick_ns - runner->timeout_ns / 2);
  BALUN_TRY(balun_runner_begin(runner, &tick->slot, err));
  sleep_until(runner, tick_ns);
  BALUN_TRY(balun_runner_check(runner, err));

  if (t->clock.fill)
    t->clock.fill(tick);
  BALUN_TRY(balun_slot_submit(tick->slot, err));

  balun_error failure;
  if (balun_runner_wait(runner, NULL, &failure) != BALUN_OK) {
    BALUN_TRY(balun_runner_check(runner, err));
    if (!t->clock.deliver)
      return balun_fail(err, failure.status, "%s", failure.message);
    tick->failure = &failure;
  }

  int64_t over_ns = balun_now_ns() - tick_ns - t->deadline_ns;
  tick->late = over_ns > 0;
  runner->tally.late += tick->late;
  t->stopped = t->clock.deliver && !t->clock.deliver(tick);
  tick->failure = NULL;

  if (tick->late && t->clock.policy == BALUN_LATE_STOP)
    return balun_fail(err, BALUN_FAILED, "tick %" PRIu64 " missed its deadline by %.1f us",
                      tick->number, (double)over_ns / 1e3);
  return BALUN_OK;
}

// The first tick from `number` on whose deadline is still ahead.
static uint64_t skip_lost_ticks(ticker *t, uint64_t number, uint64_t end) {
  int64_t lost_ns = balun_now_ns() - t->deadline_ns - t->start_ns;
  uint64_t next = lost_ns < 0 ? 0 : (uint64_t)((double)lost_ns / 1e3 / t->clock.period_us) + 1;
  next = next < number ? number : next > end ? end : next;
  t->runner->tally.skipped += next - number;
  return next;
}

static void *run_ticks(void *user) {
  ticker *t = user;
  uint64_t end = t->clock.n_ticks ? t->clock.n_ticks : UINT64_MAX;
  t->start_ns = balun_now_ns() + SPIN_NS;

  for (uint64_t number = 0; number < end;) {
    balun_tick tick = {.number = number++, .user = t->clock.user};
    if (run_tick(t, &tick, &t->result) != BALUN_OK || t->stopped)
      break;
    if (t->clock.policy == BALUN_LATE_SKIP)
      number = skip_lost_ticks(t, number, end);
  }
  return NULL;
}

// Returns 0 or an errno.
static int start_thread(ticker *t, pthread_t *thread) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (t->clock.pinned) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(t->clock.core, &cores);
    pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores);
  }
  if (t->clock.priority) {
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
    pthread_attr_setschedparam(&attributes,
                               &(struct sched_param){.sched_priority = t->clock.priority});
  }

  int cause = pthread_create(thread, &attributes, run_ticks, t);
  pthread_attr_destroy(&attributes);
  return cause;
}

static balun_status check_clock(const balun_clock *clock, balun_error *err) {
  if (!(clock->period_us >= shortest_us && clock->period_us <= longest_us))
    return balun_fail(err, BALUN_INVALID, "the period is %g us: expected %g to %g",
                      clock->period_us, shortest_us, longest_us);
  if (!(clock->deadline_us >= 0 && clock->deadline_us <= longest_us))
    return balun_fail(err, BALUN_INVALID, "the deadline is %g us: expected 0 to %g",
                      clock->deadline_us, longest_us);
  if ((unsigned)clock->policy > BALUN_LATE_STOP)
    return balun_fail(err, BALUN_INVALID, "there is no policy %d", clock->policy);
  if (clock->pinned && (unsigned)clock->core >= CPU_SETSIZE)
    return balun_fail(err, BALUN_INVALID, "there is no core %d", clock->core);
  if (clock->priority < 0 || clock->priority > 99)
    return balun_fail(err, BALUN_INVALID, "the priority is %d: expected 0 to 99", clock->priority);
  return BALUN_OK;
}

balun_status balun_runner_run_clock(balun_runner *runner, const balun_clock *clock,
                                    balun_error *err) {
  BALUN_TRY(balun_runner_check(runner, err));
  BALUN_TRY(check_clock(clock, err));
  if (runner->n_begun != runner->n_ended)
    return balun_fail(err, BALUN_INVALID, "a clock cannot start while slots are in flight");

  double deadline_us = clock->deadline_us ? clock->deadline_us : clock->period_us;
  ticker t = {runner, *clock, .deadline_ns = (int64_t)(deadline_us * 1e3)};
  pthread_t thread;
  int cause = start_thread(&t, &thread);
  if (cause)
    return balun_fail(err, BALUN_UNAVAILABLE, "cannot start the clock's thread: %s%s%s",
                      strerror(cause),
                      clock->pinned ? ". Its core must be open to the process" : "",
                      clock->priority ? ". A priority needs CAP_SYS_NICE or RLIMIT_RTPRIO" : "");

  pthread_join(thread, NULL);
  if (t.result.status != BALUN_OK && err)
    *err = t.result;
  return t.result.status;
}

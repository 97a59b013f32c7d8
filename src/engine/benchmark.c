// Timing a context. Calls are timed one by one on the host's clock. The device's time comes from
// batches of runs back to back, long enough that starting and stopping the clock is lost in them.
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "engine/context.h"

enum {
  MOST_SAMPLES = 1 << 20,
  MOST_BATCHES = 1000,
  SHORTEST_BATCH_US = 200,
  BATCH_US = 2000,
  MOST_BATCH_LAUNCHES = 1024,
  SLOW_US = 100000, // beside this, the cost of a call and the jitter of a clock are nothing
};

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

double balun_sort_for_median(double *samples, int count) {
  qsort(samples, (size_t)count, sizeof *samples, ascending);
  return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static int clamp(double value, int low, int high) {
  return (int)fmax(low, fmin(value, high));
}

static balun_status run_and_wait(balun_context *context, balun_error *err) {
  BALUN_TRY(balun_context_run(context, err));
  return balun_context_wait(context, err);
}

static balun_status time_on_device(balun_context *context, int first, int end, double budget_us,
                                   double *median_us, balun_error *err) {
  double samples_us[MOST_BATCHES];
  balun_samples samples = {.us = samples_us, .capacity = 1};
  balun_trial trial = {first, end, .passes = 1, .samples = &samples};
  BALUN_TRY(context->backend->time(context->queue, &trial, err));

  double once_us = fmax(samples_us[0], 0.01);
  if (once_us < fmax(SLOW_US, budget_us)) {
    double batch_us = clamp(budget_us / 4, SHORTEST_BATCH_US, BATCH_US);
    trial.passes =
        clamp(batch_us / once_us, 1, MOST_BATCH_LAUNCHES / (int)balun_max(end - first, 1));
    samples = (balun_samples){.us = samples_us, .capacity = MOST_BATCHES, .budget_us = budget_us};
    BALUN_TRY(context->backend->time(context->queue, &trial, err));
  }

  *median_us = balun_sort_for_median(samples_us, samples.count);
  return BALUN_OK;
}

static balun_status time_calls(balun_context *context, balun_samples *samples, balun_timing *timing,
                               balun_error *err) {
  for (int64_t began_ns = balun_now_ns(); balun_samples_wanted(samples, began_ns);) {
    int64_t start_ns = balun_now_ns();
    BALUN_TRY(run_and_wait(context, err));
    samples->us[samples->count++] = balun_us_since(start_ns);
  }

  timing->runs = samples->count;
  timing->call_us = balun_sort_for_median(samples->us, samples->count);
  timing->call_min_us = samples->us[0];
  timing->call_p99_us = samples->us[balun_ceil_div(99 * (int64_t)samples->count, 100) - 1];
  return BALUN_OK;
}

// The first run also checks the bindings and warms the caches.
static balun_status warm_up(balun_context *context, double seconds, balun_error *err) {
  if (!isfinite(seconds) || seconds < 0)
    return balun_fail(err, BALUN_INVALID, "cannot benchmark for %g seconds", seconds);
  return run_and_wait(context, err);
}

balun_status balun_context_benchmark(balun_context *context, double seconds, balun_timing *out,
                                     balun_error *err) {
  BALUN_TRY(warm_up(context, seconds, err));
  double half_us = seconds * 1e6 / 2;

  balun_samples calls = {.capacity = MOST_SAMPLES, .budget_us = half_us};
  calls.us = malloc(MOST_SAMPLES * sizeof *calls.us);
  if (!calls.us)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory");
  balun_status status = time_calls(context, &calls, out, err);
  free(calls.us);
  BALUN_TRY(status);

  if (out->call_min_us >= SLOW_US) {
    out->device_us = out->call_us;
    return BALUN_OK;
  }
  return time_on_device(context, 0, context->list.n_dispatches, half_us, &out->device_us, err);
}

// In program order, so that each kernel finds its real inputs in the scratch memory. One that
// repeats is timed at its first step.
balun_status balun_context_benchmark_kernels(balun_context *context, double seconds,
                                             double *kernel_us, balun_error *err) {
  BALUN_TRY(warm_up(context, seconds, err));

  const balun_command_list *list = &context->list;
  double each_us = seconds * 1e6 / (double)balun_max(list->n_commands, 1);
  for (int i = 0, kernel = 0; i < list->n_dispatches; i++)
    if (list->dispatches[i].launch == kernel)
      BALUN_TRY(time_on_device(context, i, i + 1, each_us, &kernel_us[kernel++], err));
  return run_and_wait(context, err);
}

// Timing a context. Calls are timed one by one on the host's clock. The device's time comes from
// batches of runs back to back, long enough that starting and stopping the clock is lost in them.
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "engine/context.h"

enum {
  FEWEST_SAMPLES = 3,
  MOST_SAMPLES = 1 << 20,
  MOST_BATCHES = 1000,
  BATCH_US = 2000,
  MOST_BATCH_LAUNCHES = 1024,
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
  balun_trial trial = {first, end, .repeats = 1, .n_samples = 1, .samples_us = samples_us};
  BALUN_TRY(context->backend->time(context->queue, &trial, err));

  double once_us = fmax(samples_us[0], 0.01);
  trial.repeats =
      clamp(BATCH_US / once_us, 1, MOST_BATCH_LAUNCHES / (int)balun_max(end - first, 1));
  trial.n_samples = clamp(budget_us / (once_us * trial.repeats), FEWEST_SAMPLES, MOST_BATCHES);
  BALUN_TRY(context->backend->time(context->queue, &trial, err));

  *median_us = balun_sort_for_median(samples_us, trial.n_samples);
  return BALUN_OK;
}

static balun_status time_calls(balun_context *context, double budget_us, double *samples_us,
                               balun_timing *timing, balun_error *err) {
  int64_t first_ns = balun_now_ns();
  int n = 0;
  while (n < FEWEST_SAMPLES || (n < MOST_SAMPLES && balun_us_since(first_ns) < budget_us)) {
    int64_t start_ns = balun_now_ns();
    BALUN_TRY(run_and_wait(context, err));
    samples_us[n++] = balun_us_since(start_ns);
  }

  timing->runs = n;
  timing->call_us = balun_sort_for_median(samples_us, n);
  timing->call_min_us = samples_us[0];
  timing->call_p99_us = samples_us[balun_ceil_div(99 * (int64_t)n, 100) - 1];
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

  double *samples_us = malloc(MOST_SAMPLES * sizeof *samples_us);
  if (!samples_us)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory");
  balun_status status = time_calls(context, half_us, samples_us, out, err);
  free(samples_us);
  BALUN_TRY(status);

  return time_on_device(context, 0, context->list.n_commands, half_us, &out->device_us, err);
}

// In program order, so that each kernel finds its real inputs in the scratch memory.
balun_status balun_context_benchmark_kernels(balun_context *context, double seconds,
                                             double *kernel_us, balun_error *err) {
  BALUN_TRY(warm_up(context, seconds, err));

  int n_kernels = context->list.n_commands;
  for (int i = 0; i < n_kernels; i++)
    BALUN_TRY(time_on_device(context, i, i + 1, seconds * 1e6 / n_kernels, &kernel_us[i], err));
  return run_and_wait(context, err);
}

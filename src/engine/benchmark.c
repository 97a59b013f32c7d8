// Timing a context. Calls are timed one by one on the host's clock. The device's time comes from
// batches of runs back to back, long enough that starting and stopping the clock is lost in them.
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "engine/context.h"
#include "engine/head_start.h"

enum {
  MOST_SAMPLES = 1 << 20,
  MOST_BATCHES = 1000,
  SHORTEST_BATCH_US = 200,
  BATCH_US = 2000,
  MOST_BATCH_LAUNCHES = 1024,
  SLOW_US = 100000, // beside this, the cost of a call and the jitter of a clock are nothing
};

// Times, taken until the budget or the room for them runs out.
typedef struct sample_list {
  double *us;
  int count, capacity;
  double budget_us;
} sample_list;

// A median is worth going over the budget for, though not by long.
static bool wants_more(const sample_list *samples, int64_t began_ns) {
  enum { FOR_A_MEDIAN = 3, PATIENCE_US = 500000 };
  double spent_us = balun_us_since(began_ns);
  return samples->count < samples->capacity &&
         (samples->count == 0 || spent_us < samples->budget_us ||
          (samples->count < FOR_A_MEDIAN && spent_us < PATIENCE_US));
}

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

// ---- Batches

// Dispatches `first` to `end` - 1 of a context, `passes` times back to back.
typedef struct batch {
  balun_context *context;
  balun_head_start *head_start;
  int first, end, passes;
  balun_command_buffer *buffer; // replayed `replays` times
  int replays;
  balun_event *start, *stop;
} batch;

// A GPU gets all the passes in one command buffer, so that the host's share is small. One pass
// never overlaps the next.
static balun_status record_batch(batch *b, balun_error *err) {
  int n_calls, count = b->end - b->first;
  const balun_kernel_call *calls = balun_recorded_calls(b->context->buffer, &n_calls);
  b->replays = balun_is_synchronous(b->context->queue->device) ? b->passes : 1;
  int total = count * (b->passes / b->replays);
  if (count == n_calls && total == count) {
    b->buffer = b->context->buffer;
    return BALUN_OK;
  }

  balun_kernel_call *passes = malloc((size_t)total * sizeof *passes);
  if (!passes)
    return balun_no_memory(err);
  for (int i = 0; i < total; i++) {
    passes[i] = calls[b->first + i % count];
    passes[i].starts_early &= i % count > 0;
  }

  balun_status status =
      balun_command_buffer_record(b->context->queue, total, passes, &b->buffer, err);
  free(passes);
  return status;
}

static bool has_head_start(const batch *b) {
  return b->head_start->executable && (b->end - b->first) * b->passes <= BALUN_HEAD_START_LAUNCHES;
}

// Something keeps the device busy while the host queues the replay that counts.
static balun_status queue_batch(const batch *b, balun_error *err) {
  balun_queue *queue = b->context->queue;
  if (has_head_start(b))
    BALUN_TRY(balun_head_start_launch(b->head_start, queue, err));
  else if (!balun_is_synchronous(queue->device))
    BALUN_TRY(balun_command_buffer_replay(b->buffer, err));

  BALUN_TRY(balun_queue_record(queue, b->start, err));
  for (int i = 0; i < b->replays; i++)
    BALUN_TRY(balun_command_buffer_replay(b->buffer, err));
  return balun_queue_record(queue, b->stop, err);
}

// If the device has started by the time that all is queued, it may have had to wait for the host.
static balun_status time_batch(const batch *b, double *us, balun_error *err) {
  for (bool again = true; again;) {
    BALUN_TRY(queue_batch(b, err));
    again =
        has_head_start(b) && balun_event_done(b->start) && balun_head_start_lengthen(b->head_start);
    BALUN_TRY(balun_event_elapsed(b->start, b->stop, us, err));
  }
  return BALUN_OK;
}

static balun_status take_samples(batch *b, sample_list *samples, balun_error *err) {
  BALUN_TRY(balun_event_create(b->context->queue->device, true, &b->start, err));
  BALUN_TRY(balun_event_create(b->context->queue->device, true, &b->stop, err));
  BALUN_TRY(record_batch(b, err));

  for (int64_t began_ns = balun_now_ns(); wants_more(samples, began_ns);) {
    double us;
    BALUN_TRY(time_batch(b, &us, err));
    samples->us[samples->count++] = us / b->passes;
  }
  return BALUN_OK;
}

// It comes after a run with the present bindings.
static balun_status sample_batches(batch b, sample_list *samples, balun_error *err) {
  balun_status status = take_samples(&b, samples, err);
  if (b.buffer != b.context->buffer)
    balun_command_buffer_destroy(b.buffer);
  balun_event_destroy(b.start);
  balun_event_destroy(b.stop);
  return status;
}

// ---- Timings

static balun_status time_on_device(balun_context *context, balun_head_start *head_start, int first,
                                   int end, double budget_us, double *median_us, balun_error *err) {
  double samples_us[MOST_BATCHES];
  sample_list samples = {.us = samples_us, .capacity = 1};
  batch trial = {context, head_start, first, end, .passes = 1};
  BALUN_TRY(sample_batches(trial, &samples, err));

  double once_us = fmax(samples_us[0], 0.01);
  if (once_us < fmax(SLOW_US, budget_us)) {
    double batch_us = clamp(budget_us / 4, SHORTEST_BATCH_US, BATCH_US);
    int most_launches = head_start->executable ? BALUN_HEAD_START_LAUNCHES : MOST_BATCH_LAUNCHES;
    trial.passes = clamp(batch_us / once_us, 1, most_launches / (int)balun_max(end - first, 1));
    samples = (sample_list){.us = samples_us, .capacity = MOST_BATCHES, .budget_us = budget_us};
    BALUN_TRY(sample_batches(trial, &samples, err));
  }

  *median_us = balun_sort_for_median(samples_us, samples.count);
  return BALUN_OK;
}

static balun_status time_calls(balun_context *context, sample_list *samples, balun_timing *timing,
                               balun_error *err) {
  for (int64_t began_ns = balun_now_ns(); wants_more(samples, began_ns);) {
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

  sample_list calls = {.capacity = MOST_SAMPLES, .budget_us = half_us};
  calls.us = malloc(MOST_SAMPLES * sizeof *calls.us);
  if (!calls.us)
    return balun_no_memory(err);
  balun_status status = time_calls(context, &calls, out, err);
  free(calls.us);
  BALUN_TRY(status);

  if (out->call_min_us >= SLOW_US) {
    out->device_us = out->call_us;
    return BALUN_OK;
  }

  balun_head_start head_start;
  status = balun_head_start_create(context->queue->device, &head_start, err);
  if (status == BALUN_OK)
    status = time_on_device(context, &head_start, 0, context->engine->dispatches.count, half_us,
                            &out->device_us, err);
  balun_head_start_destroy(&head_start);
  return status;
}

// In program order, so that each kernel finds its real inputs in the scratch memory. One that
// repeats is timed at its first step.
balun_status balun_context_benchmark_kernels(balun_context *context, double seconds,
                                             double *kernel_us, balun_error *err) {
  BALUN_TRY(warm_up(context, seconds, err));

  const balun_dispatch_list *list = &context->engine->dispatches;
  double each_us = seconds * 1e6 / (double)balun_max(context->engine->info.n_kernels, 1);
  balun_head_start head_start;
  balun_status status = balun_head_start_create(context->queue->device, &head_start, err);
  for (int i = 0, kernel = 0; i < list->count && status == BALUN_OK; i++)
    if (list->items[i].launch == kernel)
      status = time_on_device(context, &head_start, i, i + 1, each_us, &kernel_us[kernel++], err);
  balun_head_start_destroy(&head_start);

  BALUN_TRY(status);
  return run_and_wait(context, err);
}

// Blocks whose results depend on a window of the input. The stream's history is all their memory.
#include <stdlib.h>

#include "base/numbers.h"
#include "blocks/draft.h"

// From this many taps for each sample of a step, a filter is faster as FFTs.
enum { LONG_FILTER = 128, NEW_SAMPLES_PER_TAP = 16 };

// FFTs need a static block. They would spread a NaN from its unfilled part, so that becomes zeros.
static balun_tensor *static_samples(balun_draft *d, int64_t history, int64_t step) {
  balun_graph *g = d->g;
  d->stream.history = history;
  d->stream.step = step;
  int64_t room = balun_round_up(balun_min(d->bound, NEW_SAMPLES_PER_TAP * history), step);
  balun_shape shape = {1, {history + room}};
  balun_tensor *x = balun_input(g, "x", d->dtype, shape);

  balun_tensor *count = balun_convert(g, balun_draft_clock(d, BALUN_CLOCK_COUNT), BALUN_I32);
  balun_tensor *end =
      balun_binary(g, BALUN_ADD, count, balun_scalar(g, BALUN_I32, (double)history));
  balun_tensor *is_filled = balun_binary(g, BALUN_LESS, balun_iota(g, BALUN_I32, shape, 0), end);
  return balun_select(g, is_filled, x, balun_scalar(g, d->dtype, 0));
}

balun_status balun_fir_block(const balun_block_config *config, const float *taps, int64_t n_taps,
                             bool complex_taps, int64_t decimation, balun_stream **out,
                             balun_error *err) {
  balun_draft d;
  BALUN_TRY(balun_block_check("fir: the number of taps", n_taps, 1, err));
  BALUN_TRY(balun_block_check("fir: the decimation", decimation, 1, err));
  BALUN_TRY(balun_draft_start(config, &d, err));

  balun_tensor *x = n_taps / decimation >= LONG_FILTER
                        ? static_samples(&d, n_taps - 1, decimation)
                        : balun_draft_samples(&d, n_taps - 1, decimation);
  balun_tensor *weights =
      balun_constant(d.g, complex_taps ? BALUN_C64 : BALUN_F32, (balun_shape){1, {n_taps}}, taps);
  return balun_draft_finish(&d, balun_filter(d.g, x, weights, decimation), out, err);
}

// Row p holds the taps that result p of a step lays on the history and the step's samples.
static void spread_taps(const float *taps, int64_t n_taps, int64_t up, int64_t down,
                        int64_t history, float *rows) {
  for (int64_t p = 0; p < up; p++) {
    for (int64_t m = -history; m < down; m++) {
      int64_t k = p * down - m * up;
      *rows++ = k >= 0 && k < n_taps ? taps[k] : 0;
    }
  }
}

static balun_tensor *resample(balun_draft *d, const float *rows, int64_t up, int64_t down,
                              int64_t history) {
  balun_graph *g = d->g;
  balun_tensor *x = balun_draft_samples(d, history, down);
  if (!x)
    return NULL;

  x = balun_broadcast(g, x, (balun_shape){3, {1, 1, balun_tensor_shape(x)->dims[0]}}, (int[]){2});
  balun_tensor *bank =
      balun_constant(g, BALUN_F32, (balun_shape){3, {up, 1, history + down}}, rows);
  balun_convolution_config moves = {.windows = {{.stride = down}}};
  balun_tensor *y = balun_convolution(g, x, balun_convert(g, bank, d->dtype), &moves, d->dtype);

  d->stream.flat_output = true;
  return balun_transpose(g, y, (int[]){2, 1, 0});
}

balun_status balun_resampler_block(const balun_block_config *config, const float *taps,
                                   int64_t n_taps, int64_t up, int64_t down, balun_stream **out,
                                   balun_error *err) {
  BALUN_TRY(balun_block_check("resampler: the number of taps", taps ? n_taps : 0, 1, err));
  BALUN_TRY(balun_block_check("resampler: up", up, 1, err));
  BALUN_TRY(balun_block_check("resampler: down", down, 1, err));
  int64_t history = (n_taps - 1) / up, n_weights = up * (history + down);
  BALUN_TRY(balun_block_check("resampler: up times down plus the taps", n_weights, 1, err));

  float *rows = malloc(n_weights * sizeof *rows);
  if (!rows)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory");
  spread_taps(taps, n_taps, up, down, history, rows);

  balun_draft d;
  balun_status status = balun_draft_start(config, &d, err);
  if (status == BALUN_OK) {
    d.bound = up > down ? d.bound * down / up : d.bound; // so that it bounds the output too
    status = balun_draft_finish(&d, resample(&d, rows, up, down, history), out, err);
  }
  free(rows);
  return status;
}

// Each window is summed afresh: a running sum would drift, and never forget a NaN.
balun_status balun_moving_average_block(const balun_block_config *config, int64_t length,
                                        balun_stream **out, balun_error *err) {
  balun_draft d;
  BALUN_TRY(balun_block_check("moving average: the length", length, 1, err));
  BALUN_TRY(balun_draft_start(config, &d, err));

  balun_tensor *x = balun_draft_samples(&d, length - 1, 1);
  balun_tensor *sums = balun_reduce_window(d.g, BALUN_ADD, x, &(balun_window){.size = length});
  return balun_draft_finish(&d, balun_scaled(d.g, sums, 1 / (double)length), out, err);
}

balun_status balun_delay_block(const balun_block_config *config, int64_t length, balun_stream **out,
                               balun_error *err) {
  balun_draft d;
  BALUN_TRY(balun_block_check("delay: the length", length, 0, err));
  BALUN_TRY(balun_draft_start(config, &d, err));

  balun_tensor *x = balun_draft_samples(&d, length, 1);
  return balun_draft_finish(&d, balun_trim(d.g, x, 0, length), out, err);
}

#include "blocks/draft.h"

#include <inttypes.h>

#include "base/numbers.h"

enum { DEFAULT_BOUND = 16384, MOST_SAMPLES = 1 << 24 };

balun_status balun_block_check(const char *what, int64_t value, int64_t least, balun_error *err) {
  if (value >= least && value <= MOST_SAMPLES)
    return BALUN_OK;
  return balun_fail(err, value < least ? BALUN_INVALID : BALUN_UNSUPPORTED,
                    "%s is %" PRId64 ": expected %" PRId64 " to %d", what, value, least,
                    MOST_SAMPLES);
}

balun_status balun_draft_start(const balun_block_config *config, balun_draft *out,
                               balun_error *err) {
  balun_block_config given = config ? *config : (balun_block_config){0};
  BALUN_TRY(balun_block_check("the bound", given.bound, 0, err));
  *out = (balun_draft){.dtype = given.real ? BALUN_F32 : BALUN_C64,
                       .bound = given.bound ? given.bound : DEFAULT_BOUND,
                       .device = given.device};
  return balun_graph_create(&out->g, err);
}

balun_tensor *balun_draft_samples(balun_draft *d, int64_t history, int64_t step) {
  d->stream.history = history;
  d->stream.step = step;
  int64_t length = history + balun_max(balun_ceil_div(d->bound, step), 2) * step;
  int size = balun_size(d->g, "n", length);
  return balun_bounded_input(d->g, "x", d->dtype, (balun_shape){1, {length}}, &size);
}

balun_tensor *balun_draft_clock(balun_draft *d, balun_clock_word word) {
  d->stream.clocked = true;
  balun_tensor *clock = balun_input(d->g, "clock", BALUN_U64, (balun_shape){1, {2}});
  return balun_reshape(d->g, balun_trim(d->g, clock, word, 1 - word), (balun_shape){0});
}

balun_status balun_draft_finish(balun_draft *d, balun_tensor *y, balun_stream **out,
                                balun_error *err) {
  balun_output(d->g, "y", y);
  balun_engine *engine = NULL;
  balun_status status = balun_compile(d->g, d->device, &engine, err);
  if (status == BALUN_OK)
    status = balun_stream_create(engine, &d->stream, out, err);

  balun_engine_destroy(engine);
  balun_graph_destroy(d->g);
  return status;
}

balun_tensor *balun_trim(balun_graph *g, balun_tensor *x, int64_t front, int64_t back) {
  int64_t limit = x ? balun_tensor_shape(x)->dims[0] - back : 0;
  return balun_slice(g, x, &front, &limit, NULL);
}

balun_tensor *balun_times(balun_graph *g, balun_tensor *x, balun_tensor *factor) {
  if (!x || balun_tensor_dtype(x) != BALUN_C64)
    return balun_binary(g, BALUN_MULTIPLY, x, factor);
  return balun_binary(g, BALUN_COMPLEX, balun_times(g, balun_unary(g, BALUN_REAL, x), factor),
                      balun_times(g, balun_unary(g, BALUN_IMAG, x), factor));
}

balun_tensor *balun_scaled(balun_graph *g, balun_tensor *x, double factor) {
  return balun_times(g, x, balun_scalar(g, BALUN_F32, factor));
}

// One compiled filter serves every length up to its bound: it agrees with a plain loop, ignores
// what lies past the input's end, and writes nothing around the output.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "support/runtime.h"

enum { BOUND = 3000, MOST_TAPS = 64, GUARD = 64, MOST_FLOATS = 2 * BOUND + 2 * GUARD };

typedef struct filter {
  int parts; // floats in a sample: 2 if it is complex
  int n_taps, stride;
  float taps[MOST_TAPS];
  unsigned seed;
  balun_device *device;
  balun_context *context;
  float *x, *y; // on the device
} filter;

static float noise(filter *f) {
  return (float)rand_r(&f->seed) / (float)RAND_MAX - 0.5f;
}

static void compile_filter(filter *f) {
  for (int k = 0; k < f->n_taps; k++)
    f->taps[k] = noise(f);

  balun_graph *g = NULL;
  assert_ok(balun_graph_create(&g, ERR));
  int n = balun_size(g, "n", BOUND);
  balun_dtype dtype = f->parts == 2 ? BALUN_C64 : BALUN_F32;
  balun_tensor *x = balun_bounded_input(g, "x", dtype, (balun_shape){1, {BOUND}}, &n);
  balun_tensor *taps = balun_constant(g, BALUN_F32, (balun_shape){1, {f->n_taps}}, f->taps);
  balun_output(g, "y", balun_filter(g, x, taps, f->stride));

  balun_engine *engine = NULL;
  assert_ok(balun_compile(g, f->device, &engine, ERR));
  assert_ok(balun_context_create(engine, &f->context, ERR));
  balun_engine_destroy(engine);
  balun_graph_destroy(g);
}

static double plain_result(const filter *f, const float *x, int at) {
  int last = at / f->parts * f->stride + f->n_taps - 1;
  double sum = 0;
  for (int k = 0; k < f->n_taps; k++)
    sum += (double)f->taps[k] * x[(last - k) * f->parts + at % f->parts];
  return sum;
}

static void check_length(filter *f, int length) {
  int n_results = length < f->n_taps ? 0 : (length - f->n_taps) / f->stride + 1;
  int x_floats = length * f->parts, y_floats = n_results * f->parts;

  const float guard = 12345;
  static float x[MOST_FLOATS], y[MOST_FLOATS];
  for (int i = 0; i < MOST_FLOATS; i++) {
    x[i] = i >= GUARD && i < GUARD + x_floats ? noise(f) : NAN;
    y[i] = guard;
  }

  balun_context *c = f->context;
  assert_ok(balun_context_set_size(c, 0, length, ERR));
  assert_int_equal(balun_context_output_shape(c, 0).dims[0], n_results);
  assert_ok(balun_context_bind_input(c, 0, f->x + GUARD, x_floats * sizeof(float), ERR));
  assert_ok(balun_context_bind_output(c, 0, f->y + GUARD, y_floats * sizeof(float), ERR));
  assert_ok(balun_context_write(c, f->x, x, sizeof x, ERR));
  assert_ok(balun_context_write(c, f->y, y, sizeof y, ERR));
  assert_ok(balun_context_run(c, ERR));
  assert_ok(balun_context_read(c, f->y, y, sizeof y, ERR));
  assert_ok(balun_context_wait(c, ERR));

  // Up to 64 products below 1/4 are rounded to float and summed, in any order.
  for (int i = 0; i < MOST_FLOATS; i++) {
    bool is_result = i >= GUARD && i < GUARD + y_floats;
    double expected = is_result ? plain_result(f, x + GUARD, i - GUARD) : guard;
    if (!(fabs(y[i] - expected) < 1e-5))
      fail_msg("length %d: float %d is %g, expected %g", length, i - GUARD, y[i], expected);
  }
}

static void check_filter(filter f) {
  compile_filter(&f);
  assert_ok(balun_memory_allocate(f.device, MOST_FLOATS * sizeof(float), (void **)&f.x, ERR));
  assert_ok(balun_memory_allocate(f.device, MOST_FLOATS * sizeof(float), (void **)&f.y, ERR));

  for (int length = 0; length <= BOUND; length += length < 200 || length > BOUND - 40 ? 1 : 37)
    check_length(&f, length);

  balun_context_destroy(f.context);
  balun_memory_free(f.device, f.x);
  balun_memory_free(f.device, f.y);
}

static void filters_real_samples(void **state) {
  check_filter((filter){.parts = 1, .n_taps = 31, .stride = 1, .device = *state});
}

static void decimates_complex_samples(void **state) {
  check_filter((filter){.parts = 2, .n_taps = 64, .stride = 3, .device = *state});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(filters_real_samples),
      cmocka_unit_test(decimates_complex_samples),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}

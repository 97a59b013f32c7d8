// The files in tests/saved, which earlier releases wrote. test_old_files.py checks all that the
// engine gives, and this a result of each of its larger kinds of node.
#include <complex.h>
#include <math.h>
#include <string.h>

#include "balun/balun.h"
#include "base/numbers.h"
#include "support/runtime.h"

#define SAVED(name) BALUN_SOURCE_DIR "/tests/saved/version1/" name

enum { N = 8, SAVED_KERNEL_ABI = 5, MOST_FLOATS = 256 };

static const char saved_target[] = "x86-64-v2";
static const float x[N] = {0.3f, -1.2f, 0.9f, 0.45f, -0.65f, 1.1f, -0.05f, 0.7f};
static const int32_t indices[N] = {3, 6, 0, 7, 4, 4, 1, 2};

// Within the rounding of a few operations on float32.
#define assert_close(got, wanted) assert_true(fabs((got) - (wanted)) < 1e-5)

static void run_engine(balun_engine *engine, float results[][MOST_FLOATS]) {
  balun_context *context;
  assert_ok(balun_context_create(engine, &context, ERR));
  assert_ok(balun_context_bind_input(context, 0, x, sizeof x, ERR));
  assert_ok(balun_context_bind_input(context, 1, indices, sizeof indices, ERR));
  for (int i = 0; i < engine->info.n_outputs; i++)
    assert_ok(balun_context_bind_output(context, i, results[i], sizeof *results, ERR));
  assert_ok(balun_context_run(context, ERR));
  balun_context_destroy(context);
}

static void an_engine_opens(void **state) {
  enum { CUSTOM, DOUBLED, FACTORS, FLOATS, INTEGERS, MOVED, SCANNED, SPECTRUM, SUMS, COUNT };
  balun_device *device = *state;
  balun_engine *engine;
  assert_ok(balun_engine_load(SAVED("engine.balun"), device, &engine, ERR));
  assert_int_equal(engine->info.n_outputs, COUNT);
  assert_string_equal(engine->info.outputs[SUMS].name, "result['sums']");
  if (strcmp(device->info.target, saved_target) == 0 && (int)BALUN_KERNEL_ABI == SAVED_KERNEL_ABI)
    assert_false(engine->info.compiled);

  float y[COUNT][MOST_FLOATS];
  run_engine(engine, y);
  balun_engine_destroy(engine);

  double sum = 0, scanned = 0;
  double complex first_bin = 0;
  for (int i = 0; i < N; i++) {
    sum += x[i];
    scanned = scanned / 2 + x[i];
    first_bin += (x[i] + I * x[N - 1 - i]) * cexp(-2 * M_PI * I * i / N);
    assert_close(y[CUSTOM][i], x[i] * x[i] + 1.0);
    assert_close(y[FLOATS][20 * N + i], sin((double)x[i]));
    assert_close(y[MOVED][i], (double)x[indices[i]]);
    assert_close(y[SCANNED][i], scanned);
    assert_close(y[SUMS][i], sum);
  }
  assert_close(y[DOUBLED][0] / 128, x[0] + 0.5);
  assert_close(y[FACTORS][0], hypot(x[0] + 3.0, x[1]));
  assert_close(y[SPECTRUM][2], creal(first_bin));
  assert_close(y[SPECTRUM][3], cimag(first_bin));
}

static balun_status take_last(const balun_call *call, balun_error *err) {
  (void)err;
  *(float *)call->outputs[0] = ((const float *)call->inputs[0])[N - 1];
  return BALUN_OK;
}

static void a_pipeline_opens(void **state) {
  balun_pipeline *p;
  balun_runner *runner;
  assert_ok(balun_pipeline_load(SAVED("pipeline.balun"), *state, &p, ERR));
  assert_ok(balun_pipeline_bind(p, "peak", take_last, NULL, ERR));
  assert_ok(balun_runner_create(p, NULL, &runner, ERR));

  double mean[N] = {0, 1, 2, 3, 4, 5, 6, 7};
  for (int turn = 0; turn < 2; turn++) {
    balun_slot *slot;
    assert_ok(balun_runner_begin(runner, &slot, ERR));
    memcpy(balun_slot_memory(slot, "x"), x, sizeof x);
    assert_ok(balun_slot_submit(slot, ERR));
    assert_ok(balun_runner_wait(runner, &slot, ERR));

    for (int i = 0; i < N; i++) {
      mean[i] = 0.75 * mean[i] + 0.25 * x[i];
      assert_close(((float *)balun_slot_memory(slot, "mean"))[i], mean[i]);
    }
    assert_close(*(float *)balun_slot_memory(slot, "level"), mean[N - 1]);
  }
  balun_runner_destroy(runner);
  balun_pipeline_destroy(p);
}

static double emphasized(int i) {
  return i < 0 ? 0 : x[i] - 0.5 * (i ? x[i - 1] : 1);
}

static void a_stream_opens(void **state) {
  balun_stream *stream;
  float y[N / 2];
  int64_t count;
  assert_ok(balun_stream_load(SAVED("stream.balun"), *state, &stream, ERR));
  assert_ok(balun_stream_push(stream, x, N, y, N / 2, &count, ERR));
  balun_stream_destroy(stream);

  assert_int_equal(count, N / 2);
  for (int i = 0; i < N; i += 2)
    assert_close(y[i / 2], emphasized(i) + 2 * emphasized(i - 1) + 3 * emphasized(i - 2));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(an_engine_opens),
                                     cmocka_unit_test(a_pipeline_opens),
                                     cmocka_unit_test(a_stream_opens)};
  int n_failed = balun_test_on_device("cpu", tests, BALUN_COUNT(tests));
#ifdef __x86_64__
  n_failed += balun_test_on_device("cpu:x86-64-v2", tests, BALUN_COUNT(tests));
#endif
  return n_failed;
}

// Programs that repeat runs of launches. Every kernel here reverses an array and mixes its step
// numbers into it, so a launch that is lost, early or given another step changes the result.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "support/runtime.h"
#include "support/scratch_folder.h"

#define MIX(salt) "out[n - 1 - i] = ((int)a[i] * 3 + i + " salt ") % 8191;"

// clang-format off
#define X {BALUN_MEMORY_INPUT, 0}
#define Y {BALUN_MEMORY_OUTPUT, 0}
#define P {BALUN_MEMORY_SCRATCH, 0}
#define Q {BALUN_MEMORY_SCRATCH, BALUN_TEST_BYTES}
// clang-format on

static const balun_test_kernel kernels[] = {
    {"start", 0, MIX("0"), {X, P, P}},
    {"outer", 1, MIX("step0 + (int)b[i]"), {P, X, Q}},
    {"inner", 3, MIX("step0 + 5 * step1 + 17 * step2"), {Q, P, P}},
    {"back", 3, MIX("step2"), {P, P, Q}},
    {"middle", 2, "out[i] = a[i] + step0 + 2 * step1;", {Q, Q, Q}},
    {"close", 1, MIX("7 * step0"), {Q, Q, P}},
    {"again", 1, "out[i] = a[i] + step0;", {P, P, P}},
    {"finish", 0, MIX("0"), {P, P, Y}},
};

enum { N_KERNELS = BALUN_COUNT(kernels), OUTER = 3, MIDDLE = 2, INNER = 200, AGAIN = 4 };

// Repeats that are apart may come in any order.
static const balun_repeat repeats[] = {{1, 6, OUTER}, {6, 7, AGAIN}, {2, 5, MIDDLE}, {2, 4, INNER}};

static void mix(int *v, int n, int salt, const float *also) {
  static int out[BALUN_TEST_BOUND];
  for (int i = 0; i < n; i++)
    out[n - 1 - i] = (v[i] * 3 + i + salt + (also ? (int)also[i] : 0)) % 8191;
  memcpy(v, out, (size_t)n * sizeof *v);
}

static void add(int *v, int n, int amount) {
  for (int i = 0; i < n; i++)
    v[i] += amount;
}

static void compute_plainly(const float *x, int *v, int n) {
  for (int i = 0; i < n; i++)
    v[i] = (int)x[i];
  mix(v, n, 0, NULL);

  for (int outer = 0; outer < OUTER; outer++) {
    mix(v, n, outer, x);
    for (int middle = 0; middle < MIDDLE; middle++) {
      for (int inner = 0; inner < INNER; inner++) {
        mix(v, n, outer + 5 * middle + 17 * inner, NULL);
        mix(v, n, inner, NULL);
      }
      add(v, n, outer + 2 * middle);
    }
    mix(v, n, 7 * outer, NULL);
  }

  for (int again = 0; again < AGAIN; again++)
    add(v, n, again);
  mix(v, n, 0, NULL);
}

static balun_engine *build(balun_device *device) {
  balun_test_source sources[N_KERNELS];
  balun_launch launches[N_KERNELS];
  for (int i = 0; i < N_KERNELS; i++)
    launches[i] = balun_test_launch(&device->target, &kernels[i], &sources[i]);

  balun_program program = {.n_launches = N_KERNELS,
                           .launches = launches,
                           .scratch_bytes = 2 * (int64_t)BALUN_TEST_BYTES,
                           .n_repeats = BALUN_COUNT(repeats),
                           .repeats = repeats};
  balun_engine *engine = NULL;
  assert_ok(balun_test_build(&program, device, &engine));
  return engine;
}

static void check_output(const balun_test_rig *rig, int n) {
  static float x[BALUN_TEST_BOUND], y[BALUN_TEST_BOUND];
  static int wanted[BALUN_TEST_BOUND];
  assert_ok(balun_context_wait(rig->context, ERR));
  assert_ok(balun_memory_read(rig->device, rig->x, x, sizeof x, ERR));
  assert_ok(balun_memory_read(rig->device, rig->y, y, sizeof y, ERR));

  compute_plainly(x, wanted, n);
  for (int i = 0; i < n; i++)
    assert_int_equal((int)y[i], wanted[i]);
}

static void check_run(const balun_test_rig *rig, int n, int seed) {
  static float x[BALUN_TEST_BOUND];
  for (int i = 0; i < BALUN_TEST_BOUND; i++)
    x[i] = (float)((i * 7 + seed) % 1009);

  assert_ok(balun_memory_write(rig->device, rig->x, x, sizeof x, ERR));
  assert_ok(balun_context_set_size(rig->context, 0, n, ERR));
  assert_ok(balun_context_run(rig->context, ERR));
  check_output(rig, n);
}

static void follows_new_sizes_and_bindings(void **state) {
  balun_engine *engine = build(*state);
  balun_test_rig rig = balun_test_rig_create(engine);
  check_run(&rig, BALUN_TEST_BOUND, 1);
  check_run(&rig, 1000, 2);

  rig = (balun_test_rig){rig.device, rig.context, .x = rig.y, .y = rig.x};
  assert_ok(balun_context_bind_input(rig.context, 0, rig.x, BALUN_TEST_BYTES, ERR));
  assert_ok(balun_context_bind_output(rig.context, 0, rig.y, BALUN_TEST_BYTES, ERR));
  check_run(&rig, 1000, 3);

  balun_test_rig_destroy(&rig);
  balun_engine_destroy(engine);
}

static void keeps_its_repeats_in_a_file(void **state) {
  balun_test_path folder = balun_test_folder(), path = balun_test_join(&folder, "loop.balun");
  balun_engine *engine = build(*state);
  assert_ok(balun_engine_save(engine, path.text, NULL, ERR));
  balun_engine_destroy(engine);
  assert_ok(balun_engine_load(path.text, *state, &engine, ERR));

  const int most = OUTER * MIDDLE * INNER;
  const int runs[] = {1, OUTER, most, most, OUTER * MIDDLE, OUTER, AGAIN, 1};
  const balun_engine_info *info = balun_engine_describe(engine);
  assert_int_equal(info->n_kernels, N_KERNELS);
  for (int i = 0; i < N_KERNELS; i++)
    assert_int_equal(info->kernels[i].runs, runs[i]);

  balun_test_rig rig = balun_test_rig_create(engine);
  check_run(&rig, 777, 4);
  balun_test_rig_destroy(&rig);
  balun_engine_destroy(engine);
}

static void benchmarks_every_kernel_and_leaves_the_result(void **state) {
  balun_engine *engine = build(*state);
  balun_test_rig rig = balun_test_rig_create(engine);
  check_run(&rig, 500, 5);

  balun_timing timing = {0};
  assert_ok(balun_context_benchmark(rig.context, 0, &timing, ERR));
  assert_in_range(timing.runs, 1, 3);
  assert_true(timing.device_us > 0);

  double kernel_us[N_KERNELS] = {0};
  assert_ok(balun_context_benchmark_kernels(rig.context, 0.01, kernel_us, ERR));
  for (int i = 0; i < N_KERNELS; i++)
    assert_true(kernel_us[i] > 0);
  check_output(&rig, 500);

  balun_test_rig_destroy(&rig);
  balun_engine_destroy(engine);
}

// Goes through an image, as a saved engine does.
static balun_status load_with(const balun_engine *engine, const balun_repeat *others, int count) {
  balun_image image = engine->image;
  image.program.repeats = others;
  image.program.n_repeats = count;

  balun_blob bytes = {0};
  assert_ok(balun_image_encode(&image, &bytes, ERR));
  balun_engine *loaded = NULL;
  balun_status status = balun_engine_from_image(bytes, engine->info.device, &loaded, ERR);
  balun_engine_destroy(loaded);
  return status;
}

static void refuses_unsound_repeats(void **state) {
  enum { MOST = BALUN_MAX_REPEATED_LAUNCHES };
  static const struct {
    const char *words;
    int count;
    balun_repeat repeats[4];
  } cases[] = {
      {"is empty", 1, {{1, 1, 2}}},
      {"is empty", 1, {{0, 1, 0}}},
      {"out of range", 1, {{-1, 1, 2}}},
      {"not there", 1, {{0, 4, 2}}},
      {"neither inside nor apart", 2, {{0, 2, 2}, {1, 3, 2}}},
      {"neither inside nor apart", 2, {{1, 2, 2}, {0, 3, 2}}},
      {"too deeply", 4, {{0, 3, 2}, {0, 3, 2}, {1, 3, 2}, {2, 3, 2}}},
      {"more than", 2, {{0, 1, MOST}, {1, 2, 1}}},
      {"more than", 3, {{0, 1, INT32_MAX}, {0, 1, INT32_MAX}, {0, 1, INT32_MAX}}},
  };

  balun_engine *engine = balun_test_parabola_engine(*state);
  for (int i = 0; i < BALUN_COUNT(cases); i++)
    assert_fails(load_with(engine, cases[i].repeats, cases[i].count), BALUN_INVALID,
                 cases[i].words);
  balun_engine_destroy(engine);
}

static void runs_the_most_launches_allowed(void **state) {
  balun_device *device = *state;
  balun_program program = balun_test_parabola_program(&device->target);
  program.repeats = &(balun_repeat){0, 2, BALUN_MAX_REPEATED_LAUNCHES / 2};
  program.n_repeats = 1;

  balun_engine *engine = NULL;
  assert_ok(balun_test_build(&program, device, &engine));
  balun_test_rig rig = balun_test_rig_create(engine);
  assert_true(balun_test_parabola_is_right(&rig, 100, 1));
  balun_test_rig_destroy(&rig);
  balun_engine_destroy(engine);
}

int main(void) {
  setenv("BALUN_CACHE_DIR", "", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(follows_new_sizes_and_bindings),
      cmocka_unit_test(keeps_its_repeats_in_a_file),
      cmocka_unit_test(benchmarks_every_kernel_and_leaves_the_result),
      cmocka_unit_test(refuses_unsound_repeats),
      cmocka_unit_test(runs_the_most_launches_allowed),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}

// The tuner. Which plan wins depends on the clock, so these check what holds for any winner.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "engine/tune/search.h"
#include "engine/tune/testbed.h"
#include "support/runtime.h"
#include "support/scratch_folder.h"

static balun_test_path folder;

static int use_new_cache(void **state) {
  (void)state;
  folder = balun_test_folder();
  return setenv("BALUN_CACHE_DIR", folder.text, 1);
}

static bool count_down(const balun_tune_progress *progress, void *calls_left) {
  assert_true(progress->n_plans >= 1 && progress->speedup >= 1);
  return (*(int *)calls_left)-- > 0;
}

static balun_status tune_parabola(balun_device *device, balun_tune_options options,
                                  balun_engine **out) {
  balun_graph *g = balun_test_parabola_graph();
  balun_status status = balun_tune(g, device, &options, out, ERR);
  balun_graph_destroy(g);
  return status;
}

static balun_engine *compile_and_destroy(balun_graph *g, balun_device *device) {
  balun_engine *engine = NULL;
  assert_ok(balun_compile(g, device, &engine, ERR));
  balun_graph_destroy(g);
  return engine;
}

static void keeps_the_winner_for_later_compiles_and_files(void **state) {
  balun_engine *tuned = NULL, *again = NULL, *loaded = NULL;
  assert_ok(tune_parabola(*state, (balun_tune_options){0}, &tuned));
  balun_tuning first = tuned->info.tuning;
  assert_true(first.tuned && first.tuned_us > 0 && first.tuned_us <= first.default_us);
  assert_int_equal(first.n_rejected, 0);
  assert_in_range(first.n_plans, 1, 2 * BALUN_KNOB_COUNT); // most knobs change nothing here

  balun_tune_options impatient = {.progress = count_down, .user = &(int){0}};
  assert_ok(tune_parabola(*state, impatient, &again));
  balun_test_path path = balun_test_join(&folder, "saved");
  assert_ok(balun_engine_save(tuned, path.text, NULL, ERR));
  assert_ok(balun_engine_load(path.text, *state, &loaded, ERR));

  balun_engine *later[] = {again, loaded, compile_and_destroy(balun_test_parabola_graph(), *state)};
  for (int i = 0; i < BALUN_COUNT(later); i++) {
    assert_false(later[i]->info.compiled);
    assert_true(later[i]->info.tuning.tuned_us == first.tuned_us);
    assert_string_equal(later[i]->info.tuning.strategy, first.strategy);
    balun_test_check_and_destroy(later[i]);
  }
  balun_test_check_and_destroy(tuned);
}

static void a_spent_budget_gives_the_default_and_a_larger_one_tunes_again(void **state) {
  balun_engine *engine = NULL;
  assert_ok(tune_parabola(*state, (balun_tune_options){.seconds = 1e-9}, &engine));
  assert_int_equal(engine->info.tuning.n_plans, 1);
  assert_string_equal(engine->info.tuning.strategy, "default");
  balun_test_check_and_destroy(engine);

  balun_tune_options longer = {.seconds = 1, .progress = count_down, .user = &(int){0}};
  assert_fails(tune_parabola(*state, longer, &engine), BALUN_CANCELLED, "cancelled");
}

static void cancelling_keeps_nothing(void **state) {
  for (int calls = 0; calls < 8; calls += 2) {
    balun_engine *engine = NULL;
    balun_tune_options options = {.progress = count_down, .user = &(int){calls}};
    assert_fails(tune_parabola(*state, options, &engine), BALUN_CANCELLED, "cancelled");
    assert_null(engine);
  }

  balun_engine *plain = compile_and_destroy(balun_test_parabola_graph(), *state);
  assert_true(plain->info.compiled && !plain->info.tuning.tuned);
  balun_test_check_and_destroy(plain);
}

static void takes_run_time_sizes_from_examples(void **state) {
  balun_engine *engine = NULL;
  balun_example example = {(float[]){1, 2, 3}, {1, {BALUN_TEST_BOUND + 1}}};
  balun_tune_options options = {.seconds = 1e-9, .examples = &example};
  assert_fails(tune_parabola(*state, options, &engine), BALUN_INVALID, "expected 0 to 8192");

  example.shape.dims[0] = 3;
  assert_ok(tune_parabola(*state, options, &engine));
  balun_test_check_and_destroy(engine);
}

static void refuses_what_it_cannot_time(void **state) {
  balun_engine *engine = NULL;
  assert_fails(tune_parabola(*state, (balun_tune_options){.seconds = NAN}, &engine), BALUN_INVALID,
               "seconds");

  balun_device *arm = balun_test_open("cpu:armv8-a");
  balun_device *foreign = arm->info.compile_only ? arm : balun_test_open("cpu:x86-64-v2");
  assert_fails(tune_parabola(foreign, (balun_tune_options){0}, &engine), BALUN_UNAVAILABLE,
               "can only compile");
}

// Whether a plan that computes `other` times x passes for one that computes `factor` times x.
static bool passes(balun_device *device, balun_dtype dtype, double factor, double other) {
  balun_engine *engines[2];
  for (int i = 0; i < 2; i++) {
    balun_graph *g = NULL;
    assert_ok(balun_graph_create(&g, ERR));
    balun_tensor *x = balun_input(g, "x", dtype, (balun_shape){1, {100}});
    balun_tensor *gain = balun_scalar(g, dtype, i ? other : factor);
    balun_output(g, "y", balun_binary(g, BALUN_MULTIPLY, x, gain));
    engines[i] = compile_and_destroy(g, device);
  }

  balun_testbed bed = {0};
  assert_ok(balun_testbed_open(&bed, engines[0], NULL, ERR));
  bool accepted = balun_testbed_accepts(&bed, engines[1]);
  balun_testbed_close(&bed);
  balun_engine_destroy(engines[0]);
  balun_engine_destroy(engines[1]);
  return accepted;
}

static void accepts_rounding_and_nothing_more(void **state) {
  assert_true(passes(*state, BALUN_C64, 3, 3.00001));
  assert_false(passes(*state, BALUN_C64, 3, 3.03));
  assert_false(passes(*state, BALUN_F64, 3, 3.00001));
  assert_true(passes(*state, BALUN_F32, NAN, NAN));
  assert_false(passes(*state, BALUN_F32, 3, NAN));
  assert_false(passes(*state, BALUN_F32, INFINITY, 3));
  assert_false(passes(*state, BALUN_I32, 100000, 100001));
}

static void rejects_a_plan_that_writes_nothing(void **state) {
  balun_engine *whole = balun_test_parabola_engine(*state), *cut_short = NULL;
  balun_program program = whole->image.program;
  program.n_launches--;
  assert_ok(balun_test_build(&program, *state, &cut_short));

  balun_testbed bed = {0};
  assert_ok(balun_testbed_open(&bed, whole, NULL, ERR));
  assert_false(balun_testbed_accepts(&bed, cut_short));
  assert_true(balun_testbed_accepts(&bed, whole));
  balun_testbed_close(&bed);
  balun_engine_destroy(cut_short);
  balun_engine_destroy(whole);
}

static void a_winner_has_to_stand_out_from_the_noise(void **state) {
  (void)state;
  const double default_us[] = {100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100};
  const double steady_us[] = {90, 91, 90, 400, 89, 90, 90, 92, 300, 90, 90};
  const double erratic_us[] = {70, 120, 75, 110, 80, 70, 115, 70, 105, 75, 70};
  const double barely_us[] = {99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99};
  assert_true(balun_beats_default(steady_us, default_us));
  assert_false(balun_beats_default(erratic_us, default_us));
  assert_false(balun_beats_default(barely_us, default_us));
}

#define TEST(name) cmocka_unit_test_setup(name, use_new_cache)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(keeps_the_winner_for_later_compiles_and_files),
      TEST(a_spent_budget_gives_the_default_and_a_larger_one_tunes_again),
      TEST(cancelling_keeps_nothing),
      TEST(takes_run_time_sizes_from_examples),
      TEST(refuses_what_it_cannot_time),
      TEST(accepts_rounding_and_nothing_more),
      TEST(rejects_a_plan_that_writes_nothing),
      TEST(a_winner_has_to_stand_out_from_the_noise),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}

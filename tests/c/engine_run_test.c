// Binding, resizing, running and timing a hand-written program, on every device.
#include <pthread.h>

#include "base/numbers.h"
#include "support/runtime.h"

static balun_test_rig parabola_rig(balun_device *device) {
  balun_engine *engine = balun_test_parabola_engine(device);
  balun_test_rig rig = balun_test_rig_create(engine);
  balun_engine_destroy(engine); // the context keeps it alive
  return rig;
}

static void describes_its_ports_and_kernels(void **state) {
  balun_engine *engine = balun_test_parabola_engine(*state);
  const balun_engine_info *info = balun_engine_describe(engine);

  assert_true(info->n_inputs == 1 && info->n_outputs == 1 && info->n_sizes == 1);
  assert_string_equal(info->inputs[0].name, "x");
  assert_int_equal(info->inputs[0].sizes[0], 0);
  assert_int_equal(info->outputs[0].shape.dims[0], BALUN_TEST_BOUND);
  assert_string_equal(info->sizes[0].name, "n");
  assert_int_equal(info->n_kernels, 3);
  assert_string_equal(info->kernels[1].name, "shift");
  assert_string_equal(info->note, "");
  balun_engine_destroy(engine);
}

static void runs_at_every_size(void **state) {
  balun_test_rig rig = parabola_rig(*state);
  for (int length = 0; length <= BALUN_TEST_BOUND; length += length < 128 ? 1 : 63) {
    assert_true(balun_test_parabola_is_right(&rig, length, length));
    assert_int_equal(balun_context_output_shape(rig.context, 0).dims[0], length);
  }
  assert_true(balun_context_done(rig.context));
  balun_test_rig_destroy(&rig);
}

static void runs_from_the_host(void **state) {
  balun_test_rig rig = parabola_rig(*state);
  balun_context *context = rig.context;
  float x[3] = {1, 2, 3}, y[3] = {0};
  balun_host_input in = {"x", x, sizeof x};
  balun_host_output out = {NULL, y, sizeof y};
  assert_fails(balun_context_run_from_host(context, 1, &in, 1, &out, ERR), BALUN_INVALID,
               "is bound to 12");

  for (int length = 0; length <= 3; length++) {
    assert_ok(balun_context_set_size(context, 0, length, ERR));
    assert_ok(balun_context_run_from_host(context, 1, &in, 1, &out, ERR));
    for (int i = 0; i < 3; i++)
      assert_true(y[i] == (i < length ? (3 * x[i] + 1) * x[i] : 0));
  }

  assert_fails(balun_context_run_from_host(context, 1, &in, 0, NULL, ERR), BALUN_INVALID,
               "the engine has 1 and 1");
  in.data = NULL;
  assert_fails(balun_context_run_from_host(context, 1, &in, 1, &out, ERR), BALUN_INVALID, "NULL");
  in.name = "X";
  assert_fails(balun_context_run_from_host(context, 1, &in, 1, &out, ERR), BALUN_INVALID,
               "no array has the name of input 0, \"x\"");
  balun_test_rig_destroy(&rig);
}

// Many runs are in flight at once, each with bindings and a size of its own.
static void rebinding_affects_later_runs_only(void **state) {
  enum { RUNS = 200, STRIDE = 256 };
  static float x[RUNS][STRIDE], y[RUNS][STRIDE];
  for (int run = 0; run < RUNS; run++)
    for (int i = 0; i < STRIDE; i++)
      x[run][i] = y[run][i] = (float)(run + i);

  balun_test_rig rig = parabola_rig(*state);
  char *xs, *ys;
  assert_ok(balun_memory_allocate(*state, sizeof x, (void **)&xs, ERR));
  assert_ok(balun_memory_allocate(*state, sizeof y, (void **)&ys, ERR));
  assert_ok(balun_memory_write(*state, xs, x, sizeof x, ERR));
  assert_ok(balun_context_copy(rig.context, ys, xs, sizeof y, ERR));

  for (int run = 0; run < RUNS; run++) {
    assert_ok(balun_context_set_size(rig.context, 0, run / 2, ERR));
    assert_ok(balun_context_bind_input(rig.context, 0, xs + run * sizeof *x, sizeof *x, ERR));
    assert_ok(balun_context_bind_output(rig.context, 0, ys + run * sizeof *y, sizeof *y, ERR));
    assert_ok(balun_context_run(rig.context, ERR));
  }
  assert_ok(balun_context_wait(rig.context, ERR));
  assert_ok(balun_memory_read(*state, ys, y, sizeof y, ERR));

  for (int run = 0; run < RUNS; run++)
    for (int i = 0; i < STRIDE; i++)
      assert_true(y[run][i] == (i < run / 2 ? 3 * x[run][i] + 1 : 1) * x[run][i]);
  balun_test_rig_destroy(&rig);
  balun_memory_free(*state, xs);
  balun_memory_free(*state, ys);
}

// The producer has a long queue, so a consumer that did not wait would find its input still zero.
static void check_ordering(balun_device *device, bool producer_signals) {
  balun_test_rig producer = parabola_rig(device), consumer = parabola_rig(device);
  float values[] = {0, 1}, result = 0;
  assert_ok(balun_memory_write(device, producer.x, &values[1], sizeof(float), ERR));
  assert_ok(balun_memory_write(device, consumer.x, &values[0], sizeof(float), ERR));
  assert_ok(balun_context_set_size(producer.context, 0, 1, ERR));
  assert_ok(balun_context_set_size(consumer.context, 0, 1, ERR));

  for (int i = 0; i < 500; i++)
    assert_ok(balun_context_run(producer.context, ERR));
  assert_ok(balun_context_copy(producer.context, consumer.x, producer.y, sizeof(float), ERR));

  balun_context *first = producer.context, *second = consumer.context;
  assert_ok(producer_signals
                ? balun_context_signal_stream(first, balun_context_stream(second), ERR)
                : balun_context_wait_for_stream(second, balun_context_stream(first), ERR));
  assert_ok(balun_context_run(second, ERR));
  assert_ok(balun_context_read(second, consumer.y, &result, sizeof result, ERR));
  assert_ok(balun_context_wait(second, ERR));
  assert_true(result == 52); // 1 gives 4, which gives 52

  bool has_default_stream = device->info.language != BALUN_LANGUAGE_OPENCL;
  assert_int_equal(balun_context_wait_for_stream(second, NULL, NULL),
                   has_default_stream ? BALUN_OK : BALUN_INVALID);
  balun_test_rig_destroy(&producer);
  balun_test_rig_destroy(&consumer);
}

static void keeps_order_with_other_streams(void **state) {
  check_ordering(*state, true);
  check_ordering(*state, false);
}

static void *run_many_times(void *rig) {
  for (int i = 0; i < 100; i++)
    if (!balun_test_parabola_is_right(rig, BALUN_TEST_BOUND - i, i))
      return NULL;
  return rig;
}

static void threads_share_an_engine(void **state) {
  balun_engine *engine = balun_test_parabola_engine(*state);
  balun_test_rig rigs[4];
  pthread_t threads[BALUN_COUNT(rigs)];
  for (int i = 0; i < BALUN_COUNT(rigs); i++) {
    rigs[i] = balun_test_rig_create(engine);
    assert_int_equal(pthread_create(&threads[i], NULL, run_many_times, &rigs[i]), 0);
  }

  for (int i = 0; i < BALUN_COUNT(rigs); i++) {
    void *result;
    pthread_join(threads[i], &result);
    assert_non_null(result);
    balun_test_rig_destroy(&rigs[i]);
  }
  balun_engine_destroy(engine);
}

static void names_the_port_that_is_wrong(void **state) {
  balun_test_rig rig = parabola_rig(*state);
  balun_context *c = rig.context;

  assert_fails(balun_context_bind_input(c, 1, rig.x, 4, ERR), BALUN_INVALID, "no input 1");
  assert_fails(balun_context_bind_output(c, -1, rig.y, 4, ERR), BALUN_INVALID, "no output -1");
  assert_fails(balun_context_bind_input(c, 0, NULL, 4, ERR), BALUN_INVALID, "input 0 'x'");
  assert_fails(balun_context_bind_input(c, 0, (char *)rig.x + 1, 4, ERR), BALUN_INVALID, "aligned");
  assert_fails(balun_context_set_size(c, 0, -1, ERR), BALUN_INVALID,
               "'n' is -1: expected 0 to 8192");
  assert_fails(balun_context_set_size(c, 1, 0, ERR), BALUN_INVALID, "no run-time size 1");
  assert_int_equal(balun_context_output_shape(c, 1).rank, -1);

  assert_ok(balun_context_bind_output(c, 0, rig.y, 40, ERR));
  assert_fails(balun_context_run(c, ERR), BALUN_INVALID,
               "output 0 'y' (float32[8192]) needs 32768 bytes, but is bound to 40");
  assert_ok(balun_context_set_size(c, 0, 10, ERR));
  assert_ok(balun_context_run(c, ERR));

  assert_ok(balun_context_bind_output(c, 0, NULL, 0, ERR));
  assert_fails(balun_context_run(c, ERR), BALUN_INVALID, "(float32[10]) is not bound");
  assert_ok(balun_context_set_size(c, 0, 0, ERR));
  assert_ok(balun_context_run(c, ERR));
  balun_test_rig_destroy(&rig);
}

static void refuses_an_output_that_overlaps(void **state) {
  balun_test_rig rig = parabola_rig(*state);
  assert_ok(balun_context_bind_output(rig.context, 0, (char *)rig.x + 64, 1024, ERR));
  assert_ok(balun_context_set_size(rig.context, 0, 16, ERR));
  assert_ok(balun_context_run(rig.context, ERR));

  assert_ok(balun_context_set_size(rig.context, 0, 17, ERR));
  assert_fails(balun_context_run(rig.context, ERR), BALUN_INVALID, "overlaps input 0 'x'");
  balun_test_rig_destroy(&rig);
}

static void runs_programs_with_nothing_to_do(void **state) {
  balun_device *device = *state;
  balun_program program = balun_test_parabola_program(&device->target);
  balun_launch empty = program.launches[0];
  empty.groups = 0;
  program.launches = &empty;

  for (program.n_launches = 0; program.n_launches <= 1; program.n_launches++) {
    balun_engine *engine = NULL;
    assert_ok(balun_test_build(&program, device, &engine));
    balun_test_rig rig = balun_test_rig_create(engine);
    assert_true(balun_test_parabola_is_right(&rig, 0, 0));
    assert_ok(balun_context_benchmark(rig.context, 0, &(balun_timing){0}, ERR));
    balun_test_rig_destroy(&rig);
    balun_engine_destroy(engine);
  }
}

static void benchmarks_give_consistent_figures(void **state) {
  balun_test_rig rig = parabola_rig(*state);
  assert_true(balun_test_parabola_is_right(&rig, BALUN_TEST_BOUND, 0));

  balun_timing t = {0};
  assert_ok(balun_context_benchmark(rig.context, 0.02, &t, ERR));
  assert_true(t.runs >= 3 && t.device_us > 0 && t.call_min_us > 0);
  assert_true(t.call_min_us <= t.call_us && t.call_us <= t.call_p99_us);

  double kernel_us[3] = {0};
  assert_ok(balun_context_benchmark_kernels(rig.context, 0.02, kernel_us, ERR));
  assert_true(kernel_us[0] > 0 && kernel_us[1] > 0 && kernel_us[2] > 0);

  assert_fails(balun_context_benchmark(rig.context, -1, &t, ERR), BALUN_INVALID, "-1 seconds");
  assert_true(balun_test_parabola_is_right(&rig, 100, 1));
  balun_test_rig_destroy(&rig);
}

static void a_device_waits_for_its_contexts(void **state) {
  balun_test_rig rig = parabola_rig(*state);
  for (int i = 0; i < 200; i++)
    assert_ok(balun_context_run(rig.context, ERR));

  assert_ok(balun_device_wait(*state, ERR));
  assert_true(balun_context_done(rig.context));
  balun_test_rig_destroy(&rig);
}

static void reports_running_out_of_memory(void **state) {
  void *memory;
  assert_fails(balun_memory_allocate(*state, SIZE_MAX / 2 + 1, &memory, ERR), BALUN_NO_MEMORY,
               "out of memory");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(describes_its_ports_and_kernels),
      cmocka_unit_test(runs_at_every_size),
      cmocka_unit_test(runs_from_the_host),
      cmocka_unit_test(rebinding_affects_later_runs_only),
      cmocka_unit_test(keeps_order_with_other_streams),
      cmocka_unit_test(threads_share_an_engine),
      cmocka_unit_test(names_the_port_that_is_wrong),
      cmocka_unit_test(refuses_an_output_that_overlaps),
      cmocka_unit_test(runs_programs_with_nothing_to_do),
      cmocka_unit_test(benchmarks_give_consistent_figures),
      cmocka_unit_test(a_device_waits_for_its_contexts),
      cmocka_unit_test(reports_running_out_of_memory),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}

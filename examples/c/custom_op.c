// Writes one portable kernel, a peak detector, and runs it as an operation of a graph.
#include <balun/balun.h>
#include <stdio.h>
#include <stdlib.h>

enum { N_CHANNELS = 4, N_SAMPLES = 1000 };

static balun_error err;

static void check(balun_status status) {
  if (status != BALUN_OK) {
    fprintf(stderr, "custom_op: %s\n", err.message);
    exit(1);
  }
}

// For each channel of x[sample, channel], level = max(|x|, 0.99 level) from sample to sample.
static balun_tape *write_kernel(void) {
  balun_tape *t;
  check(balun_tape_create(&t, &err));
  balun_ref x = balun_tape_operand(t, 0, BALUN_F32);
  balun_ref levels = balun_tape_result(t, 0, BALUN_F32);
  balun_ref width = balun_tape_integer(t, BALUN_I32, N_CHANNELS);
  balun_ref decay = balun_tape_float(t, BALUN_F32, 0.99);

  balun_ref channel = balun_tape_parallel(t, N_CHANNELS);
  balun_ref sample = balun_tape_loop(t, N_SAMPLES);
  balun_ref level = balun_tape_carry(t, balun_tape_float(t, BALUN_F32, 0));
  balun_ref row = balun_tape_binary(t, BALUN_MULTIPLY, sample, width);
  balun_ref value = balun_tape_load(t, x, balun_tape_binary(t, BALUN_ADD, row, channel));
  balun_ref size = balun_tape_unary(t, BALUN_ABS, value);
  balun_ref faded = balun_tape_binary(t, BALUN_MULTIPLY, level, decay);
  balun_tape_update(t, level, balun_tape_binary(t, BALUN_MAXIMUM, size, faded));
  balun_tape_end(t);

  balun_tape_store(t, levels, channel, level, BALUN_NO_REF);
  balun_tape_end(t);
  return t;
}

static balun_engine *compile_detector(balun_device *device) {
  balun_tape *tape = write_kernel();
  balun_custom_op op = {
      .name = "peak",
      .n_operands = 1,
      .n_results = 1,
      .results = &(balun_custom_result){BALUN_F32, {1, {N_CHANNELS}}},
      .tape = tape,
  };

  balun_graph *g;
  check(balun_graph_create(&g, &err));
  balun_tensor *x = balun_input(g, "x", BALUN_F32, (balun_shape){2, {N_SAMPLES, N_CHANNELS}});
  balun_tensor *levels;
  balun_custom(g, &op, &x, &levels);
  balun_output(g, "levels", levels);
  balun_tape_destroy(tape);

  balun_engine *engine;
  check(balun_compile(g, device, &engine, &err));
  balun_graph_destroy(g);
  return engine;
}

int main(void) {
  balun_device *device;
  check(balun_device_open(NULL, &device, &err));
  balun_engine *engine = compile_detector(device);

  static float clicks[N_SAMPLES][N_CHANNELS], levels[N_CHANNELS];
  for (int channel = 0; channel < N_CHANNELS; channel++)
    clicks[N_SAMPLES - 1 - 100 * channel][channel] = -1;

  void *x, *y;
  check(balun_memory_allocate(device, sizeof clicks, &x, &err));
  check(balun_memory_allocate(device, sizeof levels, &y, &err));
  check(balun_memory_write(device, x, clicks, sizeof clicks, &err));

  balun_context *context;
  check(balun_context_create(engine, &context, &err));
  check(balun_context_bind_input(context, 0, x, sizeof clicks, &err));
  check(balun_context_bind_output(context, 0, y, sizeof levels, &err));
  check(balun_context_run(context, &err));
  check(balun_context_read(context, y, levels, sizeof levels, &err));
  check(balun_context_wait(context, &err));
  for (int channel = 0; channel < N_CHANNELS; channel++)
    printf("%3d samples after a click, the level is %.3f\n", 100 * channel, levels[channel]);

  balun_context_destroy(context);
  balun_memory_free(device, x);
  balun_memory_free(device, y);
  balun_engine_destroy(engine);
  return 0;
}

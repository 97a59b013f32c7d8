// Builds a moving average from C, compiles it once, and runs it on blocks of several lengths.
//
//   filter [ENGINE]    also saves the engine there
#include <balun/balun.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_BLOCK = 4096, N_TAPS = 16 };

static balun_error err;

static void check(balun_status status) {
  if (status != BALUN_OK) {
    fprintf(stderr, "filter: %s\n", err.message);
    exit(1);
  }
}

static balun_engine *compile_filter(balun_device *device) {
  float weights[N_TAPS];
  for (int i = 0; i < N_TAPS; i++)
    weights[i] = 1.0f / N_TAPS;

  // The builders need no checks: the graph remembers its first fault, and compiling reports it.
  balun_graph *g;
  check(balun_graph_create(&g, &err));
  int length = balun_size(g, "length", LONGEST_BLOCK);
  balun_tensor *x =
      balun_bounded_input(g, "x", BALUN_F32, (balun_shape){1, {LONGEST_BLOCK}}, &length);
  balun_tensor *taps = balun_constant(g, BALUN_F32, (balun_shape){1, {N_TAPS}}, weights);
  balun_output(g, "y", balun_filter(g, x, taps, 1));

  balun_engine *engine;
  check(balun_compile(g, device, &engine, &err));
  balun_graph_destroy(g);
  return engine;
}

int main(int argc, char **argv) {
  balun_device *device;
  check(balun_device_open(NULL, &device, &err));
  balun_engine *engine = compile_filter(device);
  if (argc > 1)
    check(balun_engine_save(engine, argv[1], "a moving average", &err));

  static float ramp[LONGEST_BLOCK], result[LONGEST_BLOCK];
  for (int i = 0; i < LONGEST_BLOCK; i++)
    ramp[i] = (float)i;

  void *x, *y;
  check(balun_memory_allocate(device, sizeof ramp, &x, &err));
  check(balun_memory_allocate(device, sizeof result, &y, &err));
  check(balun_memory_write(device, x, ramp, sizeof ramp, &err));

  balun_context *context;
  check(balun_context_create(engine, &context, &err));
  check(balun_context_bind_input(context, 0, x, sizeof ramp, &err));
  check(balun_context_bind_output(context, 0, y, sizeof result, &err));

  for (int length = N_TAPS; length <= LONGEST_BLOCK; length *= 4) {
    check(balun_context_set_size(context, 0, length, &err));
    int n_results = (int)balun_context_output_shape(context, 0).dims[0];

    check(balun_context_run(context, &err));
    check(balun_context_read(context, y, result, n_results * sizeof(float), &err));
    check(balun_context_wait(context, &err));
    printf("%4d samples in, %4d out, the last is %g\n", length, n_results, result[n_results - 1]);
  }

  balun_context_destroy(context);
  balun_memory_free(device, x);
  balun_memory_free(device, y);
  balun_engine_destroy(engine);
  return 0;
}

// The time from submitting a slot until the host sees it done, in each mode, for one saved engine
// with its data on the device.
//
//   slot_latency ENGINE [SLOTS]
#include <balun/balun.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Between beginning a slot and submitting it, as on a clock: an armed graph needs time to start.
static const double pause_us = 15;

static balun_error err;

static void check(balun_status status) {
  if (status != BALUN_OK) {
    fprintf(stderr, "slot_latency: %s\n", err.message);
    exit(1);
  }
}

static double now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static balun_pipeline *wrap(balun_engine *engine) {
  const balun_engine_info *info = balun_engine_describe(engine);
  balun_pipeline *pipeline;
  check(balun_pipeline_create(info->device, &pipeline, &err));
  check(balun_pipeline_add_engine(pipeline, "engine", engine, &err));

  for (int i = 0; i < info->n_inputs; i++) {
    char name[32], port[32];
    snprintf(name, sizeof name, "input%d", i);
    snprintf(port, sizeof port, "engine.%d", i);
    check(balun_pipeline_add_input(pipeline, name, info->inputs[i].dtype, info->inputs[i].shape,
                                   BALUN_ON_DEVICE, &err));
    check(balun_pipeline_connect(pipeline, name, port, &err));
  }
  return pipeline;
}

static balun_statistics measure(balun_pipeline *pipeline, balun_mode mode, long n_slots) {
  balun_runner *runner;
  check(balun_runner_create(pipeline, &(balun_runner_options){.mode = mode}, &runner, &err));

  for (long i = 0; i < n_slots; i++) {
    balun_slot *slot;
    check(balun_runner_begin(runner, &slot, &err));
    for (double end_us = now_us() + pause_us; now_us() < end_us;)
      continue;
    check(balun_slot_submit(slot, &err));
    check(balun_runner_wait(runner, NULL, &err));
  }

  balun_statistics statistics = balun_runner_statistics(runner);
  balun_runner_destroy(runner);
  return statistics;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: slot_latency ENGINE [SLOTS]\n");
    return 2;
  }
  long n_slots = argc > 2 ? strtol(argv[2], NULL, 10) : 200000;

  balun_engine *engine;
  check(balun_engine_load(argv[1], NULL, &engine, &err));
  balun_pipeline *pipeline = wrap(engine);

  const char *names[] = {
      [BALUN_MODE_GRAPH] = "graph", [BALUN_MODE_STREAM] = "stream", [BALUN_MODE_ARMED] = "armed"};
  printf("%-8s %8s %8s %8s %8s  (us, %ld slots)\n", "", "median", "p99", "p99.9", "max", n_slots);
  for (balun_mode mode = 0; mode <= BALUN_MODE_ARMED; mode++) {
    balun_statistics s = measure(pipeline, mode, n_slots);
    printf("%-8s %8.2f %8.2f %8.2f %8.2f\n", names[mode], s.median_us, s.p99_us, s.p999_us,
           s.max_us);
    fflush(stdout);
  }

  balun_pipeline_destroy(pipeline);
  balun_engine_destroy(engine);
  return 0;
}

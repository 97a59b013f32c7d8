// Runs a saved pipeline every 500 microseconds, armed, for some seconds or until Ctrl-C. Its input
// "slot", a uint32 on the host, gets the number of each tick.
//
//   slot_clock PIPELINE SECONDS
#include <balun/balun.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static balun_runner *runner;
static balun_error err;

static void check(balun_status status) {
  if (status != BALUN_OK && status != BALUN_CANCELLED) {
    fprintf(stderr, "slot_clock: %s\n", err.message);
    exit(1);
  }
}

static void interrupt(int signal_number) {
  (void)signal_number;
  balun_runner_cancel(runner);
}

static void fill(const balun_tick *tick) {
  uint32_t *number = balun_slot_memory(tick->slot, "slot");
  if (number)
    *number = (uint32_t)tick->number;
}

int main(int argc, char **argv) {
  double n_ticks = argc == 3 ? strtod(argv[2], NULL) * 2000 : 0;
  if (!(n_ticks >= 1 && n_ticks < 1e18)) {
    fprintf(stderr, "usage: slot_clock PIPELINE SECONDS\n");
    return 2;
  }

  balun_pipeline *pipeline;
  check(balun_pipeline_load(argv[1], NULL, &pipeline, &err));
  balun_runner_options options = {.mode = BALUN_MODE_ARMED};
  check(balun_runner_create(pipeline, &options, &runner, &err));

  signal(SIGINT, interrupt);
  balun_clock clock = {.period_us = 500, .n_ticks = (uint64_t)n_ticks, .fill = fill};
  check(balun_runner_run_clock(runner, &clock, &err));
  signal(SIGINT, SIG_DFL);

  balun_statistics s = balun_runner_statistics(runner);
  printf("%" PRIu64 " slots, %" PRIu64 " late, %" PRIu64 " skipped\n", s.slots, s.late, s.skipped);
  printf("median %.1f us, p99 %.1f us, max %.1f us\n", s.median_us, s.p99_us, s.max_us);

  balun_runner_destroy(runner);
  balun_pipeline_destroy(pipeline);
  return 0;
}

// --tune: the library's tuner, with a line of progress on a terminal and a clean stop on Ctrl-C.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "commands/commands.h"

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number) {
  (void)number;
  interrupted = 1;
}

static void show_line(const char *line) {
  if (isatty(STDERR_FILENO))
    fprintf(stderr, "\r%s\033[K", line);
}

static bool show_progress(const balun_tune_progress *progress, void *user) {
  (void)user;
  show_line(progress->summary);
  return !interrupted;
}

// The handler serves once, so a second Ctrl-C ends even a run that never returns.
static balun_status tune_interruptibly(const balun_engine *engine,
                                       const balun_tune_options *options, balun_engine **out,
                                       balun_error *err) {
  struct sigaction before;
  struct sigaction ours = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
  sigaction(SIGINT, NULL, &before);
  if (before.sa_handler != SIG_IGN)
    sigaction(SIGINT, &ours, NULL);

  balun_status status = balun_engine_tune(engine, options, out, err);
  sigaction(SIGINT, &before, NULL);
  show_line("");
  return interrupted ? balun_cli_fail(err, BALUN_CANCELLED, "tuning was interrupted") : status;
}

balun_status balun_cli_tune(const balun_options *options, balun_engine **engine, balun_error *err) {
  balun_example *examples = calloc(balun_engine_describe(*engine)->n_inputs + 1, sizeof *examples);
  if (!examples)
    return balun_cli_no_memory(err);
  for (int i = 0; i < options->files.count; i++)
    examples[i] = (balun_example){options->files.arrays[i].data, options->files.arrays[i].shape};

  balun_engine *tuned = NULL;
  balun_tune_options tuning = {options->tune_seconds, examples, .progress = show_progress};
  balun_status status = tune_interruptibly(*engine, &tuning, &tuned, err);
  free(examples);
  balun_engine_destroy(*engine);
  *engine = tuned;
  return status;
}

void balun_cli_print_tuning(const balun_tuning *tuning) {
  if (tuning->tuned)
    printf("  tuned   %.2fx, from %.1f to %.1f us: %s (plans timed: %d, rejected: %d)\n",
           tuning->default_us / tuning->tuned_us, tuning->default_us, tuning->tuned_us,
           tuning->strategy, tuning->n_plans, tuning->n_rejected);
}

json_t *balun_cli_json_tuning(const balun_tuning *tuning) {
  if (!tuning->tuned)
    return NULL;
  return json_pack("{s:f, s:f, s:o, s:i, s:i}", "default_us", tuning->default_us, "tuned_us",
                   tuning->tuned_us, "strategy", balun_cli_json_text(tuning->strategy), "plans",
                   tuning->n_plans, "rejected", tuning->n_rejected);
}

// Reports on each 30 s of int16 samples on standard input, with the project that ecg.py exports.
#include <stdio.h>

#include "heart_engine.h"

enum { SAMPLES = 10800, BINS = 17 };

static const char *report(heart_engine *engine, const int16_t *counts) {
  float bpm, histogram[BINS];
  int32_t oddest[3];
  const void *inputs[HEART_ENGINE_INPUTS] = {[HEART_ENGINE_INPUT_COUNTS] = counts};
  void *outputs[HEART_ENGINE_OUTPUTS] = {
      [HEART_ENGINE_OUTPUT_BPM] = &bpm,
      [HEART_ENGINE_OUTPUT_ODDEST] = oddest,
      [HEART_ENGINE_OUTPUT_HISTOGRAM] = histogram,
  };
  const char *fault = heart_engine_run_from_host(engine, NULL, inputs, outputs);
  if (fault)
    return fault;

  printf("%.3f beats a minute\n", bpm);
  printf("oddest at samples %d %d %d\n", oddest[0], oddest[1], oddest[2]);
  printf("intervals");
  for (int bin = 0; bin < BINS; bin++)
    printf(" %.0f", histogram[bin]);
  printf("\n");
  return NULL;
}

int main(void) {
  static int16_t counts[SAMPLES];
  heart_engine *engine = NULL;
  const char *fault = heart_engine_create(&engine);
  while (!fault && fread(counts, sizeof counts, 1, stdin) == 1)
    fault = report(engine, counts);

  if (fault)
    fprintf(stderr, "monitor: %s\n", fault);
  heart_engine_destroy(engine);
  return fault != NULL;
}

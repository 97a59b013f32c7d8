// The tuner's search for the fastest plan of a graph.
#ifndef BALUN_ENGINE_TUNE_SEARCH_H
#define BALUN_ENGINE_TUNE_SEARCH_H

#include "engine/engine.h"

// Gives the image of the winner, or of the default plan, with a record of the tuning in it.
// `options->seconds` is the real budget here, not 0 for the default.
balun_status balun_search(balun_bytes graph, balun_device *device,
                          const balun_tune_options *options, balun_blob *image, balun_error *err);

enum { BALUN_FINAL_ROUNDS = 11 };

// Whether a plan is faster than the default by more than the noise, from their times in each round.
bool balun_beats_default(const double *plan_us, const double *default_us);

#endif

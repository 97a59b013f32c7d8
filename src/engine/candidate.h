// One plan of a graph, on its way from a strategy to a program to an engine. A plain compilation
// makes one, and the tuner many.
#ifndef BALUN_ENGINE_CANDIDATE_H
#define BALUN_ENGINE_CANDIDATE_H

#include "base/digest.h"
#include "engine/engine.h"

typedef struct balun_candidate {
  balun_bytes graph;
  balun_device *device;
  balun_strategy strategy;
  balun_error fault; // its status is BALUN_OK until a step fails

  balun_graph *copy; // owns the program, until that is compiled
  balun_program program;
  balun_digest digest; // equal for programs that run the same code in the same way

  balun_engine *engine;
  double cost; // its time as a fraction of the default plan's, or 0 if it has not been timed
} balun_candidate;

// Both work on all the candidates at once, in parallel threads, and return when all are done.
void balun_candidates_schedule(balun_candidate **candidates, int count);
void balun_candidates_compile(balun_candidate **candidates, int count);

// Both steps, for one candidate.
balun_status balun_candidate_build(balun_candidate *candidate, balun_error *err);

// Frees the program and the engine. The strategy and the digest stay.
void balun_candidate_drop(balun_candidate *candidate);

#endif

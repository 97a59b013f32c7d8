// Seeded random programs, with inputs, built from every kind of operation.
//
// They are numerically tame on purpose: values stay near 1, matrices are well conditioned, and only
// exact values decide a branch. So any large difference from the interpreter is a fault.
#ifndef BALUN_TESTS_RANDOM_PROGRAM_H
#define BALUN_TESTS_RANDOM_PROGRAM_H

#include "base/text.h"
#include "graph/node.h"

typedef struct balun_random_program {
  balun_graph *g; // owns everything here
  BALUN_LIST(const void *) inputs;
  int64_t length;   // of the run-time size, if the graph has one
  balun_text story; // the operations, for a failure's message
} balun_random_program;

// A bounded program's first input has a run-time length, which some operations refuse.
balun_random_program balun_random_program_create(uint64_t seed, bool is_bounded);

#endif

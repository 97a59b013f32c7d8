// The reference interpreter: the oracle for tests, and the constant folder. It is plain and slow,
// and never runs a user's program.
#ifndef BALUN_GRAPH_INTERPRET_INTERPRET_H
#define BALUN_GRAPH_INTERPRET_INTERPRET_H

#include "graph/node.h"

// Arrays are dense at the lengths that `sizes` give; NULL means the bounds.
balun_status balun_interpret(const balun_graph *g, const int64_t *sizes, const void *const *inputs,
                             void *const *outputs, balun_error *err);

#endif

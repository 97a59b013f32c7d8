// Reading StableHLO, the format that JAX lowers to.
#ifndef BALUN_STABLEHLO_H
#define BALUN_STABLEHLO_H

#include "balun/graph.h"

// Reads a module in MLIR's text form and builds the graph of its `main` function. `name` stands
// for the text in messages, usually as a file name. The text needs no terminating zero.
BALUN_API balun_status balun_stablehlo_read(const char *text, size_t length, const char *name,
                                            balun_graph **out, balun_error *err);

#endif

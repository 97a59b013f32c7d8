// Checks a compiled graph against the reference interpreter.
#ifndef BALUN_TESTS_COMPARE_H
#define BALUN_TESTS_COMPARE_H

#include "balun/balun.h"

// Compiles and runs the graph with guard bytes around its outputs, and fails with a message unless
// they stay intact and each element is within `tolerance` times its own size plus the typical one.
// `n_kernels` may be NULL.
balun_status balun_test_compare(const balun_graph *g, balun_device *device,
                                const void *const *inputs, double tolerance, int *n_kernels,
                                balun_error *err);

#endif

// The interpreter's transforms and factorizations, in double precision.
#ifndef BALUN_GRAPH_INTERPRET_TRANSFORMS_H
#define BALUN_GRAPH_INTERPRET_TRANSFORMS_H

#include <complex.h>

#include "graph/node.h"

// Each computes the node `x` from dense operands, in which a real number has no imaginary part.
// `out` starts as zeros. The operands may be overwritten.

// FFT and BUTTERFLY.
void balun_interpret_transform(balun_arena *arena, const balun_node *x, const double complex *in,
                               double complex *out);

// CHOLESKY, SOLVE, LU, QR, REFLECT and EIGH.
void balun_interpret_matrices(const balun_node *x, double complex *const *in, double complex *out);

#endif

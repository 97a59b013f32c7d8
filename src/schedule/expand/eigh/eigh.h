// The parts of a Hermitian eigendecomposition. Each takes a fixed number of steps, so that the time
// is the same on any data, and expects a matrix whose largest element is about 1.
#ifndef BALUN_SCHEDULE_EXPAND_EIGH_EIGH_H
#define BALUN_SCHEDULE_EXPAND_EIGH_EIGH_H

#include <float.h>

#include "schedule/expand/matrix.h"

// Both are [n, n]: row k has the k-th vector, and the k-th value throughout. Values are real.
typedef struct balun_spectrum {
  value values, vectors;
} balun_spectrum;

enum { BALUN_LARGEST_BY_JACOBI = 8 };

// Its values are in no order.
balun_spectrum balun_jacobi(balun_graph *g, value a);

// A real tridiagonal matrix T, and the reflectors whose product Q gives a = Q T Q^H.
typedef struct balun_tridiagonal {
  value diagonal, beside; // one row each; element k of the second is in row k + 1 and column k
  value reflectors;       // as REFLECT takes them
} balun_tridiagonal;

balun_tridiagonal balun_tridiagonalize(balun_graph *g, value a);
// The spectrum of T, in ascending order.
balun_spectrum balun_divide_and_conquer(balun_graph *g, const balun_tridiagonal *t);

// In each column j: how many values come before the j-th, where every row of `values` has them all.
value balun_ranks(const balun_frame *f, value values);

static inline double balun_epsilon(value x) {
  return balun_dtype_real(x->dtype) == BALUN_F64 ? DBL_EPSILON : FLT_EPSILON;
}

#endif

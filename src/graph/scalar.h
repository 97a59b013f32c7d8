// One element of any type, and the reference meaning of the elementwise operations.
#ifndef BALUN_GRAPH_SCALAR_H
#define BALUN_GRAPH_SCALAR_H

#include "graph/op.h"

// Floats and complex numbers use `re` and `im`, already rounded to their type. Integers and
// booleans use `integer`, extended to 64 bits as their type says. Unused fields are zero.
typedef struct balun_element {
  double re, im;
  int64_t integer;
} balun_element;

balun_element balun_element_load(balun_dtype dtype, const void *array, int64_t position);
void balun_element_store(balun_dtype dtype, void *array, int64_t position, balun_element x);

// `value` converted to `dtype`.
balun_element balun_element_of(balun_dtype dtype, double value);

// Applies an elementwise op whose last operand has type `from` and whose result has type `to`.
// Where StableHLO leaves a choice: x / 0 has all bits set, x % 0 is x, the lowest integer / -1 is
// itself, and a float converts to an integer by saturation, NaN giving 0.
balun_element balun_element_apply(balun_op op, balun_dtype from, balun_dtype to,
                                  const balun_element *operands);

// The value that changes nothing when combined by ADD, MUL, MIN, MAX, AND, OR or XOR.
balun_element balun_element_identity(balun_op combiner, balun_dtype dtype);

// exp(2 pi i turns / n), exact on the axes and symmetric about the diagonals.
balun_element balun_root_of_unity(int64_t turns, int64_t n);

#endif

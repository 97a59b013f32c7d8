// The interpreter's values: how a node's elements are read, and how a node is computed from them.
#ifndef BALUN_GRAPH_INTERPRET_VALUES_H
#define BALUN_GRAPH_INTERPRET_VALUES_H

#include "graph/node.h"

typedef struct balun_values {
  balun_element **stored; // by node id; NULL for a node that is computed wherever it is read
  int64_t *symbols;
  balun_arena *scratch; // released after each node
} balun_values;

// Steps to the next position in row-major order over axes [first, end), and says if there is one.
bool balun_next_position(const balun_shape *shape, int first, int end, int64_t *position);

int64_t balun_offset_of(const balun_shape *shape, const int64_t *position);

// Gives all elements of x.
void balun_values_read(const balun_values *v, const balun_node *x, balun_element *out);

// Computes x, which is not a port or a part of a loop, from its operands.
void balun_values_compute(const balun_values *v, const balun_node *x, balun_element *out);

// Computes a CUSTOM_RESULT from the operands of its op.
void balun_values_custom_result(const balun_values *v, const balun_node *x, balun_element *out);

#endif

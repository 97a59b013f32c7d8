// Short names for elementwise nodes, so that a lowering reads like its formula.
#ifndef BALUN_GRAPH_OPS_FORMULA_H
#define BALUN_GRAPH_OPS_FORMULA_H

#include <math.h>

#include "graph/ops/builder.h"

typedef const balun_node *value;

// The number `constant`, with x's type and shape.
static inline value like(balun_graph *g, value x, double constant) {
  return balun_node_fill(g, x->dtype, &x->shape, balun_element_of(x->dtype, constant));
}

static inline value unary(balun_graph *g, balun_op op, value x) {
  return balun_node_unary(g, op, x);
}

static inline value binary(balun_graph *g, balun_op op, value x, value y) {
  return balun_node_binary(g, op, x, y);
}

static inline value add(balun_graph *g, value x, value y) {
  return binary(g, BALUN_OP_ADD, x, y);
}

static inline value subtract(balun_graph *g, value x, value y) {
  return binary(g, BALUN_OP_SUB, x, y);
}

static inline value multiply(balun_graph *g, value x, value y) {
  return binary(g, BALUN_OP_MUL, x, y);
}

static inline value divide(balun_graph *g, value x, value y) {
  return binary(g, BALUN_OP_DIV, x, y);
}

static inline value negate(balun_graph *g, value x) {
  return unary(g, BALUN_OP_NEG, x);
}

static inline value conjugate(balun_graph *g, value x) {
  return balun_dtype_is(x->dtype, BALUN_COMPLEXES) ? unary(g, BALUN_OP_CONJ, x) : x;
}

static inline value times(balun_graph *g, value x, double constant) {
  return multiply(g, x, like(g, x, constant));
}

static inline value plus(balun_graph *g, value x, double constant) {
  return add(g, x, like(g, x, constant));
}

static inline value equals(balun_graph *g, value x, double constant) {
  return binary(g, BALUN_OP_EQ, x, like(g, x, constant));
}

static inline value below(balun_graph *g, value x, double constant) {
  return binary(g, BALUN_OP_LT, x, like(g, x, constant));
}

static inline value above(balun_graph *g, value x, double constant) {
  return binary(g, BALUN_OP_LT, like(g, x, constant), x);
}

static inline value both(balun_graph *g, value x, value y) {
  return binary(g, BALUN_OP_AND, x, y);
}

static inline value either(balun_graph *g, value x, value y) {
  return binary(g, BALUN_OP_OR, x, y);
}

static inline value pick(balun_graph *g, value condition, value if_true, value if_false) {
  return balun_node_select(g, condition, if_true, if_false);
}

// The name of `f`, which is checked to be a function, and the classes of type that it takes.
const char *balun_function_name(balun_graph *g, const char *op, balun_function f);
int balun_function_classes(balun_function f);

// The core op that does `f` on operands of this type, or BALUN_OP_COUNT if none does.
balun_op balun_function_op(balun_function f, balun_dtype dtype);

// A function of complex operands that the core lacks, other than the "greater" comparisons.
// `y` is NULL for one operand.
value balun_lower_complex(balun_graph *g, balun_function f, value x, value y);

static inline value transposed(balun_graph *g, value x) {
  return balun_swap_axes(g, x, x->shape.rank - 2, x->shape.rank - 1);
}

#endif

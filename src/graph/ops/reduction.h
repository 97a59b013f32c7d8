// The form that reductions, contractions and windows all take: a view, or a product of two, over
// the axes of the result followed by the axes that are combined.
#ifndef BALUN_GRAPH_OPS_REDUCTION_H
#define BALUN_GRAPH_OPS_REDUCTION_H

#include "graph/ops/builder.h"

typedef struct balun_reduction {
  balun_shape result;
  balun_shape space; // of the terms; it may lack axes of length 1
  int n_combined;    // trailing axes of the space
  // The positions along each axis of the result and each combined axis, as variables of the space.
  const balun_index *kept[BALUN_MAX_RANK], *combined[BALUN_MAX_RANK];
} balun_reduction;

// Checks both shapes.
balun_reduction balun_reduction_over(balun_graph *g, const char *op, const balun_shape *result,
                                     const balun_shape *combined);

// Checks that `f` is a combiner that takes x's type, and returns its core op.
balun_op balun_combiner(balun_graph *g, const char *op, balun_function f, const balun_tensor *x);

// Combines x[map] over the reduction's space.
const balun_node *balun_combine(balun_graph *g, const balun_reduction *r, balun_op combiner,
                                const balun_node *x, const balun_index *const *map);

// Checks that the product of x and y can be given in `dtype`.
void balun_check_product(balun_graph *g, const char *op, const balun_tensor *x,
                         const balun_tensor *y, balun_dtype dtype);

// Converts an operand to the type in which products for a result of `dtype` are formed.
balun_tensor *balun_factor_for(balun_graph *g, balun_tensor *x, balun_dtype dtype);

// Sums x[x_map] y[y_map] over the reduction's space. The operands come from balun_factor_for.
const balun_node *balun_sum_products(balun_graph *g, const balun_reduction *r, const balun_node *x,
                                     const balun_index *const *x_map, const balun_node *y,
                                     const balun_index *const *y_map, balun_dtype dtype);

#endif

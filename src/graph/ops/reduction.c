// Laying out the space of a reduction, and combining terms over it.
#include "graph/ops/reduction.h"

#include "graph/ops/formula.h"

static const balun_index *add_axis(balun_graph *g, const char *op, balun_shape *space,
                                   int64_t extent, bool keep_unit) {
  if (extent == 1 && !keep_unit)
    return balun_index_constant(&g->pool, 0);
  balun_append_axis(g, op, space, extent);
  return balun_index_variable(&g->pool, space->rank - 1, extent);
}

balun_reduction balun_reduction_over(balun_graph *g, const char *op, const balun_shape *result,
                                     const balun_shape *combined) {
  balun_check_shape(g, op, result);
  balun_check_shape(g, op, combined);

  balun_reduction r = {.result = *result};
  for (int k = 0; k < combined->rank; k++)
    r.n_combined += combined->dims[k] != 1;

  bool has_room = result->rank + r.n_combined <= BALUN_MAX_RANK;
  for (int k = 0; k < result->rank; k++)
    r.kept[k] = add_axis(g, op, &r.space, result->dims[k], has_room);
  for (int k = 0; k < combined->rank; k++)
    r.combined[k] = add_axis(g, op, &r.space, combined->dims[k], false);
  return r;
}

balun_op balun_combiner(balun_graph *g, const char *op, balun_function f, const balun_tensor *x) {
  const char *name = balun_function_name(g, op, f);
  if (f != BALUN_ADD && f != BALUN_MULTIPLY && f != BALUN_MINIMUM && f != BALUN_MAXIMUM &&
      f != BALUN_AND && f != BALUN_OR && f != BALUN_XOR)
    balun_invalid(g, op, "got %s, need add, multiply, minimum, maximum, and, or, or xor", name);
  balun_check_class(g, op, x, balun_function_classes(f));

  balun_op combiner = balun_function_op(f, x->node->dtype);
  if (combiner == BALUN_OP_COUNT)
    balun_unsupported(g, op, "cannot combine %s by %s", balun_tensor_text(g, x), name);
  return combiner;
}

static value combine_terms(balun_graph *g, const balun_reduction *r, balun_op combiner,
                           value terms) {
  value combined = r->n_combined ? balun_node_reduce(g, combiner, terms, r->n_combined) : terms;
  if (combined->shape.rank == r->result.rank)
    return combined;
  return balun_reshape(g, balun_tensor_of(g, combined, NULL), r->result)->node;
}

value balun_combine(balun_graph *g, const balun_reduction *r, balun_op combiner, value x,
                    const balun_index *const *map) {
  if (balun_is_empty(&r->space))
    return balun_node_fill(g, x->dtype, &r->result, balun_element_identity(combiner, x->dtype));
  return combine_terms(g, r, combiner, balun_view(g, x, &r->space, map));
}

void balun_check_product(balun_graph *g, const char *op, const balun_tensor *x,
                         const balun_tensor *y, balun_dtype dtype) {
  balun_check_dtype(g, op, dtype);
  int classes = balun_dtype_is(dtype, BALUN_COMPLEXES) ? BALUN_ANY
                : balun_dtype_is(dtype, BALUN_FLOATS)  ? BALUN_ORDERED
                : dtype == BALUN_BOOL                  ? BALUN_BOOLS
                                                       : BALUN_BITS;
  if (!balun_dtype_is(x->node->dtype, classes) || !balun_dtype_is(y->node->dtype, classes))
    balun_invalid(g, op, "%s cannot hold products of %s and %s", balun_dtype_name(dtype),
                  balun_tensor_text(g, x), balun_tensor_text(g, y));
}

balun_tensor *balun_factor_for(balun_graph *g, balun_tensor *x, balun_dtype dtype) {
  return balun_convert(g, x, balun_dtype_computed(dtype));
}

value balun_sum_products(balun_graph *g, const balun_reduction *r, value x,
                         const balun_index *const *x_map, value y, const balun_index *const *y_map,
                         balun_dtype dtype) {
  if (balun_is_empty(&r->space))
    return balun_zeros(g, dtype, &r->result);
  value terms = binary(g, balun_function_op(BALUN_MULTIPLY, dtype),
                       balun_view(g, x, &r->space, x_map), balun_view(g, y, &r->space, y_map));
  value sums = combine_terms(g, r, balun_function_op(BALUN_ADD, dtype), terms);
  return balun_node_convert(g, sums, dtype);
}

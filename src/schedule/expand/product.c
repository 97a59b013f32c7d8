// Factors of 16 bits, laid out as their product will want them: for matrix units, in the blocks
// that a subgroup loads at once. Constants are rearranged now, and for vectors widened as well.
#include "schedule/lower/product.h"
#include "graph/interpret/values.h"
#include "schedule/expand/expand.h"

enum { LEAST_REUSE = 256 }; // for which it pays to rearrange a factor at run time

// The summed axes go outermost, but for runs of `run` terms along one of them, which go innermost.
static balun_digits packing_order(value x, value factor, int run_axis, int64_t run) {
  balun_digits order = {0};
  for (int i = 0; i < factor->shape.rank; i++) {
    int k = (i + x->shape.rank) % factor->shape.rank;
    int64_t stride = k == run_axis ? run : 1;
    if (balun_axes_that_matter(factor) >> k & 1)
      order.digits[order.count++] =
          (struct balun_digit){k, stride, factor->shape.dims[k] / stride, 0};
  }
  if (run > 1 && balun_axes_that_matter(factor) >> run_axis & 1)
    order.digits[order.count++] = (struct balun_digit){run_axis, 1, run, 0};
  return order;
}

// The factor's elements in that order, if they are all constants.
static value packed_constant(balun_graph *g, value view, balun_dtype dtype) {
  void *data =
      balun_allocate(&g->arena, (size_t)balun_node_elements(view), balun_dtype_size(dtype));
  int64_t position[BALUN_MAX_RANK] = {0}, count = 0;
  do {
    balun_element element;
    if (!balun_known_element(view, position, &element))
      return NULL;
    balun_element_store(dtype, data, count++, element);
  } while (balun_next_position(&view->shape, 0, view->shape.rank, position));
  return balun_node_constant(g, dtype, &view->shape, data);
}

static value repacked(const balun_plan *plan, value x, value factor) {
  balun_graph *g = plan->g;
  value narrow = balun_narrow_factor(factor);
  bool for_matrices = plan->target.has_matrix_units && balun_is_matrix_product(x);
  if (!narrow || factor->shape.rank == BALUN_MAX_RANK ||
      (plan->target.lanes_are_threads && !for_matrices))
    return factor;

  int axis = balun_matrix_axis(x);
  int64_t terms = factor->shape.dims[axis], run = balun_terms_in_step(terms);
  balun_digits order = packing_order(x, factor, axis,
                                     !for_matrices ? 1
                                     : terms % run ? terms
                                                   : run);
  balun_shape shape = {.rank = order.count};
  const balun_index *at[BALUN_MAX_RANK], *digits[BALUN_MAX_RANK], *map[BALUN_MAX_RANK];
  balun_axis_variables(g, &factor->shape, at);
  for (int d = 0; d < order.count; d++) {
    shape.dims[d] = order.digits[d].extent;
    digits[d] = balun_index_variable(&g->pool, d, shape.dims[d]);
    map[d] = balun_index_mod(balun_index_div(at[order.digits[d].axis], order.digits[d].stride),
                             shape.dims[d]);
  }
  if (balun_shape_elements(&shape) > balun_node_elements(narrow))
    return factor;

  balun_join_position(&g->pool, &order, factor->shape.rank, digits, at);
  value view =
      balun_node_view(g, balun_node_view(g, narrow, &factor->shape, factor->map), &shape, at);
  value packed = packed_constant(g, view, for_matrices ? narrow->dtype : factor->dtype);
  if (!packed && for_matrices &&
      balun_node_elements(factor) >= LEAST_REUSE * balun_node_elements(view))
    packed = balun_node_stored(g, view);
  return packed
             ? balun_node_view(g, balun_node_convert(g, packed, factor->dtype), &factor->shape, map)
             : factor;
}

value balun_prepare_product(balun_plan *plan, value x) {
  value product = x->in[0];
  if (product->op != BALUN_OP_MUL)
    return NULL;
  value a = repacked(plan, x, product->in[0]), b = repacked(plan, x, product->in[1]);
  if (a == product->in[0] && b == product->in[1])
    return NULL;
  return balun_node_reduce(plan->g, (balun_op)x->attr.variant, multiply(plan->g, a, b),
                           x->attr.number);
}

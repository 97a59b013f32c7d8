// Constant factors of 16 bits, laid out now as their product will want them: widened for vectors,
// and with the summed axis innermost for matrix units.
#include "schedule/product.h"
#include "graph/interpret_values.h"
#include "schedule/expand/expand.h"

static value repacked(const balun_plan *plan, value x, value factor) {
  balun_graph *g = plan->g;
  value narrow = balun_narrow_factor(factor);
  bool for_matrices = plan->target.has_matrix_units && balun_is_matrix_product(x);
  if (!narrow || narrow->op != BALUN_OP_CONSTANT ||
      (plan->target.lanes_are_threads && !for_matrices))
    return factor;

  int order[BALUN_MAX_RANK], count = 0, rank = factor->shape.rank;
  int innermost = for_matrices ? balun_matrix_axis(x) : -1;
  uint64_t busy = balun_axes_that_matter(factor);
  for (int i = 0; i < rank; i++) {
    int k = for_matrices ? i : (i + x->shape.rank) % rank;
    if (busy >> k & 1 && k != innermost)
      order[count++] = k;
  }
  if (for_matrices && busy >> innermost & 1)
    order[count++] = innermost;

  balun_shape shape = {.rank = count};
  const balun_index *map[BALUN_MAX_RANK];
  for (int i = 0; i < count; i++) {
    shape.dims[i] = factor->shape.dims[order[i]];
    map[i] = balun_index_variable(&g->pool, order[i], shape.dims[i]);
  }
  if (balun_shape_elements(&shape) > balun_node_elements(narrow))
    return factor;

  balun_dtype dtype = for_matrices ? narrow->dtype : factor->dtype;
  void *data =
      balun_allocate(&g->arena, (size_t)balun_shape_elements(&shape), balun_dtype_size(dtype));
  int64_t packed[BALUN_MAX_RANK] = {0}, position[BALUN_MAX_RANK] = {0}, at = 0;
  do {
    balun_element element;
    for (int i = 0; i < count; i++)
      position[order[i]] = packed[i];
    if (!balun_known_element(factor, position, &element))
      return factor;
    balun_element_store(dtype, data, at++, element);
  } while (balun_next_position(&shape, 0, count, packed));

  value constant =
      balun_node_convert(g, balun_node_constant(g, dtype, &shape, data), factor->dtype);
  return balun_node_view(g, constant, &factor->shape, map);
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

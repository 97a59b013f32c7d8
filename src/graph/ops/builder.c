// The small views and the arithmetic of run-time lengths that many lowerings use.
//
// A length is an index in the graph's size symbols, and equals the static bound of its axis when
// every size is at its own bound.
#include "graph/ops/builder.h"

void balun_append_axis(balun_graph *g, const char *op, balun_shape *shape, int64_t extent) {
  balun_check_rank(g, op, shape->rank + 1);
  shape->dims[shape->rank++] = extent;
}

const balun_node *balun_zeros(balun_graph *g, balun_dtype dtype, const balun_shape *shape) {
  return balun_node_fill(g, dtype, shape, (balun_element){0});
}

const balun_node *balun_view(balun_graph *g, const balun_node *x, const balun_shape *shape,
                             const balun_index *const *map) {
  if (balun_is_empty(shape) || balun_is_empty(&x->shape))
    return balun_zeros(g, x->dtype, shape);
  return balun_node_view(g, x, shape, map);
}

const balun_node *balun_spread(balun_graph *g, const balun_node *x, const balun_shape *shape) {
  const balun_index *position[BALUN_MAX_RANK];
  balun_axis_variables(g, shape, position);
  return balun_view(g, x, shape, position + (shape->rank - x->shape.rank));
}

const balun_node *balun_swap_axes(balun_graph *g, const balun_node *x, int a, int b) {
  balun_shape shape = x->shape;
  shape.dims[a] = x->shape.dims[b];
  shape.dims[b] = x->shape.dims[a];

  const balun_index *map[BALUN_MAX_RANK];
  balun_axis_variables(g, &shape, map);
  const balun_index *first = map[a];
  map[a] = map[b];
  map[b] = first;
  return balun_view(g, x, &shape, map);
}

const balun_node *balun_take(balun_graph *g, const balun_node *x, int axis, const balun_index *at) {
  balun_shape shape = {0};
  const balun_index *map[BALUN_MAX_RANK];
  for (int k = 0; k < x->shape.rank; k++) {
    map[k] = k == axis ? at : balun_index_variable(&g->pool, shape.rank, x->shape.dims[k]);
    if (k != axis)
      shape.dims[shape.rank++] = x->shape.dims[k];
  }
  return balun_view(g, x, &shape, map);
}

const balun_node *balun_where(balun_graph *g, const balun_index *condition,
                              const balun_node *inside, const balun_node *outside) {
  if (balun_is_empty(&inside->shape))
    return balun_zeros(g, inside->dtype, &inside->shape);
  return balun_node_choose(g, condition, 2, (const balun_node *[]){outside, inside});
}

// ---- Run-time lengths

balun_tensor *balun_tensor_of(balun_graph *g, const balun_node *x,
                              const balun_index *const *lengths) {
  balun_tensor *tensor = BALUN_NEW(&g->arena, balun_tensor, 1);
  tensor->node = x;
  for (int k = 0; lengths && k < x->shape.rank; k++)
    if (lengths[k] && x->shape.dims[k] > 0 && !balun_index_is_constant(lengths[k]))
      tensor->lengths[k] = lengths[k];
  return tensor;
}

void balun_check_static(balun_graph *g, const char *op, const balun_tensor *x, int axis) {
  if (x->lengths[axis])
    balun_unsupported(g, op, "axis %d of %s has a run-time length, and must be static here", axis,
                      balun_tensor_text(g, x));
}

const balun_index *balun_shared_length(balun_graph *g, const char *op, const balun_index *a,
                                       const balun_index *b) {
  if (!a || !b || a == b)
    return a ? a : b;

  balun_text both = {.arena = &g->arena};
  balun_index_print(&both, a);
  balun_print(&both, " and ");
  balun_index_print(&both, b);
  for (int k = 0; k < g->sizes.count; k++)
    balun_print(&both, "%s s%d is \"%s\"", k ? "," : ", where", k, g->sizes.items[k].name);
  balun_invalid(g, op, "run-time lengths must agree, but got %s", both.data);
}

// Returns n for max(n, 0).
static const balun_index *without_floor(const balun_index *length) {
  if (length->n_terms != 1 || length->terms[0].scale != 1)
    return length;
  const balun_atom *atom = length->terms[0].atom;
  if (atom->kind == BALUN_ATOM_MAX && balun_index_is(atom->a, -length->constant))
    return balun_index_shift(atom->b, length->constant);
  if (atom->kind == BALUN_ATOM_MAX && balun_index_is(atom->b, -length->constant))
    return balun_index_shift(atom->a, length->constant);
  return length;
}

// No window fits a negative length either, so one floor at zero serves a chain of slices and
// filters, and chains that shorten by as much come out as the same index.
const balun_index *balun_windows_in(const balun_index *length, int64_t size, int64_t stride) {
  if (!length)
    return NULL;
  const balun_index *room = balun_index_shift(without_floor(length), stride - size);
  return balun_index_max(balun_index_div(room, stride), balun_index_constant(length->pool, 0));
}

const balun_node *balun_mask_tails(balun_graph *g, const balun_node *x,
                                   const balun_index *const *lengths, unsigned axes,
                                   balun_element value) {
  const balun_index *position[BALUN_MAX_RANK];
  balun_axis_variables(g, &x->shape, position);

  const balun_index *inside = balun_index_constant(&g->pool, 1);
  for (int k = 0; k < x->shape.rank; k++)
    if (axes >> k & 1 && lengths[k])
      inside = balun_index_mul(inside, balun_index_less(position[k], lengths[k]));
  if (balun_index_is(inside, 1))
    return x;
  return balun_where(g, inside, x, balun_node_fill(g, x->dtype, &x->shape, value));
}

// Reading and writing windows whose place is given by other tensors.
//
// Where a start is known without the graph's inputs, such as a table of constants or a loop's
// counter, it becomes part of a plain view's map. Any other start is a selector of a gather.
#include "graph/ops/formula.h"

// A view under construction.
typedef struct reading {
  balun_shape shape;
  const balun_index *map[BALUN_MAX_RANK];
  int n_selectors;
  value selectors[BALUN_MAX_RANK];
} reading;

// The elements of `starts`, which has the reading's shape, clamped to 0..highest.
static const balun_index *start_index(balun_graph *g, reading *r, value starts, int64_t highest) {
  if (highest <= 0 || balun_is_empty(&r->shape))
    return balun_index_constant(&g->pool, 0);
  const balun_index *known = balun_node_as_index(g, starts);
  if (known)
    return balun_index_clamp(known, 0, highest);
  r->selectors[r->n_selectors++] = starts;
  return balun_index_variable(&g->pool, r->shape.rank + r->n_selectors - 1, highest + 1);
}

static value finish(balun_graph *g, const reading *r, value x) {
  if (r->n_selectors == 0 || balun_is_empty(&x->shape))
    return balun_view(g, x, &r->shape, r->map);
  return balun_node_gather(g, x, &r->shape, r->map, r->n_selectors, r->selectors);
}

// ---- Dynamic slices

// A window takes an axis with a run-time length whole.
static void check_window(balun_graph *g, const char *op, const balun_tensor *x,
                         balun_tensor *const *start, const balun_shape *window) {
  const balun_shape *shape = &x->node->shape;
  bool fits = window->rank == shape->rank;
  for (int k = 0; fits && k < shape->rank; k++)
    fits = window->dims[k] >= 0 && window->dims[k] <= shape->dims[k];
  if (!fits)
    balun_invalid(g, op, "a window of shape %s does not fit in %s", balun_shape_text(g, window),
                  balun_tensor_text(g, x));

  for (int k = 0; k < shape->rank; k++) {
    BALUN_CHECK_GIVEN(g, op, start);
    if (balun_operand(g, op, start[k])->shape.rank)
      balun_invalid(g, op, "start %d is %s, need a scalar", k, balun_tensor_text(g, start[k]));
    balun_check_class(g, op, start[k], BALUN_INTEGERS);
    if (window->dims[k] != shape->dims[k])
      balun_check_static(g, op, x, k);
  }
}

balun_tensor *balun_dynamic_slice(balun_graph *g, balun_tensor *x, balun_tensor *const *start,
                                  const int64_t *sizes) {
  BALUN_BUILDER(g, NULL);
  const char *op = "dynamic_slice";
  value in = balun_operand(g, op, x);
  reading r = {.shape.rank = in->shape.rank};
  for (int k = 0; k < r.shape.rank; k++) {
    BALUN_CHECK_GIVEN(g, op, sizes);
    r.shape.dims[k] = sizes[k];
  }
  check_window(g, op, x, start, &r.shape);

  balun_axis_variables(g, &r.shape, r.map);
  for (int k = 0; k < r.shape.rank; k++) {
    value starts = balun_spread(g, start[k]->node, &r.shape);
    r.map[k] = balun_index_add(r.map[k], start_index(g, &r, starts, in->shape.dims[k] - sizes[k]));
  }
  return balun_tensor_of(g, finish(g, &r, in), x->lengths);
}

// Each element's position along `axis`, less a start that is clamped to 0..highest.
static value offsets_from(balun_graph *g, const balun_shape *shape, int axis, value start,
                          int64_t highest) {
  value clamped = binary(g, BALUN_OP_MIN, binary(g, BALUN_OP_MAX, start, like(g, start, 0)),
                         like(g, start, (double)highest));
  const balun_index *position = balun_index_variable(&g->pool, axis, shape->dims[axis]);
  return subtract(g, balun_node_index(g, BALUN_I32, shape, position),
                  balun_spread(g, balun_node_convert(g, clamped, BALUN_I32), shape));
}

static value overwrite(balun_graph *g, value x, value update, balun_tensor *const *start) {
  reading r = {.shape = x->shape};
  balun_axis_variables(g, &r.shape, r.map);

  // The update covers the elements where both hold: what is known now, and what the data says.
  const balun_index *inside = balun_index_constant(&g->pool, 1);
  value hit = NULL;
  for (int k = 0; k < r.shape.rank; k++) {
    int64_t size = update->shape.dims[k], highest = r.shape.dims[k] - size;
    if (highest == 0)
      continue;
    const balun_index *known = balun_node_as_index(g, start[k]->node);
    if (known) {
      r.map[k] = balun_index_sub(r.map[k], balun_index_clamp(known, 0, highest));
      inside = balun_index_mul(inside, balun_index_within(r.map[k], size));
      continue;
    }
    value offsets = offsets_from(g, &r.shape, k, start[k]->node, highest);
    value within = both(g, above(g, offsets, -1), below(g, offsets, (double)size));
    hit = hit ? both(g, hit, within) : within;
    r.map[k] = start_index(g, &r, offsets, size - 1);
  }
  value placed = finish(g, &r, update);
  value result = balun_where(g, inside, hit ? pick(g, hit, placed, x) : placed, x);
  if (x->op != BALUN_OP_CARRY || balun_node_elements(x) < 4 * balun_node_elements(update) + 16)
    return result;

  value starts[BALUN_MAX_RANK];
  for (int k = 0; k < r.shape.rank; k++)
    starts[k] = start[k]->node;
  return balun_node_update(g, result, x, update, starts);
}

balun_tensor *balun_dynamic_update_slice(balun_graph *g, balun_tensor *x, balun_tensor *update,
                                         balun_tensor *const *start) {
  BALUN_BUILDER(g, NULL);
  const char *op = "dynamic_update_slice";
  value in = balun_operand(g, op, x), patch = balun_operand(g, op, update);
  balun_check_one_type(g, op, x, update);
  check_window(g, op, x, start, &patch->shape);

  const balun_index *lengths[BALUN_MAX_RANK] = {0};
  for (int k = 0; k < in->shape.rank; k++) {
    if (patch->shape.dims[k] != in->shape.dims[k])
      balun_check_static(g, op, update, k);
    lengths[k] = balun_shared_length(g, op, x->lengths[k], update->lengths[k]);
  }
  return balun_tensor_of(g, balun_is_empty(&patch->shape) ? in : overwrite(g, in, patch, start),
                         lengths);
}

// ---- Gather

static void check_batching(balun_graph *g, const char *op, const balun_tensor *x,
                           const balun_tensor *indices, const balun_gather_config *c) {
  const balun_axes *own = &c->operand_batching_dims, *theirs = &c->start_indices_batching_dims;
  balun_take_axes(g, op, "start_indices_batching_dims", theirs, indices->node->shape.rank,
                  1u << c->index_vector_dim);
  if (own->count != theirs->count)
    balun_invalid(g, op, "got %d batching axes of the operand and %d of the indices", own->count,
                  theirs->count);
  for (int j = 0; j < own->count; j++)
    if (x->node->shape.dims[own->axes[j]] != indices->node->shape.dims[theirs->axes[j]])
      balun_invalid(g, op, "batching axis %d of %s does not match axis %d of %s", own->axes[j],
                    balun_tensor_text(g, x), theirs->axes[j], balun_tensor_text(g, indices));
}

// Returns the axes of x that the result lacks, as bits.
static unsigned check_gather(balun_graph *g, const char *op, const balun_tensor *x,
                             const balun_tensor *indices, const balun_gather_config *c) {
  const balun_shape *shape = &x->node->shape, *table = &indices->node->shape;
  balun_check_class(g, op, indices, BALUN_INTEGERS);
  if (c->index_vector_dim != table->rank) {
    balun_check_axis(g, op, indices, c->index_vector_dim);
    balun_check_static(g, op, indices, c->index_vector_dim);
  }

  unsigned batching =
      balun_take_axes(g, op, "operand_batching_dims", &c->operand_batching_dims, shape->rank, 0);
  unsigned dropped = balun_take_axes(g, op, "collapsed_slice_dims", &c->collapsed_slice_dims,
                                     shape->rank, batching);
  balun_take_axes(g, op, "start_index_map", &c->start_index_map, shape->rank, batching);
  check_batching(g, op, x, indices, c);

  int64_t components = c->index_vector_dim < table->rank ? table->dims[c->index_vector_dim] : 1;
  if (components != c->start_index_map.count)
    balun_invalid(g, op, "each index has %" PRId64 " components, but start_index_map lists %d",
                  components, c->start_index_map.count);
  if (c->offset_dims.count != shape->rank - __builtin_popcount(dropped))
    balun_invalid(g, op, "offset_dims lists %d axes, but a slice keeps %d", c->offset_dims.count,
                  shape->rank - __builtin_popcount(dropped));

  for (int k = 0; k < shape->rank; k++) {
    balun_check_static(g, op, x, k);
    int64_t most = dropped >> k & 1 ? balun_min(shape->dims[k], 1) : shape->dims[k];
    if (c->slice_sizes[k] < 0 || c->slice_sizes[k] > most)
      balun_invalid(g, op, "got slice size %" PRId64 " for axis %d of %s, need 0 to %" PRId64,
                    c->slice_sizes[k], k, balun_tensor_text(g, x), most);
  }
  return dropped;
}

balun_tensor *balun_gather(balun_graph *g, balun_tensor *x, balun_tensor *indices,
                           const balun_gather_config *config) {
  BALUN_BUILDER(g, NULL);
  const char *op = "gather";
  value in = balun_operand(g, op, x), table = balun_operand(g, op, indices);
  BALUN_CHECK_GIVEN(g, op, config);
  unsigned dropped = check_gather(g, op, x, indices, config);

  int vector_axis = config->index_vector_dim;
  int rank = table->shape.rank - (vector_axis < table->shape.rank) + config->offset_dims.count;
  balun_check_rank(g, op, rank);
  unsigned offset_axes = balun_take_axes(g, op, "offset_dims", &config->offset_dims, rank, 0);

  // Each axis of the result runs along a slice, or along the indices.
  reading r = {.shape.rank = rank};
  const balun_index *in_table[BALUN_MAX_RANK + 1] = {0}, *lengths[BALUN_MAX_RANK] = {0};
  for (int k = 0, j = 0; k < in->shape.rank; k++) {
    r.map[k] = balun_index_constant(&g->pool, 0);
    if (dropped >> k & 1)
      continue;
    int axis = config->offset_dims.axes[j++];
    r.shape.dims[axis] = config->slice_sizes[k];
    r.map[k] = balun_index_variable(&g->pool, axis, r.shape.dims[axis]);
  }
  for (int axis = 0, k = 0; axis < rank; axis++) {
    if (offset_axes >> axis & 1)
      continue;
    k += k == vector_axis;
    r.shape.dims[axis] = table->shape.dims[k];
    lengths[axis] = indices->lengths[k];
    in_table[k++] = balun_index_variable(&g->pool, axis, r.shape.dims[axis]);
  }
  balun_check_shape(g, op, &r.shape);

  for (int j = 0; j < config->operand_batching_dims.count; j++)
    r.map[config->operand_batching_dims.axes[j]] =
        in_table[config->start_indices_batching_dims.axes[j]];
  for (int j = 0; j < config->start_index_map.count; j++) {
    int k = config->start_index_map.axes[j];
    in_table[vector_axis] = balun_index_constant(&g->pool, j);
    int64_t highest = in->shape.dims[k] - balun_max(config->slice_sizes[k], 1);
    value starts = balun_view(g, table, &r.shape, in_table);
    r.map[k] = balun_index_add(r.map[k], start_index(g, &r, starts, highest));
  }
  return balun_tensor_of(g, finish(g, &r, in), lengths);
}

// Rules for the ops that make, cut or join axes with run-time lengths. Each builds its result at
// the bounds, proves that this is right for every size in range, and then gives it its lengths.
#include <string.h>

#include "graph/ops/builder.h"
#include "stablehlo/sizes.h"

typedef struct extents {
  const balun_index *lengths[BALUN_MAX_RANK];
  balun_shape bounds;
} extents;

static extents extents_in(const balun_site *s, balun_tensor *shape, int rank) {
  extents e;
  balun_size_expressions(s, shape, rank, e.lengths);
  e.bounds = balun_bounds_of(s, rank, e.lengths);
  return e;
}

static extents result_extents(const balun_site *s, balun_tensor *shape) {
  return extents_in(s, shape, balun_site_result(s, 0)->shape.rank);
}

static balun_tensor *at_bounds(const balun_site *s, const balun_tensor *x) {
  return balun_tensor_of(s->g, x->node, NULL);
}

static void deliver(balun_site *s, const balun_tensor *x, const balun_index *const *lengths) {
  s->out[0] = balun_tensor_of(s->g, x->node, lengths);
}

static void lower_dimension_size(balun_site *s) {
  int axis = balun_site_axis(s, "dimension|dim", balun_rank(s->in[0]));
  s->out[0] = balun_size_tensor(s, balun_length(s, s->in[0], axis), BALUN_I32);
}

static const balun_index *from_one(const balun_atom *leaf, void *pool) {
  return balun_index_symbol(pool, leaf->id, balun_max(leaf->low, 1), leaf->high);
}

// JAX asserts of every size that it is not 0. Whether 0 is safe, the other rules prove.
static void lower_assertion(balun_site *s) {
  if (!s->n_in)
    balun_site_invalid(s, "it needs a condition");
  const balun_index *holds;
  balun_size_expressions(s, s->in[0], 1, &holds);
  if (!balun_index_is(balun_index_rewrite(&s->g->pool, holds, from_one, &s->g->pool), 1))
    balun_site_invalid(s, "it does not hold for every size in range: %.600s",
                       balun_site_text(s, "error_message"));
}

static void lower_iota(balun_site *s) {
  extents e = result_extents(s, s->in[0]);
  int axis = balun_site_axis(s, "iota_dimension|dim", e.bounds.rank);
  deliver(s, balun_iota(s->g, balun_site_result(s, 0)->dtype, e.bounds, axis), e.lengths);
}

static void lower_broadcast(balun_site *s) {
  extents e = result_extents(s, s->in[1]);
  balun_axes axes = balun_site_axes(s, "broadcast_dimensions|dims", e.bounds.rank);
  if (axes.count != balun_rank(s->in[0]))
    balun_site_invalid(s, "it needs a dimension for each of its operand's");

  for (int k = 0; k < axes.count; k++) {
    const balun_index *length = balun_length(s, s->in[0], k);
    if (length != e.lengths[axes.axes[k]] && !balun_index_is(length, 1))
      balun_site_refuse(s, "broadcasting axis %d to a length that it may not have", k);
  }
  deliver(s, balun_broadcast(s->g, at_bounds(s, s->in[0]), e.bounds, axes.axes), e.lengths);
}

// ---- reshape

// The axes from one with a run-time length up to the next such one. Elements keep their places
// between two shapes whose runs hold the same numbers of them.
static int count_runs(const balun_site *s, const balun_tensor *x, const balun_index **elements) {
  int count = 1;
  elements[0] = balun_index_constant(&s->g->pool, 1);
  for (int k = 0; k < balun_rank(x); k++) {
    if (x->lengths[k])
      elements[count++] = x->lengths[k];
    else
      elements[count - 1] = balun_index_mul(elements[count - 1], balun_length(s, x, k));
  }
  return count;
}

static void lower_reshape(balun_site *s) {
  extents e = result_extents(s, s->in[1]);
  deliver(s, balun_reshape(s->g, at_bounds(s, s->in[0]), e.bounds), e.lengths);

  const balun_index *before[BALUN_MAX_RANK + 1], *after[BALUN_MAX_RANK + 1];
  int count = count_runs(s, s->in[0], before);
  if (count != count_runs(s, s->out[0], after) ||
      memcmp((void *)before, (void *)after, (size_t)count * sizeof(void *)) != 0)
    balun_site_refuse(s, "merging a bounded axis with one before it, or splitting it so,");
}

// ---- Slices and gathers

static void require_inside(const balun_site *s, const balun_index *room, int axis) {
  if (!balun_never_negative(s, room))
    balun_site_refuse(s, "a range that may leave axis %d at the least sizes", axis);
}

static void lower_slice(balun_site *s) {
  balun_tensor *x = s->in[0];
  int rank = balun_rank(x);
  const balun_index *start[BALUN_MAX_RANK], *limit[BALUN_MAX_RANK], *stride[BALUN_MAX_RANK];
  balun_size_expressions(s, s->in[1], rank, start);
  balun_size_expressions(s, s->in[2], rank, limit);
  balun_size_expressions(s, s->in[3], rank, stride);

  const balun_index *lengths[BALUN_MAX_RANK], *map[BALUN_MAX_RANK];
  for (int k = 0; k < rank; k++) {
    int64_t step = stride[k]->constant;
    if (!balun_index_is_constant(stride[k]) || step < 1)
      balun_site_refuse(s, "a stride that is not a positive constant");
    require_inside(s, start[k], k);
    require_inside(s, balun_index_sub(balun_length(s, x, k), limit[k]), k);
    const balun_index *span = balun_index_sub(limit[k], start[k]);
    lengths[k] = balun_index_div(balun_index_shift(span, step - 1), step);
  }

  balun_shape bounds = balun_bounds_of(s, rank, lengths);
  balun_axis_variables(s->g, &bounds, map);
  for (int k = 0; k < rank; k++)
    map[k] = balun_index_add_scaled(start[k], map[k], stride[k]->constant);
  s->out[0] = balun_tensor_of(s->g, balun_view(s->g, x->node, &bounds, map), lengths);
}

// The last place along an axis of the operand where a window may start. The builders clamp starts
// to the last place at the bounds, which must not come before it.
static balun_tensor *last_start(const balun_site *s, int axis, const balun_index *size,
                                balun_dtype dtype) {
  const balun_index *last = balun_index_sub(balun_length(s, s->in[0], axis), size);
  require_inside(s, last, axis);
  balun_bounds_of(s, 1, &last);
  return balun_size_tensor(s, last, dtype);
}

// So that its type can hold any length.
static balun_tensor *widened(balun_graph *g, balun_tensor *index) {
  return balun_dtype_size(balun_tensor_dtype(index)) < 4 ? balun_convert(g, index, BALUN_I32)
                                                         : index;
}

static void lower_dynamic_slice(balun_site *s) {
  int rank = s->n_in - 1;
  if (rank < 0 || rank != balun_rank(s->in[0]))
    balun_site_invalid(s, "it needs one start index for each dimension of its operand");
  int64_t sizes[BALUN_MAX_RANK];
  balun_site_integers(s, "slice_sizes|sizes", rank, sizes);

  balun_tensor *starts[BALUN_MAX_RANK];
  for (int k = 0; k < rank; k++) {
    balun_tensor *start = widened(s->g, s->in[1 + k]);
    const balun_index *size = balun_index_constant(&s->g->pool, sizes[k]);
    starts[k] =
        balun_binary(s->g, BALUN_MINIMUM, start, last_start(s, k, size, balun_tensor_dtype(start)));
  }
  s->out[0] = balun_dynamic_slice(s->g, at_bounds(s, s->in[0]), starts, sizes);
}

static balun_tensor *clamped_indices(const balun_site *s, const balun_gather_config *config,
                                     const balun_index *const *sizes) {
  balun_graph *g = s->g;
  balun_tensor *indices = widened(g, s->in[1]), *lasts[BALUN_MAX_RANK];
  int count = config->start_index_map.count;
  for (int i = 0; i < count; i++) {
    int axis = config->start_index_map.axes[i];
    balun_tensor *last = last_start(s, axis, sizes[axis], balun_tensor_dtype(indices));
    if (count == 1)
      return balun_binary(g, BALUN_MINIMUM, indices, last);
    lasts[i] = balun_reshape(g, last, (balun_shape){1, {1}});
  }
  if (!count)
    return indices;
  return balun_binary(g, BALUN_MINIMUM, indices,
                      balun_broadcast(g, balun_concatenate(g, count, lasts, 0),
                                      *balun_tensor_shape(indices), &config->index_vector_dim));
}

static extents gather_window(const balun_site *s) {
  extents e = {.bounds.rank = balun_rank(s->in[0])};
  if (s->n_in == 3)
    return extents_in(s, s->in[2], e.bounds.rank);
  balun_site_integers(s, "slice_sizes", e.bounds.rank, e.bounds.dims);
  for (int k = 0; k < e.bounds.rank; k++)
    e.lengths[k] = balun_index_constant(&s->g->pool, e.bounds.dims[k]);
  return e;
}

static void lower_gather(balun_site *s) {
  balun_gather_config config = balun_gather_axes(s);
  extents window = gather_window(s);
  memcpy(config.slice_sizes, window.bounds.dims, sizeof config.slice_sizes);
  balun_tensor *indices = clamped_indices(s, &config, window.lengths);
  balun_tensor *y = balun_gather(s->g, at_bounds(s, s->in[0]), indices, &config);

  balun_tensor result = *y;
  for (int k = 0, offset = 0; k < window.bounds.rank; k++) {
    if (balun_axes_contain(&config.operand_batching_dims, k))
      continue;
    require_inside(s, balun_index_sub(balun_length(s, s->in[0], k), window.lengths[k]), k);
    if (!balun_axes_contain(&config.collapsed_slice_dims, k))
      result.lengths[config.offset_dims.axes[offset++]] = window.lengths[k];
  }
  deliver(s, y, result.lengths);
}

// ---- concatenate

// `tail` after `head`, which may end early.
static balun_tensor *joined(const balun_site *s, balun_tensor *head, balun_tensor *tail, int axis) {
  balun_graph *g = s->g;
  balun_tensor start = *head;
  start.lengths[axis] = NULL;
  balun_tensor whole = *balun_concatenate(g, 2, (balun_tensor *[]){&start, tail}, axis);
  const balun_index *seam = head->lengths[axis], *map[BALUN_MAX_RANK];
  if (!seam)
    return balun_tensor_of(g, whole.node, whole.lengths);

  const balun_shape *shape = &whole.node->shape;
  balun_axis_variables(g, shape, map);
  const balun_index *in_head = balun_index_less(map[axis], seam);
  const balun_node *first = balun_view(g, head->node, shape, map);
  map[axis] = balun_index_sub(map[axis], seam);
  const balun_node *both = balun_where(g, in_head, first, balun_view(g, tail->node, shape, map));
  whole.lengths[axis] = balun_index_add(seam, balun_length(s, tail, axis));
  return balun_tensor_of(g, both, whole.lengths);
}

static void lower_concatenate(balun_site *s) {
  if (!s->n_in)
    balun_site_invalid(s, "it needs an operand");
  int axis = balun_site_axis(s, "dimension|dim", balun_rank(s->in[0]));
  if (!(balun_site_result(s, 0)->dynamic >> axis & 1)) {
    s->out[0] = balun_concatenate(s->g, s->n_in, s->in, axis);
    return;
  }
  s->out[0] = s->in[0];
  for (int i = 1; i < s->n_in; i++)
    s->out[0] = joined(s, s->out[0], s->in[i], axis);
}

// ---- cumsum and its kin, which JAX spells as a window as long as the axis

static balun_function reducer_of(const balun_site *s) {
  const balun_mlir_attribute *callees = balun_site_attribute(s, "called_computations");
  const char *name = callees->items.count == 1 ? callees->items.items[0]->text : NULL;
  balun_site reducer = *s;
  reducer.op = name ? balun_table_find(&s->reader->functions, name, strlen(name)) : NULL;
  if (!reducer.op)
    balun_site_invalid(s, "it must call one function of the module");

  balun_function combiner;
  reducer.function = reducer.op;
  if (!balun_region_combiner(&reducer, 0, 1, &combiner))
    balun_site_refuse(s, "a window over a bounded axis whose function is not one operation");
  return combiner;
}

static void lower_running_total(balun_site *s) {
  balun_graph *g = s->g;
  balun_tensor *x = s->in[0];
  int rank = balun_rank(x), axis = -1;
  const balun_index *sizes[BALUN_MAX_RANK], *steps[BALUN_MAX_RANK], *pads[2 * BALUN_MAX_RANK];
  balun_size_expressions(s, s->in[2], rank, sizes);
  balun_size_expressions(s, s->in[6], 2 * rank, pads);

  balun_function combiner = reducer_of(s);
  bool fits = s->in[1]->node == balun_identity(g, combiner, balun_tensor_dtype(x))->node;
  for (int i = 3; i < 6; i++) { // strides and both dilations
    balun_size_expressions(s, s->in[i], rank, steps);
    for (int k = 0; k < rank; k++)
      fits = fits && balun_index_is(steps[k], 1);
  }

  bool backwards = false;
  const balun_index *const *pad = pads;
  for (int k = 0; k < rank; k++, pad += 2) {
    fits = fits && (balun_index_is(pad[0], 0) || balun_index_is(pad[1], 0)) &&
           balun_index_add(pad[0], pad[1]) == balun_index_shift(sizes[k], -1);
    if (balun_index_is(sizes[k], 1))
      continue;
    fits = fits && axis < 0 && sizes[k] == balun_length(s, x, k);
    backwards = balun_index_is(pad[0], 0);
    axis = k;
  }
  if (!fits || axis < 0)
    balun_site_refuse(s, "a window whose size or padding depends on a bounded size");

  x = balun_cumulative(g, combiner, backwards ? balun_reverse(g, x, axis) : x, axis);
  s->out[0] = backwards ? balun_reverse(g, x, axis) : x;
}

// JAX appends the shape of each result to the operands, and the builders work those out themselves.
static void lower_factorization(balun_site *s) {
  const char *name = s->rule->name;
  const balun_rule *usual = balun_table_find(&s->reader->rules, name, strlen(name));
  s->n_in = usual->n_in;
  usual->lower(s);
}

const balun_rule balun_bounded_rules[] = {
    {"stablehlo.get_dimension_size", 1, 1, lower_dimension_size, 0, false},
    {"@shape_assertion", BALUN_VARIADIC, 0, lower_assertion, 0, false},
    {"stablehlo.dynamic_iota", 1, 1, lower_iota, 0, false},
    {"stablehlo.dynamic_broadcast_in_dim", 2, 1, lower_broadcast, 0, false},
    {"stablehlo.dynamic_reshape", 2, 1, lower_reshape, 0, false},
    {"stablehlo.real_dynamic_slice", 4, 1, lower_slice, 0, false},
    {"stablehlo.dynamic_slice", BALUN_VARIADIC, 1, lower_dynamic_slice, 0, false},
    {"stablehlo.gather", 2, 1, lower_gather, 0, false},
    {"stablehlo.dynamic_gather", 3, 1, lower_gather, 0, false},
    {"stablehlo.concatenate", BALUN_VARIADIC, 1, lower_concatenate, 0, false},
    {"@stablehlo.dynamic_reduce_window", 7, 1, lower_running_total, 0, false},
    {"@LuDecomposition", 4, 3, lower_factorization, 0, false},
    {"@Eigh", 3, 2, lower_factorization, 0, false},
    {0},
};

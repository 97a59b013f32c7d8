// Combining the elements of one tensor along its axes: totals, positions of extremes, and running
// totals. Past a run-time length, a total sees the combiner's identity.
#include "graph/ops/formula.h"
#include "graph/ops/reduction.h"

static bool is_extreme(balun_function f) {
  return f == BALUN_MINIMUM || f == BALUN_MAXIMUM;
}

// Where x equals `extreme`, its reduction over the axes whose bits are set, or is NaN.
static balun_tensor *attains(balun_graph *g, balun_tensor *x, balun_tensor *extreme,
                             unsigned reduced) {
  const balun_shape *shape = &x->node->shape;
  int kept[BALUN_MAX_RANK], count = 0;
  for (int k = 0; k < shape->rank; k++)
    if (!(reduced >> k & 1))
      kept[count++] = k;

  balun_tensor *equal = balun_binary(g, BALUN_EQUAL, x, balun_broadcast(g, extreme, *shape, kept));
  if (balun_dtype_is(x->node->dtype, BALUN_BITS))
    return equal;
  return balun_binary(g, BALUN_OR, equal, balun_binary(g, BALUN_NOT_EQUAL, x, x));
}

// The real parts decide, and the imaginary parts break ties.
static balun_tensor *complex_extreme(balun_graph *g, balun_function f, balun_tensor *x,
                                     balun_axes axes, unsigned reduced) {
  balun_tensor *re = balun_unary(g, BALUN_REAL, x), *im = balun_unary(g, BALUN_IMAG, x);
  balun_tensor *best = balun_reduce(g, f, re, axes);
  balun_tensor *worst = balun_scalar(g, re->node->dtype, f == BALUN_MINIMUM ? INFINITY : -INFINITY);
  balun_tensor *ties = balun_select(g, attains(g, re, best, reduced), im, worst);
  return balun_binary(g, BALUN_COMPLEX, best, balun_reduce(g, f, ties, axes));
}

balun_tensor *balun_reduce(balun_graph *g, balun_function combiner, balun_tensor *x,
                           balun_axes axes) {
  BALUN_BUILDER(g, NULL);
  const char *op = "reduce";
  value in = balun_operand(g, op, x);
  unsigned reduced = balun_take_axes(g, op, "`axes`", &axes, in->shape.rank, 0);
  if (is_extreme(combiner) && balun_dtype_is(in->dtype, BALUN_COMPLEXES))
    return complex_extreme(g, combiner, x, axes, reduced);
  balun_op core = balun_combiner(g, op, combiner, x);

  balun_shape result = {0}, combined = {0};
  const balun_index *lengths[BALUN_MAX_RANK] = {0}, *map[BALUN_MAX_RANK] = {0};
  for (int k = 0; k < in->shape.rank; k++) {
    if (!(reduced >> k & 1))
      lengths[result.rank] = x->lengths[k];
    balun_append_axis(g, op, reduced >> k & 1 ? &combined : &result, in->shape.dims[k]);
  }
  balun_reduction r = balun_reduction_over(g, op, &result, &combined);
  for (int k = 0, n_kept = 0; k < in->shape.rank; k++)
    map[k] = reduced >> k & 1 ? r.combined[k - n_kept] : r.kept[n_kept++];

  in = balun_mask_tails(g, in, x->lengths, reduced, balun_element_identity(core, in->dtype));
  return balun_tensor_of(g, balun_combine(g, &r, core, in, map), lengths);
}

balun_tensor *balun_arg_reduce(balun_graph *g, balun_function combiner, balun_tensor *x, int axis) {
  BALUN_BUILDER(g, NULL);
  const char *op = "arg_reduce";
  const balun_shape *shape = &balun_operand(g, op, x)->shape;
  balun_check_axis(g, op, x, axis);
  if (!is_extreme(combiner))
    balun_invalid(g, op, "got %s, need minimum or maximum", balun_function_name(g, op, combiner));
  if (shape->dims[axis] == 0)
    balun_invalid(g, op, "axis %d of %s is empty", axis, balun_tensor_text(g, x));

  balun_axes axes = {1, {axis}};
  balun_tensor *hits = attains(g, x, balun_reduce(g, combiner, x, axes), 1u << axis);
  balun_tensor *positions = balun_select(g, hits, balun_iota(g, BALUN_I32, *shape, axis),
                                         balun_scalar(g, BALUN_I32, INT32_MAX));
  return balun_reduce(g, BALUN_MINIMUM, positions, axes);
}

balun_tensor *balun_cumulative(balun_graph *g, balun_function combiner, balun_tensor *x, int axis) {
  BALUN_BUILDER(g, NULL);
  const char *op = "cumulative";
  value in = balun_operand(g, op, x);
  balun_check_axis(g, op, x, axis);
  balun_op core = balun_combiner(g, op, combiner, x);
  if (balun_is_empty(&in->shape) || in->shape.dims[axis] == 1)
    return x;

  int last = in->shape.rank - 1;
  value running = balun_node_cumulative(g, core, balun_swap_axes(g, in, axis, last));
  return balun_tensor_of(g, balun_swap_axes(g, running, axis, last), x->lengths);
}

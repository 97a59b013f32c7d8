// Rules for the k largest elements along an axis: by passes over it for a few, and else by sorting.
#include "stablehlo/rules/sorting/sorting.h"

enum { MAX_ROUNDS = 64 };

// Reduces the last axis where `counts` is set, and keeps it with length 1.
static balun_tensor *reduce_where(balun_graph *g, balun_function combiner, balun_tensor *counts,
                                  balun_tensor *x) {
  balun_shape shape = *balun_tensor_shape(x);
  shape.dims[shape.rank - 1] = 1;
  x = balun_select(g, counts, x, balun_identity(g, combiner, balun_tensor_dtype(x)));
  return balun_reshape(g, balun_reduce(g, combiner, x, (balun_axes){1, {shape.rank - 1}}), shape);
}

static balun_tensor *compare_rows(balun_graph *g, balun_function f, balun_tensor *x,
                                  balun_tensor *column) {
  int axes[BALUN_MAX_RANK];
  for (int k = 0; k < BALUN_MAX_RANK; k++)
    axes[k] = k;
  return balun_binary(g, f, x, balun_broadcast(g, column, *balun_tensor_shape(x), axes));
}

// Each round finds the largest key that remains, and then its first position.
static void top_k_in_rounds(balun_site *s, balun_tensor *keys, int axis, int k) {
  balun_graph *g = s->g;
  balun_tensor *positions = balun_positions_in(g, keys, axis);
  balun_tensor *remains = balun_scalar(g, BALUN_BOOL, true);
  balun_tensor *best[MAX_ROUNDS] = {balun_slice_axis(g, keys, axis, 0, 0, 1)};
  balun_tensor *where[MAX_ROUNDS] = {balun_slice_axis(g, positions, axis, 0, 0, 1)};
  for (int i = 0; i < k; i++) {
    best[i] = reduce_where(g, BALUN_MAXIMUM, remains, keys);
    balun_tensor *ties = compare_rows(g, BALUN_EQUAL, keys, best[i]);
    where[i] = reduce_where(g, BALUN_MINIMUM, balun_binary(g, BALUN_AND, remains, ties), positions);
    balun_tensor *later = compare_rows(g, BALUN_GREATER, positions, where[i]);
    remains = balun_select(g, ties, later, compare_rows(g, BALUN_LESS, keys, best[i]));
  }

  int count = (int)balun_max(k, 1); // the empty slices stand for no rounds
  s->out[0] = balun_concatenate(g, count, best, axis);
  s->out[1] = balun_concatenate(g, count, where, axis);
}

// Gives the k largest keys along the last axis, and their positions.
static void find_top_k(balun_site *s, balun_tensor *keys, int64_t k) {
  balun_graph *g = s->g;
  const balun_shape *shape = balun_tensor_shape(keys);
  int axis = shape->rank - 1;
  if (axis < 0 || k < 0 || k > shape->dims[axis])
    balun_site_invalid(s, "k must lie between 0 and the length of the dimension");

  if (k <= MAX_ROUNDS) {
    top_k_in_rounds(s, keys, axis, (int)k);
    return;
  }
  balun_tensor *sorted[] = {keys, balun_positions_in(g, keys, axis)};
  if (!balun_is_empty(shape))
    balun_sort_together(s, balun_unary(g, BALUN_NOT, keys), (balun_tensors){2, sorted}, axis);
  for (int i = 0; i < 2; i++)
    s->out[i] = balun_slice_axis(g, sorted[i], axis, 0, k, 1);
}

static void lower_top_k(balun_site *s) {
  find_top_k(s, balun_order_key(s->g, s->in[0]), balun_site_integer(s, "k"));
  s->out[0] = balun_from_order_key(s->g, s->out[0], balun_tensor_dtype(s->in[0]));
}

// Whether ApproxTopK's comparator puts the larger of two values first.
static bool prefers_larger(const balun_site *s) {
  const balun_mlir_attribute *names = balun_site_attribute(s, "called_computations");
  if (names->items.count != 1 || !names->items.items[0]->text)
    balun_site_invalid(s, "it needs one comparator");
  balun_tensor *position = balun_scalar(s->g, BALUN_I32, 0);
  balun_dtype dtype = balun_tensor_dtype(s->in[0]);

  balun_site trial = *s;
  trial.in = (balun_tensor *[]){balun_scalar(s->g, dtype, 1), balun_scalar(s->g, dtype, 0),
                                position, position};
  trial.n_out = 1;
  balun_element answer;
  if (!balun_node_is_fill(balun_lower_call(&trial, names->items.items[0]->text).items[0]->node,
                          &answer))
    balun_site_refuse(s, "this comparator");
  return answer.integer;
}

// Exact. Where it may return more than k candidates, they are the best that many.
static void lower_approximate_top_k(balun_site *s) {
  balun_graph *g = s->g;
  const balun_shape *result = &balun_site_result(s, 0)->shape;
  const balun_mlir_attribute *config = balun_site_attribute(s, "mhlo.backend_config");
  balun_axes axes = balun_axes_of(s, balun_mlir_find(config, "reduction_dim"), result->rank);
  if (axes.count != 1 || balun_rank(s->in[0]) != result->rank)
    balun_site_invalid(s, "it needs one reduction_dim");
  int axis = axes.axes[0], last = result->rank - 1, swap[BALUN_MAX_RANK];
  if (s->in[1]->node != balun_iota(g, BALUN_I32, *balun_tensor_shape(s->in[0]), axis)->node)
    balun_site_refuse(s, "a second operand other than the positions");
  for (int k = 0; k <= last; k++)
    swap[k] = k == axis ? last : k == last ? axis : k;

  bool larger = prefers_larger(s);
  balun_tensor *keys = balun_order_key(g, balun_transpose(g, s->in[0], swap));
  find_top_k(s, larger ? keys : balun_unary(g, BALUN_NOT, keys), result->dims[axis]);
  keys = larger ? s->out[0] : balun_unary(g, BALUN_NOT, s->out[0]);
  s->out[0] = balun_transpose(g, balun_from_order_key(g, keys, balun_tensor_dtype(s->in[0])), swap);
  s->out[1] = balun_transpose(g, s->out[1], swap);
}

const balun_rule balun_top_k_rules[] = {
    {"chlo.top_k", 1, 2, lower_top_k, 0, false},
    {"@ApproxTopK", 4, 2, lower_approximate_top_k, 0, false},
    {0},
};

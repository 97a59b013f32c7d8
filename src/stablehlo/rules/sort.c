// Rules for sort and top_k, which the graph does not have.
//
// Both become a network of exchanges, each of which puts two elements in order. A short axis is cut
// into slices and the network is written out, so only the exchanges that a median needs survive. A
// long axis is a loop, in each step of which every element meets one partner. Original positions
// break ties, so every sort is stable.
//
// Most comparators only compare one integer made from each side. That key is then made once, and if
// the element can be had back from it, an exchange is just a minimum and a maximum.
#include <math.h>
#include <string.h>

#include "graph/ops/builder.h"
#include "graph/rewrite.h"
#include "stablehlo/lower.h"

enum {
  MAX_WRITTEN_KEYS = 32, // the longest axis whose network is written out, for bare keys
  MAX_WRITTEN = 16,      // and for anything else
  MAX_STEPS = 31 * 32 / 2,
  MAX_ROUNDS = 64, // top_k sorts if k is larger
};

// What the lanes, the tensors that go through the network together, hold.
typedef enum order {
  BARE_KEYS,   // only keys
  BY_KEYS,     // positions, keys, and any others
  BY_COMPARING // positions, and the comparator's operands
} order;

typedef struct network {
  const balun_site *site;
  order order;
  int axis, n_lanes;
  int64_t length;
  int n_steps;         // of the loop
  balun_tensor *masks; // a step's partners are positions that differ in these bits
} network;

static balun_tensor **new_lanes(const network *n) {
  return BALUN_NEW(n->site->arena, balun_tensor *, n->n_lanes + 1); // and a loop's counter
}

static balun_tensor *positions_in(balun_graph *g, const balun_tensor *x, int axis) {
  return balun_iota(g, BALUN_I32, *balun_tensor_shape(x), axis);
}

// Each element of the result comes from the position along `axis` that `from` holds there.
static balun_tensor *take_along(balun_graph *g, balun_tensor *x, balun_tensor *from, int axis) {
  balun_gather_config config = {.collapsed_slice_dims = {1, {axis}},
                                .start_index_map = {1, {axis}},
                                .index_vector_dim = balun_rank(x)};
  for (int k = 0; k < balun_rank(x); k++) {
    config.slice_sizes[k] = 1;
    if (k != axis)
      config.operand_batching_dims.axes[config.operand_batching_dims.count++] = k;
  }
  config.start_indices_batching_dims = config.operand_batching_dims;
  return balun_gather(g, x, from, &config);
}

// ---- One exchange

static balun_tensor *compare(const balun_site *s, balun_tensor **left, balun_tensor **right) {
  balun_tensor **arguments = BALUN_NEW(s->arena, balun_tensor *, 2 * (size_t)s->n_in);
  for (int i = 0, at = 0; i < s->n_in; i++) {
    arguments[at++] = left[i];
    arguments[at++] = right[i];
  }
  balun_tensor *less = balun_lower_pointwise(s, 0, (balun_tensors){2 * s->n_in, arguments}, 1)[0];
  if (balun_tensor_dtype(less) != BALUN_BOOL)
    balun_site_invalid(s, "its comparator must return a boolean");
  return less;
}

static balun_tensor *is_less(const network *n, balun_tensor **a, balun_tensor **b) {
  return n->order == BY_KEYS ? balun_binary(n->site->g, BALUN_LESS, a[1], b[1])
                             : compare(n->site, a + 1, b + 1);
}

static balun_tensor *precedes(const network *n, balun_tensor **a, balun_tensor **b) {
  balun_graph *g = n->site->g;
  balun_tensor *not_greater = balun_unary(g, BALUN_NOT, is_less(n, b, a));
  balun_tensor *was_first = balun_binary(g, BALUN_LESS, a[0], b[0]);
  return balun_binary(g, BALUN_OR, is_less(n, a, b),
                      balun_binary(g, BALUN_AND, not_greater, was_first));
}

static void exchange(const network *n, balun_tensor **low, balun_tensor **high) {
  balun_graph *g = n->site->g;
  balun_tensor *swaps = n->order == BARE_KEYS ? NULL : precedes(n, high, low);
  for (int i = 0; i < n->n_lanes; i++) {
    balun_tensor *a = low[i], *b = high[i];
    low[i] = swaps ? balun_select(g, swaps, b, a) : balun_binary(g, BALUN_MINIMUM, a, b);
    high[i] = swaps ? balun_select(g, swaps, a, b) : balun_binary(g, BALUN_MAXIMUM, a, b);
  }
}

// ---- Networks. Both put the lesser element first in every exchange, so they suit any length:
// padding to a power of two would stay at the end, and its exchanges are simply left out.

static bool is_short(const network *n) {
  return n->length <= (n->order == BARE_KEYS ? MAX_WRITTEN_KEYS : MAX_WRITTEN);
}

// Batcher's odd-even merges of sorted runs.
static void sort_slices(const network *n, balun_tensor **lanes) {
  balun_graph *g = n->site->g;
  int length = (int)n->length;
  balun_tensor **wires[MAX_WRITTEN_KEYS], *slices[MAX_WRITTEN_KEYS];
  for (int at = 0; at < length; at++) {
    wires[at] = new_lanes(n);
    for (int i = 0; i < n->n_lanes; i++)
      wires[at][i] = balun_slice_axis(g, lanes[i], n->axis, at, at + 1, 1);
  }

  for (int run = 1; run < length; run *= 2)
    for (int gap = run; gap > 0; gap /= 2)
      for (int low = 0, high = gap; high < length; low++, high++)
        if (low / (2 * run) == high / (2 * run) && low / gap % 2 == (gap < run))
          exchange(n, wires[low], wires[high]);

  for (int i = 0; i < n->n_lanes; i++) {
    for (int at = 0; at < length; at++)
      slices[at] = wires[at][i];
    lanes[i] = balun_concatenate(g, length, slices, n->axis);
  }
}

// The carries are the lanes, and then the number of the step.
static balun_tensor *steps_remain(balun_graph *g, balun_tensor *const *carries, void *user) {
  const network *n = user;
  return balun_with_number(g, BALUN_LESS, carries[n->n_lanes], n->n_steps);
}

// Both partners make the same exchange, so no element is lost even to an inconsistent comparator.
static void meet_partners(balun_graph *g, balun_tensor *const *carries, balun_tensor **next,
                          void *user) {
  const network *n = user;
  balun_tensor *step = carries[n->n_lanes], *own = positions_in(g, carries[0], n->axis);
  balun_tensor *mask = balun_dynamic_slice(g, n->masks, &step, (int64_t[]){1});
  balun_tensor *partner = balun_binary(g, BALUN_XOR, own, balun_reshape(g, mask, (balun_shape){0}));
  partner =
      balun_select(g, balun_with_number(g, BALUN_LESS, partner, (double)n->length), partner, own);
  balun_tensor *is_low = balun_binary(g, BALUN_LESS, own, partner);

  balun_tensor **low = new_lanes(n), **high = new_lanes(n);
  for (int i = 0; i < n->n_lanes; i++) {
    balun_tensor *other = take_along(g, carries[i], partner, n->axis);
    low[i] = balun_select(g, is_low, carries[i], other);
    high[i] = balun_select(g, is_low, other, carries[i]);
  }
  exchange(n, low, high);
  for (int i = 0; i < n->n_lanes; i++)
    next[i] = balun_select(g, is_low, low[i], high[i]);
  next[n->n_lanes] = balun_with_number(g, BALUN_ADD, step, 1);
}

// Bitonic merges, each of which starts by meeting the second run from its end.
static void sort_in_loop(network *n, balun_tensor **lanes) {
  balun_graph *g = n->site->g;
  int32_t masks[MAX_STEPS];
  for (int64_t run = 1; run < n->length; run *= 2)
    for (int64_t gap = run; gap > 0; gap /= 2)
      masks[n->n_steps++] = (int32_t)(gap == run ? 2 * run - 1 : gap);
  n->masks = balun_constant(g, BALUN_I32, (balun_shape){1, {n->n_steps}}, masks);

  lanes[n->n_lanes] = balun_scalar(g, BALUN_I32, 0);
  balun_while(g, &(balun_loop_config){n->n_lanes + 1, steps_remain, meet_partners, n}, lanes);
}

static void run_network(network *n, balun_tensor **lanes) {
  if (is_short(n))
    sort_slices(n, lanes);
  else
    sort_in_loop(n, lanes);
}

static network network_for(const balun_site *s, order by, int n_lanes, const balun_tensor *x,
                           int axis) {
  return (network){s, by, axis, n_lanes, .length = balun_tensor_shape(x)->dims[axis]};
}

static balun_tensor *sort_keys(const balun_site *s, balun_tensor *keys, int axis) {
  network n = network_for(s, BARE_KEYS, 1, keys, axis);
  balun_tensor *lanes[2] = {keys};
  run_network(&n, lanes);
  return lanes[0];
}

// Sorts `xs` in place: by `keys`, or by the site's comparator if that is NULL.
static void sort_together(const balun_site *s, balun_tensor *keys, balun_tensors xs, int axis) {
  int first = keys ? 2 : 1;
  network n = network_for(s, keys ? BY_KEYS : BY_COMPARING, first + xs.count, xs.items[0], axis);
  balun_tensor **lanes = new_lanes(&n), *positions = positions_in(s->g, xs.items[0], axis);
  lanes[0] = positions;
  lanes[1] = keys;
  memcpy(lanes + first, xs.items, (size_t)xs.count * sizeof *lanes);

  // What the exchanges do not look at is fetched once, after the loop.
  bool fetches = keys && !is_short(&n);
  if (fetches)
    n.n_lanes = first;
  run_network(&n, lanes);
  for (int i = 0; i < xs.count; i++)
    xs.items[i] = xs.items[i]->node == positions->node ? lanes[0]
                  : fetches ? take_along(s->g, xs.items[i], lanes[0], axis)
                            : lanes[first + i];
}

// ---- Keys

// Unknowns that the comparator is tried on: carries of a loop that is never built.
typedef struct probe {
  const balun_site *site;
  int loop, first_node;
  balun_tensor **left, **right;
  balun_tensor **values; // to put in place of either side
} probe;

static const balun_node *replace_unknown(balun_graph *g, const balun_node *x, void *user) {
  (void)g;
  const probe *p = user;
  bool is_unknown = x->op == BALUN_OP_CARRY && x->attr.loop == p->loop;
  return is_unknown ? p->values[x->attr.number / 2]->node : NULL;
}

static const balun_node *applied_to(probe *p, const balun_node *x, balun_tensor **values) {
  p->values = values;
  balun_rewrite(p->site->g, p->first_node, 1, &x, replace_unknown, p);
  return x;
}

// Integers that ascend in the comparator's order, or NULL. No axis of `xs` has length 1.
static balun_tensor *find_keys(const balun_site *s, balun_tensor **xs) {
  balun_graph *g = s->g;
  probe p = {s, balun_new_loop(g, g->tracing.loop), g->nodes.count,
             .left = BALUN_NEW(s->arena, balun_tensor *, s->n_in),
             .right = BALUN_NEW(s->arena, balun_tensor *, s->n_in)};
  for (int i = 0; i < 2 * s->n_in; i++) {
    const balun_node *x = xs[i / 2]->node;
    (i % 2 ? p.right : p.left)[i / 2] =
        balun_tensor_of(g, balun_node_carry(g, p.loop, i, x->dtype, &x->shape), NULL);
  }

  int outside = g->tracing.loop;
  g->tracing.loop = p.loop;
  const balun_node *less = compare(s, p.left, p.right)->node;
  g->tracing.loop = outside;

  if (less->op != BALUN_OP_LT || !balun_dtype_is(less->in[0]->dtype, BALUN_INTEGERS))
    return NULL;
  const balun_node *left = applied_to(&p, less->in[0], p.left);
  const balun_node *right = applied_to(&p, less->in[0], p.right);
  bool ascends = less->in[0] == left && less->in[1] == right;
  if (!ascends && (less->in[0] != right || less->in[1] != left))
    return NULL;

  balun_tensor *keys = balun_tensor_of(g, applied_to(&p, left, xs), NULL);
  return ascends ? keys : balun_unary(g, BALUN_NOT, keys);
}

// JAX orders floats as if all zeros were +0 and all NaNs one NaN, above infinity.
static balun_tensor *jax_keys(balun_graph *g, balun_tensor *x) {
  balun_dtype dtype = balun_tensor_dtype(x);
  balun_tensor *plain =
      balun_select(g, balun_with_number(g, BALUN_EQUAL, x, 0), balun_scalar(g, dtype, 0), x);
  return balun_order_key(g, balun_select(g, balun_binary(g, BALUN_NOT_EQUAL, x, x),
                                         balun_scalar(g, dtype, NAN), plain));
}

// To keep the signs of zeros in order, positive keys move up to make room for a zero's position
// and sign. The unused NaNs of a float32 leave 2^22 keys to move into.
static bool has_room_for_zeros(const balun_tensor *x, int axis) {
  return balun_tensor_is(x, BALUN_FLOATS) && balun_dtype_size(balun_tensor_dtype(x)) >= 4 &&
         balun_tensor_shape(x)->dims[axis] < 1 << 21;
}

static balun_tensor *sort_floats(const balun_site *s, balun_tensor *x, balun_tensor *keys,
                                 int axis) {
  balun_graph *g = s->g;
  balun_dtype dtype = balun_tensor_dtype(keys);
  double room = 2 * (double)balun_tensor_shape(x)->dims[axis];
  double sign_bit = 8 * (double)balun_dtype_size(dtype) - 1;

  balun_tensor *sign =
      balun_with_number(g, BALUN_SHIFT_RIGHT_LOGICAL, balun_float_bits(g, x), sign_bit);
  balun_tensor *place =
      balun_with_number(g, BALUN_MULTIPLY, balun_iota(g, dtype, *balun_tensor_shape(x), axis), 2);
  balun_tensor *raised = balun_select(g, balun_with_number(g, BALUN_GREATER, keys, 0),
                                      balun_with_number(g, BALUN_ADD, keys, room), keys);
  keys = balun_select(g, balun_with_number(g, BALUN_EQUAL, keys, 0),
                      balun_binary(g, BALUN_ADD, place, sign), raised);

  keys = sort_keys(s, keys, axis);

  balun_tensor *zero = balun_unary(g, BALUN_NEGATE, balun_with_number(g, BALUN_AND, keys, 1));
  balun_tensor *lowered = balun_select(g, balun_with_number(g, BALUN_LESS, keys, room), zero,
                                       balun_with_number(g, BALUN_SUBTRACT, keys, room));
  keys = balun_select(g, balun_with_number(g, BALUN_LESS, keys, 0), keys, lowered);
  return balun_from_order_key(g, keys, balun_tensor_dtype(x));
}

// ---- sort

static void sort_operands(const balun_site *s, balun_tensor **xs, int axis) {
  balun_graph *g = s->g;
  balun_tensor *keys = find_keys(s, xs), *x = xs[0];
  bool is_alone = keys && s->n_in == 1;
  if (is_alone && keys->node == balun_order_key(g, x)->node)
    xs[0] = balun_from_order_key(g, sort_keys(s, keys, axis), balun_tensor_dtype(x));
  else if (is_alone && has_room_for_zeros(x, axis) && keys->node == jax_keys(g, x)->node)
    xs[0] = sort_floats(s, x, keys, axis);
  else
    sort_together(s, keys, (balun_tensors){s->n_in, xs}, axis);
}

static void lower_sort(balun_site *s) {
  if (!s->n_in || s->n_in != s->n_out)
    balun_site_invalid(s, "it needs one operand for each result");
  const balun_shape *shape = balun_tensor_shape(s->in[0]);
  int64_t dimension = balun_site_integer_or(s, "dimension", -1);
  if (dimension < -shape->rank || dimension >= shape->rank)
    balun_site_invalid(s, "its operands have no dimension %" PRId64, dimension);
  dimension = balun_floor_mod(dimension, shape->rank);
  for (int i = 0; i < s->n_in; i++) {
    if (!balun_has_shape(s->in[i], shape))
      balun_site_invalid(s, "its operands must have one shape");
    s->out[i] = s->in[i];
  }
  if (shape->dims[dimension] == 1 || balun_is_empty(shape))
    return;

  balun_shape squeezed = {0};
  int axis = 0;
  for (int k = 0; k < shape->rank; k++)
    if (shape->dims[k] > 1) {
      axis += k < dimension;
      squeezed.dims[squeezed.rank++] = shape->dims[k];
    }
  for (int i = 0; i < s->n_in; i++)
    s->out[i] = balun_reshape(s->g, s->out[i], squeezed);
  sort_operands(s, s->out, axis);
  for (int i = 0; i < s->n_in; i++)
    s->out[i] = balun_reshape(s->g, s->out[i], *shape);
}

// ---- top_k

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
  balun_tensor *positions = positions_in(g, keys, axis);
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
  balun_tensor *sorted[] = {keys, positions_in(g, keys, axis)};
  if (!balun_is_empty(shape))
    sort_together(s, balun_unary(g, BALUN_NOT, keys), (balun_tensors){2, sorted}, axis);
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

const balun_rule balun_sort_rules[] = {
    {"stablehlo.sort", BALUN_VARIADIC, BALUN_VARIADIC, lower_sort, 0, false},
    {"chlo.top_k", 1, 2, lower_top_k, 0, false},
    {"@ApproxTopK", 4, 2, lower_approximate_top_k, 0, false},
    {0},
};

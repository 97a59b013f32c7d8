// The rule for sort.
//
// Most comparators only compare one integer made from each side. That key is then made once, and if
// the element can be had back from it, an exchange is just a minimum and a maximum. Keys have a
// total order, so long axes of them can be merged. Any other comparator needs a network.
#include <math.h>
#include <string.h>

#include "graph/rewrite.h"
#include "stablehlo/rules/sorting/sorting.h"

enum { SHORTEST_MERGED = 256 }; // below it, merges gain too little for their time to compile

static bool is_short(const balun_sorter *n, const balun_tensor *x, int axis) {
  return balun_tensor_shape(x)->dims[axis] <= balun_longest_network(n);
}

static void sort_lanes(const balun_sorter *n, balun_tensor **lanes, int axis) {
  if (is_short(n, lanes[0], axis))
    balun_sort_by_network(n, lanes, axis);
  else if (n->order == BALUN_BY_COMPARING || balun_is_confined(n->site) ||
           balun_tensor_shape(lanes[0])->dims[axis] < SHORTEST_MERGED)
    balun_sort_by_looped_network(n, lanes, axis);
  else
    balun_sort_by_merging(n, lanes, axis);
}

static balun_tensor *sort_keys(const balun_site *s, balun_tensor *keys, int axis) {
  balun_tensor *lanes[2] = {keys};
  sort_lanes(&(balun_sorter){s, BALUN_BARE_KEYS, 1}, lanes, axis);
  return lanes[0];
}

void balun_sort_together(const balun_site *s, balun_tensor *keys, balun_tensors xs, int axis) {
  int first = keys ? 2 : 1;
  balun_sorter n = {s, keys ? BALUN_BY_KEYS : BALUN_BY_COMPARING, first + xs.count};
  balun_tensor **lanes = balun_new_lanes(&n),
               *positions = balun_positions_in(s->g, xs.items[0], axis);
  lanes[0] = positions;
  lanes[1] = keys;
  memcpy(lanes + first, xs.items, (size_t)xs.count * sizeof *lanes);

  // What the exchanges do not look at is fetched once, at the end.
  bool fetches = keys && !is_short(&n, keys, axis);
  if (fetches)
    n.n_lanes = first;
  sort_lanes(&n, lanes, axis);
  for (int i = 0; i < xs.count; i++)
    xs.items[i] = xs.items[i]->node == positions->node ? lanes[0]
                  : fetches ? balun_take_along(s->g, xs.items[i], lanes[0], axis)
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
  const balun_node *less = balun_comparator(s, p.left, p.right)->node;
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
    balun_sort_together(s, keys, (balun_tensors){s->n_in, xs}, axis);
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

const balun_rule balun_sort_rules[] = {
    {"stablehlo.sort", BALUN_VARIADIC, BALUN_VARIADIC, lower_sort, 0, false},
    {0},
};

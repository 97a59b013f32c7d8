// Sorting networks: fixed orders of exchanges, each of which puts two elements in order.
//
// A short axis is cut into slices and its network is written out, so only the exchanges that a
// median needs survive. Every exchange puts the lesser element first, so the networks suit any
// length: padding to a power of two would stay at the end, and its exchanges are simply left out.
#include "stablehlo/rules/sorting/sorting.h"

enum {
  MAX_WRITTEN_KEYS = 32, // the longest axis whose network is written out, for bare keys
  MAX_WRITTEN = 16,      // and for anything else
  MAX_STEPS = 31 * 32 / 2,
};

balun_tensor *balun_take_along(balun_graph *g, balun_tensor *x, balun_tensor *from, int axis) {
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

balun_tensor *balun_comparator(const balun_site *s, balun_tensor **left, balun_tensor **right) {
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

static balun_tensor *is_less(const balun_sorter *n, balun_tensor **a, balun_tensor **b) {
  return n->order == BALUN_BY_KEYS ? balun_binary(n->site->g, BALUN_LESS, a[1], b[1])
                                   : balun_comparator(n->site, a + 1, b + 1);
}

static balun_tensor *precedes(const balun_sorter *n, balun_tensor **a, balun_tensor **b) {
  balun_graph *g = n->site->g;
  balun_tensor *not_greater = balun_unary(g, BALUN_NOT, is_less(n, b, a));
  balun_tensor *was_first = balun_binary(g, BALUN_LESS, a[0], b[0]);
  return balun_binary(g, BALUN_OR, is_less(n, a, b),
                      balun_binary(g, BALUN_AND, not_greater, was_first));
}

void balun_put_in_order(const balun_sorter *n, balun_tensor **low, balun_tensor **high) {
  balun_graph *g = n->site->g;
  balun_tensor *swaps = n->order == BALUN_BARE_KEYS ? NULL : precedes(n, high, low);
  for (int i = 0; i < n->n_lanes; i++) {
    balun_tensor *a = low[i], *b = high[i];
    low[i] = swaps ? balun_select(g, swaps, b, a) : balun_binary(g, BALUN_MINIMUM, a, b);
    high[i] = swaps ? balun_select(g, swaps, a, b) : balun_binary(g, BALUN_MAXIMUM, a, b);
  }
}

// ---- Written out

typedef struct wires {
  int length;
  balun_tensor **at[MAX_WRITTEN_KEYS]; // the lanes' slices
} wires;

static wires cut_into_wires(const balun_sorter *n, balun_tensor **lanes, int axis) {
  wires w = {.length = (int)balun_tensor_shape(lanes[0])->dims[axis]};
  for (int at = 0; at < w.length; at++) {
    w.at[at] = balun_new_lanes(n);
    for (int i = 0; i < n->n_lanes; i++)
      w.at[at][i] = balun_slice_axis(n->site->g, lanes[i], axis, at, at + 1, 1);
  }
  return w;
}

static void join_wires(const balun_sorter *n, const wires *w, balun_tensor **lanes, int axis) {
  balun_tensor *slices[MAX_WRITTEN_KEYS];
  for (int i = 0; i < n->n_lanes; i++) {
    for (int at = 0; at < w->length; at++)
      slices[at] = w->at[at][i];
    lanes[i] = balun_concatenate(n->site->g, w->length, slices, axis);
  }
}

int64_t balun_longest_network(const balun_sorter *n) {
  return n->order == BALUN_BARE_KEYS ? MAX_WRITTEN_KEYS : MAX_WRITTEN;
}

// Batcher's odd-even merges of sorted runs.
void balun_sort_by_network(const balun_sorter *n, balun_tensor **lanes, int axis) {
  wires w = cut_into_wires(n, lanes, axis);
  for (int run = 1; run < w.length; run *= 2)
    for (int gap = run; gap > 0; gap /= 2)
      for (int low = 0, high = gap; high < w.length; low++, high++)
        if (low / (2 * run) == high / (2 * run) && low / gap % 2 == (gap < run))
          balun_put_in_order(n, w.at[low], w.at[high]);
  join_wires(n, &w, lanes, axis);
}

void balun_sort_bitonic(const balun_sorter *n, balun_tensor **lanes, int axis) {
  wires w = cut_into_wires(n, lanes, axis);
  for (int gap = w.length / 2; gap > 0; gap /= 2)
    for (int low = 0; low < w.length; low++)
      if (!(low & gap))
        balun_put_in_order(n, w.at[low], w.at[low + gap]);
  join_wires(n, &w, lanes, axis);
}

// ---- In a loop, in each step of which every element meets one partner

typedef struct looped {
  const balun_sorter *sorter;
  int axis, n_steps;
  balun_tensor *masks; // a step's partners are positions that differ in these bits
} looped;

// The carries are the lanes, and then the number of the step.
static balun_tensor *steps_remain(balun_graph *g, balun_tensor *const *carries, void *user) {
  const looped *l = user;
  return balun_with_number(g, BALUN_LESS, carries[l->sorter->n_lanes], l->n_steps);
}

// Both partners make the same exchange, so no element is lost even to an inconsistent comparator.
static void meet_partners(balun_graph *g, balun_tensor *const *carries, balun_tensor **next,
                          void *user) {
  const looped *l = user;
  const balun_sorter *n = l->sorter;
  double length = (double)balun_tensor_shape(carries[0])->dims[l->axis];
  balun_tensor *step = carries[n->n_lanes], *own = balun_positions_in(g, carries[0], l->axis);
  balun_tensor *mask = balun_dynamic_slice(g, l->masks, &step, (int64_t[]){1});
  balun_tensor *partner = balun_binary(g, BALUN_XOR, own, balun_reshape(g, mask, (balun_shape){0}));
  partner = balun_select(g, balun_with_number(g, BALUN_LESS, partner, length), partner, own);
  balun_tensor *is_low = balun_binary(g, BALUN_LESS, own, partner);

  balun_tensor **low = balun_new_lanes(n), **high = balun_new_lanes(n);
  for (int i = 0; i < n->n_lanes; i++) {
    balun_tensor *other = balun_take_along(g, carries[i], partner, l->axis);
    low[i] = balun_select(g, is_low, carries[i], other);
    high[i] = balun_select(g, is_low, other, carries[i]);
  }
  balun_put_in_order(n, low, high);
  for (int i = 0; i < n->n_lanes; i++)
    next[i] = balun_select(g, is_low, low[i], high[i]);
  next[n->n_lanes] = balun_with_number(g, BALUN_ADD, step, 1);
}

// Bitonic merges, each of which starts by meeting the second run from its end.
void balun_sort_by_looped_network(const balun_sorter *n, balun_tensor **lanes, int axis) {
  balun_graph *g = n->site->g;
  looped l = {n, .axis = axis};
  int32_t masks[MAX_STEPS];
  for (int64_t run = 1; run < balun_tensor_shape(lanes[0])->dims[axis]; run *= 2)
    for (int64_t gap = run; gap > 0; gap /= 2)
      masks[l.n_steps++] = (int32_t)(gap == run ? 2 * run - 1 : gap);
  l.masks = balun_constant(g, BALUN_I32, (balun_shape){1, {l.n_steps}}, masks);

  lanes[n->n_lanes] = balun_scalar(g, BALUN_I32, 0);
  balun_while(g, &(balun_loop_config){n->n_lanes + 1, steps_remain, meet_partners, &l}, lanes);
}

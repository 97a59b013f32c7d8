// Sorting, which the graph does not have, in terms of what it has.
//
// Tensors that move together are *lanes*. Original positions break ties, so every sort is stable.
#ifndef BALUN_STABLEHLO_RULES_SORTING_SORTING_H
#define BALUN_STABLEHLO_RULES_SORTING_SORTING_H

#include "graph/ops/builder.h"
#include "stablehlo/lower.h"

// What the lanes hold.
typedef enum balun_sort_order {
  BALUN_BARE_KEYS,   // only keys, which are integers
  BALUN_BY_KEYS,     // positions, keys, and any others
  BALUN_BY_COMPARING // positions, and the operands of the site's comparator
} balun_sort_order;

typedef struct balun_sorter {
  const balun_site *site;
  balun_sort_order order;
  int n_lanes;
} balun_sorter;

// Room for the lanes, and for a loop's counter after them.
static inline balun_tensor **balun_new_lanes(const balun_sorter *n) {
  return BALUN_NEW(n->site->arena, balun_tensor *, n->n_lanes + 1);
}

static inline balun_tensor *balun_positions_in(balun_graph *g, const balun_tensor *x, int axis) {
  return balun_iota(g, BALUN_I32, *balun_tensor_shape(x), axis);
}

// Each element of the result comes from the position along `axis` that `from` holds there.
balun_tensor *balun_take_along(balun_graph *g, balun_tensor *x, balun_tensor *from, int axis);

// ---- Networks of exchanges (network.c)

// The site's comparator, on one tensor for each of its operands.
balun_tensor *balun_comparator(const balun_site *s, balun_tensor **left, balun_tensor **right);
// Puts the earlier of each two elements in `low`, and the later in `high`.
void balun_put_in_order(const balun_sorter *n, balun_tensor **low, balun_tensor **high);

// The longest axis whose network is written out.
int64_t balun_longest_network(const balun_sorter *n);
void balun_sort_by_network(const balun_sorter *n, balun_tensor **lanes, int axis);
// For an axis that rises and then falls, and whose length is a power of two.
void balun_sort_bitonic(const balun_sorter *n, balun_tensor **lanes, int axis);
// For any length and any comparator, in log2(length)^2 / 2 steps.
void balun_sort_by_looped_network(const balun_sorter *n, balun_tensor **lanes, int axis);

// ---- Merges (merge.c)

// For lanes that are keys, or positions and keys, at a site that is not confined: in one kernel,
// merges would need more local memory than a network does.
void balun_sort_by_merging(const balun_sorter *n, balun_tensor **lanes, int axis);

// ---- The choice among these (sort.c)

// Sorts `xs` in place: by `keys`, or by the site's comparator if that is NULL.
void balun_sort_together(const balun_site *s, balun_tensor *keys, balun_tensors xs, int axis);

#endif

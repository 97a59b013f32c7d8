// A merge sort in which every lane makes a chunk of the result by itself.
//
// Chunks are first sorted by a network. Then each pass merges pairs of sorted runs. A chunk of the
// merged run finds by bisection where it starts in the two, which is known as the merge path.
// Of the next chunk of the first and the reversed next chunk of the second, the lesser elements are
// just those it needs, and they rise and then fall, so a short network puts them in order.
#include "stablehlo/rules/sorting/sorting.h"

// One pass. The lanes are [rows, length]. The last run of a row may be short, or have no partner.
typedef struct merging {
  balun_graph *g;
  int64_t rows, length, run, chunk;
} merging;

// What is left of a run, for each chunk: [rows, chunks].
typedef struct rest {
  balun_tensor *start, *end;
} rest;

static balun_tensor *plus(balun_graph *g, balun_tensor *x, balun_tensor *y) {
  return balun_binary(g, BALUN_ADD, x, y);
}

static balun_tensor *minus(balun_graph *g, balun_tensor *x, balun_tensor *y) {
  return balun_binary(g, BALUN_SUBTRACT, x, y);
}

// A value after which no other sorts.
static balun_tensor *last_value(balun_graph *g, const balun_tensor *x) {
  return balun_identity(g, BALUN_MINIMUM, balun_tensor_dtype(x));
}

// Moves the starts of both runs on, by `skipped` elements together, in the order of the merge.
static void skip_merged(const merging *m, balun_tensor *keys, balun_tensor *skipped, rest *a,
                        rest *b) {
  balun_graph *g = m->g;
  balun_tensor *sum = plus(g, plus(g, a->start, b->start), skipped);
  balun_tensor *most = balun_binary(g, BALUN_MINIMUM, a->end, plus(g, a->start, skipped));
  balun_tensor *at = balun_binary(g, BALUN_MAXIMUM, a->start, minus(g, sum, b->end));

  for (int64_t step = m->run; step > 0; step /= 2) {
    balun_tensor *trial =
        balun_binary(g, BALUN_MINIMUM, balun_with_number(g, BALUN_ADD, at, (double)step), most);
    balun_tensor *last_of_a =
        balun_take_along(g, keys, balun_with_number(g, BALUN_ADD, trial, -1), 1);
    balun_tensor *next_of_b = balun_take_along(g, keys, minus(g, sum, trial), 1);
    at = balun_select(g, balun_binary(g, BALUN_LESS_EQUAL, last_of_a, next_of_b), trial, at);
  }
  a->start = at;
  b->start = minus(g, sum, at);
}

// The next elements of a run, as [rows, chunks, chunk].
static balun_tensor *next_chunk(const merging *m, balun_tensor *x, const rest *run,
                                bool is_reversed) {
  balun_graph *g = m->g;
  balun_shape shape = {3, {m->rows, m->length / m->chunk, m->chunk}};
  const balun_index *at[3];
  balun_axis_variables(g, &shape, at);
  const balun_index *k =
      is_reversed ? balun_index_shift(balun_index_scale(at[2], -1), m->chunk - 1) : at[2];

  const balun_node *start = balun_node_view(g, run->start->node, &shape, at);
  const balun_index *map[] = {at[0],
                              balun_index_add(balun_index_variable(&g->pool, 3, m->length), k)};
  balun_tensor *found =
      balun_tensor_of(g, balun_node_gather(g, x->node, &shape, map, 1, &start), NULL);

  balun_tensor *left = balun_broadcast(g, minus(g, run->end, run->start), shape, (int[]){0, 1});
  balun_tensor *offset = balun_tensor_of(g, balun_node_index(g, BALUN_I32, &shape, k), NULL);
  return balun_select(g, balun_binary(g, BALUN_LESS, offset, left), found, last_value(g, x));
}

static void reshape_lanes(const balun_sorter *n, balun_tensor **lanes, balun_shape shape) {
  for (int i = 0; i < n->n_lanes; i++)
    lanes[i] = balun_reshape(n->site->g, lanes[i], shape);
}

// Makes one stage compute all lanes, which share their comparisons.
static void store_together(const balun_sorter *n, balun_tensor **lanes) {
  balun_graph *g = n->site->g;
  balun_shape shape = *balun_tensor_shape(lanes[0]);
  balun_dtype dtypes[2], widest = BALUN_I32;
  for (int i = 0; i < n->n_lanes; i++) {
    dtypes[i] = balun_tensor_dtype(lanes[i]);
    widest = balun_dtype_size(dtypes[i]) > balun_dtype_size(widest) ? BALUN_I64 : widest;
  }
  for (int i = 0; i < n->n_lanes; i++)
    lanes[i] = balun_convert(g, lanes[i], widest);

  const balun_node *all = balun_node_stored(g, balun_stack(n->site, n->n_lanes, lanes, 0)->node);
  for (int i = 0; i < n->n_lanes; i++) {
    balun_tensor *own = balun_slice_axis(g, balun_tensor_of(g, all, NULL), 0, i, i + 1, 1);
    lanes[i] = balun_convert(g, balun_reshape(g, own, shape), dtypes[i]);
  }
}

static void merge_pairs(const balun_sorter *n, const merging *m, balun_tensor **lanes) {
  balun_graph *g = m->g;
  double run = (double)m->run, length = (double)m->length;
  balun_tensor *chunks =
      balun_iota(g, BALUN_I32, (balun_shape){2, {m->rows, m->length / m->chunk}}, 1);
  balun_tensor *place = balun_with_number(g, BALUN_MULTIPLY, chunks, (double)m->chunk);
  balun_tensor *skipped = balun_with_number(g, BALUN_REMAINDER, place, 2 * run);

  rest a = {.start = minus(g, place, skipped)}, b;
  a.end = b.start =
      balun_with_number(g, BALUN_MINIMUM, balun_with_number(g, BALUN_ADD, a.start, run), length);
  b.end =
      balun_with_number(g, BALUN_MINIMUM, balun_with_number(g, BALUN_ADD, b.start, run), length);
  reshape_lanes(n, lanes, (balun_shape){2, {m->rows, m->length}});
  skip_merged(m, lanes[n->n_lanes - 1], skipped, &a, &b);

  balun_tensor **others = balun_new_lanes(n);
  for (int i = 0; i < n->n_lanes; i++) {
    others[i] = next_chunk(m, lanes[i], &b, true);
    lanes[i] = next_chunk(m, lanes[i], &a, false);
  }
  balun_put_in_order(n, lanes, others);

  // Neighbouring lanes load a chunk together, and then one of them sorts it.
  store_together(n, lanes);
  balun_sort_bitonic(n, lanes, 2);
  store_together(n, lanes);
}

static balun_tensor *with_axes_swapped(balun_graph *g, const balun_tensor *x, int a, int b) {
  return balun_tensor_of(g, balun_swap_axes(g, x->node, a, b), NULL);
}

// Up to an eighth longer, so that the first passes find only whole pairs of runs.
static int64_t padded_length(int64_t length, int64_t chunk) {
  int64_t granule = chunk;
  while (16 * granule <= length)
    granule *= 2;
  return balun_round_up(length, granule);
}

void balun_sort_by_merging(const balun_sorter *n, balun_tensor **lanes, int axis) {
  balun_graph *g = n->site->g;
  int last = balun_rank(lanes[0]) - 1;
  for (int i = 0; i < n->n_lanes; i++)
    lanes[i] = with_axes_swapped(g, lanes[i], axis, last);

  balun_shape shape = *balun_tensor_shape(lanes[0]);
  int64_t length = shape.dims[last], rows = balun_shape_elements(&shape) / length;
  int64_t chunk = balun_longest_network(n) / 2, padded = padded_length(length, chunk);
  int64_t padding[] = {0, padded - length};
  reshape_lanes(n, lanes, (balun_shape){2, {rows, length}});
  for (int i = 0; i < n->n_lanes; i++)
    lanes[i] = balun_pad(g, lanes[i], last_value(g, lanes[i]), NULL, padding, NULL);

  reshape_lanes(n, lanes, (balun_shape){2, {rows * padded / chunk, chunk}});
  balun_sort_by_network(n, lanes, 1);
  store_together(n, lanes);

  // Where each pair of runs can be a row of its own, the scheduler sees that passes can fuse.
  for (int64_t run = chunk; run < padded; run *= 2) {
    int64_t row = padded % (2 * run) ? padded : 2 * run;
    merge_pairs(n, &(merging){g, rows * padded / row, row, run, chunk}, lanes);
  }

  reshape_lanes(n, lanes, (balun_shape){2, {rows, padded}});
  for (int i = 0; i < n->n_lanes; i++) {
    balun_tensor *sorted = balun_slice_axis(g, lanes[i], 1, 0, length, 1);
    lanes[i] = with_axes_swapped(g, balun_reshape(g, sorted, shape), axis, last);
  }
}

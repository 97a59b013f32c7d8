// Long reductions and running sums, cut into pieces that can go to different lanes and cores.
#include "schedule/expand/expand.h"

enum { SCAN_BLOCK = 16 };

static balun_element identity_of(value x) {
  return balun_element_identity((balun_op)x->attr.variant, x->dtype);
}

// The last axis as rows of `width`, the last row filled up.
static value in_rows(balun_graph *g, value x, int64_t width, balun_element fill) {
  int64_t rows = balun_ceil_div(last_extent(x), width);
  const balun_index *at = balun_index_add_scaled(balun_tail_variable(g, x, 1, 1, width),
                                                 balun_tail_variable(g, x, 1, 0, rows), width);
  return balun_view_tail(g, balun_lengthen(g, x, rows * width, fill), 1,
                         (balun_shape){2, {rows, width}}, &at);
}

// A width near the wanted one, which divides the extent if any does.
static int64_t even_width(int64_t extent, int64_t wanted) {
  for (int64_t distance = 0; distance <= wanted / 2; distance++) {
    if (extent % (wanted + distance) == 0)
      return wanted + distance;
    if (extent % (wanted - distance) == 0)
      return wanted - distance;
  }
  return wanted;
}

// How many terms one piece should have. Pieces also bound the rounding error of a long sum.
static int64_t terms_in_piece(const balun_target *target, int64_t sums, int64_t terms) {
  int64_t piece = 1 << 16;
  int64_t wanted_pieces = target->lanes_are_threads
                              ? 64 * (int64_t)target->cores
                              : 64 * (int64_t)target->cores * target->subgroup_lanes;
  while (piece > (target->lanes_are_threads ? 256 : 2048) && sums * (terms / piece) < wanted_pieces)
    piece /= 2;
  return piece;
}

static value cut_into_pieces(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value terms = x->in[0];
  int64_t sums = balun_node_elements(x), count = balun_node_elements(terms) / sums;
  int64_t piece = terms_in_piece(&plan->target, sums, count);
  if (count <= 4 * piece || terms->shape.rank == BALUN_MAX_RANK)
    return NULL;

  // The innermost axes that fit in a piece stay whole, and the next one is cut.
  int axis = terms->shape.rank - 1;
  for (; terms->shape.dims[axis] <= piece; axis--)
    piece /= terms->shape.dims[axis];
  int64_t extent = terms->shape.dims[axis], width = even_width(extent, piece);

  balun_shape shape = {.rank = 0};
  const balun_index *at[BALUN_MAX_RANK];
  for (int k = 0; k < terms->shape.rank; k++) {
    int64_t own = k == axis ? width : terms->shape.dims[k];
    const balun_index *start = balun_index_constant(&g->pool, 0);
    if (k == axis) {
      start = balun_index_variable(&g->pool, shape.rank, balun_ceil_div(extent, width));
      shape.dims[shape.rank++] = balun_ceil_div(extent, width);
    }
    at[k] = balun_index_add_scaled(balun_index_variable(&g->pool, shape.rank, own), start, width);
    shape.dims[shape.rank++] = own;
  }
  value pieces =
      balun_where(g, balun_index_within(at[axis], extent), balun_node_view(g, terms, &shape, at),
                  balun_node_fill(g, x->dtype, &shape, identity_of(x)));

  balun_op combiner = (balun_op)x->attr.variant;
  value partial = balun_node_reduce(g, combiner, pieces, shape.rank - axis - 1);
  return balun_sum_of(plan, combiner, partial, axis + 1 - x->shape.rank);
}

value balun_expand_sum(balun_plan *plan, value x) {
  static value (*const rewrites[])(balun_plan *, value) = {
      balun_filter_by_fft, balun_separate_window, cut_into_pieces, balun_prepare_product};
  value better = NULL;
  for (int i = 0; i < BALUN_COUNT(rewrites) && !better; i++)
    better = rewrites[i](plan, x);
  return better;
}

value balun_sum_of(balun_plan *plan, balun_op combiner, value terms, int n_axes) {
  value sum = balun_node_reduce(plan->g, combiner, terms, n_axes);
  if (sum->op == BALUN_OP_VIEW && sum->n_in == 1 && sum->in[0]->op == BALUN_OP_REDUCE &&
      sum->in[0]->id > terms->id)
    return balun_node_view(plan->g, balun_expanded(plan, sum->in[0]), &sum->shape, sum->map);
  return sum->id > terms->id ? balun_expanded(plan, sum) : sum;
}

// Each block is scanned in a lane, starting from the running total of the blocks before it.
value balun_expand_cumulative(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  balun_op combiner = (balun_op)x->attr.variant;
  balun_dtype computed = balun_dtype_computed(x->dtype);
  if (computed != x->dtype) {
    value wide = balun_node_cumulative(g, combiner, balun_node_convert(g, x->in[0], computed));
    return balun_node_convert(g, balun_expanded(plan, wide), x->dtype);
  }
  if (last_extent(x) <= SCAN_BLOCK)
    return NULL;

  value blocks = in_rows(g, x->in[0], SCAN_BLOCK, identity_of(x));
  value totals = balun_node_reduce(g, combiner, blocks, 1);
  totals = balun_expanded(plan, balun_node_cumulative(g, combiner, totals));

  int64_t count = last_extent(totals);
  const balun_index *previous = balun_index_shift(balun_tail_variable(g, totals, 1, 0, count), -1);
  value before =
      balun_where(g, balun_index_nonnegative(previous),
                  balun_view_tail(g, totals, 1, (balun_shape){2, {count, SCAN_BLOCK}}, &previous),
                  balun_node_fill(g, x->dtype, &blocks->shape, identity_of(x)));
  value scanned = binary(g, combiner, before, balun_node_cumulative(g, combiner, blocks));

  const balun_index *at = balun_tail_variable(g, x, 1, 0, last_extent(x));
  const balun_index *map[] = {balun_index_div(at, SCAN_BLOCK), balun_index_mod(at, SCAN_BLOCK)};
  return balun_view_tail(g, scanned, 2, (balun_shape){1, {last_extent(x)}}, map);
}

// Cholesky factors and triangular solves that are too large for one lane. The smallest are halved,
// with a product between the halves. The others are loops over panels of rows: a step finishes one
// panel, and takes its share out of the rows below with a matrix product.
#include "schedule/expand/matrix.h"

enum { CHOLESKY_IN_LANE = 8, SOLVE_IN_LANE = 12, LARGEST_HALVED = 16 };

// With few matrices, a GPU is better off with more stages than with long ones in few threads.
static int64_t largest_in_lane(const balun_plan *plan, value x, int64_t largest) {
  int64_t matrices = balun_node_elements(x) / (rows_of(x) * last_extent(x));
  bool few = plan->target.lanes_are_threads && matrices < 32 * (int64_t)plan->target.cores;
  return few && balun_dtype_size(x->dtype) > 4 ? largest / 2 + 1 : largest;
}

static int64_t narrowest_panel(value x) {
  return balun_dtype_is(x->dtype, BALUN_COMPLEXES) ? 4 : 8;
}

static value block_of(balun_graph *g, value x, int64_t top, int64_t left, int64_t rows,
                      int64_t columns) {
  balun_frame f = balun_frame_like(g, x, rows, columns);
  return balun_entry(&f, x, balun_index_shift(f.i, top), balun_index_shift(f.j, left));
}

static value stack_rows(balun_graph *g, value upper, value lower) {
  int64_t split = rows_of(upper);
  balun_frame f = balun_frame_like(g, upper, split + rows_of(lower), last_extent(upper));
  return balun_where(g, balun_index_within(f.i, split), balun_entry(&f, upper, f.i, f.j),
                     balun_entry(&f, lower, balun_index_shift(f.i, -split), f.j));
}

static value solve_by_halves(balun_plan *plan, value a, value b, bool unit_diagonal) {
  balun_graph *g = plan->g;
  int64_t half = rows_of(b) / 2, rest = rows_of(b) - half, width = last_extent(b);
  value upper = balun_solution(plan, block_of(g, a, 0, 0, half, half),
                               block_of(g, b, 0, 0, half, width), unit_diagonal);
  value remainder = subtract(g, block_of(g, b, half, 0, rest, width),
                             balun_matrix_product(g, block_of(g, a, half, 0, rest, half), upper));
  return stack_rows(
      g, upper,
      balun_solution(plan, block_of(g, a, half, half, rest, rest), remainder, unit_diagonal));
}

static value solve_by_panels(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  int64_t n = rows_of(x), width = balun_panel_width(n, narrowest_panel(x));
  int64_t count = balun_ceil_div(n, width);
  value a = balun_padded(g, x->in[0], count * width, count * width, true);
  value b = balun_padded(g, x->in[1], count * width, 0, false);
  balun_steps s = balun_begin_steps(g, x, count, 1, &b);
  b = s.carries[0];

  const balun_index *top = balun_index_scale(s.k, width);
  value columns = balun_columns_from(g, a, top, width);
  value solved = balun_solution(plan, balun_rows_from(g, columns, top, width),
                                balun_rows_from(g, b, top, width), x->attr.variant);
  value next =
      balun_with_rows(g, top, b, solved, subtract(g, b, balun_matrix_product(g, columns, solved)));
  value loop = balun_end_steps(g, &s, &next, NULL);
  return balun_corner(g, balun_node_result(g, loop, 0), n, last_extent(x));
}

value balun_expand_solve(balun_plan *plan, value x) {
  if (rows_of(x) <= SOLVE_IN_LANE)
    return NULL;
  if (rows_of(x) <= LARGEST_HALVED)
    return solve_by_halves(plan, x->in[0], x->in[1], x->attr.variant);
  return solve_by_panels(plan, x);
}

static value cholesky(balun_plan *plan, value a) {
  return balun_expanded(plan, balun_node_factor(plan->g, BALUN_OP_CHOLESKY, a));
}

// What lies above the diagonal is left unspecified.
static value cholesky_by_halves(balun_plan *plan, value a) {
  balun_graph *g = plan->g;
  int64_t n = rows_of(a), half = n / 2, rest = n - half;
  value first = cholesky(plan, block_of(g, a, 0, 0, half, half));
  value across =
      balun_solution(plan, first, balun_adjoint(g, block_of(g, a, half, 0, rest, half)), false);
  value last = cholesky(plan, subtract(g, block_of(g, a, half, half, rest, rest),
                                       balun_matrix_product(g, balun_adjoint(g, across), across)));

  balun_frame f = balun_frame_like(g, a, n, n);
  value right = balun_entry(&f, last, balun_index_shift(f.i, -half), balun_index_shift(f.j, -half));
  value left = balun_entry(&f, stack_rows(g, first, balun_adjoint(g, across)), f.i, f.j);
  return balun_where(g, balun_index_within(f.j, half), left, right);
}

// Takes rows of the upper triangle, whose diagonal starts in column `left`, to those rows of the
// upper factor. In this form, every stage runs along rows.
static value factor_rows(balun_plan *plan, value a, const balun_index *left) {
  balun_graph *g = plan->g;
  int64_t n = rows_of(a), width = balun_panel_width(n, narrowest_panel(a));
  if (n == width) {
    value l = cholesky(plan, balun_adjoint(g, balun_columns_from(g, a, left, n)));
    return balun_with_columns(g, left, like(g, a, 0), balun_adjoint(g, l),
                              balun_solution(plan, l, a, false));
  }

  balun_steps s = balun_begin_steps(g, a, n / width, 1, &a);
  a = s.carries[0];
  const balun_index *top = balun_index_scale(s.k, width);
  value u = factor_rows(plan, balun_rows_from(g, a, top, width), balun_index_add(left, top));
  value share = balun_matrix_product(g, balun_adjoint(g, balun_columns_from(g, u, left, n)), u);
  value next = balun_with_rows(g, top, a, u, subtract(g, a, share));
  return balun_node_result(g, balun_end_steps(g, &s, &next, NULL), 0);
}

static value cholesky_by_panels(balun_plan *plan, value a) {
  balun_graph *g = plan->g;
  int64_t n = rows_of(a), size = balun_round_up(n, balun_panel_width(n, narrowest_panel(a)));
  value upper = balun_padded(g, balun_adjoint(g, a), size, size, true);
  upper = factor_rows(plan, upper, balun_index_constant(&g->pool, 0));
  return balun_adjoint(g, balun_corner(g, upper, n, n));
}

value balun_expand_cholesky(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  int64_t n = rows_of(x);
  if (n <= largest_in_lane(plan, x, CHOLESKY_IN_LANE))
    return NULL;
  value l =
      n <= LARGEST_HALVED ? cholesky_by_halves(plan, x->in[0]) : cholesky_by_panels(plan, x->in[0]);

  // A bad pivot has made all later ones NaN.
  balun_frame f = balun_frame_like(g, x, n, n);
  const balun_index *last = balun_index_constant(&g->pool, n - 1);
  value positive = above(g, balun_real_part(g, balun_entry(&f, l, last, last)), 0);
  value on_diagonal = balun_node_convert(g, balun_real_part(g, l), l->dtype);
  l = pick(g, positive, balun_where(g, balun_index_less(f.j, f.i), l, on_diagonal),
           like(g, l, NAN));
  return balun_where(g, balun_index_less(f.i, f.j), like(g, l, 0), l);
}

// Cholesky factors and triangular solves that are too large for one lane. Middling ones are halved
// until they are not, with products between the halves; large ones take a step for each column.
#include "schedule/expand/matrix.h"

enum { CHOLESKY_IN_LANE = 8, SOLVE_IN_LANE = 12, LARGEST_HALVED = 32 };

// With few matrices, a GPU is better off with more stages than with long ones in few threads.
static int64_t largest_in_lane(const balun_plan *plan, value x, int64_t largest) {
  int64_t matrices = balun_node_elements(x) / (rows_of(x) * last_extent(x));
  bool few = plan->target.lanes_are_threads && matrices < 32 * (int64_t)plan->target.cores;
  return few && balun_dtype_size(x->dtype) > 4 ? largest / 2 + 1 : largest;
}

static value block_of(balun_graph *g, value x, int64_t top, int64_t left, int64_t rows,
                      int64_t columns) {
  balun_frame f = balun_frame_like(g, x, rows, columns);
  return balun_entry(&f, x, balun_index_shift(f.i, top), balun_index_shift(f.j, left));
}

static value adjoint(balun_graph *g, value x) {
  return balun_swap_axes(g, conjugate(g, x), x->shape.rank - 2, x->shape.rank - 1);
}

static value matrix_product(balun_graph *g, value a, value b) {
  balun_shape space = {3, {rows_of(a), last_extent(b), last_extent(a)}};
  const balun_index *at[3];
  for (int k = 0; k < 3; k++)
    at[k] = balun_tail_variable(g, a, 2, k, space.dims[k]);
  value terms = multiply(g, balun_view_tail(g, a, 2, space, (const balun_index *[]){at[0], at[2]}),
                         balun_view_tail(g, b, 2, space, (const balun_index *[]){at[2], at[1]}));
  return balun_node_reduce(g, BALUN_OP_ADD, terms, 1);
}

static value stack_rows(balun_graph *g, value upper, value lower) {
  int64_t split = rows_of(upper);
  balun_frame f = balun_frame_like(g, upper, split + rows_of(lower), last_extent(upper));
  return balun_where(g, balun_index_within(f.i, split), balun_entry(&f, upper, f.i, f.j),
                     balun_entry(&f, lower, balun_index_shift(f.i, -split), f.j));
}

static value solve(balun_plan *plan, value a, value b, bool unit_diagonal) {
  return balun_expanded(plan, balun_node_solve(plan->g, a, b, unit_diagonal));
}

static value solve_by_halves(balun_plan *plan, value a, value b, bool unit_diagonal) {
  balun_graph *g = plan->g;
  int64_t half = rows_of(b) / 2, rest = rows_of(b) - half, width = last_extent(b);
  value upper = solve(plan, block_of(g, a, 0, 0, half, half), block_of(g, b, 0, 0, half, width),
                      unit_diagonal);
  value remainder = subtract(g, block_of(g, b, half, 0, rest, width),
                             matrix_product(g, block_of(g, a, half, 0, rest, half), upper));
  return stack_rows(g, upper,
                    solve(plan, block_of(g, a, half, half, rest, rest), remainder, unit_diagonal));
}

value balun_expand_solve(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value a = x->in[0], b = x->in[1];
  if (rows_of(b) <= SOLVE_IN_LANE)
    return NULL;
  if (rows_of(b) <= LARGEST_HALVED)
    return solve_by_halves(plan, a, b, x->attr.variant);

  balun_frame f = balun_frame_like(g, b, rows_of(b), last_extent(b));
  balun_steps s = balun_begin_steps(g, x, f.rows, 1, &b);
  value rest = s.carries[0], solved = balun_entry(&f, rest, s.k, f.j);
  if (!x->attr.variant)
    solved = divide(g, solved, balun_entry(&f, a, s.k, s.k));
  value reduced = subtract(g, rest, multiply(g, balun_entry(&f, a, f.i, s.k), solved));
  value next = balun_by_order(g, f.i, s.k, rest, solved, reduced);
  return balun_node_result(g, balun_end_steps(g, &s, &next, NULL), 0);
}

static value cholesky(balun_plan *plan, value a) {
  return balun_expanded(plan, balun_node_factor(plan->g, BALUN_OP_CHOLESKY, a));
}

// In this and the next, what lies above the diagonal is left unspecified.
static value cholesky_by_halves(balun_plan *plan, value a) {
  balun_graph *g = plan->g;
  int64_t n = rows_of(a), half = n / 2, rest = n - half;
  value first = cholesky(plan, block_of(g, a, 0, 0, half, half));
  value across = solve(plan, first, adjoint(g, block_of(g, a, half, 0, rest, half)), false);
  value last = cholesky(plan, subtract(g, block_of(g, a, half, half, rest, rest),
                                       matrix_product(g, adjoint(g, across), across)));

  balun_frame f = balun_frame_like(g, a, n, n);
  value right = balun_entry(&f, last, balun_index_shift(f.i, -half), balun_index_shift(f.j, -half));
  value left = balun_entry(&f, stack_rows(g, first, adjoint(g, across)), f.i, f.j);
  return balun_where(g, balun_index_within(f.j, half), left, right);
}

static value cholesky_by_columns(balun_graph *g, value x) {
  balun_frame f = balun_frame_like(g, x, rows_of(x), rows_of(x));
  balun_steps s = balun_begin_steps(g, x, f.rows, 1, x->in);
  value a = s.carries[0], pivot = balun_real_part(g, balun_entry(&f, a, s.k, s.k));
  value scale = pick(g, above(g, pivot, 0), unary(g, BALUN_OP_RSQRT, pivot), like(g, pivot, NAN));
  value column = balun_times_real(g, balun_entry(&f, a, f.i, s.k), scale);
  value row = conjugate(g, balun_entry(&f, column, f.j, f.i));
  value next = balun_by_order(g, f.j, s.k, a, column, subtract(g, a, multiply(g, column, row)));
  return balun_node_result(g, balun_end_steps(g, &s, &next, NULL), 0);
}

value balun_expand_cholesky(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  int64_t n = rows_of(x);
  if (n <= largest_in_lane(plan, x, CHOLESKY_IN_LANE))
    return NULL;
  value l = n <= LARGEST_HALVED ? cholesky_by_halves(plan, x->in[0]) : cholesky_by_columns(g, x);

  // A bad pivot has made all later ones NaN.
  balun_frame f = balun_frame_like(g, x, n, n);
  const balun_index *last = balun_index_constant(&g->pool, n - 1);
  value positive = above(g, balun_real_part(g, balun_entry(&f, l, last, last)), 0);
  value on_diagonal = balun_node_convert(g, balun_real_part(g, l), l->dtype);
  l = pick(g, positive, balun_where(g, balun_index_less(f.j, f.i), l, on_diagonal),
           like(g, l, NAN));
  return balun_where(g, balun_index_less(f.i, f.j), like(g, l, 0), l);
}

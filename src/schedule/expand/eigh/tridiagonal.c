// Householder's reduction of a Hermitian matrix to a real tridiagonal one, a column in each step.
#include "schedule/expand/eigh/eigh.h"

// A step works on its whole matrix, so a large one is cut down to what is left now and then.
enum { LARGEST_IN_ONE_LOOP = 160 };

// Each step leaves one row: these numbers, and then its reflector.
enum { TAU, DIAGONAL, BESIDE, REFLECTOR };

static value row_of_step(const balun_frame *f, const balun_reflector *h, value diagonal) {
  balun_graph *g = f->g;
  balun_frame row = balun_frame_like(g, diagonal, 1, REFLECTOR + f->columns);
  const balun_index *zero = balun_index_constant(&g->pool, 0);
  value result = balun_entry(&row, h->v, balun_index_shift(row.j, -REFLECTOR), zero);
  const value numbers[] = {[TAU] = h->tau, [DIAGONAL] = diagonal, [BESIDE] = h->beta};
  for (int k = 0; k < REFLECTOR; k++)
    result = balun_where(g, balun_index_equal(row.j, balun_index_constant(&g->pool, k)),
                         balun_entry(&row, numbers[k], zero, zero), result);
  return result;
}

// Gives the LOOP, whose carry is H^H a H and whose stack has the steps' rows.
static value take_steps(balun_graph *g, value a, int64_t count) {
  balun_frame f = balun_frame_like(g, a, rows_of(a), rows_of(a));
  balun_steps s = balun_begin_steps(g, a, count, 1, &a);
  a = s.carries[0];
  value zero = like(g, a, 0);

  // A column is read as the row that mirrors it. Mere noise is left alone: its squares may
  // underflow.
  const balun_index *next = balun_index_shift(s.k, 1);
  value column = conjugate(g, balun_entry(&f, a, s.k, f.i));
  value alpha = balun_where(g, balun_index_within(next, f.rows),
                            conjugate(g, balun_entry(&f, a, s.k, next)), zero);
  balun_reflector h = balun_reflector_for(&f, column, alpha, next, pow(balun_epsilon(a), 4));
  h.v = balun_node_stored(
      g, balun_corner(g, balun_by_order(g, f.i, next, zero, like(g, a, 1), h.v), f.rows, 1));

  const balun_index *first = balun_index_constant(&g->pool, 0);
  value v = balun_entry(&f, h.v, f.i, first), v_along = transposed(g, v);
  value p =
      multiply(g, h.tau, balun_down_columns(&f, BALUN_OP_ADD, multiply(g, conjugate(g, a), v)));
  value overlap = balun_along_rows(&f, BALUN_OP_ADD, multiply(g, conjugate(g, p), v_along));
  value w_along = subtract(g, p, multiply(g, times(g, multiply(g, h.tau, overlap), 0.5), v_along));

  value reflected = subtract(g, subtract(g, a, multiply(g, v, conjugate(g, w_along))),
                             multiply(g, transposed(g, w_along), conjugate(g, v_along)));
  return balun_end_steps(g, &s, &reflected, row_of_step(&f, &h, balun_entry(&f, a, s.k, s.k)));
}

// From [step, batch..., 1, columns] to [batch..., step, columns].
static value as_rows(balun_graph *g, value stack) {
  int rank = stack->shape.rank - 1;
  balun_shape shape = {.rank = rank};
  for (int k = 0; k < rank; k++)
    shape.dims[k] = stack->shape.dims[k == rank - 2 ? 0 : k + 1];

  const balun_index *at[BALUN_MAX_RANK];
  balun_axis_variables(g, &shape, at + 1);
  at[0] = at[rank - 1];
  at[rank - 1] = balun_index_constant(&g->pool, 0);
  return balun_node_view(g, stack, &shape, at);
}

// The rows of all steps. Left of its step's own column, a reflector is unspecified.
static value reduce(balun_graph *g, value a) {
  int64_t n = rows_of(a), count = n > LARGEST_IN_ONE_LOOP ? n / 3 : n;
  value loop = take_steps(g, a, count), rows = as_rows(g, balun_node_result(g, loop, 1));
  if (count == n)
    return rows;

  balun_frame left = balun_frame_like(g, a, n - count, n - count);
  value later =
      reduce(g, balun_entry(&left, balun_node_result(g, loop, 0), balun_index_shift(left.i, count),
                            balun_index_shift(left.j, count)));
  balun_frame f = balun_frame_like(g, a, n, REFLECTOR + n);
  const balun_index *column = balun_index_add_scaled(
      f.j, balun_index_nonnegative(balun_index_shift(f.j, -REFLECTOR)), -count);
  return balun_where(g, balun_index_within(f.i, count), balun_entry(&f, rows, f.i, f.j),
                     balun_entry(&f, later, balun_index_shift(f.i, -count), column));
}

balun_tridiagonal balun_tridiagonalize(balun_graph *g, value a) {
  int64_t n = rows_of(a);
  value rows = balun_node_stored(g, reduce(g, a));
  balun_frame line = balun_frame_like(g, a, 1, n), f = balun_frame_like(g, a, n + 1, n);

  // Reflector j has its 1 in row j, so it is that of the step before, and the first does nothing.
  const balun_index *step = balun_index_shift(f.j, -1);
  value packed = balun_where(g, balun_index_within(f.i, n),
                             balun_entry(&f, rows, step, balun_index_shift(f.i, REFLECTOR)),
                             balun_entry(&f, rows, step, balun_index_constant(&g->pool, TAU)));
  return (balun_tridiagonal){
      balun_real_part(g,
                      balun_entry(&line, rows, line.j, balun_index_constant(&g->pool, DIAGONAL))),
      balun_real_part(g, balun_entry(&line, rows, line.j, balun_index_constant(&g->pool, BESIDE))),
      balun_where(g, balun_index_nonnegative(step), packed, like(g, packed, 0)),
  };
}

// Jacobi's method. Each column of the left half is rotated with the one facing it in the right
// half, and then all change partners as in a tournament.
#include "schedule/expand/eigh/eigh.h"

// What the loops carry: the matrix; the adjoint of the product of all rotations so far; and in one
// column, the size of the numbers that have gone into each row, which sets its rounding noise.
enum { MATRIX, VECTORS, LEVELS, CARRIES };

// Who sits at `seat` in the next round. The first stays, the rest of the left half moves up, and
// the right half moves down. After n - 1 rounds all have met, and are back.
static const balun_index *next_round(balun_graph *g, const balun_index *seat, int64_t n) {
  int32_t *from = BALUN_NEW(&g->arena, int32_t, n), half = (int32_t)n / 2;
  for (int32_t i = 1; i < n; i++)
    from[i] = i < half ? i - 1 : i + 1;
  from[n - 1] = half - 1;
  from[1] = half;
  return balun_index_lookup(seat, n, from);
}

static const balun_index *partner(const balun_index *i, int64_t n) {
  return balun_index_add_scaled(balun_index_shift(i, n / 2), balun_index_div(i, n / 2), -n);
}

// For each column: its own weight in the rotation of its pair, and its partner's. Mere noise is
// left alone: between equal values it would call for wide turns, which undo the order of a sweep.
static void find_rotations(const balun_frame *f, value a, value levels, value *own, value *other) {
  balun_graph *g = f->g;
  const balun_index *is_second = balun_index_div(f->j, f->columns / 2);
  const balun_index *p = balun_index_mod(f->j, f->columns / 2);
  const balun_index *q = balun_index_shift(p, f->columns / 2);
  value b = balun_entry(f, a, p, q);
  value gap = times(
      g, balun_real_part(g, subtract(g, balun_entry(f, a, q, q), balun_entry(f, a, p, p))), 0.5);
  value radius = unary(g, BALUN_OP_SQRT, add(g, multiply(g, gap, gap), balun_squared_size(g, b)));
  value divisor = add(g, gap, pick(g, below(g, gap, 0), negate(g, radius), radius));

  const balun_index *zero = balun_index_constant(&g->pool, 0);
  double unit = balun_epsilon(levels);
  value noise = multiply(g, balun_entry(f, levels, p, zero), balun_entry(f, levels, q, zero));
  value is_noise = binary(g, BALUN_OP_LE, balun_squared_size(g, b), times(g, noise, unit * unit));
  value tangent = pick(g, is_noise, like(g, b, 0), balun_over_real(g, b, divisor));

  *own = divide(g, like(g, gap, 1),
                unary(g, BALUN_OP_SQRT, plus(g, balun_squared_size(g, tangent), 1)));
  value sine = balun_times_real(g, tangent, *own);
  *other = balun_where(g, is_second, sine, negate(g, conjugate(g, sine)));
}

static value rotate_columns(const balun_frame *f, value x, value own, value other) {
  balun_graph *g = f->g;
  return add(g, balun_times_real(g, x, own),
             multiply(g, balun_entry(f, x, f->i, partner(f->j, f->columns)), other));
}

static value rotate_rows(const balun_frame *f, value x, value own, value other) {
  balun_graph *g = f->g;
  return add(g, balun_times_real(g, x, transposed(g, own)),
             multiply(g, balun_entry(f, x, partner(f->i, f->rows), f->j), balun_adjoint(g, other)));
}

static value sweep_columns(balun_graph *g, value a, value levels, int64_t sweeps) {
  balun_frame f = balun_frame_like(g, a, rows_of(a), rows_of(a));
  value initial[] = {a, balun_unit_matrix(&f, a->dtype), levels};
  balun_steps s = balun_begin_steps(g, a, sweeps * (f.rows - 1), CARRIES, initial);
  value own, other;
  find_rotations(&f, s.carries[MATRIX], s.carries[LEVELS], &own, &other);
  a = rotate_rows(&f, rotate_columns(&f, s.carries[MATRIX], own, other), own, other);

  const balun_index *zero = balun_index_constant(&g->pool, 0), *row = next_round(g, f.i, f.rows);
  levels = rotate_columns(&f, balun_entry(&f, s.carries[LEVELS], f.j, zero), multiply(g, own, own),
                          balun_squared_size(g, other));
  balun_frame column = balun_frame_like(g, a, f.rows, 1);
  value next[] = {
      balun_entry(&f, a, row, next_round(g, f.j, f.rows)),
      balun_entry(&f, rotate_rows(&f, s.carries[VECTORS], own, other), row, f.j),
      balun_entry(&column, levels, zero, row),
  };
  return balun_end_steps(g, &s, next, NULL);
}

// Fitted to the slowest spectra, which are graded or clustered at every scale, with a sweep or so
// to spare. Evenly spread ones need little more than half.
static int64_t sweeps_needed(value a) {
  double bits = log2((double)rows_of(a));
  if (rows_of(a) == 2)
    return 1;
  return (int64_t)ceil(balun_dtype_real(a->dtype) == BALUN_F64 ? 3.6 * bits - 1
                                                               : 1.75 * bits + 1.5);
}

balun_spectrum balun_jacobi(balun_graph *g, value a) {
  int64_t n = rows_of(a), size = balun_round_up(n, 2);
  balun_frame f = balun_frame_like(g, a, n, n), whole = balun_frame_like(g, a, size, size);

  // No rotation touches the zeros that fill up the last pair.
  a = balun_padded(g, a, size, size, false);
  value levels =
      balun_corner(g, balun_along_rows(&whole, BALUN_OP_MAX, balun_rough_size(g, a)), size, 1);
  value loop = sweep_columns(g, a, levels, sweeps_needed(a));

  // The cosine of a small angle rounds to 1, so the vectors have grown, and the values with them.
  value vectors = conjugate(g, balun_corner(g, balun_node_result(g, loop, VECTORS), n, n));
  value growth = balun_along_rows(&f, BALUN_OP_ADD, balun_squared_size(g, vectors));
  value values = balun_real_part(g, balun_entry(&f, balun_node_result(g, loop, MATRIX), f.i, f.i));
  return (balun_spectrum){divide(g, values, growth),
                          balun_over_real(g, vectors, unary(g, BALUN_OP_SQRT, growth))};
}

value balun_ranks(const balun_frame *f, value values) {
  balun_graph *g = f->g;
  value theirs = transposed(g, values);
  value ahead = balun_where(g, balun_index_less(f->i, f->j), binary(g, BALUN_OP_LE, theirs, values),
                            binary(g, BALUN_OP_LT, theirs, values));
  return balun_down_columns(f, BALUN_OP_ADD, balun_node_convert(g, ahead, BALUN_I32));
}

// Hermitian eigendecompositions by Jacobi's method. Each column of the left half is rotated with
// the one facing it in the right half, and then all change partners as in a tournament. A large
// matrix plays the tournament between blocks of columns: each pair of blocks gets a sweep of
// rotations on its own small matrix, and matrix products apply these to the whole. The number of
// sweeps is fixed, so that the time is the same on any data.
#include <float.h>

#include "schedule/expand/matrix.h"

enum { FEWEST_SHIFTED = 16, LARGEST_UNBLOCKED = 64, BLOCK = 16, PAIR = 2 * BLOCK };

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

// The same move of a matrix's columns, as shifts that whole vectors can make.
static value columns_moved(const balun_frame *f, value x, const balun_index *row) {
  balun_graph *g = f->g;
  const balun_index *shifted =
      balun_index_add_scaled(balun_index_shift(f->j, -1), balun_index_div(f->j, f->columns / 2), 2);
  x = balun_node_stored(g, x);
  value moved = balun_entry(f, x, row, shifted);

  const int64_t turning[] = {0, 1, f->columns - 1};
  for (int k = 0; k < BALUN_COUNT(turning); k++) {
    const balun_index *seat = balun_index_constant(&g->pool, turning[k]);
    moved = balun_where(g, balun_index_equal(f->j, seat),
                        balun_entry(f, x, row, next_round(g, seat, f->columns)), moved);
  }
  return moved;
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
  double unit = levels->dtype == BALUN_F64 ? DBL_EPSILON : FLT_EPSILON;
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

static balun_steps begin_rounds(balun_graph *g, value a, value levels, int64_t rounds) {
  balun_frame f = balun_frame_like(g, a, rows_of(a), rows_of(a));
  value initial[] = {a, balun_unit_matrix(&f, a->dtype), levels};
  return balun_begin_steps(g, a, rounds, CARRIES, initial);
}

static value sweep_columns(balun_graph *g, value a, value levels, int64_t sweeps) {
  balun_frame f = balun_frame_like(g, a, rows_of(a), rows_of(a));
  balun_steps s = begin_rounds(g, a, levels, sweeps * (f.rows - 1));
  value own, other;
  find_rotations(&f, s.carries[MATRIX], s.carries[LEVELS], &own, &other);
  a = rotate_rows(&f, rotate_columns(&f, s.carries[MATRIX], own, other), own, other);

  const balun_index *zero = balun_index_constant(&g->pool, 0), *row = next_round(g, f.i, f.rows);
  levels = rotate_columns(&f, balun_entry(&f, s.carries[LEVELS], f.j, zero), multiply(g, own, own),
                          balun_squared_size(g, other));
  balun_frame column = balun_frame_like(g, a, f.rows, 1);
  value next[] = {
      f.rows < FEWEST_SHIFTED ? balun_entry(&f, a, row, next_round(g, f.j, f.rows))
                              : columns_moved(&f, a, row),
      balun_entry(&f, rotate_rows(&f, s.carries[VECTORS], own, other), row, f.j),
      balun_entry(&column, levels, zero, row),
  };
  return balun_end_steps(g, &s, next, NULL);
}

// ---- Blocks

// Where column k of a pair of blocks lies among all n.
static const balun_index *place_of(const balun_index *pair, const balun_index *k, int64_t n) {
  const balun_index *in_half = balun_index_add_scaled(balun_index_mod(k, BLOCK), pair, BLOCK);
  return balun_index_add_scaled(in_half, balun_index_div(k, BLOCK), n / 2);
}

// Each pair's part of a square matrix or of one column, along one more axis of the batch.
static value in_pairs(balun_graph *g, value x) {
  balun_shape tail = {3, {rows_of(x) / PAIR, PAIR, balun_min(last_extent(x), PAIR)}};
  const balun_index *pair = balun_tail_variable(g, x, 2, 0, tail.dims[0]), *at[2];
  for (int k = 0; k < 2; k++) {
    at[k] = balun_tail_variable(g, x, 2, 1 + k, tail.dims[1 + k]);
    at[k] = tail.dims[1 + k] == 1 ? at[k] : place_of(pair, at[k], rows_of(x));
  }
  return balun_view_tail(g, x, 2, tail, at);
}

// Multiplies each pair of blocks of rows by its small matrix, and moves the blocks to their next
// seats.
static value rotate_blocks(balun_graph *g, value rotations, value x) {
  int64_t n = rows_of(x), pairs = n / PAIR;
  const balun_index *i = balun_tail_variable(g, x, 2, 0, n),
                    *j = balun_tail_variable(g, x, 2, 1, last_extent(x));
  const balun_index *seat = next_round(g, balun_index_div(i, BLOCK), 2 * pairs);
  const balun_index *pair = balun_index_mod(seat, pairs),
                    *k = balun_tail_variable(g, x, 2, 2, PAIR);
  const balun_index *row =
      balun_index_add_scaled(balun_index_mod(i, BLOCK), balun_index_div(seat, pairs), BLOCK);

  balun_shape space = {3, {n, last_extent(x), PAIR}};
  value left = balun_view_tail(g, rotations, 3, space, (const balun_index *[]){pair, row, k});
  value right = balun_view_tail(g, x, 2, space, (const balun_index *[]){place_of(pair, k, n), j});
  return balun_node_reduce(g, BALUN_OP_ADD, multiply(g, left, right), 1);
}

static value sweep_blocks(balun_graph *g, value a, value levels, int64_t sweeps) {
  balun_steps s = begin_rounds(g, a, levels, sweeps * (rows_of(a) / BLOCK - 1));
  value inner = sweep_columns(g, in_pairs(g, s.carries[MATRIX]), in_pairs(g, s.carries[LEVELS]), 1);
  value rotations = balun_node_result(g, inner, VECTORS);

  // The columns are rotated as rows of the adjoint, and stored so that vectors run along both.
  value by_columns = transposed(g, balun_node_stored(g, transposed(g, rotations)));
  value half_done = rotate_blocks(g, by_columns, balun_adjoint(g, s.carries[MATRIX]));
  half_done = balun_node_stored(g, balun_adjoint(g, half_done));
  value next[] = {
      rotate_blocks(g, rotations, half_done),
      rotate_blocks(g, rotations, s.carries[VECTORS]),
      rotate_blocks(g, balun_squared_size(g, rotations), s.carries[LEVELS]),
  };
  return balun_end_steps(g, &s, next, NULL);
}

// ---- The whole decomposition

// Fitted to the slowest spectra, which are graded or clustered at every scale, with a sweep or so
// to spare. Evenly spread ones need little more than half.
static int64_t sweeps_needed(value a) {
  double bits = log2((double)rows_of(a));
  if (rows_of(a) == 2)
    return 1;
  return (int64_t)ceil(balun_dtype_real(a->dtype) == BALUN_F64 ? 3.6 * bits - 1
                                                               : 1.75 * bits + 1.5);
}

// In each row i, the number of the i-th smallest value, where row j of `theirs` is all the j-th.
static value ascending_order(const balun_frame *f, value theirs) {
  balun_graph *g = f->g;
  value mine = transposed(g, theirs);
  value ahead = balun_where(g, balun_index_less(f->i, f->j), binary(g, BALUN_OP_LE, theirs, mine),
                            binary(g, BALUN_OP_LT, theirs, mine));
  value rank = balun_down_columns(f, BALUN_OP_ADD, balun_node_convert(g, ahead, BALUN_I32));
  value is_here = binary(g, BALUN_OP_EQ, rank, balun_counter(f, f->i));
  return balun_along_rows(f, BALUN_OP_MAX,
                          pick(g, is_here, balun_counter(f, f->j), like(g, rank, 0)));
}

value balun_expand_eigh(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value a = x->in[0];
  int64_t n = rows_of(a), block = n <= LARGEST_UNBLOCKED ? 1 : BLOCK;
  balun_frame f = balun_frame_like(g, a, n, n);
  a = balun_by_order(g, f.j, f.i, a, balun_node_convert(g, balun_real_part(g, a), a->dtype),
                     balun_adjoint(g, a));
  value scale = balun_magnitude(&f, a);

  // No rotation touches the zeros that fill up the last pair.
  int64_t size = balun_round_up(n, 2 * block);
  value scaled = balun_over_real(g, a, scale);
  a = balun_padded(g, scaled, size, size, false);
  balun_frame whole = balun_frame_like(g, a, size, size);
  value levels =
      balun_corner(g, balun_along_rows(&whole, BALUN_OP_MAX, balun_rough_size(g, a)), size, 1);
  value loop = (block == 1 ? sweep_columns : sweep_blocks)(g, a, levels, sweeps_needed(a));

  // The cosine of a small angle rounds to 1, so the vectors have grown, and the values with them.
  value vectors = balun_adjoint(g, balun_corner(g, balun_node_result(g, loop, VECTORS), n, n));
  value growth = balun_down_columns(&f, BALUN_OP_ADD, balun_squared_size(g, vectors));
  value values = balun_real_part(g, balun_entry(&f, balun_node_result(g, loop, MATRIX), f.j, f.j));

  // Over thousands of rotations the diagonal drifts, so a large matrix takes Rayleigh's quotients.
  if (block > 1) {
    value terms = multiply(g, conjugate(g, vectors), balun_matrix_product(g, scaled, vectors));
    values = balun_down_columns(&f, BALUN_OP_ADD, balun_real_part(g, terms));
  }
  values = transposed(g, multiply(g, divide(g, values, growth), scale));
  vectors = balun_over_real(g, vectors, unary(g, BALUN_OP_SQRT, growth));

  // Transposed, the result has a vector and its value in each row.
  balun_frame rows = balun_frame_like(g, a, n, n + 1), out = balun_frame_like(g, a, n + 1, n);
  const balun_index *zero = balun_index_constant(&g->pool, 0);
  value unsorted =
      balun_where(g, balun_index_within(rows.j, n), balun_entry(&rows, vectors, rows.j, rows.i),
                  balun_node_convert(g, balun_entry(&rows, values, rows.i, zero), a->dtype));
  value order = balun_entry(&out, ascending_order(&f, values), out.j, zero);
  return balun_entry_in_row(&out, unsorted, order, out.i);
}

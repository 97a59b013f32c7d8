// LU, QR and Hermitian eigendecompositions, as loops whose steps update the whole matrix.
#include "schedule/expand/matrix.h"

enum { LU_IN_LANE = 36 }; // real numbers

// A loop's stack of scalars, [steps, batch...], along one axis of a frame, and zero past its end.
static value unstack(const balun_frame *f, value stack, const balun_index *along) {
  const balun_index *at[1 + BALUN_MAX_RANK] = {along};
  balun_axis_variables(f->g, &f->shape, at + 1);
  value viewed = balun_node_view(f->g, stack, &f->shape, at);
  return balun_where(f->g, balun_index_within(along, stack->shape.dims[0]), viewed,
                     like(f->g, viewed, 0));
}

// A value that is the same all over its frame, once for each matrix.
static value once(balun_graph *g, value x) {
  const balun_index *zero = balun_index_constant(&g->pool, 0);
  return balun_view_tail(g, x, 2, (balun_shape){0}, (const balun_index *[]){zero, zero});
}

// The first row from k down with the largest element in column k, or with a NaN.
static value find_pivot(const balun_frame *f, value a, const balun_index *k) {
  balun_graph *g = f->g;
  const balun_index *done = balun_index_less(f->i, k);
  value size = balun_rough_size(g, balun_entry(f, a, f->i, k));
  value largest = balun_down_columns(f, BALUN_OP_MAX, balun_where(g, done, like(g, size, 0), size));
  value row = balun_counter(f, f->i), none = like(g, row, (double)f->rows - 1);
  value candidate = pick(g, binary(g, BALUN_OP_LT, size, largest), none, row);
  return balun_down_columns(f, BALUN_OP_MIN, balun_where(g, done, none, candidate));
}

// The permutation is one more column, which is swapped along with the others.
value balun_expand_lu(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value a = x->in[0];
  int64_t m = rows_of(a), n = last_extent(a);
  if (m * n * (balun_dtype_is(a->dtype, BALUN_COMPLEXES) ? 2 : 1) <= LU_IN_LANE)
    return NULL;

  balun_frame f = balun_frame_like(g, a, m, n + 1);
  const balun_index *in_matrix = balun_index_within(f.j, n);
  a = balun_where(g, in_matrix, balun_entry(&f, a, f.i, f.j),
                  balun_node_convert(g, balun_counter(&f, f.i), a->dtype));
  balun_steps s = balun_begin_steps(g, x, balun_min(m, n), 1, &a);
  a = s.carries[0];

  value p = find_pivot(&f, a, s.k);
  balun_frame one_row = balun_frame_like(g, a, 1, n + 1);
  value top =
      balun_entry_in_row(&one_row, a, balun_entry(&one_row, p, one_row.i, one_row.i), one_row.j);
  value pivot = balun_entry(&f, top, one_row.i, s.k);
  top = balun_entry(&f, top, one_row.i, f.j);

  value was_pivot = binary(g, BALUN_OP_EQ, balun_counter(&f, f.i), p);
  value swapped = pick(g, was_pivot, balun_entry(&f, a, s.k, f.j), a);
  value leading = pick(g, was_pivot, balun_entry(&f, a, s.k, s.k), balun_entry(&f, a, f.i, s.k));
  value one = like(g, pivot, 1);
  value factor = multiply(
      g, leading, divide(g, one, pick(g, equals(g, balun_rough_size(g, pivot), 0), one, pivot)));
  value reduced =
      balun_where(g, in_matrix, subtract(g, swapped, multiply(g, factor, top)), swapped);
  value next =
      balun_by_order(g, f.i, s.k, a, top, balun_by_order(g, f.j, s.k, swapped, factor, reduced));
  value loop = balun_end_steps(g, &s, &next, once(g, p));

  balun_frame out = balun_frame_like(g, a, m, n + 2);
  const balun_index *column = balun_index_constant(&g->pool, n);
  value lu = balun_node_result(g, loop, 0);
  value pivots =
      balun_node_convert(g, unstack(&out, balun_node_result(g, loop, 1), out.i), a->dtype);
  return balun_by_order(g, out.j, column, balun_entry(&out, lu, out.i, out.j), pivots,
                        balun_entry(&out, lu, out.i, column));
}

// The size of a matrix's largest element. Dividing by it keeps squares from overflowing.
static value magnitude(const balun_frame *f, value a) {
  balun_graph *g = f->g;
  value largest = balun_down_columns(f, BALUN_OP_MAX,
                                     balun_along_rows(f, BALUN_OP_MAX, balun_rough_size(g, a)));
  return pick(g, above(g, largest, 0), largest, like(g, largest, 1));
}

static value over_real(balun_graph *g, value x, value real) {
  return divide(g, x, balun_node_convert(g, real, x->dtype));
}

value balun_expand_qr(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value a = x->in[0];
  balun_frame f = balun_frame_like(g, a, rows_of(a), last_extent(a));
  value scale = magnitude(&f, a);
  a = over_real(g, a, scale);
  balun_steps s = balun_begin_steps(g, x, balun_min(f.rows, f.columns), 1, &a);
  a = s.carries[0];

  // The reflector that takes column k to (beta, 0, ...), as LAPACK's larfg chooses it.
  const balun_index *is_below = balun_index_less(s.k, f.i);
  value column = balun_entry(&f, a, f.i, s.k), alpha = balun_entry(&f, a, s.k, s.k);
  value squares = balun_squared_size(g, column), zero = like(g, a, 0), one = like(g, a, 1);
  value tail =
      balun_down_columns(&f, BALUN_OP_ADD, balun_where(g, is_below, squares, like(g, squares, 0)));
  value norm = unary(g, BALUN_OP_SQRT, add(g, tail, balun_squared_size(g, alpha)));
  value is_done = both(g, equals(g, tail, 0), equals(g, balun_imaginary_part(g, alpha), 0));
  value real_beta = pick(g, below(g, balun_real_part(g, alpha), 0), norm, negate(g, norm));
  value beta = pick(g, is_done, alpha, balun_node_convert(g, real_beta, a->dtype));
  value tau = pick(g, is_done, zero, over_real(g, subtract(g, beta, alpha), real_beta));
  value v = multiply(g, column, pick(g, is_done, zero, divide(g, one, subtract(g, alpha, beta))));

  value projection = balun_down_columns(
      &f, BALUN_OP_ADD, balun_where(g, is_below, multiply(g, conjugate(g, v), a), zero));
  projection = multiply(g, conjugate(g, tau), add(g, projection, balun_entry(&f, a, s.k, f.j)));
  value reflected = balun_by_order(g, f.i, s.k, a, subtract(g, a, projection),
                                   subtract(g, a, multiply(g, v, projection)));
  value next = balun_by_order(g, f.j, s.k, a, balun_by_order(g, f.i, s.k, a, beta, v), reflected);
  value loop = balun_end_steps(g, &s, &next, once(g, tau));

  value packed = balun_node_result(g, loop, 0);
  packed = balun_where(g, balun_index_less(f.j, f.i), packed, balun_times_real(g, packed, scale));
  balun_frame out = balun_frame_like(g, a, f.rows + 1, f.columns);
  return balun_where(g, balun_index_within(out.i, f.rows), balun_entry(&out, packed, out.i, out.j),
                     unstack(&out, balun_node_result(g, loop, 1), out.j));
}

// ---- Jacobi's method, with all neighbouring pairs rotated at once and a fixed number of sweeps,
// so that it takes the same time on any data.

// Who sits at `seat` in the next round of a tournament. After n - 1 rounds all are back.
static const balun_index *next_round(balun_graph *g, const balun_index *seat, int64_t n) {
  int32_t *from = BALUN_NEW(&g->arena, int32_t, n);
  for (int32_t i = 1; i < n; i++)
    from[i] = i % 2 ? i + 2 : i - 2;
  from[n - 1] = n > 2 ? (int32_t)n - 2 : 1;
  if (n > 2)
    from[2] = 1;
  return balun_index_lookup(seat, n, from);
}

static const balun_index *partner(const balun_index *i) {
  return balun_index_add_scaled(balun_index_shift(i, 1), balun_index_mod(i, 2), -2);
}

// For each column: its own weight in the rotation of its pair, and its partner's.
static void find_rotations(const balun_frame *f, value a, value *own, value *other) {
  balun_graph *g = f->g;
  const balun_index *is_second = balun_index_mod(f->j, 2);
  const balun_index *p = balun_index_sub(f->j, is_second), *q = balun_index_shift(p, 1);
  value b = balun_entry(f, a, p, q);
  value gap = times(
      g, balun_real_part(g, subtract(g, balun_entry(f, a, q, q), balun_entry(f, a, p, p))), 0.5);
  value radius = unary(g, BALUN_OP_SQRT, add(g, multiply(g, gap, gap), balun_squared_size(g, b)));
  value divisor = add(g, gap, pick(g, below(g, gap, 0), negate(g, radius), radius));
  value tangent = pick(g, equals(g, radius, 0), like(g, b, 0), over_real(g, b, divisor));

  *own = divide(g, like(g, gap, 1),
                unary(g, BALUN_OP_SQRT, plus(g, balun_squared_size(g, tangent), 1)));
  value sine = balun_times_real(g, tangent, *own);
  *other = balun_where(g, is_second, sine, negate(g, conjugate(g, sine)));
}

static value rotate_columns(const balun_frame *f, value x, value own, value other) {
  balun_graph *g = f->g;
  return add(g, balun_times_real(g, x, own),
             multiply(g, balun_entry(f, x, f->i, partner(f->j)), other));
}

static value jacobi_loop(const balun_frame *f, value x, value a) {
  balun_graph *g = f->g;
  int64_t sweeps = f->rows == 2 ? 1 : (balun_dtype_real(a->dtype) == BALUN_F64 ? 7 : 4);
  for (int64_t size = 4; size <= f->rows; size *= 2)
    sweeps++;
  value identity = balun_where(g, balun_index_equal(f->i, f->j), like(g, a, 1), like(g, a, 0));
  balun_steps s = balun_begin_steps(g, x, sweeps * (f->rows - 1), 2, (value[]){a, identity});

  value own, other;
  find_rotations(f, s.carries[0], &own, &other);
  value half_done =
      conjugate(g, balun_entry(f, rotate_columns(f, s.carries[0], own, other), f->j, f->i));
  const balun_index *row = next_round(g, f->i, f->rows), *column = next_round(g, f->j, f->rows);
  value next[] = {
      balun_entry(f, rotate_columns(f, half_done, own, other), row, column),
      balun_entry(f, rotate_columns(f, s.carries[1], own, other), f->i, column),
  };
  return balun_end_steps(g, &s, next, NULL);
}

// In each row i, the number of the i-th smallest value on the diagonal.
static value ascending_order(const balun_frame *f, value a) {
  balun_graph *g = f->g;
  value mine = balun_real_part(g, balun_entry(f, a, f->j, f->j));
  value theirs = balun_real_part(g, balun_entry(f, a, f->i, f->i));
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
  int64_t n = rows_of(a);
  balun_frame f = balun_frame_like(g, a, n, n), even = balun_frame_like(g, a, n + n % 2, n + n % 2);
  a = balun_by_order(g, f.j, f.i, a, balun_node_convert(g, balun_real_part(g, a), a->dtype),
                     conjugate(g, balun_entry(&f, a, f.j, f.i)));
  value scale = magnitude(&f, a);

  // An odd size gets a row and a column of zeros, which no rotation touches.
  value padded = balun_entry(&even, over_real(g, a, scale), even.i, even.j);
  const balun_index *inside =
      balun_index_mul(balun_index_within(even.i, n), balun_index_within(even.j, n));
  value loop = jacobi_loop(&even, x, balun_where(g, inside, padded, like(g, padded, 0)));
  value diagonal = balun_entry(&f, balun_node_result(g, loop, 0), f.i, f.j);
  value values = multiply(g, balun_real_part(g, balun_entry(&f, diagonal, f.i, f.i)), scale);

  // Transposed, the result has a vector and its value in each row.
  balun_frame rows = balun_frame_like(g, a, n, n + 1), out = balun_frame_like(g, a, n + 1, n);
  const balun_index *zero = balun_index_constant(&g->pool, 0);
  value unsorted =
      balun_where(g, balun_index_within(rows.j, n),
                  balun_entry(&rows, balun_node_result(g, loop, 1), rows.j, rows.i),
                  balun_node_convert(g, balun_entry(&rows, values, rows.i, zero), a->dtype));
  value order = balun_entry(&out, ascending_order(&f, diagonal), out.j, zero);
  return balun_entry_in_row(&out, unsorted, order, out.i);
}

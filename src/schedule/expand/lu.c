// LU factors with partial pivoting. A narrow matrix takes a step for each column. A wide one takes
// a step for each panel of columns: it factors the panel, swaps the other rows to match, solves for
// the panel's rows of U, and takes a matrix product out of the rest.
#include "schedule/expand/matrix.h"

enum { LU_IN_LANE = 36 }; // real numbers
enum { NARROWEST_PANEL = 8, LARGEST_BY_COLUMNS = 32 };

typedef struct {
  value packed;
  value order;  // one column of int32: where each row came from
  value pivots; // one row of int32
} factors;

// The first row from `top` down with the largest element in column k, or with a NaN.
static value find_pivot(const balun_frame *f, value a, const balun_index *top,
                        const balun_index *k) {
  balun_graph *g = f->g;
  const balun_index *done = balun_index_less(f->i, top);
  value size = balun_rough_size(g, balun_entry(f, a, f->i, k));
  value largest = balun_down_columns(f, BALUN_OP_MAX, balun_where(g, done, like(g, size, 0), size));
  value row = balun_counter(f, f->i), none = like(g, row, (double)f->rows - 1);
  value candidate = pick(g, binary(g, BALUN_OP_LT, size, largest), none, row);
  return balun_down_columns(f, BALUN_OP_MIN, balun_where(g, done, none, candidate));
}

// The permutation is one more column, which is swapped along with the others.
static factors by_columns(balun_graph *g, value a, const balun_index *top, int64_t count) {
  int64_t m = rows_of(a), n = last_extent(a);
  balun_frame f = balun_frame_like(g, a, m, n + 1);
  const balun_index *in_matrix = balun_index_within(f.j, n);
  a = balun_where(g, in_matrix, balun_entry(&f, a, f.i, f.j),
                  balun_node_convert(g, balun_counter(&f, f.i), a->dtype));
  a = transposed(g, a);
  balun_steps s = balun_begin_steps(g, a, count, 1, &a);
  a = transposed(g, s.carries[0]);

  const balun_index *row = balun_index_add(top, s.k);
  value p = find_pivot(&f, a, row, s.k);
  balun_frame one_row = balun_frame_like(g, a, 1, n + 1);
  value chosen =
      balun_entry_in_row(&one_row, a, balun_entry(&one_row, p, one_row.i, one_row.i), one_row.j);
  value pivot = balun_entry(&f, chosen, one_row.i, s.k);
  chosen = balun_entry(&f, chosen, one_row.i, f.j);

  value was_pivot = binary(g, BALUN_OP_EQ, balun_counter(&f, f.i), p);
  value swapped = pick(g, was_pivot, balun_entry(&f, a, row, f.j), a);
  value leading = pick(g, was_pivot, balun_entry(&f, a, row, s.k), balun_entry(&f, a, f.i, s.k));
  value one = like(g, pivot, 1);
  value factor = multiply(
      g, leading, divide(g, one, pick(g, equals(g, balun_rough_size(g, pivot), 0), one, pivot)));
  value reduced =
      balun_where(g, in_matrix, subtract(g, swapped, multiply(g, factor, chosen)), swapped);
  value next =
      balun_by_order(g, f.i, row, a, chosen, balun_by_order(g, f.j, s.k, swapped, factor, reduced));
  next = transposed(g, next);
  value loop = balun_end_steps(g, &s, &next, balun_corner(g, p, 1, 1));

  a = transposed(g, balun_node_result(g, loop, 0));
  value order = balun_columns_from(g, a, balun_index_constant(&g->pool, n), 1);
  return (factors){balun_corner(g, a, m, n), balun_node_convert(g, order, BALUN_I32),
                   balun_joined(g, balun_node_result(g, loop, 1))};
}

static value in_order(balun_graph *g, value x, value order) {
  balun_frame f = balun_frame_like(g, x, rows_of(x), last_extent(x));
  const balun_index *zero = balun_index_constant(&g->pool, 0);
  return balun_entry_in_row(&f, x, balun_entry(&f, order, f.i, zero), f.j);
}

// Eliminates `count` columns, whose diagonal starts in row `top`. The rows above stay as they are.
static factors eliminate(balun_plan *plan, value a, const balun_index *top, int64_t count) {
  balun_graph *g = plan->g;
  if (count <= LARGEST_BY_COLUMNS)
    return by_columns(g, a, top, count);

  int64_t width = balun_panel_width(count, NARROWEST_PANEL), size = balun_round_up(count, width);
  a = balun_padded(g, a, size, size, false);
  balun_frame column = balun_frame_like(g, a, rows_of(a), 1);
  balun_steps s =
      balun_begin_steps(g, a, size / width, 2, (value[]){a, balun_counter(&column, column.i)});

  const balun_index *left = balun_index_scale(s.k, width), *row = balun_index_add(top, left);
  factors panel = eliminate(plan, balun_columns_from(g, s.carries[0], left, width), row, width);
  a = in_order(g, s.carries[0], panel.order);
  value u = balun_solution(plan, balun_rows_from(g, panel.packed, row, width),
                           balun_rows_from(g, a, row, width), true);
  value reduced = subtract(g, a, balun_matrix_product(g, panel.packed, u));
  value next[] = {
      balun_with_columns(g, left, a, panel.packed, balun_with_rows(g, row, a, u, reduced)),
      in_order(g, s.carries[1], panel.order),
  };
  value loop = balun_end_steps(g, &s, next, panel.pivots);
  return (factors){balun_node_result(g, loop, 0), balun_node_result(g, loop, 1),
                   balun_joined(g, balun_node_result(g, loop, 2))};
}

value balun_expand_lu(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value a = x->in[0];
  int64_t m = rows_of(a), n = last_extent(a), count = balun_min(m, n);
  if (m * n * (balun_dtype_is(a->dtype, BALUN_COMPLEXES) ? 2 : 1) <= LU_IN_LANE)
    return NULL;

  const balun_index *zero = balun_index_constant(&g->pool, 0);
  factors lu = eliminate(plan, a, zero, count);
  balun_frame out = balun_frame_like(g, a, m, n + 2);
  value pivots = balun_entry(&out, lu.pivots, zero, out.i);
  pivots = balun_where(g, balun_index_within(out.i, count), pivots, like(g, pivots, 0));
  return balun_by_order(g, out.j, balun_index_constant(&g->pool, n),
                        balun_entry(&out, lu.packed, out.i, out.j),
                        balun_node_convert(g, pivots, a->dtype),
                        balun_node_convert(g, balun_entry(&out, lu.order, out.i, zero), a->dtype));
}

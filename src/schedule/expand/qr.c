// QR factors by Householder reflectors, and products of those reflectors. A narrow matrix takes a
// step for each column. A wide one takes a step for each panel of columns, whose reflectors act on
// the rest all at once, through matrix products.
#include "schedule/expand/matrix.h"

enum { NARROWEST_PANEL = 8, LARGEST_BY_COLUMNS = 32 };

typedef struct {
  value packed;
  value taus; // one row
} factors;

// The reflectors of a packed panel whose diagonal starts in row `top`, with their zeros and ones.
static value unpacked(balun_graph *g, value panel, const balun_index *top) {
  balun_frame f = balun_frame_like(g, panel, rows_of(panel), last_extent(panel));
  return balun_by_order(g, f.i, balun_index_add(top, f.j), like(g, panel, 0), like(g, panel, 1),
                        panel);
}

// Applies I - tau v v^H to a, for each column of v in turn. Together they take v y from a, where
// y_i = tau_i v_i^H (a - the sum of v_j y_j over j < i): a triangular system.
static value reflect(balun_plan *plan, value v, value taus, value a) {
  balun_graph *g = plan->g;
  balun_frame f = balun_frame_like(g, v, last_extent(v), rows_of(v));
  const balun_index *zero = balun_index_constant(&g->pool, 0);
  value scaled = multiply(g, balun_entry(&f, taus, zero, f.i), balun_adjoint(g, v));
  value y = balun_matrix_product(g, scaled, a);
  if (f.rows > 1)
    y = balun_solution(plan, balun_matrix_product(g, scaled, v), y, true);
  return subtract(g, a, balun_matrix_product(g, v, y));
}

balun_reflector balun_reflector_for(const balun_frame *f, value column, value alpha,
                                    const balun_index *row, double negligible) {
  balun_graph *g = f->g;
  value squares = balun_squared_size(g, column), zero = like(g, column, 0),
        one = like(g, column, 1);
  value tail = balun_down_columns(
      f, BALUN_OP_ADD, balun_where(g, balun_index_less(row, f->i), squares, like(g, squares, 0)));
  value norm = unary(g, BALUN_OP_SQRT, add(g, tail, balun_squared_size(g, alpha)));
  value unwanted = add(g, tail, balun_squared_size(g, balun_imaginary_part(g, alpha)));
  value is_done = binary(g, BALUN_OP_LE, unwanted, like(g, unwanted, negligible));

  value real_beta = pick(g, below(g, balun_real_part(g, alpha), 0), norm, negate(g, norm));
  value beta = pick(g, is_done, alpha, balun_node_convert(g, real_beta, column->dtype));
  return (balun_reflector){
      multiply(g, column, pick(g, is_done, zero, divide(g, one, subtract(g, alpha, beta)))),
      pick(g, is_done, zero, balun_over_real(g, subtract(g, beta, alpha), real_beta)),
      beta,
  };
}

static factors by_columns(balun_graph *g, value a, const balun_index *top, int64_t count) {
  balun_frame f = balun_frame_like(g, a, rows_of(a), last_extent(a));
  a = transposed(g, a);
  balun_steps s = balun_begin_steps(g, a, count, 1, &a);
  a = transposed(g, s.carries[0]);
  const balun_index *row = balun_index_add(top, s.k);

  const balun_index *is_below = balun_index_less(row, f.i);
  balun_reflector h =
      balun_reflector_for(&f, balun_entry(&f, a, f.i, s.k), balun_entry(&f, a, row, s.k), row, 0);
  value v = h.v, tau = h.tau, zero = like(g, a, 0);

  value projection = balun_down_columns(
      &f, BALUN_OP_ADD, balun_where(g, is_below, multiply(g, conjugate(g, v), a), zero));
  projection = multiply(g, conjugate(g, tau), add(g, projection, balun_entry(&f, a, row, f.j)));
  value reflected = balun_by_order(g, f.i, row, a, subtract(g, a, projection),
                                   subtract(g, a, multiply(g, v, projection)));
  value next = balun_by_order(g, f.j, s.k, a, balun_by_order(g, f.i, row, a, h.beta, v), reflected);
  next = transposed(g, next);

  value loop = balun_end_steps(g, &s, &next, balun_corner(g, tau, 1, 1));
  return (factors){transposed(g, balun_node_result(g, loop, 0)),
                   balun_joined(g, balun_node_result(g, loop, 1))};
}

// Clears `count` columns below their diagonal, which starts in row `top`.
static factors triangulate(balun_plan *plan, value a, const balun_index *top, int64_t count) {
  balun_graph *g = plan->g;
  if (count <= LARGEST_BY_COLUMNS)
    return by_columns(g, a, top, count);

  int64_t width = balun_panel_width(count, NARROWEST_PANEL), size = balun_round_up(count, width);
  a = balun_padded(g, a, size, size, false);
  balun_steps s = balun_begin_steps(g, a, size / width, 1, &a);
  a = s.carries[0];

  const balun_index *left = balun_index_scale(s.k, width), *row = balun_index_add(top, left);
  factors panel = triangulate(plan, balun_columns_from(g, a, left, width), row, width);
  value reflected = reflect(plan, unpacked(g, panel.packed, row), conjugate(g, panel.taus), a);
  value next = balun_with_columns(g, left, a, panel.packed, reflected);
  value loop = balun_end_steps(g, &s, &next, panel.taus);
  return (factors){balun_node_result(g, loop, 0), balun_joined(g, balun_node_result(g, loop, 1))};
}

value balun_expand_qr(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value a = x->in[0];
  balun_frame f = balun_frame_like(g, a, rows_of(a), last_extent(a));
  const balun_index *zero = balun_index_constant(&g->pool, 0);
  int64_t count = balun_min(f.rows, f.columns);
  value scale = balun_magnitude(&f, a);
  factors qr = triangulate(plan, balun_over_real(g, a, scale), zero, count);

  value packed = balun_corner(g, qr.packed, f.rows, f.columns);
  packed = balun_where(g, balun_index_less(f.j, f.i), packed, balun_times_real(g, packed, scale));
  value taus = balun_padded(g, balun_corner(g, qr.taus, 1, count), 1, f.columns, false);
  balun_frame out = balun_frame_like(g, a, f.rows + 1, f.columns);
  return balun_where(g, balun_index_within(out.i, f.rows), balun_entry(&out, packed, out.i, out.j),
                     balun_entry(&out, taus, zero, out.j));
}

static value columns_reversed(balun_graph *g, value x) {
  balun_frame f = balun_frame_like(g, x, rows_of(x), last_extent(x));
  return balun_entry(&f, x, f.i, balun_index_shift(balun_index_scale(f.j, -1), f.columns - 1));
}

// The last reflector acts first.
value balun_expand_reflect(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  int64_t m = rows_of(x), count = last_extent(x->in[0]);
  int64_t width = count <= LARGEST_BY_COLUMNS ? 1 : balun_panel_width(count, NARROWEST_PANEL);
  int64_t size = balun_round_up(count, width);
  value packed = balun_padded(g, x->in[0], 0, size, false);
  balun_steps s = balun_begin_steps(g, x, size / width, 1, &x->in[1]);

  const balun_index *left = balun_index_shift(balun_index_scale(s.k, -width), size - width);
  value panel = balun_columns_from(g, packed, left, width);
  value v = unpacked(g, balun_corner(g, panel, m, width), left);
  value taus = balun_rows_from(g, panel, balun_index_constant(&g->pool, m), 1);
  value next = reflect(plan, columns_reversed(g, v), columns_reversed(g, taus), s.carries[0]);
  return balun_node_result(g, balun_end_steps(g, &s, &next, NULL), 0);
}

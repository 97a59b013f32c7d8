// Hermitian eigendecompositions. A small matrix goes to Jacobi's method, and a larger one is first
// made tridiagonal, which takes a fraction of the work.
#include "schedule/expand/eigh/eigh.h"

// As the node has them: vectors in columns, and values in one more row.
static value as_result(balun_graph *g, balun_spectrum s) {
  int64_t n = rows_of(s.vectors);
  balun_frame f = balun_frame_like(g, s.vectors, n + 1, n);
  value values = balun_entry(&f, s.values, f.j, balun_index_constant(&g->pool, 0));
  return balun_where(g, balun_index_within(f.i, n), balun_entry(&f, s.vectors, f.j, f.i),
                     balun_node_convert(g, values, s.vectors->dtype));
}

static balun_spectrum by_jacobi(const balun_frame *f, value a) {
  balun_graph *g = f->g;
  balun_spectrum s = balun_jacobi(g, a);
  value ranks = balun_ranks(f, transposed(g, s.values));
  value is_here = binary(g, BALUN_OP_EQ, ranks, balun_counter(f, f->i));
  value order = balun_along_rows(f, BALUN_OP_MAX,
                                 pick(g, is_here, balun_counter(f, f->j), like(g, ranks, 0)));
  return (balun_spectrum){balun_entry_in_row(f, s.values, order, f->j),
                          balun_entry_in_row(f, s.vectors, order, f->j)};
}

static balun_spectrum by_tridiagonal(balun_plan *plan, value a) {
  balun_graph *g = plan->g;
  balun_tridiagonal t = balun_tridiagonalize(g, a);
  balun_spectrum s = balun_divide_and_conquer(g, &t);
  value columns = balun_node_convert(g, transposed(g, s.vectors), a->dtype);
  s.vectors = transposed(g, balun_expanded(plan, balun_node_reflect(g, t.reflectors, columns)));
  return s;
}

value balun_expand_eigh(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value a = x->in[0];
  balun_frame f = balun_frame_like(g, a, rows_of(a), rows_of(a));
  a = balun_by_order(g, f.j, f.i, a, balun_node_convert(g, balun_real_part(g, a), a->dtype),
                     balun_adjoint(g, a));
  value scale = balun_magnitude(&f, a);
  a = balun_over_real(g, a, scale);

  balun_spectrum s = f.rows <= BALUN_LARGEST_BY_JACOBI ? by_jacobi(&f, a) : by_tridiagonal(plan, a);
  s.values = multiply(g, s.values, scale);
  return as_result(g, s);
}

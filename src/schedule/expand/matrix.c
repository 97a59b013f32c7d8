#include "schedule/expand/matrix.h"

enum { MOST_PANELS = 16, WIDEST_PANEL = 128, LARGEST_CUT_ONCE = 512 };

balun_frame balun_frame_like(balun_graph *g, value x, int64_t rows, int64_t columns) {
  balun_frame f = {g,
                   x->shape,
                   rows,
                   columns,
                   balun_tail_variable(g, x, 2, 0, rows),
                   balun_tail_variable(g, x, 2, 1, columns)};
  f.shape.dims[f.shape.rank - 2] = rows;
  f.shape.dims[f.shape.rank - 1] = columns;
  return f;
}

value balun_entry(const balun_frame *f, value x, const balun_index *row,
                  const balun_index *column) {
  return balun_view_tail(f->g, x, 2, (balun_shape){2, {f->rows, f->columns}},
                         (const balun_index *[]){row, column});
}

value balun_entry_in_row(const balun_frame *f, value x, value row, const balun_index *column) {
  const balun_index *at[BALUN_MAX_RANK];
  balun_axis_variables(f->g, &f->shape, at);
  at[f->shape.rank - 2] = balun_index_variable(&f->g->pool, f->shape.rank, rows_of(x));
  at[f->shape.rank - 1] = column;
  return balun_node_gather(f->g, x, &f->shape, at, 1, &row);
}

value balun_counter(const balun_frame *f, const balun_index *index) {
  return balun_node_index(f->g, BALUN_I32, &f->shape, index);
}

static value combine_last(const balun_frame *f, balun_op combiner, value x,
                          const balun_index *kept) {
  return balun_view_tail(f->g, balun_node_reduce(f->g, combiner, x, 1), 1,
                         (balun_shape){2, {f->rows, f->columns}}, &kept);
}

value balun_down_columns(const balun_frame *f, balun_op combiner, value x) {
  return combine_last(f, combiner, transposed(f->g, x), f->j);
}

value balun_along_rows(const balun_frame *f, balun_op combiner, value x) {
  return combine_last(f, combiner, x, f->i);
}

value balun_by_order(balun_graph *g, const balun_index *a, const balun_index *b, value before,
                     value at, value after) {
  return balun_where(g, balun_index_less(b, a), after,
                     balun_where(g, balun_index_less(a, b), before, at));
}

value balun_real_part(balun_graph *g, value x) {
  return balun_dtype_is(x->dtype, BALUN_COMPLEXES) ? unary(g, BALUN_OP_REAL, x) : x;
}

value balun_imaginary_part(balun_graph *g, value x) {
  return balun_dtype_is(x->dtype, BALUN_COMPLEXES) ? unary(g, BALUN_OP_IMAG, x) : like(g, x, 0);
}

value balun_squared_size(balun_graph *g, value x) {
  value re = balun_real_part(g, x), im = balun_imaginary_part(g, x);
  return add(g, multiply(g, re, re), multiply(g, im, im));
}

value balun_rough_size(balun_graph *g, value x) {
  return add(g, unary(g, BALUN_OP_ABS, balun_real_part(g, x)),
             unary(g, BALUN_OP_ABS, balun_imaginary_part(g, x)));
}

value balun_times_real(balun_graph *g, value x, value real) {
  return multiply(g, x, balun_node_convert(g, real, x->dtype));
}

value balun_over_real(balun_graph *g, value x, value real) {
  return divide(g, x, balun_node_convert(g, real, x->dtype));
}

value balun_magnitude(const balun_frame *f, value a) {
  balun_graph *g = f->g;
  value largest = balun_down_columns(f, BALUN_OP_MAX,
                                     balun_along_rows(f, BALUN_OP_MAX, balun_rough_size(g, a)));
  return pick(g, above(g, largest, 0), largest, like(g, largest, 1));
}

value balun_unit_matrix(const balun_frame *f, balun_dtype dtype) {
  value one = balun_node_fill(f->g, dtype, &f->shape, balun_element_of(dtype, 1));
  return balun_where(f->g, balun_index_equal(f->i, f->j), one, like(f->g, one, 0));
}

value balun_adjoint(balun_graph *g, value x) {
  return transposed(g, conjugate(g, x));
}

value balun_corner(balun_graph *g, value x, int64_t rows, int64_t columns) {
  balun_frame f = balun_frame_like(g, x, rows, columns);
  return balun_entry(&f, x, f.i, f.j);
}

value balun_rows_from(balun_graph *g, value x, const balun_index *top, int64_t rows) {
  balun_frame f = balun_frame_like(g, x, rows, last_extent(x));
  return balun_entry(&f, x, balun_index_add(f.i, top), f.j);
}

value balun_columns_from(balun_graph *g, value x, const balun_index *left, int64_t columns) {
  balun_frame f = balun_frame_like(g, x, rows_of(x), columns);
  return balun_entry(&f, x, f.i, balun_index_add(f.j, left));
}

value balun_padded(balun_graph *g, value x, int64_t rows, int64_t columns, bool with_identity) {
  balun_frame f =
      balun_frame_like(g, x, balun_max(rows, rows_of(x)), balun_max(columns, last_extent(x)));
  const balun_index *inside =
      balun_index_mul(balun_index_within(f.i, rows_of(x)), balun_index_within(f.j, last_extent(x)));
  value larger = balun_entry(&f, x, f.i, f.j);
  return balun_where(g, inside, larger,
                     with_identity ? balun_unit_matrix(&f, x->dtype) : like(g, larger, 0));
}

value balun_matrix_product(balun_graph *g, value a, value b) {
  balun_shape space = {3, {rows_of(a), last_extent(b), last_extent(a)}};
  const balun_index *at[3];
  for (int k = 0; k < 3; k++)
    at[k] = balun_tail_variable(g, a, 2, k, space.dims[k]);
  value terms = multiply(g, balun_view_tail(g, a, 2, space, (const balun_index *[]){at[0], at[2]}),
                         balun_view_tail(g, b, 2, space, (const balun_index *[]){at[2], at[1]}));
  return balun_node_reduce(g, BALUN_OP_ADD, terms, 1);
}

value balun_solution(balun_plan *plan, value a, value b, bool unit_diagonal) {
  return balun_expanded(plan, balun_node_solve(plan->g, a, b, unit_diagonal));
}

// Each step copies the whole matrix, so there should be few; and each level of panels within panels
// takes time to compile.
int64_t balun_panel_width(int64_t n, int64_t narrowest) {
  if (n <= LARGEST_CUT_ONCE)
    return narrowest;
  int64_t width = narrowest;
  while (width < WIDEST_PANEL && width * MOST_PANELS < n)
    width *= 2;
  return width;
}

value balun_with_rows(balun_graph *g, const balun_index *top, value above, value panel,
                      value below) {
  balun_frame f = balun_frame_like(g, above, rows_of(above), last_extent(above));
  int64_t width = rows_of(panel);
  return balun_by_order(g, balun_index_div(f.i, width), balun_index_div(top, width), above,
                        balun_entry(&f, panel, balun_index_mod(f.i, width), f.j), below);
}

value balun_with_columns(balun_graph *g, const balun_index *left, value before, value panel,
                         value after) {
  balun_frame f = balun_frame_like(g, before, rows_of(before), last_extent(before));
  int64_t width = last_extent(panel);
  return balun_by_order(g, balun_index_div(f.j, width), balun_index_div(left, width), before,
                        balun_entry(&f, panel, f.i, balun_index_mod(f.j, width)), after);
}

balun_steps balun_begin_steps(balun_graph *g, value x, int64_t steps, int n_carries,
                              const value *initial) {
  balun_steps s = {.parts = {balun_new_loop(g, x->loop), (int)steps, .n_carries = n_carries}};
  s.k = balun_index_symbol(&g->pool, s.parts.loop, 0, steps - 1);
  for (int i = 0; i < n_carries; i++) {
    s.initial[i] = initial[i];
    s.carries[i] = balun_node_carry(g, s.parts.loop, i, initial[i]->dtype, &initial[i]->shape);
  }
  return s;
}

value balun_end_steps(balun_graph *g, balun_steps *s, const value *next, value stacked) {
  balun_loop_parts parts = s->parts;
  parts.initial = s->initial;
  parts.next = next;
  parts.n_stacked = stacked != NULL;
  parts.stacked = &stacked;
  return balun_node_loop(g, &parts);
}

value balun_joined(balun_graph *g, value stack) {
  balun_shape shape = {.rank = stack->shape.rank - 1};
  for (int k = 0; k < shape.rank; k++)
    shape.dims[k] = stack->shape.dims[k + 1];
  shape.dims[shape.rank - 1] *= stack->shape.dims[0];

  const balun_index *at[BALUN_MAX_RANK];
  balun_axis_variables(g, &shape, at + 1);
  at[0] = balun_index_div(at[shape.rank], last_extent(stack));
  at[shape.rank] = balun_index_mod(at[shape.rank], last_extent(stack));
  return balun_node_view(g, stack, &shape, at);
}

#include "schedule/expand/matrix.h"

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
  return combine_last(f, combiner, balun_swap_axes(f->g, x, x->shape.rank - 2, x->shape.rank - 1),
                      f->j);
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

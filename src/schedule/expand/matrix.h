// Words for writing matrix algorithms on whole batches.
//
// Every operand of a formula is viewed in the shape of one frame, [batch..., rows, columns]. A row,
// a column or a single element is simply repeated to fill it; the graph's builders then compute
// each result only along the axes that it changes on.
#ifndef BALUN_SCHEDULE_EXPAND_MATRIX_H
#define BALUN_SCHEDULE_EXPAND_MATRIX_H

#include "base/numbers.h"
#include "schedule/expand/expand.h"

typedef struct balun_frame {
  balun_graph *g;
  balun_shape shape;
  int64_t rows, columns;
  const balun_index *i, *j;
} balun_frame;

balun_frame balun_frame_like(balun_graph *g, value x, int64_t rows, int64_t columns);

static inline int64_t rows_of(value x) {
  return x->shape.dims[x->shape.rank - 2];
}

value balun_entry(const balun_frame *f, value x, const balun_index *row, const balun_index *column);
// Row `row` of x, which comes from data and has the frame's shape.
value balun_entry_in_row(const balun_frame *f, value x, value row, const balun_index *column);
value balun_counter(const balun_frame *f, const balun_index *index); // as int32
// Combines each column's elements, or each row's, and repeats the result.
value balun_down_columns(const balun_frame *f, balun_op combiner, value x);
value balun_along_rows(const balun_frame *f, balun_op combiner, value x);
// `before`, `at` or `after`, as a stands to b.
value balun_by_order(balun_graph *g, const balun_index *a, const balun_index *b, value before,
                     value at, value after);

value balun_real_part(balun_graph *g, value x);
value balun_imaginary_part(balun_graph *g, value x);
value balun_squared_size(balun_graph *g, value x);
value balun_rough_size(balun_graph *g, value x); // |re| + |im|
value balun_times_real(balun_graph *g, value x, value real);
value balun_over_real(balun_graph *g, value x, value real);
// The size of a matrix's largest element, or 1. Dividing by it keeps squares from overflowing.
value balun_magnitude(const balun_frame *f, value a);

// I - tau v v^H, whose adjoint takes a column to beta in one row and zeros below, as LAPACK's larfg
// chooses it. `v` holds only for the rows below.
typedef struct balun_reflector {
  value v, tau, beta;
} balun_reflector;

// `alpha` is the column's element in `row`. Nothing is reflected if the squares of all that has to
// go are at most `negligible`.
balun_reflector balun_reflector_for(const balun_frame *f, value column, value alpha,
                                    const balun_index *row, double negligible);

// ---- Whole matrices

value balun_unit_matrix(const balun_frame *f, balun_dtype dtype);
value balun_adjoint(balun_graph *g, value x);
value balun_corner(balun_graph *g, value x, int64_t rows, int64_t columns);
value balun_rows_from(balun_graph *g, value x, const balun_index *top, int64_t rows);
value balun_columns_from(balun_graph *g, value x, const balun_index *left, int64_t columns);
// Adds rows and columns of zeros or of the identity, where x has fewer than these.
value balun_padded(balun_graph *g, value x, int64_t rows, int64_t columns, bool with_identity);
value balun_matrix_product(balun_graph *g, value a, value b);
// A SOLVE, expanded.
value balun_solution(balun_plan *plan, value a, value b, bool unit_diagonal);

// ---- Panels: runs of rows or columns that start at a multiple of their width

// The width of the panels that n columns are cut into. It is a multiple of `narrowest`, and those
// panels are in turn cut evenly.
int64_t balun_panel_width(int64_t n, int64_t narrowest);
// A matrix with `panel` as its rows from `top` on, or as its columns from `left` on.
value balun_with_rows(balun_graph *g, const balun_index *top, value above, value panel,
                      value below);
value balun_with_columns(balun_graph *g, const balun_index *left, value before, value panel,
                         value after);

// ---- Loops

// A loop of a fixed number of steps around the node that is being expanded.
typedef struct balun_steps {
  balun_loop_parts parts;
  const balun_index *k;
  value initial[3], carries[3];
} balun_steps;

balun_steps balun_begin_steps(balun_graph *g, value x, int64_t steps, int n_carries,
                              const value *initial);
// Returns the LOOP. `stacked` may be NULL.
value balun_end_steps(balun_graph *g, balun_steps *s, const value *next, value stacked);

// A stack of matrices of one row, laid end to end in one row.
value balun_joined(balun_graph *g, value stack);

#endif

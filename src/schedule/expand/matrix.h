// Words for writing matrix algorithms on whole batches.
//
// Every operand of a formula is viewed in the shape of one frame, [batch..., rows, columns]. A row,
// a column or a single element is simply repeated to fill it; the graph's builders then compute
// each result only along the axes that it changes on.
#ifndef BALUN_SCHEDULE_EXPAND_MATRIX_H
#define BALUN_SCHEDULE_EXPAND_MATRIX_H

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

// A loop of a fixed number of steps around the node that is being expanded.
typedef struct balun_steps {
  balun_loop_parts parts;
  const balun_index *k;
  value initial[2], carries[2];
} balun_steps;

balun_steps balun_begin_steps(balun_graph *g, value x, int64_t steps, int n_carries,
                              const value *initial);
// Returns the LOOP. `stacked` may be NULL.
value balun_end_steps(balun_graph *g, balun_steps *s, const value *next, value stacked);

#endif

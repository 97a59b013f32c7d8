// Rewrites of the graph's large ops into small ones that a lane can do.
//
// What comes out is ordinary nodes, so the stages of an FFT or the steps of a factorization are
// fused, tiled and cut like anything else. Each returns NULL for a node that is fine as it is.
#ifndef BALUN_SCHEDULE_EXPAND_EXPAND_H
#define BALUN_SCHEDULE_EXPAND_EXPAND_H

#include "graph/ops/formula.h"
#include "schedule/plan.h"

value balun_expand_fft(balun_plan *plan, value x);
value balun_expand_sum(balun_plan *plan, value x);
value balun_separate_window(balun_plan *plan, value x);
value balun_filter_by_fft(balun_plan *plan, value x);
value balun_prepare_product(balun_plan *plan, value x);
value balun_expand_cumulative(balun_plan *plan, value x);
value balun_expand_cholesky(balun_plan *plan, value x);
value balun_expand_solve(balun_plan *plan, value x);
value balun_expand_lu(balun_plan *plan, value x);
value balun_expand_qr(balun_plan *plan, value x);
value balun_expand_reflect(balun_plan *plan, value x);
value balun_expand_eigh(balun_plan *plan, value x);
value balun_expand_scatter(balun_plan *plan, value x);

// Expands a node that a rewrite has made, if it needs it.
value balun_expanded(balun_plan *plan, value x);

// A reduction of the last axes, expanded.
value balun_sum_of(balun_plan *plan, balun_op combiner, value terms, int n_axes);

// An unscaled complex transform of the last axis.
value balun_transform(balun_plan *plan, value x, bool inverse);
// The transform of a constant, worked out now in double precision.
value balun_constant_transform(balun_graph *g, balun_dtype dtype, int64_t n, const double *pairs);

// ---- Views of the last axes; the others pass through.

static inline int64_t last_extent(value x) {
  return x->shape.dims[x->shape.rank - 1];
}

// The position along the k-th axis that replaces the last `n_old` of x.
const balun_index *balun_tail_variable(balun_graph *g, value x, int n_old, int k, int64_t extent);
// Replaces the last `n_old` axes by `tail`. `map` has an index for each old one.
value balun_view_tail(balun_graph *g, value x, int n_old, balun_shape tail,
                      const balun_index *const *map);
// Elements start, start + stride, ... of the last axis.
value balun_run_of(balun_graph *g, value x, int64_t start, int64_t stride, int64_t count);
// Lengthens the last axis with `fill`.
value balun_lengthen(balun_graph *g, value x, int64_t length, balun_element fill);

#endif

#include "schedule/expand/expand.h"

#include "graph/rewrite.h"

const balun_index *balun_tail_variable(balun_graph *g, value x, int n_old, int k, int64_t extent) {
  return balun_index_variable(&g->pool, x->shape.rank - n_old + k, extent);
}

value balun_view_tail(balun_graph *g, value x, int n_old, balun_shape tail,
                      const balun_index *const *map) {
  const balun_index *whole_map[BALUN_MAX_RANK];
  balun_shape shape = x->shape;
  shape.rank -= n_old;
  balun_axis_variables(g, &shape, whole_map);
  for (int k = 0; k < n_old; k++)
    whole_map[shape.rank + k] = map[k];
  for (int k = 0; k < tail.rank; k++)
    balun_append_axis(g, balun_ops[x->op].name, &shape, tail.dims[k]);
  return balun_node_view(g, x, &shape, whole_map);
}

value balun_run_of(balun_graph *g, value x, int64_t start, int64_t stride, int64_t count) {
  const balun_index *i = balun_tail_variable(g, x, 1, 0, count);
  i = balun_index_shift(balun_index_scale(i, stride), start);
  return balun_view_tail(g, x, 1, (balun_shape){1, {count}}, &i);
}

value balun_lengthen(balun_graph *g, value x, int64_t length, balun_element fill) {
  value longer = balun_run_of(g, x, 0, 1, length);
  const balun_index *inside =
      balun_index_within(balun_tail_variable(g, x, 1, 0, length), last_extent(x));
  return balun_where(g, inside, longer, balun_node_fill(g, x->dtype, &longer->shape, fill));
}

// A carry is overwritten in place only after all that the step needs of it has been read.
static value store_window_first(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  value window = x->in[BALUN_UPDATE_WINDOW], start[BALUN_MAX_RANK];
  for (int k = 0; k < x->shape.rank; k++) {
    start[k] = x->in[BALUN_UPDATE_START + k];
    if (start[k]->op != BALUN_OP_INDEX && start[k]->op != BALUN_OP_CONSTANT)
      start[k] = balun_node_stored(g, start[k]);
  }
  return balun_node_update(g, x->in[0], x->in[BALUN_UPDATE_CARRY], balun_node_stored(g, window),
                           start);
}

static value (*const expansions[BALUN_OP_COUNT])(balun_plan *plan, value x) = {
    [BALUN_OP_UPDATE] = store_window_first,
    [BALUN_OP_FFT] = balun_expand_fft,
    [BALUN_OP_REDUCE] = balun_expand_sum,
    [BALUN_OP_CUMULATIVE] = balun_expand_cumulative,
    [BALUN_OP_CHOLESKY] = balun_expand_cholesky,
    [BALUN_OP_SOLVE] = balun_expand_solve,
    [BALUN_OP_LU] = balun_expand_lu,
    [BALUN_OP_QR] = balun_expand_qr,
    [BALUN_OP_REFLECT] = balun_expand_reflect,
    [BALUN_OP_EIGH] = balun_expand_eigh,
    [BALUN_OP_SCATTER] = balun_expand_scatter,
};

value balun_expanded(balun_plan *plan, value x) {
  value smaller = expansions[x->op] ? expansions[x->op](plan, x) : NULL;
  return smaller ? smaller : x;
}

static value expand_node(balun_graph *g, value x, void *plan) {
  (void)g;
  return balun_expanded(plan, x);
}

void balun_expand(balun_plan *plan) {
  balun_rewrite_outputs(plan->g, expand_node, plan);
}

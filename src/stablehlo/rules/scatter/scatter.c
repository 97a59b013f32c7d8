// The rule for scatter. One point is a dynamic_update_slice. Several become a gather if they are
// known, or else the graph's own scatter if that can do it, or else a loop over the points.
#include "stablehlo/rules/scatter/scatter.h"

// Entry `point` along the first axis of x, which then has `shape`.
static balun_tensor *entry_of(const balun_site *s, balun_tensor *x, balun_tensor *point,
                              const balun_shape *shape) {
  balun_tensor *start[BALUN_MAX_RANK] = {point};
  for (int k = 1; k <= shape->rank; k++)
    start[k] = balun_scalar(s->g, BALUN_I64, 0);
  balun_shape sizes = balun_with_first_axis(s, 1, shape);
  return balun_reshape(s->g, balun_dynamic_slice(s->g, x, start, sizes.dims), *shape);
}

// Returns whether the point's window fits.
static balun_tensor *find_start(const balun_scatter *c, balun_tensor *point, balun_tensor **start) {
  balun_graph *g = c->site->g;
  balun_dtype dtype = BALUN_I32;
  for (int k = 0; k < c->shape.rank; k++)
    if (c->starts[k])
      dtype = balun_tensor_dtype(c->starts[k]);

  for (int k = 0; k < c->shape.rank; k++)
    start[k] = c->starts[k] ? entry_of(c->site, c->starts[k], point, &(balun_shape){0})
                            : balun_scalar(g, dtype, 0);
  return balun_windows_fit(c, start);
}

static void scatter_point(const balun_scatter *c, balun_tensor *point,
                          balun_tensor *const *operands, balun_tensor **out) {
  const balun_site *s = c->site;
  balun_tensor *start[BALUN_MAX_RANK];
  balun_tensor *fits = find_start(c, point, start);

  balun_tensor **old = BALUN_NEW(s->arena, balun_tensor *, c->count);
  balun_tensor **updates = BALUN_NEW(s->arena, balun_tensor *, c->count);
  for (int i = 0; i < c->count; i++) {
    old[i] = balun_dynamic_slice(s->g, operands[i], start, c->window.dims);
    updates[i] = entry_of(s, c->updates[i], point, &c->window);
  }

  balun_tensor **fresh = balun_scatter_combine(c, old, updates);
  for (int i = 0; i < c->count; i++)
    out[i] = balun_dynamic_update_slice(s->g, operands[i],
                                        balun_select(s->g, fits, fresh[i], old[i]), start);
}

// The carries are the operands, and then the number of the point.
static balun_tensor *points_remain(balun_graph *g, balun_tensor *const *carries, void *user) {
  const balun_scatter *c = user;
  return balun_with_number(g, BALUN_LESS, carries[c->count], (double)c->n_points);
}

static void scatter_next(balun_graph *g, balun_tensor *const *carries, balun_tensor **next,
                         void *user) {
  const balun_scatter *c = user;
  scatter_point(c, carries[c->count], carries, next);
  next[c->count] = balun_with_number(g, BALUN_ADD, carries[c->count], 1);
}

static void scatter_in_loop(balun_scatter *c, balun_tensor **operands) {
  const balun_site *s = c->site;
  balun_tensor **carries = BALUN_NEW(s->arena, balun_tensor *, c->count + 1);
  for (int i = 0; i < c->count; i++)
    carries[i] = operands[i];
  carries[c->count] = balun_scalar(s->g, BALUN_I64, 0);

  balun_while(s->g, &(balun_loop_config){c->count + 1, points_remain, scatter_next, c}, carries);
  for (int i = 0; i < c->count; i++)
    operands[i] = carries[i];
}

static void lower_scatter(balun_site *s) {
  if (!s->n_out || s->n_in != 2 * s->n_out + 1)
    balun_site_invalid(s, "it needs indices, and an operand and an update for each result");
  for (int i = 0; i < s->n_out; i++) {
    if (!balun_has_shape(s->in[i], balun_tensor_shape(s->in[0])))
      balun_site_invalid(s, "its operands must have one shape");
    s->out[i] = balun_convert(s->g, s->in[i], balun_site_dtype(s, i));
  }

  balun_scatter c = balun_scatter_of(s);
  if (!balun_shape_elements(&c.shape) || !balun_node_elements(c.updates[0]->node))
    return;
  if (c.n_points == 1)
    scatter_point(&c, balun_scalar(s->g, BALUN_I64, 0), s->out, s->out);
  else if (!balun_scatter_by_inverse(&c, s->out) && !balun_scatter_in_parallel(&c, s->out))
    scatter_in_loop(&c, s->out);
}

const balun_rule balun_scatter_rules[] = {
    {"stablehlo.scatter", BALUN_VARIADIC, BALUN_VARIADIC, lower_scatter, 0, false},
    {0},
};

// The nodes that only move elements, or that compute them from their position.
#include <string.h>

#include "base/numbers.h"
#include "graph/node.h"

const balun_node *balun_node_index(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                   const balun_index *value) {
  if (balun_index_is_constant(value))
    return balun_node_fill(g, dtype, shape, (balun_element){.integer = value->constant});
  return balun_node_intern(g,
                           &(balun_node){BALUN_OP_INDEX, dtype, *shape, .n_map = 1, .map = &value});
}

static bool is_identity(balun_graph *g, const balun_node *x, const balun_shape *shape,
                        const balun_index *const *map) {
  if (shape->rank != x->shape.rank)
    return false;
  for (int k = 0; k < shape->rank; k++)
    if (shape->dims[k] != x->shape.dims[k] ||
        map[k] != balun_index_variable(&g->pool, k, shape->dims[k]))
      return false;
  return true;
}

// Fills `composed` with the inner node's indices at `map`, unless they grow too heavy.
static bool compose(const balun_node *inner, const balun_index *const *map,
                    const balun_index **composed) {
  for (int k = 0; k < inner->n_map; k++) {
    composed[k] = balun_index_substitute(inner->map[k], map);
    if (composed[k]->weight > BALUN_HEAVY_INDEX)
      return false;
  }
  return true;
}

const balun_node *balun_node_gather(balun_graph *g, const balun_node *x, const balun_shape *shape,
                                    const balun_index *const *map, int n_selectors,
                                    const balun_node *const *selectors) {
  const balun_index *composed[BALUN_MAX_RANK];
  uint64_t variables = 0;
  bool fixed = true;
  for (int k = 0; k < x->shape.rank; k++) {
    variables |= map[k]->variables;
    fixed = fixed && balun_index_is_constant(map[k]) && map[k]->constant >= 0 &&
            map[k]->constant < x->shape.dims[k];
  }
  if (!(variables >> shape->rank))
    n_selectors = 0;

  if (is_identity(g, x, shape, map))
    return x;
  if (x->op == BALUN_OP_VIEW && x->n_in == 1 && compose(x, map, composed))
    return balun_node_gather(g, x->in[0], shape, composed, n_selectors, selectors);

  if (x->op == BALUN_OP_INDEX && n_selectors == 0 && compose(x, map, composed)) {
    // Outside x, the index may leave the range of its type.
    const balun_index *value = composed[0];
    if (value->low >= x->map[0]->low && value->high <= x->map[0]->high)
      return balun_node_index(g, x->dtype, shape, value);
  }
  if (x->op == BALUN_OP_CONSTANT && x->shape.rank > 0 && fixed) {
    int64_t at = 0;
    for (int k = 0; k < x->shape.rank; k++)
      at = at * x->shape.dims[k] + map[k]->constant;
    return balun_node_fill(g, x->dtype, shape, balun_element_load(x->dtype, x->data, at));
  }
  if (x->op == BALUN_OP_CHOOSE && compose(x, map, composed) &&
      balun_index_is_constant(composed[0])) {
    int64_t which = balun_min(balun_max(composed[0]->constant, 0), x->n_in - 1);
    return balun_node_gather(g, x->in[which], shape, map, n_selectors, selectors);
  }

  const balun_node *in[1 + BALUN_MAX_RANK] = {x};
  for (int j = 0; j < n_selectors; j++)
    in[1 + j] = selectors[j];
  return balun_node_intern(g,
                           &(balun_node){BALUN_OP_VIEW, x->dtype, *shape, .n_in = 1 + n_selectors,
                                         .n_map = x->shape.rank, .in = in, .map = map});
}

const balun_node *balun_node_view(balun_graph *g, const balun_node *x, const balun_shape *shape,
                                  const balun_index *const *map) {
  return balun_node_gather(g, x, shape, map, 0, NULL);
}

static int64_t extent_of_variable(const balun_index *x, int id) {
  int64_t extent = 1;
  for (int i = 0; x && i < x->n_terms; i++) {
    const balun_atom *atom = x->terms[i].atom;
    if (atom->kind == BALUN_ATOM_VARIABLE && atom->id == id)
      return atom->high + 1;
    extent = balun_max(extent, extent_of_variable(atom->a, id));
    extent = balun_max(extent, extent_of_variable(atom->b, id));
  }
  return extent;
}

int64_t balun_selector_extent(const balun_node *view, int j) {
  int64_t extent = 1;
  for (int k = 0; k < view->n_map; k++)
    extent = balun_max(extent, extent_of_variable(view->map[k], view->shape.rank + j));
  return extent;
}

uint64_t balun_axes_that_matter(const balun_node *x) {
  uint64_t axes = 0;
  if ((x->op == BALUN_OP_VIEW && x->n_in == 1) || x->op == BALUN_OP_INDEX)
    for (int k = 0; k < x->n_map; k++)
      axes |= x->map[k]->variables;
  else
    for (int k = 0; k < x->shape.rank; k++)
      axes |= x->shape.dims[k] > 1 ? balun_variable_bit(k) : 0;
  return axes;
}

const balun_node *balun_drop_idle_axes(balun_graph *g, const balun_node *model) {
  uint64_t busy = model->n_map ? model->map[0]->variables : 0;
  for (int i = 0; i < model->n_in; i++)
    busy |= balun_axes_that_matter(model->in[i]);
  if (__builtin_popcountll(busy) == model->shape.rank)
    return NULL;

  balun_node small = *model;
  const balun_index *into_operand[BALUN_MAX_RANK], *into_result[BALUN_MAX_RANK];
  small.shape.rank = 0;
  for (int k = 0; k < model->shape.rank; k++) {
    int64_t extent = busy & balun_variable_bit(k) ? model->shape.dims[k] : 1;
    into_operand[k] = balun_index_variable(&g->pool, small.shape.rank, extent);
    if (extent > 1) {
      into_result[small.shape.rank] = balun_index_variable(&g->pool, k, extent);
      small.shape.dims[small.shape.rank++] = extent;
    }
  }
  const balun_node **in = BALUN_NEW(&g->arena, const balun_node *, model->n_in);
  for (int i = 0; i < model->n_in; i++)
    in[i] = balun_node_view(g, model->in[i], &small.shape, into_operand);
  const balun_index *which =
      model->n_map ? balun_index_substitute(model->map[0], into_operand) : NULL;
  small.in = in;
  small.map = &which;
  return balun_node_view(g, balun_node_build(g, &small), &model->shape, into_result);
}

// The option in a narrower type, if that loses nothing.
static const balun_node *narrowed(balun_graph *g, const balun_node *x, balun_dtype dtype) {
  balun_element value;
  if (balun_node_is_fill(x, &value)) {
    balun_element narrow = balun_element_apply(BALUN_OP_CONVERT, x->dtype, dtype, &value);
    return narrow.re == value.re && value.im == 0 ? balun_node_fill(g, dtype, &x->shape, narrow)
                                                  : NULL;
  }
  const balun_node *wide = x->op == BALUN_OP_VIEW && x->n_in == 1 ? x->in[0] : x;
  if (!balun_only_widens(wide) || wide->in[0]->dtype != dtype)
    return NULL;
  return wide == x ? wide->in[0] : balun_node_view(g, wide->in[0], &x->shape, x->map);
}

// Padding comes before widening, so that users can still see what type the numbers really have.
static const balun_node *choose_then_widen(balun_graph *g, const balun_node *model) {
  const balun_node *last = model->in[model->n_in - 1];
  const balun_node *wide = last->op == BALUN_OP_VIEW ? last->in[0] : last;
  if (!balun_only_widens(wide))
    return NULL;
  const balun_node **options = BALUN_NEW(&g->arena, const balun_node *, model->n_in);
  for (int i = 0; i < model->n_in; i++)
    if (!(options[i] = narrowed(g, model->in[i], wide->in[0]->dtype)))
      return NULL;
  return balun_node_convert(g, balun_node_choose(g, model->map[0], model->n_in, options),
                            model->dtype);
}

const balun_node *balun_node_choose(balun_graph *g, const balun_index *which, int count,
                                    const balun_node *const *options) {
  int first = (int)balun_min(balun_max(which->low, 0), count - 1);
  bool all_same = true;
  for (int i = first; i < count && i <= which->high; i++)
    all_same = all_same && options[i] == options[first];
  if (all_same)
    return options[first];

  balun_node model = {BALUN_OP_CHOOSE, options[0]->dtype, options[0]->shape, .n_in = count,
                      .n_map = 1,      .in = options,     .map = &which};
  uint64_t busy = which->variables;
  for (int i = 0; i < count; i++)
    busy |= balun_axes_that_matter(options[i]);
  if (balun_axes_that_matter(&model) & ~busy && balun_node_elements(&model))
    return balun_drop_idle_axes(g, &model);
  const balun_node *widened = choose_then_widen(g, &model);
  return widened ? widened : balun_node_intern(g, &model);
}

// ---- Integer tensors as indices

enum { SEARCH_BUDGET = 400 }; // nodes visited for one question

static bool fits(const balun_index *x, balun_dtype dtype) {
  int bits = dtype == BALUN_BOOL ? 1 : (int)balun_min(8 * (int64_t)balun_dtype_size(dtype), 32);
  bool is_signed = balun_dtype_is(dtype, BALUN_SIGNED);
  int64_t end = (int64_t)1 << (is_signed || bits == 32 ? bits - 1 : bits);
  return x->low > (is_signed ? -end : -1) && x->high < end && x->weight <= BALUN_HEAVY_INDEX;
}

static const balun_index *constant_as_index(balun_graph *g, const balun_node *x) {
  int64_t count = balun_node_elements(x);
  int32_t *values = BALUN_NEW(&g->arena, int32_t, count);
  for (int64_t i = 0; i < count; i++) {
    int64_t value = balun_element_load(x->dtype, x->data, i).integer;
    if (value < INT32_MIN / 2 || value > INT32_MAX / 2) // so that differences fit too
      return NULL;
    values[i] = (int32_t)value;
  }
  const balun_index *at = balun_index_constant(&g->pool, 0);
  for (int k = 0; k < x->shape.rank; k++) {
    const balun_index *along = balun_index_variable(&g->pool, k, x->shape.dims[k]);
    at = balun_index_add_scaled(along, at, x->shape.dims[k]);
  }
  return balun_index_lookup(at, count, values);
}

static const balun_index *pick(const balun_index *condition, const balun_index *if_true,
                               const balun_index *if_false) {
  return balun_index_add(if_false, balun_index_mul(condition, balun_index_sub(if_true, if_false)));
}

static const balun_index *negation(const balun_index *condition) {
  return balun_index_shift(balun_index_scale(condition, -1), 1);
}

const balun_index *balun_index_apply(balun_op op, balun_dtype dtype, const balun_index *const *in) {
  const balun_index *a = in[0], *b = balun_ops[op].operands > 1 ? in[1] : a, *result = NULL;
  bool logical = dtype == BALUN_BOOL;

  // Comparisons and selections go by a difference.
  bool subtracts = balun_op_is_comparison(op) || op == BALUN_OP_SELECT;
  if (subtracts && !fits(balun_index_sub(op == BALUN_OP_SELECT ? in[2] : a, b), BALUN_I32))
    return NULL;
  bool plain_division = a->low >= 0 && balun_index_is_constant(b) && b->constant > 0;

  if (op == BALUN_OP_ADD)
    result = balun_index_add(a, b);
  else if (op == BALUN_OP_SUB)
    result = balun_index_sub(a, b);
  else if (op == BALUN_OP_NEG)
    result = balun_index_scale(a, -1);
  else if (op == BALUN_OP_ABS)
    result = balun_index_max(a, balun_index_scale(a, -1));
  else if (op == BALUN_OP_MUL || (op == BALUN_OP_AND && logical))
    result = balun_index_mul(a, b);
  else if (op == BALUN_OP_DIV && plain_division)
    result = balun_index_div(a, b->constant);
  else if (op == BALUN_OP_REM && plain_division)
    result = balun_index_mod(a, b->constant);
  else if (op == BALUN_OP_MIN)
    result = balun_index_min(a, b);
  else if (op == BALUN_OP_MAX || (op == BALUN_OP_OR && logical))
    result = balun_index_max(a, b);
  else if (op == BALUN_OP_NOT && logical)
    result = negation(a);
  else if (op == BALUN_OP_LT)
    result = balun_index_less(a, b);
  else if (op == BALUN_OP_LE)
    result = balun_index_nonnegative(balun_index_sub(b, a));
  else if (op == BALUN_OP_EQ)
    result = balun_index_equal(a, b);
  else if (op == BALUN_OP_NE)
    result = negation(balun_index_equal(a, b));
  else if (op == BALUN_OP_SELECT)
    result = pick(a, b, in[2]);
  else if (op == BALUN_OP_CONVERT)
    result = a;
  return result && fits(result, dtype) ? result : NULL;
}

static const balun_index *search(balun_graph *g, const balun_node *x, int *budget) {
  if (!balun_dtype_is(x->dtype, BALUN_BITS) || --*budget < 0)
    return NULL;
  if (x->op == BALUN_OP_INDEX)
    return x->map[0];

  const balun_index *result = NULL;
  if (x->op == BALUN_OP_CONSTANT) {
    result = constant_as_index(g, x);
  } else if (x->op == BALUN_OP_VIEW && x->n_in == 1) {
    result = search(g, x->in[0], budget);
    result = result ? balun_index_substitute(result, x->map) : NULL;
  } else if (x->op == BALUN_OP_CHOOSE) {
    result = search(g, x->in[0], budget);
    for (int i = 1; result && i < x->n_in; i++) {
      const balun_index *option = search(g, x->in[i], budget);
      const balun_index *reached = balun_index_nonnegative(balun_index_shift(x->map[0], -i));
      result = option && fits(result, x->dtype) ? pick(reached, option, result) : NULL;
    }
  } else if (balun_op_is_elementwise(x->op)) {
    const balun_index *in[3];
    for (int i = 0; i < x->n_in; i++)
      if (!(in[i] = search(g, x->in[i], budget)))
        return NULL;
    result = balun_index_apply(x->op, x->dtype, in);
  }
  return result && fits(result, x->dtype) ? result : NULL;
}

const balun_index *balun_node_as_index(balun_graph *g, const balun_node *x) {
  int budget = SEARCH_BUDGET;
  return search(g, x, &budget);
}

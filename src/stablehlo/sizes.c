// Declares a module's run-time sizes, turns its arithmetic on them into index expressions, and
// keeps every op that is not known to respect run-time lengths away from them.
#include "stablehlo/sizes.h"

#include <string.h>

#include "graph/ops/builder.h"

enum { MOST_SIZES_TRIED = 1 << 20 };

// Beside the pointwise ones, the ops whose usual rules leave all lengths to the builders.
static const char *const respect_lengths[] = {
    "stablehlo.transpose",     "stablehlo.reverse",
    "stablehlo.pad",           "stablehlo.reduce",
    "stablehlo.reduce_window", "stablehlo.dot_general",
    "stablehlo.convolution",   "stablehlo.fft",
    "stablehlo.cholesky",      "stablehlo.triangular_solve",
    "stablehlo.while",         "stablehlo.if",
    "stablehlo.case",
};

void balun_declare_sizes(const balun_site *s) {
  if (!balun_site_has(s, "balun.sizes"))
    return;

  BALUN_EACH (item, balun_site_attribute(s, "balun.sizes")->items) {
    const balun_mlir_attribute *const *fields = (*item)->items.items;
    int64_t least = -1, bound = -1;
    if ((*item)->items.count == 3 && fields[0]->text) {
      balun_integers_of(s, fields[1], 1, &least);
      balun_integers_of(s, fields[2], 1, &bound);
    }
    if (least < 0 || least >= bound)
      balun_site_invalid(s, "each of balun.sizes needs a name, a least value and a larger bound");
    int size = balun_size(s->g, fields[0]->text, bound);
    s->g->sizes.items[size].least = least;
  }
}

balun_tensor *balun_entry_argument(const balun_site *s, int number, const char *name,
                                   balun_dtype dtype) {
  balun_graph *g = s->g;
  const balun_mlir_type *type = s->op->regions.items[0]->arguments.items[number].type;
  if (number < g->sizes.count) {
    const balun_graph_size *size = &g->sizes.items[number];
    return balun_size_tensor(s, balun_index_symbol(&g->pool, number, size->least, size->bound),
                             dtype);
  }
  if (!type->dynamic)
    return balun_input(g, name, dtype, type->shape);
  if (!g->sizes.count)
    balun_site_refuse(s, "a dynamic shape, in argument %.100s,", name);

  const balun_mlir_attribute *axes = balun_site_attribute(s, "balun.axes");
  balun_shape shape = type->shape;
  int64_t numbers[BALUN_MAX_RANK];
  int input = number - g->sizes.count, sizes[BALUN_MAX_RANK];
  if (input >= axes->items.count ||
      balun_integers_of(s, axes->items.items[input], BALUN_MAX_RANK, numbers) != shape.rank)
    balun_site_invalid(s, "balun.axes must list each axis of argument %.100s", name);

  for (int k = 0; k < shape.rank; k++) {
    bool is_dynamic = type->dynamic >> k & 1;
    if (is_dynamic && (numbers[k] < 0 || numbers[k] >= g->sizes.count))
      balun_site_invalid(s, "axis %d of argument %.100s needs one of balun.sizes", k, name);
    sizes[k] = is_dynamic ? (int)numbers[k] : -1;
    if (is_dynamic)
      shape.dims[k] = g->sizes.items[sizes[k]].bound;
  }
  return balun_bounded_input(g, name, dtype, shape, sizes);
}

static bool has_dynamic_types(const balun_site *s) {
  bool found = false;
  BALUN_EACH (operand, s->op->operands)
    found = found || s->values[*operand].type->dynamic;
  BALUN_EACH (type, s->op->results)
    found = found || (*type)->dynamic;
  return found;
}

const balun_rule *balun_rule_for_lengths(const balun_site *s, const char *name) {
  if (!s->g->sizes.count || !(has_dynamic_types(s) || strcmp(name, "@shape_assertion") == 0))
    return NULL;
  for (const balun_rule *rule = balun_bounded_rules; rule->name; rule++)
    if (strcmp(rule->name, name) == 0)
      return rule;
  for (int i = 0; i < BALUN_COUNT(respect_lengths); i++)
    if (strcmp(respect_lengths[i], name) == 0)
      return NULL;

  const balun_rule *usual = balun_table_find(&s->reader->rules, name, strlen(name));
  if (!usual || !usual->pointwise)
    balun_site_refuse(s, "%.100s on a tensor with a bounded axis", name);
  return NULL;
}

balun_shape balun_declared_shape(const balun_site *s, const balun_mlir_type *type,
                                 const balun_tensor *x) {
  balun_shape shape = type->shape;
  if (type->dynamic && !s->g->sizes.count)
    balun_site_refuse(s, "a dynamic shape");

  for (int k = 0; k < shape.rank && shape.rank == balun_rank(x); k++) {
    if ((type->dynamic >> k & 1) != (x->lengths[k] != NULL))
      balun_site_refuse(s, "this use of a bounded axis, which leaves axis %d %s run-time length,",
                        k, x->lengths[k] ? "with a" : "without its");
    if (x->lengths[k])
      shape.dims[k] = balun_tensor_shape(x)->dims[k];
  }
  return shape;
}

const balun_index *balun_length(const balun_site *s, const balun_tensor *x, int axis) {
  return x->lengths[axis] ? x->lengths[axis]
                          : balun_index_constant(&s->g->pool, balun_tensor_shape(x)->dims[axis]);
}

balun_tensor *balun_size_tensor(const balun_site *s, const balun_index *value, balun_dtype dtype) {
  const balun_node *node = balun_node_index(s->g, BALUN_I32, &(balun_shape){0}, value);
  return balun_convert(s->g, balun_tensor_of(s->g, node, NULL), dtype);
}

void balun_size_expressions(const balun_site *s, balun_tensor *x, int count,
                            const balun_index **out) {
  balun_graph *g = s->g;
  x = balun_reshape(g, x, (balun_shape){1, {count}});
  for (int k = 0; k < count; k++) {
    const balun_node *element = balun_take(g, x->node, 0, balun_index_constant(&g->pool, k));
    out[k] = balun_node_as_index(g, element);
    if (!out[k] || out[k]->last_symbol >= BALUN_FIRST_LOOP)
      balun_site_refuse(s, "a shape that is not simple arithmetic on the bounded sizes");
  }
}

// An index's range is loose where a size occurs twice, as in n - n / 2. Trying all sizes is exact.
bool balun_never_negative(const balun_site *s, const balun_index *x) {
  if (x->low >= 0)
    return true;

  const balun_graph_size *sizes = s->g->sizes.items;
  int64_t values[BALUN_MAX_SIZES] = {0};
  for (int i = 0; i <= x->last_symbol; i++)
    values[i] = sizes[i].least;

  for (int tried = 0; tried < MOST_SIZES_TRIED; tried++) {
    if (balun_index_evaluate(x, NULL, values) < 0)
      return false;
    int i = 0;
    for (; i <= x->last_symbol && values[i] == sizes[i].bound; i++)
      values[i] = sizes[i].least;
    if (i > x->last_symbol)
      return true;
    values[i]++;
  }
  return false;
}

balun_shape balun_bounds_of(const balun_site *s, int rank, const balun_index **lengths) {
  int64_t bounds[BALUN_MAX_SIZES] = {0};
  for (int i = 0; i < s->g->sizes.count; i++)
    bounds[i] = s->g->sizes.items[i].bound;

  balun_shape shape = {.rank = rank};
  for (int k = 0; k < rank; k++) {
    shape.dims[k] = balun_index_evaluate(lengths[k], NULL, bounds);
    if (!balun_never_negative(s, lengths[k]))
      balun_site_refuse(s, "a length that may be negative at the least sizes");
    if (!balun_never_negative(s,
                              balun_index_shift(balun_index_scale(lengths[k], -1), shape.dims[k])))
      balun_site_refuse(s, "a length that may not be largest at the bounds");
    lengths[k] = balun_index_clamp(lengths[k], 0, shape.dims[k]);
  }
  return shape;
}

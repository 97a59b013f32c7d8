// Constants, in the smallest form that says what they hold: one repeated value, an arithmetic
// progression, or real numbers in a complex type.
#include <string.h>

#include "graph/node.h"

static const balun_node *stored(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                const void *data) {
  return balun_node_intern(g, &(balun_node){BALUN_OP_CONSTANT, dtype, *shape, .data = data});
}

static const balun_node *repeated(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                  const void *element) {
  return balun_node_view(g, stored(g, dtype, &(balun_shape){0}, element), shape, NULL);
}

const balun_node *balun_node_fill(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                  balun_element value) {
  double element[2];
  balun_element_store(dtype, element, 0, value);
  return repeated(g, dtype, shape, element);
}

bool balun_node_is_fill(const balun_node *x, balun_element *value) {
  if (x->op == BALUN_OP_VIEW)
    x = x->in[0];
  if (x->op != BALUN_OP_CONSTANT || x->shape.rank > 0)
    return false;
  *value = balun_element_load(x->dtype, x->data, 0);
  return true;
}

static bool is_small(balun_dtype dtype, int64_t value) {
  return value <= INT32_MAX && value >= (dtype == BALUN_U64 ? 0 : INT32_MIN);
}

// The index that gives every element of an integer array, if it rises evenly along each axis.
static const balun_index *as_progression(balun_graph *g, balun_dtype dtype,
                                         const balun_shape *shape, const void *data) {
  int64_t first = balun_element_load(dtype, data, 0).integer, stride = 1;
  if (!is_small(dtype, first))
    return NULL;

  const balun_index *progression = balun_index_constant(&g->pool, first);
  for (int k = shape->rank - 1; k >= 0; stride *= shape->dims[k--]) {
    int64_t second = shape->dims[k] > 1 ? balun_element_load(dtype, data, stride).integer : first;
    if (!is_small(dtype, second))
      return NULL;
    const balun_index *along = balun_index_variable(&g->pool, k, shape->dims[k]);
    progression = balun_index_add_scaled(progression, along, second - first);
  }

  int64_t position[BALUN_MAX_RANK] = {0};
  for (int64_t i = 0; i < stride; i++) {
    int64_t value = balun_element_load(dtype, data, i).integer;
    if (!is_small(dtype, value) || value != balun_index_evaluate(progression, position, NULL))
      return NULL;
    for (int k = shape->rank - 1; k >= 0 && ++position[k] == shape->dims[k]; k--)
      position[k] = 0;
  }
  return progression;
}

static const balun_node *as_real(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                 const void *data) {
  int64_t count = balun_shape_elements(shape);
  for (int64_t i = 0; i < count; i++)
    if (balun_element_load(dtype, data, i).im != 0)
      return NULL;

  balun_dtype real = balun_dtype_real(dtype);
  void *parts = balun_allocate(&g->arena, (size_t)count, balun_dtype_size(real));
  for (int64_t i = 0; i < count; i++)
    balun_element_store(real, parts, i, balun_element_load(real, data, 2 * i));
  return balun_node_constant(g, real, shape, parts);
}

const balun_node *balun_node_constant(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                      const void *data) {
  size_t count = (size_t)balun_shape_elements(shape), item_bytes = balun_dtype_size(dtype);
  if (count == 0)
    return balun_node_fill(g, dtype, shape, (balun_element){0});
  if (memcmp(data, (const char *)data + item_bytes, (count - 1) * item_bytes) == 0)
    return repeated(g, dtype, shape, data);

  if (balun_dtype_is(dtype, BALUN_INTEGERS)) {
    const balun_index *progression = as_progression(g, dtype, shape, data);
    if (progression)
      return balun_node_index(g, dtype, shape, progression);
  }
  if (balun_dtype_is(dtype, BALUN_COMPLEXES)) {
    const balun_node *real = as_real(g, dtype, shape, data);
    if (real)
      return balun_node_convert(g, real, dtype);
  }
  return stored(g, dtype, shape, data);
}

bool balun_known_element(const balun_node *x, const int64_t *position, balun_element *element) {
  *element = (balun_element){0};
  int64_t inner[BALUN_MAX_RANK], at = 0;
  for (int k = 0; k < x->shape.rank; k++) {
    if (position[k] < 0 || position[k] >= x->shape.dims[k])
      return false;
    at = at * x->shape.dims[k] + position[k];
  }
  if (x->op == BALUN_OP_CONSTANT) {
    *element = balun_element_load(x->dtype, x->data, at);
    return true;
  }
  if (balun_only_widens(x))
    return balun_known_element(x->in[0], position, element);
  if (x->op != BALUN_OP_INDEX && (x->op != BALUN_OP_VIEW || x->n_in > 1))
    return false;

  for (int k = 0; k < x->n_map; k++) {
    if (x->map[k]->last_symbol >= 0)
      return false;
    inner[k] = balun_index_evaluate(x->map[k], position, NULL);
  }
  if (x->op == BALUN_OP_VIEW)
    return balun_known_element(x->in[0], inner, element);
  element->integer = balun_index_evaluate(x->map[0], position, NULL);
  return true;
}

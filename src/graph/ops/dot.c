// General contractions, as sums over a product of two views that is never stored.
#include "graph/ops/reduction.h"

// One operand, and the axis of the result or of the sum that each of its axes runs along.
typedef struct side {
  balun_tensor *tensor;
  unsigned paired, contracted; // axes, as bits
  int place[BALUN_MAX_RANK];
  const balun_index *lengths[BALUN_MAX_RANK];
} side;

static const char *const op = "dot";

static side side_of(balun_graph *g, balun_tensor *x, const char *name, const balun_axes *batch,
                    const balun_axes *contract) {
  int rank = balun_operand(g, op, x)->shape.rank;
  side s = {.tensor = x};
  s.contracted =
      balun_take_axes(g, op, balun_format(&g->arena, "%s_contract", name), contract, rank, 0);
  s.paired =
      balun_take_axes(g, op, balun_format(&g->arena, "%s_batch", name), batch, rank, s.contracted);
  return s;
}

// Gives each pair of axes one new axis of `shape`.
static void place_pairs(balun_graph *g, const char *what, side *x, const balun_axes *x_axes,
                        side *y, const balun_axes *y_axes, balun_shape *shape) {
  if (x_axes->count != y_axes->count)
    balun_invalid(g, op, "got %d %s axes of x and %d of y", x_axes->count, what, y_axes->count);

  for (int j = 0; j < x_axes->count; j++) {
    int a = x_axes->axes[j], b = y_axes->axes[j];
    int64_t extent = x->tensor->node->shape.dims[a];
    if (extent != y->tensor->node->shape.dims[b])
      balun_invalid(g, op, "%s axis %d of %s does not match axis %d of %s", what, a,
                    balun_tensor_text(g, x->tensor), b, balun_tensor_text(g, y->tensor));
    x->lengths[a] = y->lengths[b] =
        balun_shared_length(g, op, x->tensor->lengths[a], y->tensor->lengths[b]);
    x->place[a] = y->place[b] = shape->rank;
    balun_append_axis(g, op, shape, extent);
  }
}

static void place_free_axes(balun_graph *g, side *s, balun_shape *result,
                            const balun_index **lengths) {
  const balun_shape *shape = &s->tensor->node->shape;
  for (int k = 0; k < shape->rank; k++) {
    if (!(s->paired >> k & 1)) {
      s->lengths[k] = s->tensor->lengths[k];
      s->place[k] = result->rank;
      balun_append_axis(g, op, result, shape->dims[k]);
    }
    if (!(s->contracted >> k & 1))
      lengths[s->place[k]] = s->lengths[k];
  }
}

// Both operands are masked, because zero times an unspecified element may be NaN.
static const balun_node *factor(balun_graph *g, const side *s, const balun_reduction *r,
                                balun_dtype dtype, const balun_index **map) {
  const balun_node *x = balun_factor_for(g, s->tensor, dtype)->node;
  for (int k = 0; k < x->shape.rank; k++)
    map[k] = s->contracted >> k & 1 ? r->combined[s->place[k]] : r->kept[s->place[k]];
  return balun_mask_tails(g, x, s->lengths, s->contracted, (balun_element){0});
}

balun_tensor *balun_dot(balun_graph *g, balun_tensor *x, balun_tensor *y,
                        const balun_dot_config *config, balun_dtype dtype) {
  BALUN_BUILDER(g, NULL);
  BALUN_CHECK_GIVEN(g, op, config);
  side left = side_of(g, x, "x", &config->x_batch, &config->x_contract);
  side right = side_of(g, y, "y", &config->y_batch, &config->y_contract);
  balun_check_product(g, op, x, y, dtype);

  balun_shape result = {0}, combined = {0};
  const balun_index *lengths[BALUN_MAX_RANK] = {0};
  place_pairs(g, "batch", &left, &config->x_batch, &right, &config->y_batch, &result);
  place_pairs(g, "contracted", &left, &config->x_contract, &right, &config->y_contract, &combined);
  place_free_axes(g, &left, &result, lengths);
  place_free_axes(g, &right, &result, lengths);

  balun_reduction r = balun_reduction_over(g, op, &result, &combined);
  const balun_index *x_map[BALUN_MAX_RANK] = {0}, *y_map[BALUN_MAX_RANK] = {0};
  const balun_node *a = factor(g, &left, &r, dtype, x_map),
                   *b = factor(g, &right, &r, dtype, y_map);
  return balun_tensor_of(g, balun_sum_products(g, &r, a, x_map, b, y_map, dtype), lengths);
}

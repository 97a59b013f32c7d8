// Operations that move the elements of one tensor to known places. Each is a single view, and
// padding is a choice between such a view and the padding value.
#include "graph/ops/builder.h"

// Maps axes [from, from_end) of x onto axes [to, to_end) of `shape`, which have as many elements.
static void map_run(balun_graph *g, const balun_shape *source, int from, int from_end,
                    const balun_shape *shape, int to, int to_end, const balun_index **map) {
  const balun_index *flat = balun_index_constant(&g->pool, 0);
  for (int k = to; k < to_end; k++)
    flat = balun_index_add_scaled(balun_index_variable(&g->pool, k, shape->dims[k]), flat,
                                  shape->dims[k]);

  int64_t stride = 1;
  for (int k = from_end - 1; k >= from; k--) {
    map[k] = balun_index_mod(balun_index_div(flat, stride), source->dims[k]);
    stride *= source->dims[k];
  }
}

balun_tensor *balun_reshape(balun_graph *g, balun_tensor *x, balun_shape shape) {
  BALUN_BUILDER(g, NULL);
  const char *op = "reshape";
  const balun_shape *source = &balun_operand(g, op, x)->shape;
  balun_check_shape(g, op, &shape);
  if (balun_shape_elements(&shape) != balun_shape_elements(source))
    balun_invalid(g, op, "%s and shape %s differ in their numbers of elements",
                  balun_tensor_text(g, x), balun_shape_text(g, &shape));
  if (balun_shapes_match(&shape, source))
    return x;

  const balun_index *map[BALUN_MAX_RANK] = {0}, *lengths[BALUN_MAX_RANK] = {0};
  for (int from = 0, to = 0; from < source->rank;) {
    if (source->dims[from] == 1 || balun_is_empty(source)) {
      balun_check_static(g, op, x, from);
      map[from++] = balun_index_constant(&g->pool, 0);
      continue;
    }
    while (shape.dims[to] == 1)
      to++;

    // The shortest runs of axes, one on each side, that hold the same elements.
    int from_end = from + 1, to_end = to + 1;
    int64_t have = source->dims[from], want = shape.dims[to];
    while (have != want) {
      if (have < want)
        have *= source->dims[from_end++];
      else
        want *= shape.dims[to_end++];
    }
    map_run(g, source, from, from_end, &shape, to, to_end, map);

    bool left_alone = from_end == from + 1 && to_end == to + 1;
    lengths[to] = x->lengths[from];
    for (; from < from_end; from++)
      if (!left_alone)
        balun_check_static(g, op, x, from);
    to = to_end;
  }
  return balun_tensor_of(g, balun_view(g, x->node, &shape, map), lengths);
}

// Checks an array that has one distinct axis below `rank` for each axis of x.
static void check_axis_map(balun_graph *g, const char *op, const char *what, const balun_tensor *x,
                           const int *axes, int rank) {
  balun_axes list = {.count = x->node->shape.rank};
  if (list.count && !axes)
    balun_invalid(g, op, "got NULL for %s", what);
  for (int k = 0; k < list.count; k++)
    list.axes[k] = axes[k];
  balun_take_axes(g, op, what, &list, rank, 0);
}

balun_tensor *balun_transpose(balun_graph *g, balun_tensor *x, const int *order) {
  BALUN_BUILDER(g, NULL);
  const balun_shape *source = &balun_operand(g, "transpose", x)->shape;
  check_axis_map(g, "transpose", "`order`", x, order, source->rank);

  balun_shape shape = {.rank = source->rank};
  const balun_index *map[BALUN_MAX_RANK] = {0}, *lengths[BALUN_MAX_RANK] = {0};
  for (int k = 0; k < shape.rank; k++) {
    shape.dims[k] = source->dims[order[k]];
    lengths[k] = x->lengths[order[k]];
    map[order[k]] = balun_index_variable(&g->pool, k, shape.dims[k]);
  }
  return balun_tensor_of(g, balun_view(g, x->node, &shape, map), lengths);
}

balun_tensor *balun_broadcast(balun_graph *g, balun_tensor *x, balun_shape shape, const int *axes) {
  BALUN_BUILDER(g, NULL);
  const char *op = "broadcast";
  const balun_shape *source = &balun_operand(g, op, x)->shape;
  balun_check_shape(g, op, &shape);
  check_axis_map(g, op, "`axes`", x, axes, shape.rank);

  const balun_index *map[BALUN_MAX_RANK] = {0}, *lengths[BALUN_MAX_RANK] = {0};
  for (int k = 0; k < source->rank; k++) {
    bool stretches = source->dims[k] != shape.dims[axes[k]];
    if (stretches && source->dims[k] != 1)
      balun_invalid(g, op, "axis %d of %s must have length 1 or match axis %d of %s", k,
                    balun_tensor_text(g, x), axes[k], balun_shape_text(g, &shape));
    if (stretches)
      balun_check_static(g, op, x, k);
    map[k] = balun_index_variable(&g->pool, axes[k], source->dims[k]);
    lengths[axes[k]] = x->lengths[k];
  }
  return balun_tensor_of(g, balun_view(g, x->node, &shape, map), lengths);
}

balun_tensor *balun_slice(balun_graph *g, balun_tensor *x, const int64_t *start,
                          const int64_t *limit, const int64_t *stride) {
  BALUN_BUILDER(g, NULL);
  const char *op = "slice";
  const balun_shape *source = &balun_operand(g, op, x)->shape;

  balun_shape shape = {.rank = source->rank};
  const balun_index *map[BALUN_MAX_RANK] = {0}, *lengths[BALUN_MAX_RANK] = {0};
  for (int k = 0; k < shape.rank; k++) {
    int64_t first = start ? start[k] : 0, end = limit ? limit[k] : source->dims[k];
    if (first < 0 || first > end || end > source->dims[k])
      balun_invalid(g, op, "range %" PRId64 ":%" PRId64 " is not inside axis %d of %s", first, end,
                    k, balun_tensor_text(g, x));
    if (stride && stride[k] < 1)
      balun_invalid(g, op, "got stride %" PRId64 ", need at least 1", stride[k]);
    int64_t step = stride ? balun_min(stride[k], BALUN_ELEMENT_LIMIT - 1) : 1;

    shape.dims[k] = balun_ceil_div(end - first, step);
    map[k] = balun_index_scale(balun_index_variable(&g->pool, k, shape.dims[k]), step);
    map[k] = balun_index_shift(map[k], first);
    lengths[k] = balun_windows_in(x->lengths[k], first + (source->dims[k] - end) + 1, step);
  }
  return balun_tensor_of(g, balun_view(g, x->node, &shape, map), lengths);
}

static const balun_index *length_of(balun_graph *g, const balun_tensor *x, int axis) {
  const balun_index *length = x->lengths[axis];
  return length ? length : balun_index_constant(&g->pool, x->node->shape.dims[axis]);
}

balun_tensor *balun_reverse(balun_graph *g, balun_tensor *x, int axis) {
  BALUN_BUILDER(g, NULL);
  const balun_shape *shape = &balun_operand(g, "reverse", x)->shape;
  balun_check_axis(g, "reverse", x, axis);

  const balun_index *map[BALUN_MAX_RANK];
  balun_axis_variables(g, shape, map);
  map[axis] = balun_index_sub(balun_index_shift(length_of(g, x, axis), -1), map[axis]);
  return balun_tensor_of(g, balun_view(g, x->node, shape, map), x->lengths);
}

// How one axis is padded. Elements of the operand lie `step` apart.
typedef struct padding {
  int64_t low, high, step;
} padding;

// From the first element of the operand to just past its last.
static const balun_index *spread_length(const balun_index *length, int64_t step) {
  return balun_index_max(balun_index_shift(balun_index_scale(length, step), 1 - step),
                         balun_index_constant(length->pool, 0));
}

// Whether the operand has an element `offset` places after its first.
static const balun_index *holds_element(const balun_index *offset, const balun_index *length,
                                        padding pad) {
  const balun_index *between = balun_index_mod(offset, pad.step);
  const balun_index *holds = balun_index_mul(
      balun_index_nonnegative(offset), balun_index_nonnegative(balun_index_scale(between, -1)));
  if (pad.high <= 0)
    return holds;
  return balun_index_mul(holds, balun_index_less(offset, spread_length(length, pad.step)));
}

balun_tensor *balun_pad(balun_graph *g, balun_tensor *x, balun_tensor *value, const int64_t *low,
                        const int64_t *high, const int64_t *interior) {
  BALUN_BUILDER(g, NULL);
  const char *op = "pad";
  balun_shape shape = balun_operand(g, op, x)->shape;
  if (balun_operand(g, op, value)->shape.rank)
    balun_invalid(g, op, "got %s to pad with, need a scalar", balun_tensor_text(g, value));
  balun_check_one_type(g, op, x, value);

  padding pads[BALUN_MAX_RANK] = {0};
  for (int k = 0; k < shape.rank; k++) {
    int64_t gap = interior ? interior[k] : 0;
    balun_check_amount(g, op, "interior padding", gap, 0);
    pads[k] = (padding){low ? low[k] : 0, high ? high[k] : 0, gap + 1};
    balun_check_amount(g, op, "low padding", pads[k].low, INT64_MIN);
    balun_check_amount(g, op, "high padding", pads[k].high, INT64_MIN);
    shape.dims[k] += balun_max(shape.dims[k] - 1, 0) * gap;
    balun_check_amount(g, op, "a dilated length of", shape.dims[k], 0);
    shape.dims[k] += pads[k].low + pads[k].high;
  }
  balun_check_shape(g, op, &shape);

  const balun_index *map[BALUN_MAX_RANK] = {0}, *lengths[BALUN_MAX_RANK] = {0};
  const balun_index *inside = balun_index_constant(&g->pool, !balun_is_empty(&x->node->shape));
  for (int k = 0; k < shape.rank; k++) {
    const balun_index *length = length_of(g, x, k);
    const balun_index *position = balun_index_variable(&g->pool, k, shape.dims[k]);
    const balun_index *offset = balun_index_shift(position, -pads[k].low);
    map[k] = balun_index_div(offset, pads[k].step);
    inside = balun_index_mul(inside, holds_element(offset, length, pads[k]));

    int64_t added = pads[k].low + pads[k].high;
    length = spread_length(length, pads[k].step);
    lengths[k] =
        added < 0 ? balun_windows_in(length, 1 - added, 1) : balun_index_shift(length, added);
  }
  const balun_node *padded = balun_where(g, inside, balun_view(g, x->node, &shape, map),
                                         balun_spread(g, value->node, &shape));
  return balun_tensor_of(g, padded, lengths);
}

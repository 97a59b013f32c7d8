// Brings a scatter to its common form, and moves between that form's axes.
#include "stablehlo/rules/scatter/scatter.h"

balun_shape balun_with_first_axis(const balun_site *s, int64_t extent, const balun_shape *shape) {
  if (shape->rank == BALUN_MAX_RANK)
    balun_site_refuse(s, "this use of rank %d", shape->rank);
  balun_shape longer = {shape->rank + 1, {extent}};
  for (int k = 0; k < shape->rank; k++)
    longer.dims[k + 1] = shape->dims[k];
  return longer;
}

static balun_axes other_axes(int rank, const balun_axes *axes) {
  balun_axes others = {0};
  for (int k = 0; k < rank; k++)
    if (!balun_axes_contain(axes, k))
      others.axes[others.count++] = k;
  return others;
}

balun_tensor **balun_scatter_combine(const balun_scatter *c, balun_tensor *const *old,
                                     balun_tensor *const *updates) {
  balun_tensor **arguments = BALUN_NEW(c->site->arena, balun_tensor *, 2 * (size_t)c->count);
  for (int i = 0; i < c->count; i++) {
    arguments[i] = old[i];
    arguments[c->count + i] = updates[i];
  }
  return balun_lower_pointwise(c->site, 0, (balun_tensors){2 * c->count, arguments}, c->count);
}

balun_tensor *balun_windows_fit(const balun_scatter *c, balun_tensor *const *starts) {
  balun_graph *g = c->site->g;
  balun_tensor *fits = balun_scalar(g, BALUN_BOOL, true);
  for (int k = 0; k < c->shape.rank; k++) {
    if (!starts[k])
      continue;
    double last = (double)(c->shape.dims[k] - c->window.dims[k]);
    fits =
        balun_binary(g, BALUN_AND, fits, balun_with_number(g, BALUN_GREATER_EQUAL, starts[k], 0));
    fits =
        balun_binary(g, BALUN_AND, fits, balun_with_number(g, BALUN_LESS_EQUAL, starts[k], last));
  }
  return fits;
}

// ---- Cells and sources

balun_axes balun_cell_axes(const balun_scatter *c) {
  balun_axes axes = {0};
  for (int k = 0; k < c->shape.rank; k++)
    if (c->starts[k] || c->window.dims[k] < c->shape.dims[k])
      axes.axes[axes.count++] = k;
  return axes;
}

balun_tensor *balun_source_rows(const balun_scatter *c, balun_tensor *updates) {
  balun_axes axes = balun_cell_axes(c), source_axes = {1, {0}};
  for (int j = 0; j < axes.count; j++)
    source_axes.axes[source_axes.count++] = axes.axes[j] + 1;
  return balun_merge_axes(c->site, updates, &source_axes);
}

balun_tensor *balun_from_cell_rows(const balun_scatter *c, balun_tensor *rows, int64_t n_layers) {
  balun_axes axes = balun_cell_axes(c), rest = other_axes(c->shape.rank, &axes);
  balun_shape shape = {1, {n_layers}};
  int order[BALUN_MAX_RANK] = {0};
  for (int j = 0; j < c->shape.rank; j++) {
    int axis = j < axes.count ? axes.axes[j] : rest.axes[j - axes.count];
    order[axis + 1] = shape.rank;
    shape.dims[shape.rank++] = c->shape.dims[axis];
  }
  return balun_transpose(c->site->g, balun_reshape(c->site->g, rows, shape), order);
}

// ---- Reading

// Returns the shape that the points have. A batch axis is one more start: the point's own position.
static balun_shape read_starts(balun_scatter *c, balun_tensor *indices) {
  const balun_site *s = c->site;
  const balun_shape *shape = balun_tensor_shape(indices);
  bool has_vector = balun_site_has(s, "index_vector_dim");
  int vector_axis = has_vector ? balun_site_axis(s, "index_vector_dim", shape->rank + 1) : 0;
  balun_axes targets = balun_site_axes(s, "scatter_dims_to_operand_dims", c->shape.rank);
  balun_axes batch = balun_site_axes(s, "input_batching_dims", c->shape.rank);
  balun_axes index_batch = balun_site_axes(s, "scatter_indices_batching_dims", shape->rank);
  if (!balun_tensor_is(indices, BALUN_INTEGERS) || batch.count != index_batch.count ||
      targets.count != (vector_axis < shape->rank ? shape->dims[vector_axis] : 1))
    balun_site_invalid(s, "its indices do not match its dimension numbers");

  balun_shape points = {0};
  for (int k = 0; k < shape->rank; k++)
    if (k != vector_axis)
      points.dims[points.rank++] = shape->dims[k];
  c->n_points = balun_shape_elements(&points);
  balun_shape list = {1, {c->n_points}};

  if (balun_tensor_dtype(indices) != BALUN_I32)
    indices = balun_convert(s->g, indices, BALUN_I64);
  for (int j = 0; j < targets.count; j++) {
    balun_tensor *column = indices;
    if (vector_axis < shape->rank)
      column = balun_slice_axis(s->g, indices, vector_axis, j, j + 1, 1);
    c->starts[targets.axes[j]] = balun_reshape(s->g, column, list);
  }
  for (int j = 0; j < batch.count; j++) {
    int axis = index_batch.axes[j];
    if (axis == vector_axis || c->starts[batch.axes[j]])
      balun_site_invalid(s, "a batching dimension has a second use");
    balun_tensor *own =
        balun_iota(s->g, balun_tensor_dtype(indices), points, axis - (axis > vector_axis));
    c->starts[batch.axes[j]] = balun_reshape(s->g, own, list);
  }
  return points;
}

static void read_updates(balun_scatter *c, balun_tensor *const *updates,
                         const balun_shape *points) {
  const balun_site *s = c->site;
  const balun_shape *shape = balun_tensor_shape(updates[0]);
  balun_axes window_axes = balun_site_axes(s, "update_window_dims", shape->rank);
  balun_axes point_axes = other_axes(shape->rank, &window_axes);
  balun_axes inserted = balun_site_axes(s, "inserted_window_dims", c->shape.rank);
  balun_axes batch = balun_site_axes(s, "input_batching_dims", c->shape.rank);

  bool fits = point_axes.count == points->rank;
  for (int j = 0; fits && j < points->rank; j++)
    fits = shape->dims[point_axes.axes[j]] == points->dims[j];
  int used = 0;
  c->window.rank = c->shape.rank;
  for (int k = 0; fits && k < c->shape.rank; k++) {
    c->window.dims[k] = 1;
    if (balun_axes_contain(&inserted, k) || balun_axes_contain(&batch, k))
      continue;
    fits =
        used < window_axes.count && (!used || window_axes.axes[used - 1] < window_axes.axes[used]);
    if (fits)
      c->window.dims[k] = shape->dims[window_axes.axes[used++]];
    fits = fits && c->window.dims[k] <= c->shape.dims[k];
  }
  if (!fits || used != window_axes.count)
    balun_site_invalid(s, "its updates do not match its operands and indices");

  c->updates = BALUN_NEW(s->arena, balun_tensor *, c->count);
  for (int i = 0; i < c->count; i++) {
    if (!balun_has_shape(updates[i], shape))
      balun_site_invalid(s, "its updates must have one shape");
    balun_tensor *x = balun_convert(s->g, updates[i], balun_site_dtype(s, i));
    c->updates[i] = balun_reshape(s->g, balun_merge_axes(s, x, &point_axes),
                                  balun_with_first_axis(s, c->n_points, &c->window));
  }
}

balun_scatter balun_scatter_of(const balun_site *s) {
  balun_scatter c = {.site = s, .count = s->n_out, .shape = *balun_tensor_shape(s->in[0])};
  balun_shape points = read_starts(&c, s->in[c.count]);
  read_updates(&c, s->in + c.count + 1, &points);
  return c;
}

// The rule for scatter, which the graph does not have.
//
// Every scatter is first brought to one form: a list of points, each with a start on every axis of
// the operand and a window of updates. As in XLA, a window that does not fit is dropped whole. Then
//   - one point is a dynamic_update_slice;
//   - evenly spaced frames, as in overlap-add, are a few masked views of the updates;
//   - other points known at compile time are inverted into a table of where each element's updates
//   come
//     from, which makes the scatter a gather that fuses like any other;
//   - anything else is a loop over the points.
#include "graph/ops/builder.h"
#include "stablehlo/lower.h"

enum {
  MAX_TABLE = 1 << 24, // entries; past this the loop is used
  MAX_LAYERS = 32,     // of a region that is not one combiner, likewise
  FEW_LAYERS = 4,      // of a table are applied one by one; more under one combiner are a reduction
};

typedef struct scatter {
  const balun_site *site;
  int count;          // of operands
  balun_shape shape;  // of each operand
  balun_shape window; // with the operand's rank
  int64_t n_points;
  balun_tensor *starts[BALUN_MAX_RANK]; // [n_points]; NULL on an axis where all windows start at 0
  balun_tensor **updates;               // [n_points, window...]
} scatter;

static balun_shape with_first_axis(const balun_site *s, int64_t extent, const balun_shape *shape) {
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

// Applies the region to each operand's old elements and its updates.
static balun_tensor **combine(const scatter *c, balun_tensor *const *old,
                              balun_tensor *const *updates) {
  balun_tensor **arguments = BALUN_NEW(c->site->arena, balun_tensor *, 2 * (size_t)c->count);
  for (int i = 0; i < c->count; i++) {
    arguments[i] = old[i];
    arguments[c->count + i] = updates[i];
  }
  return balun_lower_pointwise(c->site, 0, (balun_tensors){2 * c->count, arguments}, c->count);
}

// ---- The common form

// Returns the shape that the points have. A batch axis is one more start: the point's own position.
static balun_shape read_starts(scatter *c, balun_tensor *indices) {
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

static void read_updates(scatter *c, balun_tensor *const *updates, const balun_shape *points) {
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
                                  with_first_axis(s, c->n_points, &c->window));
  }
}

// ---- Point by point

// Entry `point` along the first axis of x, which then has `shape`.
static balun_tensor *entry_of(const balun_site *s, balun_tensor *x, balun_tensor *point,
                              const balun_shape *shape) {
  balun_tensor *start[BALUN_MAX_RANK] = {point};
  for (int k = 1; k <= shape->rank; k++)
    start[k] = balun_scalar(s->g, BALUN_I64, 0);
  balun_shape sizes = with_first_axis(s, 1, shape);
  return balun_reshape(s->g, balun_dynamic_slice(s->g, x, start, sizes.dims), *shape);
}

// Returns whether the point's window fits.
static balun_tensor *find_start(const scatter *c, balun_tensor *point, balun_tensor **start) {
  balun_graph *g = c->site->g;
  balun_dtype dtype = BALUN_I32;
  for (int k = 0; k < c->shape.rank; k++)
    if (c->starts[k])
      dtype = balun_tensor_dtype(c->starts[k]);

  balun_tensor *fits = balun_scalar(g, BALUN_BOOL, true);
  for (int k = 0; k < c->shape.rank; k++) {
    start[k] = c->starts[k] ? entry_of(c->site, c->starts[k], point, &(balun_shape){0})
                            : balun_scalar(g, dtype, 0);
    double last = (double)(c->shape.dims[k] - c->window.dims[k]);
    fits = balun_binary(g, BALUN_AND, fits, balun_with_number(g, BALUN_GREATER_EQUAL, start[k], 0));
    fits = balun_binary(g, BALUN_AND, fits, balun_with_number(g, BALUN_LESS_EQUAL, start[k], last));
  }
  return fits;
}

static void scatter_point(const scatter *c, balun_tensor *point, balun_tensor *const *operands,
                          balun_tensor **out) {
  const balun_site *s = c->site;
  balun_tensor *start[BALUN_MAX_RANK];
  balun_tensor *fits = find_start(c, point, start);

  balun_tensor **old = BALUN_NEW(s->arena, balun_tensor *, c->count);
  balun_tensor **updates = BALUN_NEW(s->arena, balun_tensor *, c->count);
  for (int i = 0; i < c->count; i++) {
    old[i] = balun_dynamic_slice(s->g, operands[i], start, c->window.dims);
    updates[i] = entry_of(s, c->updates[i], point, &c->window);
  }

  balun_tensor **fresh = combine(c, old, updates);
  for (int i = 0; i < c->count; i++)
    out[i] = balun_dynamic_update_slice(s->g, operands[i],
                                        balun_select(s->g, fits, fresh[i], old[i]), start);
}

// The carries are the operands, and then the number of the point.
static balun_tensor *points_remain(balun_graph *g, balun_tensor *const *carries, void *user) {
  const scatter *c = user;
  return balun_with_number(g, BALUN_LESS, carries[c->count], (double)c->n_points);
}

static void scatter_next(balun_graph *g, balun_tensor *const *carries, balun_tensor **next,
                         void *user) {
  const scatter *c = user;
  scatter_point(c, carries[c->count], carries, next);
  next[c->count] = balun_with_number(g, BALUN_ADD, carries[c->count], 1);
}

static void scatter_in_loop(scatter *c, balun_tensor **operands) {
  const balun_site *s = c->site;
  balun_tensor **carries = BALUN_NEW(s->arena, balun_tensor *, c->count + 1);
  for (int i = 0; i < c->count; i++)
    carries[i] = operands[i];
  carries[c->count] = balun_scalar(s->g, BALUN_I64, 0);

  balun_while(s->g, &(balun_loop_config){c->count + 1, points_remain, scatter_next, c}, carries);
  for (int i = 0; i < c->count; i++)
    operands[i] = carries[i];
}

// ---- By inverting points that are known

// Sources that land in runs of `size` cells, which start `hop` apart from `first` on. Such a group
// of frames may repeat every `pitch` cells, as it does under jax.vmap.
typedef struct framing {
  int64_t first, size, hop, n_frames, pitch;
} framing;

// The inverse covers only the axes on which windows move or stop short. A cell is a position on
// those axes of the operand, and a source is a point together with a position in its window.
typedef struct inverse {
  balun_axes axes;
  const balun_index *starts[BALUN_MAX_RANK]; // for each of `axes`, in terms of the point
  int64_t n_cells, per_point;
  int64_t n_layers; // the most sources that any cell has
  int32_t *sources; // [n_layers, n_cells], in the order of the points; -1 for none
  framing frames;   // stands for the table, if that is NULL
} inverse;

static bool choose_axes(const scatter *c, inverse *v) {
  balun_graph *g = c->site->g;
  v->n_cells = v->per_point = 1;
  for (int k = 0; k < c->shape.rank; k++) {
    if (!c->starts[k] && c->window.dims[k] == c->shape.dims[k])
      continue;
    const balun_index *start = c->starts[k] ? balun_node_as_index(g, c->starts[k]->node)
                                            : balun_index_constant(&g->pool, 0);
    if (!start || start->last_symbol >= 0)
      return false;
    v->starts[v->axes.count] = start;
    v->axes.axes[v->axes.count++] = k;
    v->n_cells *= c->shape.dims[k];
    v->per_point *= c->window.dims[k];
  }
  return true;
}

// The cell that a source lands on, or -1 if its window does not fit.
static int64_t cell_of(const scatter *c, const inverse *v, int64_t source) {
  int64_t point = source / v->per_point, offset = source % v->per_point;
  int64_t cell = 0, pitch = 1;
  for (int j = v->axes.count - 1; j >= 0; j--) {
    int64_t extent = c->shape.dims[v->axes.axes[j]], width = c->window.dims[v->axes.axes[j]];
    int64_t start = balun_index_evaluate(v->starts[j], &point, NULL);
    if (start < 0 || start > extent - width)
      return -1;
    cell += (start + offset % width) * pitch;
    offset /= width;
    pitch *= extent;
  }
  return cell;
}

// How many of the sources 0, `step`, 2 `step` and so on land `distance` apart.
static int64_t run_length(const scatter *c, const inverse *v, int64_t step, int64_t distance) {
  int64_t first = cell_of(c, v, 0), length = 1;
  while (length * step < c->n_points * v->per_point &&
         cell_of(c, v, length * step) == first + length * distance)
    length++;
  return length;
}

// Goes by where the sources land, so it does not matter how the program computed its indices.
static bool find_frames(const scatter *c, inverse *v) {
  int64_t n_sources = c->n_points * v->per_point;
  framing f = {.first = cell_of(c, v, 0), .size = run_length(c, v, 1, 1)};
  f.hop = f.size < n_sources ? cell_of(c, v, f.size) - f.first : f.size;
  if (f.first < 0 || f.hop < 1)
    return false;

  f.n_frames = run_length(c, v, f.size, f.hop);
  int64_t per_group = f.n_frames * f.size, n_groups = n_sources / per_group;
  if (n_groups == 0 || n_sources % per_group || v->n_cells % n_groups)
    return false;
  f.pitch = v->n_cells / n_groups;
  v->n_layers = balun_ceil_div(f.size, f.hop);
  if (f.first + (f.n_frames - 1) * f.hop + f.size > f.pitch)
    return false;

  // Every cell looks at every layer, which is a waste if most of them are empty.
  int64_t n_updates = balun_node_elements(c->updates[0]->node);
  int64_t affordable = balun_min(balun_max(FEW_LAYERS * n_updates, MAX_TABLE), INT32_MAX);
  if (v->n_layers > balun_max(2 * f.n_frames, FEW_LAYERS) ||
      (v->n_layers > 1 && v->n_layers * balun_shape_elements(&c->shape) > affordable))
    return false;

  for (int64_t source = 0; source < n_sources; source++) {
    int64_t group = source / per_group, frame = source % per_group / f.size;
    if (cell_of(c, v, source) != f.first + group * f.pitch + frame * f.hop + source % f.size)
      return false;
  }
  v->frames = f;
  return true;
}

// If updates `replace` elements, only each cell's last source counts.
static bool invert(const scatter *c, inverse *v, bool replace, balun_arena *arena) {
  int64_t n_sources = c->n_points * v->per_point;
  if (v->n_cells > MAX_TABLE || n_sources > MAX_TABLE)
    return false;
  int32_t *cells = BALUN_NEW(arena, int32_t, n_sources);
  int32_t *counts = BALUN_NEW(arena, int32_t, v->n_cells);
  v->n_layers = 1;
  for (int64_t source = 0; source < n_sources; source++) {
    cells[source] = (int32_t)cell_of(c, v, source);
    if (cells[source] >= 0 && !replace)
      v->n_layers = balun_max(v->n_layers, ++counts[cells[source]]);
  }
  if (v->n_layers * v->n_cells > MAX_TABLE)
    return false;

  v->sources = BALUN_NEW(arena, int32_t, v->n_layers * v->n_cells);
  for (int64_t i = 0; i < v->n_layers * v->n_cells; i++)
    v->sources[i] = -1;
  for (int64_t source = n_sources - 1; source >= 0; source--) {
    int32_t cell = cells[source];
    if (cell >= 0 && !replace)
      v->sources[--counts[cell] * v->n_cells + cell] = (int32_t)source;
    else if (cell >= 0 && v->sources[cell] < 0)
      v->sources[cell] = (int32_t)source;
  }
  return true;
}

// The next two go from rows [source, rest...] to [layer, cell, rest...], perhaps with the first two
// axes merged, and put `filler` where there is no source.

// The last layer holds the latest frame that starts at or before each cell.
static balun_tensor *place_frames(const scatter *c, const inverse *v, balun_tensor *rows,
                                  balun_tensor *filler) {
  balun_graph *g = c->site->g;
  const framing *f = &v->frames;
  balun_shape shape = with_first_axis(c->site, v->n_layers, balun_tensor_shape(rows));
  shape.dims[1] = v->n_cells;
  filler = balun_filled(g, filler, &shape);
  const balun_index *at[BALUN_MAX_RANK];
  balun_axis_variables(g, &shape, at);

  const balun_index *age = balun_index_shift(balun_index_scale(at[0], -1), v->n_layers - 1);
  const balun_index *group = balun_index_div(at[1], f->pitch);
  const balun_index *time = balun_index_shift(balun_index_mod(at[1], f->pitch), -f->first);
  const balun_index *frame = balun_index_sub(balun_index_div(time, f->hop), age);
  const balun_index *offset = balun_index_add_scaled(balun_index_mod(time, f->hop), age, f->hop);
  const balun_index *present =
      balun_index_mul(balun_index_within(frame, f->n_frames), balun_index_within(offset, f->size));

  at[1] =
      balun_index_add_scaled(offset, balun_index_add_scaled(frame, group, f->n_frames), f->size);
  const balun_node *found = balun_node_view(g, rows->node, &shape, at + 1);
  return balun_tensor_of(g, balun_where(g, present, found, filler->node), NULL);
}

static balun_tensor *place_rows(const scatter *c, const inverse *v, balun_tensor *rows,
                                balun_tensor *filler) {
  balun_graph *g = c->site->g;
  balun_shape shape = *balun_tensor_shape(rows);
  balun_gather_config config = {
      .collapsed_slice_dims = {1, {0}}, .start_index_map = {1, {0}}, .index_vector_dim = 1};
  config.slice_sizes[0] = 1;
  for (int k = 1; k < shape.rank; k++) {
    config.offset_dims.axes[config.offset_dims.count++] = k;
    config.slice_sizes[k] = shape.dims[k];
  }
  shape.dims[0] = v->n_layers * v->n_cells;
  balun_tensor *table = balun_constant(g, BALUN_I32, (balun_shape){1, {shape.dims[0]}}, v->sources);
  balun_tensor *present = balun_with_number(g, BALUN_GREATER_EQUAL, table, 0);
  return balun_select(g, balun_broadcast(g, present, shape, (int[]){0}),
                      balun_gather(g, rows, table, &config), filler);
}

// From updates [point, window...] to [layer, operand...].
static balun_tensor *place(const scatter *c, const inverse *v, balun_tensor *updates,
                           balun_tensor *filler) {
  balun_axes source_axes = {1, {0}}, rest = other_axes(c->shape.rank, &v->axes);
  for (int j = 0; j < v->axes.count; j++)
    source_axes.axes[source_axes.count++] = v->axes.axes[j] + 1;
  balun_tensor *rows = balun_merge_axes(c->site, updates, &source_axes);
  rows = v->sources ? place_rows(c, v, rows, filler) : place_frames(c, v, rows, filler);

  balun_shape shape = {1, {v->n_layers}};
  int order[BALUN_MAX_RANK] = {0};
  for (int j = 0; j < c->shape.rank; j++) {
    int axis = j < v->axes.count ? v->axes.axes[j] : rest.axes[j - v->axes.count];
    order[axis + 1] = shape.rank;
    shape.dims[shape.rank++] = c->shape.dims[axis];
  }
  return balun_transpose(c->site->g, balun_reshape(c->site->g, rows, shape), order);
}

static balun_tensor *layer_of(const scatter *c, balun_tensor *placed, int64_t layer) {
  balun_graph *g = c->site->g;
  return balun_reshape(g, balun_slice_axis(g, placed, 0, layer, layer + 1, 1), c->shape);
}

static void apply_layers(const scatter *c, const inverse *v, balun_tensor **operands) {
  balun_graph *g = c->site->g;
  balun_tensor *all = balun_scalar(g, BALUN_BOOL, true), *none = balun_scalar(g, BALUN_BOOL, false);
  balun_tensor *present =
      place(c, v, balun_filled(g, all, balun_tensor_shape(c->updates[0])), none);
  balun_tensor **placed = BALUN_NEW(c->site->arena, balun_tensor *, c->count);
  balun_tensor **updates = BALUN_NEW(c->site->arena, balun_tensor *, c->count);
  for (int i = 0; i < c->count; i++)
    placed[i] = place(c, v, c->updates[i], balun_scalar(g, balun_tensor_dtype(operands[i]), 0));

  for (int64_t layer = 0; layer < v->n_layers; layer++) {
    for (int i = 0; i < c->count; i++)
      updates[i] = layer_of(c, placed[i], layer);
    balun_tensor **fresh = combine(c, operands, updates);
    for (int i = 0; i < c->count; i++)
      operands[i] = balun_select(g, layer_of(c, present, layer), fresh[i], operands[i]);
  }
}

static bool apply_inverse(const scatter *c, const inverse *v, balun_tensor **operands) {
  balun_graph *g = c->site->g;
  balun_function f;
  bool is_deep = v->n_layers > (v->sources ? FEW_LAYERS : 1);
  if (is_deep && c->count == 1 && balun_region_combiner(c->site, 0, 1, &f)) {
    balun_tensor *identity = balun_identity(g, f, balun_tensor_dtype(operands[0]));
    balun_tensor *placed = place(c, v, c->updates[0], identity);
    operands[0] = balun_binary(g, f, operands[0], balun_reduce(g, f, placed, (balun_axes){1, {0}}));
    return true;
  }
  if (v->n_layers > MAX_LAYERS)
    return false;
  apply_layers(c, v, operands);
  return true;
}

static bool scatter_by_inverse(const scatter *c, balun_tensor **operands) {
  inverse v = {0};
  bool replace = c->count == 1 && balun_region_matches(c->site, 0, "1");
  if (!choose_axes(c, &v))
    return false;
  if (find_frames(c, &v) && (!replace || v.n_layers == 1))
    return apply_inverse(c, &v, operands);

  balun_arena *scratch = balun_arena_child(c->site->arena);
  bool done = invert(c, &v, replace, scratch) && apply_inverse(c, &v, operands);
  balun_arena_release(scratch);
  return done;
}

// ---- The rule

static void lower_scatter(balun_site *s) {
  if (!s->n_out || s->n_in != 2 * s->n_out + 1)
    balun_site_invalid(s, "it needs indices, and an operand and an update for each result");
  scatter c = {.site = s, .count = s->n_out, .shape = *balun_tensor_shape(s->in[0])};
  for (int i = 0; i < c.count; i++) {
    if (!balun_has_shape(s->in[i], &c.shape))
      balun_site_invalid(s, "its operands must have one shape");
    s->out[i] = balun_convert(s->g, s->in[i], balun_site_dtype(s, i));
  }
  balun_shape points = read_starts(&c, s->in[c.count]);
  read_updates(&c, s->in + c.count + 1, &points);

  if (!balun_shape_elements(&c.shape) || !balun_node_elements(c.updates[0]->node))
    return;
  if (c.n_points == 1)
    scatter_point(&c, balun_scalar(s->g, BALUN_I64, 0), s->out, s->out);
  else if (!scatter_by_inverse(&c, s->out))
    scatter_in_loop(&c, s->out);
}

const balun_rule balun_scatter_rules[] = {
    {"stablehlo.scatter", BALUN_VARIADIC, BALUN_VARIADIC, lower_scatter, 0, false},
    {0},
};

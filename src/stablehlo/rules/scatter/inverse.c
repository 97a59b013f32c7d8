// A scatter whose points are known at compile time becomes a gather, which fuses like any other.
//
// Evenly spaced frames, as in overlap-add, are a few masked views of the updates. Other points are
// inverted into a table of where each element's updates come from.
#include "stablehlo/rules/scatter/scatter.h"

enum {
  MAX_TABLE = 1 << 24, // entries; past this the scatter is left to run time
  MAX_LAYERS = 32,     // of a region that is not one combiner, likewise
  FEW_LAYERS = 4,      // of a table are applied one by one; more under one combiner are a reduction
};

// Sources that land in runs of `size` cells, which start `hop` apart from `first` on. Such a group
// of frames may repeat every `pitch` cells, as it does under jax.vmap.
typedef struct framing {
  int64_t first, size, hop, n_frames, pitch;
} framing;

typedef struct inverse {
  balun_axes axes;
  const balun_index *starts[BALUN_MAX_RANK]; // for each of `axes`, in terms of the point
  int64_t n_cells, per_point;
  int64_t n_layers; // the most sources that any cell has
  int32_t *sources; // [n_layers, n_cells], in the order of the points; -1 for none
  framing frames;   // stands for the table, if that is NULL
} inverse;

static bool choose_axes(const balun_scatter *c, inverse *v) {
  balun_graph *g = c->site->g;
  v->n_cells = v->per_point = 1;
  v->axes = balun_cell_axes(c);
  for (int j = 0; j < v->axes.count; j++) {
    int k = v->axes.axes[j];
    const balun_index *start = c->starts[k] ? balun_node_as_index(g, c->starts[k]->node)
                                            : balun_index_constant(&g->pool, 0);
    if (!start || start->last_symbol >= 0)
      return false;
    v->starts[j] = start;
    v->n_cells *= c->shape.dims[k];
    v->per_point *= c->window.dims[k];
  }
  return true;
}

// The cell that a source lands on, or -1 if its window does not fit.
static int64_t cell_of(const balun_scatter *c, const inverse *v, int64_t source) {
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
static int64_t run_length(const balun_scatter *c, const inverse *v, int64_t step,
                          int64_t distance) {
  int64_t first = cell_of(c, v, 0), length = 1;
  while (length * step < c->n_points * v->per_point &&
         cell_of(c, v, length * step) == first + length * distance)
    length++;
  return length;
}

// Goes by where the sources land, so it does not matter how the program computed its indices.
static bool find_frames(const balun_scatter *c, inverse *v) {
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
static bool invert(const balun_scatter *c, inverse *v, bool replace, balun_arena *arena) {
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
static balun_tensor *place_frames(const balun_scatter *c, const inverse *v, balun_tensor *rows,
                                  balun_tensor *filler) {
  balun_graph *g = c->site->g;
  const framing *f = &v->frames;
  balun_shape shape = balun_with_first_axis(c->site, v->n_layers, balun_tensor_shape(rows));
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

static balun_tensor *place_rows(const balun_scatter *c, const inverse *v, balun_tensor *rows,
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
static balun_tensor *place(const balun_scatter *c, const inverse *v, balun_tensor *updates,
                           balun_tensor *filler) {
  balun_tensor *rows = balun_source_rows(c, updates);
  rows = v->sources ? place_rows(c, v, rows, filler) : place_frames(c, v, rows, filler);
  return balun_from_cell_rows(c, rows, v->n_layers);
}

static balun_tensor *layer_of(const balun_scatter *c, balun_tensor *placed, int64_t layer) {
  balun_graph *g = c->site->g;
  return balun_reshape(g, balun_slice_axis(g, placed, 0, layer, layer + 1, 1), c->shape);
}

static void apply_layers(const balun_scatter *c, const inverse *v, balun_tensor **operands) {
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
    balun_tensor **fresh = balun_scatter_combine(c, operands, updates);
    for (int i = 0; i < c->count; i++)
      operands[i] = balun_select(g, layer_of(c, present, layer), fresh[i], operands[i]);
  }
}

static bool apply_inverse(const balun_scatter *c, const inverse *v, balun_tensor **operands) {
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

bool balun_scatter_by_inverse(const balun_scatter *c, balun_tensor **operands) {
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

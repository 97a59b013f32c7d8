// Rules for products, convolutions, transforms and factorizations. The custom calls are those that
// JAX emits when it lowers for a TPU. Precision attributes are ignored: the full one is always
// used.
#include <string.h>

#include "stablehlo/lower.h"

// Operands of different types meet in the result's.
static balun_dtype unify_operands(balun_site *s) {
  balun_dtype dtype = balun_site_dtype(s, 0);
  if (balun_tensor_dtype(s->in[0]) != balun_tensor_dtype(s->in[1]))
    for (int i = 0; i < 2; i++)
      s->in[i] = balun_convert(s->g, s->in[i], dtype);
  return dtype;
}

// One side of the pretty form's `[...] x [...]`, or else the generic form's own attribute.
static balun_axes read_side(const balun_site *s, const char *pretty, const char *generic,
                            int side) {
  int rank = balun_rank(s->in[side]);
  if (!balun_site_has(s, pretty))
    return balun_site_axes(s, generic, rank);
  const balun_mlir_attribute *pair = balun_site_attribute(s, pretty);
  if (pair->items.count != 2 || pair->items.items[side]->kind != BALUN_MLIR_LIST)
    balun_site_invalid(s, "%s must look like [0] x [1]", pretty);
  return balun_axes_of(s, pair->items.items[side], rank);
}

static balun_dot_config read_dot_config(const balun_site *s) {
  return (balun_dot_config){
      .x_batch = read_side(s, "batching_dims", "lhs_batching_dimensions", 0),
      .y_batch = read_side(s, "batching_dims", "rhs_batching_dimensions", 1),
      .x_contract = read_side(s, "contracting_dims", "lhs_contracting_dimensions", 0),
      .y_contract = read_side(s, "contracting_dims", "rhs_contracting_dimensions", 1),
  };
}

static void lower_dot_general(balun_site *s) {
  balun_dot_config config = read_dot_config(s);
  balun_dtype dtype = unify_operands(s);
  s->out[0] = balun_dot(s->g, s->in[0], s->in[1], &config, dtype);
}

static void lower_dot(balun_site *s) {
  balun_dot_config config = {.x_contract = {1, {balun_rank(s->in[0]) - 1}}, .y_contract = {1, {0}}};
  balun_dtype dtype = unify_operands(s);
  s->out[0] = balun_dot(s->g, s->in[0], s->in[1], &config, dtype);
}

// ---- ragged_dot, as the products of all groups with a mask

// Zero wherever the position along `ragged` lies outside the group along `group`.
static balun_tensor *mask_groups(const balun_site *s, balun_tensor *x, int group, int ragged) {
  balun_graph *g = s->g;
  balun_shape shape = *balun_tensor_shape(x);
  balun_tensor *sizes = balun_convert(g, s->in[2], BALUN_I32);
  balun_tensor *ends = balun_cumulative(g, BALUN_ADD, sizes, 0);
  balun_tensor *starts = balun_binary(g, BALUN_SUBTRACT, ends, sizes);

  balun_tensor *position = balun_iota(g, BALUN_I32, shape, ragged);
  balun_tensor *inside = balun_binary(
      g, BALUN_AND, balun_binary(g, BALUN_LESS, position, balun_broadcast(g, ends, shape, &group)),
      balun_binary(g, BALUN_GREATER_EQUAL, position, balun_broadcast(g, starts, shape, &group)));
  return balun_select(g, inside, x, balun_scalar(g, balun_tensor_dtype(x), 0));
}

// How many axes below `axis` are neither batched nor contracted.
static int free_axes_below(int axis, const balun_axes *batch, const balun_axes *contract) {
  int count = 0;
  for (int k = 0; k < axis; k++)
    count += !balun_axes_contain(batch, k) && !balun_axes_contain(contract, k);
  return count;
}

// Each row meets the matrix of its group.
static balun_tensor *dot_ragged_rows(balun_site *s, balun_dot_config c, int ragged) {
  int group = balun_site_axis(s, "rhs_group_dimensions", balun_rank(s->in[1]));
  int row_axis = c.x_batch.count + free_axes_below(ragged, &c.x_batch, &c.x_contract);
  int group_axis =
      balun_rank(s->in[0]) - c.x_contract.count + free_axes_below(group, &c.y_batch, &c.y_contract);
  balun_tensor *all = balun_dot(s->g, s->in[0], s->in[1], &c, balun_site_dtype(s, 0));
  return balun_reduce(s->g, BALUN_ADD, mask_groups(s, all, group_axis, row_axis),
                      (balun_axes){1, {group_axis}});
}

static void shift_axes(balun_axes *axes) {
  for (int i = 0; i < axes->count; i++)
    axes->axes[i]++;
}

// Each group has a sum of its own, along a new first axis.
static balun_tensor *dot_ragged_sums(balun_site *s, balun_dot_config c, int ragged) {
  balun_graph *g = s->g;
  balun_shape shape = {1, {balun_node_elements(s->in[2]->node)}};
  int axes[BALUN_MAX_RANK];
  for (int k = 0; k < balun_rank(s->in[0]); k++) {
    axes[k] = shape.rank;
    shape.dims[shape.rank++] = balun_tensor_shape(s->in[0])->dims[k];
  }
  balun_tensor *x = mask_groups(s, balun_broadcast(g, s->in[0], shape, axes), 0, ragged + 1);
  shift_axes(&c.x_batch);
  shift_axes(&c.x_contract);

  balun_tensor *sums = balun_dot(g, x, s->in[1], &c, balun_site_dtype(s, 0));
  return balun_merge_axes(s, sums, &(balun_axes){1, {c.x_batch.count}});
}

static void lower_ragged_dot(balun_site *s) {
  if (balun_rank(s->in[2]) != 1 || balun_rank(s->in[0]) == BALUN_MAX_RANK)
    balun_site_refuse(s, "a batch of group sizes, or an operand of rank %d,", BALUN_MAX_RANK);
  balun_dot_config config = read_dot_config(s);
  int ragged = balun_site_axis(s, "lhs_ragged_dimensions", balun_rank(s->in[0]));
  if (balun_axes_contain(&config.x_batch, ragged))
    lower_dot_general(s);
  else if (balun_axes_contain(&config.x_contract, ragged))
    s->out[0] = dot_ragged_sums(s, config, ragged);
  else
    s->out[0] = dot_ragged_rows(s, config, ragged);
}

// ---- Convolution

// Reads a layout such as [b, 0, 1, f]: for each axis, its position in the builder's layout, where
// the two `letters` come first.
static balun_axes read_layout(const balun_site *s, int number, const char *letters, int rank) {
  const balun_mlir_attribute *layouts = balun_site_attribute(s, "dimension_numbers|dim_numbers");
  if (layouts->items.count != 3 || layouts->items.items[number]->items.count != rank)
    balun_site_invalid(s, "dim_numbers must be three layouts of rank %d", rank);

  balun_axes positions = {0};
  BALUN_EACH (item, layouts->items.items[number]->items) {
    const char *word = (*item)->text;
    const char *letter = word && strlen(word) == 1 ? strchr(letters, *word) : NULL;
    int64_t space = -1;
    if (!letter)
      balun_integers_of(s, *item, 1, &space);
    int64_t position = letter ? letter - letters : space < 0 ? rank : space + 2;
    if (position >= rank || balun_axes_contain(&positions, (int)position))
      balun_site_invalid(s, "layout %d must name each dimension once", number);
    positions.axes[positions.count++] = (int)position;
  }
  return positions;
}

static balun_tensor *to_builder_layout(balun_graph *g, balun_tensor *x, balun_axes positions) {
  int order[BALUN_MAX_RANK];
  for (int k = 0; k < positions.count; k++)
    order[positions.axes[k]] = k;
  return balun_transpose(g, x, order);
}

static void read_padding_operand(const balun_site *s, int count, balun_window *windows) {
  int64_t padding[2 * BALUN_MAX_RANK];
  balun_site_known(s, 2, 2 * count, padding);
  const int64_t *pair = padding;
  for (int k = 0; k < count; k++, pair += 2) {
    windows[k].pad_low = pair[0];
    windows[k].pad_high = pair[1];
  }
}

static void lower_convolution(balun_site *s) {
  int rank = balun_rank(s->in[0]);
  if (rank < 2 || balun_rank(s->in[1]) != rank)
    balun_site_invalid(s, "its operands must have one rank, of at least 2");
  balun_dtype dtype = unify_operands(s);
  balun_tensor *x = to_builder_layout(s->g, s->in[0], read_layout(s, 0, "bf", rank));
  balun_tensor *kernel = to_builder_layout(s->g, s->in[1], read_layout(s, 1, "oi", rank));

  int64_t reversed[BALUN_MAX_RANK] = {0};
  balun_site_optional_integers(s, "window_reversal|reverse", rank - 2, reversed);
  for (int k = 2; k < rank; k++)
    if (reversed[k - 2])
      kernel = balun_reverse(s->g, kernel, k);

  balun_convolution_config config = {
      .feature_groups = balun_site_integer_or(s, "feature_group_count", 1),
      .batch_groups = balun_site_integer_or(s, "batch_group_count", 1),
  };
  balun_site_windows(s, rank - 2, config.windows);
  if (s->n_in == 3)
    read_padding_operand(s, rank - 2, config.windows);
  balun_tensor *y = balun_convolution(s->g, x, kernel, &config, dtype);
  s->out[0] = balun_transpose(s->g, y, read_layout(s, 2, "bf", rank).axes);
}

// ---- Transforms and factorizations

static void lower_fft(balun_site *s) {
  static const char *const kinds[] = {[BALUN_FFT] = "FFT",
                                      [BALUN_IFFT] = "IFFT",
                                      [BALUN_RFFT] = "RFFT",
                                      [BALUN_IRFFT] = "IRFFT",
                                      NULL};
  balun_fft_kind kind = (balun_fft_kind)balun_site_choice(s, "fft_type|type", kinds);
  balun_shape lengths = {0};
  lengths.rank = balun_integers_of(s, balun_site_attribute(s, "fft_length|length"), BALUN_MAX_RANK,
                                   lengths.dims);
  s->out[0] = balun_fft(s->g, kind, s->in[0], lengths);
}

static void lower_cholesky(balun_site *s) {
  s->out[0] = balun_cholesky(s->g, s->in[0], balun_site_integer_or(s, "lower", false));
}

static void lower_triangular_solve(balun_site *s) {
  enum { NO_TRANSPOSE, TRANSPOSE, ADJOINT };
  static const char *const forms[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT", NULL};
  int form = balun_site_choice(s, "transpose_a", forms);
  balun_solve_config config = {
      .right_side = !balun_site_integer(s, "left_side"),
      .lower = balun_site_integer(s, "lower"),
      .unit_diagonal = balun_site_integer(s, "unit_diagonal"),
      .transpose = form != NO_TRANSPOSE,
      .conjugate = form == ADJOINT,
  };
  s->out[0] = balun_triangular_solve(s->g, s->in[0], s->in[1], config);
}

static void lower_lu(balun_site *s) {
  s->out[0] = balun_lu(s->g, s->in[0], &s->out[1], &s->out[2]);
}

// The configuration is "lower,sort,iterations,tolerance". Sorted values suit either `sort`.
static void lower_eigh(balun_site *s) {
  const char *config = balun_site_text(s, "backend_config");
  if (strncmp(config, "0,", 2) != 0 && strncmp(config, "1,", 2) != 0)
    balun_site_invalid(s, "backend_config must start with \"0,\" or \"1,\"");
  s->out[0] = balun_eigh(s->g, s->in[0], config[0] == '1', &s->out[1]);
}

const balun_rule balun_linear_rules[] = {
    {"stablehlo.dot", 2, 1, lower_dot, 0, false},
    {"stablehlo.dot_general", 2, 1, lower_dot_general, 0, false},
    {"stablehlo.convolution", 2, 1, lower_convolution, 0, false},
    {"stablehlo.dynamic_conv", 3, 1, lower_convolution, 0, false},
    {"chlo.ragged_dot", 3, 1, lower_ragged_dot, 0, false},
    {"stablehlo.fft", 1, 1, lower_fft, 0, false},
    {"stablehlo.cholesky", 1, 1, lower_cholesky, 0, false},
    {"stablehlo.triangular_solve", 2, 1, lower_triangular_solve, 0, false},
    {"@LuDecomposition", 1, 3, lower_lu, 0, false},
    {"@Eigh", 1, 2, lower_eigh, 0, false},
    {0},
};

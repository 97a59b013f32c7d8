// Rules for the ops that make tensors or rearrange their elements.
#include "stablehlo/lower.h"

static void lower_constant(balun_site *s) {
  s->out[0] = balun_constant_of(s, balun_site_attribute(s, "value|0"));
}

static void lower_iota(balun_site *s) {
  const balun_mlir_type *type = balun_site_result(s, 0);
  int axis = balun_site_axis(s, "iota_dimension|dim", type->shape.rank);
  s->out[0] = balun_iota(s->g, type->dtype, type->shape, axis);
}

// Any contents will do, and zeros keep runs alike.
static void lower_allocation(balun_site *s) {
  balun_tensor *zero = balun_scalar(s->g, balun_site_dtype(s, 0), 0);
  s->out[0] = balun_broadcast(s->g, zero, balun_site_result(s, 0)->shape, NULL);
}

static void lower_dimension_size(balun_site *s) {
  int axis = balun_site_axis(s, "dimension|dim", balun_rank(s->in[0]));
  s->out[0] = balun_scalar(s->g, BALUN_I32, (double)balun_tensor_shape(s->in[0])->dims[axis]);
}

// TensorFlow sets the size that the axis already has, after a sort.
static void lower_set_dimension_size(balun_site *s) {
  int axis = balun_site_axis(s, "dimension|dim", balun_rank(s->in[0]));
  int64_t size = 0;
  balun_site_known(s, 1, 1, &size);
  s->out[0] = s->in[0];
  if (size != balun_tensor_shape(s->in[0])->dims[axis])
    balun_site_refuse(s, "a size other than the axis's own");
}

// Then the op changes nothing, even if the operand is lifted.
static bool is_scalar_to_scalar(const balun_site *s) {
  return s->values[s->op->operands.items[0]].type->shape.rank == 0 && s->op->operands.count == 1 &&
         balun_site_result(s, 0)->shape.rank == 0;
}

static void lower_reshape(balun_site *s) {
  balun_tensor *x = s->in[0];
  s->out[0] = is_scalar_to_scalar(s) ? x : balun_reshape(s->g, x, balun_site_result(s, 0)->shape);
}

// One distinct axis below `rank` for each axis of the operand.
static balun_axes read_axis_map(const balun_site *s, const char *names, int rank) {
  balun_axes axes = balun_axes_of(s, balun_site_attribute(s, names), rank);
  if (axes.count != balun_rank(s->in[0]))
    balun_site_invalid(s, "it lists %d dimensions for an operand of rank %d", axes.count,
                       balun_rank(s->in[0]));
  return axes;
}

static void lower_broadcast_in_dim(balun_site *s) {
  if (is_scalar_to_scalar(s)) {
    s->out[0] = s->in[0];
    return;
  }
  const balun_shape *shape = &balun_site_result(s, 0)->shape;
  balun_axes axes = read_axis_map(s, "broadcast_dimensions|dims", shape->rank);
  s->out[0] = balun_broadcast(s->g, s->in[0], *shape, axes.axes);
}

// The new axes come first.
static void lower_broadcast(balun_site *s) {
  int64_t sizes[BALUN_MAX_RANK];
  const balun_shape *old = balun_tensor_shape(s->in[0]);
  int count = balun_integers_of(s, balun_site_attribute(s, "broadcast_sizes|sizes"),
                                BALUN_MAX_RANK - old->rank, sizes);
  balun_shape shape = {.rank = count + old->rank};
  int axes[BALUN_MAX_RANK];
  for (int k = 0; k < shape.rank; k++) {
    shape.dims[k] = k < count ? sizes[k] : old->dims[k - count];
    axes[k] = count + k;
  }
  s->out[0] = balun_broadcast(s->g, s->in[0], shape, axes);
}

static void lower_transpose(balun_site *s) {
  balun_axes order = read_axis_map(s, "permutation|dims", balun_rank(s->in[0]));
  s->out[0] = balun_transpose(s->g, s->in[0], order.axes);
}

static void lower_reverse(balun_site *s) {
  balun_tensor *x = s->in[0];
  balun_axes axes = balun_axes_of(s, balun_site_attribute(s, "dimensions|dims"), balun_rank(x));
  for (int i = 0; i < axes.count; i++)
    x = balun_reverse(s->g, x, axes.axes[i]);
  s->out[0] = x;
}

// The pretty form: [start:limit, start:limit:stride].
static void read_ranges(const balun_site *s, int64_t *start, int64_t *limit, int64_t *stride) {
  const balun_mlir_attribute *ranges = balun_site_attribute(s, "0");
  if (ranges->items.count != balun_rank(s->in[0]))
    balun_site_invalid(s, "it has %d ranges for an operand of rank %d", ranges->items.count,
                       balun_rank(s->in[0]));

  for (int k = 0; k < ranges->items.count; k++) {
    int64_t range[3] = {0, 0, 1};
    if (balun_integers_of(s, ranges->items.items[k], 3, range) < 2)
      balun_site_invalid(s, "a range must be start:limit or start:limit:stride");
    start[k] = range[0];
    limit[k] = range[1];
    stride[k] = range[2];
  }
}

static void lower_slice(balun_site *s) {
  int64_t start[BALUN_MAX_RANK], limit[BALUN_MAX_RANK], stride[BALUN_MAX_RANK];
  int rank = balun_rank(s->in[0]);
  if (balun_site_has(s, "0")) {
    read_ranges(s, start, limit, stride);
  } else {
    balun_site_integers(s, "start_indices", rank, start);
    balun_site_integers(s, "limit_indices", rank, limit);
    balun_site_integers(s, "strides", rank, stride);
  }
  s->out[0] = balun_slice(s->g, s->in[0], start, limit, stride);
}

static void lower_pad(balun_site *s) {
  int64_t low[BALUN_MAX_RANK], high[BALUN_MAX_RANK], interior[BALUN_MAX_RANK];
  int rank = balun_rank(s->in[0]);
  balun_site_integers(s, "edge_padding_low|low", rank, low);
  balun_site_integers(s, "edge_padding_high|high", rank, high);
  balun_site_integers(s, "interior_padding|interior", rank, interior);
  s->out[0] = balun_pad(s->g, s->in[0], s->in[1], low, high, interior);
}

static void lower_concatenate(balun_site *s) {
  if (!s->n_in)
    balun_site_invalid(s, "it needs an operand");
  int axis = balun_site_axis(s, "dimension|dim", balun_rank(s->in[0]));
  s->out[0] = balun_concatenate(s->g, s->n_in, s->in, axis);
}

static balun_tensor *const *starts_after(const balun_site *s, int n_tensors) {
  if (s->n_in < n_tensors || s->n_in != n_tensors + balun_rank(s->in[0]))
    balun_site_invalid(s, "it needs one start index for each dimension of its operand");
  return s->in + n_tensors;
}

static void lower_dynamic_slice(balun_site *s) {
  balun_tensor *const *starts = starts_after(s, 1);
  int64_t sizes[BALUN_MAX_RANK];
  balun_site_integers(s, "slice_sizes|sizes", balun_rank(s->in[0]), sizes);
  s->out[0] = balun_dynamic_slice(s->g, s->in[0], starts, sizes);
}

static void lower_dynamic_update_slice(balun_site *s) {
  balun_tensor *const *starts = starts_after(s, 2);
  s->out[0] = balun_dynamic_update_slice(s->g, s->in[0], s->in[1], starts);
}

balun_gather_config balun_gather_axes(const balun_site *s) {
  int rank = balun_rank(s->in[0]), index_rank = balun_rank(s->in[1]);
  balun_gather_config config = {
      .offset_dims = balun_site_axes(s, "offset_dims", balun_site_result(s, 0)->shape.rank),
      .collapsed_slice_dims = balun_site_axes(s, "collapsed_slice_dims", rank),
      .start_index_map = balun_site_axes(s, "start_index_map", rank),
      .operand_batching_dims = balun_site_axes(s, "operand_batching_dims", rank),
      .start_indices_batching_dims = balun_site_axes(s, "start_indices_batching_dims", index_rank),
  };
  if (balun_site_has(s, "index_vector_dim"))
    config.index_vector_dim = balun_site_axis(s, "index_vector_dim", index_rank + 1);
  return config;
}

static void lower_gather(balun_site *s) {
  int rank = balun_rank(s->in[0]);
  balun_gather_config config = balun_gather_axes(s);
  if (s->n_in == 3)
    balun_site_known(s, 2, rank, config.slice_sizes);
  else
    balun_site_integers(s, "slice_sizes", rank, config.slice_sizes);
  s->out[0] = balun_gather(s->g, s->in[0], s->in[1], &config);
}

// ---- The dynamic ops. Most share a rule above, since the declared result gives their shape.

static void lower_dynamic_pad(balun_site *s) {
  int64_t amounts[3][BALUN_MAX_RANK];
  for (int i = 0; i < 3; i++)
    balun_site_known(s, 2 + i, balun_rank(s->in[0]), amounts[i]);
  s->out[0] = balun_pad(s->g, s->in[0], s->in[1], amounts[0], amounts[1], amounts[2]);
}

// The starts may be data. The limits follow from them and the declared result.
static void lower_real_dynamic_slice(balun_site *s) {
  balun_graph *g = s->g;
  int rank = balun_rank(s->in[0]);
  int64_t strides[BALUN_MAX_RANK], spans[BALUN_MAX_RANK], reach;
  balun_tensor *starts[BALUN_MAX_RANK];
  const balun_shape *result = &balun_site_result(s, 0)->shape;
  balun_site_known(s, 3, rank, strides);
  if (result->rank != rank || !balun_has_shape(s->in[1], &(balun_shape){1, {rank}}))
    balun_site_invalid(s, "it needs one start index for each dimension of its operand");

  for (int k = 0; k < rank; k++) {
    if (strides[k] < 1 || __builtin_mul_overflow(result->dims[k] - 1, strides[k], &reach))
      balun_site_invalid(s, "its strides must be positive, and stay inside its operand");
    spans[k] = balun_max(reach + 1, 0);
    starts[k] = balun_reshape(g, balun_slice_axis(g, s->in[1], 0, k, k + 1, 1), (balun_shape){0});
  }
  s->out[0] = balun_slice(g, balun_dynamic_slice(g, s->in[0], starts, spans), NULL, NULL, strides);
}

const balun_rule balun_shape_rules[] = {
    {"stablehlo.constant", 0, 1, lower_constant, 0, false},
    {"chlo.constant", 0, 1, lower_constant, 0, false},
    {"stablehlo.iota", 0, 1, lower_iota, 0, false},
    {"@AllocateBuffer", 0, 1, lower_allocation, 0, false},
    {"stablehlo.get_dimension_size", 1, 1, lower_dimension_size, 0, false},
    {"stablehlo.set_dimension_size", 2, 1, lower_set_dimension_size, 0, false},
    {"stablehlo.reshape", 1, 1, lower_reshape, 0, true},
    {"stablehlo.broadcast_in_dim", 1, 1, lower_broadcast_in_dim, 0, true},
    {"stablehlo.broadcast", 1, 1, lower_broadcast, 0, false},
    {"stablehlo.transpose", 1, 1, lower_transpose, 0, false},
    {"stablehlo.reverse", 1, 1, lower_reverse, 0, false},
    {"stablehlo.slice", 1, 1, lower_slice, 0, false},
    {"stablehlo.pad", 2, 1, lower_pad, 0, false},
    {"stablehlo.concatenate", BALUN_VARIADIC, 1, lower_concatenate, 0, false},
    {"stablehlo.dynamic_slice", BALUN_VARIADIC, 1, lower_dynamic_slice, 0, false},
    {"stablehlo.dynamic_update_slice", BALUN_VARIADIC, 1, lower_dynamic_update_slice, 0, false},
    {"stablehlo.gather", 2, 1, lower_gather, 0, false},
    {"stablehlo.dynamic_iota", 1, 1, lower_iota, 0, false},
    {"stablehlo.dynamic_reshape", 2, 1, lower_reshape, 0, false},
    {"stablehlo.dynamic_broadcast_in_dim", 2, 1, lower_broadcast_in_dim, 0, false},
    {"stablehlo.dynamic_gather", 3, 1, lower_gather, 0, false},
    {"stablehlo.dynamic_pad", 5, 1, lower_dynamic_pad, 0, false},
    {"stablehlo.real_dynamic_slice", 4, 1, lower_real_dynamic_slice, 0, false},
    {0},
};

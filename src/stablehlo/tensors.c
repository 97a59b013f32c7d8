// Small expressions on tensors that several rules need, written with the public builders.
#include "stablehlo/lower.h"

#include <string.h>

bool balun_axes_contain(const balun_axes *axes, int axis) {
  for (int i = 0; i < axes->count; i++)
    if (axes->axes[i] == axis)
      return true;
  return false;
}

bool balun_has_shape(const balun_tensor *x, const balun_shape *shape) {
  const balun_shape *own = balun_tensor_shape(x);
  return own->rank == shape->rank &&
         memcmp(own->dims, shape->dims, (size_t)shape->rank * sizeof(int64_t)) == 0;
}

balun_tensor *balun_filled(balun_graph *g, balun_tensor *x, const balun_shape *shape) {
  return balun_rank(x) || !shape->rank ? x : balun_broadcast(g, x, *shape, (int[]){0});
}

balun_tensor *balun_with_number(balun_graph *g, balun_function f, balun_tensor *x, double y) {
  return balun_binary(g, f, x, balun_scalar(g, balun_tensor_dtype(x), y));
}

balun_tensor *balun_scalar_bits(balun_graph *g, balun_dtype dtype, uint64_t bits) {
  return balun_constant(g, dtype, (balun_shape){0}, &bits);
}

balun_tensor *balun_identity(balun_graph *g, balun_function combiner, balun_dtype dtype) {
  static const balun_op ops[] = {
      [BALUN_ADD] = BALUN_OP_ADD,     [BALUN_MULTIPLY] = BALUN_OP_MUL,
      [BALUN_MINIMUM] = BALUN_OP_MIN, [BALUN_MAXIMUM] = BALUN_OP_MAX,
      [BALUN_AND] = BALUN_OP_AND,     [BALUN_OR] = BALUN_OP_OR,
      [BALUN_XOR] = BALUN_OP_XOR,
  };
  double storage[2];
  balun_element_store(dtype, storage, 0, balun_element_identity(ops[combiner], dtype));
  return balun_constant(g, dtype, (balun_shape){0}, storage);
}

balun_tensor *balun_float_bits(balun_graph *g, balun_tensor *x) {
  size_t size_bytes = balun_dtype_size(balun_tensor_dtype(x));
  return balun_bitcast(g, x, size_bytes == 2 ? BALUN_I16 : size_bytes == 4 ? BALUN_I32 : BALUN_I64);
}

// Floats are sign and magnitude, so the negative ones order backwards as integers.
static balun_tensor *mirror_negatives(balun_graph *g, balun_tensor *bits) {
  balun_tensor *magnitude_mask = balun_identity(g, BALUN_MINIMUM, balun_tensor_dtype(bits));
  return balun_select(g, balun_with_number(g, BALUN_LESS, bits, 0),
                      balun_binary(g, BALUN_XOR, bits, magnitude_mask), bits);
}

balun_tensor *balun_order_key(balun_graph *g, balun_tensor *x) {
  return balun_tensor_is(x, BALUN_FLOATS) ? mirror_negatives(g, balun_float_bits(g, x)) : x;
}

balun_tensor *balun_from_order_key(balun_graph *g, balun_tensor *key, balun_dtype dtype) {
  if (!balun_dtype_is(dtype, BALUN_FLOATS))
    return key;
  return balun_bitcast(g, mirror_negatives(g, key), dtype);
}

balun_tensor *balun_slice_axis(balun_graph *g, balun_tensor *x, int axis, int64_t start,
                               int64_t limit, int64_t stride) {
  balun_shape limits = *balun_tensor_shape(x);
  int64_t starts[BALUN_MAX_RANK] = {0}, strides[BALUN_MAX_RANK];
  for (int k = 0; k < BALUN_MAX_RANK; k++)
    strides[k] = 1;
  starts[axis] = start;
  limits.dims[axis] = limit;
  strides[axis] = stride;
  return balun_slice(g, x, starts, limits.dims, strides);
}

balun_tensor *balun_stack(const balun_site *s, int count, balun_tensor *const *xs, int axis) {
  balun_shape shape = *balun_tensor_shape(xs[0]);
  if (shape.rank == BALUN_MAX_RANK)
    balun_site_refuse(s, "this use of rank %d", shape.rank);
  for (int k = shape.rank++; k > axis; k--)
    shape.dims[k] = shape.dims[k - 1];
  shape.dims[axis] = 1;

  balun_tensor **pieces = BALUN_NEW(s->arena, balun_tensor *, count);
  for (int i = 0; i < count; i++)
    pieces[i] = balun_reshape(s->g, xs[i], shape);
  return balun_concatenate(s->g, count, pieces, axis);
}

balun_tensor *balun_merge_axes(const balun_site *s, balun_tensor *x, const balun_axes *axes) {
  const balun_shape *shape = balun_tensor_shape(x);
  if (shape->rank - axes->count >= BALUN_MAX_RANK)
    balun_site_refuse(s, "this use of rank %d", shape->rank);

  balun_axes order = *axes;
  balun_shape merged = {1, {1}};
  for (int k = 0; k < shape->rank; k++) {
    if (balun_axes_contain(axes, k)) {
      merged.dims[0] *= shape->dims[k];
    } else {
      order.axes[order.count++] = k;
      merged.dims[merged.rank++] = shape->dims[k];
    }
  }
  return balun_reshape(s->g, balun_transpose(s->g, x, order.axes), merged);
}

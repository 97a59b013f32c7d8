#include "graph/op.h"

#define OP_INFO(id, name, operands, types, cost) {name, operands, types, cost},
const balun_op_info balun_ops[BALUN_OP_COUNT] = {BALUN_ELEMENTWISE_OPS(OP_INFO)
                                                     BALUN_TENSOR_OPS(OP_INFO)};

static const struct {
  const char *name;
  size_t size_bytes;
  int class;
} dtypes[BALUN_DTYPE_COUNT] = {
    [BALUN_BOOL] = {"bool", 1, BALUN_BOOLS},
    [BALUN_I8] = {"int8", 1, BALUN_SIGNED},
    [BALUN_I16] = {"int16", 2, BALUN_SIGNED},
    [BALUN_I32] = {"int32", 4, BALUN_SIGNED},
    [BALUN_I64] = {"int64", 8, BALUN_SIGNED},
    [BALUN_U8] = {"uint8", 1, BALUN_UNSIGNED},
    [BALUN_U16] = {"uint16", 2, BALUN_UNSIGNED},
    [BALUN_U32] = {"uint32", 4, BALUN_UNSIGNED},
    [BALUN_U64] = {"uint64", 8, BALUN_UNSIGNED},
    [BALUN_F16] = {"float16", 2, BALUN_FLOATS},
    [BALUN_BF16] = {"bfloat16", 2, BALUN_FLOATS},
    [BALUN_F32] = {"float32", 4, BALUN_FLOATS},
    [BALUN_F64] = {"float64", 8, BALUN_FLOATS},
    [BALUN_C64] = {"complex64", 8, BALUN_COMPLEXES},
    [BALUN_C128] = {"complex128", 16, BALUN_COMPLEXES},
};

const char *balun_dtype_name(balun_dtype dtype) {
  return (unsigned)dtype < BALUN_DTYPE_COUNT ? dtypes[dtype].name : "unknown";
}

size_t balun_dtype_size(balun_dtype dtype) {
  return (unsigned)dtype < BALUN_DTYPE_COUNT ? dtypes[dtype].size_bytes : 0;
}

bool balun_dtype_is(balun_dtype dtype, int classes) {
  return dtypes[dtype].class & classes;
}

balun_dtype balun_dtype_real(balun_dtype dtype) {
  return dtype == BALUN_C64 ? BALUN_F32 : dtype == BALUN_C128 ? BALUN_F64 : dtype;
}

balun_dtype balun_dtype_complex(balun_dtype dtype) {
  return balun_dtype_real(dtype) == BALUN_F64 ? BALUN_C128 : BALUN_C64;
}

balun_dtype balun_dtype_computed(balun_dtype dtype) {
  return dtype == BALUN_F16 || dtype == BALUN_BF16 ? BALUN_F32 : dtype;
}

balun_dtype balun_op_result(balun_op op, balun_dtype operand) {
  if (balun_op_is_comparison(op))
    return BALUN_BOOL;
  if (op == BALUN_OP_COMPLEX)
    return balun_dtype_complex(operand);
  return op == BALUN_OP_REAL || op == BALUN_OP_IMAG ? balun_dtype_real(operand) : operand;
}

int64_t balun_shape_elements(const balun_shape *shape) {
  int64_t count = 1;
  for (int k = 0; k < shape->rank; k++)
    if (__builtin_mul_overflow(count, shape->dims[k], &count))
      count = INT64_MAX;
  return count;
}

size_t balun_array_bytes(balun_dtype dtype, const balun_shape *shape) {
  int64_t size_bytes;
  if (__builtin_mul_overflow(balun_shape_elements(shape), balun_dtype_size(dtype), &size_bytes))
    return INT64_MAX;
  return (size_t)size_bytes;
}

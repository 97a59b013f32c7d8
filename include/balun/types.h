// Element types and shapes. Arrays are dense and row-major; a complex element is (real, imaginary).
#ifndef BALUN_TYPES_H
#define BALUN_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "balun/status.h"

#define BALUN_MAX_RANK 16
#define BALUN_MAX_SIZES 8 // run-time sizes in one graph

typedef enum balun_dtype {
  BALUN_BOOL, // one byte, 0 or 1
  BALUN_I8,
  BALUN_I16,
  BALUN_I32,
  BALUN_I64,
  BALUN_U8,
  BALUN_U16,
  BALUN_U32,
  BALUN_U64,
  BALUN_F16,
  BALUN_BF16,
  BALUN_F32,
  BALUN_F64,
  BALUN_C64,
  BALUN_C128,
  BALUN_DTYPE_COUNT,
} balun_dtype;

typedef struct balun_shape {
  int rank;
  int64_t dims[BALUN_MAX_RANK];
} balun_shape;

// NumPy's name for the type, such as "complex64".
BALUN_API const char *balun_dtype_name(balun_dtype dtype);
BALUN_API size_t balun_dtype_size(balun_dtype dtype);
BALUN_API int64_t balun_shape_elements(const balun_shape *shape);
// Both this and the count of elements saturate, so that a limit on them also catches an overflow.
BALUN_API size_t balun_array_bytes(balun_dtype dtype, const balun_shape *shape);

#endif

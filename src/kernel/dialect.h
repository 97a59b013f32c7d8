// What differs between the languages that kernels are printed in. Everything inside a kernel is
// printed one way, in words that each dialect's prelude defines.
#ifndef BALUN_KERNEL_DIALECT_H
#define BALUN_KERNEL_DIALECT_H

#include "kernel/ir.h"

typedef struct balun_dialect_table {
  void (*prelude)(balun_text *text, const balun_kernel *k);
  // Prints the function's head. After it, argument(n) is a byte pointer, size(n) a run-time size,
  // `i0` the lane, `i1` the group, and `local` local memory. Arrays in
  // these are a POINTER(T) or a LOCAL_POINTER(T).
  void (*open)(balun_text *text, const balun_kernel *k);
  const char *close;
  const char *leave;  // ends the work-group
  const char *rolled; // keeps the next loop from being unrolled
  int depth;          // of the indentation after `open`
} balun_dialect_table;

extern const balun_dialect_table balun_dialects[];
extern const char *const balun_type_names[BALUN_DTYPE_COUNT];

// The words that convert `x`, which has a value in each lane, as C would.
const char *balun_conversion_words(const balun_kernel *k, const char *x, balun_dtype from,
                                   balun_dtype to);

#endif

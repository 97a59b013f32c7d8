// MLIR text as a tree of operations. The tree knows MLIR's structure and none of StableHLO's
// meaning. It lives in one arena and points into the text, which must outlive it.
#ifndef BALUN_STABLEHLO_MLIR_TREE_H
#define BALUN_STABLEHLO_MLIR_TREE_H

#include "balun/types.h"
#include "base/table.h"

// No dimension, count of elements or integer attribute is larger, so sums of them cannot overflow.
#define BALUN_MLIR_MAX_INTEGER ((int64_t)1 << 40)

typedef struct balun_mlir_source {
  balun_arena *arena; // where the tree lives and faults are thrown
  const char *name, *start, *end;
  bool fault_has_place; // set when a syntax error is thrown
} balun_mlir_source;

// What a narrow float does with the codes that IEEE 754 keeps for infinity and NaN.
typedef enum balun_narrow_kind {
  BALUN_NARROW_INTEGER,
  BALUN_NARROW_IEEE,
  BALUN_NARROW_NAN_ONLY,      // all ones is NaN
  BALUN_NARROW_UNSIGNED_ZERO, // the code of -0 is NaN
  BALUN_NARROW_FINITE,
  BALUN_NARROW_POWER_OF_TWO, // no sign and no zero; all ones is NaN
} balun_narrow_kind;

// An element type that the graph lacks. Its values are held in `dtype`.
typedef struct balun_narrow_type {
  const char *name;
  balun_dtype dtype;
  balun_narrow_kind kind;
  int bits, mantissa_bits, bias;
} balun_narrow_type;

// The number that a narrow float's code stands for.
float balun_narrow_value(const balun_narrow_type *type, unsigned code);

// A stored integer q stands for (q - zero point) scale.
typedef struct balun_quantization {
  balun_dtype expressed;
  double lowest, highest; // of q
  int axis;               // along which the scales and zero points vary, or -1 if there is one
  BALUN_LIST(double) scales, zero_points;
} balun_quantization;

// A tensor, a tuple, or a type that Balun does not have.
typedef struct balun_mlir_type {
  const char *unsupported; // the part that Balun lacks, such as "the type f80", or NULL
  balun_dtype dtype;
  const balun_narrow_type *narrow;        // or NULL
  const balun_quantization *quantization; // or NULL; `dtype` is then that of the stored integers
  balun_shape shape;
  unsigned dynamic; // a bit for each axis that is `?`; its extent in `shape` means nothing
  bool is_tuple;
  BALUN_LIST(const struct balun_mlir_type *) members;
  int n_tensors; // through all levels of tuples
  int depth;     // the number of those levels
} balun_mlir_type;

typedef enum balun_mlir_kind {
  BALUN_MLIR_OPAQUE, // skipped
  BALUN_MLIR_WORD,   // a number, a keyword or the name of an enumerator
  BALUN_MLIR_STRING, // a string, or the name of a symbol
  BALUN_MLIR_LIST,   // a list, an array, a range, or a dictionary if the items have names
  BALUN_MLIR_FIELDS, // a group of named items that count as attributes of the op itself
  BALUN_MLIR_DENSE,  // its elements, from `at`, are decoded on demand
} balun_mlir_kind;

typedef struct balun_mlir_attribute {
  balun_mlir_kind kind;
  const char *name; // or NULL. What stands unnamed in an op's pretty form is named "0", "1", ...
  const char *at;
  const char *text;            // of a WORD or a STRING
  const balun_mlir_type *type; // of a DENSE
  BALUN_LIST(const struct balun_mlir_attribute *) items;
} balun_mlir_attribute;

typedef struct balun_mlir_location balun_mlir_location;

typedef struct balun_mlir_place {
  const char *file; // NULL if unknown
  int line;
} balun_mlir_place;

// Values are numbered from 0 within their function.
typedef struct balun_mlir_argument {
  int value;
  const balun_mlir_type *type;
  balun_mlir_location *location; // or NULL
} balun_mlir_argument;

typedef struct balun_mlir_region {
  BALUN_LIST(balun_mlir_argument) arguments;
  BALUN_LIST(const struct balun_mlir_op *) ops;
} balun_mlir_region;

typedef BALUN_LIST(const balun_mlir_type *) balun_mlir_types;

typedef struct balun_mlir_op {
  const char *name;              // with its dialect
  int line;                      // in the text
  balun_mlir_location *location; // or NULL
  BALUN_LIST(int) operands;
  int first_result; // the others follow it
  balun_mlir_types results;
  balun_mlir_attribute attributes; // a dictionary
  BALUN_LIST(const balun_mlir_region *) regions;
  int n_values; // of a func.func
} balun_mlir_op;

// Returns the ops at the top of the text, or throws.
const balun_mlir_region *balun_mlir_parse(balun_mlir_source *source);

// Throws a message that shows the line of `at`, and a caret.
_Noreturn void balun_syntax_error(balun_mlir_source *source, const char *at, const char *format,
                                  ...) BALUN_PRINTF(3);

// Whether `name` is one of `names`, which '|' separates.
bool balun_is_among(const char *name, const char *names);

// The item of a dictionary, or of FIELDS in it, that has one of `names`, which '|' separates.
// Returns NULL if there is none.
const balun_mlir_attribute *balun_mlir_find(const balun_mlir_attribute *dictionary,
                                            const char *names);

// The value of a WORD, or throws. `true` and `false` are integers.
int64_t balun_mlir_integer(balun_mlir_source *source, const balun_mlir_attribute *word);
double balun_mlir_real(balun_mlir_source *source, const balun_mlir_attribute *word);

// Decodes a DENSE of a supported tensor type into `arena`. A splat gives only one element.
const void *balun_mlir_dense(balun_mlir_source *source, const balun_mlir_attribute *dense,
                             balun_arena *arena, bool *is_splat);

// The innermost frame of a location that lies outside JAX's own code. Both accept NULL.
balun_mlir_place balun_mlir_user_place(balun_mlir_location *location);
// The name that a location gives, or NULL.
const char *balun_mlir_location_name(const balun_mlir_location *location);

// As MLIR spells it: "tensor<2x3xf32>".
const char *balun_mlir_spell(balun_arena *arena, balun_dtype dtype, const balun_shape *shape);

#endif

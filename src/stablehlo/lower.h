// Lowering a tree of StableHLO ops onto the graph's builders, by one table row for each op.
//
// The whole lowering runs under one BALUN_CATCH, so neither a builder nor a helper here returns
// after a fault, and the reader puts the place of the op at hand before every message.
#ifndef BALUN_STABLEHLO_LOWER_H
#define BALUN_STABLEHLO_LOWER_H

#include "base/numbers.h"
#include "graph/node.h"
#include "stablehlo/mlir/tree.h"

typedef struct balun_site balun_site;

enum { BALUN_VARIADIC = -1 };

typedef struct balun_rule {
  const char *name; // of an op, or "@" and the target of a custom call
  int n_in, n_out;
  void (*lower)(balun_site *s); // fills s->out
  int variant;                  // tells apart the ops that share `lower`
  // It treats all elements alike, so a region of scalars that uses it can run on whole tensors.
  bool pointwise;
} balun_rule;

// Each ends with a row of zeros.
extern const balun_rule balun_elementwise_rules[], balun_special_rules[],
    balun_transcendental_rules[], balun_shape_rules[], balun_linear_rules[],
    balun_reduction_rules[], balun_scatter_rules[], balun_control_rules[], balun_sort_rules[],
    balun_top_k_rules[], balun_bitcast_rules[], balun_random_rules[], balun_collective_rules[],
    balun_normalization_rules[], balun_lapack_rules[], balun_custom_rules[], balun_check_rules[];

typedef struct balun_reader {
  balun_graph *g;
  balun_mlir_source source;
  balun_table rules, functions; // by name
  balun_table constants;        // by attribute: a function may be inlined many times
  balun_table stand_ins;        // by node: the constant that an input of a test took the place of
  int64_t n_lowered;            // operands and results so far
  bool has_peers;               // the module is meant for several replicas or partitions
  int n_streams;                // of random numbers, one for each rng op so far
  int n_pieces;                 // that are to be one kernel each, so far
  struct balun_self_test *test; // NULL unless the module is read as a test

  // What a fault is blamed on. Sites are on the stack, and gone by the time it is caught.
  const balun_mlir_op *op;
  balun_mlir_place place;
} balun_reader;

// A value of the program. A tuple is the tensors in it, flattened.
typedef struct balun_value {
  const balun_mlir_type *type;
  balun_tensor **tensors;
} balun_value;

// One op as it is being lowered. Tuples among its operands and results are flattened.
struct balun_site {
  balun_reader *reader;
  balun_graph *g;
  balun_arena *arena; // lasts until the module is read
  const balun_site *parent;
  int depth;

  const balun_mlir_op *op, *function;
  const balun_rule *rule;
  balun_value *values; // of the function
  balun_mlir_place place;
  balun_tensor *guard; // whether all the branches around the op are taken; NULL if there are none

  int n_in, n_out;
  balun_tensor **in, **out;
  bool dequantized; // the rule sees real numbers in place of quantized integers
};

typedef struct balun_tensors {
  int count;
  balun_tensor **items;
} balun_tensors;

// ---- Running regions and functions

// Makes a function the entry point: its arguments after the `given` ones are new inputs, and its
// results are returned.
balun_tensors balun_lower_entry(balun_reader *reader, const balun_mlir_op *function,
                                balun_tensors given, const char *const *input_names);
balun_tensors balun_lower_call(const balun_site *s, const char *name);
// `n_results` is the number of tensors that the region must return.
balun_tensor **balun_lower_region(const balun_site *s, int number, balun_tensors arguments,
                                  int n_results);
// Applies a region of scalars to each position of arguments that have one shape.
balun_tensor **balun_lower_pointwise(const balun_site *s, int number, balun_tensors arguments,
                                     int n_results);

// Whether the op is the composite that makes one kernel of its function, and its results if so.
bool balun_is_piece(const balun_site *s);
balun_tensors balun_lower_piece(balun_site *s);
void balun_fence_operands(balun_site *s);
// Whether the op is in such a piece or in a loop's body, and so cannot count on kernels of its own.
bool balun_is_confined(const balun_site *s);

// ---- Faults

// The op breaks the specification.
_Noreturn void balun_site_invalid(const balun_site *s, const char *format, ...) BALUN_PRINTF(2);
// Says that the thing described is not supported.
_Noreturn void balun_site_refuse(const balun_site *s, const char *format, ...) BALUN_PRINTF(2);

// ---- An op's attributes. `names` lists the pretty and generic spellings, with '|' between them.

bool balun_site_has(const balun_site *s, const char *names);
const balun_mlir_attribute *balun_site_attribute(const balun_site *s, const char *names);
const char *balun_site_text(const balun_site *s, const char *names);
// The position of the attribute's word among `choices`, which ends with NULL.
int balun_site_choice(const balun_site *s, const char *names, const char *const *choices);
int64_t balun_site_integer(const balun_site *s, const char *names);
int64_t balun_site_integer_or(const balun_site *s, const char *names, int64_t absent);
int balun_site_axis(const balun_site *s, const char *names, int rank);
// Exactly `count` integers. The second leaves `out` as it is if the attribute is absent.
void balun_site_integers(const balun_site *s, const char *names, int count, int64_t *out);
void balun_site_optional_integers(const balun_site *s, const char *names, int count, int64_t *out);
// Distinct axes below `rank`, and none if the attribute is absent.
balun_axes balun_site_axes(const balun_site *s, const char *names, int rank);
// The strides, padding and dilations of `count` axes.
void balun_site_windows(const balun_site *s, int count, balun_window *windows);

// The `count` elements of an operand that has to be known at compile time.
void balun_site_known(const balun_site *s, int operand, int count, int64_t *out);
// A gather's dimension numbers, without its slice sizes.
balun_gather_config balun_gather_axes(const balun_site *s);

// The integers in an attribute, through any nesting. Returns how many.
int balun_integers_of(const balun_site *s, const balun_mlir_attribute *attribute, int capacity,
                      int64_t *out);
balun_axes balun_axes_of(const balun_site *s, const balun_mlir_attribute *attribute, int rank);
balun_tensor *balun_constant_of(const balun_site *s, const balun_mlir_attribute *attribute);

// The declared type of a result, which must not be a tuple.
const balun_mlir_type *balun_site_result(const balun_site *s, int number);
const balun_mlir_region *balun_site_region(const balun_site *s, int number);

// ---- What regions compute

// Whether result `number` of the op's first region is `pattern`, an expression such as
// "select(GT(0,1),0,1)" whose numbers stand for the region's arguments.
bool balun_region_matches(const balun_site *s, int number, const char *pattern);
// Whether that result combines arguments `number` and `count + number` by one combiner.
bool balun_region_combiner(const balun_site *s, int number, int count, balun_function *combiner);

// ---- Element types that the graph lacks

// Whether the op passes elements on without computing with them.
bool balun_only_moves(const balun_site *s);
// Runs the op's rule, and brings its operands and results from and to their declared types.
void balun_apply_rule(balun_site *s);
// The declared type of an operand, or of the tuple that is one.
const balun_mlir_type *balun_site_operand(const balun_site *s, int number);
// The type in which the rule has to deliver a result.
balun_dtype balun_site_dtype(const balun_site *s, int number);

// Each returns x itself for a type that it is not meant for.
// Rounds or wraps to the values that a narrow type has.
balun_tensor *balun_narrowed(balun_graph *g, const balun_mlir_type *type, balun_tensor *x);
// Between those values and their codes, which are the low bits of a uint8.
balun_tensor *balun_narrow_encode(balun_graph *g, const balun_mlir_type *type, balun_tensor *x);
balun_tensor *balun_narrow_decode(balun_graph *g, const balun_mlir_type *type, balun_tensor *x);
balun_tensor *balun_quantize(const balun_site *s, const balun_mlir_type *type, balun_tensor *x);
balun_tensor *balun_dequantize(const balun_site *s, const balun_mlir_type *type, balun_tensor *x);

// In a test, records whether the op is one of those whose results get slack.
void balun_note_slack(const balun_site *s);

// ---- Tensors

static inline int balun_rank(const balun_tensor *x) {
  return balun_tensor_shape(x)->rank;
}

static inline bool balun_tensor_is(const balun_tensor *x, int classes) {
  return balun_dtype_is(balun_tensor_dtype(x), classes);
}

bool balun_axes_contain(const balun_axes *axes, int axis);
bool balun_has_shape(const balun_tensor *x, const balun_shape *shape);
// A scalar broadcast to `shape`. Any other tensor is returned as it is.
balun_tensor *balun_filled(balun_graph *g, balun_tensor *x, const balun_shape *shape);
// f(x, y), with y converted to x's type.
balun_tensor *balun_with_number(balun_graph *g, balun_function f, balun_tensor *x, double y);
// A scalar with these low bits.
balun_tensor *balun_scalar_bits(balun_graph *g, balun_dtype dtype, uint64_t bits);
balun_tensor *balun_identity(balun_graph *g, balun_function combiner, balun_dtype dtype);
// The signed integers that hold a float's bits.
balun_tensor *balun_float_bits(balun_graph *g, balun_tensor *x);
// Integers in the total order of floats, and back. Other types stay as they are.
balun_tensor *balun_order_key(balun_graph *g, balun_tensor *x);
balun_tensor *balun_from_order_key(balun_graph *g, balun_tensor *key, balun_dtype dtype);
balun_tensor *balun_slice_axis(balun_graph *g, balun_tensor *x, int axis, int64_t start,
                               int64_t limit, int64_t stride);
// Stacks tensors of one shape along a new `axis`.
balun_tensor *balun_stack(const balun_site *s, int count, balun_tensor *const *xs, int axis);
// Moves `axes` to the front, in their order, and merges them into one.
balun_tensor *balun_merge_axes(const balun_site *s, balun_tensor *x, const balun_axes *axes);

#endif

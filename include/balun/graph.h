// Building a tensor graph. Operations follow the StableHLO specification.
//
// A builder that fails returns NULL and the graph remembers why; every later builder then returns
// NULL too. So build without checking, and let balun_graph_check or balun_compile report the first
// fault. Tensors belong to their graph. One thread uses a graph at a time.
#ifndef BALUN_GRAPH_H
#define BALUN_GRAPH_H

#include "balun/types.h"

typedef struct balun_graph balun_graph;
typedef struct balun_tensor balun_tensor;

BALUN_API balun_status balun_graph_create(balun_graph **out, balun_error *err);
BALUN_API void balun_graph_destroy(balun_graph *g); // NULL is fine
BALUN_API balun_status balun_graph_check(const balun_graph *g, balun_error *err);
// For builders of your own: fails the graph with a message, unless it has already failed.
BALUN_API void balun_graph_fail(balun_graph *g, balun_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Labels the operations built from now on, for kernels' explanations and for messages.
BALUN_API void balun_graph_set_origin(balun_graph *g, const char *origin);

BALUN_API balun_dtype balun_tensor_dtype(const balun_tensor *x);
BALUN_API const balun_shape *balun_tensor_shape(const balun_tensor *x);

// ---- Inputs, outputs and constants

BALUN_API balun_tensor *balun_input(balun_graph *g, const char *name, balun_dtype dtype,
                                    balun_shape shape);
BALUN_API void balun_output(balun_graph *g, const char *name, balun_tensor *x);

// Declares a size that each run chooses, from 0 to `bound`, and returns its number, or -1.
BALUN_API int balun_size(balun_graph *g, const char *name, int64_t bound);

// An input whose axis k has the length of size `sizes[k]`, or is static where that is -1. Its shape
// gives the bounds. The caller's arrays are dense at each run's lengths.
//
// Lengths pass through the operations that follow, and a static axis of the same bound takes the
// length of the one it meets. A slice's limit counts from the end, so one that stops an element
// short of the bound drops the last element of each run. Such an axis cannot be split, merged,
// transformed, factored or indexed by data, and only the last piece of a concatenation may end
// early.
BALUN_API balun_tensor *balun_bounded_input(balun_graph *g, const char *name, balun_dtype dtype,
                                            balun_shape shape, const int *sizes);

// A size's value in each run, as an int32 scalar.
BALUN_API balun_tensor *balun_size_value(balun_graph *g, int size);
// x with another length along `axis`: an integer scalar, made of sizes and constants, that cannot
// pass the bound. With NULL the axis is static, and what lies past its old length is unspecified.
BALUN_API balun_tensor *balun_with_length(balun_graph *g, balun_tensor *x, int axis,
                                          balun_tensor *length);

// Copies `data`.
BALUN_API balun_tensor *balun_constant(balun_graph *g, balun_dtype dtype, balun_shape shape,
                                       const void *data);
BALUN_API balun_tensor *balun_scalar(balun_graph *g, balun_dtype dtype, double value);
BALUN_API balun_tensor *balun_iota(balun_graph *g, balun_dtype dtype, balun_shape shape, int axis);

// ---- Element by element. Operands have one type and one shape; a scalar is broadcast.

typedef enum balun_function {
  // Two operands
  BALUN_ADD,
  BALUN_SUBTRACT,
  BALUN_MULTIPLY,
  BALUN_DIVIDE,
  BALUN_REMAINDER,
  BALUN_POWER,
  BALUN_ATAN2,
  BALUN_HYPOT,
  BALUN_MINIMUM,
  BALUN_MAXIMUM,
  BALUN_AND,
  BALUN_OR,
  BALUN_XOR,
  BALUN_SHIFT_LEFT,
  BALUN_SHIFT_RIGHT_ARITHMETIC,
  BALUN_SHIFT_RIGHT_LOGICAL,
  BALUN_EQUAL,
  BALUN_NOT_EQUAL,
  BALUN_LESS,
  BALUN_LESS_EQUAL,
  BALUN_GREATER,
  BALUN_GREATER_EQUAL,
  BALUN_COMPLEX,
  // One operand
  BALUN_NEGATE,
  BALUN_ABS,
  BALUN_SIGN,
  BALUN_NOT,
  BALUN_POPCOUNT,
  BALUN_COUNT_LEADING_ZEROS,
  BALUN_IS_FINITE,
  BALUN_FLOOR,
  BALUN_CEIL,
  BALUN_ROUND_EVEN,
  BALUN_ROUND_AWAY,
  BALUN_SQRT,
  BALUN_RSQRT,
  BALUN_CBRT,
  BALUN_EXP,
  BALUN_EXPM1,
  BALUN_LOG,
  BALUN_LOG1P,
  BALUN_LOGISTIC,
  BALUN_SIN,
  BALUN_COS,
  BALUN_TAN,
  BALUN_TANH,
  BALUN_ERF,
  BALUN_ERFC,
  BALUN_REAL,
  BALUN_IMAG,
  BALUN_CONJ,
  BALUN_FUNCTION_COUNT,
} balun_function;

BALUN_API balun_tensor *balun_unary(balun_graph *g, balun_function f, balun_tensor *x);
BALUN_API balun_tensor *balun_binary(balun_graph *g, balun_function f, balun_tensor *x,
                                     balun_tensor *y);
BALUN_API balun_tensor *balun_select(balun_graph *g, balun_tensor *condition, balun_tensor *if_true,
                                     balun_tensor *if_false);
BALUN_API balun_tensor *balun_convert(balun_graph *g, balun_tensor *x, balun_dtype dtype);
BALUN_API balun_tensor *balun_bitcast(balun_graph *g, balun_tensor *x, balun_dtype dtype);

// ---- Rearranging. Arrays of integers have one entry for each axis of `x`.

BALUN_API balun_tensor *balun_reshape(balun_graph *g, balun_tensor *x, balun_shape shape);
// Axis k of the result is axis `order[k]` of x.
BALUN_API balun_tensor *balun_transpose(balun_graph *g, balun_tensor *x, const int *order);
// Axis k of x becomes axis `axes[k]` of the result.
BALUN_API balun_tensor *balun_broadcast(balun_graph *g, balun_tensor *x, balun_shape shape,
                                        const int *axes);
// NULL stands for starts of 0, limits at the ends or strides of 1; in balun_pad, for no padding.
BALUN_API balun_tensor *balun_slice(balun_graph *g, balun_tensor *x, const int64_t *start,
                                    const int64_t *limit, const int64_t *stride);
BALUN_API balun_tensor *balun_reverse(balun_graph *g, balun_tensor *x, int axis);
BALUN_API balun_tensor *balun_pad(balun_graph *g, balun_tensor *x, balun_tensor *value,
                                  const int64_t *low, const int64_t *high, const int64_t *interior);
BALUN_API balun_tensor *balun_concatenate(balun_graph *g, int count, balun_tensor *const *pieces,
                                          int axis);
// `start` holds scalars, which are clamped so that the window lies inside x.
BALUN_API balun_tensor *balun_dynamic_slice(balun_graph *g, balun_tensor *x,
                                            balun_tensor *const *start, const int64_t *sizes);
BALUN_API balun_tensor *balun_dynamic_update_slice(balun_graph *g, balun_tensor *x,
                                                   balun_tensor *update,
                                                   balun_tensor *const *start);

typedef struct balun_axes {
  int count;
  int axes[BALUN_MAX_RANK];
} balun_axes;

typedef struct balun_gather_config {
  balun_axes offset_dims, collapsed_slice_dims, start_index_map;
  balun_axes operand_batching_dims, start_indices_batching_dims;
  int index_vector_dim;
  int64_t slice_sizes[BALUN_MAX_RANK];
} balun_gather_config;

BALUN_API balun_tensor *balun_gather(balun_graph *g, balun_tensor *x, balun_tensor *indices,
                                     const balun_gather_config *config);

// ---- Sums of products, reductions and windows
// A combiner is BALUN_ADD, MULTIPLY, MINIMUM, MAXIMUM, AND, OR or XOR.

BALUN_API balun_tensor *balun_reduce(balun_graph *g, balun_function combiner, balun_tensor *x,
                                     balun_axes axes);
// The int32 position of the first BALUN_MINIMUM or BALUN_MAXIMUM, or of the first NaN.
BALUN_API balun_tensor *balun_arg_reduce(balun_graph *g, balun_function combiner, balun_tensor *x,
                                         int axis);
// Element i combines elements 0 to i.
BALUN_API balun_tensor *balun_cumulative(balun_graph *g, balun_function combiner, balun_tensor *x,
                                         int axis);

// How a window moves along one axis. A stride or dilation of 0 means 1.
typedef struct balun_window {
  int64_t size; // a convolution takes it from the kernel
  int64_t stride, pad_low, pad_high, base_dilation, window_dilation;
} balun_window;

// One window for each axis of x. Padding holds the combiner's identity.
BALUN_API balun_tensor *balun_reduce_window(balun_graph *g, balun_function combiner,
                                            balun_tensor *x, const balun_window *windows);

typedef struct balun_dot_config {
  balun_axes x_batch, y_batch, x_contract, y_contract;
} balun_dot_config;

// The result has type `dtype`, and the batch axes, x's other axes and y's other axes in turn.
BALUN_API balun_tensor *balun_dot(balun_graph *g, balun_tensor *x, balun_tensor *y,
                                  const balun_dot_config *config, balun_dtype dtype);

typedef struct balun_convolution_config {
  balun_window windows[BALUN_MAX_RANK - 2];
  int64_t feature_groups, batch_groups; // 0 means 1
} balun_convolution_config;

// Correlates x [batch, feature, space...] with kernel [output feature, feature, space...].
BALUN_API balun_tensor *balun_convolution(balun_graph *g, balun_tensor *x, balun_tensor *kernel,
                                          const balun_convolution_config *config,
                                          balun_dtype dtype);

// Filters the last axis: y[i] = sum over k of taps[k] x[i stride + n_taps - 1 - k], wherever all
// taps meet a sample. A complex signal may have real taps.
BALUN_API balun_tensor *balun_filter(balun_graph *g, balun_tensor *x, balun_tensor *taps,
                                     int64_t stride);

// ---- Transforms, and linear algebra on the last two axes

typedef enum balun_fft_kind { BALUN_FFT, BALUN_IFFT, BALUN_RFFT, BALUN_IRFFT } balun_fft_kind;

// Transforms the last `lengths.rank` axes. Inverses divide by the length.
BALUN_API balun_tensor *balun_fft(balun_graph *g, balun_fft_kind kind, balun_tensor *x,
                                  balun_shape lengths);

// Reads and returns one triangle; the other is zero. Gives NaN unless x is positive definite.
BALUN_API balun_tensor *balun_cholesky(balun_graph *g, balun_tensor *x, bool lower);

typedef struct balun_solve_config {
  bool right_side, lower, unit_diagonal, transpose, conjugate; // the last two apply to a
} balun_solve_config;

BALUN_API balun_tensor *balun_triangular_solve(balun_graph *g, balun_tensor *a, balun_tensor *b,
                                               balun_solve_config config);

// With partial pivoting, packed as in LAPACK's getrf. `pivots` and `permutation` count from 0.
BALUN_API balun_tensor *balun_lu(balun_graph *g, balun_tensor *x, balun_tensor **pivots,
                                 balun_tensor **permutation);
// Householder reflectors and R, packed as in LAPACK's geqrf.
BALUN_API balun_tensor *balun_qr(balun_graph *g, balun_tensor *x, balun_tensor **taus);
// Q from the result of balun_qr, as LAPACK's orgqr.
BALUN_API balun_tensor *balun_householder_product(balun_graph *g, balun_tensor *reflectors,
                                                  balun_tensor *taus);
// Eigenvectors, as columns, of the Hermitian matrix in one triangle of x. The values ascend.
BALUN_API balun_tensor *balun_eigh(balun_graph *g, balun_tensor *x, bool lower,
                                   balun_tensor **values);

// ---- Loops

// Both functions may be called more than once, and may use tensors from outside the loop.
typedef struct balun_loop_config {
  int count; // of carried tensors
  balun_tensor *(*condition)(balun_graph *g, balun_tensor *const *carries, void *user);
  void (*body)(balun_graph *g, balun_tensor *const *carries, balun_tensor **next, void *user);
  void *user;
} balun_loop_config;

// Replaces `carries` by their values after the loop.
BALUN_API void balun_while(balun_graph *g, const balun_loop_config *config, balun_tensor **carries);

#endif

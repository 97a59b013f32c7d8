// What the builders of balun/graph.h share: the way in, the checks, and run-time lengths.
//
// A builder checks its arguments, works out the shape and lengths of its result, and lowers onto
// the core. `op` is always the operation's name, which starts every message.
#ifndef BALUN_GRAPH_OPS_BUILDER_H
#define BALUN_GRAPH_OPS_BUILDER_H

#include <inttypes.h>

#include "base/numbers.h"
#include "graph/verify.h"

// After a fault a builder only returns, so it reads no variable that the jump may have changed.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

// Starts a public builder, which returns `on_fault` if the graph has failed or now fails.
#define BALUN_BUILDER(g, on_fault)     \
  if (!(g) || (g)->arena.error.status) \
    return on_fault;                   \
  BALUN_CATCH(&(g)->arena, on_fault)

// Tensors have fewer elements than this.
#define BALUN_ELEMENT_LIMIT ((int64_t)1 << 31)

// ---- Checks (checks.c)

_Noreturn void balun_invalid(balun_graph *g, const char *op, const char *format, ...)
    BALUN_PRINTF(3);
_Noreturn void balun_unsupported(balun_graph *g, const char *op, const char *format, ...)
    BALUN_PRINTF(3);

const char *balun_shape_text(balun_graph *g, const balun_shape *shape); // "[4, 8]"
const char *balun_tensor_text(balun_graph *g, const balun_tensor *x);   // "float32[4, 8]"

#define BALUN_CHECK_GIVEN(g, op, pointer) \
  ((pointer) ? (void)0 : balun_invalid(g, op, "got NULL for `%s`", #pointer))

// Returns the node of a tensor that may be used here.
const balun_node *balun_operand(balun_graph *g, const char *op, const balun_tensor *x);
void balun_check_dtype(balun_graph *g, const char *op, balun_dtype dtype);
void balun_check_class(balun_graph *g, const char *op, const balun_tensor *x, int classes);
void balun_check_one_type(balun_graph *g, const char *op, const balun_tensor *x,
                          const balun_tensor *y);
void balun_check_rank(balun_graph *g, const char *op, int rank);
void balun_check_shape(balun_graph *g, const char *op, const balun_shape *shape);
void balun_check_axis(balun_graph *g, const char *op, const balun_tensor *x, int axis);
// An amount is at least `lowest`, and small enough that the product of two cannot overflow.
void balun_check_amount(balun_graph *g, const char *op, const char *what, int64_t amount,
                        int64_t lowest);
// Returns `taken` with a bit for each of the axes, which are below `rank` and not taken yet.
unsigned balun_take_axes(balun_graph *g, const char *op, const char *what, const balun_axes *axes,
                         int rank, unsigned taken);

// ---- Shapes and nodes (builder.c)

void balun_append_axis(balun_graph *g, const char *op, balun_shape *shape, int64_t extent);

static inline bool balun_is_empty(const balun_shape *shape) {
  return balun_shape_elements(shape) == 0;
}

const balun_node *balun_zeros(balun_graph *g, balun_dtype dtype, const balun_shape *shape);
// As balun_node_view, but it gives zeros if the operand or the result is empty.
const balun_node *balun_view(balun_graph *g, const balun_node *x, const balun_shape *shape,
                             const balun_index *const *map);
// Repeats x along leading axes, to fill `shape`.
const balun_node *balun_spread(balun_graph *g, const balun_node *x, const balun_shape *shape);
const balun_node *balun_swap_axes(balun_graph *g, const balun_node *x, int a, int b);
// Position `at` of an axis, which the result lacks.
const balun_node *balun_take(balun_graph *g, const balun_node *x, int axis, const balun_index *at);
// `inside` where the condition is 1, and `outside` where it is 0.
const balun_node *balun_where(balun_graph *g, const balun_index *condition,
                              const balun_node *inside, const balun_node *outside);

// ---- Run-time lengths (builder.c). NULL stands for a static axis, or for all axes static.

balun_tensor *balun_tensor_of(balun_graph *g, const balun_node *x,
                              const balun_index *const *lengths);
void balun_check_static(balun_graph *g, const char *op, const balun_tensor *x, int axis);
// The length of two axes with one bound that are used together.
const balun_index *balun_shared_length(balun_graph *g, const char *op, const balun_index *a,
                                       const balun_index *b);
// How many windows of `size` > 0, `stride` apart, fit into `length`.
const balun_index *balun_windows_in(const balun_index *length, int64_t size, int64_t stride);
// Puts `value` past the lengths of the axes whose bits are set.
const balun_node *balun_mask_tails(balun_graph *g, const balun_node *x,
                                   const balun_index *const *lengths, unsigned axes,
                                   balun_element value);

#endif

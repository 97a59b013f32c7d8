// The checks that many builders make of their arguments, and the wording of their messages.
#include "graph/ops/builder.h"

static _Noreturn void throw_named(balun_graph *g, const char *op, const balun_error *fault) {
  balun_throw(&g->arena, fault->status, "%s: %s", op, fault->message);
}

_Noreturn void balun_invalid(balun_graph *g, const char *op, const char *format, ...) {
  balun_error fault;
  va_list args;
  va_start(args, format);
  balun_vfail(&fault, BALUN_INVALID, format, args);
  va_end(args);
  throw_named(g, op, &fault);
}

_Noreturn void balun_unsupported(balun_graph *g, const char *op, const char *format, ...) {
  balun_error fault;
  va_list args;
  va_start(args, format);
  balun_vfail(&fault, BALUN_UNSUPPORTED, format, args);
  va_end(args);
  throw_named(g, op, &fault);
}

const char *balun_shape_text(balun_graph *g, const balun_shape *shape) {
  balun_text text = {.arena = &g->arena};
  balun_print(&text, "[");
  for (int k = 0; k < shape->rank; k++)
    balun_print(&text, "%s%" PRId64, k ? ", " : "", shape->dims[k]);
  balun_print(&text, "]");
  return text.data;
}

const char *balun_tensor_text(balun_graph *g, const balun_tensor *x) {
  return balun_format(&g->arena, "%s%s", balun_dtype_name(x->node->dtype),
                      balun_shape_text(g, &x->node->shape));
}

const balun_node *balun_operand(balun_graph *g, const char *op, const balun_tensor *x) {
  if (!x)
    balun_invalid(g, op, "got NULL for a tensor");
  const balun_node *node = x->node;
  if (node->id >= g->nodes.count || g->nodes.items[node->id] != node)
    balun_invalid(g, op, "got a tensor of another graph");
  if (!balun_loop_is_within(g, g->tracing.loop, node->loop))
    balun_invalid(g, op, "got a tensor from inside a loop's body; only carries leave a loop");
  return node;
}

void balun_check_dtype(balun_graph *g, const char *op, balun_dtype dtype) {
  if ((unsigned)dtype >= BALUN_DTYPE_COUNT)
    balun_invalid(g, op, "got %d, which is no element type", (int)dtype);
}

void balun_check_class(balun_graph *g, const char *op, const balun_tensor *x, int classes) {
  static const struct {
    int classes;
    const char *name;
  } kinds[] = {
      {BALUN_BOOLS, "booleans"},
      {BALUN_INTEGERS, "integers"},
      {BALUN_FLOATS, "floats"},
      {BALUN_COMPLEXES, "complex numbers"},
  };
  if (balun_dtype_is(x->node->dtype, classes))
    return;

  balun_text wanted = {.arena = &g->arena};
  for (int k = 0; k < BALUN_COUNT(kinds); k++)
    if (classes & kinds[k].classes)
      balun_print(&wanted, "%s%s", wanted.length ? " or " : "", kinds[k].name);
  balun_invalid(g, op, "got %s, need %s", balun_tensor_text(g, x), wanted.data);
}

void balun_check_one_type(balun_graph *g, const char *op, const balun_tensor *x,
                          const balun_tensor *y) {
  if (x->node->dtype != y->node->dtype)
    balun_invalid(g, op, "got %s and %s, need one element type", balun_tensor_text(g, x),
                  balun_tensor_text(g, y));
}

void balun_check_rank(balun_graph *g, const char *op, int rank) {
  if (rank < 0)
    balun_invalid(g, op, "got rank %d, need 0 or more", rank);
  if (rank > BALUN_MAX_RANK)
    balun_unsupported(g, op, "a tensor would have %d axes, and the limit is %d", rank,
                      BALUN_MAX_RANK);
}

void balun_check_shape(balun_graph *g, const char *op, const balun_shape *shape) {
  balun_check_rank(g, op, shape->rank);
  int64_t elements = 1;
  for (int k = 0; k < shape->rank; k++) {
    if (shape->dims[k] < 0)
      balun_invalid(g, op, "shape %s has a negative length", balun_shape_text(g, shape));
    if (__builtin_mul_overflow(elements, balun_max(shape->dims[k], 1), &elements) ||
        elements >= BALUN_ELEMENT_LIMIT)
      balun_unsupported(g, op, "shape %s is too large: a tensor has fewer than 2^31 elements",
                        balun_shape_text(g, shape));
  }
}

void balun_check_axis(balun_graph *g, const char *op, const balun_tensor *x, int axis) {
  if (axis < 0 || axis >= x->node->shape.rank)
    balun_invalid(g, op, "%s has no axis %d", balun_tensor_text(g, x), axis);
}

void balun_check_amount(balun_graph *g, const char *op, const char *what, int64_t amount,
                        int64_t lowest) {
  if (amount < lowest)
    balun_invalid(g, op, "got %s %" PRId64 ", need at least %" PRId64, what, amount, lowest);
  if (amount >= BALUN_ELEMENT_LIMIT || amount <= -BALUN_ELEMENT_LIMIT)
    balun_unsupported(g, op, "got %s %" PRId64 ", need a magnitude below 2^31", what, amount);
}

unsigned balun_take_axes(balun_graph *g, const char *op, const char *what, const balun_axes *axes,
                         int rank, unsigned taken) {
  if (axes->count < 0 || axes->count > rank)
    balun_invalid(g, op, "%s lists %d axes, but the rank is %d", what, axes->count, rank);
  for (int k = 0; k < axes->count; k++) {
    int axis = axes->axes[k];
    if (axis < 0 || axis >= rank)
      balun_invalid(g, op, "%s lists axis %d, but the rank is %d", what, axis, rank);
    if (taken >> axis & 1)
      balun_invalid(g, op, "%s lists axis %d, which is already used", what, axis);
    taken |= 1u << axis;
  }
  return taken;
}

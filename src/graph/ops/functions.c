// The public elementwise operations. Most are one core op; the rest are short formulas, which for
// complex operands are in complex.c.
#include "graph/ops/formula.h"

enum { INEXACT = BALUN_FLOATS | BALUN_COMPLEXES };
#define LOWERED BALUN_OP_COUNT

static const struct {
  const char *name;
  int classes;
  balun_op op;
} functions[BALUN_FUNCTION_COUNT] = {
    [BALUN_ADD] = {"add", BALUN_ANY, BALUN_OP_ADD},
    [BALUN_SUBTRACT] = {"subtract", BALUN_NUMBERS, BALUN_OP_SUB},
    [BALUN_MULTIPLY] = {"multiply", BALUN_ANY, BALUN_OP_MUL},
    [BALUN_DIVIDE] = {"divide", BALUN_NUMBERS, BALUN_OP_DIV},
    [BALUN_REMAINDER] = {"remainder", BALUN_REALS, BALUN_OP_REM},
    [BALUN_POWER] = {"power", BALUN_NUMBERS, BALUN_OP_POW},
    [BALUN_ATAN2] = {"atan2", INEXACT, BALUN_OP_ATAN2},
    [BALUN_HYPOT] = {"hypot", BALUN_FLOATS, BALUN_OP_HYPOT},
    [BALUN_MINIMUM] = {"minimum", BALUN_ANY, BALUN_OP_MIN},
    [BALUN_MAXIMUM] = {"maximum", BALUN_ANY, BALUN_OP_MAX},
    [BALUN_AND] = {"and", BALUN_BITS, BALUN_OP_AND},
    [BALUN_OR] = {"or", BALUN_BITS, BALUN_OP_OR},
    [BALUN_XOR] = {"xor", BALUN_BITS, BALUN_OP_XOR},
    [BALUN_SHIFT_LEFT] = {"shift_left", BALUN_INTEGERS, BALUN_OP_SHL},
    [BALUN_SHIFT_RIGHT_ARITHMETIC] = {"shift_right_arithmetic", BALUN_INTEGERS, BALUN_OP_SAR},
    [BALUN_SHIFT_RIGHT_LOGICAL] = {"shift_right_logical", BALUN_INTEGERS, BALUN_OP_SHR},
    [BALUN_EQUAL] = {"equal", BALUN_ANY, BALUN_OP_EQ},
    [BALUN_NOT_EQUAL] = {"not_equal", BALUN_ANY, BALUN_OP_NE},
    [BALUN_LESS] = {"less", BALUN_ANY, BALUN_OP_LT},
    [BALUN_LESS_EQUAL] = {"less_equal", BALUN_ANY, BALUN_OP_LE},
    [BALUN_GREATER] = {"greater", BALUN_ANY, LOWERED},
    [BALUN_GREATER_EQUAL] = {"greater_equal", BALUN_ANY, LOWERED},
    [BALUN_COMPLEX] = {"complex", BALUN_FLOATS, BALUN_OP_COMPLEX},
    [BALUN_NEGATE] = {"negate", BALUN_NUMBERS, BALUN_OP_NEG},
    [BALUN_ABS] = {"abs", BALUN_NUMBERS, BALUN_OP_ABS},
    [BALUN_SIGN] = {"sign", BALUN_NUMBERS, LOWERED},
    [BALUN_NOT] = {"not", BALUN_BITS, BALUN_OP_NOT},
    [BALUN_POPCOUNT] = {"popcount", BALUN_INTEGERS, BALUN_OP_POPCOUNT},
    [BALUN_COUNT_LEADING_ZEROS] = {"count_leading_zeros", BALUN_INTEGERS, BALUN_OP_CLZ},
    [BALUN_IS_FINITE] = {"is_finite", INEXACT, LOWERED},
    [BALUN_FLOOR] = {"floor", BALUN_FLOATS, BALUN_OP_FLOOR},
    [BALUN_CEIL] = {"ceil", BALUN_FLOATS, BALUN_OP_CEIL},
    [BALUN_ROUND_EVEN] = {"round_even", BALUN_FLOATS, BALUN_OP_RINT},
    [BALUN_ROUND_AWAY] = {"round_away", BALUN_FLOATS, BALUN_OP_ROUND},
    [BALUN_SQRT] = {"sqrt", INEXACT, BALUN_OP_SQRT},
    [BALUN_RSQRT] = {"rsqrt", INEXACT, BALUN_OP_RSQRT},
    [BALUN_CBRT] = {"cbrt", INEXACT, BALUN_OP_CBRT},
    [BALUN_EXP] = {"exp", INEXACT, BALUN_OP_EXP},
    [BALUN_EXPM1] = {"expm1", INEXACT, BALUN_OP_EXPM1},
    [BALUN_LOG] = {"log", INEXACT, BALUN_OP_LOG},
    [BALUN_LOG1P] = {"log1p", INEXACT, BALUN_OP_LOG1P},
    [BALUN_LOGISTIC] = {"logistic", INEXACT, LOWERED},
    [BALUN_SIN] = {"sin", INEXACT, BALUN_OP_SIN},
    [BALUN_COS] = {"cos", INEXACT, BALUN_OP_COS},
    [BALUN_TAN] = {"tan", INEXACT, BALUN_OP_TAN},
    [BALUN_TANH] = {"tanh", INEXACT, BALUN_OP_TANH},
    [BALUN_ERF] = {"erf", BALUN_FLOATS, BALUN_OP_ERF},
    [BALUN_ERFC] = {"erfc", BALUN_FLOATS, BALUN_OP_ERFC},
    [BALUN_REAL] = {"real", INEXACT, BALUN_OP_REAL},
    [BALUN_IMAG] = {"imag", INEXACT, BALUN_OP_IMAG},
    [BALUN_CONJ] = {"conj", INEXACT, BALUN_OP_CONJ},
};

balun_op balun_function_op(balun_function f, balun_dtype dtype) {
  if (dtype == BALUN_BOOL && (f == BALUN_ADD || f == BALUN_MAXIMUM))
    return BALUN_OP_OR;
  if (dtype == BALUN_BOOL && (f == BALUN_MULTIPLY || f == BALUN_MINIMUM))
    return BALUN_OP_AND;
  balun_op op = functions[f].op;
  return op != LOWERED && balun_dtype_is(dtype, balun_ops[op].types) ? op : LOWERED;
}

const char *balun_function_name(balun_graph *g, const char *op, balun_function f) {
  if ((unsigned)f >= BALUN_FUNCTION_COUNT)
    balun_invalid(g, op, "got %d, which is no function", (int)f);
  return functions[f].name;
}

int balun_function_classes(balun_function f) {
  return functions[f].classes;
}

// ---- Formulas for real operands

static value sign(balun_graph *g, value x) {
  if (balun_dtype_is(x->dtype, BALUN_INTEGERS))
    return binary(g, BALUN_OP_MIN, binary(g, BALUN_OP_MAX, x, like(g, x, -1)), like(g, x, 1));
  return pick(g, above(g, x, 0), like(g, x, 1), pick(g, below(g, x, 0), like(g, x, -1), x));
}

static value logistic(balun_graph *g, value x) {
  value wide = balun_node_convert(g, x, balun_dtype_computed(x->dtype));
  value decay = unary(g, BALUN_OP_EXP, negate(g, wide));
  return balun_node_convert(g, divide(g, like(g, wide, 1), plus(g, decay, 1)), x->dtype);
}

// Squares and multiplies. A negative exponent gives 0, unless the base is 1 or -1.
static value integer_power(balun_graph *g, value base, value exponent) {
  value result = like(g, base, 1), square = base;
  for (int bit = 0; bit < 8 * (int)balun_dtype_size(base->dtype); bit++) {
    value rest = binary(g, BALUN_OP_SHR, exponent, like(g, base, bit));
    value is_set = equals(g, both(g, rest, like(g, base, 1)), 1);
    result = pick(g, is_set, multiply(g, result, square), result);
    square = multiply(g, square, square);
  }
  if (balun_dtype_is(base->dtype, BALUN_UNSIGNED))
    return result;

  value is_unit = equals(g, unary(g, BALUN_OP_ABS, base), 1);
  return pick(g, below(g, exponent, 0), pick(g, is_unit, result, like(g, base, 0)), result);
}

// The next two are for the types that the core op lacks.

static value lower_binary(balun_graph *g, balun_function f, value x, value y) {
  if (f == BALUN_POWER)
    return integer_power(g, x, y);
  value is_false = unary(g, BALUN_OP_NOT, x);
  return f == BALUN_LESS ? both(g, is_false, y) : either(g, is_false, y);
}

static value lower_unary(balun_graph *g, balun_function f, value x) {
  switch (f) {
  case BALUN_SIGN:
    return sign(g, x);
  case BALUN_IS_FINITE:
    return below(g, unary(g, BALUN_OP_ABS, x), INFINITY);
  case BALUN_LOGISTIC:
    return logistic(g, x);
  case BALUN_IMAG:
    return like(g, x, 0);
  default: // the absolute value of an unsigned number, and a float's real part or conjugate
    return x;
  }
}

// `y` is NULL for one operand.
static value lower(balun_graph *g, balun_function f, value x, value y) {
  if (y && (f == BALUN_GREATER || f == BALUN_GREATER_EQUAL))
    return lower(g, f == BALUN_GREATER ? BALUN_LESS : BALUN_LESS_EQUAL, y, x);

  balun_op op = balun_function_op(f, x->dtype);
  if (op != LOWERED)
    return y ? binary(g, op, x, y) : unary(g, op, x);
  if (balun_dtype_is(x->dtype, BALUN_COMPLEXES))
    return balun_lower_complex(g, f, x, y);
  return y ? lower_binary(g, f, x, y) : lower_unary(g, f, x);
}

// ---- Builders

// Operands with their scalars broadcast, and the lengths of the result.
typedef struct operands {
  value in[3];
  const balun_index *lengths[BALUN_MAX_RANK];
} operands;

static operands align(balun_graph *g, const char *op, int count, balun_tensor *const *tensors) {
  const balun_tensor *widest = tensors[0];
  for (int j = 0; j < count; j++)
    if (balun_operand(g, op, tensors[j])->shape.rank > widest->node->shape.rank)
      widest = tensors[j];

  operands aligned = {0};
  const balun_shape *shape = &widest->node->shape;
  for (int j = 0; j < count; j++) {
    value x = tensors[j]->node;
    if (x->shape.rank && !balun_shapes_match(&x->shape, shape))
      balun_invalid(g, op, "got %s and %s, need one shape or a scalar",
                    balun_tensor_text(g, widest), balun_tensor_text(g, tensors[j]));
    aligned.in[j] = x->shape.rank == shape->rank ? x : balun_spread(g, x, shape);
    for (int k = 0; k < x->shape.rank; k++)
      aligned.lengths[k] = balun_shared_length(g, op, aligned.lengths[k], tensors[j]->lengths[k]);
  }
  return aligned;
}

// An empty result is lowered for one element, only to learn its type.
static balun_tensor *apply(balun_graph *g, balun_function f, const operands *aligned) {
  value x = aligned->in[0], y = aligned->in[1];
  if (!balun_is_empty(&x->shape))
    return balun_tensor_of(g, lower(g, f, x, y), aligned->lengths);

  balun_shape scalar = {0};
  value x_sample = balun_zeros(g, x->dtype, &scalar);
  value y_sample = y ? balun_zeros(g, y->dtype, &scalar) : NULL;
  balun_dtype dtype = lower(g, f, x_sample, y_sample)->dtype;
  return balun_tensor_of(g, balun_zeros(g, dtype, &x->shape), aligned->lengths);
}

balun_tensor *balun_unary(balun_graph *g, balun_function f, balun_tensor *x) {
  BALUN_BUILDER(g, NULL);
  const char *op = balun_function_name(g, "unary", f);
  if (f < BALUN_NEGATE)
    balun_invalid(g, op, "got one operand, need two");
  operands aligned = align(g, op, 1, &x);
  balun_check_class(g, op, x, functions[f].classes);
  return apply(g, f, &aligned);
}

balun_tensor *balun_binary(balun_graph *g, balun_function f, balun_tensor *x, balun_tensor *y) {
  BALUN_BUILDER(g, NULL);
  const char *op = balun_function_name(g, "binary", f);
  if (f >= BALUN_NEGATE)
    balun_invalid(g, op, "got two operands, need one");
  operands aligned = align(g, op, 2, (balun_tensor *[]){x, y});
  balun_check_one_type(g, op, x, y);
  balun_check_class(g, op, x, functions[f].classes);
  if (f == BALUN_COMPLEX && balun_dtype_size(x->node->dtype) < 4)
    balun_invalid(g, op, "got %s, need float32 or float64", balun_tensor_text(g, x));
  return apply(g, f, &aligned);
}

balun_tensor *balun_select(balun_graph *g, balun_tensor *condition, balun_tensor *if_true,
                           balun_tensor *if_false) {
  BALUN_BUILDER(g, NULL);
  const char *op = "select";
  operands aligned = align(g, op, 3, (balun_tensor *[]){condition, if_true, if_false});
  balun_check_class(g, op, condition, BALUN_BOOLS);
  balun_check_one_type(g, op, if_true, if_false);

  const value *in = aligned.in;
  value result = balun_is_empty(&in[1]->shape) ? in[1] : pick(g, in[0], in[1], in[2]);
  return balun_tensor_of(g, result, aligned.lengths);
}

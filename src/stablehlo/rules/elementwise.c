// Rules for the ops that work element by element and that the builders have, or nearly have.
#include <stdlib.h>
#include <string.h>

#include "stablehlo/lower.h"

// A narrow integer's byte has more bits than the integer. These move it to the top of the byte.
static int spare_bits(const balun_site *s) {
  const balun_narrow_type *narrow = balun_site_operand(s, 0)->narrow;
  return narrow && balun_tensor_is(s->in[0], BALUN_INTEGERS) ? 8 - narrow->bits : 0;
}

static balun_tensor *top_aligned(const balun_site *s) {
  return balun_with_number(s->g, BALUN_SHIFT_LEFT, s->in[0], spare_bits(s));
}

static void lower_unary(balun_site *s) {
  balun_function f = (balun_function)s->rule->variant;
  if (spare_bits(s) && (f == BALUN_POPCOUNT || f == BALUN_COUNT_LEADING_ZEROS))
    s->out[0] = balun_with_number(s->g, BALUN_MINIMUM, balun_unary(s->g, f, top_aligned(s)),
                                  8 - spare_bits(s));
  else
    s->out[0] = balun_unary(s->g, f, s->in[0]);
}

static void lower_binary(balun_site *s) {
  balun_function f = (balun_function)s->rule->variant;
  if (spare_bits(s) && (f == BALUN_SHIFT_RIGHT_ARITHMETIC || f == BALUN_SHIFT_RIGHT_LOGICAL))
    s->in[0] = balun_with_number(s->g, f, top_aligned(s), spare_bits(s));
  s->out[0] = balun_binary(s->g, f, s->in[0], s->in[1]);
}

static void lower_compare(balun_site *s) {
  static const char *const directions[] = {"EQ", "NE", "LT", "LE", "GT", "GE", NULL};
  static const balun_function functions[] = {BALUN_EQUAL,   BALUN_NOT_EQUAL,
                                             BALUN_LESS,    BALUN_LESS_EQUAL,
                                             BALUN_GREATER, BALUN_GREATER_EQUAL};
  static const char *const types[] = {"TOTALORDER", "NOTYPE", "FLOAT", "SIGNED", "UNSIGNED", NULL};
  balun_function f = functions[balun_site_choice(s, "comparison_direction|0", directions)];

  balun_tensor *x = s->in[0], *y = s->in[1];
  if (balun_site_has(s, "compare_type|1") && balun_site_choice(s, "compare_type|1", types) == 0) {
    x = balun_order_key(s->g, x);
    y = balun_order_key(s->g, y);
  }
  s->out[0] = balun_binary(s->g, f, x, y);
}

static void lower_select(balun_site *s) {
  s->out[0] = balun_select(s->g, s->in[0], s->in[1], s->in[2]);
}

static void lower_clamp(balun_site *s) {
  balun_tensor *raised = balun_binary(s->g, BALUN_MAXIMUM, s->in[1], s->in[0]);
  s->out[0] = balun_binary(s->g, BALUN_MINIMUM, raised, s->in[2]);
}

// Floats saturate as they become integers, and are rounded only once.
static void lower_convert(balun_site *s) {
  balun_graph *g = s->g;
  const balun_mlir_type *type = balun_site_result(s, 0);
  balun_dtype dtype = balun_site_dtype(s, 0);
  balun_tensor *x = s->in[0];
  if (type->narrow && dtype == BALUN_F32 && balun_tensor_dtype(x) == BALUN_F64)
    x = balun_narrowed(g, type, x);
  s->out[0] = balun_convert(g, x, dtype);

  if (type->narrow && balun_dtype_is(dtype, BALUN_INTEGERS) && balun_tensor_is(x, BALUN_FLOATS)) {
    int count = 1 << type->narrow->bits, lowest = dtype == BALUN_I8 ? -count / 2 : 0;
    balun_tensor *raised = balun_with_number(g, BALUN_MAXIMUM, s->out[0], lowest);
    s->out[0] = balun_with_number(g, BALUN_MINIMUM, raised, lowest + count - 1);
  }
}

// ---- reduce_precision, on the bits of the float

typedef struct float_format {
  int64_t exponent, mantissa; // bits
} float_format;

static float_format format_of(balun_dtype dtype) {
  return dtype == BALUN_F16    ? (float_format){5, 10}
         : dtype == BALUN_BF16 ? (float_format){8, 7}
         : dtype == BALUN_F32  ? (float_format){8, 23}
                               : (float_format){11, 52};
}

static float_format read_format(const balun_site *s) {
  if (!balun_site_has(s, "format"))
    return (float_format){balun_site_integer(s, "exponent_bits"),
                          balun_site_integer(s, "mantissa_bits")};

  const char *text = balun_site_text(s, "format");
  char *rest = (char *)text;
  float_format format = {-1, -1};
  if (*rest == 'e')
    format.exponent = strtoll(rest + 1, &rest, 10);
  if (*rest == 'm')
    format.mantissa = strtoll(rest + 1, &rest, 10);
  if (*rest)
    balun_site_invalid(s, "the format must look like e5m10, not %.60s", text);
  return format;
}

static balun_tensor *with_bits(balun_graph *g, balun_function f, balun_tensor *x, uint64_t bits) {
  return balun_binary(g, f, x, balun_scalar_bits(g, balun_tensor_dtype(x), bits));
}

// To the nearest, and to even from halfway. A carry out of the mantissa raises the exponent.
static balun_tensor *round_mantissa(balun_graph *g, balun_tensor *bits, int64_t dropped) {
  uint64_t last_kept = (uint64_t)1 << dropped;
  balun_tensor *shifted = with_bits(g, BALUN_SHIFT_RIGHT_LOGICAL, bits, (uint64_t)dropped);
  balun_tensor *bias =
      with_bits(g, BALUN_ADD, with_bits(g, BALUN_AND, shifted, 1), last_kept / 2 - 1);
  return with_bits(g, BALUN_AND, balun_binary(g, BALUN_ADD, bits, bias), -last_kept);
}

// What overflows becomes infinite, and what would be subnormal becomes zero.
static balun_tensor *narrow_exponent(balun_graph *g, balun_tensor *bits, float_format from,
                                     int64_t exponent_bits) {
  uint64_t bias = ((uint64_t)1 << (from.exponent - 1)) - 1;
  uint64_t reach = ((uint64_t)1 << (exponent_bits - 1)) - 1;
  uint64_t exponent_mask = (2 * bias + 1) << from.mantissa;

  balun_tensor *exponent = with_bits(g, BALUN_AND, bits, exponent_mask);
  balun_tensor *zero =
      with_bits(g, BALUN_AND, bits, (uint64_t)1 << (from.exponent + from.mantissa));
  balun_tensor *overflows = with_bits(g, BALUN_GREATER, exponent, (bias + reach) << from.mantissa);
  balun_tensor *underflows =
      with_bits(g, BALUN_LESS_EQUAL, exponent, (bias - reach) << from.mantissa);
  return balun_select(g, overflows, with_bits(g, BALUN_OR, zero, exponent_mask),
                      balun_select(g, underflows, zero, bits));
}

static void lower_reduce_precision(balun_site *s) {
  balun_graph *g = s->g;
  balun_tensor *x = s->in[0];
  balun_dtype dtype = balun_tensor_dtype(x);
  float_format from = format_of(dtype), to = read_format(s);
  if (!balun_dtype_is(dtype, BALUN_FLOATS) || to.exponent < 1 || to.mantissa < 0)
    balun_site_invalid(s, "it needs floats, and a format with at least one exponent bit");

  balun_tensor *bits = balun_float_bits(g, x);
  if (to.mantissa < from.mantissa)
    bits = round_mantissa(g, bits, from.mantissa - to.mantissa);
  if (to.exponent < from.exponent)
    bits = narrow_exponent(g, bits, from, to.exponent);

  // A format without a mantissa has no NaN.
  balun_tensor *nan = to.mantissa ? x : balun_identity(g, BALUN_MINIMUM, dtype);
  s->out[0] =
      balun_select(g, balun_binary(g, BALUN_NOT_EQUAL, x, x), nan, balun_bitcast(g, bits, dtype));
}

#define UNARY(name, function) \
  { name, 1, 1, lower_unary, function, true }
#define BINARY(name, function) \
  { name, 2, 1, lower_binary, function, true }

const balun_rule balun_elementwise_rules[] = {
    BINARY("stablehlo.add", BALUN_ADD),
    BINARY("stablehlo.subtract", BALUN_SUBTRACT),
    BINARY("stablehlo.multiply", BALUN_MULTIPLY),
    BINARY("stablehlo.divide", BALUN_DIVIDE),
    BINARY("stablehlo.remainder", BALUN_REMAINDER),
    BINARY("stablehlo.power", BALUN_POWER),
    BINARY("stablehlo.atan2", BALUN_ATAN2),
    BINARY("stablehlo.minimum", BALUN_MINIMUM),
    BINARY("stablehlo.maximum", BALUN_MAXIMUM),
    BINARY("stablehlo.and", BALUN_AND),
    BINARY("stablehlo.or", BALUN_OR),
    BINARY("stablehlo.xor", BALUN_XOR),
    BINARY("stablehlo.shift_left", BALUN_SHIFT_LEFT),
    BINARY("stablehlo.shift_right_arithmetic", BALUN_SHIFT_RIGHT_ARITHMETIC),
    BINARY("stablehlo.shift_right_logical", BALUN_SHIFT_RIGHT_LOGICAL),
    BINARY("stablehlo.complex", BALUN_COMPLEX),

    UNARY("stablehlo.negate", BALUN_NEGATE),
    UNARY("stablehlo.abs", BALUN_ABS),
    UNARY("stablehlo.sign", BALUN_SIGN),
    UNARY("stablehlo.not", BALUN_NOT),
    UNARY("stablehlo.popcnt", BALUN_POPCOUNT),
    UNARY("stablehlo.count_leading_zeros", BALUN_COUNT_LEADING_ZEROS),
    UNARY("stablehlo.is_finite", BALUN_IS_FINITE),
    UNARY("stablehlo.floor", BALUN_FLOOR),
    UNARY("stablehlo.ceil", BALUN_CEIL),
    UNARY("stablehlo.round_nearest_even", BALUN_ROUND_EVEN),
    UNARY("stablehlo.round_nearest_afz", BALUN_ROUND_AWAY),
    UNARY("stablehlo.sqrt", BALUN_SQRT),
    UNARY("stablehlo.rsqrt", BALUN_RSQRT),
    UNARY("stablehlo.cbrt", BALUN_CBRT),
    UNARY("stablehlo.exponential", BALUN_EXP),
    UNARY("stablehlo.exponential_minus_one", BALUN_EXPM1),
    UNARY("stablehlo.log", BALUN_LOG),
    UNARY("stablehlo.log_plus_one", BALUN_LOG1P),
    UNARY("stablehlo.logistic", BALUN_LOGISTIC),
    UNARY("stablehlo.sine", BALUN_SIN),
    UNARY("stablehlo.cosine", BALUN_COS),
    UNARY("stablehlo.tan", BALUN_TAN),
    UNARY("stablehlo.tanh", BALUN_TANH),
    UNARY("stablehlo.real", BALUN_REAL),
    UNARY("stablehlo.imag", BALUN_IMAG),
    UNARY("chlo.tan", BALUN_TAN),
    UNARY("chlo.erf", BALUN_ERF),
    UNARY("chlo.erfc", BALUN_ERFC),
    UNARY("chlo.conj", BALUN_CONJ),

    {"stablehlo.compare", 2, 1, lower_compare, 0, true},
    {"stablehlo.select", 3, 1, lower_select, 0, true},
    {"stablehlo.clamp", 3, 1, lower_clamp, 0, true},
    {"stablehlo.convert", 1, 1, lower_convert, 0, true},
    {"stablehlo.uniform_quantize", 1, 1, lower_convert, 0, true},
    {"stablehlo.uniform_dequantize", 1, 1, lower_convert, 0, true},
    {"stablehlo.reduce_precision", 1, 1, lower_reduce_precision, 0, true},
    {0},
};

// Element types that the graph lacks, made of ordinary nodes around each op's rule.
//
// A narrow float is held as a float32 and a narrow integer in a byte, and each op's results are
// rounded or wrapped to the values that the type has. A quantized tensor is held as its stored
// integers; an op that computes gets real numbers, and its results are quantized again.
#include "stablehlo/lower.h"

#include <math.h>
#include <string.h>

// ---- Narrow types

static unsigned sign_code(const balun_narrow_type *type) {
  return 1U << (type->bits - 1);
}

static unsigned largest_code(const balun_narrow_type *type) {
  unsigned code = type->kind == BALUN_NARROW_POWER_OF_TWO ? 255 : sign_code(type) - 1;
  while (!isfinite(balun_narrow_value(type, code)))
    code--;
  return code;
}

static double smallest_normal(const balun_narrow_type *type) {
  return ldexp(1, (type->kind != BALUN_NARROW_POWER_OF_TWO) - type->bias);
}

static balun_tensor *replace(balun_graph *g, balun_tensor *x, balun_tensor *where, double value) {
  return balun_select(g, where, balun_scalar(g, balun_tensor_dtype(x), value), x);
}

static balun_tensor *has_sign_bit(balun_graph *g, balun_tensor *x) {
  return balun_with_number(g, BALUN_LESS, balun_float_bits(g, x), 0);
}

// To the nearest multiple of the step between the type's values near x, and to even from halfway.
static balun_tensor *round_magnitude(balun_graph *g, const balun_narrow_type *type,
                                     balun_tensor *x) {
  balun_dtype dtype = balun_tensor_dtype(x);
  balun_tensor *exponent_mask = balun_float_bits(g, balun_scalar(g, dtype, INFINITY));
  balun_tensor *power =
      balun_bitcast(g, balun_binary(g, BALUN_AND, balun_float_bits(g, x), exponent_mask), dtype);
  power = balun_with_number(g, BALUN_MAXIMUM, power, smallest_normal(type));
  balun_tensor *step = balun_with_number(g, BALUN_MULTIPLY, power, ldexp(1, -type->mantissa_bits));

  balun_tensor *steps = balun_unary(g, BALUN_ROUND_EVEN, balun_binary(g, BALUN_DIVIDE, x, step));
  return balun_select(g, balun_unary(g, BALUN_IS_FINITE, x),
                      balun_binary(g, BALUN_MULTIPLY, steps, step), x);
}

static balun_tensor *round_float(balun_graph *g, const balun_narrow_type *type, balun_tensor *x) {
  double largest = balun_narrow_value(type, largest_code(type));
  double overflow = type->kind == BALUN_NARROW_IEEE     ? INFINITY
                    : type->kind == BALUN_NARROW_FINITE ? largest
                                                        : NAN;
  balun_tensor *y = round_magnitude(g, type, balun_unary(g, BALUN_ABS, x));
  y = replace(g, y, balun_with_number(g, BALUN_GREATER, y, largest), overflow);
  if (type->kind == BALUN_NARROW_POWER_OF_TWO)
    return replace(g, balun_with_number(g, BALUN_MAXIMUM, y, smallest_normal(type)),
                   balun_with_number(g, BALUN_LESS_EQUAL, x, 0), NAN);

  y = balun_select(g, has_sign_bit(g, x), balun_unary(g, BALUN_NEGATE, y), y);
  if (type->kind == BALUN_NARROW_FINITE)
    return replace(g, y, balun_binary(g, BALUN_NOT_EQUAL, x, x), -0.0);
  if (type->kind == BALUN_NARROW_UNSIGNED_ZERO)
    return replace(g, y, balun_with_number(g, BALUN_EQUAL, y, 0), 0);
  return y;
}

balun_tensor *balun_narrowed(balun_graph *g, const balun_mlir_type *type, balun_tensor *x) {
  const balun_narrow_type *narrow = type->narrow;
  if (!narrow)
    return x;
  if (narrow->kind != BALUN_NARROW_INTEGER)
    return round_float(g, narrow, x);

  balun_function down =
      narrow->dtype == BALUN_I8 ? BALUN_SHIFT_RIGHT_ARITHMETIC : BALUN_SHIFT_RIGHT_LOGICAL;
  int spare = 8 - narrow->bits;
  return balun_with_number(g, down, balun_with_number(g, BALUN_SHIFT_LEFT, x, spare), spare);
}

static unsigned nan_code(const balun_narrow_type *type) {
  if (type->kind == BALUN_NARROW_IEEE)
    return largest_code(type) + 1 + (1U << (type->mantissa_bits - 1));
  return largest_code(type) + 1;
}

static balun_tensor *encode_float(balun_graph *g, const balun_narrow_type *type, balun_tensor *x) {
  int m = type->mantissa_bits;
  balun_tensor *magnitude = balun_unary(g, BALUN_ABS, x);
  balun_tensor *code =
      balun_with_number(g, BALUN_SHIFT_RIGHT_LOGICAL, balun_float_bits(g, magnitude), 23 - m);
  code = balun_with_number(g, BALUN_SUBTRACT, code, (127 - type->bias) << m);
  code = balun_with_number(g, BALUN_MINIMUM, code, largest_code(type) + 1);
  code = replace(g, code, balun_binary(g, BALUN_NOT_EQUAL, x, x), nan_code(type));
  if (type->kind == BALUN_NARROW_POWER_OF_TWO)
    return code;

  balun_tensor *steps =
      balun_with_number(g, BALUN_MULTIPLY, magnitude, ldexp(1, type->bias + m - 1));
  code = balun_select(g, balun_with_number(g, BALUN_LESS, magnitude, smallest_normal(type)),
                      balun_convert(g, steps, BALUN_I32), code);
  return balun_select(g, has_sign_bit(g, x), balun_with_number(g, BALUN_OR, code, sign_code(type)),
                      code);
}

balun_tensor *balun_narrow_encode(balun_graph *g, const balun_mlir_type *type, balun_tensor *x) {
  if (!type->narrow)
    return x;
  if (type->narrow->kind != BALUN_NARROW_INTEGER)
    return balun_convert(g, encode_float(g, type->narrow, x), BALUN_U8);
  return balun_with_number(g, BALUN_AND, balun_convert(g, x, BALUN_U8),
                           (1 << type->narrow->bits) - 1);
}

balun_tensor *balun_narrow_decode(balun_graph *g, const balun_mlir_type *type, balun_tensor *x) {
  if (!type->narrow)
    return x;
  if (type->narrow->kind == BALUN_NARROW_INTEGER)
    return balun_narrowed(g, type, balun_convert(g, x, type->dtype));

  float values[256];
  for (unsigned code = 0; code < 256; code++)
    values[code] = balun_narrow_value(type->narrow, code);
  balun_gather_config lookup = {.collapsed_slice_dims = {1, {0}},
                                .start_index_map = {1, {0}},
                                .index_vector_dim = balun_rank(x),
                                .slice_sizes = {1}};
  return balun_gather(g, balun_constant(g, BALUN_F32, (balun_shape){1, {256}}, values),
                      balun_convert(g, x, BALUN_I32), &lookup);
}

// ---- Quantized types, step by step as the specification has them

// Scales or zero points, spread over x.
static balun_tensor *parameters(const balun_site *s, const balun_quantization *q,
                                const double *values, balun_dtype dtype, const balun_tensor *x) {
  if (q->axis < 0)
    return balun_scalar(s->g, dtype, values[0]);
  if (q->axis >= balun_rank(x))
    balun_site_invalid(s, "the quantized dimension must be below %d", balun_rank(x));

  void *data = balun_allocate(s->arena, (size_t)q->scales.count, balun_dtype_size(dtype));
  for (int i = 0; i < q->scales.count; i++)
    balun_element_store(dtype, data, i, balun_element_of(dtype, values[i]));
  balun_tensor *vector = balun_constant(s->g, dtype, (balun_shape){1, {q->scales.count}}, data);
  return balun_broadcast(s->g, vector, *balun_tensor_shape(x), &q->axis);
}

balun_tensor *balun_quantize(const balun_site *s, const balun_mlir_type *type, balun_tensor *x) {
  const balun_quantization *q = type->quantization;
  if (!q)
    return x;

  balun_graph *g = s->g;
  x = balun_binary(g, BALUN_DIVIDE, x, parameters(s, q, q->scales.items, q->expressed, x));
  x = balun_binary(g, BALUN_ADD, x, parameters(s, q, q->zero_points.items, q->expressed, x));
  x = balun_convert(g, balun_unary(g, BALUN_ROUND_EVEN, x), type->dtype);
  x = balun_with_number(g, BALUN_MAXIMUM, x, q->lowest);
  return balun_with_number(g, BALUN_MINIMUM, x, q->highest);
}

balun_tensor *balun_dequantize(const balun_site *s, const balun_mlir_type *type, balun_tensor *x) {
  const balun_quantization *q = type->quantization;
  if (!q)
    return x;

  balun_graph *g = s->g;
  balun_dtype wide = balun_dtype_size(type->dtype) < 4 ? BALUN_I32 : BALUN_I64;
  x = balun_binary(g, BALUN_SUBTRACT, balun_convert(g, x, wide),
                   parameters(s, q, q->zero_points.items, wide, x));
  return balun_binary(g, BALUN_MULTIPLY, balun_convert(g, x, q->expressed),
                      parameters(s, q, q->scales.items, q->expressed, x));
}

// ---- Around a rule

bool balun_only_moves(const balun_site *s) {
  static const char movers[] =
      "constant|reshape|dynamic_reshape|broadcast|broadcast_in_dim|dynamic_broadcast_in_dim|"
      "transpose|reverse|slice|dynamic_slice|real_dynamic_slice|dynamic_update_slice|pad|"
      "dynamic_pad|concatenate|gather|dynamic_gather|bitcast_convert|sort|map|call|composite|"
      "scan|while|if|case|tuple|get_tuple_element|optimization_barrier";
  const char *dot = strchr(s->op->name, '.');
  return dot && balun_is_among(dot + 1, movers);
}

const balun_mlir_type *balun_site_operand(const balun_site *s, int number) {
  if (number >= s->op->operands.count)
    balun_site_invalid(s, "operand %d is missing", number);
  return s->values[s->op->operands.items[number]].type;
}

balun_dtype balun_site_dtype(const balun_site *s, int number) {
  const balun_mlir_type *type = balun_site_result(s, number);
  return s->dequantized && type->quantization ? type->quantization->expressed : type->dtype;
}

static void dequantize_operands(balun_site *s) {
  balun_tensor **next = s->in;
  BALUN_EACH (operand, s->op->operands) {
    const balun_mlir_type *type = s->values[*operand].type;
    if (type->quantization)
      *next = balun_dequantize(s, type, *next);
    next += type->n_tensors;
  }
}

static void settle_results(balun_site *s) {
  balun_tensor **next = s->out;
  BALUN_EACH (result, s->op->results) {
    const balun_mlir_type *type = *result;
    if (type->quantization)
      *next = balun_quantize(s, type, *next);
    else if (type->narrow && balun_tensor_dtype(*next) == type->dtype)
      *next = balun_narrowed(s->g, type, *next);
    next += type->n_tensors;
  }
}

static bool has_foreign_elements(const balun_site *s) {
  BALUN_EACH (operand, s->op->operands)
    if (s->values[*operand].type->quantization)
      return true;
  BALUN_EACH (type, s->op->results)
    if ((*type)->quantization || (*type)->narrow)
      return true;
  return false;
}

void balun_apply_rule(balun_site *s) {
  if (!has_foreign_elements(s) || balun_only_moves(s)) {
    s->rule->lower(s);
    return;
  }
  s->dequantized = true;
  dequantize_operands(s);
  s->rule->lower(s);
  settle_results(s);
}

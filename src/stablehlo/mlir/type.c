// Parses and spells types. One that Balun lacks is no syntax error: it parses, and remembers what
// to say once an op with a known place uses it.
#include "stablehlo/mlir/parser.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "graph/scalar.h"

enum { MAX_TUPLE_TENSORS = 1 << 16, MAX_TUPLE_DEPTH = 32, MAX_QUOTED_BYTES = 60 };

static const char *const element_names[BALUN_DTYPE_COUNT] = {
    [BALUN_BOOL] = "i1",           [BALUN_I8] = "i8",
    [BALUN_I16] = "i16",           [BALUN_I32] = "i32",
    [BALUN_I64] = "i64",           [BALUN_U8] = "ui8",
    [BALUN_U16] = "ui16",          [BALUN_U32] = "ui32",
    [BALUN_U64] = "ui64",          [BALUN_F16] = "f16",
    [BALUN_BF16] = "bf16",         [BALUN_F32] = "f32",
    [BALUN_F64] = "f64",           [BALUN_C64] = "complex<f32>",
    [BALUN_C128] = "complex<f64>",
};

static const balun_narrow_type narrow_types[] = {
    {"i2", BALUN_I8, BALUN_NARROW_INTEGER, 2, 0, 0},
    {"i4", BALUN_I8, BALUN_NARROW_INTEGER, 4, 0, 0},
    {"ui2", BALUN_U8, BALUN_NARROW_INTEGER, 2, 0, 0},
    {"ui4", BALUN_U8, BALUN_NARROW_INTEGER, 4, 0, 0},
    {"f4E2M1FN", BALUN_F32, BALUN_NARROW_FINITE, 4, 1, 1},
    {"f6E2M3FN", BALUN_F32, BALUN_NARROW_FINITE, 6, 3, 1},
    {"f6E3M2FN", BALUN_F32, BALUN_NARROW_FINITE, 6, 2, 3},
    {"f8E3M4", BALUN_F32, BALUN_NARROW_IEEE, 8, 4, 3},
    {"f8E4M3", BALUN_F32, BALUN_NARROW_IEEE, 8, 3, 7},
    {"f8E4M3FN", BALUN_F32, BALUN_NARROW_NAN_ONLY, 8, 3, 7},
    {"f8E4M3FNUZ", BALUN_F32, BALUN_NARROW_UNSIGNED_ZERO, 8, 3, 8},
    {"f8E4M3B11FNUZ", BALUN_F32, BALUN_NARROW_UNSIGNED_ZERO, 8, 3, 11},
    {"f8E5M2", BALUN_F32, BALUN_NARROW_IEEE, 8, 2, 15},
    {"f8E5M2FNUZ", BALUN_F32, BALUN_NARROW_UNSIGNED_ZERO, 8, 2, 16},
    {"f8E8M0FNU", BALUN_F32, BALUN_NARROW_POWER_OF_TWO, 8, 0, 127},
};

float balun_narrow_value(const balun_narrow_type *type, unsigned code) {
  if (type->kind == BALUN_NARROW_POWER_OF_TWO)
    return code == 255 ? NAN : ldexpf(1, (int)code - type->bias);

  int m = type->mantissa_bits, all_ones = (1 << (type->bits - 1)) - 1;
  int magnitude = (int)code & all_ones, exponent = magnitude >> m;
  int mantissa = magnitude - (exponent << m);
  bool is_negative = code >> (type->bits - 1) & 1;

  float value = exponent ? ldexpf((float)(mantissa + (1 << m)), exponent - type->bias - m)
                         : ldexpf((float)mantissa, 1 - type->bias - m);
  if (type->kind == BALUN_NARROW_IEEE && exponent == all_ones >> m)
    value = mantissa ? NAN : INFINITY;
  if (type->kind == BALUN_NARROW_NAN_ONLY && magnitude == all_ones)
    value = NAN;
  if (type->kind == BALUN_NARROW_UNSIGNED_ZERO && is_negative && !magnitude)
    value = NAN;
  return is_negative ? -value : value;
}

const char *balun_mlir_spell(balun_arena *arena, balun_dtype dtype, const balun_shape *shape) {
  balun_text text = {.arena = arena};
  balun_print(&text, "tensor<");
  for (int k = 0; k < shape->rank; k++)
    balun_print(&text, "%" PRId64 "x", shape->dims[k]);
  balun_print(&text, "%s>", element_names[dtype]);
  return text.data;
}

// Skips a name and its parameters, and describes them.
static const char *skip_foreign_type(balun_parser *p) {
  const char *start = p->at;
  if (balun_parser_sees(p, "!"))
    balun_parser_name(p);
  else if (balun_is_letter(balun_parser_peek(p, 0)))
    balun_parser_word(p, "a type");
  else
    balun_parser_expected(p, "a type");

  if (balun_parser_sees(p, "<"))
    balun_parser_skip_group(p);
  int length = (int)balun_min(p->last_end - start, MAX_QUOTED_BYTES);
  return balun_format(p->arena, "the type %.*s", length, start);
}

static bool accept_number_type(balun_parser *p, balun_mlir_type *type) {
  for (int dtype = 0; dtype < BALUN_DTYPE_COUNT; dtype++)
    if (balun_parser_accept(p, element_names[dtype])) {
      type->dtype = (balun_dtype)dtype;
      return true;
    }
  for (int i = 0; i < BALUN_COUNT(narrow_types); i++)
    if (balun_parser_accept(p, narrow_types[i].name)) {
      type->narrow = &narrow_types[i];
      type->dtype = type->narrow->dtype;
      return true;
    }
  return false;
}

// ---- Quantized types

static double parse_real(balun_parser *p) {
  return balun_mlir_real(p->source, balun_parse_attribute(p, false));
}

// As in `i8`, `u4` or `i8<-127:127>`.
static void parse_storage(balun_parser *p, balun_mlir_type *type, balun_quantization *q) {
  const char *at = p->at, *name = balun_parser_word(p, "an integer type");
  const char *digits = name + strspn(name, "sui");
  if (digits == name || !balun_is_among(digits, "2|4|8|16|32"))
    balun_syntax_error(p->source, at, "expected an integer type of 2, 4, 8, 16 or 32 bits");

  int bits = (int)strtol(digits, NULL, 10);
  bool is_signed = name[0] != 'u';
  type->dtype = (is_signed ? BALUN_I8 : BALUN_U8) + (bits > 8) + (bits > 16);
  for (int i = 0; i < BALUN_COUNT(narrow_types); i++)
    if (narrow_types[i].dtype == type->dtype && narrow_types[i].bits == bits)
      type->narrow = &narrow_types[i];

  q->lowest = is_signed ? -ldexp(1, bits - 1) : 0;
  q->highest = q->lowest + ldexp(1, bits) - 1;
  if (balun_parser_accept(p, "<")) {
    q->lowest = fmax(q->lowest, parse_real(p));
    balun_parser_expect(p, ":");
    q->highest = fmin(q->highest, parse_real(p));
    balun_parser_expect(p, ">");
  }
}

static void parse_scale(balun_parser *p, balun_quantization *q) {
  BALUN_PUSH(p->arena, q->scales, parse_real(p));
  BALUN_PUSH(p->arena, q->zero_points, balun_parser_accept(p, ":") ? parse_real(p) : 0);
}

// <i8:f32, 0.5:-20> or <i8:f32:0, {0.1:-30, 0.5}>
static void parse_quantized(balun_parser *p, balun_mlir_type *type) {
  balun_quantization *q = BALUN_NEW(p->arena, balun_quantization, 1);
  balun_parser_expect(p, "<");
  parse_storage(p, type, q);
  balun_parser_expect(p, ":");

  const char *at = p->at;
  balun_mlir_type expressed = {0};
  if (!accept_number_type(p, &expressed) || expressed.narrow ||
      !balun_dtype_is(expressed.dtype, BALUN_FLOATS))
    balun_syntax_error(p->source, at, "expected f16, bf16, f32 or f64");
  q->expressed = expressed.dtype;

  q->axis = -1;
  if (balun_parser_accept(p, ":"))
    q->axis = (int)balun_min(balun_parser_digits(p, "the quantized dimension"), BALUN_MAX_RANK);
  balun_parser_expect(p, ",");
  if (q->axis < 0) {
    parse_scale(p, q);
  } else {
    balun_parser_expect(p, "{");
    for (int i = 0; balun_parser_more(p, i, "}"); i++)
      parse_scale(p, q);
  }
  balun_parser_expect(p, ">");
  type->quantization = q;
}

// ---- Tensors and tuples

static const balun_mlir_type *accept_alias(balun_parser *p) {
  if (!balun_parser_sees(p, "!"))
    return NULL;
  balun_parser ahead = *p;
  const char *name = balun_parser_name(&ahead);
  const balun_mlir_type *type = balun_table_find(&p->type_aliases, name, strlen(name));
  if (type)
    *p = ahead;
  return type;
}

static void parse_element_type(balun_parser *p, balun_mlir_type *type) {
  const char *at = p->at;
  const balun_mlir_type *alias = accept_alias(p);
  if (alias) {
    type->dtype = alias->dtype;
    type->narrow = alias->narrow;
    type->quantization = alias->quantization;
    if (!alias->quantization)
      type->unsupported = "an alias of an element type that is not quantized";
  } else if (balun_parser_accept(p, "!quant.uniform")) {
    parse_quantized(p, type);
  } else if (!accept_number_type(p, type)) {
    type->unsupported = skip_foreign_type(p);
  }

  const balun_quantization *q = type->quantization;
  if (q && q->axis >= 0 && !type->unsupported &&
      (q->axis >= type->shape.rank || type->shape.dims[q->axis] != q->scales.count))
    balun_syntax_error(p->source, at, "expected a scale for each position of dimension %d",
                       q->axis);
}

static void parse_tensor(balun_parser *p, balun_mlir_type *type) {
  balun_parser_expect(p, "<");
  int64_t elements = 1;
  for (;;) {
    int64_t extent = 1;
    if (balun_parser_accept(p, "?"))
      type->dynamic |= 1U << type->shape.rank;
    else if (balun_parser_accept(p, "*"))
      type->unsupported = "a dynamic shape";
    else if (balun_is_digit(balun_parser_peek(p, 0)))
      extent = balun_parser_digits(p, "a dimension");
    else
      break;
    if (balun_parser_peek(p, 0) != 'x')
      balun_parser_expected(p, "'x' after a dimension");
    balun_parser_advance(p, 1);

    if (type->shape.rank == BALUN_MAX_RANK) {
      type->unsupported = balun_format(p->arena, "a rank above %d", BALUN_MAX_RANK);
    } else if (extent > BALUN_MLIR_MAX_INTEGER / elements) {
      type->unsupported = "a tensor of more than 2^40 elements";
    } else {
      type->shape.dims[type->shape.rank++] = extent;
      elements *= balun_max(extent, 1);
    }
  }

  parse_element_type(p, type);
  if (balun_parser_accept(p, ","))
    balun_parse_attribute(p, true); // the encoding
  balun_parser_expect(p, ">");
}

static void parse_tuple(balun_parser *p, balun_mlir_type *type) {
  type->is_tuple = true;
  type->n_tensors = 0;
  balun_parser_expect(p, "<");
  for (int i = 0; balun_parser_more(p, i, ">"); i++) {
    const balun_mlir_type *member = balun_parse_type(p);
    BALUN_PUSH(p->arena, type->members, member);
    type->depth = (int)balun_max(type->depth, member->depth + 1);
    if (member->unsupported)
      type->unsupported = member->unsupported;
    else if (type->n_tensors + member->n_tensors > MAX_TUPLE_TENSORS)
      type->unsupported = "a tuple of more than 65536 tensors";
    else
      type->n_tensors += member->n_tensors;
  }
  if (type->depth > MAX_TUPLE_DEPTH)
    type->unsupported = "a tuple nested more than 32 deep";
}

const balun_mlir_type *balun_parse_type(balun_parser *p) {
  const balun_mlir_type *known = accept_alias(p);
  if (known)
    return known;

  balun_mlir_type *type = BALUN_NEW(p->arena, balun_mlir_type, 1);
  type->n_tensors = 1;
  balun_parser_enter(p);
  if (balun_parser_accept(p, "tensor"))
    parse_tensor(p, type);
  else if (balun_parser_accept(p, "tuple"))
    parse_tuple(p, type);
  else if (balun_parser_accept(p, "!stablehlo.token"))
    type->shape = (balun_shape){1, {0}}; // it only orders effects, so an empty tensor will do
  else if (balun_parser_accept(p, "!quant.uniform"))
    parse_quantized(p, type);
  else
    type->unsupported = skip_foreign_type(p);
  balun_parser_leave(p);
  return type;
}

balun_mlir_types balun_parse_types(balun_parser *p) {
  balun_mlir_types types = {0};
  if (!balun_parser_accept(p, "("))
    BALUN_PUSH(p->arena, types, balun_parse_type(p));
  else
    for (int i = 0; balun_parser_more(p, i, ")"); i++)
      BALUN_PUSH(p->arena, types, balun_parse_type(p));
  return types;
}

// The reference meaning of the elementwise operations, one element at a time.
//
// Everything is computed in 64 bits and then narrowed once: an integer wraps to its width, and a
// float rounds to nearest even. A double has more than twice the digits of any narrower float, so
// their sums, products, quotients and square roots come out correctly rounded.
#include "graph/scalar.h"

#include <assert.h>
#include <complex.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"

// ---- Floating-point formats

typedef struct float_format {
  int exponent_bits, fraction_bits;
} float_format;

static const float_format formats[BALUN_DTYPE_COUNT] = {
    [BALUN_F16] = {5, 10},
    [BALUN_BF16] = {8, 7},
    [BALUN_F32] = {8, 23},
    [BALUN_F64] = {11, 52},
};

static uint64_t low_mask(int bits) {
  return bits >= 64 ? UINT64_MAX : ((uint64_t)1 << bits) - 1;
}

static uint64_t bits_of_double(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static double double_of_bits(uint64_t bits) {
  double x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

// A NaN keeps its payload in both directions, so that bitcasts lose nothing.
static double decode_float(balun_dtype dtype, uint64_t bits) {
  if (dtype == BALUN_F64)
    return double_of_bits(bits);

  float_format f = formats[dtype];
  uint64_t sign = bits >> (f.exponent_bits + f.fraction_bits) & 1;
  uint64_t exponent = bits >> f.fraction_bits & low_mask(f.exponent_bits);
  uint64_t fraction = bits & low_mask(f.fraction_bits);
  int bias = (1 << (f.exponent_bits - 1)) - 1;
  if (exponent == 0)
    return (sign ? -1 : 1) * ldexp((double)fraction, 1 - bias - f.fraction_bits);

  exponent = exponent == low_mask(f.exponent_bits) ? 2047 : exponent + 1023 - (uint64_t)bias;
  return double_of_bits(sign << 63 | exponent << 52 | fraction << (52 - f.fraction_bits));
}

static uint64_t encode_float(balun_dtype dtype, double x) {
  if (dtype == BALUN_F64)
    return bits_of_double(x);

  float_format f = formats[dtype];
  uint64_t sign = bits_of_double(x) >> 63 << (f.exponent_bits + f.fraction_bits);
  uint64_t infinity = low_mask(f.exponent_bits) << f.fraction_bits;
  if (isnan(x)) {
    uint64_t payload = (bits_of_double(x) & low_mask(52)) >> (52 - f.fraction_bits);
    return sign | infinity | (payload ? payload : (uint64_t)1 << (f.fraction_bits - 1));
  }
  if (x == 0 || isinf(x))
    return sign | (x == 0 ? 0 : infinity);

  // The leading digit adds one to the exponent field, as does a carry out of the rounding.
  int lowest = 2 - (1 << (f.exponent_bits - 1));
  int exponent = ilogb(x) < lowest ? lowest : ilogb(x);
  uint64_t digits = (uint64_t)rint(ldexp(fabs(x), f.fraction_bits - exponent));
  uint64_t magnitude = ((uint64_t)(exponent - lowest) << f.fraction_bits) + digits;
  return sign | (magnitude < infinity ? magnitude : infinity);
}

static double round_float(balun_dtype dtype, double x) {
  if (dtype == BALUN_F32 && !isnan(x))
    return (float)x;
  return decode_float(dtype, encode_float(dtype, x));
}

// ---- Making, loading and storing elements

static int width(balun_dtype dtype) {
  return 8 * (int)balun_dtype_size(dtype);
}

static int64_t sign_extend(uint64_t bits, int n_bits) {
  return (int64_t)(bits << (64 - n_bits)) >> (64 - n_bits);
}

static balun_element truth(bool value) {
  return (balun_element){.integer = value};
}

static balun_element integer(balun_dtype dtype, uint64_t bits) {
  if (balun_dtype_is(dtype, BALUN_SIGNED))
    return (balun_element){.integer = sign_extend(bits, width(dtype))};
  return (balun_element){.integer = (int64_t)(bits & low_mask(width(dtype)))};
}

// Any other type than a complex one drops `im`.
static balun_element number(balun_dtype dtype, double re, double im) {
  balun_dtype part = balun_dtype_real(dtype);
  return (balun_element){.re = round_float(part, re),
                         .im = part == dtype ? 0 : round_float(part, im)};
}

static uint64_t load_bits(size_t size_bytes, const void *array, int64_t position) {
  union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
  } word;
  const char *at = (const char *)array + position * (int64_t)size_bytes;
  switch (size_bytes) {
  case 1:
    memcpy(&word, at, 1);
    return word.u8;
  case 2:
    memcpy(&word, at, 2);
    return word.u16;
  case 4:
    memcpy(&word, at, 4);
    return word.u32;
  default:
    memcpy(&word, at, 8);
    return word.u64;
  }
}

static void store_bits(size_t size_bytes, void *array, int64_t position, uint64_t bits) {
  char *at = (char *)array + position * (int64_t)size_bytes;
  if (size_bytes == 1)
    memcpy(at, &(uint8_t){(uint8_t)bits}, 1);
  else if (size_bytes == 2)
    memcpy(at, &(uint16_t){(uint16_t)bits}, 2);
  else if (size_bytes == 4)
    memcpy(at, &(uint32_t){(uint32_t)bits}, 4);
  else
    memcpy(at, &bits, 8);
}

static balun_element from_bits(balun_dtype dtype, uint64_t bits) {
  if (balun_dtype_is(dtype, BALUN_FLOATS))
    return (balun_element){.re = decode_float(dtype, bits)};
  return dtype == BALUN_BOOL ? truth(bits != 0) : integer(dtype, bits);
}

static uint64_t to_bits(balun_dtype dtype, balun_element x) {
  if (!balun_dtype_is(dtype, BALUN_FLOATS))
    return (uint64_t)x.integer;
  if (dtype == BALUN_F32 && !isnan(x.re))
    return load_bits(4, &(float){(float)x.re}, 0);
  return encode_float(dtype, x.re);
}

balun_element balun_element_load(balun_dtype dtype, const void *array, int64_t position) {
  balun_dtype part = balun_dtype_real(dtype);
  size_t size_bytes = balun_dtype_size(part);
  if (part == dtype)
    return from_bits(dtype, load_bits(size_bytes, array, position));
  return (balun_element){.re = decode_float(part, load_bits(size_bytes, array, 2 * position)),
                         .im = decode_float(part, load_bits(size_bytes, array, 2 * position + 1))};
}

void balun_element_store(balun_dtype dtype, void *array, int64_t position, balun_element x) {
  balun_dtype part = balun_dtype_real(dtype);
  size_t size_bytes = balun_dtype_size(part);
  if (part == dtype) {
    store_bits(size_bytes, array, position, to_bits(dtype, x));
    return;
  }
  store_bits(size_bytes, array, 2 * position, to_bits(part, x));
  store_bits(size_bytes, array, 2 * position + 1, to_bits(part, (balun_element){.re = x.im}));
}

// ---- Conversions

static balun_element saturate(balun_dtype dtype, double value) {
  bool is_signed = balun_dtype_is(dtype, BALUN_SIGNED);
  int digits = width(dtype) - is_signed;
  double limit = ldexp(1, digits);
  if (isnan(value) || (!is_signed && value <= 0))
    return integer(dtype, 0);
  if (value >= limit)
    return integer(dtype, low_mask(digits));
  if (value <= -limit)
    return integer(dtype, ~low_mask(digits));
  return integer(dtype, is_signed ? (uint64_t)(int64_t)value : (uint64_t)value);
}

balun_element balun_element_of(balun_dtype dtype, double value) {
  if (dtype == BALUN_BOOL)
    return truth(value != 0);
  return balun_dtype_is(dtype, BALUN_INTEGERS) ? saturate(dtype, value) : number(dtype, value, 0);
}

static balun_element integer_to_number(balun_dtype from, balun_dtype to, int64_t value) {
  bool negative = balun_dtype_is(from, BALUN_SIGNED) && value < 0;
  uint64_t magnitude = negative ? -(uint64_t)value : (uint64_t)value;

  // Folding the digits that a double lacks into one sticky digit avoids rounding twice.
  if (balun_dtype_real(to) != BALUN_F64 && magnitude >> 53 && magnitude & low_mask(11))
    magnitude = (magnitude & ~low_mask(11)) | (uint64_t)1 << 11;
  return number(to, negative ? -(double)magnitude : (double)magnitude, 0);
}

static balun_element convert(balun_dtype from, balun_dtype to, balun_element x) {
  if (!balun_dtype_is(from, BALUN_BITS))
    return balun_dtype_is(to, BALUN_BITS) ? balun_element_of(to, x.re) : number(to, x.re, x.im);
  if (balun_dtype_is(to, BALUN_BITS))
    return from_bits(to, (uint64_t)x.integer);
  return integer_to_number(from, to, x.integer);
}

// ---- Operations

static uint64_t divide(balun_op op, bool is_signed, uint64_t x, uint64_t y) {
  if (y == 0)
    return op == BALUN_OP_DIV ? UINT64_MAX : x;
  if (!is_signed)
    return op == BALUN_OP_DIV ? x / y : x % y;
  if ((int64_t)y == -1)
    return op == BALUN_OP_DIV ? -x : 0;
  return (uint64_t)(op == BALUN_OP_DIV ? (int64_t)x / (int64_t)y : (int64_t)x % (int64_t)y);
}

// The result still has to be wrapped to its type.
static uint64_t apply_to_integers(balun_op op, balun_dtype dtype, uint64_t x, uint64_t y) {
  bool is_signed = balun_dtype_is(dtype, BALUN_SIGNED);
  bool less = is_signed ? (int64_t)x < (int64_t)y : x < y;
  int n_bits = width(dtype);
  uint64_t own_bits = x & low_mask(n_bits);
  bool shifts_out = y >= (uint64_t)n_bits;

  switch (op) {
  case BALUN_OP_ADD:
    return x + y;
  case BALUN_OP_SUB:
    return x - y;
  case BALUN_OP_MUL:
    return x * y;
  case BALUN_OP_DIV:
  case BALUN_OP_REM:
    return divide(op, is_signed, x, y);
  case BALUN_OP_MIN:
    return less ? x : y;
  case BALUN_OP_MAX:
    return less ? y : x;
  case BALUN_OP_AND:
    return x & y;
  case BALUN_OP_OR:
    return x | y;
  case BALUN_OP_XOR:
    return x ^ y;
  case BALUN_OP_SHL:
    return shifts_out ? 0 : x << y;
  case BALUN_OP_SHR:
    return shifts_out ? 0 : own_bits >> y;
  case BALUN_OP_SAR:
    return (uint64_t)(sign_extend(x, n_bits) >> (shifts_out ? 63 : y));
  case BALUN_OP_EQ:
    return x == y;
  case BALUN_OP_NE:
    return x != y;
  case BALUN_OP_LT:
    return less;
  case BALUN_OP_LE:
    return less || x == y;
  case BALUN_OP_NEG:
    return -x;
  case BALUN_OP_ABS:
    return is_signed && (int64_t)x < 0 ? -x : x;
  case BALUN_OP_NOT:
    return dtype == BALUN_BOOL ? !x : ~x;
  case BALUN_OP_POPCOUNT:
    return (uint64_t)__builtin_popcountll(own_bits);
  case BALUN_OP_CLZ:
    return (uint64_t)(own_bits ? __builtin_clzll(own_bits) - (64 - n_bits) : n_bits);
  default:
    assert(!"not an operation on integers");
    return 0;
  }
}

// As IEEE 754's minimum and maximum: a NaN wins, and -0 is below +0.
static double extreme(bool is_max, double x, double y) {
  if (isnan(x) || isnan(y))
    return isnan(x) ? x : y;
  bool less = x == y ? signbit(x) != 0 : x < y;
  return less == is_max ? y : x;
}

static double reciprocal_sqrt(double x) {
  return 1 / sqrt(x);
}

static double (*const functions[BALUN_OP_COUNT])(double) = {
    [BALUN_OP_ABS] = fabs,
    [BALUN_OP_FLOOR] = floor,
    [BALUN_OP_CEIL] = ceil,
    [BALUN_OP_RINT] = rint,
    [BALUN_OP_ROUND] = round,
    [BALUN_OP_SQRT] = sqrt,
    [BALUN_OP_RSQRT] = reciprocal_sqrt,
    [BALUN_OP_CBRT] = cbrt,
    [BALUN_OP_EXP] = exp,
    [BALUN_OP_EXPM1] = expm1,
    [BALUN_OP_LOG] = log,
    [BALUN_OP_LOG1P] = log1p,
    [BALUN_OP_SIN] = sin,
    [BALUN_OP_COS] = cos,
    [BALUN_OP_TAN] = tan,
    [BALUN_OP_TANH] = tanh,
    [BALUN_OP_ERF] = erf,
    [BALUN_OP_ERFC] = erfc,
};

static double apply_to_floats(balun_op op, double x, double y) {
  switch (op) {
  case BALUN_OP_ADD:
    return x + y;
  case BALUN_OP_SUB:
    return x - y;
  case BALUN_OP_MUL:
    return x * y;
  case BALUN_OP_DIV:
    return x / y;
  case BALUN_OP_REM:
    return fmod(x, y);
  case BALUN_OP_POW:
    return pow(x, y);
  case BALUN_OP_ATAN2:
    return atan2(x, y);
  case BALUN_OP_HYPOT:
    return hypot(x, y);
  case BALUN_OP_MIN:
  case BALUN_OP_MAX:
    return extreme(op == BALUN_OP_MAX, x, y);
  case BALUN_OP_EQ:
    return x == y;
  case BALUN_OP_NE:
    return x != y;
  case BALUN_OP_LT:
    return x < y;
  case BALUN_OP_LE:
    return x <= y;
  case BALUN_OP_NEG:
    return -x;
  default:
    assert(functions[op]);
    return functions[op](x);
  }
}

static balun_element apply_to_complexes(balun_op op, balun_dtype to, balun_element x,
                                        balun_element y) {
  switch (op) {
  case BALUN_OP_ADD:
    return number(to, x.re + y.re, x.im + y.im);
  case BALUN_OP_SUB:
    return number(to, x.re - y.re, x.im - y.im);
  case BALUN_OP_MUL:
    return number(to, x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re);
  case BALUN_OP_DIV: {
    double complex quotient = __builtin_complex(x.re, x.im) / __builtin_complex(y.re, y.im);
    return number(to, creal(quotient), cimag(quotient));
  }
  case BALUN_OP_NEG:
    return number(to, -x.re, -x.im);
  case BALUN_OP_CONJ:
    return number(to, x.re, -x.im);
  case BALUN_OP_REAL:
    return number(to, x.re, 0);
  default:
    assert(op == BALUN_OP_IMAG);
    return number(to, x.im, 0);
  }
}

balun_element balun_element_apply(balun_op op, balun_dtype from, balun_dtype to,
                                  const balun_element *operands) {
  balun_element x = operands[0];
  balun_element y = balun_ops[op].operands > 1 ? operands[1] : x;
  if (op == BALUN_OP_SELECT)
    return x.integer ? y : operands[2];
  if (op == BALUN_OP_CONVERT)
    return convert(from, to, x);
  if (op == BALUN_OP_BITCAST)
    return from_bits(to, to_bits(from, x));
  if (op == BALUN_OP_COMPLEX)
    return number(to, x.re, y.re);

  if (balun_dtype_is(from, BALUN_FLOATS))
    return balun_element_of(to, apply_to_floats(op, x.re, y.re));
  if (balun_dtype_is(from, BALUN_COMPLEXES))
    return apply_to_complexes(op, to, x, y);
  return from_bits(to, apply_to_integers(op, from, (uint64_t)x.integer, (uint64_t)y.integer));
}

balun_element balun_element_identity(balun_op combiner, balun_dtype dtype) {
  switch (combiner) {
  case BALUN_OP_MUL:
    return balun_element_of(dtype, 1);
  case BALUN_OP_MIN:
    return balun_element_of(dtype, INFINITY);
  case BALUN_OP_MAX:
    return balun_element_of(dtype, dtype == BALUN_BOOL ? 0 : -INFINITY);
  case BALUN_OP_AND:
    return from_bits(dtype, UINT64_MAX);
  default:
    return balun_element_of(dtype, 0);
  }
}

balun_element balun_root_of_unity(int64_t turns, int64_t n) {
  int64_t quarters = 4 * balun_floor_mod(turns, n), rest = quarters % n;
  bool mirrored = 2 * rest > n;
  double angle = M_PI_2 * (double)(mirrored ? n - rest : rest) / (double)n;
  double near = cos(angle), far = 2 * rest == n ? near : sin(angle);

  balun_element root = {.re = mirrored ? far : near, .im = mirrored ? near : far};
  for (int64_t i = 0; i < quarters / n; i++)
    root = (balun_element){.re = 0 - root.im, .im = root.re};
  return root;
}

// Functions of complex numbers, written in real operations on their parts.
//
// Branch cuts are C's, and the sign of a zero imaginary part picks the side. The formulas avoid
// cancellation near zero and keep a real argument's result real, even when that overflows.
#include <assert.h>

#include "graph/ops/formula.h"

typedef struct parts {
  value re, im;
} parts;

static parts split(balun_graph *g, value z) {
  return (parts){unary(g, BALUN_OP_REAL, z), unary(g, BALUN_OP_IMAG, z)};
}

static value join(balun_graph *g, parts z) {
  return binary(g, BALUN_OP_COMPLEX, z.re, z.im);
}

static parts times_i(balun_graph *g, parts z) {
  return (parts){negate(g, z.im), z.re};
}

static parts over_i(balun_graph *g, parts z) {
  return (parts){z.im, negate(g, z.re)};
}

static value magnitude(balun_graph *g, parts z) {
  return binary(g, BALUN_OP_HYPOT, z.re, z.im);
}

static value angle(balun_graph *g, parts z) {
  return binary(g, BALUN_OP_ATAN2, z.im, z.re);
}

static value is_zero(balun_graph *g, parts z) {
  return both(g, equals(g, z.re, 0), equals(g, z.im, 0));
}

// ---- Real helpers

// gain * sin(x), which is zero at zero even if the gain is infinite.
static value scaled_sine(balun_graph *g, value gain, value x) {
  value product = multiply(g, gain, unary(g, BALUN_OP_SIN, x));
  balun_element known;
  if (balun_node_is_fill(gain, &known) && isfinite(known.re))
    return product;
  return pick(g, equals(g, x, 0), x, product);
}

static value scaled_cosine(balun_graph *g, value gain, value x) {
  return multiply(g, gain, unary(g, BALUN_OP_COS, x));
}

static value hyperbolic_sine(balun_graph *g, value x) {
  value difference =
      subtract(g, unary(g, BALUN_OP_EXPM1, x), unary(g, BALUN_OP_EXPM1, negate(g, x)));
  return times(g, difference, 0.5);
}

static value hyperbolic_cosine(balun_graph *g, value x) {
  return times(g, add(g, unary(g, BALUN_OP_EXP, x), unary(g, BALUN_OP_EXP, negate(g, x))), 0.5);
}

// For x >= 0.
static value with_sign_of(balun_graph *g, value x, value sign) {
  value bits = balun_node_bitcast(g, sign, sign->dtype == BALUN_F64 ? BALUN_I64 : BALUN_I32);
  return pick(g, below(g, bits, 0), negate(g, x), x);
}

// ---- Exponentials and logarithms

static parts from_polar(balun_graph *g, value radius, value phase) {
  return (parts){scaled_cosine(g, radius, phase), scaled_sine(g, radius, phase)};
}

static parts exponential(balun_graph *g, parts z) {
  return from_polar(g, unary(g, BALUN_OP_EXP, z.re), z.im);
}

// The real part is expm1(re) cos(im) - 2 sin^2(im / 2).
static parts exponential_minus_one(balun_graph *g, parts z) {
  value half_sine = unary(g, BALUN_OP_SIN, times(g, z.im, 0.5));
  value re = subtract(g, scaled_cosine(g, unary(g, BALUN_OP_EXPM1, z.re), z.im),
                      times(g, multiply(g, half_sine, half_sine), 2));
  return (parts){re, exponential(g, z).im};
}

static parts logarithm(balun_graph *g, parts z) {
  return (parts){unary(g, BALUN_OP_LOG, magnitude(g, z)), angle(g, z)};
}

// Near zero, the real part is log1p(re (2 + re) + im^2) / 2.
static parts logarithm_one_plus(balun_graph *g, parts z) {
  parts far = logarithm(g, (parts){plus(g, z.re, 1), z.im});
  value excess = add(g, multiply(g, z.re, plus(g, z.re, 2)), multiply(g, z.im, z.im));
  value near = times(g, unary(g, BALUN_OP_LOG1P, excess), 0.5);
  value size = binary(g, BALUN_OP_MAX, unary(g, BALUN_OP_ABS, z.re), unary(g, BALUN_OP_ABS, z.im));
  return (parts){pick(g, below(g, size, 0.5), near, far.re), far.im};
}

static value logistic(balun_graph *g, value z) {
  value decay = join(g, exponential(g, split(g, negate(g, z))));
  return divide(g, like(g, z, 1), plus(g, decay, 1));
}

// ---- Roots and powers

// The larger part is sqrt((|re| + |z|) / 2), and the product of the parts is im / 2.
static parts square_root(balun_graph *g, parts z) {
  parts half = {times(g, unary(g, BALUN_OP_ABS, z.re), 0.5),
                times(g, unary(g, BALUN_OP_ABS, z.im), 0.5)};
  value large = unary(g, BALUN_OP_SQRT, add(g, half.re, magnitude(g, half)));
  value small = pick(g, equals(g, large, 0), large, divide(g, half.im, large));

  value endless = equals(g, half.im, INFINITY);
  large = pick(g, endless, half.im, large);
  small = pick(g, endless, half.im, small);

  value left = below(g, z.re, 0);
  return (parts){pick(g, left, small, large), with_sign_of(g, pick(g, left, large, small), z.im)};
}

static parts reciprocal_square_root(balun_graph *g, parts z) {
  parts root = square_root(g, z);
  value size = magnitude(g, z), zero = like(g, size, 0), endless = equals(g, size, INFINITY);
  value re = pick(g, equals(g, size, 0), like(g, size, INFINITY), divide(g, root.re, size));
  return (parts){pick(g, endless, zero, re),
                 pick(g, endless, zero, negate(g, divide(g, root.im, size)))};
}

static parts cube_root(balun_graph *g, parts z) {
  return from_polar(g, unary(g, BALUN_OP_CBRT, magnitude(g, z)), times(g, angle(g, z), 1.0 / 3));
}

static value power(balun_graph *g, value base, value exponent) {
  parts z = split(g, base), w = split(g, exponent);
  value general =
      join(g, exponential(g, split(g, multiply(g, exponent, join(g, logarithm(g, z))))));
  value vanishes = both(g, is_zero(g, z), above(g, w.re, 0));
  return pick(g, is_zero(g, w), like(g, base, 1), pick(g, vanishes, like(g, base, 0), general));
}

// ---- Circular and hyperbolic functions

static parts sine(balun_graph *g, parts z) {
  return (parts){scaled_sine(g, hyperbolic_cosine(g, z.im), z.re),
                 scaled_cosine(g, hyperbolic_sine(g, z.im), z.re)};
}

static parts cosine(balun_graph *g, parts z) {
  return (parts){scaled_cosine(g, hyperbolic_cosine(g, z.im), z.re),
                 negate(g, scaled_sine(g, hyperbolic_sine(g, z.im), z.re))};
}

// With h = tanh(re) and t = tan(im), it is (h + i t) / (1 + i h t), in which nothing overflows.
static parts hyperbolic_tangent(balun_graph *g, parts z) {
  value h = unary(g, BALUN_OP_TANH, z.re), t = unary(g, BALUN_OP_TAN, z.im);
  value product = multiply(g, h, t), growth = hyperbolic_cosine(g, z.re);
  value denominator = plus(g, multiply(g, product, product), 1);
  return (parts){divide(g, multiply(g, h, plus(g, multiply(g, t, t), 1)), denominator),
                 divide(g, t, multiply(g, multiply(g, growth, growth), denominator))};
}

static parts tangent(balun_graph *g, parts z) {
  return over_i(g, hyperbolic_tangent(g, times_i(g, z)));
}

// -i log((x + i y) / sqrt(x^2 + y^2))
static parts arctangent(balun_graph *g, value y, value x) {
  value radius = join(g, square_root(g, split(g, add(g, multiply(g, x, x), multiply(g, y, y)))));
  value turn = divide(g, add(g, x, join(g, times_i(g, split(g, y)))), radius);
  return over_i(g, logarithm(g, split(g, turn)));
}

// ---- Signs and order

static parts sign(balun_graph *g, parts z) {
  value size = magnitude(g, z);
  value divisor = pick(g, equals(g, size, 0), like(g, size, 1), size);
  return (parts){divide(g, z.re, divisor), divide(g, z.im, divisor)};
}

static value is_finite(balun_graph *g, parts z) {
  return both(g, below(g, unary(g, BALUN_OP_ABS, z.re), INFINITY),
              below(g, unary(g, BALUN_OP_ABS, z.im), INFINITY));
}

static value differ(balun_graph *g, parts z, parts w) {
  return either(g, binary(g, BALUN_OP_NE, z.re, w.re), binary(g, BALUN_OP_NE, z.im, w.im));
}

// The real parts decide, and the imaginary parts break a tie by the comparison `op`.
static value precedes(balun_graph *g, balun_op op, parts z, parts w) {
  return pick(g, binary(g, BALUN_OP_EQ, z.re, w.re), binary(g, op, z.im, w.im),
              binary(g, BALUN_OP_LT, z.re, w.re));
}

// A number with a NaN in it wins.
static value extreme(balun_graph *g, bool is_maximum, value x, value y) {
  parts z = split(g, x), w = split(g, y);
  value x_wins = is_maximum ? precedes(g, BALUN_OP_LT, w, z) : precedes(g, BALUN_OP_LT, z, w);
  x_wins = both(g, x_wins, unary(g, BALUN_OP_NOT, differ(g, w, w)));
  return pick(g, either(g, x_wins, differ(g, z, z)), x, y);
}

// ---- By function

static value of_two(balun_graph *g, balun_function f, value x, value y) {
  switch (f) {
  case BALUN_POWER:
    return power(g, x, y);
  case BALUN_ATAN2:
    return join(g, arctangent(g, x, y));
  case BALUN_MINIMUM:
  case BALUN_MAXIMUM:
    return extreme(g, f == BALUN_MAXIMUM, x, y);
  case BALUN_EQUAL:
    return unary(g, BALUN_OP_NOT, differ(g, split(g, x), split(g, y)));
  case BALUN_NOT_EQUAL:
    return differ(g, split(g, x), split(g, y));
  case BALUN_LESS:
    return precedes(g, BALUN_OP_LT, split(g, x), split(g, y));
  default:
    assert(f == BALUN_LESS_EQUAL);
    return precedes(g, BALUN_OP_LE, split(g, x), split(g, y));
  }
}

static parts (*const complex_to_complex[BALUN_FUNCTION_COUNT])(balun_graph *, parts) = {
    [BALUN_SIGN] = sign,
    [BALUN_SQRT] = square_root,
    [BALUN_RSQRT] = reciprocal_square_root,
    [BALUN_CBRT] = cube_root,
    [BALUN_EXP] = exponential,
    [BALUN_EXPM1] = exponential_minus_one,
    [BALUN_LOG] = logarithm,
    [BALUN_LOG1P] = logarithm_one_plus,
    [BALUN_SIN] = sine,
    [BALUN_COS] = cosine,
    [BALUN_TAN] = tangent,
    [BALUN_TANH] = hyperbolic_tangent,
};

value balun_lower_complex(balun_graph *g, balun_function f, value x, value y) {
  if (y)
    return of_two(g, f, x, y);
  if (complex_to_complex[f])
    return join(g, complex_to_complex[f](g, split(g, x)));
  if (f == BALUN_ABS)
    return magnitude(g, split(g, x));
  if (f == BALUN_IS_FINITE)
    return is_finite(g, split(g, x));
  assert(f == BALUN_LOGISTIC);
  return logistic(g, x);
}

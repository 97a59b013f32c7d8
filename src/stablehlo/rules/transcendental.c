// Rules for the transcendental functions that the builders lack, most of them CHLO's. Each is
// written from its mathematics, in a form that neither cancels near zero nor overflows before its
// result does.
#include "stablehlo/rules/formula.h"

// ---- Base 2

static balun_tensor *any_exp2(balun_graph *g, balun_tensor *x) {
  return balun_binary(g, BALUN_POWER, like(g, x, 2), x);
}

static balun_tensor *plain_log2(balun_graph *g, balun_tensor *z) {
  return times(g, balun_unary(g, BALUN_LOG, z), M_LOG2E);
}

// Exact at the powers of two, whose mantissa is zero, since programs take its floor.
static balun_tensor *real_log2(balun_graph *g, balun_tensor *x) {
  balun_tensor *y = plain_log2(g, x);
  int above_mantissa = balun_tensor_dtype(x) == BALUN_F64 ? 12 : 9;
  balun_tensor *mantissa =
      balun_with_number(g, BALUN_SHIFT_LEFT, balun_float_bits(g, x), above_mantissa);
  return balun_select(g, balun_with_number(g, BALUN_EQUAL, mantissa, 0),
                      balun_unary(g, BALUN_ROUND_EVEN, y), y);
}

// ---- Hyperbolic functions

// From 20 up, sinh and cosh are both e^x / 2, which is still finite where e^x is not.
static balun_tensor *unless_large(balun_graph *g, balun_tensor *x, balun_tensor *small) {
  balun_tensor *root = balun_unary(g, BALUN_EXP, times(g, x, 0.5));
  return balun_select(g, balun_with_number(g, BALUN_GREATER, x, 20),
                      mul(g, times(g, root, 0.5), root), small);
}

// From 1 up it halves inside the exponent, as CHLO defines it, and so rounds as JAX does.
static balun_tensor *positive_sinh(balun_graph *g, balun_tensor *x) {
  balun_tensor *t = balun_unary(g, BALUN_EXPM1, x);
  balun_tensor *half = balun_unary(g, BALUN_EXP, plus(g, x, -M_LN2));
  balun_tensor *y = balun_select(g, balun_with_number(g, BALUN_LESS, x, 1),
                                 times(g, add(g, t, over(g, t, plus(g, t, 1))), 0.5),
                                 sub(g, half, over(g, like(g, x, 0.25), half)));
  return unless_large(g, x, y);
}

static balun_tensor *real_sinh(balun_graph *g, balun_tensor *x) {
  return odd(g, positive_sinh, x);
}

static balun_tensor *real_cosh(balun_graph *g, balun_tensor *x) {
  x = balun_unary(g, BALUN_ABS, x);
  balun_tensor *e = balun_unary(g, BALUN_EXP, x);
  return unless_large(g, x, add(g, times(g, e, 0.5), over(g, like(g, x, 0.5), e)));
}

// f(a + ib) = f(a) cos b + i f'(a) sin b, for sinh and cosh.
static balun_tensor *hyperbolic(balun_graph *g, formula *f, formula *derivative, balun_tensor *z) {
  balun_tensor *a = balun_unary(g, BALUN_REAL, z), *b = balun_unary(g, BALUN_IMAG, z);
  return balun_binary(g, BALUN_COMPLEX, mul(g, f(g, a), balun_unary(g, BALUN_COS, b)),
                      mul(g, derivative(g, a), balun_unary(g, BALUN_SIN, b)));
}

static balun_tensor *complex_sinh(balun_graph *g, balun_tensor *z) {
  return hyperbolic(g, real_sinh, real_cosh, z);
}

static balun_tensor *complex_cosh(balun_graph *g, balun_tensor *z) {
  return hyperbolic(g, real_cosh, real_sinh, z);
}

// log(1 + excess), or log(2x) where asinh and acosh cannot be told from that.
static balun_tensor *area(balun_graph *g, balun_tensor *x, balun_tensor *excess) {
  return balun_select(g, balun_with_number(g, BALUN_GREATER, x, 1e9),
                      plus(g, balun_unary(g, BALUN_LOG, x), M_LN2),
                      balun_unary(g, BALUN_LOG1P, excess));
}

static balun_tensor *positive_asinh(balun_graph *g, balun_tensor *x) {
  balun_tensor *square = mul(g, x, x);
  balun_tensor *root = balun_unary(g, BALUN_SQRT, plus(g, square, 1));
  return area(g, x, add(g, x, over(g, square, plus(g, root, 1))));
}

static balun_tensor *real_asinh(balun_graph *g, balun_tensor *x) {
  return odd(g, positive_asinh, x);
}

static balun_tensor *real_acosh(balun_graph *g, balun_tensor *x) {
  balun_tensor *below = plus(g, x, -1), *above = plus(g, x, 1);
  balun_tensor *root = mul(g, balun_unary(g, BALUN_SQRT, below), balun_unary(g, BALUN_SQRT, above));
  return area(g, x, add(g, below, root));
}

static balun_tensor *real_atanh(balun_graph *g, balun_tensor *x) {
  balun_tensor *rise = balun_unary(g, BALUN_LOG1P, x);
  balun_tensor *fall = balun_unary(g, BALUN_LOG1P, balun_unary(g, BALUN_NEGATE, x));
  return times(g, sub(g, rise, fall), 0.5);
}

// ---- Inverse circular functions

// sqrt(1 - x^2)
static balun_tensor *other_leg(balun_graph *g, balun_tensor *x) {
  return balun_unary(g, BALUN_SQRT, mul(g, sub(g, like(g, x, 1), x), plus(g, x, 1)));
}

static balun_tensor *real_asin(balun_graph *g, balun_tensor *x) {
  return balun_binary(g, BALUN_ATAN2, x, other_leg(g, x));
}

static balun_tensor *real_acos(balun_graph *g, balun_tensor *x) {
  return balun_binary(g, BALUN_ATAN2, other_leg(g, x), x);
}

static balun_tensor *real_atan(balun_graph *g, balun_tensor *x) {
  return balun_with_number(g, BALUN_ATAN2, x, 1);
}

// ---- Their complex forms, after Kahan's "Branch cuts for complex elementary functions". The sign
// of a zero chooses the side of a cut, so the parts of a number are negated one by one.

typedef struct parts {
  balun_tensor *re, *im;
} parts;

static parts parts_of(balun_graph *g, balun_tensor *z) {
  return (parts){balun_unary(g, BALUN_REAL, z), balun_unary(g, BALUN_IMAG, z)};
}

// sqrt(offset + sign z)
static parts root_of(balun_graph *g, double offset, int sign, balun_tensor *z) {
  parts p = parts_of(g, z);
  if (sign < 0)
    p = (parts){balun_unary(g, BALUN_NEGATE, p.re), balun_unary(g, BALUN_NEGATE, p.im)};
  z = balun_binary(g, BALUN_COMPLEX, plus(g, p.re, offset), p.im);
  return parts_of(g, balun_unary(g, BALUN_SQRT, z));
}

// The imaginary part of conj(a) b.
static balun_tensor *cross(balun_graph *g, parts a, parts b) {
  return sub(g, mul(g, a.re, b.im), mul(g, a.im, b.re));
}

static balun_tensor *complex_asin(balun_graph *g, balun_tensor *z) {
  parts a = root_of(g, 1, -1, z), b = root_of(g, 1, 1, z);
  balun_tensor *leg = sub(g, mul(g, a.re, b.re), mul(g, a.im, b.im));
  return balun_binary(g, BALUN_COMPLEX, balun_binary(g, BALUN_ATAN2, parts_of(g, z).re, leg),
                      real_asinh(g, cross(g, a, b)));
}

static balun_tensor *complex_acos(balun_graph *g, balun_tensor *z) {
  parts a = root_of(g, 1, -1, z), b = root_of(g, 1, 1, z);
  return balun_binary(g, BALUN_COMPLEX, times(g, balun_binary(g, BALUN_ATAN2, a.re, b.re), 2),
                      real_asinh(g, cross(g, b, a)));
}

static balun_tensor *complex_acosh(balun_graph *g, balun_tensor *z) {
  parts a = root_of(g, -1, 1, z), b = root_of(g, 1, 1, z);
  return balun_binary(g, BALUN_COMPLEX,
                      real_asinh(g, add(g, mul(g, a.re, b.re), mul(g, a.im, b.im))),
                      times(g, balun_binary(g, BALUN_ATAN2, a.im, b.re), 2));
}

static balun_tensor *complex_atanh(balun_graph *g, balun_tensor *z) {
  parts p = parts_of(g, z);
  balun_tensor *x = balun_unary(g, BALUN_ABS, p.re), *gap = sub(g, like(g, x, 1), x);
  balun_tensor *distance = balun_binary(g, BALUN_HYPOT, gap, p.im);
  balun_tensor *excess = times(g, over(g, over(g, x, distance), distance), 4);
  balun_tensor *re = times(g, balun_unary(g, BALUN_LOG1P, excess), 0.25);
  balun_tensor *leg = sub(g, mul(g, gap, plus(g, x, 1)), mul(g, p.im, p.im));
  balun_tensor *im = times(g, balun_binary(g, BALUN_ATAN2, p.im, times(g, leg, 0.5)), 0.5);
  return balun_binary(g, BALUN_COMPLEX, mul(g, balun_unary(g, BALUN_SIGN, p.re), re), im);
}

// Swapping the parts before and after turns a circular function into a hyperbolic one, and back.
static balun_tensor *swap_parts(balun_graph *g, balun_tensor *z) {
  parts p = parts_of(g, z);
  return balun_binary(g, BALUN_COMPLEX, p.im, p.re);
}

static balun_tensor *complex_asinh(balun_graph *g, balun_tensor *z) {
  return swap_parts(g, complex_asin(g, swap_parts(g, z)));
}

static balun_tensor *complex_atan(balun_graph *g, balun_tensor *z) {
  return swap_parts(g, complex_atanh(g, swap_parts(g, z)));
}

// ---- The inverse error function, by the polynomials of Giles's "Approximating the erfinv
// function". CHLO defines it by these, so jax.random.normal gives the numbers that it does on XLA.

static const double single_centre[] = {2.81022636e-08,  3.43273939e-07, -3.5233877e-06,
                                       -4.39150654e-06, 0.00021858087,  -0.00125372503,
                                       -0.00417768164,  0.246640727,    1.50140941};
static const double single_tail[] = {-0.000200214257, 0.000100950558, 0.00134934322,
                                     -0.00367342844,  0.00573950773,  -0.0076224613,
                                     0.00943887047,   1.00167406,     2.83297682};
static const double double_centre[] = {
    -3.64441206401782e-21,  -1.6850591381820166e-19, 1.28584807152564e-18,
    1.1157877678025181e-17, -1.333171662854621e-16,  2.0972767875968562e-17,
    6.637638134358324e-15,  -4.054566272975207e-14,  -8.151934197605472e-14,
    2.6335093153082323e-12, -1.2975133253453532e-11, -5.415412054294628e-11,
    1.0512122733215323e-09, -4.112633980346984e-09,  -2.9070369957882005e-08,
    4.2347877827932404e-07, -1.3654692000834679e-06, -1.3882523362786469e-05,
    0.00018673420803405714, -0.000740702534166267,   -0.006033670871430149,
    0.24015818242558962,    1.6536545626831027};
static const double double_flank[] = {
    2.2137376921775787e-09, 9.075656193888539e-08,  -2.7517406297064545e-07,
    1.8239629214389228e-08, 1.5027403968909828e-06, -4.013867526981546e-06,
    2.9234449089955446e-06, 1.2475304481671779e-05, -4.7318229009055734e-05,
    6.828485145957318e-05,  2.4031110387097894e-05, -0.0003550375203628475,
    0.0009532893797373805,  -0.0016882755560235047, 0.002491442096107851,
    -0.003751208507569241,  0.005370914553590064,   1.0052589676941592,
    3.0838856104922208};
static const double double_tail[] = {
    -2.7109920616438573e-11, -2.555641816996525e-10,  1.5076572693500548e-09,
    -3.789465440126737e-09,  7.61570120807834e-09,    -1.496002662714924e-08,
    2.914795345090108e-08,   -6.771199775845234e-08,  2.2900482228026655e-07,
    -9.9298272942317e-07,    4.526062597223154e-06,   -1.968177810553167e-05,
    7.599527703001776e-05,   -0.00021503011930044477, -0.00013871931833623122,
    1.0103004648645344,      4.849906401408584};

// The coefficients start with the highest power of x - centre.
static balun_tensor *polynomial(balun_graph *g, const double *coefficients, int count,
                                balun_tensor *x, double centre) {
  balun_tensor *sum = like(g, x, coefficients[0]);
  for (int k = 1; k < count; k++)
    sum = plus(g, mul(g, sum, plus(g, x, -centre)), coefficients[k]);
  return sum;
}

#define POLYNOMIAL(g, table, x, centre) polynomial(g, table, BALUN_COUNT(table), x, centre)

static balun_tensor *real_erf_inv(balun_graph *g, balun_tensor *x) {
  balun_tensor *log = balun_unary(g, BALUN_LOG1P, balun_unary(g, BALUN_NEGATE, mul(g, x, x)));
  balun_tensor *w = balun_unary(g, BALUN_NEGATE, log), *root = balun_unary(g, BALUN_SQRT, w), *y;
  if (balun_tensor_dtype(x) == BALUN_F32) {
    y = balun_select(g, balun_with_number(g, BALUN_LESS, w, 5),
                     POLYNOMIAL(g, single_centre, w, 2.5), POLYNOMIAL(g, single_tail, root, 3));
  } else {
    y = balun_select(g, balun_with_number(g, BALUN_LESS, w, 16),
                     POLYNOMIAL(g, double_flank, root, 3.25), POLYNOMIAL(g, double_tail, root, 5));
    y = balun_select(g, balun_with_number(g, BALUN_LESS, w, 6.25),
                     POLYNOMIAL(g, double_centre, w, 3.125), y);
  }
  return mul(g, x, balun_select(g, balun_with_number(g, BALUN_EQUAL, w, INFINITY), w, y));
}

// ---- Rules

enum {
  EXP2,
  LOG2,
  SINH,
  COSH,
  ASINH,
  ACOSH,
  ATANH,
  ASIN,
  ACOS,
  ATAN,
  ERF_INV,
  LGAMMA,
  DIGAMMA,
  I1E
};

static const struct {
  formula *for_real, *for_complex;
  bool in_float64;
} formulas[] = {
    [EXP2] = {any_exp2, any_exp2, false},         [LOG2] = {real_log2, plain_log2, false},
    [SINH] = {real_sinh, complex_sinh, false},    [COSH] = {real_cosh, complex_cosh, false},
    [ASINH] = {real_asinh, complex_asinh, false}, [ACOSH] = {real_acosh, complex_acosh, false},
    [ATANH] = {real_atanh, complex_atanh, false}, [ASIN] = {real_asin, complex_asin, false},
    [ACOS] = {real_acos, complex_acos, false},    [ATAN] = {real_atan, complex_atan, false},
    [ERF_INV] = {real_erf_inv, NULL, false},      [LGAMMA] = {balun_lgamma, NULL, true},
    [DIGAMMA] = {balun_digamma, NULL, true},      [I1E] = {balun_bessel_i1e, NULL, true},
};

static void lower_formula(balun_site *s) {
  balun_dtype dtype = balun_tensor_dtype(s->in[0]);
  formula *f = formulas[s->rule->variant].for_real;
  if (balun_dtype_is(dtype, BALUN_COMPLEXES))
    f = formulas[s->rule->variant].for_complex;
  else
    require_floats(s);
  if (!f)
    balun_site_invalid(s, "it needs floats, not complex numbers");

  balun_dtype wide =
      formulas[s->rule->variant].in_float64 ? BALUN_F64 : balun_dtype_computed(dtype);
  s->out[0] = balun_convert(s->g, f(s->g, balun_convert(s->g, s->in[0], wide)), dtype);
}

// The variant is set for polygamma.
static void lower_zeta(balun_site *s) {
  require_floats(s);
  balun_tensor *x = balun_convert(s->g, s->in[0], BALUN_F64);
  balun_tensor *y = balun_convert(s->g, s->in[1], BALUN_F64);
  s->out[0] = balun_convert(s->g, (s->rule->variant ? balun_polygamma : balun_zeta)(s->g, x, y),
                            balun_tensor_dtype(s->in[0]));
}

const balun_rule balun_transcendental_rules[] = {
    {"stablehlo.exp2", 1, 1, lower_formula, EXP2, true},
    {"stablehlo.log2", 1, 1, lower_formula, LOG2, true},
    {"chlo.sinh", 1, 1, lower_formula, SINH, true},
    {"chlo.cosh", 1, 1, lower_formula, COSH, true},
    {"chlo.asinh", 1, 1, lower_formula, ASINH, true},
    {"chlo.acosh", 1, 1, lower_formula, ACOSH, true},
    {"chlo.atanh", 1, 1, lower_formula, ATANH, true},
    {"chlo.asin", 1, 1, lower_formula, ASIN, true},
    {"chlo.acos", 1, 1, lower_formula, ACOS, true},
    {"chlo.atan", 1, 1, lower_formula, ATAN, true},
    {"chlo.erf_inv", 1, 1, lower_formula, ERF_INV, true},
    {"chlo.lgamma", 1, 1, lower_formula, LGAMMA, true},
    {"chlo.digamma", 1, 1, lower_formula, DIGAMMA, true},
    {"chlo.bessel_i1e", 1, 1, lower_formula, I1E, true},
    {"chlo.zeta", 2, 1, lower_zeta, false, true},
    {"chlo.polygamma", 2, 1, lower_zeta, true, true},
    {0},
};

// Gamma and Bessel functions. These are given float64, where the cancellation in the first
// two costs a float32 nothing.
#include "stablehlo/rules/formula.h"

enum { STIRLING_FROM = 10 };

// B(2), B(4), and so on.
static const double bernoulli[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                   5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};

// The sum of B(2k) / 2k / y^2k, or its integral from y up.
static balun_tensor *stirling_series(balun_graph *g, balun_tensor *y, bool integrated) {
  balun_tensor *inverse = over(g, like(g, y, 1), y), *square = mul(g, inverse, inverse);
  balun_tensor *sum = like(g, y, 0);
  for (int k = BALUN_COUNT(bernoulli); k > 0; k--)
    sum = plus(g, mul(g, sum, square), bernoulli[k - 1] / (2 * k) / (integrated ? 2 * k - 1 : 1));
  return mul(g, sum, integrated ? inverse : square);
}

// An argument is reflected to 1/2 or more, and raised by recurrence to where the series holds.
typedef struct gamma_argument {
  balun_tensor *is_reflected, *reflected, *is_raised, *raised;
  balun_tensor *angle; // pi times the distance from the nearest integer
} gamma_argument;

static gamma_argument reduce_gamma_argument(balun_graph *g, balun_tensor *x) {
  gamma_argument a = {.is_reflected = balun_with_number(g, BALUN_LESS, x, 0.5)};
  a.reflected = balun_select(g, a.is_reflected, sub(g, like(g, x, 1), x), x);
  a.is_raised = balun_with_number(g, BALUN_LESS, a.reflected, STIRLING_FROM);
  a.raised = balun_select(g, a.is_raised, plus(g, a.reflected, STIRLING_FROM), a.reflected);
  a.angle = times(g, sub(g, x, balun_unary(g, BALUN_ROUND_EVEN, x)), M_PI);
  return a;
}

balun_tensor *balun_lgamma(balun_graph *g, balun_tensor *x) {
  gamma_argument a = reduce_gamma_argument(g, x);
  balun_tensor *y =
      mul(g, plus(g, a.raised, -0.5), plus(g, balun_unary(g, BALUN_LOG, a.raised), -1));
  y = add(g, y, plus(g, stirling_series(g, a.raised, true), (log(2 * M_PI) - 1) / 2));

  balun_tensor *product = a.reflected;
  for (int j = 1; j < STIRLING_FROM; j++)
    product = mul(g, product, plus(g, a.reflected, j));
  y = balun_select(g, a.is_raised, sub(g, y, balun_unary(g, BALUN_LOG, product)), y);
  balun_tensor *from_zeros = mul(g, plus(g, a.reflected, -1), plus(g, a.reflected, -2));
  y = balun_select(g, balun_with_number(g, BALUN_EQUAL, from_zeros, 0), like(g, x, 0), y);

  balun_tensor *sine = balun_unary(g, BALUN_ABS, balun_unary(g, BALUN_SIN, a.angle));
  balun_tensor *both = sub(g, like(g, x, log(M_PI)), balun_unary(g, BALUN_LOG, sine));
  y = balun_select(g, a.is_reflected, sub(g, both, y), y);
  return balun_select(g, balun_with_number(g, BALUN_EQUAL, x, -INFINITY), like(g, x, INFINITY), y);
}

// NaN at the poles, as in XLA.
balun_tensor *balun_digamma(balun_graph *g, balun_tensor *x) {
  gamma_argument a = reduce_gamma_argument(g, x);
  balun_tensor *y = sub(g, balun_unary(g, BALUN_LOG, a.raised), over(g, like(g, x, 0.5), a.raised));
  y = sub(g, y, stirling_series(g, a.raised, false));

  balun_tensor *lowered = y;
  for (int j = STIRLING_FROM - 1; j >= 0; j--)
    lowered = sub(g, lowered, over(g, like(g, x, 1), plus(g, a.reflected, j)));
  y = balun_select(g, a.is_raised, lowered, y);

  balun_tensor *pole =
      balun_select(g, balun_with_number(g, BALUN_EQUAL, a.angle, 0), like(g, x, NAN),
                   over(g, like(g, x, M_PI), balun_unary(g, BALUN_TAN, a.angle)));
  return balun_select(g, a.is_reflected, sub(g, y, pole), y);
}

// Hurwitz's sum of (q + k)^-x for q > 0: its first terms, and the rest by Euler and Maclaurin.
static balun_tensor *positive_zeta(balun_graph *g, balun_tensor *x, balun_tensor *q) {
  enum { TERMS = 12 };
  balun_tensor *a = plus(g, q, TERMS), *square = mul(g, a, a), *series = like(g, x, 0);
  for (int k = BALUN_COUNT(bernoulli); k > 0; k--) {
    balun_tensor *rise =
        k > 1 ? mul(g, plus(g, x, 2 * k - 3), plus(g, x, 2 * k - 2)) : mul(g, x, a);
    series = times(g, plus(g, series, bernoulli[k - 1]), 1. / (2 * k * (2 * k - 1)));
    series = mul(g, series, over(g, rise, square));
  }

  balun_tensor *exponent = balun_unary(g, BALUN_NEGATE, x);
  balun_tensor *tail = add(g, over(g, a, plus(g, x, -1)), plus(g, series, 0.5));
  balun_tensor *sum = mul(g, tail, balun_binary(g, BALUN_POWER, a, exponent));
  for (int k = TERMS - 1; k >= 0; k--)
    sum = add(g, sum, balun_binary(g, BALUN_POWER, plus(g, q, k), exponent));
  return sum;
}

// The terms below zero are the difference of two sums above it. A pole of odd order is NaN.
balun_tensor *balun_zeta(balun_graph *g, balun_tensor *x, balun_tensor *q) {
  balun_tensor *one = like(g, x, 1), *is_positive = balun_with_number(g, BALUN_GREATER, q, 0);
  balun_tensor *first = balun_select(g, is_positive, q, sub(g, q, balun_unary(g, BALUN_FLOOR, q)));
  balun_tensor *sign = balun_binary(g, BALUN_POWER, like(g, x, -1), x);
  balun_tensor *below =
      sub(g, positive_zeta(g, x, sub(g, one, first)), positive_zeta(g, x, sub(g, one, q)));
  below = balun_select(g, balun_with_number(g, BALUN_EQUAL, first, 0), like(g, x, INFINITY), below);

  balun_tensor *y = positive_zeta(g, x, first);
  y = balun_select(g, is_positive, y, add(g, y, mul(g, sign, below)));
  y = balun_select(g, balun_with_number(g, BALUN_EQUAL, x, 1), like(g, x, INFINITY), y);
  return balun_select(g, balun_with_number(g, BALUN_LESS, x, 1), like(g, x, NAN), y);
}

balun_tensor *balun_polygamma(balun_graph *g, balun_tensor *n, balun_tensor *x) {
  balun_tensor *order = plus(g, n, 1);
  balun_tensor *factor = mul(g, balun_binary(g, BALUN_POWER, like(g, x, -1), order),
                             balun_unary(g, BALUN_EXP, balun_lgamma(g, order)));
  return balun_select(g, balun_with_number(g, BALUN_EQUAL, n, 0), balun_digamma(g, x),
                      mul(g, factor, balun_zeta(g, order, x)));
}

// The power series up to 20 and the asymptotic one from there (DLMF 10.25.2 and 10.40.1), each
// nested by the ratios of its terms.
static balun_tensor *positive_bessel_i1e(balun_graph *g, balun_tensor *x) {
  balun_tensor *square = mul(g, x, x), *small = like(g, x, 1);
  for (int k = 36; k > 0; k--)
    small = plus(g, mul(g, small, times(g, square, 0.25 / (k * (k + 1)))), 1);
  small = mul(g, mul(g, small, times(g, x, 0.5)), balun_unary(g, BALUN_EXP, times(g, x, -1)));

  balun_tensor *inverse = over(g, like(g, x, 1), x), *large = like(g, x, 1);
  for (int k = 25; k > 0; k--)
    large = plus(g, mul(g, large, times(g, inverse, (2 * k - 3) * (2 * k + 1) / (8. * k))), 1);
  large = over(g, times(g, large, 1 / sqrt(2 * M_PI)), balun_unary(g, BALUN_SQRT, x));
  return balun_select(g, balun_with_number(g, BALUN_LESS, x, 20), small, large);
}

balun_tensor *balun_bessel_i1e(balun_graph *g, balun_tensor *x) {
  return odd(g, positive_bessel_i1e, x);
}

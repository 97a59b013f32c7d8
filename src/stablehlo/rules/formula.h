// Short names for the builders, so that a rule reads like its formula.
#ifndef BALUN_STABLEHLO_RULES_FORMULA_H
#define BALUN_STABLEHLO_RULES_FORMULA_H

#include <math.h>

#include "stablehlo/lower.h"

typedef balun_tensor *formula(balun_graph *g, balun_tensor *x);

static inline balun_tensor *add(balun_graph *g, balun_tensor *x, balun_tensor *y) {
  return balun_binary(g, BALUN_ADD, x, y);
}

static inline balun_tensor *sub(balun_graph *g, balun_tensor *x, balun_tensor *y) {
  return balun_binary(g, BALUN_SUBTRACT, x, y);
}

static inline balun_tensor *mul(balun_graph *g, balun_tensor *x, balun_tensor *y) {
  return balun_binary(g, BALUN_MULTIPLY, x, y);
}

static inline balun_tensor *over(balun_graph *g, balun_tensor *x, balun_tensor *y) {
  return balun_binary(g, BALUN_DIVIDE, x, y);
}

static inline balun_tensor *plus(balun_graph *g, balun_tensor *x, double y) {
  return balun_with_number(g, BALUN_ADD, x, y);
}

static inline balun_tensor *times(balun_graph *g, balun_tensor *x, double y) {
  return balun_with_number(g, BALUN_MULTIPLY, x, y);
}

static inline balun_tensor *like(balun_graph *g, const balun_tensor *x, double value) {
  return balun_scalar(g, balun_tensor_dtype(x), value);
}

// f(x) for an odd function that is given for x >= 0.
static inline balun_tensor *odd(balun_graph *g, formula *f, balun_tensor *x) {
  return mul(g, balun_unary(g, BALUN_SIGN, x), f(g, balun_unary(g, BALUN_ABS, x)));
}

static inline void require_floats(const balun_site *s) {
  for (int i = 0; i < s->n_in; i++)
    if (!balun_tensor_is(s->in[i], BALUN_FLOATS))
      balun_site_invalid(s, "it needs floats, not %s",
                         balun_dtype_name(balun_tensor_dtype(s->in[i])));
}

// ---- gamma.c, for float64

balun_tensor *balun_lgamma(balun_graph *g, balun_tensor *x);
balun_tensor *balun_digamma(balun_graph *g, balun_tensor *x);
balun_tensor *balun_zeta(balun_graph *g, balun_tensor *x, balun_tensor *q);
balun_tensor *balun_polygamma(balun_graph *g, balun_tensor *n, balun_tensor *x);
balun_tensor *balun_bessel_i1e(balun_graph *g, balun_tensor *x);

#endif

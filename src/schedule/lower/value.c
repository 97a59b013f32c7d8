// Arithmetic on real and complex values, in terms of a kernel's real instructions.
#include "schedule/lower/value.h"

#include "base/numbers.h"
#include "schedule/plan.h"

static balun_instr *op2(balun_kernel *k, balun_op op, balun_instr *a, balun_instr *b) {
  return balun_compute(k, op, a, b);
}

static balun_instr *negative(balun_kernel *k, balun_instr *a) {
  return a ? balun_compute(k, BALUN_OP_NEG, a, NULL) : NULL;
}

// In these, NULL is a zero that costs nothing.
static balun_instr *sum(balun_kernel *k, balun_instr *a, balun_instr *b) {
  return a && b ? balun_accumulate(k, a, b) : a ? a : b;
}

static balun_instr *product(balun_kernel *k, balun_instr *a, balun_instr *b) {
  return a && b ? op2(k, BALUN_OP_MUL, a, b) : NULL;
}

static balun_instr *quotient(balun_kernel *k, balun_instr *a, balun_instr *b) {
  return a ? balun_compute_loosely(k, BALUN_OP_DIV, a, b) : NULL;
}

balun_instr *balun_imaginary(balun_kernel *k, balun_value x) {
  return x.im ? x.im : balun_number(k, x.re->dtype, 0);
}

balun_value balun_value_literal(balun_kernel *k, balun_dtype dtype, balun_element x) {
  balun_dtype part = balun_dtype_computed(balun_dtype_real(dtype));
  return (balun_value){balun_literal(k, part, (balun_element){.re = x.re, .integer = x.integer}),
                       x.im != 0 ? balun_number(k, part, x.im) : NULL};
}

balun_value balun_value_add(balun_kernel *k, balun_value a, balun_value b) {
  balun_instr *im = a.im && b.im ? op2(k, BALUN_OP_ADD, a.im, b.im) : sum(k, a.im, b.im);
  return (balun_value){op2(k, BALUN_OP_ADD, a.re, b.re), im};
}

balun_value balun_value_sub(balun_kernel *k, balun_value a, balun_value b) {
  balun_instr *im =
      a.im && b.im ? op2(k, BALUN_OP_SUB, a.im, b.im) : sum(k, a.im, negative(k, b.im));
  return (balun_value){op2(k, BALUN_OP_SUB, a.re, b.re), im};
}

balun_value balun_value_neg(balun_kernel *k, balun_value a) {
  return (balun_value){negative(k, a.re), negative(k, a.im)};
}

balun_value balun_value_conj(balun_kernel *k, balun_value a) {
  return (balun_value){a.re, negative(k, a.im)};
}

balun_value balun_value_mul(balun_kernel *k, balun_value a, balun_value b) {
  balun_instr *re = sum(k, product(k, a.re, b.re), negative(k, product(k, a.im, b.im)));
  if (a.re == b.re && a.im == negative(k, b.im)) // times its own conjugate
    return (balun_value){re, NULL};
  return (balun_value){re, sum(k, product(k, a.re, b.im), product(k, a.im, b.re))};
}

// Smith's method, which overflows only where the quotient does.
balun_value balun_value_div(balun_kernel *k, balun_value a, balun_value b) {
  if (!b.im)
    return (balun_value){quotient(k, a.re, b.re), quotient(k, a.im, b.re)};

  // Turning both by a right angle, if need be, makes b's real part the larger.
  balun_instr *turn =
      op2(k, BALUN_OP_LT, op2(k, BALUN_OP_ABS, b.re, NULL), op2(k, BALUN_OP_ABS, b.im, NULL));
  a = balun_value_pick(k, turn, (balun_value){balun_imaginary(k, a), negative(k, a.re)}, a);
  b = balun_value_pick(k, turn, (balun_value){b.im, negative(k, b.re)}, b);

  balun_instr *zero = balun_number(k, b.re->dtype, 0);
  balun_instr *slope =
      balun_pick(k, op2(k, BALUN_OP_EQ, b.im, zero), zero, quotient(k, b.im, b.re));
  balun_value numerator = {sum(k, a.re, product(k, a.im, slope)),
                           sum(k, a.im, negative(k, product(k, a.re, slope)))};
  return balun_value_div(k, numerator, (balun_value){sum(k, b.re, product(k, b.im, slope)), NULL});
}

balun_value balun_value_pick(balun_kernel *k, balun_instr *condition, balun_value if_true,
                             balun_value if_false) {
  balun_value x = {balun_pick(k, condition, if_true.re, if_false.re), NULL};
  if (if_true.im || if_false.im)
    x.im = balun_pick(k, condition, balun_imaginary(k, if_true), balun_imaginary(k, if_false));
  return x;
}

balun_value balun_pick_among(balun_kernel *k, const balun_index *which, int64_t count,
                             const balun_value *values) {
  int64_t low = balun_min(balun_max(which->low, 0), count - 1);
  balun_value chosen = values[low];
  for (int64_t i = low + 1; i < count && i <= which->high; i++) {
    const balun_index *reached = balun_index_nonnegative(balun_index_shift(which, -i));
    chosen = balun_value_pick(k, balun_position(k, BALUN_BOOL, reached), values[i], chosen);
  }
  return chosen;
}

balun_value balun_value_combine(balun_kernel *k, balun_op combiner, balun_value total,
                                balun_value term) {
  if (combiner == BALUN_OP_ADD)
    return (balun_value){sum(k, total.re, term.re), sum(k, total.im, term.im)};
  if (combiner == BALUN_OP_MUL)
    return balun_value_mul(k, total, term);
  return (balun_value){op2(k, combiner, total.re, term.re), NULL};
}

balun_instr *balun_to_stored(balun_kernel *k, balun_dtype dtype, balun_instr *part) {
  return balun_cast(k, BALUN_OP_CONVERT, part, balun_stored_dtype(dtype));
}

balun_instr *balun_from_stored(balun_kernel *k, balun_dtype dtype, balun_instr *part) {
  return balun_cast(k, BALUN_OP_CONVERT, part, balun_dtype_computed(balun_dtype_real(dtype)));
}

static balun_value convert(balun_kernel *k, balun_value x, balun_dtype dtype) {
  balun_dtype part = balun_dtype_computed(balun_dtype_real(dtype));
  balun_value y = {balun_cast(k, BALUN_OP_CONVERT, x.re, part), NULL};
  if (x.im && balun_dtype_is(dtype, BALUN_COMPLEXES))
    y.im = balun_cast(k, BALUN_OP_CONVERT, x.im, part);
  return y;
}

// Those who pay for 64 bits get each of their own multiplications rounded, as NumPy rounds them.
static balun_value addend(balun_kernel *k, const balun_node *sum, balun_value x) {
  bool is_rounded = sum->dtype == BALUN_F64 && x.re->kind != BALUN_LITERAL;
  return is_rounded ? (balun_value){balun_settle(k, x.re), NULL} : x;
}

static balun_value apply_unrounded(balun_kernel *k, const balun_node *x, const balun_value *in) {
  switch (x->op) {
  case BALUN_OP_ADD:
    return balun_value_add(k, addend(k, x, in[0]), addend(k, x, in[1]));
  case BALUN_OP_SUB:
    return balun_value_sub(k, addend(k, x, in[0]), addend(k, x, in[1]));
  case BALUN_OP_MUL:
    return balun_value_mul(k, in[0], in[1]);
  case BALUN_OP_DIV:
    if (!balun_dtype_is(x->dtype, BALUN_COMPLEXES))
      return (balun_value){op2(k, x->op, in[0].re, in[1].re), NULL};
    return balun_value_div(k, in[0], in[1]);
  case BALUN_OP_NEG:
    return balun_value_neg(k, in[0]);
  case BALUN_OP_CONJ:
    return balun_value_conj(k, in[0]);
  case BALUN_OP_REAL:
    return (balun_value){in[0].re, NULL};
  case BALUN_OP_IMAG:
    return (balun_value){balun_imaginary(k, in[0]), NULL};
  case BALUN_OP_COMPLEX:
    return (balun_value){in[0].re, in[1].re};
  case BALUN_OP_SELECT:
    return balun_value_pick(k, in[0].re, in[1], in[2]);
  case BALUN_OP_CONVERT:
    return convert(k, in[0], x->dtype);
  case BALUN_OP_BITCAST: {
    balun_instr *bits = balun_to_stored(k, x->in[0]->dtype, in[0].re);
    bits = balun_cast(k, BALUN_OP_BITCAST, bits, x->dtype);
    return (balun_value){balun_from_stored(k, x->dtype, bits), NULL};
  }
  default:
    return (balun_value){op2(k, x->op, in[0].re, x->n_in > 1 ? in[1].re : NULL), NULL};
  }
}

static bool is_exact(balun_op op) {
  return op == BALUN_OP_NEG || op == BALUN_OP_ABS || op == BALUN_OP_MIN || op == BALUN_OP_MAX ||
         op == BALUN_OP_SELECT;
}

balun_value balun_value_apply(balun_kernel *k, const balun_node *x, const balun_value *in) {
  balun_value y = apply_unrounded(k, x, in);
  if (balun_dtype_computed(x->dtype) != x->dtype && !is_exact(x->op))
    y.re = balun_from_stored(k, x->dtype, balun_to_stored(k, x->dtype, y.re));
  return y;
}

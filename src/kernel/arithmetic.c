// Builds a kernel's arithmetic, folding what unrolling has made constant.
//
// FMAs are formed here and the device's compiler forms none, so that an element is rounded the same
// way whichever lane, unrolled copy or work-group computes it. The cases that C leaves undefined
// are also settled here, once for all dialects.
#include <math.h>

#include "kernel/ir.h"

static bool is_op(const balun_instr *x, balun_op op) {
  return x->kind == BALUN_COMPUTE && x->op == op;
}

static bool is_float(const balun_instr *x) {
  return balun_dtype_is(x->dtype, BALUN_FLOATS);
}

static bool is_number(const balun_instr *x, int number) {
  return x->kind == BALUN_LITERAL &&
         (is_float(x) ? x->literal.re == number : x->literal.integer == number);
}

static balun_instr *make(balun_kernel *k, balun_op op, balun_dtype dtype, balun_instr *const *in) {
  balun_instr model = {BALUN_COMPUTE, op, dtype, .n_in = (int16_t)balun_ops[op].operands};
  balun_element operands[3];
  bool known = true;
  for (int i = 0; i < model.n_in; i++) {
    model.in[i] = in[i];
    operands[i] = in[i]->literal;
    known = known && in[i]->kind == BALUN_LITERAL;
  }
  if (known)
    return balun_literal(k, dtype,
                         balun_element_apply(op, in[model.n_in - 1]->dtype, dtype, operands));
  return balun_intern_value(k, &model);
}

static balun_instr *negate(balun_kernel *k, balun_instr *a) {
  return is_op(a, BALUN_OP_NEG) ? a->in[0] : make(k, BALUN_OP_NEG, a->dtype, &a);
}

balun_instr *balun_fma(balun_kernel *k, balun_instr *a, balun_instr *b, balun_instr *c) {
  return balun_intern_value(
      k, &(balun_instr){BALUN_FMA, .dtype = a->dtype, .n_in = 3, .in = {a, b, c}});
}

// product + addend, if the first is a product or its negative.
static balun_instr *fuse(balun_kernel *k, balun_instr *product, balun_instr *addend) {
  if (is_op(product, BALUN_OP_MUL))
    return balun_fma(k, product->in[0], product->in[1], addend);
  if (is_op(product, BALUN_OP_NEG) && is_op(product->in[0], BALUN_OP_MUL))
    return balun_fma(k, negate(k, product->in[0]->in[0]), product->in[0]->in[1], addend);
  return NULL;
}

static balun_instr *add(balun_kernel *k, balun_instr *a, balun_instr *b) {
  if (is_number(a, 0) || is_number(b, 0))
    return is_number(a, 0) ? b : a;
  balun_instr *fused = is_float(a) ? fuse(k, b, a) : NULL;
  if (!fused && is_float(a))
    fused = fuse(k, a, b);
  return fused ? fused : make(k, BALUN_OP_ADD, a->dtype, (balun_instr *[]){a, b});
}

// Signs move outwards, where a sum absorbs them.
static balun_instr *multiply(balun_kernel *k, balun_instr *a, balun_instr *b) {
  if (a->kind == BALUN_LITERAL && b->kind != BALUN_LITERAL)
    return multiply(k, b, a);
  if (is_number(b, 1))
    return a;
  if (is_op(a, BALUN_OP_NEG))
    return negate(k, multiply(k, a->in[0], b));
  if (is_op(b, BALUN_OP_NEG) || (is_float(b) && b->kind == BALUN_LITERAL && b->literal.re < 0))
    return negate(k, multiply(k, a, negate(k, b)));
  return make(k, BALUN_OP_MUL, a->dtype, (balun_instr *[]){a, b});
}

static int bits_of(balun_dtype dtype) {
  return 8 * (int)balun_dtype_size(dtype);
}

balun_dtype balun_with_sign(balun_dtype integer, bool is_signed) {
  int width = (int)integer - (balun_dtype_is(integer, BALUN_SIGNED) ? BALUN_I8 : BALUN_U8);
  return (balun_dtype)((is_signed ? BALUN_I8 : BALUN_U8) + width);
}

static balun_instr *equals(balun_kernel *k, balun_instr *a, balun_instr *b) {
  return balun_compute(k, BALUN_OP_EQ, a, b);
}

static balun_instr *divide_integers(balun_kernel *k, balun_op op, balun_instr *a, balun_instr *b) {
  balun_instr *zero = balun_number(k, a->dtype, 0), *one = balun_number(k, a->dtype, 1);
  balun_instr *all_bits = balun_compute(k, BALUN_OP_NOT, zero, NULL);
  balun_instr *by_zero = equals(k, b, zero), *traps = by_zero;
  if (balun_dtype_is(a->dtype, BALUN_SIGNED)) {
    balun_instr *lowest = equals(k, a, balun_number(k, a->dtype, -INFINITY));
    balun_instr *overflows = balun_compute(k, BALUN_OP_AND, lowest, equals(k, b, all_bits));
    traps = balun_compute(k, BALUN_OP_OR, traps, overflows);
  }
  balun_instr *result = make(k, op, a->dtype, (balun_instr *[]){a, balun_pick(k, traps, one, b)});
  return balun_pick(k, by_zero, op == BALUN_OP_DIV ? all_bits : a, result);
}

static balun_instr *shift(balun_kernel *k, balun_op op, balun_instr *a, balun_instr *b) {
  balun_dtype as_count = balun_with_sign(a->dtype, false),
              as_value = balun_with_sign(a->dtype, op == BALUN_OP_SAR);
  balun_instr *count = balun_cast(k, BALUN_OP_BITCAST, b, as_count);
  balun_instr *most = balun_number(k, as_count, bits_of(a->dtype) - 1);
  balun_instr *in[] = {
      balun_cast(k, BALUN_OP_BITCAST, a, as_value),
      balun_cast(k, BALUN_OP_BITCAST, balun_compute(k, BALUN_OP_MIN, count, most), as_value),
  };
  balun_instr *result = make(k, op, as_value, in);
  if (op != BALUN_OP_SAR)
    result = balun_pick(k, balun_compute(k, BALUN_OP_LE, count, most), result,
                        balun_number(k, as_value, 0));
  return balun_cast(k, BALUN_OP_BITCAST, result, a->dtype);
}

static balun_instr *saturate(balun_kernel *k, balun_instr *a, balun_dtype integer) {
  bool is_signed = balun_dtype_is(integer, BALUN_SIGNED);
  double end = ldexp(1, bits_of(integer) - is_signed);
  balun_instr *low =
      balun_compute(k, BALUN_OP_LT, a, balun_number(k, a->dtype, is_signed ? -end : 0));
  balun_instr *high = balun_compute(k, BALUN_OP_LE, balun_number(k, a->dtype, end), a);

  balun_instr *number = balun_pick(k, equals(k, a, a), a, balun_number(k, a->dtype, 0));
  balun_instr *result = make(k, BALUN_OP_CONVERT, integer, &number);
  result = balun_pick(k, low, balun_number(k, integer, -INFINITY), result);
  return balun_pick(k, high, balun_number(k, integer, INFINITY), result);
}

balun_instr *balun_compute(balun_kernel *k, balun_op op, balun_instr *a, balun_instr *b) {
  switch (op) {
  case BALUN_OP_NEG:
    return negate(k, a);
  case BALUN_OP_ADD:
    return add(k, a, b);
  case BALUN_OP_SUB: // 0 - b is not -b, whose zero has a sign
    if (is_number(a, 0) && is_float(a))
      break;
    return add(k, a, negate(k, b));
  case BALUN_OP_MUL:
    return multiply(k, a, b);
  case BALUN_OP_DIV:
  case BALUN_OP_REM:
    if (op == BALUN_OP_DIV && is_number(b, 1))
      return a;
    if (!is_float(a))
      return divide_integers(k, op, a, b);
    break;
  case BALUN_OP_SIN:
  case BALUN_OP_COS:
    if (a->dtype == BALUN_F32 && a->kind != BALUN_LITERAL && k->target->has_fma)
      return balun_sine(k, op, a);
    break;
  case BALUN_OP_SHL:
  case BALUN_OP_SAR:
  case BALUN_OP_SHR:
    return shift(k, op, a, b);
  case BALUN_OP_AND:
  case BALUN_OP_OR:
    if (a->dtype == BALUN_BOOL && (a->kind == BALUN_LITERAL || b->kind == BALUN_LITERAL)) {
      balun_instr *known = a->kind == BALUN_LITERAL ? a : b;
      return is_number(known, op == BALUN_OP_OR) ? known : known == a ? b : a;
    }
    break;
  default:
    break;
  }
  return make(k, op, balun_op_result(op, a->dtype), (balun_instr *[]){a, b});
}

balun_instr *balun_compute_loosely(balun_kernel *k, balun_op op, balun_instr *a, balun_instr *b) {
  balun_instr *exact = balun_compute(k, op, a, b);
  if (!is_op(exact, op) || !k->target->lanes_are_threads || a->dtype != BALUN_F32)
    return exact;
  balun_instr loose = *exact;
  loose.count = 1;
  return balun_intern_value(k, &loose);
}

static bool is_widened(const balun_instr *x) {
  return is_op(x, BALUN_OP_CONVERT) && x->in[0]->dtype != x->dtype &&
         balun_dtype_computed(x->in[0]->dtype) == x->dtype;
}

balun_instr *balun_pick(balun_kernel *k, balun_instr *condition, balun_instr *if_true,
                        balun_instr *if_false) {
  if (if_true == if_false || condition->kind == BALUN_LITERAL)
    return is_number(condition, 0) ? if_false : if_true;

  // Padding with zeros need not widen what it only moves.
  if (is_widened(if_true) && is_number(if_false, 0)) {
    balun_instr *zero = balun_literal(k, if_true->in[0]->dtype, if_false->literal);
    return balun_cast(k, BALUN_OP_CONVERT, balun_pick(k, condition, if_true->in[0], zero),
                      if_true->dtype);
  }
  return make(k, BALUN_OP_SELECT, if_true->dtype, (balun_instr *[]){condition, if_true, if_false});
}

balun_instr *balun_settle(balun_kernel *k, balun_instr *a) {
  bool may_fuse = a->kind == BALUN_FMA || a->kind == BALUN_LITERAL || is_op(a, BALUN_OP_MUL) ||
                  is_op(a, BALUN_OP_NEG);
  if (!is_float(a) || !may_fuse)
    return a;
  return balun_intern_value(k,
                            &(balun_instr){BALUN_SETTLED, .dtype = a->dtype, .n_in = 1, .in = {a}});
}

balun_instr *balun_cast(balun_kernel *k, balun_op op, balun_instr *a, balun_dtype dtype) {
  if (a->dtype == dtype)
    return a;
  if (op == BALUN_OP_CONVERT && dtype == BALUN_BOOL)
    return balun_compute(k, BALUN_OP_NE, a, balun_number(k, a->dtype, 0));
  if (op == BALUN_OP_CONVERT && a->dtype == BALUN_BOOL)
    return balun_pick(k, a, balun_number(k, dtype, 1), balun_number(k, dtype, 0));

  if (op == BALUN_OP_CONVERT && is_float(a) && balun_dtype_is(dtype, BALUN_INTEGERS))
    return saturate(k, a, dtype);

  bool undoes = is_op(a, op) && a->in[0]->dtype == dtype;
  if (undoes && (op == BALUN_OP_BITCAST || a->dtype == balun_dtype_computed(dtype)))
    return a->in[0];
  return make(k, op, dtype, &a);
}

balun_instr *balun_accumulate(balun_kernel *k, balun_instr *total, balun_instr *term) {
  bool negated = is_op(term, BALUN_OP_NEG);
  balun_instr *sum = negated ? term->in[0] : term;
  if (sum->kind != BALUN_FMA || is_number(total, 0))
    return add(k, total, term);

  balun_instr *rest = sum->in[2];
  if (!is_op(is_op(rest, BALUN_OP_NEG) ? rest->in[0] : rest, BALUN_OP_MUL))
    return add(k, total, term);
  total = add(k, total, negated ? negate(k, rest) : rest);
  return balun_fma(k, negated ? negate(k, sum->in[0]) : sum->in[0], sum->in[1], total);
}

// Single-precision sines and cosines, to 2 ULP, as a kernel's own instructions. Oscillators nearly
// always want both, and here they share all but two selects; a library call for each would also
// make a CPU spill its registers. Only huge angles go to the library.
#include <math.h>

#include "base/numbers.h"
#include "kernel/ir.h"

static const double largest_angle = 100000;
static const double rounder = 0x1.8p23; // adding it leaves the nearest integer in the low bits
static const double quarter_turn[] = {0x1.921fb4p0, 0x1.4442dp-24, 0x1.84698ap-48};

// Minimax fits in the square of the angle, up to an eighth of a turn (Moshier's).
static const double sine_terms[] = {-1.9515295891e-4, 8.3321608736e-3, -1.6666654611e-1};
static const double cosine_terms[] = {2.443315711809948e-5, -1.388731625493765e-3,
                                      4.166664568298827e-2, -0.5, 1};

static balun_instr *number(balun_kernel *k, double x) {
  return balun_number(k, BALUN_F32, x);
}

static balun_instr *polynomial(balun_kernel *k, balun_instr *x, const double *terms, int count) {
  balun_instr *y = number(k, terms[0]);
  for (int i = 1; i < count; i++)
    y = balun_fma(k, y, x, number(k, terms[i]));
  return y;
}

static balun_instr *with_integer(balun_kernel *k, balun_op op, balun_instr *a, int b) {
  return balun_compute(k, op, a, balun_number(k, BALUN_U32, b));
}

balun_instr *balun_sine(balun_kernel *k, balun_op op, balun_instr *x) {
  balun_instr *shifted = balun_fma(k, x, number(k, M_2_PI), number(k, rounder));
  balun_instr *quarters = balun_compute(k, BALUN_OP_SUB, shifted, number(k, rounder)), *rest = x;
  for (int i = 0; i < BALUN_COUNT(quarter_turn); i++)
    rest = balun_fma(k, quarters, number(k, -quarter_turn[i]), rest);

  balun_instr *square = balun_compute(k, BALUN_OP_MUL, rest, rest);
  balun_instr *cosine = polynomial(k, square, cosine_terms, BALUN_COUNT(cosine_terms));
  balun_instr *sine = polynomial(k, square, sine_terms, BALUN_COUNT(sine_terms));
  sine = balun_fma(k, balun_compute(k, BALUN_OP_MUL, sine, square), rest, rest);

  balun_instr *quadrant = balun_cast(k, BALUN_OP_BITCAST, shifted, BALUN_U32);
  balun_instr *is_odd = with_integer(k, BALUN_OP_NE, with_integer(k, BALUN_OP_AND, quadrant, 1), 0);
  balun_instr *y = op == BALUN_OP_SIN ? balun_pick(k, is_odd, cosine, sine)
                                      : balun_pick(k, is_odd, sine, cosine);
  quadrant = with_integer(k, BALUN_OP_ADD, quadrant, op == BALUN_OP_COS);
  balun_instr *sign = with_integer(k, BALUN_OP_SHL, with_integer(k, BALUN_OP_AND, quadrant, 2), 30);
  y = balun_compute(k, BALUN_OP_XOR, balun_cast(k, BALUN_OP_BITCAST, y, BALUN_U32), sign);
  y = balun_cast(k, BALUN_OP_BITCAST, y, BALUN_F32);
  if (op == BALUN_OP_SIN) // of -0 is -0
    y = balun_pick(k, balun_compute(k, BALUN_OP_EQ, x, number(k, 0)), x, y);

  balun_instr *is_huge = balun_compute(k, BALUN_OP_LT, number(k, largest_angle),
                                       balun_compute(k, BALUN_OP_ABS, x, NULL));
  return balun_intern_value(
      k, &(balun_instr){BALUN_RARELY, op, BALUN_F32, .n_in = 3, .in = {is_huge, x, y}});
}

// Rules for the exact functions that the builders lack: tests for infinity, neighbouring floats,
// and whole products.
#include "stablehlo/rules/formula.h"

static void lower_square(balun_site *s) {
  s->out[0] = mul(s->g, s->in[0], s->in[0]);
}

// The variant is the sign of the infinity, or 0 for either.
static void lower_is_inf(balun_site *s) {
  require_floats(s);
  balun_tensor *x = s->rule->variant ? s->in[0] : balun_unary(s->g, BALUN_ABS, s->in[0]);
  s->out[0] = balun_with_number(s->g, BALUN_EQUAL, x, s->rule->variant < 0 ? -INFINITY : INFINITY);
}

static void require_core_type(const balun_site *s) {
  const balun_narrow_type *narrow = balun_site_result(s, 0)->narrow;
  if (narrow)
    balun_site_refuse(s, "the type %s", narrow->name);
}

// One step in the total order, from the zero that is nearer to y if x is a zero.
static void lower_next_after(balun_site *s) {
  require_floats(s);
  require_core_type(s);
  balun_graph *g = s->g;
  balun_tensor *x = s->in[0], *y = s->in[1];
  balun_tensor *rises = balun_binary(g, BALUN_LESS, x, y);
  balun_tensor *key = balun_order_key(g, x);
  key = balun_select(g, balun_with_number(g, BALUN_EQUAL, x, 0),
                     balun_select(g, rises, like(g, key, 0), like(g, key, -1)), key);
  key = add(g, key, balun_select(g, rises, like(g, key, 1), like(g, key, -1)));

  balun_tensor *moves = balun_binary(g, BALUN_OR, rises, balun_binary(g, BALUN_GREATER, x, y));
  balun_tensor *otherwise = balun_select(g, balun_binary(g, BALUN_NOT_EQUAL, x, x), x, y);
  s->out[0] =
      balun_select(g, moves, balun_from_order_key(g, key, balun_tensor_dtype(x)), otherwise);
}

// Both of these need a whole product, and so form it in a type twice as wide.
static balun_tensor *wide_product(const balun_site *s, balun_dtype wide) {
  if (balun_dtype_size(balun_tensor_dtype(s->in[0])) > 4)
    balun_site_refuse(s, "an operand of more than 32 bits");
  return mul(s->g, balun_convert(s->g, s->in[0], wide), balun_convert(s->g, s->in[1], wide));
}

static void lower_fma(balun_site *s) {
  require_floats(s);
  balun_dtype dtype = balun_tensor_dtype(s->in[0]);
  balun_dtype wide = dtype == BALUN_F32 ? BALUN_F64 : BALUN_F32;
  balun_tensor *sum = add(s->g, wide_product(s, wide), balun_convert(s->g, s->in[2], wide));
  s->out[0] = balun_convert(s->g, sum, dtype);
}

// From the products of 32-bit halves. With sign, only the upper halves have one.
static balun_tensor *long_mulhi(balun_graph *g, balun_tensor *x, balun_tensor *y) {
  balun_function down =
      balun_tensor_is(x, BALUN_SIGNED) ? BALUN_SHIFT_RIGHT_ARITHMETIC : BALUN_SHIFT_RIGHT_LOGICAL;
  balun_tensor *x0 = balun_with_number(g, BALUN_AND, x, UINT32_MAX);
  balun_tensor *y0 = balun_with_number(g, BALUN_AND, y, UINT32_MAX);
  balun_tensor *x1 = balun_with_number(g, down, x, 32), *y1 = balun_with_number(g, down, y, 32);

  balun_tensor *carry = balun_with_number(g, BALUN_SHIFT_RIGHT_LOGICAL, mul(g, x0, y0), 32);
  balun_tensor *first = add(g, mul(g, x1, y0), carry);
  balun_tensor *second = add(g, mul(g, x0, y1), balun_with_number(g, BALUN_AND, first, UINT32_MAX));
  return add(g, mul(g, x1, y1),
             add(g, balun_with_number(g, down, first, 32), balun_with_number(g, down, second, 32)));
}

static void lower_mulhi(balun_site *s) {
  balun_dtype dtype = balun_tensor_dtype(s->in[0]);
  if (!balun_dtype_is(dtype, BALUN_INTEGERS))
    balun_site_invalid(s, "it needs integers, not %s", balun_dtype_name(dtype));
  require_core_type(s);
  if (balun_dtype_size(dtype) == 8) {
    s->out[0] = long_mulhi(s->g, s->in[0], s->in[1]);
    return;
  }
  balun_tensor *high =
      balun_with_number(s->g, BALUN_SHIFT_RIGHT_LOGICAL, wide_product(s, BALUN_I64),
                        8.0 * (double)balun_dtype_size(dtype));
  s->out[0] = balun_convert(s->g, high, dtype);
}

const balun_rule balun_special_rules[] = {
    {"stablehlo.fma", 3, 1, lower_fma, 0, true},
    {"chlo.mulhi", 2, 1, lower_mulhi, 0, true},
    {"chlo.square", 1, 1, lower_square, 0, true},
    {"chlo.is_inf", 1, 1, lower_is_inf, 0, true},
    {"chlo.is_pos_inf", 1, 1, lower_is_inf, 1, true},
    {"chlo.is_neg_inf", 1, 1, lower_is_inf, -1, true},
    {"chlo.next_after", 2, 1, lower_next_after, 0, true},
    {0},
};

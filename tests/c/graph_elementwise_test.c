// Elementwise operations, against values from the IEEE formats, StableHLO's rules and the C
// library.
#include "graph_fixture.h"

static uint16_t bits_of(balun_dtype dtype, double value) {
  uint16_t bits;
  balun_element_store(dtype, &bits, 0, balun_element_of(dtype, value));
  return bits;
}

static void narrow_floats_round_once_to_nearest_even(void **state) {
  (void)state;
  assert_int_equal(bits_of(BALUN_F16, 1 + 0x1p-11), 0x3c00);
  assert_int_equal(bits_of(BALUN_F16, 1 + 0x3p-11), 0x3c02);
  assert_int_equal(bits_of(BALUN_F16, 1 + 0x1p-11 + 0x1p-40), 0x3c01);
  assert_int_equal(bits_of(BALUN_F16, 65519.9), 0x7bff);
  assert_int_equal(bits_of(BALUN_F16, -65520), 0xfc00);
  assert_int_equal(bits_of(BALUN_F16, 0x1p-25), 0);
  assert_int_equal(bits_of(BALUN_F16, 0x1.1p-25), 1);
  assert_int_equal(bits_of(BALUN_BF16, 1 + 0x1p-8 + 0x1p-40), 0x3f81);
  assert_int_equal(bits_of(BALUN_BF16, 1e300), 0x7f80);

  balun_element above_a_tie = {.integer = ((int64_t)1 << 60) + ((int64_t)1 << 36) + 1};
  assert_true(balun_element_apply(BALUN_OP_CONVERT, BALUN_I64, BALUN_F32, &above_a_tie).re ==
              0x1p60 + 0x1p37);
}

static void every_16_bit_pattern_survives_a_bitcast(void **state) {
  (void)state;
  for (balun_dtype dtype = BALUN_F16; dtype <= BALUN_BF16; dtype++)
    for (int64_t bits = 0; bits < 65536; bits++) {
      balun_element x = {.integer = bits};
      x = balun_element_apply(BALUN_OP_BITCAST, BALUN_U16, dtype, &x);
      assert_int_equal(balun_element_apply(BALUN_OP_BITCAST, dtype, BALUN_U16, &x).integer, bits);
    }
}

static void integers_wrap_and_never_trap(void **state) {
  (void)state;
  balun_tensor *x = INPUT(BALUN_I8, SHAPE(5), -128, -7, 7, 100, -1);
  balun_tensor *y = INPUT(BALUN_I8, SHAPE(5), -1, 2, 0, 8, 7);
  EXPECT(balun_binary(g, BALUN_DIVIDE, x, y), -128, -3, -1, 12, 0);
  EXPECT(balun_binary(g, BALUN_REMAINDER, x, y), 0, -1, 7, 4, -1);
  EXPECT(balun_binary(g, BALUN_MULTIPLY, x, y), -128, -14, 0, 32, -7);
  EXPECT(balun_binary(g, BALUN_SHIFT_LEFT, x, y), 0, -28, 7, 0, -128);
  EXPECT(balun_binary(g, BALUN_SHIFT_RIGHT_ARITHMETIC, x, y), -1, -2, 7, 0, -1);
  EXPECT(balun_binary(g, BALUN_SHIFT_RIGHT_LOGICAL, x, y), 0, 62, 7, 0, 1);
  EXPECT(balun_binary(g, BALUN_POWER, x, y), 0, 49, 1, 0, -1);
  EXPECT(balun_unary(g, BALUN_POPCOUNT, x), 1, 6, 3, 3, 8);
  EXPECT(balun_unary(g, BALUN_COUNT_LEADING_ZEROS, y), 0, 6, 8, 4, 5);
  EXPECT(balun_unary(g, BALUN_SIGN, y), -1, 1, 0, 1, 1);
  EXPECT(balun_unary(g, BALUN_SIGN, balun_convert(g, y, BALUN_U8)), 1, 1, 0, 1, 1);
  EXPECT(balun_binary(g, BALUN_POWER, INPUT(BALUN_I32, SHAPE(3), -1, 1, 3), integer(-3)), -1, 1, 0);
}

static void floats_keep_their_special_values(void **state) {
  (void)state;
  balun_tensor *x = INPUT(BALUN_F32, SHAPE(5), NAN, -INFINITY, -2.5, 0, 300.5);
  balun_tensor *one = balun_scalar(g, BALUN_F32, 1);
  EXPECT(balun_binary(g, BALUN_MAXIMUM, one, x), NAN, 1, 1, 1, 300.5);
  EXPECT(balun_binary(g, BALUN_MINIMUM, x, one), NAN, -INFINITY, -2.5, 0, 1);
  EXPECT(balun_binary(g, BALUN_GREATER_EQUAL, one, x), 0, 1, 1, 1, 0);
  EXPECT(balun_unary(g, BALUN_SIGN, x), NAN, -1, -1, 0, 1);
  EXPECT(balun_unary(g, BALUN_IS_FINITE, x), 0, 0, 1, 1, 1);
  EXPECT(balun_unary(g, BALUN_ROUND_EVEN, x), NAN, -INFINITY, -2, 0, 300);
  EXPECT(balun_unary(g, BALUN_ROUND_AWAY, x), NAN, -INFINITY, -3, 0, 301);
  EXPECT(balun_convert(g, x, BALUN_I8), 0, -128, -2, 0, 127);
  EXPECT(balun_convert(g, x, BALUN_U8), 0, 0, 0, 0, 255);
  EXPECT(balun_unary(g, BALUN_LOGISTIC, INPUT(BALUN_F16, SHAPE(3), -200, 0, 200)), 0, 0.5, 1);
}

static void booleans_add_multiply_and_compare(void **state) {
  (void)state;
  balun_tensor *x = INPUT(BALUN_BOOL, SHAPE(4), 0, 0, 1, 1),
               *y = INPUT(BALUN_BOOL, SHAPE(4), 0, 1, 0, 1);
  EXPECT(balun_binary(g, BALUN_ADD, x, y), 0, 1, 1, 1);
  EXPECT(balun_binary(g, BALUN_MINIMUM, x, y), 0, 0, 0, 1);
  EXPECT(balun_binary(g, BALUN_LESS, x, y), 0, 1, 0, 0);
  EXPECT(balun_binary(g, BALUN_GREATER_EQUAL, x, y), 1, 0, 1, 1);
  EXPECT(balun_select(g, x, integer(5), integer(6)), 6, 6, 5, 5);
}

static number complex_expm1(number z) {
  return cexp(z) - 1;
}

static number complex_log1p(number z) {
  return clog(z + 1);
}

static number complex_rsqrt(number z) {
  return 1 / csqrt(z);
}

static number complex_cbrt(number z) {
  return cpow(z, 1.0 / 3);
}

static number complex_logistic(number z) {
  return 1 / (1 + cexp(-z));
}

static number complex_sign(number z) {
  return z / cabs(z);
}

static void complex_functions_match_the_c_library(void **state) {
  (void)state;
  static const struct {
    balun_function f;
    number (*reference)(number);
  } cases[] = {
      {BALUN_EXP, cexp},          {BALUN_EXPM1, complex_expm1},
      {BALUN_LOG, clog},          {BALUN_LOG1P, complex_log1p},
      {BALUN_SQRT, csqrt},        {BALUN_RSQRT, complex_rsqrt},
      {BALUN_CBRT, complex_cbrt}, {BALUN_SIN, csin},
      {BALUN_COS, ccos},          {BALUN_TAN, ctan},
      {BALUN_TANH, ctanh},        {BALUN_LOGISTIC, complex_logistic},
      {BALUN_SIGN, complex_sign}, {BALUN_CONJ, conj},
  };
  enum { N = 200 };
  number *z = random_numbers(BALUN_C128, N), *w = random_numbers(BALUN_C128, N), expected[N];
  for (int i = 0; i < N; i++)
    z[i] += 1.0 / 16; // off the poles at 0 and -1
  balun_tensor *x = input_of(BALUN_C128, SHAPE(N), z), *y = input_of(BALUN_C128, SHAPE(N), w);

  // Each formula is a dozen roundings at most.
  for (int k = 0; k < BALUN_COUNT(cases); k++) {
    for (int i = 0; i < N; i++)
      expected[i] = cases[k].reference(z[i]);
    EXPECT_NEAR(balun_unary(g, cases[k].f, x), N, expected, 1e-14);
  }
  for (int i = 0; i < N; i++)
    expected[i] = cpow(z[i], w[i]);
  EXPECT_NEAR(balun_binary(g, BALUN_POWER, x, y), N, expected, 1e-14);
}

static void complex_functions_keep_their_special_values(void **state) {
  (void)state;
  number below_cut = __builtin_complex(-4.0, -0.0), up = __builtin_complex(1.0, (double)INFINITY);
  EXPECT(balun_unary(g, BALUN_SQRT, INPUT(BALUN_C64, SHAPE(4), 0, -4, below_cut, up)), 0, 2 * I,
         -2 * I, __builtin_complex((double)INFINITY, (double)INFINITY));
  EXPECT(balun_unary(g, BALUN_EXP, INPUT(BALUN_C64, SHAPE(3), 1000, -1000, 0)), INFINITY, 0, 1);
  EXPECT(balun_unary(g, BALUN_TANH, INPUT(BALUN_C64, SHAPE(2), 1000, -1000)), 1, -1);
  EXPECT(balun_unary(g, BALUN_ABS, INPUT(BALUN_C64, SCALAR, 0x3p100 + 0x4p100 * I)), 0x5p100);
  EXPECT(balun_unary(g, BALUN_LOG1P, INPUT(BALUN_C64, SCALAR, 0x1p-40)), 0x1p-40);
  EXPECT(balun_unary(g, BALUN_EXPM1, INPUT(BALUN_C64, SCALAR, 0x1p-40)), 0x1p-40);

  balun_tensor *zero = INPUT(BALUN_C64, SCALAR, 0);
  EXPECT(balun_binary(g, BALUN_POWER, zero, INPUT(BALUN_C64, SHAPE(2), 0, 2 + I)), 1, 0);
  EXPECT(balun_unary(g, BALUN_SIGN, zero), 0);
}

static void complex_numbers_are_ordered_by_their_parts(void **state) {
  (void)state;
  balun_tensor *x = INPUT(BALUN_C64, SHAPE(4), 1 + 5 * I, 2 + I, 2 + I, NAN);
  balun_tensor *y = INPUT(BALUN_C64, SHAPE(4), 2, 2 + I, 2, 0);
  EXPECT(balun_binary(g, BALUN_LESS, x, y), 1, 0, 0, 0);
  EXPECT(balun_binary(g, BALUN_LESS_EQUAL, x, y), 1, 1, 0, 0);
  EXPECT(balun_binary(g, BALUN_EQUAL, x, y), 0, 1, 0, 0);
  EXPECT(balun_binary(g, BALUN_MAXIMUM, x, y), 2, 2 + I, 2 + I, NAN);
  EXPECT(balun_binary(g, BALUN_MINIMUM, y, x), 1 + 5 * I, 2 + I, 2, NAN);
}

static void bitcasts_split_and_join_little_endian(void **state) {
  (void)state;
  balun_tensor *bytes = balun_bitcast(g, INPUT(BALUN_F32, SHAPE(2), 1, -2), BALUN_I8);
  EXPECT(bytes, 0, 0, -128, 63, 0, 0, 0, -64);
  EXPECT(balun_bitcast(g, bytes, BALUN_U32), 0x3f800000, 0xc0000000);
}

static void empty_tensors_keep_their_types(void **state) {
  (void)state;
  balun_tensor *x = balun_unary(g, BALUN_ABS, counting(BALUN_C64, SHAPE(3, 0)));
  assert_int_equal(balun_tensor_dtype(x), BALUN_F32);
  EXPECT(balun_reduce(g, BALUN_MULTIPLY, x, AXES(1)), 1, 1, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(narrow_floats_round_once_to_nearest_even),
      GRAPH_TEST(every_16_bit_pattern_survives_a_bitcast),
      GRAPH_TEST(integers_wrap_and_never_trap),
      GRAPH_TEST(floats_keep_their_special_values),
      GRAPH_TEST(booleans_add_multiply_and_compare),
      GRAPH_TEST(complex_functions_match_the_c_library),
      GRAPH_TEST(complex_functions_keep_their_special_values),
      GRAPH_TEST(complex_numbers_are_ordered_by_their_parts),
      GRAPH_TEST(bitcasts_split_and_join_little_endian),
      GRAPH_TEST(empty_tensors_keep_their_types),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

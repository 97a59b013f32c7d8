// Run-time lengths. The interpreter puts NaN past an input's length, so a tail that leaks shows.
#include "graph_fixture.h"

// A signal of at most 8 samples that now holds 1, 2, ..., n.
static balun_tensor *signal_of(int64_t n) {
  fresh_graph();
  size_values[0] = n;
  int size = balun_size(g, "n", 8);
  return bounded_input_of(BALUN_F32, SHAPE(8), &size, n, LIST(number, 1, 2, 3, 4, 5, 6, 7, 8));
}

static void rearranging_follows_the_length(void **state) {
  (void)state;
  balun_tensor *x = signal_of(3), *zero = balun_scalar(g, BALUN_F32, 0);
  EXPECT(balun_reverse(g, x, 0), 3, 2, 1);
  EXPECT(slice_of(x, 0, 8, 2), 1, 3);
  EXPECT(balun_binary(g, BALUN_ADD, slice_of(x, 1, 8, 1), slice_of(x, 0, 7, 1)), 3, 5);
  EXPECT(balun_pad(g, x, zero, LIST(int64_t, 1), LIST(int64_t, 2), LIST(int64_t, 1)), 0, 1, 0, 2, 0,
         3, 0, 0);
  EXPECT(balun_concatenate(g, 2, LIST(balun_tensor *, INPUT(BALUN_F32, SHAPE(1), 9), x), 0), 9, 1,
         2, 3);
  EXPECT(balun_binary(g, BALUN_MULTIPLY, balun_iota(g, BALUN_F32, SHAPE(8), 0), x), 0, 2, 6);

  balun_tensor *twice = balun_broadcast(g, x, SHAPE(2, 8), LIST(int, 1));
  EXPECT(balun_reshape(g, twice, SHAPE(2, 1, 8, 1)), 1, 2, 3, 1, 2, 3);
  EXPECT(balun_transpose(g, twice, LIST(int, 1, 0)), 1, 1, 2, 2, 3, 3);
}

static void equal_shortenings_agree(void **state) {
  (void)state;
  balun_tensor *x = signal_of(5), *taps = INPUT(BALUN_F32, SHAPE(3), 1, 1, 1);
  balun_tensor *inner = slice_of(slice_of(x, 1, 8, 1), 0, 6, 1);
  EXPECT(balun_binary(g, BALUN_SUBTRACT, balun_filter(g, x, taps, 1), inner), 4, 6, 8);
  EXPECT(balun_binary(g, BALUN_SUBTRACT, balun_filter(g, x, taps, 2), slice_of(inner, 0, 6, 2)), 4,
         8);
}

static void reductions_ignore_the_tail(void **state) {
  (void)state;
  for (int64_t n = 0; n <= 8; n++) {
    balun_tensor *x = signal_of(n), *weights = balun_unary(g, BALUN_SIGN, x);
    double total = (double)(n * (n + 1)) / 2;
    EXPECT(balun_reduce(g, BALUN_ADD, x, AXES(0)), total);
    EXPECT(balun_reduce(g, BALUN_MAXIMUM, x, AXES(0)), n ? (double)n : -INFINITY);
    EXPECT(balun_dot(g, x, weights,
                     &(balun_dot_config){.x_contract = AXES(0), .y_contract = AXES(0)}, BALUN_F32),
           total);
    EXPECT_NEAR(balun_cumulative(g, BALUN_ADD, x, 0), n, LIST(number, 1, 3, 6, 10, 15, 21, 28, 36),
                0);
    EXPECT_NEAR(balun_filter(g, x, INPUT(BALUN_F32, SHAPE(3), 1, 0, 1), 2), n < 3 ? 0 : (n - 1) / 2,
                LIST(number, 4, 8, 12), 0);
    if (n)
      EXPECT(balun_arg_reduce(g, BALUN_MAXIMUM, x, 0), (double)n - 1);
  }
}

static void batches_may_have_a_length(void **state) {
  (void)state;
  balun_tensor *x = signal_of(2);
  balun_tensor *pairs = balun_broadcast(g, x, SHAPE(8, 2), LIST(int, 0));
  EXPECT(balun_fft(g, BALUN_RFFT, pairs, SHAPE(2)), 2, 0, 4, 0);
  balun_tensor *squares = balun_reshape(g, balun_binary(g, BALUN_MULTIPLY, x, x), SHAPE(8, 1, 1));
  EXPECT(balun_cholesky(g, squares, true), 1, 2);

  balun_gather_config lookup = {.collapsed_slice_dims = AXES(0),
                                .start_index_map = AXES(0),
                                .index_vector_dim = 1,
                                .slice_sizes = {1}};
  EXPECT(
      balun_gather(g, INPUT(BALUN_F32, SHAPE(3), 7, 8, 9), balun_convert(g, x, BALUN_I32), &lookup),
      8, 9);
}

static void other_uses_are_refused_by_name(void **state) {
  (void)state;
  balun_tensor *x = signal_of(3);
  expect_fault(balun_reshape(g, x, SHAPE(2, 4)), BALUN_UNSUPPORTED,
               "reshape: axis 0 of float32[8] has a run-time length, and must be static here");
  x = signal_of(3);
  expect_fault(balun_fft(g, BALUN_RFFT, x, SHAPE(8)), BALUN_UNSUPPORTED,
               "rfft: axis 0 of float32[8] has a run-time length, and must be static here");
  x = signal_of(3);
  balun_tensor *y =
      balun_bounded_input(g, "y", BALUN_F32, SHAPE(8), LIST(int, balun_size(g, "m", 8)));
  expect_fault(
      balun_binary(g, BALUN_ADD, x, y), BALUN_INVALID,
      "add: run-time lengths must agree, but got s0 and s1, where s0 is \"n\", s1 is \"m\"");
}

static void a_size_stays_within_its_bound(void **state) {
  (void)state;
  balun_tensor *x = signal_of(3);
  balun_output(g, "y", x);
  balun_error err;
  assert_int_equal(balun_interpret(g, LIST(int64_t, 9), input_data, NULL, &err), BALUN_INVALID);
  assert_string_equal(err.message, "size \"n\" is 9, need 0 to 8");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(rearranging_follows_the_length), GRAPH_TEST(equal_shortenings_agree),
      GRAPH_TEST(reductions_ignore_the_tail),     GRAPH_TEST(batches_may_have_a_length),
      GRAPH_TEST(other_uses_are_refused_by_name), GRAPH_TEST(a_size_stays_within_its_bound),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

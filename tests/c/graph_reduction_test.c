// Reductions, contractions and windows, against plain loops. The sums here are all exact.
#include "graph_fixture.h"

static void totals_take_any_axes(void **state) {
  (void)state;
  balun_tensor *x = counting(BALUN_I32, SHAPE(2, 3, 2));
  EXPECT(balun_reduce(g, BALUN_ADD, x, AXES(2, 0)), 14, 22, 30);
  EXPECT(balun_reduce(g, BALUN_MAXIMUM, x, AXES(1)), 4, 5, 10, 11);
  EXPECT(balun_reduce(g, BALUN_XOR, x, AXES(0, 1, 2)), 0);
  EXPECT(balun_cumulative(g, BALUN_ADD, x, 1), 0, 1, 2, 4, 6, 9, 6, 7, 14, 16, 24, 27);
  EXPECT(balun_reduce(g, BALUN_ADD, INPUT(BALUN_BOOL, SHAPE(2, 2), 0, 0, 1, 1), AXES(1)), 0, 1);
  EXPECT(
      balun_reduce(g, BALUN_MAXIMUM, INPUT(BALUN_C64, SHAPE(3), 1 + 9 * I, 2 - I, 2 + I), AXES(0)),
      2 + I);
  EXPECT(balun_reduce(g, BALUN_ADD, INPUT(BALUN_F16, SHAPE(3), 2048, 1, 1), AXES(0)), 2050);
}

static void extremes_are_found_first_and_nan_wins(void **state) {
  (void)state;
  balun_tensor *x =
      INPUT(BALUN_F32, SHAPE(3, 3), 1, 5, 5, 9, NAN, NAN, -INFINITY, -INFINITY, -INFINITY);
  EXPECT(balun_arg_reduce(g, BALUN_MAXIMUM, x, 1), 1, 1, 0);
  EXPECT(balun_arg_reduce(g, BALUN_MINIMUM, x, 0), 2, 1, 1);
}

static void dot_orders_batch_then_free_axes(void **state) {
  (void)state;
  number *a = random_numbers(BALUN_C64, 24), *b = random_numbers(BALUN_F32, 40), expected[30] = {0};
  for (int i = 0; i < 30; i++)
    for (int k = 0, batch = i / 15, row = i / 5 % 3, column = i % 5; k < 4; k++)
      expected[i] += a[(k * 2 + batch) * 3 + row] * b[(column * 4 + k) * 2 + batch];

  balun_dot_config config = {AXES(1), AXES(2), AXES(0), AXES(1)};
  balun_tensor *x = input_of(BALUN_C64, SHAPE(4, 2, 3), a),
               *y = input_of(BALUN_F32, SHAPE(5, 4, 2), b);
  EXPECT_NEAR(balun_dot(g, x, y, &config, BALUN_C64), 30, expected, 0);
}

static void dot_widens_before_it_multiplies(void **state) {
  (void)state;
  balun_dot_config inner = {.x_contract = AXES(0), .y_contract = AXES(0)};
  balun_tensor *bytes = INPUT(BALUN_I8, SHAPE(2), 100, -100);
  EXPECT(balun_dot(g, bytes, bytes, &inner, BALUN_I32), 20000);
  balun_tensor *halves = INPUT(BALUN_F16, SHAPE(3), 300, 300, 1);
  EXPECT(balun_dot(g, halves, INPUT(BALUN_F16, SHAPE(3), 300, -300, 2), &inner, BALUN_F16), 2);
}

static void a_product_may_pass_the_limits_of_a_tensor(void **state) {
  (void)state;
  balun_tensor *x = counting(BALUN_F32, SHAPE(2, 1, 1, 1, 1, 1, 1, 1, 3));
  balun_dot_config last = {.x_contract = AXES(8), .y_contract = AXES(8)};
  EXPECT(balun_dot(g, x, x, &last, BALUN_F32), 5, 14, 14, 50);

  balun_tensor *square = balun_input(g, "square", BALUN_F32, SHAPE(4096, 4096));
  balun_dot_config matrices = {.x_contract = AXES(1), .y_contract = AXES(0)};
  assert_int_equal(
      balun_node_elements(balun_dot(g, square, square, &matrices, BALUN_F32)->node->in[0]),
      (int64_t)1 << 36);
}

static balun_window random_window(void) {
  balun_window w = {.size = random_integer(1, 3)};
  w.stride = random_integer(1, 3);
  w.pad_low = random_integer(-2, 3);
  w.pad_high = random_integer(-2, 3);
  w.base_dilation = random_integer(1, 2);
  w.window_dilation = random_integer(1, 2);
  return w;
}

static int64_t count_windows(balun_window w, int64_t n) {
  int64_t padded = (n ? (n - 1) * w.base_dilation + 1 : 0) + w.pad_low + w.pad_high, count = 0;
  while (count * w.stride + (w.size - 1) * w.window_dilation < padded)
    count++;
  return count;
}

// The element under one tap of one window, or -1 for padding.
static int64_t under_tap(balun_window w, int64_t n, int64_t window, int64_t tap) {
  int64_t at = window * w.stride + tap * w.window_dilation - w.pad_low;
  return at < 0 || at % w.base_dilation || at / w.base_dilation >= n ? -1 : at / w.base_dilation;
}

// Half of the rounds have a run-time length.
static void windows_see_the_identity_in_their_padding(void **state) {
  (void)state;
  for (int round = 0; round < 400; round++) {
    fresh_graph();
    balun_window w = random_window();
    int64_t n = size_values[0] = random_integer(0, 7), count = count_windows(w, n);
    number *values = random_numbers(BALUN_F32, n), expected[32];
    for (int64_t i = 0; i < count; i++) {
      expected[i] = -INFINITY;
      for (int64_t tap = 0; tap < w.size; tap++)
        if (under_tap(w, n, i, tap) >= 0)
          expected[i] = fmax(creal(expected[i]), creal(values[under_tap(w, n, i, tap)]));
    }
    int size = round % 2 ? balun_size(g, "n", 7) : -1;
    balun_tensor *x = bounded_input_of(BALUN_F32, SHAPE(round % 2 ? 7 : n), &size, n, values);
    EXPECT_NEAR(balun_reduce_window(g, BALUN_MAXIMUM, x, &w), count, expected, 0);
  }
}

static void check_convolution(int64_t feature_groups, int64_t batch_groups) {
  enum { BATCH = 2, FEATURES = 4, OUTPUTS = 6, ROWS = 4, COLUMNS = 5 };
  balun_window v = random_window(), h = random_window();
  int64_t depth = FEATURES / feature_groups, taps = depth * v.size * h.size;
  int64_t batch = BATCH / batch_groups, rows = count_windows(v, ROWS),
          columns = count_windows(h, COLUMNS);
  int64_t count = batch * OUTPUTS * rows * columns;
  number *x = random_numbers(BALUN_F32, BATCH * FEATURES * ROWS * COLUMNS);
  number *kernel = random_numbers(BALUN_F32, OUTPUTS * taps),
         *expected = BALUN_NEW(&memory, number, count);

  for (int64_t i = 0; i < count; i++)
    for (int64_t tap = 0; tap < taps; tap++) {
      int64_t output = i / columns / rows % OUTPUTS;
      int64_t item = i / columns / rows / OUTPUTS + output / (OUTPUTS / batch_groups) * batch;
      int64_t feature = tap / h.size / v.size + output / (OUTPUTS / feature_groups) * depth;
      int64_t row = under_tap(v, ROWS, i / columns % rows, tap / h.size % v.size);
      int64_t column = under_tap(h, COLUMNS, i % columns, tap % h.size);
      if (row >= 0 && column >= 0)
        expected[i] += kernel[output * taps + tap] *
                       x[((item * FEATURES + feature) * ROWS + row) * COLUMNS + column];
    }

  balun_convolution_config config = {{v, h}, feature_groups, batch_groups};
  balun_tensor *image = input_of(BALUN_F32, SHAPE(BATCH, FEATURES, ROWS, COLUMNS), x);
  balun_tensor *weights = input_of(BALUN_F16, SHAPE(OUTPUTS, depth, v.size, h.size), kernel);
  EXPECT_NEAR(balun_convolution(g, image, weights, &config, BALUN_F32), count, expected, 0);
}

static void convolutions_stride_dilate_and_group(void **state) {
  (void)state;
  for (int round = 0; round < 90; round++) {
    fresh_graph();
    check_convolution(round % 3 == 1 ? 2 : 1, round % 3 == 2 ? 2 : 1);
  }
}

static void a_filter_flips_its_taps(void **state) {
  (void)state;
  balun_tensor *x = INPUT(BALUN_C64, SHAPE(2, 5), 0, 0, I, 0, 0, 1, 1, 1, 1, 2);
  balun_tensor *taps = INPUT(BALUN_F32, SHAPE(3), 1, 2, 3);
  EXPECT(balun_filter(g, x, taps, 1), I, 2 * I, 3 * I, 6, 6, 7);
  EXPECT(balun_filter(g, x, taps, 2), I, 3 * I, 6, 7);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(totals_take_any_axes),
      GRAPH_TEST(extremes_are_found_first_and_nan_wins),
      GRAPH_TEST(dot_orders_batch_then_free_axes),
      GRAPH_TEST(dot_widens_before_it_multiplies),
      GRAPH_TEST(a_product_may_pass_the_limits_of_a_tensor),
      GRAPH_TEST(windows_see_the_identity_in_their_padding),
      GRAPH_TEST(convolutions_stride_dilate_and_group),
      GRAPH_TEST(a_filter_flips_its_taps),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// Operations that move elements: their values, and that they lower onto the plainest nodes.
#include "graph_fixture.h"

static balun_tensor *joined(balun_tensor *x, balun_tensor *y, int axis) {
  return balun_concatenate(g, 2, LIST(balun_tensor *, x, y), axis);
}

static void expect_one_view(void) {
  assert_int_equal(count_nodes(BALUN_OP_VIEW), 1);
  assert_int_equal(count_nodes(BALUN_OP_CHOOSE) + count_nodes(BALUN_OP_CONSTANT), 0);
}

static void views_compose(void **state) {
  (void)state;
  balun_tensor *x = counting(BALUN_F32, SHAPE(2, 3)), *t = balun_transpose(g, x, LIST(int, 1, 0));
  EXPECT(t, 0, 3, 1, 4, 2, 5);
  EXPECT(balun_reverse(g, balun_reshape(g, t, SHAPE(2, 1, 3)), 2), 1, 3, 0, 5, 2, 4);
  expect_one_view();
  EXPECT(slice_of(balun_reshape(g, t, SHAPE(6)), 1, 6, 2), 3, 4, 5);
  EXPECT(balun_broadcast(g, INPUT(BALUN_I32, SHAPE(2, 1), 7, 8), SHAPE(2, 2), LIST(int, 1, 0)), 7,
         8, 7, 8);
  EXPECT(balun_iota(g, BALUN_F16, SHAPE(3, 2), 0), 0, 0, 1, 1, 2, 2);
  assert_ptr_equal(balun_reshape(g, balun_reshape(g, x, SHAPE(3, 2)), SHAPE(2, 3))->node, x->node);
}

static balun_shape random_factors_of_360(void) {
  static const int primes[] = {2, 2, 2, 3, 3, 5};
  balun_shape shape = {(int)random_integer(1, 5), {1, 1, 1, 1, 1}};
  for (int k = 0; k < BALUN_COUNT(primes); k++)
    shape.dims[random_integer(0, shape.rank - 1)] *= primes[k];
  return shape;
}

static void chains_of_reshapes_and_transposes_match_plain_copies(void **state) {
  (void)state;
  for (int round = 0; round < 40; round++) {
    fresh_graph();
    number *values = random_numbers(BALUN_C64, 360);
    balun_tensor *x = input_of(BALUN_C64, SHAPE(360), values);
    for (int link = 0; link < 5; link++) {
      // Moving the first axis to the end transposes a matrix.
      balun_shape shape = random_factors_of_360();
      int order[BALUN_MAX_RANK];
      for (int k = 0; k < shape.rank; k++)
        order[k] = (k + 1) % shape.rank;
      x = balun_transpose(g, balun_reshape(g, x, shape), order);

      number *moved = BALUN_NEW(&memory, number, 360);
      for (int64_t i = 0, rows = shape.dims[0], columns = 360 / rows; i < 360; i++)
        moved[i % columns * rows + i / columns] = values[i];
      values = moved;
    }
    EXPECT_NEAR(x, 360, values, 0);
  }
}

static balun_tensor *padded(balun_tensor *x, int64_t low, int64_t high, int64_t interior) {
  return balun_pad(g, x, integer(9), &low, &high, &interior);
}

static void padding_adds_and_removes(void **state) {
  (void)state;
  balun_tensor *x = INPUT(BALUN_I32, SHAPE(3), 1, 2, 3);
  EXPECT(padded(x, 1, 2, 0), 9, 1, 2, 3, 9, 9);
  EXPECT(padded(x, -1, 1, 2), 9, 9, 2, 9, 9, 3, 9);
  EXPECT(padded(x, 2, -2, 1), 9, 9, 1, 9, 2);
  EXPECT(padded(x, -4, 3, 0), 9, 9);
  EXPECT(padded(slice_of(x, 0, 0, 1), 1, 1, 5), 9, 9);
  assert_ptr_equal(slice_of(padded(x, 2, 2, 0), 2, 5, 1)->node, x->node);
}

static void pieces_of_one_tensor_join_into_one_view(void **state) {
  (void)state;
  balun_tensor *x = counting(BALUN_F32, SHAPE(6));
  EXPECT(joined(slice_of(x, 4, 6, 1), slice_of(x, 0, 4, 1), 0), 4, 5, 0, 1, 2, 3);
  expect_one_view();
  EXPECT(joined(slice_of(x, 3, 6, 1), slice_of(x, 0, 3, 1), 0), 3, 4, 5, 0, 1, 2);
  expect_one_view();
  EXPECT(joined(slice_of(x, 1, 6, 1), slice_of(x, 5, 6, 1), 0), 1, 2, 3, 4, 5, 5);
  expect_one_view();
  EXPECT(joined(slice_of(x, 0, 1, 1), slice_of(x, 0, 5, 1), 0), 0, 0, 1, 2, 3, 4);
  expect_one_view();
  EXPECT(joined(slice_of(x, 0, 6, 2), slice_of(x, 1, 3, 1), 0), 0, 2, 4, 1, 2);

  balun_tensor *rows[6];
  for (int k = 0; k < 6; k++)
    rows[k] = balun_reshape(g, slice_of(x, k * k % 5, k * k % 5 + 2, 1), SHAPE(1, 2));
  EXPECT(balun_concatenate(g, 6, rows, 0), 0, 1, 1, 2, 4, 5, 4, 5, 1, 2, 0, 1);
  expect_one_view();
}

static void random_concatenations_match_plain_copies(void **state) {
  (void)state;
  enum { N = 12, MOST_PIECES = 300 };
  for (int round = 0; round < 300; round++) {
    fresh_graph();
    balun_tensor *x = counting(BALUN_F32, SHAPE(N)), *y = balun_unary(g, BALUN_NEGATE, x);
    balun_tensor *pieces[MOST_PIECES];
    number expected[MOST_PIECES * 4];
    int count = (int)random_integer(1, round % 50 ? 8 : MOST_PIECES), total = 0;
    int64_t length = random_integer(1, 4);
    for (int k = 0; k < count; k++) {
      bool other = round % 3 == 0 && random_integer(0, 1);
      int64_t start = random_integer(0, 4), stride = round % 5 ? 1 : random_integer(1, 2);
      length = round % 4 < 2 ? length : random_integer(0, 4);
      pieces[k] = slice_of(other ? y : x, start, start + length * stride, stride);
      for (int i = 0; i < length; i++)
        expected[total++] = (double)(start + i * stride) * (other ? -1 : 1);
    }
    EXPECT_NEAR(balun_concatenate(g, count, pieces, 0), total, expected, 0);
  }
}

static void dynamic_windows_are_clamped(void **state) {
  (void)state;
  balun_tensor *x = counting(BALUN_F32, SHAPE(3, 4)),
               *patch = INPUT(BALUN_F32, SHAPE(2, 2), -1, -2, -3, -4);
  balun_tensor *known[] = {integer(5), integer(1)};
  balun_tensor *read[] = {INPUT(BALUN_U64, SCALAR, 0x1p63), INPUT(BALUN_I8, SCALAR, 1)};
  balun_tensor *mixed[] = {known[0], read[1]};
  balun_tensor **starts[] = {known, read, mixed};
  for (int k = 0; k < 3; k++) {
    EXPECT(balun_dynamic_slice(g, x, starts[k], LIST(int64_t, 2, 2)), 5, 6, 9, 10);
    EXPECT(balun_dynamic_update_slice(g, x, patch, starts[k]), 0, 1, 2, 3, 4, -1, -2, 7, 8, -3, -4,
           11);
  }
  assert_int_equal(balun_dynamic_slice(g, x, known, LIST(int64_t, 2, 2))->node->n_in, 1);
}

// With batching axes and a start out of range. The indices are constants, and then data.
static void gather_takes_clamped_slices(void **state) {
  (void)state;
  static const number indices[] = {0, 0, 1, 0, 2, 1, 0, 1, 1, 1, 0, 9,
                                   0, 0, 2, 1, 2, 2, 1, 2, 0, 1, 1, 0};
  balun_gather_config config = {
      .offset_dims = AXES(3, 4),
      .collapsed_slice_dims = AXES(1),
      .operand_batching_dims = AXES(0),
      .start_indices_batching_dims = AXES(1),
      .start_index_map = AXES(2, 1),
      .index_vector_dim = 3,
      .slice_sizes = {1, 1, 2, 2},
  };
  number expected[48];
  for (int i = 0; i < 48; i++) {
    const number *start = indices + i / 4 * 2;
    expected[i] =
        i / 12 % 2 * 24 + fmin(creal(start[1]), 2) * 8 + fmin(creal(start[0]), 2) * 2 + i % 4;
  }
  balun_shape shape = SHAPE(2, 2, 3, 2);
  balun_tensor *x = counting(BALUN_I32, SHAPE(2, 3, 4, 2));
  balun_tensor *table = balun_constant(g, BALUN_I64, shape, array_of(BALUN_I64, 24, indices));
  EXPECT_NEAR(balun_gather(g, x, table, &config), 48, expected, 0);
  expect_one_view();
  EXPECT_NEAR(balun_gather(g, x, input_of(BALUN_I64, shape, indices), &config), 48, expected, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(views_compose),
      GRAPH_TEST(chains_of_reshapes_and_transposes_match_plain_copies),
      GRAPH_TEST(padding_adds_and_removes),
      GRAPH_TEST(pieces_of_one_tensor_join_into_one_view),
      GRAPH_TEST(random_concatenations_match_plain_copies),
      GRAPH_TEST(dynamic_windows_are_clamped),
      GRAPH_TEST(gather_takes_clamped_slices),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

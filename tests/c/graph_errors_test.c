// What the builders say about wrong arguments, and that absurd numbers never get past them.
#include "graph_fixture.h"

static balun_tensor *floats(balun_shape shape) {
  return balun_input(g, "x", BALUN_F32, shape);
}

static void the_first_fault_stays(void **state) {
  (void)state;
  balun_tensor *x = floats(SHAPE(2));
  assert_null(balun_unary(g, BALUN_NOT, x));
  assert_null(balun_reverse(g, x, 7));
  assert_int_equal(balun_size(g, "n", 4), -1);
  expect_fault(balun_unary(g, BALUN_ABS, x), BALUN_INVALID,
               "not: got float32[2], need booleans or integers");
}

static void messages_say_what_was_given_and_needed(void **state) {
  (void)state;
  expect_fault(balun_binary(g, BALUN_ADD, floats(SHAPE(2, 3)), floats(SHAPE(3))), BALUN_INVALID,
               "add: got float32[2, 3] and float32[3], need one shape or a scalar");
  expect_fault(balun_binary(g, BALUN_LESS, floats(SHAPE(2)), integer(1)), BALUN_INVALID,
               "less: got float32[2] and int32[], need one element type");
  expect_fault(balun_unary(g, BALUN_ADD, integer(1)), BALUN_INVALID,
               "add: got one operand, need two");
  expect_fault(balun_unary(g, BALUN_EXP, NULL), BALUN_INVALID, "exp: got NULL for a tensor");
  expect_fault(balun_transpose(g, floats(SHAPE(2, 3)), LIST(int, 1, 1)), BALUN_INVALID,
               "transpose: `order` lists axis 1, which is already used");
  expect_fault(slice_of(floats(SHAPE(4)), 2, 5, 1), BALUN_INVALID,
               "slice: range 2:5 is not inside axis 0 of float32[4]");
  expect_fault(balun_fft(g, BALUN_RFFT, floats(SHAPE(6)), SHAPE(8)), BALUN_INVALID,
               "rfft: got float32[6], but lengths [8] need 8 elements along axis 0");
  expect_fault(balun_cholesky(g, floats(SHAPE(2, 3)), true), BALUN_INVALID,
               "cholesky: got float32[2, 3], need square matrices in the last two axes");
  expect_fault(
      balun_dot(g, floats(SHAPE(2)), floats(SHAPE(3)),
                &(balun_dot_config){.x_contract = AXES(0), .y_contract = AXES(0)}, BALUN_F32),
      BALUN_INVALID, "dot: contracted axis 0 of float32[2] does not match axis 0 of float32[3]");
}

static void tensors_stay_in_their_graph(void **state) {
  (void)state;
  balun_graph *other;
  assert_int_equal(balun_graph_create(&other, NULL), BALUN_OK);
  floats(SHAPE(2));
  expect_fault(balun_unary(g, BALUN_ABS, balun_scalar(other, BALUN_F32, 1)), BALUN_INVALID,
               "abs: got a tensor of another graph");
  balun_graph_destroy(other);
}

static void limits_are_unsupported(void **state) {
  (void)state;
  expect_fault(
      floats(SHAPE(65536, 32768)), BALUN_UNSUPPORTED,
      "input \"x\": shape [65536, 32768] is too large: a tensor has fewer than 2^31 elements");
  expect_fault(floats((balun_shape){.rank = 17}), BALUN_UNSUPPORTED,
               "input \"x\": a tensor would have 17 axes, and the limit is 16");
}

static int64_t wild(void) {
  static const int64_t extremes[] = {INT64_MIN, INT32_MIN, -INT32_MAX,       -1,
                                     65536,     INT32_MAX, (int64_t)1 << 32, INT64_MAX};
  return random_integer(0, 5) ? random_integer(0, 2) : extremes[random_integer(0, 7)];
}

static int wild_axis(void) {
  return (int)balun_max(balun_min(wild(), INT32_MAX), INT32_MIN);
}

static balun_axes wild_axes(void) {
  return (balun_axes){wild_axis(), {wild_axis(), wild_axis()}};
}

static balun_window wild_window(void) {
  return (balun_window){wild(), wild(), wild(), wild(), wild(), wild()};
}

static balun_tensor *wild_operation(balun_tensor *x, balun_tensor *y) {
  int64_t a[] = {wild(), wild(), wild()}, b[] = {wild(), wild(), wild()},
          c[] = {wild(), wild(), wild()};
  balun_convolution_config windows = {
      {wild_window(), wild_window(), wild_window()}, wild(), wild()};
  balun_tensor *zero = balun_scalar(g, BALUN_F32, 0), *one = integer(1);
  switch (random_integer(0, 10)) {
  case 0:
    return balun_slice(g, x, a, b, c);
  case 1:
    return balun_pad(g, x, zero, a, b, c);
  case 2:
    return balun_reshape(g, x, SHAPE(wild(), wild(), wild()));
  case 3:
    return balun_broadcast(g, x, SHAPE(wild(), wild(), wild()), wild_axes().axes);
  case 4:
    return balun_concatenate(g, 2, LIST(balun_tensor *, x, y), wild_axis());
  case 5:
    return balun_reduce_window(g, BALUN_ADD, x, windows.windows);
  case 6:
    return balun_convolution(g, x, y, &windows, BALUN_F32);
  case 7:
    return balun_dot(g, x, y,
                     &(balun_dot_config){.x_contract = wild_axes(), .y_contract = wild_axes()},
                     BALUN_F32);
  case 8:
    return balun_dynamic_slice(g, x, LIST(balun_tensor *, one, one, one), a);
  case 9:
    return balun_reduce(g, (balun_function)wild_axis(), x, wild_axes());
  default:
    return balun_gather(g, x, balun_convert(g, y, BALUN_I32),
                        &(balun_gather_config){wild_axes(),
                                               wild_axes(),
                                               wild_axes(),
                                               .index_vector_dim = wild_axis(),
                                               {a[0], a[1], a[2]}});
  }
}

// Overflow shows under the sanitizers. What is accepted must be a graph that can be read back.
static void wild_arguments_give_a_fault_or_a_valid_graph(void **state) {
  (void)state;
  int n_accepted = 0;
  for (int round = 0; round < 20000; round++) {
    fresh_graph();
    int rank = (int)random_integer(0, 3);
    balun_tensor *x = floats((balun_shape){rank, {wild(), wild(), wild()}});
    balun_tensor *y = floats((balun_shape){rank, {wild(), wild(), wild()}});
    balun_tensor *result = wild_operation(x, y);
    assert_int_equal(result == NULL, balun_graph_check(g, NULL) != BALUN_OK);
    if (!result)
      continue;

    balun_output(g, "y", result);
    balun_text bytes = serialized(g);
    balun_graph *copy;
    balun_error err;
    if (balun_graph_deserialize(bytes.data, bytes.length, &copy, &err) != BALUN_OK)
      fail_msg("round %d: %s", round, err.message);
    balun_graph_destroy(copy);
    balun_arena_release(&memory);
    n_accepted++;
  }
  assert_true(n_accepted > 1000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(the_first_fault_stays),
      GRAPH_TEST(messages_say_what_was_given_and_needed),
      GRAPH_TEST(tensors_stay_in_their_graph),
      GRAPH_TEST(limits_are_unsupported),
      GRAPH_TEST(wild_arguments_give_a_fault_or_a_valid_graph),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// Dynamic tapes against the interpreter: every function on awkward operands, pairs, rings and
// views. And the faults that only such tapes can have.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "conformance/compare.h"
#include "graph/interpret/interpret.h"
#include "support/runtime.h"

enum { AWKWARD = 10, CASES = AWKWARD * AWKWARD, MOST_ROWS = 100 };

typedef struct {
  balun_tape *t;
  balun_ref x, y;
  int rows; // of y that are written
} kernel;

static kernel start(balun_dtype in, balun_dtype out) {
  kernel k = {0};
  assert_ok(balun_tape_create(&k.t, ERR));
  k.x = balun_tape_operand(k.t, 0, in);
  k.y = balun_tape_result(k.t, 0, out);
  return k;
}

static balun_ref number(const kernel *k, int value) {
  return balun_tape_integer(k->t, BALUN_I32, value);
}

static balun_ref plus(const kernel *k, balun_ref x, int value) {
  return balun_tape_binary(k->t, BALUN_ADD, x, number(k, value));
}

// A block whose count, though it never changes, makes the tape dynamic.
static balun_ref each_case(const kernel *k) {
  return balun_tape_parallel_up_to(k->t, number(k, CASES), CASES);
}

static void put_row(kernel *k, balun_ref i, balun_ref value) {
  balun_tape_store(k->t, k->y, plus(k, i, CASES * k->rows++), value, BALUN_NO_REF);
}

static balun_graph *graph_of(const kernel *k, balun_dtype in, int count, balun_dtype out) {
  balun_graph *g;
  assert_ok(balun_graph_create(&g, ERR));
  balun_tensor *x = balun_input(g, "x", in, (balun_shape){1, {count}}), *y;
  balun_custom_result result = {out, {2, {balun_max(k->rows, 1), CASES}}};
  balun_custom(g, &(balun_custom_op){"dynamic", 1, 1, &result, .tape = k->t}, &x, &y);
  balun_output(g, "y", y);
  balun_tape_destroy(k->t);
  return g;
}

// ---- Functions

static void put_functions(kernel *k, balun_dtype dtype, balun_ref i, balun_ref a, balun_ref b) {
  balun_dtype type = balun_dtype_computed(dtype);
  for (balun_function f = BALUN_ADD; f < BALUN_FUNCTION_COUNT; f++) {
    bool is_binary = f < BALUN_NEGATE;
    kernel trial = start(dtype, dtype);
    balun_ref one = balun_tape_integer(trial.t, type, 1);
    is_binary ? balun_tape_binary(trial.t, f, one, one) : balun_tape_unary(trial.t, f, one);
    bool applies = balun_tape_check(trial.t, NULL) == BALUN_OK;
    balun_tape_destroy(trial.t);
    if (!applies || f == BALUN_REAL || f == BALUN_IMAG)
      continue;
    balun_ref result = is_binary ? balun_tape_binary(k->t, f, a, b) : balun_tape_unary(k->t, f, a);
    put_row(k, i, balun_tape_convert(k->t, result, type));
  }

  static const balun_dtype others[] = {BALUN_BOOL, BALUN_I8, BALUN_U16, BALUN_I32, BALUN_U32};
  for (int n = 0; n < BALUN_COUNT(others); n++)
    put_row(k, i, balun_tape_convert(k->t, balun_tape_convert(k->t, a, others[n]), type));
}

static void check_functions(balun_device *device, balun_dtype dtype) {
  static const double awkward[AWKWARD] = {0, 1, -1, 2.5, 7, 33, -40, INFINITY, -INFINITY, NAN};
  int64_t data[2 * CASES];
  for (int i = 0; i < CASES; i++) {
    balun_element_store(dtype, data, i, balun_element_of(dtype, awkward[i / AWKWARD]));
    balun_element_store(dtype, data, CASES + i, balun_element_of(dtype, awkward[i % AWKWARD]));
  }

  // Once for each iteration, and once on uniform values.
  kernel k = start(dtype, dtype);
  balun_ref i = each_case(&k), a = balun_tape_load(k.t, k.x, i);
  put_functions(&k, dtype, i, a, balun_tape_load(k.t, k.x, plus(&k, i, CASES)));
  balun_tape_end(k.t);

  balun_ref step = balun_tape_loop(k.t, CASES);
  i = balun_tape_binary(k.t, BALUN_ADD, step, balun_tape_parallel(k.t, 1));
  a = balun_tape_load(k.t, k.x, step);
  put_functions(&k, dtype, i, a, balun_tape_load(k.t, k.x, plus(&k, step, CASES)));
  balun_tape_end(k.t);
  balun_tape_end(k.t);

  // A few ULP of a math function, which may tip a rounding to 16 bits.
  double tolerance = !balun_dtype_is(dtype, BALUN_FLOATS) ? 0 : dtype == BALUN_F16 ? 1e-3 : 1e-6;
  balun_graph *g = graph_of(&k, dtype, 2 * CASES, dtype);
  if (balun_test_compare(g, device, NULL, (const void *[]){data}, tolerance, ERR) != BALUN_OK)
    fail_msg("%s: %s", balun_dtype_name(dtype), balun_test_error.message);
  balun_graph_destroy(g);
}

static void functions_mean_the_same_everywhere(void **state) {
  static const balun_dtype dtypes[] = {BALUN_BOOL, BALUN_I8,  BALUN_U16, BALUN_I32,
                                       BALUN_U32,  BALUN_I64, BALUN_F16, BALUN_F32};
  for (int i = 0; i < BALUN_COUNT(dtypes); i++)
    check_functions(*state, dtypes[i]);
}

// ---- Pairs and rings

// Odd multiples of 4, so that no sign is in doubt and no scaling rounds.
static const int32_t *small_numbers(void) {
  static int32_t x[4 * CASES];
  for (int i = 0; i < 4 * CASES; i++)
    x[i] = 8 * (i * 37 % 127) - 508;
  return x;
}

static balun_ref pair_at(const kernel *k, balun_ref i, int low, int high) {
  balun_ref first = balun_tape_load(k->t, k->x, plus(k, i, low));
  return balun_tape_pair(k->t, BALUN_PAIR_OF, first, balun_tape_load(k->t, k->x, plus(k, i, high)));
}

static void put_pair(kernel *k, balun_ref i, balun_ref pair) {
  for (balun_pair_function half = BALUN_PAIR_LOW; half <= BALUN_PAIR_HIGH; half++)
    put_row(k, i,
            balun_tape_convert(k->t, balun_tape_pair(k->t, half, pair, BALUN_NO_REF), BALUN_I32));
}

// Returns the interpreter's result, once the device has agreed with it.
static const int32_t *run_on_small_numbers(const kernel *k, balun_device *device) {
  static int32_t y[MOST_ROWS * CASES];
  const void *inputs[] = {small_numbers()};
  balun_graph *g = graph_of(k, BALUN_I32, 4 * CASES, BALUN_I32);
  assert_ok(balun_test_compare(g, device, NULL, inputs, 0, ERR));
  assert_ok(balun_interpret(g, NULL, inputs, (void *[]){y}, ERR));
  balun_graph_destroy(g);
  return y;
}

static void pairs_are_two_numbers(void **state) {
  kernel k = start(BALUN_I32, BALUN_I32);
  balun_tape *t = k.t;
  balun_ref i = each_case(&k), a = pair_at(&k, i, 0, CASES),
            b = pair_at(&k, i, 2 * CASES, 3 * CASES);
  balun_ref size = balun_tape_pair(t, BALUN_PAIR_ABS, a, BALUN_NO_REF);
  balun_ref least = balun_tape_pair(t, BALUN_PAIR_LEAST, a, b);
  balun_ref scaled = balun_tape_pair(t, BALUN_PAIR_SCALE, b, balun_tape_float(t, BALUN_F32, -0.75));
  balun_ref difference = balun_tape_pair(t, BALUN_PAIR_SUBTRACT, a, scaled);
  put_pair(&k, i, least);
  put_pair(&k, i, balun_tape_pair(t, BALUN_PAIR_ADD, a, scaled));
  put_pair(&k, i, balun_tape_pair(t, BALUN_PAIR_RAMP, difference, BALUN_NO_REF));
  put_pair(&k, i, balun_tape_pair(t, BALUN_PAIR_WITH_SIGN, size, b));
  put_pair(&k, i,
           balun_tape_pair(t, BALUN_PAIR_SIGNED_AS, least, balun_tape_binary(t, BALUN_XOR, a, b)));
  balun_ref constant = balun_tape_pair(t, BALUN_PAIR_OF, number(&k, -300), number(&k, 100));
  put_pair(&k, i, balun_tape_pair(t, BALUN_PAIR_LEAST, size, constant));
  balun_tape_end(t);

  const int32_t *x = small_numbers(), *y = run_on_small_numbers(&k, *state);
  for (int n = 0; n < 2 * CASES; n++) {
    int p = x[n], q = x[2 * CASES + n],
        lesser = (int)balun_min(abs(p), abs(q)) * (p * q < 0 ? -1 : 1);
    int wanted[] = {lesser,
                    p - 3 * q / 4,
                    (int)balun_max(p + 3 * q / 4, 0),
                    q < 0 ? -abs(p) : abs(p),
                    lesser,
                    n < CASES ? -(int)balun_min(abs(p), 300) : (int)balun_min(abs(p), 100)};
    for (int row = 0; row < BALUN_COUNT(wanted); row++)
      assert_int_equal(y[2 * CASES * row + n], wanted[row]);
  }
}

// Stores a cycle through one ring and loads it through another, with zeros past its length.
static void turn_twice(kernel *k, balun_ref local, int length, int stored_by, int loaded_by) {
  balun_tape *t = k->t;
  balun_ref in = balun_tape_ring(t, local, number(k, 3), number(k, length), number(k, stored_by));
  balun_ref out = balun_tape_ring(t, local, number(k, 3), number(k, length), number(k, loaded_by));
  balun_ref i = each_case(k);
  put_pair(k, i, balun_tape_integer(t, BALUN_U32, 0));
  balun_tape_end(t);
  k->rows -= 2;

  i = balun_tape_parallel_up_to(t, number(k, length), CASES);
  balun_tape_store_ring(t, in, pair_at(k, i, 0, length));
  balun_tape_end(t);
  i = balun_tape_parallel_up_to(t, number(k, length), CASES);
  put_pair(k, i, balun_tape_load_ring(t, out));
  balun_tape_end(t);
}

static void rings_turn_a_cycle(void **state) {
  static const int turns[][3] = {{1, 1, 0},   {3, 2, 4},    {16, 16, 5},   {17, 33, 1},
                                 {64, 7, 64}, {96, 0, 191}, {100, 99, 101}};
  kernel k = start(BALUN_I32, BALUN_I32);
  balun_ref local = balun_tape_local(k.t, BALUN_U32, 3 + CASES + BALUN_RING_SPARE);
  for (int n = 0; n < BALUN_COUNT(turns); n++)
    turn_twice(&k, local, turns[n][0], turns[n][1], turns[n][2]);

  const int32_t *x = small_numbers(), *y = run_on_small_numbers(&k, *state);
  for (int n = 0; n < BALUN_COUNT(turns); n++, y += 2 * CASES)
    for (int length = turns[n][0], i = 0; i < 2 * length; i++)
      assert_int_equal(y[i / length * CASES + i % length],
                       x[balun_floor_mod(i + turns[n][2] - turns[n][1], 2 * length)]);
}

static void a_view_shows_the_same_bytes(void **state) {
  kernel k = start(BALUN_I32, BALUN_I32);
  balun_ref words = balun_tape_local(k.t, BALUN_I32, CASES), i = each_case(&k);
  balun_tape_store(k.t, words, i, balun_tape_load(k.t, k.x, i), BALUN_NO_REF);
  balun_tape_end(k.t);
  i = each_case(&k);
  balun_ref byte =
      balun_tape_load(k.t, balun_tape_view(k.t, words, BALUN_I8), plus(&k, i, 3 * CASES + 1));
  put_row(&k, i, balun_tape_convert(k.t, byte, BALUN_I32));
  balun_tape_end(k.t);

  const int32_t *y = run_on_small_numbers(&k, *state);
  for (int n = 0; n < CASES; n++)
    assert_int_equal(y[n],
                     n < CASES - 1 ? ((const int8_t *)small_numbers())[3 * CASES + 1 + n] : 0);
}

// ---- Faults

static void expect_fault(kernel *k, const char *words) {
  assert_fails(balun_tape_check(k->t, ERR), BALUN_INVALID, words);
  balun_tape_destroy(k->t);
  *k = start(BALUN_I32, BALUN_I32);
}

static void faulty_tapes_are_refused(void **state) {
  (void)state;
  kernel k = start(BALUN_I32, BALUN_I32);
  balun_tape_loop_up_to(k.t, each_case(&k), 4);
  expect_fault(&k, "it needs a uniform value");

  balun_tape_load(k.t, balun_tape_private(k.t, BALUN_I32, 4), each_case(&k));
  expect_fault(&k, "it needs a uniform value");

  balun_tape_parallel(k.t, BALUN_MAX_PRIVATE_ITERATIONS + 1);
  balun_tape_load(k.t, balun_tape_private(k.t, BALUN_I32, 4), number(&k, 0));
  expect_fault(&k, "at most 256 iterations");

  plus(&k, balun_tape_reduce(k.t, BALUN_ADD, each_case(&k)), 1);
  expect_fault(&k, "a reduction whose block has not ended");

  balun_tape_reduce(k.t, BALUN_MULTIPLY, each_case(&k));
  expect_fault(&k, "it combines by add");

  balun_tape_until(k.t, balun_tape_integer(k.t, BALUN_BOOL, 1));
  expect_fault(&k, "directly inside a loop");

  balun_tape_view(k.t, k.x, BALUN_U8);
  expect_fault(&k, "it needs a local buffer");

  balun_ref local = balun_tape_local(k.t, BALUN_U32, 64), one = number(&k, 1);
  balun_ref bytes = balun_tape_view(k.t, local, BALUN_U8),
            ring = balun_tape_ring(k.t, local, one, one, one);
  each_case(&k);
  balun_tape_store_ring(k.t, ring, balun_tape_load_ring(k.t, ring));
  balun_tape_load(k.t, bytes, one);
  expect_fault(&k, "it may load what this parallel block has stored");

  balun_ref zeros = balun_tape_integer(k.t, BALUN_U32, 0);
  balun_tape_pair(k.t, BALUN_PAIR_SCALE, zeros, balun_tape_float(k.t, BALUN_F32, 2));
  expect_fault(&k, "between -1 and 1");
  balun_tape_destroy(k.t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(functions_mean_the_same_everywhere),
      cmocka_unit_test(pairs_are_two_numbers),
      cmocka_unit_test(rings_turn_a_cycle),
      cmocka_unit_test(a_view_shows_the_same_bytes),
      cmocka_unit_test(faulty_tapes_are_refused),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}

// Custom ops from C: tapes against plain C and the interpreter, sources against their fallbacks,
// and the faults of both.
#include <string.h>

#include "conformance/compare.h"
#include "graph/interpret/interpret.h"
#include "support/runtime.h"

enum { ROWS = 3, COLUMNS = 45, SIZE = ROWS * COLUMNS };

static const balun_custom_result like_x = {BALUN_I32, {2, {ROWS, COLUMNS}}};

static const int32_t *samples(void) {
  static int32_t x[SIZE];
  for (int i = 0; i < SIZE; i++)
    x[i] = i * 37 % 101 - 50;
  return x;
}

static balun_tape *new_tape(void) {
  balun_tape *t;
  assert_ok(balun_tape_create(&t, ERR));
  return t;
}

static balun_ref integer(balun_tape *t, int value) {
  return balun_tape_integer(t, BALUN_I32, value);
}

// y = op(-x) + x
static balun_graph *graph_around(balun_custom_op op, bool with_fallback) {
  balun_graph *g;
  assert_ok(balun_graph_create(&g, ERR));
  balun_tensor *x = balun_input(g, "x", BALUN_I32, like_x.shape), *y;
  balun_tensor *negated = balun_unary(g, BALUN_NEGATE, x);
  balun_tensor *square = balun_binary(g, BALUN_MULTIPLY, x, x);

  op.n_operands = op.n_results = 1;
  op.results = &like_x;
  op.fallbacks = with_fallback ? &square : NULL;
  balun_custom(g, &op, &negated, &y);
  balun_output(g, "y", balun_binary(g, BALUN_ADD, y, x));
  return g;
}

// Each work-group reverses a row into local memory, and gives the running sums of its positives.
static balun_tape *running_sums(void) {
  balun_tape *t = new_tape();
  balun_ref x = balun_tape_operand(t, 0, BALUN_I32), y = balun_tape_result(t, 0, BALUN_I32);
  balun_ref row = balun_tape_local(t, BALUN_I32, COLUMNS), zero = integer(t, 0);
  balun_ref first =
      balun_tape_binary(t, BALUN_MULTIPLY, balun_tape_grid(t, ROWS), integer(t, COLUMNS));

  balun_ref i = balun_tape_parallel(t, COLUMNS);
  balun_ref value = balun_tape_load(t, x, balun_tape_binary(t, BALUN_ADD, first, i));
  value = balun_tape_select(t, balun_tape_binary(t, BALUN_GREATER, value, zero), value, zero);
  balun_tape_store(t, row, balun_tape_binary(t, BALUN_SUBTRACT, integer(t, COLUMNS - 1), i), value,
                   BALUN_NO_REF);
  balun_tape_end(t);

  i = balun_tape_parallel(t, COLUMNS);
  balun_ref back = balun_tape_loop(t, COLUMNS), total = balun_tape_carry(t, zero);
  value = balun_tape_load(t, row, balun_tape_binary(t, BALUN_SUBTRACT, i, back));
  balun_tape_update(t, total, balun_tape_binary(t, BALUN_ADD, total, value));
  balun_tape_end(t);
  balun_tape_store(t, y, balun_tape_binary(t, BALUN_ADD, first, i), total, BALUN_NO_REF);
  balun_tape_end(t);
  return t;
}

static void a_tape_means_the_same_everywhere(void **state) {
  balun_tape *t = running_sums();
  balun_graph *g = graph_around((balun_custom_op){"sums", .tape = t}, false);
  balun_tape_destroy(t);

  const int32_t *x = samples();
  int32_t y[SIZE];
  assert_ok(balun_interpret(g, NULL, (const void *[]){x}, (void *[]){y}, ERR));
  for (int row = 0; row < SIZE; row += COLUMNS)
    for (int i = 0, total = 0; i < COLUMNS; i++) {
      total -= x[row + COLUMNS - 1 - i] < 0 ? x[row + COLUMNS - 1 - i] : 0;
      assert_int_equal(y[row + i], total + x[row + i]);
    }

  assert_ok(balun_test_compare(g, *state, NULL, (const void *[]){x}, 0, ERR));
  balun_graph_destroy(g);
}

static const balun_custom_op square = {
    "square",
    .cuda = {"extern \"C\" __global__ void square(const int *__restrict__ x, int *y) {\n"
             "  int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
             "  y[i] = x[i] * x[i];\n"
             "}",
             ROWS, COLUMNS, 0},
    .c = {"\xEF\xBB\xBFvoid square(const int *x, int *y, int i) {\r\n y[i] = x[i] * x[i]; } // end",
          SIZE},
};

static void sources_match_their_fallback(void **state) {
  balun_graph *g = graph_around(square, true);
  assert_ok(balun_test_compare(g, *state, NULL, (const void *[]){samples()}, 0, ERR));
  balun_graph_destroy(g);
}

static void what_cannot_run_an_op_says_so(void **state) {
  (void)state;
  balun_custom_op op = square;
  op.cuda.source = NULL;
  balun_graph *g = graph_around(op, false);

  int32_t y[SIZE];
  balun_engine *engine;
  assert_fails(balun_interpret(g, NULL, (const void *[]){samples()}, (void *[]){y}, ERR),
               BALUN_UNSUPPORTED, "custom op 'square' has only source code");
  assert_fails(balun_compile(g, balun_test_open("cuda:sm_90"), &engine, ERR), BALUN_UNSUPPORTED,
               "custom op 'square' cannot run on");
  balun_graph_destroy(g);
}

static void expect_fault(balun_tape *t, const char *words) {
  balun_graph *g = graph_around((balun_custom_op){"faulty", .tape = t}, false);
  assert_fails(balun_graph_check(g, ERR), BALUN_INVALID, words);
  assert_non_null(strstr(balun_test_error.message, "custom op 'faulty'"));
  balun_graph_destroy(g);
  balun_tape_destroy(t);
}

static void faulty_tapes_are_refused(void **state) {
  (void)state;
  balun_tape *t = new_tape();
  balun_tape_parallel(t, 4);
  expect_fault(t, "leaves a block open");

  t = new_tape();
  balun_tape_end(t);
  expect_fault(t, "no block is open");

  t = new_tape();
  balun_tape_unary(t, BALUN_NEGATE, 7);
  expect_fault(t, "not on this tape");

  t = new_tape();
  balun_tape_unary(t, BALUN_SQRT, integer(t, 4));
  expect_fault(t, "(sqrt): it cannot take int32");

  t = new_tape();
  balun_tape_carry(t, balun_tape_loop(t, 4));
  expect_fault(t, "made before the loop");

  t = new_tape();
  balun_tape_operand(t, 0, BALUN_F32);
  expect_fault(t, "with the wrong type");

  t = new_tape();
  balun_tape_operand(t, 1, BALUN_I32);
  expect_fault(t, "that it lacks");

  t = new_tape();
  balun_ref x = balun_tape_operand(t, 0, BALUN_I32), i = balun_tape_parallel(t, 4);
  balun_tape_store(t, x, i, i, BALUN_NO_REF);
  expect_fault(t, "an operand can only be loaded");

  t = new_tape();
  balun_ref y = balun_tape_result(t, 0, BALUN_I32);
  i = balun_tape_parallel(t, 4);
  balun_tape_loop(t, 2);
  balun_tape_store(t, y, i, balun_tape_load(t, y, i), BALUN_NO_REF);
  expect_fault(t, "may load what this parallel block has stored");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_tape_means_the_same_everywhere),
      cmocka_unit_test(sources_match_their_fallback),
      cmocka_unit_test(what_cannot_run_an_op_says_so),
      cmocka_unit_test(faulty_tapes_are_refused),
  };
  return balun_test_on_every_device(tests, sizeof tests / sizeof *tests);
}

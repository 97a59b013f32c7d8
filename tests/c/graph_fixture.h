// What the graph tests share: a fresh graph `g` for each test, inputs with known values, and
// evaluation. Every result is computed from a serialized copy too, which must agree bit for bit.
#ifndef BALUN_TESTS_GRAPH_FIXTURE_H
#define BALUN_TESTS_GRAPH_FIXTURE_H

#include <complex.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/numbers.h"
#include "graph/interpret/interpret.h"
#include "graph/portable/serialize.h"

typedef double complex number;

#define LIST(type, ...) ((type[]){__VA_ARGS__})
#define SHAPE(...) ((balun_shape){BALUN_COUNT(LIST(int64_t, __VA_ARGS__)), {__VA_ARGS__}})
#define AXES(...) ((balun_axes){BALUN_COUNT(LIST(int, __VA_ARGS__)), {__VA_ARGS__}})
#define SCALAR ((balun_shape){0})
#define INPUT(dtype, shape, ...) input_of(dtype, shape, LIST(number, __VA_ARGS__))
#define GRAPH_TEST(test) cmocka_unit_test_setup_teardown(test, open_graph, close_graph)

enum { MAX_TEST_INPUTS = 64 };

static balun_graph *g;
static balun_arena memory;
static const void *input_data[MAX_TEST_INPUTS];
static int64_t size_values[BALUN_MAX_SIZES];
static uint64_t random_state;

static inline int open_graph(void **state) {
  (void)state;
  random_state = 1;
  return balun_graph_create(&g, NULL);
}

static inline int close_graph(void **state) {
  (void)state;
  balun_graph_destroy(g);
  balun_arena_release(&memory);
  return 0;
}

static inline void fresh_graph(void) {
  balun_graph_destroy(g);
  assert_int_equal(balun_graph_create(&g, NULL), BALUN_OK);
}

// From `low` to `high` inclusive.
static inline int64_t random_integer(int64_t low, int64_t high) {
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  return low + (int64_t)((random_state >> 33) % (uint64_t)(high - low + 1));
}

// Parts are multiples of 1/8, which every float type holds exactly.
static inline number *random_numbers(balun_dtype dtype, int64_t count) {
  number *values = BALUN_NEW(&memory, number, count);
  for (int64_t i = 0; i < count; i++) {
    values[i] = (double)random_integer(-16, 16) / (balun_dtype_is(dtype, BALUN_BITS) ? 1 : 8);
    if (balun_dtype_is(dtype, BALUN_COMPLEXES))
      values[i] += (double)random_integer(-16, 16) / 8 * I;
  }
  return values;
}

static inline void *array_of(balun_dtype dtype, int64_t count, const number *values) {
  void *array = balun_allocate(&memory, (size_t)count, balun_dtype_size(dtype));
  for (int64_t i = 0; i < count; i++) {
    balun_element x = {.re = creal(values[i]), .im = cimag(values[i])};
    balun_element_store(dtype, array, i,
                        balun_element_apply(BALUN_OP_CONVERT, BALUN_C128, dtype, &x));
  }
  return array;
}

// `values` is dense at the lengths that the test will run with.
static inline balun_tensor *bounded_input_of(balun_dtype dtype, balun_shape shape, const int *sizes,
                                             int64_t count, const number *values) {
  assert_true(g->inputs.count < MAX_TEST_INPUTS);
  input_data[g->inputs.count] = array_of(dtype, count, values);
  return balun_bounded_input(g, "x", dtype, shape, sizes);
}

static inline balun_tensor *input_of(balun_dtype dtype, balun_shape shape, const number *values) {
  return bounded_input_of(dtype, shape, NULL, balun_shape_elements(&shape), values);
}

// An input that holds 0, 1, 2 and so on.
static inline balun_tensor *counting(balun_dtype dtype, balun_shape shape) {
  number *values = BALUN_NEW(&memory, number, balun_shape_elements(&shape));
  for (int64_t i = 0; i < balun_shape_elements(&shape); i++)
    values[i] = (double)i;
  return input_of(dtype, shape, values);
}

static inline balun_text serialized(const balun_graph *graph) {
  balun_text bytes = {.arena = &memory};
  balun_graph_serialize(graph, &bytes);
  return bytes;
}

static inline void *interpreted(const balun_graph *graph, size_t size_bytes) {
  balun_error err;
  void *result = balun_allocate(&memory, size_bytes, 1);
  if (balun_interpret(graph, size_values, input_data, &result, &err) != BALUN_OK)
    fail_msg("%s", err.message);
  return result;
}

static inline int64_t elements_now(const balun_tensor *x) {
  int64_t count = 1;
  for (int k = 0; k < x->node->shape.rank; k++)
    count *= x->lengths[k] ? balun_index_evaluate(x->lengths[k], NULL, size_values)
                           : x->node->shape.dims[k];
  return count;
}

static inline number *evaluate(balun_tensor *x) {
  balun_error err;
  g->outputs.count = 0;
  balun_output(g, "y", x);
  if (balun_graph_check(g, &err) != BALUN_OK)
    fail_msg("%s", err.message);

  balun_graph *copy;
  balun_text bytes = serialized(g);
  if (balun_graph_deserialize(bytes.data, bytes.length, &copy, &err) != BALUN_OK)
    fail_msg("%s", err.message);

  balun_dtype dtype = x->node->dtype;
  size_t count = (size_t)elements_now(x), size_bytes = count * balun_dtype_size(dtype);
  void *result = interpreted(g, size_bytes), *of_copy = interpreted(copy, size_bytes);
  balun_graph_destroy(copy);
  assert_memory_equal(result, of_copy, size_bytes);

  number *values = BALUN_NEW(&memory, number, count);
  for (size_t i = 0; i < count; i++) {
    balun_element element = balun_element_load(dtype, result, (int64_t)i);
    element = balun_element_apply(BALUN_OP_CONVERT, dtype, BALUN_C128, &element);
    values[i] = __builtin_complex(element.re, element.im);
  }
  return values;
}

static inline bool is_close(double got, double expected, double slack) {
  return isnan(expected) ? isnan(got) : got == expected || fabs(got - expected) <= slack;
}

// The tolerance is relative for numbers above 1, and absolute below.
static inline void check_values(int line, balun_tensor *x, int64_t count, const number *expected,
                                double tolerance) {
  const number *got = evaluate(x);
  if (elements_now(x) != count)
    fail_msg("line %d: got %ld elements, expected %ld", line, (long)elements_now(x), (long)count);
  for (int64_t i = 0; i < count; i++) {
    double size = cabs(expected[i]), slack = tolerance * (isfinite(size) ? fmax(1, size) : 1);
    if (!is_close(creal(got[i]), creal(expected[i]), slack) ||
        !is_close(cimag(got[i]), cimag(expected[i]), slack))
      fail_msg("line %d: element %ld is %.17g%+.17gi, expected %.17g%+.17gi", line, (long)i,
               creal(got[i]), cimag(got[i]), creal(expected[i]), cimag(expected[i]));
  }
}

#define EXPECT_NEAR(x, count, expected, tolerance) \
  check_values(__LINE__, x, count, expected, tolerance)
#define EXPECT(x, ...) \
  EXPECT_NEAR(x, BALUN_COUNT(LIST(number, __VA_ARGS__)), LIST(number, __VA_ARGS__), 0)

// Checks the graph's fault, and starts a new graph.
static inline void expect_fault(const balun_tensor *result, balun_status status,
                                const char *message) {
  balun_error err;
  assert_null(result);
  assert_int_equal(balun_graph_check(g, &err), status);
  assert_string_equal(err.message, message);
  fresh_graph();
}

// How many nodes of this op the last evaluated result needs.
static inline int count_nodes(balun_op op) {
  const bool *live = balun_live_nodes(g, &memory);
  int count = 0;
  for (int id = 0; id < g->nodes.count; id++)
    count += live[id] && g->nodes.items[id]->op == op;
  return count;
}

static inline balun_tensor *integer(int value) {
  return balun_scalar(g, BALUN_I32, value);
}

static inline balun_tensor *slice_of(balun_tensor *x, int64_t start, int64_t limit,
                                     int64_t stride) {
  return balun_slice(g, x, &start, &limit, &stride);
}

#endif

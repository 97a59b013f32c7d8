// Runs a file of StableHLO's self-checking tests: parts it into cases, has each read and run, and
// judges its checks.
#include "stablehlo/self_test.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLACK_ULP = 16 };

// An output, with a complex number as two floats.
typedef struct numbers {
  balun_dtype dtype;
  int64_t count;
  const char *data;
} numbers;

static numbers numbers_of(const balun_self_test *test, void *const *outputs, int number) {
  const balun_node *x = test->graph->outputs.items[number].tensor.node;
  int parts = balun_dtype_is(x->dtype, BALUN_COMPLEXES) ? 2 : 1;
  return (numbers){balun_dtype_real(x->dtype), parts * balun_node_elements(x), outputs[number]};
}

// How many floats lie between the element and zero.
static uint64_t steps_from_zero(numbers x, int64_t position) {
  size_t size_bytes = balun_dtype_size(x.dtype);
  uint64_t bits = 0;
  memcpy(&bits, x.data + (size_t)position * size_bytes, size_bytes);
  return bits & (UINT64_MAX >> (65 - 8 * size_bytes));
}

static double slack_for(numbers expected) {
  if (expected.dtype != BALUN_F32 && expected.dtype != BALUN_F64)
    return 0;
  double largest = 0;
  for (int64_t i = 0; i < expected.count; i++) {
    double value = balun_element_load(expected.dtype, expected.data, i).re;
    if (isfinite(value))
      largest = fmax(largest, fabs(value));
  }
  int exponent;
  frexp(largest, &exponent);
  return largest ? ldexp(SLACK_ULP, exponent - (expected.dtype == BALUN_F32 ? 24 : 53)) : 0;
}

static bool agrees(const balun_check *check, numbers actual, numbers expected, int64_t position,
                   double slack) {
  balun_element a = balun_element_load(actual.dtype, actual.data, position);
  balun_element e = balun_element_load(expected.dtype, expected.data, position);
  if (!balun_dtype_is(actual.dtype, BALUN_FLOATS))
    return a.integer == e.integer;
  if (a.re == e.re || (isnan(a.re) && isnan(e.re)))
    return true;
  if (check->kind == BALUN_CHECK_EQUAL || !isfinite(a.re) || !isfinite(e.re))
    return false;

  double difference = fabs(a.re - e.re);
  if (check->kind == BALUN_CHECK_ABSOLUTE)
    return difference <= fmax(check->tolerance, slack);
  uint64_t x = steps_from_zero(actual, position), y = steps_from_zero(expected, position);
  uint64_t steps = (a.re < 0) != (e.re < 0) ? x + y : x > y ? x - y : y - x;
  return (double)steps <= check->tolerance || difference <= slack;
}

static balun_status describe(const balun_check *check, numbers actual, numbers expected,
                             int64_t position, balun_error *err) {
  balun_element a = balun_element_load(actual.dtype, actual.data, position);
  balun_element e = balun_element_load(expected.dtype, expected.data, position);
  if (balun_dtype_is(actual.dtype, BALUN_FLOATS))
    return balun_fail(err, BALUN_FAILED, "line %d: number %" PRId64 " is %.17g, expected %.17g",
                      check->line, position, a.re, e.re);
  return balun_fail(err, BALUN_FAILED,
                    "line %d: number %" PRId64 " is %" PRId64 ", expected %" PRId64, check->line,
                    position, a.integer, e.integer);
}

balun_status balun_self_test_judge(const balun_self_test *test, void *const *outputs, bool strict,
                                   balun_error *err) {
  for (int k = 0; k < test->checks.count; k++) {
    const balun_check *check = &test->checks.items[k];
    numbers actual = numbers_of(test, outputs, 2 * k);
    numbers expected = numbers_of(test, outputs, 2 * k + 1);
    double slack = strict || !check->has_slack ? 0 : slack_for(expected);
    for (int64_t i = 0; i < actual.count; i++)
      if (!agrees(check, actual, expected, i, slack))
        return describe(check, actual, expected, i, err);
  }
  return BALUN_OK;
}

// ---- Files

typedef struct test_case {
  const char *text, *name;
  size_t length;
} test_case;

static bool mentions(test_case c, const char *word) {
  return memmem(c.text, c.length, word, strlen(word)) != NULL;
}

// Returns NULL if memory runs out.
static void **allocate_outputs(balun_graph *g) {
  BALUN_CATCH(&g->arena, NULL);
  void **outputs = BALUN_NEW(&g->arena, void *, g->outputs.count);
  for (int i = 0; i < g->outputs.count; i++) {
    const balun_node *x = g->outputs.items[i].tensor.node;
    outputs[i] =
        balun_allocate(&g->arena, (size_t)balun_node_elements(x), balun_dtype_size(x->dtype));
  }
  return outputs;
}

static balun_verdict run_and_judge(const balun_self_test *test, balun_self_test_runner *run,
                                   balun_device *device, balun_error *err) {
  if (!test->checks.count) {
    balun_fail(err, BALUN_INVALID, "it has no checks");
    return BALUN_VERDICT_SKIPPED;
  }

  void **outputs = allocate_outputs(test->graph);
  if (balun_graph_check(test->graph, err) || run(test, device, outputs, err) ||
      balun_self_test_judge(test, outputs, false, err))
    return BALUN_VERDICT_FAILED;
  return balun_self_test_judge(test, outputs, true, err) ? BALUN_VERDICT_CLOSE
                                                         : BALUN_VERDICT_STRICT;
}

static balun_verdict try_case(test_case c, balun_self_test_runner *run, balun_device *device,
                              balun_error *why) {
  bool probes_a_loop = mentions(c, "interpreter.probe") && mentions(c, "stablehlo.while");
  if (mentions(c, "interpreter.run_parallel") || probes_a_loop) {
    balun_fail(why, BALUN_UNSUPPORTED, "%s: it needs several processes or the host", c.name);
    return BALUN_VERDICT_SKIPPED;
  }
  balun_self_test test = {.varies_main = true};
  if (balun_self_test_read(c.text, c.length, c.name, &test, why))
    return BALUN_VERDICT_FAILED;

  balun_error err;
  balun_verdict verdict = run_and_judge(&test, run, device, &err);
  if (verdict != BALUN_VERDICT_STRICT)
    balun_fail(why, err.status, "%s: %s", c.name, err.message);
  balun_graph_destroy(test.graph);
  return verdict;
}

void balun_self_test_file(const char *text, size_t length, const char *name,
                          balun_self_test_runner *run, balun_device *device,
                          balun_verdict_handler *handler, void *user) {
  static const char divider[] = "// -----";
  const char *start = text, *end = text + length;
  for (int number = 1; start; number++) {
    const char *next = memmem(start, (size_t)(end - start), divider, strlen(divider));
    bool is_whole = start == text && !next;
    char numbered[512];
    snprintf(numbered, sizeof numbered, "%s (case %d)", name, number);

    test_case c = {start, is_whole ? name : numbered, (size_t)((next ? next : end) - start)};
    if (is_whole || mentions(c, "func.func")) {
      balun_error why = {0};
      balun_verdict verdict = try_case(c, run, device, &why);
      handler(verdict, why.message, user);
    }
    start = next;
    while (start && start < end && *start != '\n' && *start != '\r')
      start++;
  }
}

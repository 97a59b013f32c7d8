// The checks in StableHLO's self-checking test modules: how they are read, and how they are judged.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "stablehlo/lower.h"
#include "stablehlo/self_test.h"

// ---- Reading

// The custom calls have no attributes, and are more lenient than the ops.
static double read_tolerance(const balun_site *s) {
  bool is_custom_call = s->rule->name[0] == '@';
  if (s->rule->variant == BALUN_CHECK_ULP)
    return (double)balun_site_integer_or(s, "max_ulp_difference", is_custom_call ? 3 : 1);
  if (s->rule->variant == BALUN_CHECK_EQUAL)
    return 0;
  if (!balun_site_has(s, "tolerance"))
    return is_custom_call ? 1e-3 : 1e-4;
  return balun_mlir_real(&s->reader->source, balun_site_attribute(s, "tolerance"));
}

static void lower_check(balun_site *s) {
  balun_tensor *actual = s->in[0];
  balun_tensor *expected =
      s->n_in == 2 ? s->in[1] : balun_constant_of(s, balun_site_attribute(s, "value|0"));
  if (balun_tensor_dtype(actual) != balun_tensor_dtype(expected) ||
      !balun_has_shape(actual, balun_tensor_shape(expected)))
    balun_site_invalid(s, "it compares tensors of different types");

  balun_self_test *test = s->reader->test;
  balun_output(s->g, balun_format(s->arena, "actual%d", test->checks.count), actual);
  balun_output(s->g, balun_format(s->arena, "expected%d", test->checks.count), expected);
  BALUN_PUSH(&s->g->arena, test->checks,
             (balun_check){(balun_check_kind)s->rule->variant, read_tolerance(s), s->op->line});
}

// Takes the place of the usual rule for constants.
static void lower_test_constant(balun_site *s) {
  const balun_mlir_attribute *value = balun_site_attribute(s, "value|0");
  s->out[0] = balun_constant_of(s, value);
  if (strcmp(balun_mlir_find(&s->function->attributes, "sym_name")->text, "inputs") != 0)
    return;

  bool is_splat;
  balun_arena *lasting = &s->g->arena;
  const void *data = balun_mlir_dense(&s->reader->source, value, lasting, &is_splat);
  const balun_mlir_type *type = value->type;
  balun_self_test *test = s->reader->test;
  balun_tensor *input = balun_input(s->g, balun_format(s->arena, "input%d", test->inputs.count),
                                    type->dtype, is_splat ? (balun_shape){0} : type->shape);
  BALUN_PUSH(lasting, test->inputs, data);
  s->out[0] = balun_filled(s->g, input, &type->shape);
}

const balun_rule balun_check_rules[] = {
    {"check.expect_eq", 2, 0, lower_check, BALUN_CHECK_EQUAL, false},
    {"check.expect_eq_const", 1, 0, lower_check, BALUN_CHECK_EQUAL, false},
    {"check.expect_almost_eq", 2, 0, lower_check, BALUN_CHECK_ABSOLUTE, false},
    {"check.expect_almost_eq_const", 1, 0, lower_check, BALUN_CHECK_ABSOLUTE, false},
    {"check.expect_close", 2, 0, lower_check, BALUN_CHECK_ULP, false},
    {"@check.expect_eq", 2, 0, lower_check, BALUN_CHECK_EQUAL, false},
    {"@check.expect_almost_eq", 2, 0, lower_check, BALUN_CHECK_ABSOLUTE, false},
    {"@check.expect_close", 2, 0, lower_check, BALUN_CHECK_ULP, false},
    {"stablehlo.constant", 0, 1, lower_test_constant, 0, false},
    {0},
};

// ---- Judging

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
    double slack = strict ? 0 : slack_for(expected);
    for (int64_t i = 0; i < actual.count; i++)
      if (!agrees(check, actual, expected, i, slack))
        return describe(check, actual, expected, i, err);
  }
  return BALUN_OK;
}

// The checks in StableHLO's self-checking test modules and the constants that become
// their run-time inputs.
#include <string.h>

#include "stablehlo/lower.h"
#include "stablehlo/self_test.h"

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

void balun_note_slack(const balun_site *s) {
  static const char sums_and_solves[] =
      "stablehlo.fft|stablehlo.dot|stablehlo.dot_general|stablehlo.convolution|stablehlo.reduce|"
      "stablehlo.reduce_window|stablehlo.scatter|stablehlo.select_and_scatter|chlo.ragged_dot|"
      "stablehlo.cholesky|stablehlo.triangular_solve";
  bool is_complex_function = s->rule->pointwise && s->n_in && !balun_only_moves(s) &&
                             balun_tensor_is(s->in[0], BALUN_COMPLEXES);
  s->reader->test->has_slack |= is_complex_function || balun_is_among(s->op->name, sums_and_solves);
}

static void add_check(const balun_site *s, balun_tensor *actual, balun_tensor *expected,
                      double tolerance) {
  if (balun_tensor_dtype(actual) != balun_tensor_dtype(expected) ||
      !balun_has_shape(actual, balun_tensor_shape(expected)))
    balun_site_invalid(s, "it compares tensors of different types");

  balun_self_test *test = s->reader->test;
  balun_output(s->g, balun_format(s->arena, "actual%d", test->checks.count), actual);
  balun_output(s->g, balun_format(s->arena, "expected%d", test->checks.count), expected);
  BALUN_PUSH(
      &s->g->arena, test->checks,
      (balun_check){(balun_check_kind)s->rule->variant, tolerance, test->has_slack, s->op->line});
}

static void lower_check(balun_site *s) {
  balun_tensor *expected =
      s->n_in == 2 ? s->in[1] : balun_constant_of(s, balun_site_attribute(s, "value|0"));
  add_check(s, s->in[0], expected, read_tolerance(s));
}

// The quantized tests' check. Its result is true, since the test ends where it does not hold.
static void lower_valued_check(balun_site *s) {
  add_check(s, s->in[1], s->in[0], 1e-4);
  s->out[0] = balun_scalar(s->g, BALUN_BOOL, true);
}

static void **probe_slot(const balun_site *s) {
  const char *name = balun_site_text(s, "probe_id");
  return balun_table_slot(s->arena, &s->reader->test->probes, name, strlen(name));
}

static void lower_probe(balun_site *s) {
  s->out[0] = s->in[0];
  if (s->depth == 1)
    *probe_slot(s) = s->in[0];
}

static void lower_probe_check(balun_site *s) {
  balun_tensor *probed = *probe_slot(s);
  if (!probed)
    balun_site_refuse(s, "a probe that is not in the body of main");
  add_check(s, probed, s->in[0], 0);
}

static bool is_test_input(const balun_site *s) {
  if (balun_table_find(&s->reader->functions, "inputs", strlen("inputs")))
    return strcmp(balun_mlir_find(&s->function->attributes, "sym_name")->text, "inputs") == 0;
  return s->reader->test->varies_main && s->depth == 1;
}

// Takes the place of the usual rule for constants.
static void lower_test_constant(balun_site *s) {
  const balun_mlir_attribute *value = balun_site_attribute(s, "value|0");
  s->out[0] = balun_constant_of(s, value);
  if (!is_test_input(s))
    return;

  bool is_splat;
  balun_arena *lasting = &s->g->arena;
  const void *data = balun_mlir_dense(&s->reader->source, value, lasting, &is_splat);
  const balun_mlir_type *type = value->type;
  balun_self_test *test = s->reader->test;
  balun_tensor *input = balun_input(s->g, balun_format(s->arena, "input%d", test->inputs.count),
                                    type->dtype, is_splat ? (balun_shape){0} : type->shape);
  BALUN_PUSH(lasting, test->inputs, data);

  balun_tensor *x = balun_filled(s->g, balun_narrowed(s->g, type, input), &type->shape);
  *balun_table_slot(s->arena, &s->reader->stand_ins, &x->node, sizeof(void *)) = s->out[0];
  s->out[0] = x;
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
    {"@check.eq", 2, 1, lower_valued_check, BALUN_CHECK_ABSOLUTE, false},
    {"interpreter.probe", 1, 1, lower_probe, 0, false},
    {"check.expect_serialized_eq", 1, 0, lower_probe_check, BALUN_CHECK_EQUAL, false},
    {"stablehlo.constant", 0, 1, lower_test_constant, 0, false},
    {0},
};

// Rules that StableHLO's own test files do not reach, and the idioms that must give a cheap graph.
// Expected values are worked out by hand.
#include <stdio.h>

#include "stablehlo_fixture.h"

// Runs a main function that ends with `body`. Its %x is [3, 1, 4, 2], which is run-time data.
static balun_status run(const char *body, balun_self_test *test, balun_error *err) {
  char text[4096];
  snprintf(text, sizeof text,
           "!f = tensor<f32> !v = tensor<4xf32> !i = tensor<i32>\n"
           "func.func @inputs() -> !v {\n"
           "  %%x = stablehlo.constant dense<[3.0, 1.0, 4.0, 2.0]> : !v\n"
           "  return %%x : !v\n"
           "}\n"
           "func.func @main() {\n"
           "  %%x = call @inputs() : () -> !v\n"
           "  %%zero = stablehlo.constant dense<0.0> : !f\n"
           "  %s\n"
           "  return\n"
           "}",
           body);
  BALUN_TRY(balun_self_test_read(text, strlen(text), "test", test, err));
  return run_checks(test, NULL, err);
}

// Its checks must hold, and its results need `count` nodes of kind `op`.
static void expect(const char *body, balun_op op, int count) {
  balun_self_test test = {0};
  balun_error err;
  if (run(body, &test, &err))
    fail_msg("%s", err.message);
  assert_true(test.checks.count > 0);

  const bool *live = balun_live_nodes(test.graph, &test.graph->arena);
  int found = 0;
  BALUN_EACH (node, test.graph->nodes)
    found += live[(*node)->id] && (*node)->op == op;
  assert_int_equal(found, count);
  balun_graph_destroy(test.graph);
}

#define REGION(operation) \
  "({ ^bb0(%a: !f, %b: !f): %c = stablehlo." operation " %a, %b : !f stablehlo.return %c : !f })"

static void a_check_that_does_not_hold_fails(void **state) {
  (void)state;
  balun_self_test test = {0};
  balun_error err;
  assert_int_equal(
      run("check.expect_almost_eq_const %x, dense<[3.0, 1.0, 4.5, 2.0]> : !v", &test, &err),
      BALUN_FAILED);
  assert_string_equal(err.message, "line 9: number 2 is 4, expected 4.5");
  balun_graph_destroy(test.graph);
}

static void expect_window(const char *padding, const char *sums, int n_cumulative) {
  char body[1024];
  snprintf(body, sizeof body,
           "%%y = \"stablehlo.reduce_window\"(%%x, %%zero) <{window_dimensions = array<i64: 4>,\n"
           "    padding = dense<[%s]> : tensor<1x2xi64>}> %s : (!v, !f) -> !v\n"
           "check.expect_eq_const %%y, dense<%s> : !v",
           padding, REGION("add"), sums);
  expect(body, BALUN_OP_CUMULATIVE, n_cumulative);
}

static void a_window_as_long_as_its_axis_is_cumulative(void **state) {
  (void)state;
  expect_window("[3, 0]", "[3, 4, 8, 10]", 1);
  expect_window("[0, 3]", "[10, 7, 6, 2]", 1);
  expect_window("[2, 1]", "[4, 8, 10, 7]", 0);
}

static void jaxs_argmin_is_two_reductions(void **state) {
  (void)state;
  expect("%n = stablehlo.iota dim = 0 : tensor<4xi32>\n"
         "%top = stablehlo.constant dense<0x7F800000> : !f\n"
         "%first = stablehlo.constant dense<0> : !i\n"
         "%y:2 = stablehlo.reduce(%x init: %top), (%n init: %first) across dimensions = [0]\n"
         "    : (!v, tensor<4xi32>, !f, !i) -> (!f, !i)\n"
         "  reducer(%a: !f, %b: !f) (%i: !i, %j: !i) {\n"
         "    %0 = stablehlo.compare LT, %a, %b, FLOAT : (!f, !f) -> tensor<i1>\n"
         "    %1 = stablehlo.compare NE, %a, %a, FLOAT : (!f, !f) -> tensor<i1>\n"
         "    %2 = stablehlo.or %0, %1 : tensor<i1>\n"
         "    %3 = stablehlo.compare EQ, %a, %b, FLOAT : (!f, !f) -> tensor<i1>\n"
         "    %4 = stablehlo.compare LT, %i, %j, SIGNED : (!i, !i) -> tensor<i1>\n"
         "    %5 = stablehlo.and %3, %4 : tensor<i1>\n"
         "    %6 = stablehlo.or %2, %5 : tensor<i1>\n"
         "    %7 = stablehlo.select %2, %a, %b : tensor<i1>, !f\n"
         "    %8 = stablehlo.select %6, %i, %j : tensor<i1>, !i\n"
         "    stablehlo.return %7, %8 : !f, !i\n"
         "  }\n"
         "check.expect_eq_const %y#1, dense<1> : !i",
         BALUN_OP_REDUCE, 2);
}

// Adds x at four indices, which `indices` defines as %at, into [10, 10, 10, 10].
static void expect_scatter(const char *indices, const char *sums, int n_loops) {
  char body[1024];
  snprintf(
      body, sizeof body,
      "%%tens = stablehlo.constant dense<10.0> : !v\n"
      "%%at = %s tensor<4xi32>\n"
      "%%y = \"stablehlo.scatter\"(%%tens, %%at, %%x) <{scatter_dimension_numbers =\n"
      "    #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],\n"
      "    index_vector_dim = 1>}> %s : (!v, tensor<4xi32>, !v) -> !v\n"
      "check.expect_eq_const %%y, dense<%s> : !v",
      indices, REGION("add"), sums);
  expect(body, BALUN_OP_LOOP, n_loops);
}

static void a_short_scatter_loops_only_if_its_indices_are_data(void **state) {
  (void)state;
  expect_scatter("stablehlo.iota dim = 0 :", "[13, 11, 14, 12]", 0);
  expect_scatter("stablehlo.constant dense<[2, -1, 2, 4]> :", "[10, 10, 17, 10]", 0);
  expect_scatter("stablehlo.convert %x : (!v) ->", "[10, 11, 12, 13]", 1);
}

// Update k is k, and goes to x[k % 4] + 1, which for half of them is outside.
static void expect_long_scatter(const char *region, const char *results) {
  char body[2048];
  snprintf(
      body, sizeof body,
      "%%rows = stablehlo.broadcast_in_dim %%x, dims = [1] : (!v) -> tensor<10x4xf32>\n"
      "%%flat = stablehlo.reshape %%rows : (tensor<10x4xf32>) -> tensor<40xf32>\n"
      "%%whole = stablehlo.convert %%flat : (tensor<40xf32>) -> tensor<40xi32>\n"
      "%%ones = stablehlo.constant dense<1> : tensor<40xi32>\n"
      "%%at = stablehlo.add %%whole, %%ones : tensor<40xi32>\n"
      "%%k = stablehlo.iota dim = 0 : tensor<40xf32>\n"
      "%%tens = stablehlo.constant dense<10.0> : !v\n"
      "%%y = \"stablehlo.scatter\"(%%tens, %%at, %%k) <{scatter_dimension_numbers =\n"
      "    #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],\n"
      "    index_vector_dim = 1>}> %s : (!v, tensor<40xi32>, tensor<40xf32>) -> !v\n"
      "check.expect_eq_const %%y, dense<%s> : !v",
      region, results);
  expect(body, BALUN_OP_SCATTER, 1);
}

static void a_long_scatter_is_one_node(void **state) {
  (void)state;
  expect_long_scatter(REGION("add"), "[10, 10, 200, 220]");
  expect_long_scatter(REGION("minimum"), "[10, 10, 1, 3]");
  expect_long_scatter("({ ^bb0(%a: !f, %b: !f): stablehlo.return %b : !f })", "[10, 10, 37, 39]");
}

// The loop counts up from 3 for as long as it is above 0, so it would never end.
static void a_loop_in_a_branch_that_is_not_taken_does_not_run(void **state) {
  (void)state;
  expect("%head = stablehlo.slice %x [0:1] : (!v) -> tensor<1xf32>\n"
         "%three = stablehlo.reshape %head : (tensor<1xf32>) -> !f\n"
         "%index = stablehlo.convert %three : (!f) -> !i\n"
         "%y = \"stablehlo.case\"(%index) ({\n"
         "  %w = stablehlo.while(%a = %three) : !f cond {\n"
         "    %more = stablehlo.compare GT, %a, %zero : (!f, !f) -> tensor<i1>\n"
         "    stablehlo.return %more : tensor<i1>\n"
         "  } do {\n"
         "    %b = stablehlo.add %a, %three : !f\n"
         "    stablehlo.return %b : !f\n"
         "  }\n"
         "  stablehlo.return %w : !f\n"
         "}, { stablehlo.return %three : !f }) : (!i) -> !f\n"
         "check.expect_eq_const %y, dense<3.0> : !f",
         BALUN_OP_LOOP, 1);
}

static void a_constant_condition_reads_only_its_branch(void **state) {
  (void)state;
  expect("%no = stablehlo.constant dense<false> : tensor<i1>\n"
         "%y = \"stablehlo.if\"(%no) ({ %z = new.op %x : !v stablehlo.return %z : !v },\n"
         "    { stablehlo.return %x : !v }) : (tensor<i1>) -> !v\n"
         "check.expect_eq %y, %x : !v",
         BALUN_OP_SELECT, 0);
}

static void a_reversed_window_flips_the_kernel(void **state) {
  (void)state;
  expect("%s = stablehlo.reshape %x : (!v) -> tensor<1x4x1xf32>\n"
         "%k = stablehlo.constant dense<[[[1.0, 10.0]]]> : tensor<1x1x2xf32>\n"
         "%y = stablehlo.convolution(%s, %k) dim_numbers = [b, 0, f]x[o, i, 0]->[0, b, f],\n"
         "    window = {reverse = [true]} : (tensor<1x4x1xf32>, tensor<1x1x2xf32>)\n"
         "    -> tensor<3x1x1xf32>\n"
         "check.expect_eq_const %y, dense<[[[31]], [[14]], [[42]]]> : tensor<3x1x1xf32>",
         BALUN_OP_REDUCE, 1);
}

// [[2, 1], [1, 2]] has the eigenvalues 1 and 3. The other triangle must not be read.
static void factorizations_give_their_results_in_jaxs_order(void **state) {
  (void)state;
  expect("%a = stablehlo.reshape %x : (!v) -> tensor<2x2xf32>\n"
         "%lu:3 = stablehlo.custom_call @LuDecomposition(%a)\n"
         "    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<2xi32>)\n"
         "check.expect_eq_const %lu#0, dense<[[4, 2], [0.75, -0.5]]> : tensor<2x2xf32>\n"
         "check.expect_eq_const %lu#1, dense<[1, 1]> : tensor<2xi32>\n"
         "check.expect_eq_const %lu#2, dense<[1, 0]> : tensor<2xi32>\n"
         "%qr:2 = stablehlo.custom_call @Qr(%a)\n"
         "    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>)\n"
         "%q = stablehlo.custom_call @ProductOfElementaryHouseholderReflectors(%qr#0, %qr#1)\n"
         "    : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>\n"
         "check.expect_almost_eq_const %q, dense<[[-0.6, -0.8], [-0.8, 0.6]]> : tensor<2x2xf32>\n"
         "%h = stablehlo.constant dense<[[2, 1], [99, 2]]> : tensor<2x2xf32>\n"
         "%e:2 = stablehlo.custom_call @Eigh(%h) {backend_config = \"0,1,100,1e-6\"}\n"
         "    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>)\n"
         "check.expect_almost_eq_const %e#1, dense<[1, 3]> : tensor<2xf32>",
         BALUN_OP_LU, 1);
}

static void batch_norm_and_base_two(void **state) {
  (void)state;
  expect("%four = stablehlo.constant dense<4.0> : !v\n"
         "%three = stablehlo.constant dense<3.0> : !v\n"
         "%y = \"stablehlo.batch_norm_inference\"(%x, %four, %x, %three, %three)\n"
         "    {epsilon = 1.0 : f32, feature_index = 0 : i64} : (!v, !v, !v, !v, !v) -> !v\n"
         "check.expect_eq_const %y, dense<[3, -3, 6, 0]> : !v\n"
         "%fused = stablehlo.fma %x, %four, %y : !v\n"
         "check.expect_eq_const %fused, dense<[15, 1, 22, 8]> : !v\n"
         "%power = stablehlo.exp2 %fused : !v\n"
         "check.expect_eq_const %power, dense<[32768, 2, 4194304, 256]> : !v\n"
         "%back = stablehlo.log2 %power : !v\n"
         "check.expect_eq %back, %fused : !v",
         BALUN_OP_LOOP, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_check_that_does_not_hold_fails),
      cmocka_unit_test(a_window_as_long_as_its_axis_is_cumulative),
      cmocka_unit_test(jaxs_argmin_is_two_reductions),
      cmocka_unit_test(a_short_scatter_loops_only_if_its_indices_are_data),
      cmocka_unit_test(a_long_scatter_is_one_node),
      cmocka_unit_test(a_loop_in_a_branch_that_is_not_taken_does_not_run),
      cmocka_unit_test(a_constant_condition_reads_only_its_branch),
      cmocka_unit_test(a_reversed_window_flips_the_kernel),
      cmocka_unit_test(factorizations_give_their_results_in_jaxs_order),
      cmocka_unit_test(batch_norm_and_base_two),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// The forms of MLIR text that the reader accepts, and the names and origins that it takes from
// them.
#include <stdio.h>

#include "base/numbers.h"
#include "stablehlo_fixture.h"

static balun_graph *read_graph(const char *text) {
  balun_graph *g;
  balun_error err;
  if (balun_stablehlo_read(text, strlen(text), "dir/m.mlir", &g, &err))
    fail_msg("%s", err.message);
  return g;
}

static const balun_node *first_output(const balun_graph *g) {
  return g->outputs.items[0].tensor.node;
}

static void constants_in_every_spelling(void **state) {
  (void)state;
  const struct {
    const char *literal, *type;
    const void *expected;
  } cases[] = {
      {"1.5", "3xf32", (float[]){1.5f, 1.5f, 1.5f}},
      {"[[1, -2.5e-1], [3.E+2, 0xBF800000]]", "2x2xf32", (float[]){1, -0.25f, 300, -1}},
      {"\"0x0000803F000000c0\"", "2xf32", (float[]){1, -2}},
      {"\"0x0000803F\"", "2xf32", (float[]){1, 1}},
      {"[1.0, 0x7C00]", "2xf16", (uint16_t[]){0x3C00, 0x7C00}},
      {"-2.0", "bf16", (uint16_t[]){0xC000}},
      {"[(1.0,-2.0), (0x40400000, 4.0)]", "2xcomplex<f32>", (float[]){1, -2, 3, 4}},
      {"(0.1, 2.0)", "2xcomplex<f64>", (double[]){0.1, 2, 0.1, 2}},
      {"[-128, 255, 0x10]", "3xi8", (int8_t[]){-128, -1, 16}},
      {"18446744073709551615", "ui64", (uint64_t[]){UINT64_MAX}},
      {"-9223372036854775808", "i64", (int64_t[]){INT64_MIN}},
      {"[true, false, 1]", "3xi1", (uint8_t[]){1, 0, 1}},
      {"\"0x0502\"", "10xi1", (uint8_t[]){1, 0, 1, 0, 0, 0, 0, 0, 0, 1}},
      {"\"0x010001\"", "3xi1", (uint8_t[]){1, 0, 1}},
      {"\"0xFF\"", "9xi1", (uint8_t[]){1, 1, 1, 1, 1, 1, 1, 1, 1}},
      {"", "0x3xf32", ""},
      {"[[], []]", "2x0xi32", ""},
  };
  for (int i = 0; i < BALUN_COUNT(cases); i++) {
    char text[512], data[64];
    snprintf(text, sizeof text,
             "func.func @main() { %%0 = stablehlo.constant dense<%s> : tensor<%s>\n"
             "return %%0 : tensor<%s> }",
             cases[i].literal, cases[i].type, cases[i].type);
    balun_graph *g = read_graph(text);
    const balun_node *x = first_output(g);
    assert_int_equal(balun_interpret(g, NULL, NULL, (void *[]){data}, NULL), BALUN_OK);
    assert_memory_equal(data, cases[i].expected,
                        (size_t)balun_node_elements(x) * balun_dtype_size(x->dtype));
    balun_graph_destroy(g);
  }
}

// Each adds up the rows of x, and names its ports as JAX would.
static const char *const row_sums[] = {
    // The pretty form, as saved on Windows, with attributes of other dialects.
    "\xEF\xBB\xBF// Sums\r\n\r\n"
    "#x = loc(\"x\")\r\n"
    "module @jit_f attributes {mhlo.num_replicas = 1 : i32, unit} {\r\n"
    "  sdy.mesh @mesh = <[\"a\"=1]> {stablehlo.mesh = {axes = [{name = \"a\"}]}}\r\n"
    "  func.func public @main(%arg0: tensor<2x2xf32> {sdy.sharding = #sdy.sharding<@mesh, "
    "[{\"a\"}, {}]>} loc(#x)) -> (tensor<2xf32> {jax.result_info = \"sums\"}) {\r\n"
    "\t%cst = stablehlo.constant dense<0.0> : tensor<f32> // zero }\r\n"
    "\t%0 = sdy.sharding_constraint %arg0 <@mesh, [{}, {?}]> : tensor<2x2xf32>\r\n"
    "\t%1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [1]\r\n"
    "\t    : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>\r\n"
    "\treturn %1 : tensor<2xf32>\r\n"
    "  }\r\n"
    "}\r\n",

    // The generic form.
    "!scalar = tensor<f32>\n"
    "\"builtin.module\"() ({\n"
    "  \"func.func\"() <{function_type = (tensor<2x2xf32>) -> tensor<2xf32>,\n"
    "      res_attrs = [{jax.result_info = \"s\\75ms\"}], sym_name = \"main\"}> ({\n"
    "  ^bb0(%arg0: tensor<2x2xf32> loc(\"x\")):\n"
    "    %0 = \"stablehlo.constant\"() <{value = dense<0.0> : !scalar}> : () -> !scalar\n"
    "    %1 = \"stablehlo.reduce\"(%arg0, %0) ({\n"
    "    ^bb0(%a: !scalar, %b: !scalar):\n"
    "      %2 = \"stablehlo.add\"(%b, %a) : (!scalar, !scalar) -> !scalar\n"
    "      \"stablehlo.return\"(%2) : (!scalar) -> ()\n"
    "    }) {dimensions = dense<1> : tensor<1xi64>} : (tensor<2x2xf32>, !scalar) -> tensor<2xf32>\n"
    "    \"func.return\"(%1) : (tensor<2xf32>) -> ()\n"
    "  }) : () -> ()\n"
    "}) : () -> ()\n",

    // Calls, a group of results, and a tuple.
    "func.func @main(%x: tensor<2x2xf32> loc(\"x\"))\n"
    "    -> (tensor<2xf32> {jax.result_info = \"sums\"}) {\n"
    "  %c:2 = call @\"<columns>\"(%x) : (tensor<2x2xf32>) -> (tensor<2x1xf32>, tensor<2x1xf32>)\n"
    "  %t = stablehlo.tuple %c#0, %c#1 : tuple<tensor<2x1xf32>, tensor<2x1xf32>>\n"
    "  %b = stablehlo.get_tuple_element %t[1]\n"
    "      : (tuple<tensor<2x1xf32>, tensor<2x1xf32>>) -> tensor<2x1xf32>\n"
    "  %s = stablehlo.add %c#0, %b : tensor<2x1xf32>\n"
    "  %r = stablehlo.reshape %s : (tensor<2x1xf32>) -> tensor<2xf32>\n"
    "  return %r : tensor<2xf32>\n"
    "}\n"
    "func.func private @\"<columns>\"(%x: tensor<2x2xf32>) -> (tensor<2x1xf32>, tensor<2x1xf32>) "
    "{\n"
    "  %a = stablehlo.slice %x [0:2, 0:2:2] : (tensor<2x2xf32>) -> tensor<2x1xf32>\n"
    "  %b = stablehlo.slice %x [0:2, 1:2] : (tensor<2x2xf32>) -> tensor<2x1xf32>\n"
    "  return %a, %b : tensor<2x1xf32>, tensor<2x1xf32>\n"
    "}",
};

static void one_program_in_several_forms(void **state) {
  (void)state;
  for (int i = 0; i < BALUN_COUNT(row_sums); i++) {
    balun_graph *g = read_graph(row_sums[i]);
    assert_string_equal(g->inputs.items[0].name, "x");
    assert_string_equal(g->outputs.items[0].name, "sums");

    float x[] = {1, 2, 30, 40}, sums[2];
    assert_int_equal(balun_interpret(g, NULL, (const void *[]){x}, (void *[]){sums}, NULL), 0);
    assert_true(sums[0] == 3 && sums[1] == 70);
    balun_graph_destroy(g);
  }
}

// Each copy is exactly as long as its text, so that a sanitizer sees any read past the end.
static void a_text_cut_anywhere_is_refused(void **state) {
  (void)state;
  for (int i = 0; i < BALUN_COUNT(row_sums); i++) {
    size_t whole = (size_t)(strrchr(row_sums[i], '}') - row_sums[i]);
    for (size_t length = 1; length <= whole; length++) {
      char *text = memcpy(malloc(length), row_sums[i], length);
      balun_graph *g;
      assert_int_equal(balun_stablehlo_read(text, length, "m", &g, NULL), BALUN_INVALID);
      assert_null(g);
      free(text);
    }
  }
}

static void ports_without_a_name_of_their_own_are_numbered(void **state) {
  (void)state;
  balun_graph *g =
      read_graph("func.func @f(%a: tensor<i1> loc(\"x\"), %b: tensor<i1> loc(\"x\"),\n"
                 "             %c: tensor<i1> loc(\"f.py\":1:2)) -> (tensor<i1>, tensor<i1>) {\n"
                 "  return %a, %c : tensor<i1>, tensor<i1>\n"
                 "}");
  assert_string_equal(g->inputs.items[0].name, "x");
  assert_string_equal(g->inputs.items[1].name, "arg1");
  assert_string_equal(g->inputs.items[2].name, "arg2");
  assert_string_equal(g->outputs.items[1].name, "result[1]");
  balun_graph_destroy(g);
}

static void origins_name_the_users_line(void **state) {
  (void)state;
  const char *const cases[][2] = {
      {"loc(\"/a/rx.py\":7:2)", "sine rx.py:7"},
      {"loc(\"C:\\\\a\\\\rx.py\":7:2 to 9:1)", "sine rx.py:7"},
      {"loc(\"jit(f)/sin\"(#later))", "sine rx.py:12"},
      {"loc(callsite(#jax at callsite(#later at \"main.py\":1:1)))", "sine rx.py:12"},
      {"loc(fused<\"why\">[unknown, #jax, #later])", "sine rx.py:12"},
      {"loc(#jax)", "sine caller.py:3"},
      {"loc(#cycle)", "sine caller.py:3"},
      {"", "sine caller.py:3"},
  };
  for (int i = 0; i < BALUN_COUNT(cases); i++) {
    char text[1024];
    snprintf(text, sizeof text,
             "#jax = loc(\"/lib/site-packages/jax/_src/lax/lax.py\":99:1)\n"
             "func.func @main(%%x: tensor<f32>) -> tensor<f32> {\n"
             "  %%0 = call @f(%%x) : (tensor<f32>) -> tensor<f32> loc(\"caller.py\":3:1)\n"
             "  return %%0 : tensor<f32>\n"
             "}\n"
             "func.func @f(%%x: tensor<f32>) -> tensor<f32> {\n"
             "  %%0 = stablehlo.sine %%x : tensor<f32> %s\n"
             "  return %%0 : tensor<f32>\n"
             "}\n"
             "#later = loc(\"/home/jax/rx.py\":12:4 to :9)\n"
             "#cycle = loc(\"name\"(#cycle))\n",
             cases[i][0]);
    balun_graph *g = read_graph(text);
    assert_string_equal(first_output(g)->origin, cases[i][1]);
    balun_graph_destroy(g);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(constants_in_every_spelling),
      cmocka_unit_test(one_program_in_several_forms),
      cmocka_unit_test(a_text_cut_anywhere_is_refused),
      cmocka_unit_test(ports_without_a_name_of_their_own_are_numbered),
      cmocka_unit_test(origins_name_the_users_line),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

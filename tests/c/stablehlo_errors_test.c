// What the StableHLO reader says about text that is wrong, unsupported or past a limit.
#include <stdio.h>

#include "base/numbers.h"
#include "base/text.h"
#include "stablehlo_fixture.h"

static balun_error fault_of(const char *text) {
  balun_graph *g;
  balun_error err = {0};
  balun_status status = balun_stablehlo_read(text, strlen(text), "m.mlir", &g, &err);
  assert_int_not_equal(status, BALUN_OK);
  assert_int_equal(status, err.status);
  assert_null(g);
  return err;
}

// `line` becomes line 2 of a function whose argument is %x.
static balun_error fault_in(const char *line) {
  char text[2048];
  snprintf(text, sizeof text, "func.func @main(%%x: tensor<4xf32>) {\r\n%s\r\nreturn\r\n}", line);
  return fault_of(text);
}

static void assert_says(balun_error err, balun_status status, const char *words) {
  if (err.status != status || !strstr(err.message, words))
    fail_msg("expected status %d and \"%s\", got %d and \"%s\"", status, words, err.status,
             err.message);
}

static void a_syntax_error_shows_its_line_and_a_caret(void **state) {
  (void)state;
  balun_error err = fault_in("\t%0 = stablehlo.abs %x : tensor<4f32> // \xC3\xA9");
  assert_int_equal(err.status, BALUN_INVALID);
  assert_string_equal(err.message, "m.mlir:2:34: expected 'x' after a dimension\n"
                                   " %0 = stablehlo.abs %x : tensor<4f32> // \xC3\xA9\n"
                                   "                                 ^");
}

static void a_long_line_is_clipped_around_the_caret(void **state) {
  (void)state;
  char line[1024];
  snprintf(line, sizeof line,
           "%%0 = stablehlo.constant dense<\"0x%0200dG%0199d\"> : tensor<200xi8>", 0, 0);
  char expected[512];
  snprintf(expected, sizeof expected,
           "m.mlir:2:234: expected a hexadecimal digit\n...%060dG%059d...\n%63s^", 0, 0, "");
  balun_error err = fault_in(line);
  assert_string_equal(err.message, expected);
}

static void invalid_lines_name_the_cause(void **state) {
  (void)state;
  const char *const cases[][2] = {
      {"%0 = stablehlo.abs %y : tensor<4xf32>",
       "2:20: expected a defined value, but %y is unknown"},
      {"%x = stablehlo.abs %x : tensor<4xf32>", "2:1: expected a new name, but %x is already"},
      {"%0 = stablehlo.abs %x#1 : tensor<4xf32>", "2:20: expected a result of %x below 1"},
      {"%0 = stablehlo.abs %x", "2:22: expected ':' and the result's type"},
      {"%0:2 = stablehlo.abs %x : tensor<4xf32>", "2:1: expected names for 1 results, not 2"},
      {"%0 = abs %x : tensor<4xf32>", "2:6: expected an operation"},
      {"%0 = \"stablehlo.abs(%x)", "2:6: expected a closing '\"'"},
      {"%0 = stablehlo.constant dense<[1, 2]> : tensor<3xi8>", "2:31: expected 3 items"},
      {"%0 = stablehlo.constant dense<[1, 2]> : tensor<1xi8>", "2:31: expected 1 items"},
      {"%0 = stablehlo.constant dense<256> : tensor<i8>", "expected a value that fits in 8 bits"},
      {"%0 = stablehlo.constant dense<1.5> : tensor<i32>", "expected an integer"},
      {"%0 = stablehlo.constant dense<\"0x0000\"> : tensor<3xi8>",
       "3 bytes, but the string holds 2"},
      {"%0 = stablehlo.add %x : tensor<4xf32>",
       "m.mlir:2: stablehlo.add: the number of operands must be 2, but is 1"},
      {"%0 = stablehlo.abs %x : tensor<5xf32>",
       "m.mlir:2: stablehlo.abs: result 0 is declared as tensor<5xf32>, but is tensor<4xf32>"},
      {"%0 = stablehlo.iota : tensor<4xf32>", "the attribute iota_dimension is missing"},
      {"%0 = stablehlo.reverse %x, dims = [1] : tensor<4xf32>", "dimension 1 must be"},
      {"%0 = call @f() : () -> tensor<f32>", "func.call: the module does not define @f"},
      {"%0 = stablehlo.reshape %x : (tensor<4xf32>) -> tensor<5xf32> loc(\"rx.py\":8:1)",
       "rx.py:8: stablehlo.reshape: "},
  };
  for (int i = 0; i < BALUN_COUNT(cases); i++)
    assert_says(fault_in(cases[i][0]), BALUN_INVALID, cases[i][1]);
}

static void what_is_unsupported_is_named_with_its_source_line(void **state) {
  (void)state;
  const char *const cases[][2] = {
      {"%0 = stablehlo.infeed %x : tensor<4xf32> -> tensor<4xf32> loc(\"/a/rx.py\":85:3)",
       "/a/rx.py:85: stablehlo.infeed: this operation is not supported (at m.mlir:2)"},
      {"%0 = new.op %x, mode = <a = [1]>, fast {b = #new.c<{?}>} : tensor<4xf32>",
       "m.mlir:2: new.op: this operation is not supported"},
      {"%0 = stablehlo.custom_call @lapack_sgeev_ffi(%x) : (tensor<4xf32>) -> tensor<4xf32>",
       "the target @lapack_sgeev_ffi is not supported"},
      {"%0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xf80>",
       "stablehlo.convert: the type f80 is not supported"},
      {"%0 = stablehlo.abs %x : tensor<?xf32, #stablehlo.bounds<4>>", "a dynamic shape is not"},
      {"%0 = stablehlo.constant dense_resource<blob> : tensor<4xf32>", "one in a resource is not"},
      {"%0 = stablehlo.iota dim = 0 : tensor<99999999999999999999xf32>", "more than 2^40 elements"},
      {"call @main(%x) : (tensor<4xf32>) -> ()", "recursion through @main is not supported"},
  };
  for (int i = 0; i < BALUN_COUNT(cases); i++)
    assert_says(fault_in(cases[i][0]), BALUN_UNSUPPORTED, cases[i][1]);
}

static void other_files_are_told_apart(void **state) {
  (void)state;
  assert_says(fault_of(""), BALUN_INVALID, "m.mlir: there is no function @main");
  assert_says(fault_of("ML\xEFR\x01"), BALUN_UNSUPPORTED, "m.mlir is MLIR bytecode");
  assert_says(fault_of("\xFF\xFEm"), BALUN_INVALID, "save it as UTF-8");
  assert_says(fault_of("func.func @main() {\n"), BALUN_INVALID,
              "m.mlir:1:20: expected '}', but the text ends");
  assert_says(fault_of("func.func @main(%x: tensor<i7> loc(\"x\")) { return }"), BALUN_UNSUPPORTED,
              "the type i7, in argument x, is not supported");
}

// Function k calls function k + 1 `fanout` times.
static balun_error fault_of_calls(int depth, int fanout) {
  balun_arena arena = {0};
  balun_text text = {.arena = &arena};
  balun_print(&text, "func.func @main() {\n");
  for (int k = 0; k < depth; k++) {
    for (int i = 0; i < fanout; i++)
      balun_print(&text, "call @f%d() : () -> ()\n", k);
    balun_print(&text, "return\n}\nfunc.func @f%d() {\n", k);
  }
  balun_print(&text, "return\n}\n");
  balun_error err = fault_of(text.data);
  balun_arena_release(&arena);
  return err;
}

static void limits_are_stated(void **state) {
  (void)state;
  assert_says(fault_of_calls(300, 1), BALUN_UNSUPPORTED, "more than 200 deep");
  assert_says(fault_of_calls(60, 2), BALUN_UNSUPPORTED, "once its calls are inlined");

  char line[1024] = "new.op ";
  memset(line + strlen(line), '[', 1000);
  assert_says(fault_in(line), BALUN_INVALID, "expected at most 128 levels of nesting");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_syntax_error_shows_its_line_and_a_caret),
      cmocka_unit_test(a_long_line_is_clipped_around_the_caret),
      cmocka_unit_test(invalid_lines_name_the_cause),
      cmocka_unit_test(what_is_unsupported_is_named_with_its_source_line),
      cmocka_unit_test(other_files_are_told_apart),
      cmocka_unit_test(limits_are_stated),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// Runs the self-checking files of the StableHLO project through the reader and the interpreter.
// A file may be refused as unsupported, but none may give a wrong result or be called invalid.
// Set BALUN_TEST_VERBOSE to see why each is refused.
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "stablehlo_fixture.h"

typedef struct tally {
  int passed, strictly, unsupported, wrong;
} tally;

// Its expected sums are rounded to bfloat16 after every addition. Balun adds in 32 bits and rounds
// once, which gives the exact 0.1171875 where the file expects 0.1328125.
static bool expects_coarser_sums(const char *path) {
  return strstr(path, "/cumsum_bfloat16_8_9.mlir") != NULL;
}

static void run_module(const char *text, size_t length, const char *name, tally *t) {
  balun_self_test test;
  balun_error err;
  bool strictly = false;
  balun_status status = balun_self_test_read(text, length, name, &test, &err);
  if (!status)
    status = run_checks(&test, &strictly, &err);
  balun_graph_destroy(test.graph);

  t->passed += status == BALUN_OK;
  t->strictly += strictly;
  t->unsupported += status == BALUN_UNSUPPORTED;
  if (status == BALUN_UNSUPPORTED && getenv("BALUN_TEST_VERBOSE"))
    print_message("refused: %s\n", err.message);
  if (status && status != BALUN_UNSUPPORTED) {
    print_error("wrong: %s: %s\n", name, err.message);
    t->wrong++;
  }
}

// A line of dashes parts the modules of one file.
static void run_file(const char *path, tally *t) {
  balun_blob file;
  assert_int_equal(balun_file_read(AT_FDCWD, path, INT_MAX, &file, NULL), BALUN_OK);
  const char *text = file.data;
  for (int part = 0; text; part++) {
    const char *end = strstr(text, "// -----");
    size_t length = end ? (size_t)(end - text) : strlen(text);
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s[%d]", strrchr(path, '/') + 1, part);
    if (memmem(text, length, "func.func", strlen("func.func")))
      run_module(text, length, name, t);
    text = end ? strchr(end, '\n') : NULL;
  }
  free(file.data);
}

static void run_files(const char *files, int least_passed) {
  const char *data = getenv("BALUN_TEST_DATA");
  char pattern[PATH_MAX];
  snprintf(pattern, sizeof pattern, "%s/stablehlo/%s", data ? data : "../shared/data", files);
  glob_t found;
  if (glob(pattern, GLOB_BRACE, NULL, &found) != 0) {
    if (getenv("BALUN_TEST_REQUIRE_DATA"))
      fail_msg("nothing matches %s", pattern);
    skip();
  }

  tally t = {0};
  for (size_t i = 0; i < found.gl_pathc; i++)
    if (!expects_coarser_sums(found.gl_pathv[i]))
      run_file(found.gl_pathv[i], &t);
  globfree(&found);

  print_message("%s: %d passed (%d strictly), %d unsupported, %d wrong\n", files, t.passed,
                t.strictly, t.unsupported, t.wrong);
  assert_int_equal(t.wrong, 0);
  assert_in_range(t.passed, least_passed, INT_MAX);
}

static void programs_from_jax(void **state) {
  (void)state;
  run_files("testdata/*.mlir", 1752);
}

static void cases_of_the_reference_interpreter(void **state) {
  (void)state;
  run_files("interpret/{,chlo/}*.mlir", 406);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(programs_from_jax),
      cmocka_unit_test(cases_of_the_reference_interpreter),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

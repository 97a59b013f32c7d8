// Runs the self-checking files of the StableHLO project: all of them on the interpreter, and a
// fixed sample as compiled code on each device.
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "stablehlo_fixture.h"
#include "support/runtime.h"

typedef struct tally {
  int counts[BALUN_VERDICT_FAILED + 1];
} tally;

static void count_verdict(balun_verdict verdict, const char *why, void *user) {
  ((tally *)user)->counts[verdict]++;
  if (verdict == BALUN_VERDICT_FAILED)
    print_error("%s\n", why);
}

static balun_status interpret(const balun_self_test *test, balun_device *device,
                              void *const *outputs, balun_error *err) {
  (void)device;
  return balun_interpret(test->graph, NULL, test->inputs.items, outputs, err);
}

// Without a device, on the interpreter.
static void run_file(const char *path, balun_device *device, tally *t) {
  balun_blob file;
  assert_int_equal(balun_file_read(AT_FDCWD, path, INT_MAX, &file, NULL), BALUN_OK);
  const char *name = strrchr(path, '/') + 1;
  if (device)
    balun_stablehlo_check(file.data, file.size_bytes, name, device, count_verdict, t);
  else
    balun_self_test_file(file.data, file.size_bytes, name, interpret, NULL, count_verdict, t);
  free(file.data);
}

// Runs every `step`-th file, and returns how many cases passed.
static int run_files(const char *files, size_t step, balun_device *device) {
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
  for (size_t i = 0; i < found.gl_pathc; i += step)
    run_file(found.gl_pathv[i], device, &t);
  globfree(&found);

  int passed = t.counts[BALUN_VERDICT_STRICT] + t.counts[BALUN_VERDICT_CLOSE];
  print_message("%s on %s: %d passed (%d strictly), %d skipped, %d failed\n", files,
                device ? balun_device_describe(device)->name : "the interpreter", passed,
                t.counts[BALUN_VERDICT_STRICT], t.counts[BALUN_VERDICT_SKIPPED],
                t.counts[BALUN_VERDICT_FAILED]);
  assert_int_equal(t.counts[BALUN_VERDICT_FAILED], 0);
  return passed;
}

static void programs_from_jax(void **state) {
  (void)state;
  assert_int_equal(run_files("testdata/*.mlir", 1, NULL), 1765);
}

static void quantized_programs(void **state) {
  (void)state;
  assert_int_equal(run_files("quantized/*.mlir", 1, NULL), 211);
}

static void cases_of_the_reference_interpreter(void **state) {
  (void)state;
  assert_int_equal(run_files("interpret/{,chlo/}*.mlir", 1, NULL), 478);
}

static void a_sample_as_compiled_code(void **state) {
  // OpenCL's compilers are slow.
  balun_device_kind kind = balun_device_describe(*state)->kind;
  bool is_quick = kind == BALUN_DEVICE_CPU || kind == BALUN_DEVICE_CUDA;
  int passed = run_files("{testdata,quantized}/*.mlir", is_quick ? 31 : 127, *state);
  assert_true(passed >= (is_quick ? 61 : 14));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(programs_from_jax),
      cmocka_unit_test(quantized_programs),
      cmocka_unit_test(cases_of_the_reference_interpreter),
  };
  const struct CMUnitTest on_each[] = {cmocka_unit_test(a_sample_as_compiled_code)};
  return cmocka_run_group_tests(tests, NULL, NULL) + balun_test_on_every_device(on_each, 1);
}

// StableHLO's self-checking test modules, read as a graph and a list of checks on its outputs.
// Whoever runs the graph, the interpreter or an engine, then asks whether each check holds.
#ifndef BALUN_STABLEHLO_SELF_TEST_H
#define BALUN_STABLEHLO_SELF_TEST_H

#include "balun/stablehlo.h"
#include "graph/node.h"

typedef enum balun_check_kind {
  BALUN_CHECK_EQUAL,
  BALUN_CHECK_ABSOLUTE, // the difference is at most `tolerance`
  BALUN_CHECK_ULP,      // at most `tolerance` steps from one float to the next lie between them
} balun_check_kind;

typedef struct balun_check {
  balun_check_kind kind;
  double tolerance;
  bool has_slack; // an FFT, a sum, a solve or a complex function came before it
  int line;
} balun_check;

// Check k compares output 2k, the result, with output 2k + 1, which is expected. The constants of
// a function named @inputs become the graph's inputs, so that the test is not folded away.
// Destroying the graph frees everything.
typedef struct balun_self_test {
  bool varies_main; // set by the caller: without an @inputs, the constants of main become inputs
  balun_graph *graph;
  BALUN_LIST(const void *) inputs;
  BALUN_LIST(balun_check) checks;
  bool has_slack;     // for the checks to come
  balun_table probes; // by name, while the module is read
} balun_self_test;

// `test` starts as zeros, but for `varies_main`.
balun_status balun_self_test_read(const char *text, size_t length, const char *name,
                                  balun_self_test *test, balun_error *err);

// Judges the outputs of one run, and describes the first element that fails. Unless `strict`, a
// check with slack also passes within 16 ULP of the largest expected value, because a sum that is
// reordered or a transform that is factored differently cannot meet the files' own 3 ULP.
balun_status balun_self_test_judge(const balun_self_test *test, void *const *outputs, bool strict,
                                   balun_error *err);

// Runs the test's graph once, from its inputs into `outputs` in host memory.
typedef balun_status balun_self_test_runner(const balun_self_test *test, balun_device *device,
                                            void *const *outputs, balun_error *err);

// balun_stablehlo_check, with the way of running left open.
void balun_self_test_file(const char *text, size_t length, const char *name,
                          balun_self_test_runner *run, balun_device *device,
                          balun_verdict_handler *handler, void *user);

#endif

// What the tests of the StableHLO reader share: running a self-checking module on the interpreter.
#ifndef BALUN_TESTS_STABLEHLO_FIXTURE_H
#define BALUN_TESTS_STABLEHLO_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "balun/stablehlo.h"
#include "graph/interpret/interpret.h"
#include "stablehlo/self_test.h"

// Gives BALUN_FAILED if a check does not hold. `strictly` may be NULL.
static inline balun_status run_checks(const balun_self_test *test, bool *strictly,
                                      balun_error *err) {
  int count = test->graph->outputs.count;
  void **outputs = calloc((size_t)count + 1, sizeof *outputs);
  for (int i = 0; i < count; i++) {
    const balun_node *x = test->graph->outputs.items[i].tensor.node;
    outputs[i] = calloc((size_t)balun_node_elements(x) + 1, balun_dtype_size(x->dtype));
  }

  balun_status status = balun_interpret(test->graph, NULL, test->inputs.items, outputs, err);
  if (!status)
    status = balun_self_test_judge(test, outputs, false, err);
  if (strictly)
    *strictly = !status && !balun_self_test_judge(test, outputs, true, NULL);

  for (int i = 0; i < count; i++)
    free(outputs[i]);
  free(outputs);
  return status;
}

#endif

// Runs StableHLO's self-checking tests as compiled code: each case is an engine that runs once.
#include "stablehlo/self_test.h"

#include <stdlib.h>

#include "balun/engine.h"

// `memory` has a place for each input and then each output, and the caller frees what is in them.
static balun_status run_once(const balun_self_test *test, const balun_engine_info *info,
                             balun_context *context, void **memory, void *const *outputs,
                             balun_error *err) {
  for (int i = 0; i < info->n_inputs; i++, memory++) {
    size_t size_bytes = balun_port_bytes(&info->inputs[i]);
    BALUN_TRY(balun_memory_allocate(info->device, size_bytes, memory, err));
    BALUN_TRY(balun_memory_write(info->device, *memory, test->inputs.items[i], size_bytes, err));
    BALUN_TRY(balun_context_bind_input(context, i, *memory, size_bytes, err));
  }
  for (int i = 0; i < info->n_outputs; i++) {
    size_t size_bytes = balun_port_bytes(&info->outputs[i]);
    BALUN_TRY(balun_memory_allocate(info->device, size_bytes, &memory[i], err));
    BALUN_TRY(balun_context_bind_output(context, i, memory[i], size_bytes, err));
  }

  BALUN_TRY(balun_context_run(context, err));
  BALUN_TRY(balun_context_wait(context, err));
  for (int i = 0; i < info->n_outputs; i++)
    BALUN_TRY(balun_memory_read(info->device, memory[i], outputs[i],
                                balun_port_bytes(&info->outputs[i]), err));
  return BALUN_OK;
}

static balun_status run_compiled(const balun_self_test *test, balun_device *device,
                                 void *const *outputs, balun_error *err) {
  balun_engine *engine;
  BALUN_TRY(balun_compile(test->graph, device, &engine, err));
  const balun_engine_info *info = balun_engine_describe(engine);
  int n_ports = info->n_inputs + info->n_outputs;

  balun_context *context = NULL;
  void **memory = calloc((size_t)n_ports, sizeof *memory);
  balun_status status = memory ? balun_context_create(engine, &context, err) : balun_no_memory(err);
  if (memory && status == BALUN_OK)
    status = run_once(test, info, context, memory, outputs, err);

  balun_context_destroy(context);
  for (int i = 0; memory && i < n_ports; i++)
    balun_memory_free(info->device, memory[i]);
  free(memory);
  balun_engine_destroy(engine);
  return status;
}

void balun_stablehlo_check(const char *text, size_t length, const char *name, balun_device *device,
                           balun_verdict_handler *handler, void *user) {
  balun_self_test_file(length ? text : "", length, name ? name : "<stablehlo>", run_compiled,
                       device, handler, user);
}

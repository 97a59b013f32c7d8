// A run on the host's arrays, which are matched with ports by name or by position. A CPU is bound
// to them as they are. Any other device gets memory for each port, which the context then keeps.
#include <string.h>

#include "engine/context.h"

typedef struct host_run {
  balun_context *context;
  const balun_engine_info *info;
  const balun_host_input *inputs;
  const balun_host_output *outputs;
} host_run;

// Ports and arrays are both numbered through the inputs and on into the outputs.
static balun_host_output array_at(const host_run *run, int number) {
  if (number >= run->info->n_inputs)
    return run->outputs[number - run->info->n_inputs];
  const balun_host_input *input = &run->inputs[number];
  return (balun_host_output){input->name, (void *)input->data, input->size_bytes};
}

static balun_status find_array(const host_run *run, int port, balun_host_output *out,
                               balun_error *err) {
  const char *name = run->context->engine->ports[port].name;
  *out = array_at(run, port);
  if (!out->name || strcmp(out->name, name) == 0)
    return BALUN_OK;

  bool is_input = port < run->info->n_inputs;
  int first = is_input ? 0 : run->info->n_inputs;
  int end = first + (is_input ? run->info->n_inputs : run->info->n_outputs);
  for (int number = first; number < end; number++) {
    *out = array_at(run, number);
    if (out->name && strcmp(out->name, name) == 0)
      return BALUN_OK;
  }
  return balun_fail(err, BALUN_INVALID, "no array has the name of %s %d, \"%s\"",
                    is_input ? "input" : "output", port - first, name);
}

static balun_status bind_port(const host_run *run, int port, balun_error *err) {
  balun_host_output array;
  BALUN_TRY(find_array(run, port, &array, err));

  balun_device *device = run->info->device;
  void *memory = array.data;
  if (memory && device->info.kind != BALUN_DEVICE_CPU) {
    void **staging = &run->context->bindings[port].staging;
    const balun_port *form = &run->context->engine->ports[port];
    size_t size_bytes = balun_port_bytes(form);
    if (!*staging)
      BALUN_TRY(balun_memory_allocate(device, size_bytes, staging, err));
    memory = *staging;
  }

  int output = port - run->info->n_inputs;
  return output < 0
             ? balun_context_bind_input(run->context, port, memory, array.size_bytes, err)
             : balun_context_bind_output(run->context, output, memory, array.size_bytes, err);
}

static balun_status copy_port(const host_run *run, int port, balun_error *err) {
  const balun_binding *binding = &run->context->bindings[port];
  if (!binding->staging || !binding->needed_bytes)
    return BALUN_OK;

  balun_host_output array;
  BALUN_TRY(find_array(run, port, &array, err));
  if (port < run->info->n_inputs)
    return balun_context_write(run->context, binding->staging, array.data, binding->needed_bytes,
                               err);
  return balun_context_read(run->context, binding->staging, array.data, binding->needed_bytes, err);
}

static balun_status start(const host_run *run, balun_error *err) {
  balun_context *context = run->context;
  for (int port = 0; port < context->engine->n_ports; port++)
    BALUN_TRY(bind_port(run, port, err));

  // This checks the arrays' sizes, before anything is read from them.
  if (context->resized || context->rebound)
    BALUN_TRY(balun_context_update(context, err));

  for (int port = 0; port < run->info->n_inputs; port++)
    BALUN_TRY(copy_port(run, port, err));
  BALUN_TRY(balun_context_run(context, err));
  for (int port = run->info->n_inputs; port < context->engine->n_ports; port++)
    BALUN_TRY(copy_port(run, port, err));
  return BALUN_OK;
}

balun_status balun_context_run_from_host(balun_context *context, int n_inputs,
                                         const balun_host_input *inputs, int n_outputs,
                                         const balun_host_output *outputs, balun_error *err) {
  host_run run = {context, &context->engine->info, inputs, outputs};
  if (n_inputs != run.info->n_inputs || n_outputs != run.info->n_outputs)
    return balun_fail(err, BALUN_INVALID, "got %d inputs and %d outputs: the engine has %d and %d",
                      n_inputs, n_outputs, run.info->n_inputs, run.info->n_outputs);

  // Even after a failure, no copy may still be using the caller's arrays.
  balun_status started = start(&run, err);
  balun_status ended = balun_context_wait(context, started == BALUN_OK ? err : NULL);
  return started == BALUN_OK ? ended : started;
}

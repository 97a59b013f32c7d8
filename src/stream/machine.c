// Gets a machine's memory, and binds it for each run.
#include "stream/machine.h"

#include <stdlib.h>
#include <string.h>

static int port_of(const balun_machine *m, int variable) {
  return variable < m->n_states ? variable : variable + m->n_inputs;
}

static balun_status create_variables(balun_machine *m, const void *first_values, balun_error *err) {
  const balun_engine_info *info = &m->engine->info;
  for (int i = 0; i < m->n_variables; i++)
    m->values_bytes += m->variables[i].size_bytes = balun_port_bytes(&info->inputs[port_of(m, i)]);

  const char *first = m->first_values = calloc(m->values_bytes + 1, 1);
  if (!first)
    return balun_no_memory(err);
  if (first_values)
    memcpy(m->first_values, first_values, m->values_bytes);

  for (int i = 0; i < m->n_variables; first += m->variables[i++].size_bytes) {
    balun_variable *v = &m->variables[i];
    v->first = first;
    BALUN_TRY(balun_memory_allocate(info->device, v->size_bytes, (void **)&v->present, err));
    if (i < m->n_states)
      BALUN_TRY(balun_memory_allocate(info->device, v->size_bytes, (void **)&v->next, err));
    BALUN_TRY(balun_memory_write(info->device, v->present, first, v->size_bytes, err));
    BALUN_TRY(balun_context_bind_input(m->context, port_of(m, i), v->present, v->size_bytes, err));
  }
  return BALUN_OK;
}

static balun_status create_spares(balun_machine *m, balun_error *err) {
  const balun_engine_info *info = &m->engine->info;
  for (int i = 0; i < m->n_inputs + m->n_outputs; i++) {
    const balun_port *port = i < m->n_inputs ? &info->inputs[m->n_states + i]
                                             : &info->outputs[m->n_states + i - m->n_inputs];
    BALUN_TRY(
        balun_memory_allocate(info->device, balun_port_bytes(port), (void **)&m->spares[i], err));
  }
  return BALUN_OK;
}

balun_status balun_machine_create(balun_engine *engine, balun_queue *queue, int n_inputs,
                                  int n_outputs, const void *first_values, balun_machine **out,
                                  balun_error *err) {
  balun_machine *m = *out = malloc(sizeof *m);
  if (!m)
    return balun_no_memory(err);

  atomic_fetch_add(&engine->references, 1);
  *m = (balun_machine){.engine = engine,
                       .queue = queue,
                       .n_states = engine->info.n_outputs - n_outputs,
                       .n_variables = engine->info.n_inputs - n_inputs,
                       .n_inputs = n_inputs,
                       .n_outputs = n_outputs};
  m->variables = calloc(m->n_variables + 1, sizeof *m->variables);
  m->spares = (char **)calloc(n_inputs + n_outputs, sizeof *m->spares);
  if (!m->variables || !m->spares)
    return balun_no_memory(err);

  BALUN_TRY(balun_context_create_on(engine, queue, &m->context, err));
  BALUN_TRY(create_variables(m, first_values, err));
  return create_spares(m, err);
}

void balun_machine_destroy(balun_machine *m) {
  if (!m)
    return;

  balun_device *device = m->engine->info.device;
  balun_context_destroy(m->context);
  for (int i = 0; m->variables && i < m->n_variables; i++) {
    balun_memory_free(device, m->variables[i].present);
    balun_memory_free(device, m->variables[i].next);
  }
  for (int i = 0; m->spares && i < m->n_inputs + m->n_outputs; i++)
    balun_memory_free(device, m->spares[i]);

  balun_engine_destroy(m->engine);
  free(m->variables);
  free(m->first_values);
  free((void *)m->spares);
  free(m);
}

balun_status balun_machine_restart(balun_machine *m, int variable, balun_error *err) {
  const balun_variable *v = &m->variables[variable];
  return balun_queue_copy(m->queue, v->present, v->first, v->size_bytes, err);
}

static bool is_aligned(const balun_machine *m, const void *memory) {
  size_t alignment = m->engine->info.device->info.alignment;
  return !alignment || (uintptr_t)memory % alignment == 0;
}

balun_status balun_machine_bind_input(balun_machine *m, int input, const void *memory,
                                      size_t filled_bytes, size_t size_bytes, balun_error *err) {
  if (!is_aligned(m, memory)) {
    BALUN_TRY(balun_queue_copy(m->queue, m->spares[input], memory, filled_bytes, err));
    memory = m->spares[input];
  }
  return balun_context_bind_input(m->context, m->n_states + input, memory, size_bytes, err);
}

balun_status balun_machine_bind_output(balun_machine *m, int output, void *memory, char **bound,
                                       balun_error *err) {
  int port = m->n_states + output;
  *bound = memory && is_aligned(m, memory) ? memory : m->spares[m->n_inputs + output];
  return balun_context_bind_output(m->context, port, *bound,
                                   balun_port_bytes(&m->engine->info.outputs[port]), err);
}

balun_status balun_machine_run(balun_machine *m, balun_error *err) {
  for (int i = 0; i < m->n_states; i++) {
    balun_variable *v = &m->variables[i];
    char *before = v->present;
    BALUN_TRY(balun_context_bind_input(m->context, i, before, v->size_bytes, err));
    BALUN_TRY(balun_context_bind_output(m->context, i, v->next, v->size_bytes, err));
    v->present = v->next;
    v->next = before;
  }
  return balun_context_run(m->context, err);
}

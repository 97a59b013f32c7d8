// Compiling and running a flow. A change of settings is traced afresh. If the graph comes out the
// same, only the parameters are written; if not, a new machine takes over the old one's states.
#include "stream/flow.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"

balun_status balun_flow_check(const balun_flow *flow, balun_wire *wires, balun_error *err) {
  balun_traced_flow *traced;
  BALUN_TRY(balun_flow_trace(flow, 1, false, &traced, err));
  if (wires)
    memcpy(wires, traced->wires, flow->nodes.count * sizeof *wires);
  balun_traced_flow_destroy(traced);
  return BALUN_OK;
}

static void drop_prepared(balun_flow *flow) {
  balun_machine_destroy(flow->next_machine);
  balun_traced_flow_destroy(flow->next_traced);
  flow->next_machine = NULL;
  flow->next_traced = NULL;
}

void balun_flow_release(balun_flow *flow) {
  drop_prepared(flow);
  balun_machine_destroy(flow->machine);
  balun_traced_flow_destroy(flow->traced);
  flow->machine = NULL;
  flow->traced = NULL;
}

static balun_status prepare_machine(balun_flow *flow, balun_queue *queue, balun_error *err) {
  const balun_traced_flow *next = flow->next_traced;
  if (flow->traced && !memcmp(&flow->traced->digest, &next->digest, sizeof next->digest))
    return BALUN_OK;

  balun_engine *engine;
  BALUN_TRY(balun_compile(next->g, balun_queue_device(queue), &engine, err));
  balun_status status =
      balun_machine_create(engine, queue, next->info.n_inputs, flow->dealers.count,
                           next->first_values, &flow->next_machine, err);
  balun_engine_destroy(engine);
  return status;
}

balun_status balun_flow_prepare(balun_flow *flow, balun_queue *queue, int64_t bound,
                                balun_error *err) {
  if (flow->machine && flow->machine->queue != queue)
    return balun_fail(err, BALUN_INVALID, "flow: it runs on another queue; release it first");

  drop_prepared(flow);
  const balun_device_info *device = balun_device_describe(balun_queue_device(queue));
  BALUN_TRY(balun_flow_trace(flow, bound, device->is_gpu, &flow->next_traced, err));

  balun_status status = prepare_machine(flow, queue, err);
  balun_graph_destroy(flow->next_traced->g);
  flow->next_traced->g = NULL;
  if (status != BALUN_OK)
    drop_prepared(flow);
  return status;
}

// -1 if there is none.
static int find_state(const balun_traced_flow *traced, int block, const char *name) {
  BALUN_EACH (v, traced->variables)
    if (v->name && v->block == block && strcmp(v->name, name) == 0)
      return (int)(v - traced->variables.items);
  return -1;
}

// Fills a machine's state `v`, its number `state`, from the one of that name in a flow's block.
static balun_status take_over(balun_machine *m, int state, const balun_flow_variable *v,
                              const balun_flow *flow, int block, balun_error *err) {
  int old = find_state(flow->traced, block, v->name);
  if (old < 0 || flow->traced->variables.items[old].dtype != v->dtype)
    return BALUN_OK;

  const balun_variable *from = &flow->machine->variables[old], *to = &m->variables[state];
  size_t kept = balun_min((int64_t)from->size_bytes, (int64_t)to->size_bytes);
  return balun_queue_copy(m->queue, to->present + to->size_bytes - kept,
                          from->present + from->size_bytes - kept, kept, err);
}

static balun_status take_over_states(balun_flow *flow, balun_error *err) {
  for (int i = 0; i < flow->next_machine->n_states; i++) {
    const balun_flow_variable *v = &flow->next_traced->variables.items[i];
    if (!v->restarts)
      BALUN_TRY(take_over(flow->next_machine, i, v, flow, v->block, err));
  }
  return BALUN_OK;
}

static balun_status write_parameters(balun_flow *flow, balun_error *err) {
  balun_machine *m = flow->machine;
  memcpy(m->first_values, flow->next_traced->first_values, m->values_bytes);
  for (int i = 0; i < m->n_variables; i++) {
    const balun_flow_variable *v = &flow->next_traced->variables.items[i];
    if (v->name ? v->restarts
                : memcmp(v->first, flow->traced->variables.items[i].first, v->size_bytes) != 0)
      BALUN_TRY(balun_machine_restart(m, i, err));
  }
  return BALUN_OK;
}

balun_status balun_flow_commit(balun_flow *flow, balun_error *err) {
  if (!flow->next_traced)
    return balun_fail(err, BALUN_INVALID, "flow: nothing is prepared");
  if (flow->machine) {
    BALUN_TRY(flow->next_machine ? take_over_states(flow, err) : write_parameters(flow, err));
    BALUN_TRY(balun_queue_wait(flow->machine->queue, err));
  }

  if (flow->next_machine) {
    balun_machine_destroy(flow->machine);
    flow->machine = flow->next_machine;
  }
  balun_traced_flow_destroy(flow->traced);
  flow->traced = flow->next_traced;
  flow->traced->info.engine = flow->machine->engine;
  flow->next_machine = NULL;
  flow->next_traced = NULL;

  BALUN_EACH (node, flow->nodes)
    BALUN_EACH (setting, node->settings)
      setting->fresh = false;
  return BALUN_OK;
}

const balun_flow_info *balun_flow_describe(const balun_flow *flow) {
  return flow->traced ? &flow->traced->info : NULL;
}

// ---- Running

static balun_status check_committed(const balun_flow *flow, balun_error *err) {
  return flow->machine ? BALUN_OK : balun_fail(err, BALUN_INVALID, "flow: nothing is committed");
}

static size_t bytes_of(const balun_wire *wire, int64_t steps) {
  return (size_t)(steps * wire->per_step) * balun_dtype_size(wire->dtype);
}

// The samples of a run, which start `done` steps into the caller's memory.
typedef struct run {
  int64_t done, steps;
  const void *const *inputs;
  void *const *outputs;
} run;

static balun_status bind_inputs(balun_flow *flow, const run *r, balun_error *err) {
  const balun_traced_flow *traced = flow->traced;
  for (int i = 0; i < traced->size_steps.count; i++)
    BALUN_TRY(balun_context_set_size(flow->machine->context, i,
                                     r->steps * traced->size_steps.items[i], err));

  for (int i = 0; i < traced->info.n_inputs; i++) {
    const balun_wire *wire = &traced->info.inputs[i];
    const char *from = (const char *)r->inputs[i] + bytes_of(wire, r->done);
    size_t size_bytes = bytes_of(wire, r->steps);
    BALUN_TRY(balun_machine_bind_input(flow->machine, i, from, size_bytes, size_bytes, err));
  }
  return BALUN_OK;
}

static char *destination(const balun_flow *flow, const run *r, int port) {
  char *start = r->outputs[port];
  return start ? start + bytes_of(&flow->traced->info.outputs[port], r->done) : NULL;
}

static balun_status run_once(balun_flow *flow, const run *r, balun_error *err) {
  balun_machine *m = flow->machine;
  BALUN_TRY(bind_inputs(flow, r, err));

  char *results[m->n_outputs];
  for (int i = 0, port = 0; i < m->n_outputs; port += flow->dealers.items[i++].n_ports) {
    void *direct = flow->dealers.items[i].n_ports == 1 ? destination(flow, r, port) : NULL;
    BALUN_TRY(balun_machine_bind_output(m, i, direct, &results[i], err));
  }
  BALUN_TRY(balun_machine_run(m, err));

  for (int i = 0, port = 0; i < m->n_outputs; i++)
    for (int row = 0; row < flow->dealers.items[i].n_ports; row++, port++) {
      size_t size_bytes = bytes_of(&flow->traced->info.outputs[port], r->steps);
      char *from = results[i] + row * size_bytes, *to = destination(flow, r, port);
      if (to && to != from)
        BALUN_TRY(balun_queue_copy(m->queue, to, from, size_bytes, err));
    }
  return BALUN_OK;
}

balun_status balun_flow_run(balun_flow *flow, int64_t steps, const void *const *inputs,
                            void *const *outputs, balun_error *err) {
  BALUN_TRY(check_committed(flow, err));
  if (steps < 0)
    return balun_fail(err, BALUN_INVALID, "flow: got %" PRId64 " steps", steps);

  for (run r = {.inputs = inputs, .outputs = outputs}; r.done < steps; r.done += r.steps) {
    r.steps = balun_min(steps - r.done, flow->traced->info.most_steps);
    BALUN_TRY(run_once(flow, &r, err));
  }
  return BALUN_OK;
}

balun_status balun_flow_reset(balun_flow *flow, const char *name, balun_error *err) {
  BALUN_TRY(check_committed(flow, err));
  for (int i = 0; i < flow->machine->n_states; i++)
    if (!name || strcmp(flow->traced->variables.items[i].name, name) == 0)
      BALUN_TRY(balun_machine_restart(flow->machine, i, err));
  return balun_queue_wait(flow->machine->queue, err);
}

balun_status balun_flow_inherit(balun_flow *flow, int block, const balun_flow *other,
                                int other_block, balun_error *err) {
  BALUN_TRY(check_committed(flow, err));
  BALUN_TRY(check_committed(other, err));
  if (flow->machine->engine->info.device != other->machine->engine->info.device)
    return balun_fail(err, BALUN_INVALID, "flow: cannot inherit from one on another device");

  for (int i = 0; i < flow->machine->n_states; i++) {
    const balun_flow_variable *v = &flow->traced->variables.items[i];
    if (v->block == block)
      BALUN_TRY(take_over(flow->machine, i, v, other, other_block, err));
  }
  return balun_queue_wait(flow->machine->queue, err);
}

static balun_status locate_state(const balun_flow *flow, int block, const char *name,
                                 size_t size_bytes, char **out, balun_error *err) {
  BALUN_TRY(check_committed(flow, err));
  int state = find_state(flow->traced, block, name);
  if (state < 0 || flow->machine->variables[state].size_bytes != size_bytes)
    return balun_fail(err, BALUN_INVALID, "flow: block %d has no state '%s' of %zu bytes", block,
                      name, size_bytes);
  *out = flow->machine->variables[state].present;
  return BALUN_OK;
}

balun_status balun_flow_write(balun_flow *flow, int block, const char *name, const void *from,
                              size_t size_bytes, balun_error *err) {
  char *state = NULL;
  BALUN_TRY(locate_state(flow, block, name, size_bytes, &state, err));
  return balun_queue_copy(flow->machine->queue, state, from, size_bytes, err);
}

balun_status balun_flow_read(balun_flow *flow, int block, const char *name, void *host,
                             size_t size_bytes, balun_error *err) {
  char *state = NULL;
  BALUN_TRY(locate_state(flow, block, name, size_bytes, &state, err));
  BALUN_TRY(balun_queue_copy(flow->machine->queue, host, state, size_bytes, err));
  return balun_queue_wait(flow->machine->queue, err);
}

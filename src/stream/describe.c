// Writing down a flow. Nothing is checked here but the numbers of wires; tracing does the rest.
#include <stdlib.h>
#include <string.h>

#include "stream/flow.h"

// After a fault these functions only return, so they read no variable that the jump has changed.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

#define DESCRIBING(flow, on_fault) \
  if ((flow)->arena.error.status)  \
    return on_fault;               \
  BALUN_CATCH(&(flow)->arena, on_fault)

balun_status balun_flow_create(balun_flow **out, balun_error *err) {
  *out = calloc(1, sizeof **out);
  return *out ? BALUN_OK : balun_no_memory(err);
}

void balun_flow_destroy(balun_flow *flow) {
  if (!flow)
    return;

  balun_flow_release(flow);
  BALUN_EACH (node, flow->nodes)
    BALUN_EACH (setting, node->settings)
      free((void *)setting->given.values);
  balun_arena_release(&flow->arena);
  free(flow);
}

static void check_wire(balun_flow *flow, int wire) {
  if (wire < 0 || wire >= flow->nodes.count)
    balun_throw(&flow->arena, BALUN_INVALID, "flow: there is no block %d", wire);
}

static void check_width(balun_flow *flow, int64_t width) {
  if (width < 1 || width > BALUN_LONGEST_STEP)
    balun_throw(&flow->arena, BALUN_INVALID, "flow: a port's width or count is not 1 to %d",
                BALUN_LONGEST_STEP);
}

int balun_flow_input(balun_flow *flow, balun_dtype dtype, int64_t width) {
  DESCRIBING(flow, -1);
  check_width(flow, width);
  BALUN_PUSH(&flow->arena, flow->nodes, (balun_flow_node){.dtype = dtype, .width = width});
  return flow->nodes.count - 1;
}

// Values are on the heap, since a slider may replace them for ever.
static balun_flow_setting *store(balun_flow *flow, int block, const balun_setting *given) {
  balun_flow_node *node = &flow->nodes.items[block];
  if (!given->name || given->count < 0 || given->count > BALUN_LONGEST_STEP ||
      (given->count && !given->values))
    balun_throw(&flow->arena, BALUN_INVALID, "flow: a setting needs a name, and 0 to %d values",
                BALUN_LONGEST_STEP);

  int at = 0;
  while (at < node->settings.count && strcmp(node->settings.items[at].given.name, given->name) != 0)
    at++;
  if (at == node->settings.count)
    BALUN_PUSH(&flow->arena, node->settings,
               (balun_flow_setting){.given.name = balun_format(&flow->arena, "%s", given->name)});

  size_t size_bytes = given->count * (given->is_complex ? 2 : 1) * sizeof(double);
  double *values = malloc(size_bytes + 1);
  if (!values)
    balun_throw(&flow->arena, BALUN_NO_MEMORY, "out of memory");
  if (size_bytes)
    memcpy(values, given->values, size_bytes);

  balun_flow_setting *setting = &node->settings.items[at];
  free((void *)setting->given.values);
  setting->given = (balun_setting){setting->given.name, values, given->count, given->is_complex};
  return setting;
}

int balun_flow_add(balun_flow *flow, const balun_block_kind *kind, int n_wires, const int *wires,
                   int n_settings, const balun_setting *settings) {
  DESCRIBING(flow, -1);
  if (!kind)
    balun_throw(&flow->arena, BALUN_INVALID, "flow: there is no such kind of block");
  if (n_wires < kind->least_inputs || n_wires > kind->most_inputs)
    balun_throw(&flow->arena, BALUN_INVALID, "%s: got %d inputs, need %d to %d", kind->name,
                n_wires, kind->least_inputs, kind->most_inputs);

  int *own_wires = BALUN_NEW(&flow->arena, int, n_wires);
  for (int i = 0; i < n_wires; i++)
    check_wire(flow, own_wires[i] = wires[i]);
  BALUN_PUSH(&flow->arena, flow->nodes,
             (balun_flow_node){.kind = kind, .n_wires = n_wires, .wires = own_wires});

  int block = flow->nodes.count - 1;
  for (int i = 0; i < n_settings; i++)
    store(flow, block, &settings[i]);
  return block;
}

void balun_flow_output(balun_flow *flow, int wire, int n_ports, int64_t width) {
  DESCRIBING(flow, );
  check_wire(flow, wire);
  check_width(flow, n_ports);
  check_width(flow, width);
  BALUN_PUSH(&flow->arena, flow->dealers, (balun_flow_dealer){wire, n_ports, width});
}

void balun_flow_set(balun_flow *flow, int block, const balun_setting *setting) {
  DESCRIBING(flow, );
  check_wire(flow, block);
  balun_flow_setting *stored = store(flow, block, setting);
  stored->changed = stored->fresh = true;
}

int balun_flow_append(balun_flow *flow, const balun_flow *part, int wire) {
  DESCRIBING(flow, -1);
  int *numbers = BALUN_NEW(&flow->arena, int, part->nodes.count);
  for (int i = 0; i < part->nodes.count; i++) {
    const balun_flow_node *node = &part->nodes.items[i];
    if (!node->kind) {
      numbers[i] = wire < 0 ? balun_flow_input(flow, node->dtype, node->width) : wire;
      continue;
    }

    int *wires = BALUN_NEW(&flow->arena, int, node->n_wires);
    for (int k = 0; k < node->n_wires; k++)
      wires[k] = numbers[node->wires[k]];
    numbers[i] = balun_flow_add(flow, node->kind, node->n_wires, wires, 0, NULL);
    BALUN_EACH (setting, node->settings)
      store(flow, numbers[i], &setting->given)->changed = setting->changed;
  }
  return numbers[part->dealers.items[0].wire];
}

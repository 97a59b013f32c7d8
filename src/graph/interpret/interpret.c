// Runs a graph node by node, in the order of their ids.
//
// This file decides which nodes are stored and for how long, steps loops, and moves arrays in and
// out. Past a run-time length an input holds NaN, or a nonzero integer, so that a result that
// wrongly depends on the tail shows it.
#include "graph/interpret/interpret.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/interpret/values.h"

enum { LONGEST_CHAIN = 32 }; // of nodes that are computed as they are read

typedef BALUN_LIST(const balun_node *) node_list;

// The top level is a scope with no loop.
typedef struct scope {
  node_list nodes;         // that are stored at each step
  int n_for_condition;     // the first of them, which run before the condition is tested
  balun_element **results; // the carries, then the stacks
} scope;

typedef struct machine {
  const balun_graph *g;
  const void *const *inputs;
  balun_arena *arena;
  balun_values values;
  scope *scopes;      // by loop
  node_list *expired; // by id: the nodes that nothing needs once that one is computed
} machine;

// ---- Planning

static bool is_product(const balun_node *x) {
  return x->op == BALUN_OP_MUL || x->op == BALUN_OP_AND;
}

// Returns a flag for each node id: whether it is computed as it is read.
static bool *find_unstored(const machine *m, const bool *live) {
  const balun_graph *g = m->g;
  bool *unstored = BALUN_NEW(m->arena, bool, g->nodes.count);
  bool *is_option = BALUN_NEW(m->arena, bool, g->nodes.count);
  int *chain = BALUN_NEW(m->arena, int, g->nodes.count);

  for (int id = g->nodes.count - 1; id >= 0; id--) {
    const balun_node *x = g->nodes.items[id];
    if (!live[id])
      continue;
    // Only a part of a choice among choices is ever read.
    bool is_cheap = x->op == BALUN_OP_VIEW || (x->op == BALUN_OP_CHOOSE && is_option[id]);
    unstored[id] |= x->op == BALUN_OP_INDEX || x->op == BALUN_OP_CUSTOM ||
                    (is_cheap && (chain[id] < LONGEST_CHAIN || !x->n_map));
    for (int i = 0; i < x->n_in; i++) {
      int operand = x->in[i]->id;
      is_option[operand] |= x->op == BALUN_OP_CHOOSE;
      if (unstored[id])
        chain[operand] = (int)balun_max(chain[operand], chain[id] + 1);
    }

    if (x->op == BALUN_OP_REDUCE) {
      const balun_node *terms = x->in[0]->op == BALUN_OP_VIEW ? x->in[0]->in[0] : x->in[0];
      unstored[terms->id] |= is_product(terms);
    }
  }
  return unstored;
}

// Moves the nodes that a loop's condition needs to the front. The others must not run once it
// fails, since they may hold a loop that would not end.
static void put_condition_first(machine *m, const balun_node *loop) {
  const balun_node *condition = balun_loop_parts_of(loop).condition;
  bool *needed = BALUN_NEW(m->values.scratch, bool, loop->id);
  needed[condition->id] = true;
  for (int id = condition->id; id >= 0; id--)
    for (int i = 0; needed[id] && i < m->g->nodes.items[id]->n_in; i++)
      needed[m->g->nodes.items[id]->in[i]->id] = true;

  scope *s = &m->scopes[loop->attr.loop];
  node_list sorted = {0};
  for (int first = 1; first >= 0; first--) {
    s->n_for_condition = sorted.count;
    BALUN_EACH (x, s->nodes)
      if (needed[(*x)->id] == first)
        BALUN_PUSH(m->arena, sorted, *x);
  }
  s->nodes = sorted;
  balun_arena_release(m->values.scratch);
}

// A node is needed until the last top-level node that reads it, directly or not, is computed.
static void plan_lifetimes(machine *m, const bool *live, const bool *unstored) {
  const balun_graph *g = m->g;
  int *last_use = BALUN_NEW(m->arena, int, g->nodes.count);
  m->expired = BALUN_NEW(m->arena, node_list, g->nodes.count + 1);
  BALUN_EACH (output, g->outputs)
    last_use[output->tensor.node->id] = g->nodes.count;

  for (int id = g->nodes.count - 1; id >= 0; id--) {
    const balun_node *x = g->nodes.items[id];
    if (!live[id])
      continue;
    BALUN_PUSH(m->arena, m->expired[last_use[id]], x);
    int when = unstored[id] || x->loop ? last_use[id] : id;
    for (int i = 0; i < x->n_in; i++)
      last_use[x->in[i]->id] = (int)balun_max(last_use[x->in[i]->id], when);
  }
}

static void plan(machine *m) {
  const balun_graph *g = m->g;
  const bool *live = balun_live_nodes(g, m->arena), *unstored = find_unstored(m, live);
  m->scopes = BALUN_NEW(m->arena, scope, BALUN_FIRST_LOOP + g->loop_parents.count);
  for (int id = 0; id < g->nodes.count; id++) {
    const balun_node *x = g->nodes.items[id];
    if (!live[id] || unstored[id])
      continue;
    BALUN_PUSH(m->arena, m->scopes[x->loop].nodes, x);
    if (x->op == BALUN_OP_LOOP && x->attr.steps < 0)
      put_condition_first(m, x);
  }
  plan_lifetimes(m, live, unstored);
}

// ---- Ports

// The part of a port within its run-time lengths, which is what the caller's array holds.
static balun_shape used_shape(const machine *m, const balun_tensor *port) {
  balun_shape shape = port->node->shape;
  for (int k = 0; k < shape.rank; k++)
    if (port->lengths[k])
      shape.dims[k] = balun_index_evaluate(port->lengths[k], NULL, m->values.symbols);
  return shape;
}

static void load_input(const machine *m, const balun_node *x, balun_element *out) {
  balun_element tail =
      balun_element_of(x->dtype, balun_dtype_is(x->dtype, BALUN_BITS) ? 113.0 : NAN);
  for (int64_t i = 0, count = balun_node_elements(x); i < count; i++)
    out[i] = tail;

  balun_shape used = used_shape(m, &m->g->inputs.items[x->attr.number].tensor);
  int64_t position[BALUN_MAX_RANK] = {0};
  for (int64_t i = 0, count = balun_shape_elements(&used); i < count; i++) {
    out[balun_offset_of(&x->shape, position)] =
        balun_element_load(x->dtype, m->inputs[x->attr.number], i);
    balun_next_position(&used, 0, used.rank, position);
  }
}

static void store_output(const machine *m, const balun_tensor *port, void *array) {
  const balun_node *x = port->node;
  balun_shape used = used_shape(m, port);
  int64_t position[BALUN_MAX_RANK] = {0}, count = balun_shape_elements(&used);
  if (count == 0)
    return;

  balun_element *elements = BALUN_NEW(m->values.scratch, balun_element, balun_node_elements(x));
  balun_values_read(&m->values, x, elements);
  for (int64_t i = 0; i < count; i++) {
    balun_element_store(x->dtype, array, i, elements[balun_offset_of(&x->shape, position)]);
    balun_next_position(&used, 0, used.rank, position);
  }
  balun_arena_release(m->values.scratch);
}

// ---- Running

static void run_node(machine *m, const balun_node *x);

static balun_element **results_of(machine *m, const balun_loop_parts *loop) {
  scope *s = &m->scopes[loop->loop];
  if (s->results)
    return s->results;

  s->results = BALUN_NEW(m->arena, balun_element *, loop->n_carries + loop->n_stacked);
  for (int k = 0; k < loop->n_carries; k++)
    s->results[k] = BALUN_NEW(m->arena, balun_element, balun_node_elements(loop->next[k]));
  for (int k = 0; k < loop->n_stacked; k++)
    s->results[loop->n_carries + k] =
        balun_allocate(m->arena, (size_t)balun_node_elements(loop->stacked[k]),
                       loop->steps * sizeof(balun_element));
  return s->results;
}

static bool holds(machine *m, const scope *s, const balun_node *condition) {
  for (int k = 0; k < s->n_for_condition; k++)
    run_node(m, s->nodes.items[k]);
  balun_element value;
  balun_values_read(&m->values, condition, &value);
  return value.integer;
}

// A CARRY node copies its value at the start of a step, so the next ones can overwrite the old.
static void run_loop(machine *m, const balun_node *x) {
  balun_loop_parts loop = balun_loop_parts_of(x);
  const scope *s = &m->scopes[loop.loop];
  balun_element **results = results_of(m, &loop);
  for (int k = 0; k < loop.n_carries; k++)
    balun_values_read(&m->values, loop.initial[k], results[k]);

  for (int64_t step = 0; loop.condition ? holds(m, s, loop.condition) : step < loop.steps; step++) {
    m->values.symbols[loop.loop] = step;
    for (int k = s->n_for_condition; k < s->nodes.count; k++)
      run_node(m, s->nodes.items[k]);
    for (int k = 0; k < loop.n_carries; k++)
      balun_values_read(&m->values, loop.next[k], results[k]);
    for (int k = 0; k < loop.n_stacked; k++)
      balun_values_read(&m->values, loop.stacked[k],
                        results[loop.n_carries + k] + step * balun_node_elements(loop.stacked[k]));
  }
}

static void run_node(machine *m, const balun_node *x) {
  size_t count = (size_t)balun_node_elements(x);
  balun_element **out = &m->values.stored[x->id];
  if (!*out && !(*out = calloc(count + 1, sizeof **out)))
    balun_throw(m->arena, BALUN_NO_MEMORY, "out of memory: could not get %zu elements", count);

  if (x->op == BALUN_OP_INPUT) {
    load_input(m, x, *out);
  } else if (x->op == BALUN_OP_CUSTOM_RESULT) {
    balun_values_custom_result(&m->values, x, *out);
  } else if (x->op == BALUN_OP_LOOP) {
    run_loop(m, x);
  } else if (x->op == BALUN_OP_CARRY || x->op == BALUN_OP_RESULT) {
    int loop = x->op == BALUN_OP_CARRY ? x->attr.loop : x->in[0]->attr.loop;
    memcpy(*out, m->scopes[loop].results[x->attr.number], count * sizeof **out);
  } else {
    balun_values_compute(&m->values, x, *out);
  }
}

static void forget(machine *m, int id) {
  free(m->values.stored[id]);
  m->values.stored[id] = NULL;
}

static void set_sizes(machine *m, const int64_t *sizes) {
  for (int k = 0; k < m->g->sizes.count; k++) {
    const balun_graph_size *size = &m->g->sizes.items[k];
    int64_t value = m->values.symbols[k] = sizes ? sizes[k] : size->bound;
    if (value < 0 || value > size->bound)
      balun_throw(m->arena, BALUN_INVALID, "size \"%s\" is %" PRId64 ", need 0 to %" PRId64,
                  size->name, value, size->bound);
  }
}

static void run_graph(machine *m, const int64_t *sizes, void *const *outputs) {
  BALUN_CATCH(m->arena, );
  const balun_graph *g = m->g;
  m->values.scratch = balun_arena_child(m->arena);
  m->values.stored = BALUN_NEW(m->arena, balun_element *, g->nodes.count);
  m->values.symbols = BALUN_NEW(m->arena, int64_t, BALUN_FIRST_LOOP + g->loop_parents.count);
  set_sizes(m, sizes);
  plan(m);

  BALUN_EACH (x, m->scopes[0].nodes) {
    run_node(m, *x);
    BALUN_EACH (done, m->expired[(*x)->id])
      forget(m, (*done)->id);
  }
  for (int k = 0; k < g->outputs.count; k++)
    store_output(m, &g->outputs.items[k].tensor, outputs[k]);
}

balun_status balun_interpret(const balun_graph *g, const int64_t *sizes, const void *const *inputs,
                             void *const *outputs, balun_error *err) {
  BALUN_TRY(balun_graph_check(g, err));
  balun_arena arena = {0};
  machine m = {.g = g, .inputs = inputs, .arena = &arena};
  run_graph(&m, sizes, outputs);

  for (int id = 0; m.values.stored && id < g->nodes.count; id++)
    forget(&m, id);
  balun_arena_release(&arena);
  if (err && arena.error.status)
    *err = arena.error;
  return arena.error.status;
}

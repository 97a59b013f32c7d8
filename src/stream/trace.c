// From a flow's description to one graph. The rates give the step, and then each block adds its
// work. That is done twice: a machine wants its states as the first inputs, and only the first pass
// shows what they are.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "stream/tracer.h"

// ---- The step

// Raises both counts until `a_each` times the first equals `b_each` times the second.
static bool balance(balun_tracer *t, int64_t *a, int64_t a_each, int64_t *b, int64_t b_each) {
  int64_t left = *a * a_each, right = *b * b_each, common = 0;
  if (left <= BALUN_LONGEST_STEP && right <= BALUN_LONGEST_STEP)
    common = left / balun_gcd(left, right) * right;
  if (!common || common > BALUN_LONGEST_STEP)
    balun_throw(t->arena, BALUN_UNSUPPORTED,
                "flow: the rates disagree, or a step has more than %d samples", BALUN_LONGEST_STEP);

  *a = common / a_each;
  *b = common / b_each;
  return left == right;
}

static void find_step(balun_tracer *t) {
  const balun_flow *flow = t->flow;
  for (t->block = 0; t->block < flow->nodes.count; t->block++) {
    const balun_flow_node *node = balun_traced_node(t);
    t->asked[t->block] = BALUN_NEW(t->arena, bool, node->settings.count);
    t->turns[t->block] = 1;
    t->rates[t->block] = !node->kind        ? (balun_rate){1, node->width, 0}
                         : node->kind->rate ? node->kind->rate(&t->draft)
                                            : (balun_rate){1, 1, 0};
  }

  for (bool settled = false; !settled;) {
    settled = true;
    for (int i = 0; i < flow->nodes.count; i++)
      for (int k = 0; k < flow->nodes.items[i].n_wires; k++) {
        int from = flow->nodes.items[i].wires[k];
        settled &=
            balance(t, &t->turns[from], t->rates[from].gives, &t->turns[i], t->rates[i].takes);
      }
    BALUN_EACH (dealer, flow->dealers) {
      int64_t *turns = &t->turns[dealer->wire], before = *turns;
      balance(t, turns, t->rates[dealer->wire].gives, &(int64_t){1},
              dealer->n_ports * dealer->width);
      settled &= *turns == before;
    }
  }

  for (int i = 0; i < flow->nodes.count; i++)
    t->out->wires[i].per_step = t->turns[i] * t->rates[i].gives;
}

// ---- The graph

// Inputs with equal steps share a size.
static int size_for(balun_tracer *t, int64_t per_step) {
  balun_traced_flow *out = t->out;
  for (int i = 0; i < out->size_steps.count; i++)
    if (out->size_steps.items[i] == per_step)
      return i;
  BALUN_PUSH(t->arena, out->size_steps, per_step);
  return balun_size(out->g, "n", per_step * out->info.most_steps);
}

static balun_tensor *count_of(const balun_tracer *t, int64_t per_step) {
  balun_graph *g = t->out->g;
  int64_t first = t->out->size_steps.items[0];
  balun_tensor *size = balun_size_value(g, 0);
  if (per_step == first)
    return size;
  balun_tensor *steps =
      balun_binary(g, BALUN_DIVIDE, size, balun_scalar(g, BALUN_I32, (double)first));
  return balun_binary(g, BALUN_MULTIPLY, steps, balun_scalar(g, BALUN_I32, (double)per_step));
}

static void declare_variables(balun_tracer *t, bool states) {
  BALUN_EACH (v, t->found)
    if ((v->name != NULL) == states)
      v->now = v->next = balun_input(t->out->g, states ? v->name : "parameter", v->dtype, v->shape);
}

static void declare_inputs(balun_tracer *t) {
  balun_graph *g = t->out->g;
  for (int i = 0; i < t->flow->nodes.count; i++) {
    const balun_flow_node *node = &t->flow->nodes.items[i];
    if (node->kind)
      continue;
    int64_t per_step = t->out->wires[i].per_step;
    int size = size_for(t, per_step);
    balun_shape shape = {1, {per_step * t->out->info.most_steps}};
    t->tensors[i] =
        balun_with_length(g, balun_bounded_input(g, "x", node->dtype, shape, &size), 0, NULL);
  }
  if (!t->out->size_steps.count)
    size_for(t, 1);
}

static void build_block(balun_tracer *t) {
  const balun_flow_node *node = balun_traced_node(t);
  balun_draft *d = &t->draft;
  balun_tensor **inputs = BALUN_NEW(t->arena, balun_tensor *, node->n_wires);
  for (int k = 0; k < node->n_wires; k++)
    inputs[k] = t->tensors[node->wires[k]];

  int64_t per_step = t->turns[t->block] * t->rates[t->block].takes;
  d->n_inputs = node->n_wires;
  d->inputs = inputs;
  d->bound = per_step * t->out->info.most_steps;
  d->count = count_of(t, per_step);
  balun_graph_set_origin(d->g, node->kind->name);

  balun_shape flat = {1, {t->out->wires[t->block].per_step * t->out->info.most_steps}};
  t->tensors[t->block] = balun_reshape(d->g, node->kind->build(d), flat);
  for (int i = 0; i < node->settings.count; i++)
    if (!t->asked[t->block][i])
      balun_draft_refuse(d, "there is no setting '%s'", node->settings.items[i].given.name);
}

static void check_graph(balun_tracer *t, const char *who) {
  balun_error cause;
  if (balun_graph_check(t->out->g, &cause) != BALUN_OK)
    balun_throw(t->arena, cause.status, "%s: %s", who, cause.message);
}

// Several ports are the rows of one output.
static void deal(balun_tracer *t, const balun_flow_dealer *dealer) {
  balun_graph *g = t->out->g;
  int64_t per_step = t->out->wires[dealer->wire].per_step / dealer->n_ports;
  int64_t length = per_step * t->out->info.most_steps;
  balun_tensor *y = t->tensors[dealer->wire];
  if (dealer->n_ports > 1) {
    y = balun_reshape(g, y,
                      (balun_shape){3, {length / dealer->width, dealer->n_ports, dealer->width}});
    y = balun_transpose(g, y, (int[]){1, 0, 2});
    y = balun_reshape(g, y, (balun_shape){2, {dealer->n_ports, length}});
  }
  balun_output(g, "y", balun_with_length(g, y, dealer->n_ports > 1, count_of(t, per_step)));
}

static void build_graph(balun_tracer *t) {
  balun_traced_flow *out = t->out;
  balun_graph_destroy(out->g);
  out->g = NULL;
  out->size_steps.count = 0;
  if (balun_graph_create(&out->g, NULL) != BALUN_OK)
    balun_throw(t->arena, BALUN_NO_MEMORY, "out of memory");
  t->draft.g = out->g;

  declare_variables(t, true);
  declare_inputs(t);
  declare_variables(t, false);
  check_graph(t, "flow");
  for (t->block = 0; t->block < t->flow->nodes.count; t->block++) {
    const balun_block_kind *kind = balun_traced_node(t)->kind;
    if (kind) {
      build_block(t);
      check_graph(t, kind->name);
    }
    out->wires[t->block].dtype = balun_tensor_dtype(t->tensors[t->block]);
  }

  BALUN_EACH (v, t->found)
    if (v->name && !t->first_pass)
      balun_output(out->g, v->name, v->next);
  BALUN_EACH (dealer, t->flow->dealers)
    deal(t, dealer);
  check_graph(t, "flow");
}

// ---- What the runs need to know

static void list_variables(balun_tracer *t) {
  size_t size_bytes = 0;
  for (int parameters = 0; parameters < 2; parameters++)
    BALUN_EACH (v, t->found)
      if ((v->name == NULL) == parameters) {
        BALUN_PUSH(t->arena, t->out->variables, *v);
        size_bytes += v->size_bytes;
      }

  char *at = t->out->first_values = balun_allocate(t->arena, size_bytes + 1, 1);
  BALUN_EACH (v, t->out->variables)
    at = mempcpy(at, v->first, v->size_bytes);
}

static void list_ports(balun_tracer *t) {
  BALUN_LIST(balun_wire) inputs = {0}, outputs = {0};
  for (int i = 0; i < t->flow->nodes.count; i++)
    if (!t->flow->nodes.items[i].kind)
      BALUN_PUSH(t->arena, inputs, t->out->wires[i]);
  BALUN_EACH (dealer, t->flow->dealers) {
    balun_wire wire = t->out->wires[dealer->wire];
    wire.per_step /= dealer->n_ports;
    for (int k = 0; k < dealer->n_ports; k++)
      BALUN_PUSH(t->arena, outputs, wire);
  }

  t->out->info = (balun_flow_info){NULL,         inputs.count,  outputs.count,
                                   inputs.items, outputs.items, t->out->info.most_steps};
}

static balun_status trace(balun_tracer *t, int64_t bound, balun_error *err) {
  BALUN_CATCH(t->arena, balun_pass_on(t->arena, err));
  int n_nodes = t->flow->nodes.count;
  t->out->wires = BALUN_NEW(t->arena, balun_wire, n_nodes);
  t->asked = BALUN_NEW(t->arena, bool *, n_nodes);
  t->rates = BALUN_NEW(t->arena, balun_rate, n_nodes);
  t->turns = BALUN_NEW(t->arena, int64_t, n_nodes);
  t->tensors = BALUN_NEW(t->arena, balun_tensor *, n_nodes);
  find_step(t);

  int64_t longest = 1;
  for (int i = 0; i < n_nodes; i++)
    longest = balun_max(longest, t->out->wires[i].per_step);
  t->out->info.most_steps = balun_ceil_div(bound, longest);
  for (int i = 0; i < n_nodes; i++)
    if (t->rates[i].most_turns)
      t->out->info.most_steps =
          balun_min(t->out->info.most_steps, balun_ceil_div(t->rates[i].most_turns, t->turns[i]));

  t->first_pass = true;
  build_graph(t);
  t->first_pass = false;
  build_graph(t);
  list_variables(t);
  list_ports(t);

  balun_bytes bytes;
  BALUN_TRY(balun_portable_graph(t->arena, t->out->g, &bytes, err));
  t->out->digest = balun_digest_of(bytes.data, bytes.size_bytes);
  return BALUN_OK;
}

balun_status balun_flow_trace(const balun_flow *flow, int64_t bound, bool for_gpu,
                              balun_traced_flow **out, balun_error *err) {
  if (flow->arena.error.status)
    return balun_pass_on(&flow->arena, err);
  if (!flow->dealers.count)
    return balun_fail(err, BALUN_INVALID, "flow: it has no output");
  if (bound < 1 || bound > BALUN_LONGEST_STEP)
    return balun_fail(err, BALUN_INVALID, "flow: the bound is %" PRId64 ": expected 1 to %d", bound,
                      BALUN_LONGEST_STEP);

  balun_traced_flow *traced = calloc(1, sizeof *traced);
  if (!traced)
    return balun_no_memory(err);
  balun_tracer t = {.draft.for_gpu = for_gpu, .flow = flow, .out = traced, .arena = &traced->arena};
  balun_status status = trace(&t, bound, err);
  if (status == BALUN_OK)
    *out = traced;
  else
    balun_traced_flow_destroy(traced);
  return status;
}

void balun_traced_flow_destroy(balun_traced_flow *traced) {
  if (!traced)
    return;
  balun_graph_destroy(traced->g);
  balun_arena_release(&traced->arena);
  free(traced);
}

// Works out now the tables that a program computes from no input: windows, steering vectors, the
// spectrum of a known code.
#include "graph/interpret/interpret.h"
#include "graph/rewrite.h"
#include "schedule/expand/expand.h"

enum {
  LARGEST_TABLE = 1 << 17, // elements
  MOST_WORK = 1 << 23,     // elements that the interpreter computes in all
  CHEAPER_THAN_A_LOAD = 6, // instructions
};

typedef struct {
  bool is_known;
  double cost; // of one element, from nothing
} facts;

static facts facts_of(const facts *of, value x, int64_t *work) {
  facts f = {x->op != BALUN_OP_INPUT && x->op != BALUN_OP_LOOP && x->op != BALUN_OP_CUSTOM &&
                 !x->loop,
             .cost = 0};
  for (int k = 0; k < x->n_map; k++)
    f.is_known = f.is_known && x->map[k]->last_symbol < 0;
  for (int i = 0; i < x->n_in; i++) {
    f.is_known = f.is_known && of[x->in[i]->id].is_known;
    f.cost += of[x->in[i]->id].cost;
  }
  if (!f.is_known || x->op == BALUN_OP_CONSTANT || x->op == BALUN_OP_VIEW)
    return f;

  int64_t elements = balun_node_elements(x->op == BALUN_OP_REDUCE ? x->in[0] : x);
  f.cost +=
      balun_op_is_elementwise(x->op) || x->n_map ? balun_node_cost(x) : 2 * CHEAPER_THAN_A_LOAD;
  f.is_known = balun_node_elements(x) <= LARGEST_TABLE && elements <= *work;
  *work -= f.is_known ? elements : 0;
  return f;
}

// The known node that an unknown one reads through `operand`, if it is worth a table.
static value worth_a_table(const facts *of, value operand) {
  while ((operand->op == BALUN_OP_VIEW && operand->n_in == 1) || balun_only_widens(operand))
    operand = operand->in[0];
  const facts *f = &of[operand->id];
  bool worth =
      f->is_known && f->cost > CHEAPER_THAN_A_LOAD && balun_node_elements(operand) <= LARGEST_TABLE;
  return worth && balun_node_elements(operand) ? operand : NULL;
}

static value replace_by_table(balun_graph *g, value x, void *tables) {
  (void)g;
  return balun_table_find(tables, &x->id, sizeof x->id);
}

void balun_fold_tables(balun_plan *plan) {
  balun_graph *g = plan->g, known = *g;
  const bool *live = balun_live_nodes(g, plan->arena);
  facts *of = BALUN_NEW(plan->arena, facts, g->nodes.count);
  bool *is_wanted = BALUN_NEW(plan->arena, bool, g->nodes.count);
  BALUN_LIST(void *) data = {0};
  int64_t work = MOST_WORK;
  known.outputs.count = known.outputs.capacity = 0;

  for (int id = 0; id < g->nodes.count; id++) {
    value x = g->nodes.items[id];
    of[id] = live[id] ? facts_of(of, x, &work) : (facts){0};
    for (int i = 0; live[id] && !of[id].is_known && i < x->n_in; i++) {
      value table = worth_a_table(of, x->in[i]);
      if (!table || is_wanted[table->id])
        continue;
      is_wanted[table->id] = true;
      BALUN_PUSH(plan->arena, known.outputs, (balun_graph_port){"table", {.node = table}});
      BALUN_PUSH(plan->arena, data,
                 balun_allocate(plan->arena, (size_t)balun_node_elements(table),
                                balun_dtype_size(table->dtype)));
    }
  }
  balun_error error;
  if (!data.count)
    return;
  if (balun_interpret(&known, NULL, NULL, data.items, &error))
    balun_throw(plan->arena, error.status, "%s", error.message);

  balun_table tables = {0};
  for (int i = 0; i < data.count; i++) {
    value x = known.outputs.items[i].tensor.node;
    *balun_table_slot(plan->arena, &tables, &x->id, sizeof x->id) =
        (void *)balun_node_constant(g, x->dtype, &x->shape, data.items[i]);
  }
  balun_rewrite_outputs(g, replace_by_table, &tables);
}

// From a custom op to its unit and its launch. A user's source is kept as it is, with its function
// renamed, so that it can meet neither another kernel's name nor one of the C library's.
#include "schedule/custom/custom.h"

#include <string.h>

#include "base/numbers.h"
#include "graph/rewrite.h"
#include "kernel/dialect.h"

static const char *source_for(const balun_plan *plan, const balun_custom_op *op) {
  if (plan->target.dialect == BALUN_DIALECT_CUDA)
    return op->cuda.source;
  return plan->target.dialect == BALUN_DIALECT_VECTOR_C ? op->c.source : NULL;
}

static const balun_node *settle(balun_graph *g, const balun_node *x, void *user) {
  const balun_plan *plan = user;
  if (x->op != BALUN_OP_CUSTOM_RESULT)
    return NULL;
  balun_custom_parts parts = balun_custom_parts_of(plan->arena, x->in[0]);
  if (source_for(plan, &parts.op) || parts.op.tape || (parts.op.cuda.source && !parts.fallbacks)) {
    balun_node bare = *x->in[0];
    bare.n_in = 1 + parts.op.n_operands;
    return balun_node_custom_result(g, balun_node_intern(g, &bare), x->attr.number);
  }
  if (!parts.fallbacks)
    balun_throw(plan->arena, BALUN_UNSUPPORTED,
                "custom op '%s' cannot run on %s: it has only C source", parts.op.name,
                plan->target.name);
  return parts.fallbacks[x->attr.number];
}

void balun_settle_custom_ops(balun_plan *plan) {
  balun_rewrite_outputs(plan->g, settle, plan);
}

// ---- The unit

void balun_add_custom_results(balun_plan *plan, balun_stage *unit) {
  int count = balun_custom_outline(plan->arena, unit->node).n_results;
  for (int i = 0; i < count; i++) {
    const balun_node *x = balun_node_custom_result(plan->g, unit->node, i);
    balun_array *array = balun_new_array(plan, BALUN_ARRAY_STAGE, x);
    array->unit = unit;
    array->is_interleaved = true;
    balun_set_array_of(plan, x, array);
    BALUN_PUSH(plan->arena, unit->results, array);
  }
  unit->custom = unit->node;
}

void balun_add_custom_operand(balun_plan *plan, balun_stage *unit, balun_array *array) {
  balun_read read = {.array = array};
  const balun_shape *shape = &array->node->shape;
  for (int k = 0; k < shape->rank; k++)
    read.at[k] =
        balun_index_variable(&plan->g->pool, BALUN_FIRST_INNER_VARIABLE + k, shape->dims[k]);
  const balun_tape *tape = balun_custom_parts_of(plan->arena, unit->node).op.tape;
  array->reader_groups = tape ? tape->groups : 0;
  array->is_interleaved = true;
  BALUN_PUSH(plan->arena, unit->reads, read);

  if (unit->node->attr.variant & BALUN_CUSTOM_IN_PLACE &&
      unit->reads.count == unit->node->attr.number)
    array->destination = balun_memory_owner(unit->results.items[0]);
}

// ---- The launch

// A compiler's messages give the op's name, and lines as its author counts them.
static void print_renamed(balun_text *text, const char *name, const char *new_name,
                          const char *source) {
  const char *mark = "\xEF\xBB\xBF";
  source += strncmp(source, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
  balun_print(text, "#define %s %s\n#line 1 \"%s\"\n%s\n\n#undef %s\n#line 1 \"the call of %s\"\n",
              name, new_name, name, source, name, name);
}

static void use_cuda_source(balun_plan *plan, const balun_custom_op *op, balun_launch *launch) {
  balun_text text = {.arena = plan->arena};
  print_renamed(&text, op->name, launch->name, op->cuda.source);
  balun_print(&text,
              "template <class F> struct balun_pointers { enum { count = 0 }; };\n"
              "template <class... T> struct balun_pointers<void(T *...)> {\n"
              "  enum { count = sizeof...(T) };\n"
              "};\n"
              "static_assert(balun_pointers<decltype(%s)>::count == %d,\n"
              "              \"%s must take %d pointers: its operands, then its results\");\n",
              launch->name, launch->n_arguments, op->name, launch->n_arguments);
  launch->source = text.data;
  launch->groups = op->cuda.groups;
  launch->lanes = (int)op->cuda.lanes;
  launch->local_bytes = op->cuda.local_bytes;
  launch->starts_late = true;
}

static void use_c_source(balun_plan *plan, const balun_custom_op *op, balun_launch *launch) {
  balun_text text = {.arena = plan->arena};
  const char *function = balun_format(plan->arena, "balun_custom_%s", op->name);
  print_renamed(&text, op->name, function, op->c.source);

  // Taking its address makes a missing function an error of the compiler's.
  balun_print(&text,
              "void %s(void *const *arguments, const int *sizes, int first, int end, void *local) "
              "{\n  for (int group = first; group < end; group++)\n    (&%s)(",
              launch->name, function);
  for (int i = 0; i < launch->n_arguments; i++)
    balun_print(&text, "%sarguments[%d]", i ? ", " : "", i);
  balun_print(&text, "%s);\n}\n", op->c.groups ? ", group" : "");
  launch->source = text.data;
  launch->groups = balun_max(op->c.groups, 1);
  launch->lanes = 1;
}

static const balun_argument *arguments_of(balun_plan *plan, const balun_stage *unit) {
  BALUN_LIST(balun_argument) arguments = {0};
  BALUN_EACH (read, unit->reads) {
    if (read->array->kind == BALUN_ARRAY_CONSTANT)
      balun_place_constant(plan, read->array);
    BALUN_PUSH(plan->arena, arguments, balun_memory_owner(read->array)->memory);
  }
  BALUN_EACH (result, unit->results)
    BALUN_PUSH(plan->arena, arguments, balun_memory_owner(*result)->memory);
  return arguments.items;
}

static void use_body(balun_plan *plan, const balun_custom_op *op, balun_launch *launch) {
  const balun_dialect_table *dialect = &balun_dialects[plan->target.dialect];
  balun_kernel *k = balun_kernel_create(plan->arena, &plan->g->pool, &plan->target, op->cuda.groups,
                                        (int)op->cuda.lanes);
  k->name = launch->name;
  k->n_arguments = launch->n_arguments;

  balun_text text = {.arena = plan->arena};
  dialect->prelude(&text, k);
  dialect->open(&text, k);
  balun_print(&text, "%s%s", op->cuda.source, dialect->close);
  launch->source = text.data;
  launch->groups = k->groups;
  launch->lanes = k->lanes;
  launch->local_bytes = op->cuda.local_bytes;
}

// The scheduler's own ops pass once over their operands.
static void use_built_in(balun_plan *plan, const balun_custom_parts *parts, balun_launch *launch) {
  const balun_target *target = &plan->target;
  if (target->lanes_are_threads)
    use_body(plan, &parts->op, launch);
  else
    use_c_source(plan, &parts->op, launch);

  double elements = 0, each_cycle = target->lanes_are_threads ? target->subgroup_lanes / 4.0 : 1;
  for (int i = 0; i < parts->op.n_operands; i++)
    elements += (double)balun_node_elements(parts->operands[i]);
  double cores = (double)balun_min(launch->groups, target->cores);
  launch->estimated_us += elements / (each_cycle * cores * target->clock_ghz * 1000);
  launch->explanation = balun_format(plan->arena, "run %s, which is built in\n", parts->op.name);
}

void balun_check_op_memory(balun_arena *arena, const balun_target *target, const char *op_name,
                           const balun_launch *launch) {
  if (launch->local_bytes > target->local_bytes)
    balun_throw(arena, BALUN_UNSUPPORTED,
                "custom op '%s' needs %lld bytes of local memory, and %s has %lld", op_name,
                (long long)launch->local_bytes, target->name, (long long)target->local_bytes);
}

balun_launch balun_assemble_custom(balun_plan *plan, const balun_stage *unit, int number) {
  balun_custom_parts parts = balun_custom_parts_of(plan->arena, unit->node);
  const balun_custom_op *op = &parts.op;
  bool is_translated = !source_for(plan, op) && !op->tape;
  bool is_source = is_translated || source_for(plan, op);
  bool is_cuda = is_translated || plan->target.dialect == BALUN_DIALECT_CUDA;
  balun_launch launch = {
      .name = balun_format(plan->arena, "balun_kernel_%d_%s", number, op->name),
      .explanation = balun_format(plan->arena, "run custom op %s, from its %s\n", op->name,
                                  !is_source ? "portable kernel"
                                  : is_cuda  ? "CUDA source"
                                             : "C source"),
      .n_arguments = op->n_operands + op->n_results,
      .arguments = arguments_of(plan, unit),
      .estimated_us = plan->target.launch_us,
  };
  if (unit->node->attr.variant & BALUN_CUSTOM_BUILT_IN) {
    use_built_in(plan, &parts, &launch);
    return launch;
  }

  if (!is_source && op->tape->is_dynamic)
    balun_print_dynamic_tape(plan, &parts, &launch);
  else if (!is_source)
    balun_replay_tape(plan, &parts, &launch);
  else if (is_cuda)
    use_cuda_source(plan, op, &launch);
  else
    use_c_source(plan, op, &launch);

  if (is_translated)
    launch.cuda_op = op->name;
  else
    balun_check_op_memory(plan->arena, &plan->target, op->name, &launch);
  return launch;
}

// Says in words what a kernel holds and why.
#include <inttypes.h>
#include <string.h>

#include "schedule/assemble/assembly.h"

enum { MAX_ORIGINS = 24 };

static void print_extents(balun_text *text, const balun_digits *digits, const balun_span *box) {
  balun_print(text, "[");
  for (int d = 0; d < digits->count; d++)
    balun_print(text, "%s%" PRId64, d ? ", " : "", box ? box[d].extent : digits->digits[d].extent);
  balun_print(text, "]");
}

static void print_origins(balun_text *text, const balun_step *step, int indent) {
  balun_table seen = {0};
  int count = 0;
  for (int s = step->stages.count - 1; s >= 0; s--)
    for (int i = step->stages.items[s]->nodes.count - 1; i >= 0; i--) {
      const balun_node *x = step->stages.items[s]->nodes.items[i];
      const char *origin = x->origin ? x->origin : balun_ops[x->op].name;
      if (x->op == BALUN_OP_CONSTANT || x->op == BALUN_OP_VIEW || x->op == BALUN_OP_INDEX)
        continue;
      void **slot = balun_table_slot(text->arena, &seen, origin, strlen(origin));
      if (!*slot && count++ < MAX_ORIGINS)
        balun_print(text, count > 1 ? "%*s, %s" : "%*s  ops: %s", count > 1 ? 0 : indent, "",
                    origin);
      *slot = text;
    }
  if (count > MAX_ORIGINS)
    balun_print(text, " and %d more", count - MAX_ORIGINS);
  if (count)
    balun_print(text, "\n");
}

static void print_mapping(balun_text *text, const balun_task *task, int indent) {
  const balun_mapping *m = &task->mapping;
  balun_print(text, "%*s  lanes:", indent, "");
  for (int d = 0; d < task->visit.stage->digits.count; d++)
    balun_print(text, " %s%d",
                m->rows >> d & 1      ? "rows*"
                : m->columns >> d & 1 ? "columns*"
                : m->fast >> d & 1    ? "fast*"
                                      : "",
                m->unroll[d]);
  balun_print(text, " each, in %d round%s", m->repeat, m->repeat == 1 ? "" : "s");
  if (task->visit.stage->longest_sum)
    balun_print(text, "; sums shared by %d, unrolled by %d%s, in %d part%s", m->sharers,
                m->sum_unroll, m->sum_spacing ? " a vector apart" : "", m->chains,
                m->chains == 1 ? "" : "s");
  balun_print(text, "\n");
}

static void print_task(balun_text *text, const balun_assembly *a, const balun_step *step,
                       int indent) {
  const balun_task *task = &step->task;
  const balun_stage *stage = task->visit.stage;
  const balun_array *array = stage->array;
  const balun_layout *layout = a->layouts[step->region];
  balun_print(text, "%*s%s ", indent, "", task->is_copy ? "copy" : "compute");
  print_extents(text, &stage->digits, task->visit.box);
  balun_print(text, " of array %d, %s", array->id, balun_dtype_name(stage->node->dtype));
  print_extents(text, &stage->digits, NULL);
  balun_print(text, ", into %s memory: %s\n",
              task->visit.region->is_exported         ? "local and device"
              : layout->in_use && !layout->is_spilled ? "local"
                                                      : "device",
              task->is_copy ? "each element is read many times" : stage->reason);
  print_origins(text, step, indent);
  print_mapping(text, task, indent);
}

static void print_lane_loop(balun_text *text, const balun_footprint *f) {
  balun_step all = {0};
  BALUN_EACH (visit, f->visits)
    BALUN_PUSH(text->arena, all.stages, visit->stage);
  balun_print(text, "run a loop in each lane, for ");
  print_extents(text, &f->tiled->digits, balun_region_of(f, f->tiled)->box);
  balun_print(text, " of array %d: its state fits in registers\n", f->tiled->id);
  print_origins(text, &all, 0);
}

const char *balun_explain(const balun_assembly *a) {
  balun_text text = {.arena = a->arena};
  int indent = 0;
  if (a->footprint->loop)
    balun_print(&text, "for each step of a loop that has work for the whole device:\n");
  if (a->footprint->is_in_lanes)
    print_lane_loop(&text, a->footprint);
  BALUN_EACH (step, a->steps) {
    if (step->kind == BALUN_STEP_TASK)
      print_task(&text, a, step, indent);
    else if (step->kind == BALUN_STEP_BEGIN && step->loop->condition)
      balun_print(&text, "%*srepeat until the condition fails:\n", indent, "");
    else if (step->kind == BALUN_STEP_BEGIN)
      balun_print(&text, "%*srepeat %d times:\n", indent, "", step->loop->node->attr.steps);
    indent += 2 * ((step->kind == BALUN_STEP_BEGIN) - (step->kind == BALUN_STEP_END));
  }

  BALUN_EACH (region, a->footprint->regions) {
    const balun_array *array = (*region)->array;
    if (!array->unit || array->kind == BALUN_ARRAY_CARRY || (*region)->is_local ||
        (*region)->is_result)
      continue;
    balun_print(&text, "read ");
    print_extents(&text, &array->digits, (*region)->box);
    balun_print(&text, " of array %d from an earlier kernel: %s\n", array->id,
                array->is_output ? "it is an output"
                : balun_node_is_fence(array->node)
                    ? "it enters or leaves a piece that is to be one kernel"
                    : "computing it in each work-group was estimated to cost more");
  }
  return text.data;
}

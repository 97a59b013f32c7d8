// Builds a loop whose state is small enough for one lane to keep in registers.
//
// Here a lane takes the place of a work-group: it gets one tile, every stage's box is unrolled,
// and a local region is only a table of values. There is no local memory and no barrier, so a step
// takes as long as its arithmetic. Several steps are unrolled, for their loads to start together.
#include "base/numbers.h"
#include "schedule/assemble/assembly.h"

enum { UNROLLED_INSTRUCTIONS = 500, MOST_UNROLLED_STEPS = 16 };

static void emit_stage(balun_lowering *l, const balun_visit *visit) {
  const balun_stage *stage = visit->stage;
  balun_task task = {*visit, .mapping = {.repeat = 1,
                                         .sharers = 1,
                                         .sum_unroll = INT16_MAX,
                                         .chains = stage->pinned ? 1 : 2}};
  l->task = &task;
  l->values = l->sums = (balun_table){0};

  // What the table holds may belong to a loop that has ended.
  for (int64_t i = 0;
       visit->region->is_local && !stage->update && i < balun_register_count(visit->region); i++)
    balun_registers_to_write(l, balun_region_number(l->footprint, stage->array))[i] =
        balun_value_literal(l->k, stage->node->dtype, (balun_element){0});
  for (int64_t i = 0; i < balun_box_elements(visit->box, stage->digits.count); i++) {
    const balun_index *digits[BALUN_MAX_RANK];
    int64_t rest = i;
    for (int d = stage->digits.count - 1; d >= 0; rest /= visit->box[d--].extent)
      digits[d] = balun_index_shift(balun_box_start(l, visit->box[d]), rest % visit->box[d].extent);
    balun_emit_element(l, digits, balun_index_constant(l->k->pool, 1));
  }
  l->task = NULL;
}

static void emit_unit(balun_lowering *l, const balun_stage *unit);

static void emit_units(balun_lowering *l, const balun_stages *units, int first, int end) {
  for (int i = first; i < end; i++)
    emit_unit(l, units->items[i]);
}

// A part of an element of a carry, now and at the next step.
typedef struct {
  balun_instr **now, **next;
} carried_part;

typedef BALUN_LIST(carried_part) carried_parts;

static carried_parts parts_of_carries(balun_lowering *l, const balun_stage *loop) {
  carried_parts parts = {0};
  BALUN_EACH (start, loop->before) {
    int number = balun_region_number(l->footprint, (*start)->array);
    for (int64_t i = 0;
         number >= 0 && i < balun_register_count(l->footprint->regions.items[number]); i++) {
      balun_value *now = &l->registers[number].now[i], *next = &l->registers[number].next[i];
      BALUN_PUSH(l->k->arena, parts, (carried_part){&now->re, &next->re});
      if (balun_dtype_is((*start)->node->dtype, BALUN_COMPLEXES))
        BALUN_PUSH(l->k->arena, parts, (carried_part){&now->im, &next->im});
    }
  }
  return parts;
}

// An imaginary part that is known to be zero is NULL, and follows its real part in the list.
static balun_instr *or_zero(balun_kernel *k, const carried_part *part, balun_instr *x) {
  return x ? x : balun_number(k, (*part[-1].now)->dtype, 0);
}

static void emit_step(balun_lowering *l, const balun_stage *loop, const carried_parts *parts,
                      const balun_index *step) {
  l->steps[loop->node->attr.loop] = step;
  emit_units(l, &loop->body, 0, loop->n_testing);
  if (loop->condition)
    balun_emit(l->k, &(balun_instr){BALUN_CONTINUE, .n_in = 1,
                                    .in = {balun_read_array(l, loop->condition, NULL).re}});
  emit_units(l, &loop->body, loop->n_testing, loop->body.count);
  BALUN_EACH (part, *parts)
    *part->now = or_zero(l->k, part, *part->next);
  l->steps[loop->node->attr.loop] = NULL;
}

static int64_t steps_to_unroll(const balun_lowering *l, const balun_stage *loop) {
  int64_t count = MOST_UNROLLED_STEPS;
  BALUN_EACH (unit, loop->body)
    count = (*unit)->array ? count : 1;
  double budget = UNROLLED_INSTRUCTIONS * balun_leaning(l->plan, BALUN_KNOB_UNROLL);
  while (count > 1 && (count > loop->node->attr.steps / 2 ||
                       (double)count * balun_lane_instructions(l->footprint) > budget))
    count /= 2;
  return count;
}

static void emit_rolled(balun_lowering *l, const balun_stage *loop, const carried_parts *parts,
                        int64_t first, int64_t rounds, int64_t unrolled) {
  balun_kernel *k = l->k;
  balun_block *block = k->fence = balun_open(k, rounds);
  if (loop->condition)
    balun_make_endless(l, block);
  block->is_unrolled = true;
  BALUN_EACH (part, *parts)
    *part->now = balun_carried(k, block, or_zero(k, part, *part->now));
  for (int64_t i = 0; i < unrolled; i++)
    emit_step(l, loop, parts,
              balun_index_shift(balun_index_scale(block->counter, unrolled), first + i));

  for (int i = 0; i < parts->count; i++) {
    block->carried.items[i]->next = *parts->items[i].now;
    *parts->items[i].now = balun_result(k, block->carried.items[i]);
  }
  balun_close(k);
  k->fence = k->current;
}

static void emit_unit(balun_lowering *l, const balun_stage *unit) {
  BALUN_EACH (visit, l->footprint->visits)
    if (visit->stage == unit)
      emit_stage(l, visit);
  if (unit->array || !balun_needs_unit(l->footprint, unit))
    return;

  emit_units(l, &unit->before, 0, unit->before.count);
  carried_parts parts = parts_of_carries(l, unit);
  int64_t steps = unit->condition ? 2 : unit->node->attr.steps, unrolled = steps_to_unroll(l, unit);
  emit_rolled(l, unit, &parts, 0, steps / unrolled, unrolled);
  if (steps % unrolled)
    emit_rolled(l, unit, &parts, steps - steps % unrolled, steps % unrolled, 1);
  emit_units(l, &unit->after, 0, unit->after.count);
}

balun_lowering balun_emit_lane_loop(balun_assembly *a) {
  const balun_footprint *f = a->footprint;
  balun_lowering l = balun_start_lowering(f, a->layouts, a->arena, a->lanes);
  balun_kernel *k = l.k;
  l.registers = BALUN_NEW(a->arena, struct balun_registers, f->regions.count);
  for (int i = 0; i < f->regions.count; i++) {
    const balun_region *region = f->regions.items[i];
    a->layouts[i] = BALUN_NEW(a->arena, balun_layout, 1);
    if (!region->is_local)
      continue;
    int64_t count = balun_register_count(region);
    balun_value *tables = BALUN_NEW(a->arena, balun_value, 2 * count);

    l.registers[i] =
        (struct balun_registers){tables, tables + (region->array->is_in_place ? 0 : count)};
  }

  if (k->target->lanes_are_threads)
    balun_emit(k, &(balun_instr){.kind = BALUN_AWAIT});
  emit_unit(&l, f->units.items[0]);
  return l;
}

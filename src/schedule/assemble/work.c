// What a profile says of a kernel besides its time: the least that it has to move and to compute,
// and the lines of the program that it comes from. Work that neighbouring work-groups repeat is
// counted once, since it is part of the distance from the floor.
#include <string.h>

#include "schedule/assemble/assembly.h"

static double device_bytes(const balun_footprint *f) {
  double bytes = 0;
  BALUN_EACH (region, f->regions) {
    const balun_node *x = (*region)->array->node;
    double whole = (double)balun_node_elements(x) * (double)balun_dtype_size(x->dtype);
    if (!(*region)->is_local || (*region)->is_exported)
      bytes += fmin(whole, (double)balun_region_bytes(*region) * (double)f->groups);
  }
  return bytes;
}

// A loop whose length depends on data may not run at all.
static double certain_runs(const balun_footprint *f, int loop) {
  double runs = 1;
  for (; loop > f->loop; loop = balun_loop_parent(f->plan, loop))
    runs *= fmax(f->plan->loops[loop]->node->attr.steps, 0);
  return runs;
}

// Matrix units have a rate of their own, which targets do not state, so their work is left out.
static double operations(const balun_footprint *f, const balun_visit *visit) {
  const balun_stage *stage = visit->stage;
  double all = (double)balun_digits_elements(&stage->digits, UINT32_MAX);
  double ours = (double)balun_box_elements(visit->box, stage->digits.count) * (double)f->groups;
  if (stage->has_matrix_product || all == 0)
    return 0;
  return stage->work * fmin(ours / all, 1) * certain_runs(f, stage->loop);
}

// An origin is an op's name, a space, and its place.
static void add_places(balun_text *text, balun_table *seen, const balun_stage *stage) {
  for (int i = stage->nodes.count - 1; i >= 0; i--) {
    const balun_node *x = stage->nodes.items[i];
    const char *space = x->origin ? strchr(x->origin, ' ') : NULL;
    if (!space || x->op == BALUN_OP_CONSTANT || x->op == BALUN_OP_INDEX)
      continue;

    void **slot = balun_table_slot(text->arena, seen, space, strlen(space));
    if (!*slot) {
      for (const char *c = space + 1; *c; c++)
        balun_print(text, "%c", *c == '\n' ? ' ' : *c);
      balun_print(text, "\n");
    }
    *slot = text;
  }
}

balun_work balun_count_work(const balun_assembly *a) {
  const balun_footprint *f = a->footprint;
  balun_work work = {.bytes = device_bytes(f)};
  balun_text places = {.arena = a->arena};
  balun_table seen = {0};

  for (int i = f->visits.count - 1; i >= 0; i--) {
    work.operations += operations(f, &f->visits.items[i]);
    add_places(&places, &seen, f->visits.items[i].stage);
  }
  work.places = balun_format(f->plan->arena, "%s", places.length ? places.data : "");
  return work;
}

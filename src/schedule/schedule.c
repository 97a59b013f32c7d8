// Runs the scheduler's passes; plan.h says what each does.
#include "schedule/custom/custom.h"

// A vector holds half as many lanes where numbers have 64 bits.
static void fit_lanes_to_types(balun_plan *plan) {
  const bool *live = balun_live_nodes(plan->g, plan->arena);
  bool wide = false;
  BALUN_EACH (x, plan->g->nodes)
    wide = wide || (live[(*x)->id] && balun_dtype_size(balun_dtype_real((*x)->dtype)) == 8);
  if (wide && !plan->target.lanes_are_threads)
    plan->target.subgroup_lanes /= 2;
}

static void (*const passes[])(balun_plan *plan) = {
    balun_settle_custom_ops,
    fit_lanes_to_types,
    balun_fold_tables,
    balun_move_gathers,
    balun_expand,
    balun_find_stages,
    balun_nest,
    balun_find_needs,
    balun_group,
    balun_pin_roundings,
    balun_overlap_kernels,
    balun_place_intermediates,
};

balun_status balun_schedule(balun_graph *g, const balun_target *target,
                            const balun_strategy *strategy, balun_program *out, balun_error *err) {
  BALUN_CATCH(&g->arena, balun_graph_check(g, err));
  balun_plan plan = {g, &g->arena, .target = *target, .strategy = *strategy};
  plan.target.launch_us *= balun_leaning(&plan, BALUN_KNOB_FUSION);
  plan.target.cores = (int)ceil(target->cores * balun_leaning(&plan, BALUN_KNOB_GROUPS));
  for (size_t i = 0; i < sizeof passes / sizeof *passes; i++)
    passes[i](&plan);

  balun_launch *launches = BALUN_NEW(plan.arena, balun_launch, plan.kernels.count);
  for (int i = 0; i < plan.kernels.count; i++) {
    const balun_stage *last = plan.kernels.items[i]->units.items[0];
    launches[i] = last->custom ? balun_assemble_custom(&plan, last, i)
                               : balun_assemble(&plan, plan.kernels.items[i], i);
  }
  balun_start_early(&plan, launches);
  *out = (balun_program){plan.kernels.count,  launches,           balun_gather_constants(&plan),
                         plan.constant_bytes, plan.scratch_bytes, plan.repeats.count,
                         plan.repeats.items};
  return BALUN_OK;
}

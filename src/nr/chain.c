// From bounds to the sizes of an engine, and from grants to the plan of its outer part.
#include "nr/chain.h"

// No transport block is sized for more resource elements in a PRB: TS 38.214 5.1.3.2.
#define MOST_RE_PER_PRB 156

balun_shape balun_nr_grid_shape(const balun_nr_bounds *bounds) {
  return (balun_shape){
      bounds->float16 ? 5 : 4,
      {bounds->cells, bounds->antennas, BALUN_NR_SYMBOLS, BALUN_NR_SUBCARRIERS * bounds->n_prb, 2}};
}

size_t balun_nr_grid_bytes(const balun_nr_bounds *bounds) {
  balun_shape shape = balun_nr_grid_shape(bounds);
  return balun_array_bytes(bounds->float16 ? BALUN_F16 : BALUN_C64, &shape);
}

static void measure_coding(const balun_nr_bounds *bounds, balun_nr_chain *chain) {
  int lane_bits = MOST_RE_PER_PRB * bounds->n_prb * bounds->bits_per_symbol;
  int cell_bits = lane_bits * bounds->layers;
  int ue_bits = bounds->layers < BALUN_NR_MAX_LAYERS ? cell_bits : lane_bits * BALUN_NR_MAX_LAYERS;

  chain->bounds = *bounds;
  chain->buffer_blocks = balun_nr_most_code_blocks(ue_bits, 1);
  chain->coding = (balun_nr_coding_bounds){
      .cells = bounds->cells,
      .symbols = BALUN_NR_SYMBOLS,
      .subcarriers = BALUN_NR_SUBCARRIERS * bounds->n_prb,
      .lanes = bounds->layers,
      .bits_per_symbol = bounds->bits_per_symbol,
      .transport_blocks = bounds->cells * bounds->ues,
      .code_blocks = bounds->cells * balun_nr_most_code_blocks(cell_bits, bounds->ues),
      .payload_bytes = bounds->cells * (cell_bits / 8 + 16 * bounds->ues),
  };
}

balun_status balun_nr_chain_measure(const balun_nr_bounds *bounds, bool keeps_harq,
                                    balun_nr_chain *chain, balun_error *err) {
  BALUN_TRY(balun_nr_bounds_check(bounds, err));
  measure_coding(bounds, chain);

  // After the buffers comes room for one slot's blocks that are not kept.
  if (keeps_harq && bounds->harq_processes) {
    int blocks = bounds->harq_processes * chain->buffer_blocks + chain->coding.code_blocks;
    if (blocks > BALUN_NR_MAX_HARQ_BLOCKS)
      return balun_fail(err, BALUN_UNSUPPORTED,
                        "bounds.harq_processes: %d of %d code blocks each need more than the 4 GiB "
                        "that one receiver can have",
                        bounds->harq_processes, chain->buffer_blocks);
    chain->coding.harq_blocks = blocks;
  }

  chain->coding_at = (balun_nr_plan_length(bounds) + 3) / 4 * 4;
  chain->plan_length = chain->coding_at + balun_nr_coding_plan_words(&chain->coding);
  return BALUN_OK;
}

balun_tensor *balun_nr_plan_input(balun_graph *g, const balun_nr_chain *chain,
                                  balun_tensor **inner_plan) {
  balun_tensor *plan = balun_input(g, "plan", BALUN_I32, (balun_shape){1, {chain->plan_length}});
  int64_t inner_length = balun_nr_plan_length(&chain->bounds);
  *inner_plan = balun_slice(g, plan, NULL, &inner_length, NULL);
  return plan;
}

balun_status balun_nr_chain_compile(balun_nr_chain *chain, balun_nr_graph_builder *build,
                                    const balun_nr_inner *inner, balun_device *device,
                                    balun_error *err) {
  balun_graph *g;
  BALUN_TRY(balun_graph_create(&g, err));
  balun_status status = build(g, chain, inner, err);
  if (status == BALUN_OK)
    status = balun_compile(g, device, &chain->engine, err);
  balun_graph_destroy(g);

  if (status == BALUN_OK)
    chain->info = balun_engine_describe(chain->engine);
  return status;
}

// ---- Plans

// How far the blocks so far have filled the engine's arrays.
typedef struct progress {
  int payload_bytes, code_blocks;
} progress;

// Only a size that was stated, as for a retransmission on fewer PRBs, can be too large.
static balun_status take_room(const balun_nr_chain *chain, const balun_nr_config *config,
                              const balun_nr_grant *grant, const balun_nr_keeping *keeping,
                              progress *used, balun_error *err) {
  used->payload_bytes += grant->tb_size / 8;
  used->code_blocks += keeping->segmentation.blocks;
  if (used->payload_bytes > chain->coding.payload_bytes ||
      used->code_blocks > chain->coding.code_blocks ||
      keeping->segmentation.blocks > chain->buffer_blocks)
    return balun_nr_unsupported(config, err, "tb.size",
                                "%d bits bring the slot past what its bounds can carry",
                                grant->tb_size);
  return BALUN_OK;
}

static balun_status add_block(const balun_nr_chain *chain, const balun_nr_config *config,
                              const balun_nr_grant *grant, const balun_nr_keeping *keeping,
                              progress *used, int32_t *plan, balun_error *err) {
  balun_nr_transport transport = {
      .segmentation = keeping->segmentation,
      .bits_per_symbol = grant->bits_per_symbol,
      .layers = config->num_layers,
      .redundancy_version = config->harq.rv,
      .lbrm_bits = grant->tb_size_lbrm,
      .c_init = grant->scrambler_seed,
      .payload_offset = used->payload_bytes,
      .cell = config->cell,
      .first_lane = grant->first_lane,
      .first_subcarrier = BALUN_NR_SUBCARRIERS * grant->prb_start,
      .n_prb = grant->n_prb,
      .iterations = chain->bounds.iterations,
      .early_stop = chain->bounds.early_stop,
      .harq_block = keeping->buffer >= 0
                        ? keeping->buffer * chain->buffer_blocks
                        : chain->bounds.harq_processes * chain->buffer_blocks + used->code_blocks,
      .combine = keeping->transmissions > 1,
  };
  for (int l = 0; l < BALUN_NR_SYMBOLS; l++)
    transport.data_masks[l] = grant->data_mask[l];

  BALUN_TRY(take_room(chain, config, grant, keeping, used, err));
  return balun_nr_coding_plan_add(&chain->coding, plan + chain->coding_at,
                                  balun_nr_row(chain, config, grant), &transport, NULL, err);
}

static balun_status keep_nothing(const balun_nr_config *config, const balun_nr_grant *grant,
                                 balun_nr_keeping *keeping, balun_error *err) {
  *keeping = (balun_nr_keeping){.buffer = -1, .transmissions = 1};
  balun_error cause;
  if (balun_nr_segment(grant->tb_size, grant->code_rate, &keeping->segmentation, &cause) !=
      BALUN_OK)
    return balun_nr_refuse(config, err, "tb.size", "%s", cause.message);
  return BALUN_OK;
}

balun_status balun_nr_check_block_size(const balun_nr_bounds *bounds, const balun_nr_config *config,
                                       const balun_nr_grant *grant, balun_error *err) {
  balun_nr_bounds one_cell = *bounds;
  one_cell.cells = 1;
  balun_nr_chain chain;
  measure_coding(&one_cell, &chain);

  balun_nr_keeping keeping;
  BALUN_TRY(keep_nothing(config, grant, &keeping, err));
  return take_room(&chain, config, grant, &keeping, &(progress){0}, err);
}

// Refuses more configurations than a slot has rows.
static balun_status check_count(const balun_nr_chain *chain, int count, balun_error *err) {
  if (count >= 0 && count <= chain->coding.transport_blocks)
    return BALUN_OK;
  return balun_fail(err, BALUN_UNSUPPORTED,
                    "got %d configurations, but bounds.cells is %d and bounds.ues %d", count,
                    chain->bounds.cells, chain->bounds.ues);
}

balun_status balun_nr_chain_plan(const balun_nr_chain *chain, int count,
                                 const balun_nr_config *configs, balun_nr_grant *grants,
                                 balun_nr_keeping *keepings, int32_t *plan, balun_error *err) {
  BALUN_TRY(check_count(chain, count, err));
  BALUN_TRY(balun_nr_plan_fill(&chain->bounds, count, configs, grants, plan, err));
  balun_nr_coding_plan_clear(&chain->coding, plan + chain->coding_at);

  progress used = {0};
  for (int i = 0; i < count; i++) {
    balun_nr_keeping own, *keeping = keepings ? &keepings[i] : &own;
    balun_status status = keep_nothing(&configs[i], &grants[i], keeping, err);
    if (status == BALUN_OK)
      status = add_block(chain, &configs[i], &grants[i], keeping, &used, plan, err);
    BALUN_TRY(balun_nr_blame(status, i, count, err));
  }
  return BALUN_OK;
}

balun_status balun_nr_chain_replan(const balun_nr_chain *chain, int count,
                                   const balun_nr_config *configs, const balun_nr_grant *grants,
                                   const balun_nr_keeping *keepings, int32_t *plan,
                                   balun_error *err) {
  balun_nr_coding_plan_clear(&chain->coding, plan + chain->coding_at);
  progress used = {0};
  for (int i = 0; i < count; i++)
    BALUN_TRY(add_block(chain, &configs[i], &grants[i], &keepings[i], &used, plan, err));
  return BALUN_OK;
}

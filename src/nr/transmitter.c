// A transmitter: the encoder, then the inner transmitter. A transmission keeps its plan and its
// payloads in one allocation, so that one copy takes both to the device.
#include <stdlib.h>
#include <string.h>

#include "balun/stablehlo.h"
#include "nr/chain.h"

enum { IN_PAYLOAD, IN_PLAN };

struct balun_nr_transmitter {
  balun_nr_chain chain;
};

struct balun_nr_transmission {
  const balun_nr_transmitter *transmitter;
  balun_context *context;
  balun_nr_mirror inputs, grid;
  size_t payload_at;
  balun_nr_grant *grants;
};

static balun_status build(balun_graph *g, const balun_nr_chain *chain, const balun_nr_inner *inner,
                          balun_error *err) {
  balun_tensor *arguments[2], *grid;
  balun_tensor *payload =
      balun_input(g, "payload", BALUN_U8, (balun_shape){1, {chain->coding.payload_bytes}});
  balun_tensor *plan = balun_nr_plan_input(g, chain, &arguments[1]);
  arguments[0] = balun_nr_encode(g, &chain->coding, plan, chain->coding_at, payload);

  BALUN_TRY(balun_stablehlo_call(g, inner->text, inner->length, "the inner transmitter", 2,
                                 arguments, 1, &grid, err));
  balun_output(g, "grid", grid);
  return BALUN_OK;
}

static balun_status create(balun_nr_chain *chain, const balun_nr_bounds *bounds,
                           const balun_nr_inner *inner, balun_device *device, balun_error *err) {
  BALUN_TRY(balun_nr_chain_measure(bounds, false, chain, err));
  BALUN_TRY(balun_nr_chain_compile(chain, build, inner, device, err));
  if (inner->n_weights || chain->info->n_inputs != 2)
    return balun_fail(err, BALUN_INVALID, "an inner transmitter takes no weights");
  return BALUN_OK;
}

static balun_status hand_over(balun_status status, balun_nr_transmitter *transmitter,
                              balun_nr_transmitter **out) {
  if (status == BALUN_OK)
    *out = transmitter;
  else
    balun_nr_transmitter_destroy(transmitter);
  return status;
}

balun_status balun_nr_transmitter_create(const balun_nr_bounds *bounds, const balun_nr_inner *inner,
                                         balun_device *device, balun_nr_transmitter **out,
                                         balun_error *err) {
  balun_nr_transmitter *transmitter = calloc(1, sizeof *transmitter);
  if (!transmitter)
    return balun_no_memory(err);
  return hand_over(create(&transmitter->chain, bounds, inner, device, err), transmitter, out);
}

balun_status balun_nr_transmitter_load(const char *path, balun_device *device,
                                       balun_nr_transmitter **out, balun_error *err) {
  balun_nr_transmitter *transmitter = calloc(1, sizeof *transmitter);
  if (!transmitter)
    return balun_no_memory(err);
  balun_status status =
      balun_nr_chain_load(path, "transmitter", device, &transmitter->chain, NULL, err);
  return hand_over(status, transmitter, out);
}

balun_status balun_nr_transmitter_save(const balun_nr_transmitter *transmitter, const char *path,
                                       balun_error *err) {
  return balun_nr_chain_save(&transmitter->chain, "transmitter", 0, NULL, path, err);
}

void balun_nr_transmitter_destroy(balun_nr_transmitter *transmitter) {
  if (transmitter)
    balun_engine_destroy(transmitter->chain.engine);
  free(transmitter);
}

const balun_nr_bounds *balun_nr_transmitter_bounds(const balun_nr_transmitter *transmitter) {
  return &transmitter->chain.bounds;
}

balun_engine *balun_nr_transmitter_engine(const balun_nr_transmitter *transmitter) {
  return transmitter->chain.engine;
}

balun_status balun_nr_transmitter_plan(const balun_nr_transmitter *transmitter, int count,
                                       const balun_nr_config *configs, balun_nr_grant *grants,
                                       int32_t *plan, balun_error *err) {
  const balun_nr_chain *chain = &transmitter->chain;
  BALUN_TRY(balun_nr_chain_plan(chain, count, configs, grants, NULL, plan, err));

  for (int i = 0; i < count; i++)
    if (grants[i].n_antenna_ports > chain->bounds.antennas)
      return balun_nr_blame(
          balun_nr_unsupported(&configs[i], err, "num_antenna_ports",
                               "needs bounds.antennas of at least %d, but it is %d",
                               grants[i].n_antenna_ports, chain->bounds.antennas),
          i, count, err);
  return BALUN_OK;
}

// ---- Transmissions

static balun_status set_up(balun_nr_transmission *slot, balun_error *err) {
  const balun_nr_chain *chain = &slot->transmitter->chain;
  const balun_engine_info *info = chain->info;
  size_t plan_bytes = balun_port_bytes(&info->inputs[IN_PLAN]);
  size_t payload_bytes = balun_port_bytes(&info->inputs[IN_PAYLOAD]);
  size_t grid_bytes = balun_port_bytes(&info->outputs[0]);

  slot->payload_at = balun_nr_aligned(plan_bytes);
  slot->grants = calloc(chain->coding.transport_blocks, sizeof *slot->grants);
  if (!slot->grants)
    return balun_no_memory(err);
  BALUN_TRY(balun_context_create(chain->engine, &slot->context, err));
  BALUN_TRY(
      balun_nr_mirror_create(info->device, slot->payload_at + payload_bytes, &slot->inputs, err));
  BALUN_TRY(balun_nr_mirror_create(info->device, grid_bytes, &slot->grid, err));

  char *inputs = slot->inputs.device;
  BALUN_TRY(balun_context_bind_input(slot->context, IN_PLAN, inputs, plan_bytes, err));
  BALUN_TRY(balun_context_bind_input(slot->context, IN_PAYLOAD, inputs + slot->payload_at,
                                     payload_bytes, err));
  return balun_context_bind_output(slot->context, 0, slot->grid.device, grid_bytes, err);
}

balun_status balun_nr_transmission_create(balun_nr_transmitter *transmitter,
                                          balun_nr_transmission **out, balun_error *err) {
  balun_nr_transmission *slot = calloc(1, sizeof *slot);
  if (!slot)
    return balun_no_memory(err);
  slot->transmitter = transmitter;

  balun_status status = set_up(slot, err);
  if (status == BALUN_OK)
    *out = slot;
  else
    balun_nr_transmission_destroy(slot);
  return status;
}

void balun_nr_transmission_destroy(balun_nr_transmission *slot) {
  if (!slot)
    return;
  balun_context_destroy(slot->context);
  balun_nr_mirror_destroy(slot->transmitter->chain.info->device, &slot->inputs);
  balun_nr_mirror_destroy(slot->transmitter->chain.info->device, &slot->grid);
  free(slot->grants);
  free(slot);
}

balun_nr_buffers balun_nr_transmission_buffers(const balun_nr_transmission *slot) {
  return (balun_nr_buffers){slot->grid.host, slot->grid.device, .context = slot->context};
}

balun_status balun_nr_transmission_start(balun_nr_transmission *slot, int count,
                                         const balun_nr_config *configs,
                                         const uint8_t *const *payloads, void *host_grid,
                                         balun_error *err) {
  BALUN_TRY(balun_context_wait(slot->context, err));
  BALUN_TRY(balun_nr_transmitter_plan(slot->transmitter, count, configs, slot->grants,
                                      (int32_t *)slot->inputs.host, err));

  char *end = slot->inputs.host + slot->payload_at;
  for (int i = 0; i < count; i++)
    end = mempcpy(end, payloads[i], slot->grants[i].tb_size / 8);

  BALUN_TRY(balun_nr_mirror_send(slot->context, &slot->inputs, end - slot->inputs.host, err));
  BALUN_TRY(balun_context_run(slot->context, err));
  if (!host_grid || host_grid == slot->grid.device)
    return BALUN_OK;
  return balun_context_read(slot->context, slot->grid.device, host_grid, slot->grid.size_bytes,
                            err);
}

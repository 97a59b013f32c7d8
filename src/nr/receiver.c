// A receiver: the graph that joins the inner receiver to the decoder, and what all its slots
// share, which is the weights and the HARQ memory.
#include "nr/receiver.h"

#include <stdlib.h>
#include <string.h>

#include "balun/stablehlo.h"

static balun_status build(balun_graph *g, const balun_nr_chain *chain, const balun_nr_inner *inner,
                          balun_error *err) {
  static const char *const measurements[] = {"sinr_db", "timing_offset_us", "frequency_offset_hz"};
  const balun_nr_bounds *bounds = &chain->bounds;

  balun_tensor *arguments[3], *results[4];
  arguments[0] =
      balun_input(g, "grid", bounds->float16 ? BALUN_F16 : BALUN_C64, balun_nr_grid_shape(bounds));
  balun_tensor *plan = balun_nr_plan_input(g, chain, &arguments[1]);
  arguments[2] = balun_input(g, "erased", BALUN_BOOL,
                             (balun_shape){3, {bounds->cells, BALUN_NR_SYMBOLS, bounds->n_prb}});
  BALUN_TRY(balun_stablehlo_call(g, inner->text, inner->length, "the inner receiver", 3, arguments,
                                 4, results, err));

  balun_nr_decoded decoded = balun_nr_decode(g, &chain->coding, plan, chain->coding_at, results[0]);
  balun_output(g, "payload", decoded.payload);
  balun_output(g, "transport_blocks", decoded.transport_blocks);
  balun_output(g, "code_blocks", decoded.code_blocks);
  for (int i = 0; i < 3; i++) {
    balun_tensor *values = balun_convert(g, results[1 + i], BALUN_F32);
    balun_output(g, measurements[i],
                 balun_reshape(g, values, (balun_shape){2, {bounds->cells, bounds->ues}}));
  }
  if (chain->coding.harq_blocks)
    balun_output(g, "harq", decoded.harq);
  return BALUN_OK;
}

// Gives the number of bytes of all weights.
static balun_status set_up(balun_nr_receiver *receiver, size_t *weight_bytes, balun_error *err) {
  const balun_engine_info *info = receiver->chain.info;
  const balun_port *ports = info->inputs + BALUN_NR_IN_WEIGHTS;
  int count = info->n_inputs - BALUN_NR_IN_WEIGHTS;

  *weight_bytes = 0;
  for (int i = 0; i < count; i++)
    *weight_bytes += balun_port_bytes(&ports[i]);
  receiver->weight_bytes = calloc(*weight_bytes + 1, 1);
  receiver->weights = calloc(count + 1, sizeof *receiver->weights);
  receiver->device_weights = (void **)calloc(count + 1, sizeof *receiver->device_weights);
  if (!receiver->weight_bytes || !receiver->weights || !receiver->device_weights)
    return balun_no_memory(err);

  receiver->n_weights = count;
  const char *next = receiver->weight_bytes;
  for (int i = 0; i < count; next += receiver->weights[i++].size_bytes)
    receiver->weights[i] = (balun_nr_weights){next, balun_port_bytes(&ports[i])};
  return balun_nr_harq_create(receiver->chain.bounds.harq_processes, &receiver->harq, err);
}

static balun_status create(balun_nr_receiver *receiver, const balun_nr_bounds *bounds,
                           const balun_nr_inner *inner, balun_device *device, balun_error *err) {
  size_t weight_bytes;
  BALUN_TRY(balun_nr_chain_measure(bounds, true, &receiver->chain, err));
  BALUN_TRY(balun_nr_chain_compile(&receiver->chain, build, inner, device, err));
  BALUN_TRY(set_up(receiver, &weight_bytes, err));
  return balun_nr_receiver_set_weights(receiver, inner->n_weights, inner->weights, err);
}

static balun_status load(balun_nr_receiver *receiver, const char *path, balun_device *device,
                         balun_nr_weights *saved, balun_error *err) {
  size_t weight_bytes;
  BALUN_TRY(balun_nr_chain_load(path, "receiver", device, &receiver->chain, saved, err));
  BALUN_TRY(set_up(receiver, &weight_bytes, err));
  if (weight_bytes != saved->size_bytes)
    return balun_fail(err, BALUN_INVALID, "%s: the engine does not match its weights", path);
  memcpy(receiver->weight_bytes, saved->data, weight_bytes);
  return BALUN_OK;
}

static balun_status hand_over(balun_status status, balun_nr_receiver *receiver,
                              balun_nr_receiver **out) {
  if (status == BALUN_OK)
    *out = receiver;
  else
    balun_nr_receiver_destroy(receiver);
  return status;
}

balun_status balun_nr_receiver_create(const balun_nr_bounds *bounds, const balun_nr_inner *inner,
                                      balun_device *device, balun_nr_receiver **out,
                                      balun_error *err) {
  balun_nr_receiver *receiver = calloc(1, sizeof *receiver);
  if (!receiver)
    return balun_no_memory(err);
  return hand_over(create(receiver, bounds, inner, device, err), receiver, out);
}

balun_status balun_nr_receiver_load(const char *path, balun_device *device, balun_nr_receiver **out,
                                    balun_error *err) {
  balun_nr_receiver *receiver = calloc(1, sizeof *receiver);
  if (!receiver)
    return balun_no_memory(err);

  balun_nr_weights saved = {0};
  balun_status status = load(receiver, path, device, &saved, err);
  free((void *)saved.data);
  return hand_over(status, receiver, out);
}

balun_status balun_nr_receiver_save(const balun_nr_receiver *receiver, const char *path,
                                    balun_error *err) {
  return balun_nr_chain_save(&receiver->chain, "receiver", receiver->n_weights, receiver->weights,
                             path, err);
}

void balun_nr_receiver_destroy(balun_nr_receiver *receiver) {
  if (!receiver)
    return;

  if (receiver->chain.info) {
    balun_device *device = receiver->chain.info->device;
    for (int i = 0; i < receiver->n_weights; i++)
      balun_memory_free(device, receiver->device_weights[i]);
    balun_memory_free(device, receiver->nothing_erased);
    balun_memory_free(device, receiver->harq_memory);
  }
  balun_event_destroy(receiver->harq_written);
  balun_nr_harq_destroy(&receiver->harq);
  balun_engine_destroy(receiver->chain.engine);
  free(receiver->weight_bytes);
  free(receiver->weights);
  free((void *)receiver->device_weights);
  free(receiver);
}

// ---- Device memory

static balun_status send_weights(const balun_nr_receiver *receiver, balun_error *err) {
  for (int i = 0; i < receiver->n_weights; i++)
    BALUN_TRY(balun_memory_write(receiver->chain.info->device, receiver->device_weights[i],
                                 receiver->weights[i].data, receiver->weights[i].size_bytes, err));
  return BALUN_OK;
}

// What an earlier try has made is kept.
static balun_status allocate(const balun_nr_receiver *receiver, const balun_port *port,
                             void **memory, balun_error *err) {
  if (*memory)
    return BALUN_OK;
  return balun_memory_allocate(receiver->chain.info->device, balun_port_bytes(port) + 1, memory,
                               err);
}

static balun_status clear_erasures(const balun_nr_receiver *receiver, balun_error *err) {
  const balun_engine_info *info = receiver->chain.info;
  size_t size_bytes = balun_port_bytes(&info->inputs[BALUN_NR_IN_ERASED]);
  void *zeros = calloc(size_bytes, 1);
  balun_status status =
      zeros ? balun_memory_write(info->device, receiver->nothing_erased, zeros, size_bytes, err)
            : balun_no_memory(err);
  free(zeros);
  return status;
}

balun_status balun_nr_receiver_make_memory(balun_nr_receiver *receiver, balun_error *err) {
  const balun_engine_info *info = receiver->chain.info;
  if (receiver->has_memory)
    return BALUN_OK;

  for (int i = 0; i < receiver->n_weights; i++)
    BALUN_TRY(allocate(receiver, &info->inputs[BALUN_NR_IN_WEIGHTS + i],
                       &receiver->device_weights[i], err));
  BALUN_TRY(send_weights(receiver, err));
  BALUN_TRY(allocate(receiver, &info->inputs[BALUN_NR_IN_ERASED], &receiver->nothing_erased, err));
  BALUN_TRY(clear_erasures(receiver, err));

  if (receiver->harq.n_buffers) {
    BALUN_TRY(allocate(receiver, &info->outputs[BALUN_NR_OUT_HARQ], &receiver->harq_memory, err));
    BALUN_TRY(balun_event_create(info->device, false, &receiver->harq_written, err));
  }
  receiver->has_memory = true;
  return BALUN_OK;
}

balun_status balun_nr_receiver_set_weights(balun_nr_receiver *receiver, int count,
                                           const balun_nr_weights *weights, balun_error *err) {
  if (count != receiver->n_weights)
    return balun_fail(err, BALUN_INVALID, "got %d arrays of weights, but the receiver has %d",
                      count, receiver->n_weights);
  for (int i = 0; i < count; i++)
    if (weights[i].size_bytes != receiver->weights[i].size_bytes)
      return balun_fail(err, BALUN_INVALID, "weights %d: got %zu bytes, but the receiver has %zu",
                        i, weights[i].size_bytes, receiver->weights[i].size_bytes);

  BALUN_TRY(balun_nr_receptions_drain(receiver->receptions, err));
  for (int i = 0; i < count; i++)
    memmove((void *)receiver->weights[i].data, weights[i].data, weights[i].size_bytes);
  return receiver->has_memory ? send_weights(receiver, err) : BALUN_OK;
}

// ---- Questions

const balun_nr_bounds *balun_nr_receiver_bounds(const balun_nr_receiver *receiver) {
  return &receiver->chain.bounds;
}

balun_engine *balun_nr_receiver_engine(const balun_nr_receiver *receiver) {
  return receiver->chain.engine;
}

int balun_nr_receiver_weights(const balun_nr_receiver *receiver, const balun_nr_weights **out) {
  *out = receiver->weights;
  return receiver->n_weights;
}

void balun_nr_receiver_forget(balun_nr_receiver *receiver, int cell, int n_rnti) {
  balun_nr_harq_forget(&receiver->harq, cell, n_rnti);
}

balun_nr_harq_statistics balun_nr_receiver_statistics(const balun_nr_receiver *receiver) {
  return receiver->harq.statistics;
}

balun_status balun_nr_receiver_plan(const balun_nr_receiver *receiver, int count,
                                    const balun_nr_config *configs, balun_nr_grant *grants,
                                    int32_t *plan, balun_error *err) {
  return balun_nr_chain_plan(&receiver->chain, count, configs, grants, NULL, plan, err);
}

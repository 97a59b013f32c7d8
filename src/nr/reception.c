// One slot of a receiver. Each has a queue of its own, so copies overlap other slots' kernels. With
// HARQ the kernels of successive slots are chained by an event, since they share its memory.
//
// The results lie in one allocation with the payloads last, so one copy brings back all that is
// used.
#include <stdlib.h>

#include "nr/receiver.h"

typedef enum slot_state { IDLE, PREPARED, STARTED } slot_state;

struct balun_nr_reception {
  balun_nr_receiver *receiver;
  balun_nr_reception *next; // of the same receiver
  balun_context *context;
  balun_nr_mirror grid, plan, erased, outputs;
  size_t output_at[BALUN_NR_OUT_HARQ];

  slot_state state;
  uint64_t number; // among the receiver's prepared slots, from 1
  int count;
  size_t payload_bytes;

  // For each configuration
  balun_nr_grant *grants;
  balun_nr_keeping *keepings;
  int *rows;
  balun_nr_result *results;
};

// ---- Creating and destroying

static balun_status bind_outputs(balun_nr_reception *slot, balun_error *err) {
  const balun_engine_info *info = slot->receiver->chain.info;
  size_t size_bytes = 0;
  for (int o = BALUN_NR_OUT_HARQ - 1; o >= 0; o--) {
    slot->output_at[o] = balun_nr_aligned(size_bytes);
    size_bytes = slot->output_at[o] + balun_port_bytes(&info->outputs[o]);
  }
  BALUN_TRY(balun_nr_mirror_create(info->device, size_bytes, &slot->outputs, err));

  for (int o = 0; o < info->n_outputs; o++) {
    void *memory = o == BALUN_NR_OUT_HARQ ? slot->receiver->harq_memory
                                          : slot->outputs.device + slot->output_at[o];
    BALUN_TRY(balun_context_bind_output(slot->context, o, memory,
                                        balun_port_bytes(&info->outputs[o]), err));
  }
  return BALUN_OK;
}

static balun_status bind_inputs(balun_nr_reception *slot, balun_error *err) {
  const balun_nr_receiver *receiver = slot->receiver;
  const balun_engine_info *info = receiver->chain.info;
  balun_nr_mirror *mirrors[] = {&slot->grid, &slot->plan, &slot->erased};

  for (int i = 0; i < info->n_inputs; i++) {
    size_t size_bytes = balun_port_bytes(&info->inputs[i]);
    if (i < BALUN_NR_IN_WEIGHTS)
      BALUN_TRY(balun_nr_mirror_create(info->device, size_bytes, mirrors[i], err));
    const void *memory = i < BALUN_NR_IN_WEIGHTS
                             ? mirrors[i]->device
                             : receiver->device_weights[i - BALUN_NR_IN_WEIGHTS];
    BALUN_TRY(balun_context_bind_input(slot->context, i, memory, size_bytes, err));
  }
  return BALUN_OK;
}

static balun_status set_up(balun_nr_reception *slot, balun_queue *queue, balun_error *err) {
  int n_rows = slot->receiver->chain.coding.transport_blocks;
  slot->grants = calloc(n_rows, sizeof *slot->grants);
  slot->keepings = calloc(n_rows, sizeof *slot->keepings);
  slot->rows = calloc(n_rows, sizeof *slot->rows);
  slot->results = calloc(n_rows, sizeof *slot->results);
  if (!slot->grants || !slot->keepings || !slot->rows || !slot->results)
    return balun_no_memory(err);

  balun_engine *engine = slot->receiver->chain.engine;
  BALUN_TRY(queue ? balun_context_create_on(engine, queue, &slot->context, err)
                  : balun_context_create(engine, &slot->context, err));
  BALUN_TRY(balun_nr_receiver_make_memory(slot->receiver, err));
  BALUN_TRY(bind_inputs(slot, err));
  return bind_outputs(slot, err);
}

balun_status balun_nr_reception_create(balun_nr_receiver *receiver, balun_nr_reception **out,
                                       balun_error *err) {
  return balun_nr_reception_create_on(receiver, NULL, out, err);
}

balun_status balun_nr_reception_create_on(balun_nr_receiver *receiver, balun_queue *queue,
                                          balun_nr_reception **out, balun_error *err) {
  balun_nr_reception *slot = calloc(1, sizeof *slot);
  if (!slot)
    return balun_no_memory(err);
  slot->receiver = receiver;
  slot->next = receiver->receptions;
  receiver->receptions = slot;

  balun_status status = set_up(slot, queue, err);
  if (status == BALUN_OK)
    *out = slot;
  else
    balun_nr_reception_destroy(slot);
  return status;
}

// Whether the block's buffer holds, when its turn comes, the soft bits of some other block.
static bool finds_other_block(const balun_nr_keeping *keeping) {
  return keeping->buffer >= 0 && (keeping->transmissions == 1 || keeping->is_stale);
}

// The block that next uses that buffer, among the slots that are prepared after this one.
static balun_nr_keeping *next_user(const balun_nr_reception *slot, int buffer) {
  balun_nr_keeping *next = NULL;
  uint64_t nearest = UINT64_MAX;
  for (const balun_nr_reception *other = slot->receiver->receptions; other; other = other->next) {
    bool is_nearer =
        other->state == PREPARED && other->number > slot->number && other->number < nearest;
    for (int i = 0; is_nearer && i < other->count; i++)
      if (other->keepings[i].buffer == buffer) {
        next = &other->keepings[i];
        nearest = other->number;
      }
  }
  return next;
}

// A slot that goes before its turn cannot wipe its buffers, as earlier slots have yet to use them.
static void leave_wiping_to_others(const balun_nr_reception *slot) {
  for (const balun_nr_keeping *k = slot->keepings; k < slot->keepings + slot->count; k++) {
    if (!finds_other_block(k))
      continue;
    balun_nr_keeping *next = next_user(slot, k->buffer);
    if (next)
      next->is_stale = true;
    else
      balun_nr_harq_drop(&slot->receiver->harq, k->buffer);
  }
}

void balun_nr_reception_destroy(balun_nr_reception *slot) {
  if (!slot)
    return;
  if (slot->state == PREPARED && balun_nr_reception_skip(slot, NULL) != BALUN_OK)
    leave_wiping_to_others(slot);
  if (slot->state == STARTED)
    balun_nr_reception_wait(slot, NULL, NULL);
  balun_context_destroy(slot->context);

  balun_nr_reception **link = &slot->receiver->receptions;
  while (*link != slot)
    link = &(*link)->next;
  *link = slot->next;

  balun_device *device = slot->receiver->chain.info->device;
  balun_nr_mirror_destroy(device, &slot->grid);
  balun_nr_mirror_destroy(device, &slot->plan);
  balun_nr_mirror_destroy(device, &slot->erased);
  balun_nr_mirror_destroy(device, &slot->outputs);
  free(slot->grants);
  free(slot->keepings);
  free(slot->rows);
  free(slot->results);
  free(slot);
}

balun_status balun_nr_receptions_drain(balun_nr_reception *list, balun_error *err) {
  for (balun_nr_reception *slot = list; slot; slot = slot->next)
    if (slot->state == STARTED)
      BALUN_TRY(balun_context_wait(slot->context, err));
  return BALUN_OK;
}

balun_nr_buffers balun_nr_reception_buffers(const balun_nr_reception *slot) {
  return (balun_nr_buffers){slot->grid.host, slot->grid.device, (bool *)slot->erased.host,
                            (bool *)slot->erased.device, slot->context};
}

// ---- Preparing

static balun_status expect(const balun_nr_reception *slot, slot_state state, balun_error *err) {
  static const char *const names[] = {"is not prepared", "is prepared, and has not started",
                                      "has started, and has not been waited for"};
  if (slot->state == state)
    return BALUN_OK;
  return balun_fail(err, BALUN_INVALID, "the slot %s", names[slot->state]);
}

// The slot will never write its buffers, so they can no longer be trusted to be of its blocks.
static void release_buffers(const balun_nr_reception *slot) {
  for (int i = 0; i < slot->count; i++)
    balun_nr_harq_release(&slot->receiver->harq, slot->number, slot->keepings[i].buffer);
}

static balun_status plan_harq(balun_nr_reception *slot, const balun_nr_config *configs,
                              balun_error *err) {
  balun_nr_receiver *receiver = slot->receiver;
  int first = 0;
  while (first < slot->count && configs[first].harq.process == BALUN_NR_UNSET)
    first++;
  if (first == slot->count)
    return BALUN_OK;
  if (!receiver->harq.n_buffers)
    return balun_nr_blame(
        balun_nr_unsupported(&configs[first], err, "harq.process",
                             "needs bounds.harq_processes of at least 1, but it is 0"),
        first, slot->count, err);

  balun_nr_harq_assign(&receiver->harq, slot->number, slot->count, configs, slot->grants,
                       slot->keepings);
  return balun_nr_chain_replan(&receiver->chain, slot->count, configs, slot->grants, slot->keepings,
                               (int32_t *)slot->plan.host, err);
}

balun_status balun_nr_reception_prepare(balun_nr_reception *slot, int count,
                                        const balun_nr_config *configs, balun_error *err) {
  balun_nr_receiver *receiver = slot->receiver;
  BALUN_TRY(expect(slot, IDLE, err));
  BALUN_TRY(balun_nr_chain_plan(&receiver->chain, count, configs, slot->grants, slot->keepings,
                                (int32_t *)slot->plan.host, err));

  slot->count = count;
  slot->number = ++receiver->n_prepared;
  slot->payload_bytes = 0;
  for (int i = 0; i < count; i++) {
    slot->rows[i] = balun_nr_row(&receiver->chain, &configs[i], &slot->grants[i]);
    slot->payload_bytes += slot->grants[i].tb_size / 8;
  }

  balun_status status = plan_harq(slot, configs, err);
  if (status == BALUN_OK)
    status = balun_nr_mirror_send(slot->context, &slot->plan, slot->plan.size_bytes, err);
  if (status == BALUN_OK)
    slot->state = PREPARED;
  else
    release_buffers(slot);
  return status;
}

// ---- Starting

static balun_status check_turn(const balun_nr_reception *slot, balun_error *err) {
  BALUN_TRY(expect(slot, PREPARED, err));
  if (!slot->receiver->harq.n_buffers)
    return BALUN_OK;

  for (const balun_nr_reception *other = slot->receiver->receptions; other; other = other->next)
    if (other->state == PREPARED && other->number < slot->number)
      return balun_fail(err, BALUN_INVALID,
                        "a slot that was prepared earlier must first be started or skipped");
  return BALUN_OK;
}

static balun_status bind_samples(const balun_nr_reception *slot, int input,
                                 const balun_nr_mirror *own, const void *given, bool on_device,
                                 balun_error *err) {
  if (!on_device && own->device != own->host) {
    BALUN_TRY(balun_context_write(slot->context, own->device, given, own->size_bytes, err));
    given = own->device;
  }
  return balun_context_bind_input(slot->context, input, given, own->size_bytes, err);
}

static balun_status wipe(const balun_nr_reception *slot, const balun_nr_keeping *keeping,
                         balun_error *err) {
  const size_t block_bytes = BALUN_NR_HARQ_BLOCK_SIZE * sizeof(int16_t);
  size_t offset = block_bytes * keeping->buffer * slot->receiver->chain.buffer_blocks;
  return balun_queue_fill(balun_context_queue(slot->context),
                          (char *)slot->receiver->harq_memory + offset, 0,
                          block_bytes * keeping->segmentation.blocks, err);
}

static balun_status run_in_turn(const balun_nr_reception *slot, balun_error *err) {
  balun_event *written = slot->receiver->harq_written;
  if (!written)
    return balun_context_run(slot->context, err);

  balun_queue *queue = balun_context_queue(slot->context);
  BALUN_TRY(balun_queue_await(queue, written, err));
  for (int i = 0; i < slot->count; i++)
    if (slot->keepings[i].is_stale)
      BALUN_TRY(wipe(slot, &slot->keepings[i], err));
  BALUN_TRY(balun_context_run(slot->context, err));
  return balun_queue_record(queue, written, err);
}

balun_status balun_nr_reception_start(balun_nr_reception *slot, const balun_nr_samples *samples,
                                      balun_error *err) {
  BALUN_TRY(check_turn(slot, err));
  if (!samples->grid)
    return balun_fail(err, BALUN_INVALID, "the samples have no grid");

  const void *erased = samples->erased ? samples->erased : slot->receiver->nothing_erased;
  BALUN_TRY(bind_samples(slot, BALUN_NR_IN_GRID, &slot->grid, samples->grid,
                         samples->grid_on_device, err));
  BALUN_TRY(bind_samples(slot, BALUN_NR_IN_ERASED, &slot->erased, erased,
                         samples->erased_on_device || !samples->erased, err));
  BALUN_TRY(run_in_turn(slot, err));

  size_t used_bytes = slot->output_at[BALUN_NR_OUT_PAYLOAD] + slot->payload_bytes;
  BALUN_TRY(balun_nr_mirror_fetch(slot->context, &slot->outputs, used_bytes, err));
  slot->state = STARTED;
  return BALUN_OK;
}

// Later slots may be planned to combine with the blocks that this one was to begin. What their
// buffers hold is of other blocks, and is wiped.
static balun_status wipe_new_buffers(const balun_nr_reception *slot, balun_error *err) {
  const balun_nr_receiver *receiver = slot->receiver;
  balun_queue *queue = balun_context_queue(slot->context);

  BALUN_TRY(balun_queue_await(queue, receiver->harq_written, err));
  for (const balun_nr_keeping *k = slot->keepings; k < slot->keepings + slot->count; k++)
    if (finds_other_block(k))
      BALUN_TRY(wipe(slot, k, err));
  return balun_queue_record(queue, receiver->harq_written, err);
}

balun_status balun_nr_reception_skip(balun_nr_reception *slot, balun_error *err) {
  BALUN_TRY(check_turn(slot, err));
  slot->state = IDLE;

  // The plan's copy must be over before the next one is written.
  BALUN_TRY(balun_context_wait(slot->context, err));
  return slot->receiver->harq_written ? wipe_new_buffers(slot, err) : BALUN_OK;
}

// ---- Results

bool balun_nr_reception_done(balun_nr_reception *slot) {
  return slot->state != STARTED || balun_context_done(slot->context);
}

static const void *output(const balun_nr_reception *slot, int number) {
  return slot->outputs.host + slot->output_at[number];
}

static void gather_results(balun_nr_reception *slot) {
  const uint8_t *payload = output(slot, BALUN_NR_OUT_PAYLOAD);
  const balun_nr_outcome *outcomes = output(slot, BALUN_NR_OUT_TRANSPORT_BLOCKS);
  const balun_nr_outcome *blocks = output(slot, BALUN_NR_OUT_CODE_BLOCKS);
  const float *sinr = output(slot, BALUN_NR_OUT_SINR), *timing = output(slot, BALUN_NR_OUT_TIMING);
  const float *frequency = output(slot, BALUN_NR_OUT_FREQUENCY);

  for (int i = 0; i < slot->count; i++) {
    const balun_nr_keeping *keeping = &slot->keepings[i];
    int row = slot->rows[i];
    slot->results[i] = (balun_nr_result){
        .payload = payload,
        .blocks = blocks,
        .tb_size = slot->grants[i].tb_size,
        .crc_ok = outcomes[row].crc_ok,
        .n_blocks = keeping->segmentation.blocks,
        .failed_blocks = outcomes[row].failed_blocks,
        .iterations = outcomes[row].iterations,
        .transmissions = keeping->transmissions,
        .sinr_db = sinr[row],
        .timing_offset_us = timing[row],
        .frequency_offset_hz = frequency[row],
    };
    payload += slot->grants[i].tb_size / 8;
    blocks += keeping->segmentation.blocks;

    if (outcomes[row].crc_ok)
      balun_nr_harq_release(&slot->receiver->harq, slot->number, keeping->buffer);
  }
}

balun_status balun_nr_reception_wait(balun_nr_reception *slot, const balun_nr_result **out,
                                     balun_error *err) {
  BALUN_TRY(expect(slot, STARTED, err));
  slot->state = IDLE;
  balun_status status = balun_context_wait(slot->context, err);
  if (status != BALUN_OK) {
    release_buffers(slot);
    return status;
  }

  gather_results(slot);
  if (out)
    *out = slot->results;
  return BALUN_OK;
}

balun_status balun_nr_receive(balun_nr_reception *slot, int count, const balun_nr_config *configs,
                              const void *grid, const balun_nr_result **out, balun_error *err) {
  BALUN_TRY(balun_nr_reception_prepare(slot, count, configs, err));
  balun_status status = balun_nr_reception_start(slot, &(balun_nr_samples){.grid = grid}, err);
  if (status == BALUN_OK)
    return balun_nr_reception_wait(slot, out, err);
  balun_nr_reception_skip(slot, NULL);
  return status;
}

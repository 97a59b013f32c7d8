// Uplink slots that are made before the clock starts, so that the radio then needs no device: one
// period of what the MAC will grant, or the grids of a recording.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "files/files.h"
#include "fronthaul/talker.h"

static balun_status allocate(balun_talker *talker, int64_t n_slots, balun_error *err) {
  talker->n_ready = n_slots;
  talker->ready = balun_station_allocate((size_t)n_slots, balun_talker_slot_bytes(talker), err);
  return talker->ready ? BALUN_OK : err->status;
}

// ---- The MAC's grants

static balun_status add_cell(const balun_station *station, balun_told_slot *slot, int cell,
                             balun_error *err) {
  const balun_scenario *s = station->scenario;
  balun_fapi_grant grants[BALUN_MAX_UES];
  int count = 0;

  for (int ue = 0; ue < s->n_ues; ue++) {
    if (!s->ues[ue].has[BALUN_UPLINK_GRANT])
      continue;
    balun_fapi_grant *grant = &grants[count];
    *grant = balun_scenario_grant(s, station->first_cell + cell, ue, BALUN_UPLINK_GRANT);
    grant->handle = (uint32_t)slot->number;
    slot->payloads[slot->list.count + count++] =
        balun_payload(station->first_cell + cell, BALUN_UPLINK, grant);
  }
  return balun_grant_list_add(&slot->list, slot->number, cell, count, grants, err);
}

balun_status balun_talker_prepare_period(balun_talker *talker, balun_error *err) {
  const balun_station *station = talker->wire->station;
  balun_told_slot *slot = talker->slots;
  BALUN_TRY(allocate(talker, balun_period_slots(&station->scenario->time), err));

  for (slot->number = 0; slot->number < talker->n_ready; slot->number++) {
    if (balun_scenario_kind(station->scenario, slot->number, BALUN_UPLINK) != BALUN_UPLINK_GRANT)
      continue;

    slot->list.count = 0;
    for (int cell = 0; cell < station->cells; cell++)
      BALUN_TRY(add_cell(station, slot, cell, err));
    BALUN_TRY(balun_signal_start(talker, slot, err));
    BALUN_TRY(balun_queue_wait(balun_signal_queue(&slot->signal), err));

    size_t size_bytes = balun_talker_slot_bytes(talker);
    memcpy(talker->ready + slot->number * size_bytes, balun_packer_data(slot->signal.packer),
           size_bytes);
  }
  return BALUN_OK;
}

// ---- A recording

static balun_status check_recording(const balun_scenario *s, const balun_host_array *grids,
                                    balun_error *err) {
  const balun_shape *shape = &grids->shape;
  const int64_t *last = shape->dims + shape->rank;
  if (grids->dtype == BALUN_C64 && (shape->rank == 3 || shape->rank == 4) &&
      balun_shape_elements(shape) && last[-3] == s->antennas && last[-2] == BALUN_NR_SYMBOLS &&
      last[-1] == 12 * s->setup.n_prb)
    return BALUN_OK;
  return balun_cli_fail(err, BALUN_INVALID,
                        "%s is %s: expected complex64[slots,%d,14,%d], or one slot",
                        s->recording.text, balun_cli_name_type(grids->dtype, shape).text,
                        s->antennas, 12 * s->setup.n_prb);
}

// The least power of two that brings the peak within the wire's range, so it rounds nothing twice.
static float choose_unit(const balun_scenario *s, const balun_host_array *grids) {
  const float *reals = grids->data;
  float peak = 0x1p-100f;
  for (size_t i = 0; i < balun_host_array_bytes(grids) / sizeof *reals; i++)
    peak = isfinite(reals[i]) ? fmaxf(peak, fabsf(reals[i])) : peak;

  int bits = s->setup.format.compression == BALUN_BLOCK_FLOAT ? 16 : s->setup.format.width;
  return ldexpf(1, ilogbf(peak) + 2 - bits);
}

// Every cell hears the same.
static balun_status pack_recording(balun_talker *talker, const balun_host_array *grids,
                                   balun_packer *packer, balun_error *err) {
  int cells = talker->wire->station->cells;
  size_t cell_bytes = balun_talker_slot_bytes(talker) / (size_t)cells;
  BALUN_TRY(allocate(talker, grids->shape.rank == 4 ? grids->shape.dims[0] : 1, err));

  size_t grid_bytes = balun_host_array_bytes(grids) / (size_t)talker->n_ready;
  for (int64_t number = 0; number < talker->n_ready; number++) {
    BALUN_TRY(balun_packer_run(packer, (const char *)grids->data + number * grid_bytes, err));
    for (int cell = 0; cell < cells; cell++)
      memcpy(talker->ready + (number * cells + cell) * cell_bytes, balun_packer_data(packer),
             cell_bytes);
  }
  return BALUN_OK;
}

static balun_status pack_on_cpu(balun_talker *talker, const balun_host_array *grids,
                                balun_error *err) {
  const balun_scenario *s = talker->wire->station->scenario;
  BALUN_TRY(check_recording(s, grids, err));

  balun_device *cpu;
  balun_queue *queue;
  BALUN_TRY(balun_device_open("cpu", &cpu, err));
  BALUN_TRY(balun_queue_create(cpu, &queue, err));

  balun_packer *packer = NULL;
  balun_fronthaul_grid grid = {1, s->antennas, s->setup.n_prb, BALUN_C64, choose_unit(s, grids)};
  balun_status status = balun_packer_create(&grid, s->setup.format, queue, &packer, err);
  if (status == BALUN_OK)
    status = pack_recording(talker, grids, packer, err);

  balun_packer_destroy(packer);
  balun_queue_destroy(queue);
  return status;
}

balun_status balun_talker_load_recording(balun_talker *talker, balun_error *err) {
  balun_host_array grids = {0};
  balun_status status = balun_cli_read_array(talker->wire->station->scenario->recording.text,
                                             BALUN_C64, BALUN_MOST_ARRAY_BYTES, &grids, err);
  if (status == BALUN_OK)
    status = pack_on_cpu(talker, &grids, err);
  free(grids.data);
  return status;
}

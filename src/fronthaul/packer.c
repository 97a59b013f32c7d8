// A grid on the device goes in, and its PRBs come out in pinned memory as they go on the wire.
#include <stdlib.h>

#include "base/error.h"
#include "fronthaul/kernels.h"

struct balun_packer {
  balun_device *device;
  balun_context *context;
  size_t grid_bytes, data_bytes;
  void *host_data, *device_data; // the second is NULL on a CPU, which writes the first
};

static balun_status prepare(balun_packer *p, const balun_fronthaul_grid *grid,
                            balun_iq_format format, balun_queue *queue, balun_error *err) {
  BALUN_TRY(balun_pack_context(grid, format, queue, &p->context, err));
  p->grid_bytes = balun_fronthaul_grid_bytes(grid);
  p->data_bytes =
      (size_t)(balun_page_entries(grid) * BALUN_ORAN_SYMBOLS * balun_iq_prb_bytes(format));

  BALUN_TRY(balun_memory_allocate_host(p->device, p->data_bytes, &p->host_data, err));
  if (balun_device_describe(p->device)->kind != BALUN_DEVICE_CPU)
    BALUN_TRY(balun_memory_allocate(p->device, p->data_bytes, &p->device_data, err));

  void *data = p->device_data ? p->device_data : p->host_data;
  return balun_context_bind_output(p->context, 0, data, p->data_bytes, err);
}

balun_status balun_packer_create(const balun_fronthaul_grid *grid, balun_iq_format format,
                                 balun_queue *queue, balun_packer **out, balun_error *err) {
  balun_packer *packer = calloc(1, sizeof *packer);
  if (!packer)
    return balun_no_memory(err);
  packer->device = balun_queue_device(queue);

  balun_status status = prepare(packer, grid, format, queue, err);
  if (status == BALUN_OK)
    *out = packer;
  else
    balun_packer_destroy(packer);
  return status;
}

void balun_packer_destroy(balun_packer *packer) {
  if (!packer)
    return;

  balun_context_destroy(packer->context);
  balun_memory_free_host(packer->device, packer->host_data);
  balun_memory_free(packer->device, packer->device_data);
  free(packer);
}

balun_status balun_packer_run(balun_packer *packer, const void *grid, balun_error *err) {
  BALUN_TRY(balun_context_bind_input(packer->context, 0, grid, packer->grid_bytes, err));
  BALUN_TRY(balun_context_run(packer->context, err));
  if (!packer->device_data)
    return BALUN_OK;
  return balun_context_read(packer->context, packer->device_data, packer->host_data,
                            packer->data_bytes, err);
}

const uint8_t *balun_packer_data(const balun_packer *packer) {
  return packer->host_data;
}

// Memory of a device that is mapped twice, back to back, so that any stretch of a ring buffer up to
// its whole size is contiguous.
#ifndef BALUN_DEVICE_RING_H
#define BALUN_DEVICE_RING_H

#include "device/backend.h"

typedef struct balun_ring {
  char *memory; // byte i is also byte i + size_bytes
  size_t size_bytes;
} balun_ring;

// The size is rounded up to what the device can map. The contents are undefined.
balun_status balun_ring_create(balun_device *device, size_t least_bytes, balun_ring *out,
                               balun_error *err);
// No queued work may still use it. A zeroed ring is fine.
void balun_ring_destroy(balun_device *device, const balun_ring *ring);

// The two above, on CUDA.
balun_status balun_cuda_create_ring(balun_device *device, size_t least_bytes, balun_ring *out,
                                    balun_error *err);
void balun_cuda_destroy_ring(balun_device *device, const balun_ring *ring);

#endif

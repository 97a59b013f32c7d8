// A libFuzzer target for CUDA's fat binaries: any bytes give text or a reason.
#include <stdlib.h>
#include <string.h>

#include "core/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  balun_cu_units units = {0};

  // The second time, it is joined to the first.
  for (int i = 0; i < 2; i++) {
    cudaError_t result = balun_cu_read_image(data, size_bytes, &units);
    if (result ? !units.trouble : strlen(units.text) != units.length)
      abort();
  }
  free(units.text);
  return 0;
}

// A libFuzzer target for the StableHLO reader: any text gives a sound graph or a message.
#include <stdint.h>
#include <stdlib.h>

#include "balun/stablehlo.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  balun_graph *g;
  balun_error err = {0};
  balun_status status = balun_stablehlo_read((const char *)data, size_bytes, "fuzz", &g, &err);
  if (status ? g || err.status != status || !err.message[0] : balun_graph_check(g, NULL))
    abort();
  balun_graph_destroy(g);
  return 0;
}

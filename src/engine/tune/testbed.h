// Where the tuner tries plans of one graph: inputs on the device, memory for the outputs, and the
// outputs of the default plan, which every other plan has to reproduce.
#ifndef BALUN_ENGINE_TUNE_TESTBED_H
#define BALUN_ENGINE_TUNE_TESTBED_H

#include "engine/engine.h"

typedef struct balun_testbed_port {
  size_t size_bytes;
  void *memory; // the device's
  void *wanted; // of an output, on the host
} balun_testbed_port;

// Zero is an empty one.
typedef struct balun_testbed {
  balun_arena arena;
  balun_device *device;
  int64_t sizes[BALUN_MAX_SIZES];
  int n_ports;
  balun_testbed_port *ports; // the inputs, then the outputs
  unsigned char *staging;    // host memory for the largest port
} balun_testbed;

// Runs `reference` once. `examples` may be NULL. Close the testbed even if this fails.
balun_status balun_testbed_open(balun_testbed *bed, balun_engine *reference,
                                const balun_example *examples, balun_error *err);
void balun_testbed_close(balun_testbed *bed);

// Whether the engine runs, and gives the reference's outputs but for the order of sums.
bool balun_testbed_accepts(balun_testbed *bed, balun_engine *engine);
balun_status balun_testbed_time(const balun_testbed *bed, balun_engine *engine, double *device_us,
                                balun_error *err);

#endif

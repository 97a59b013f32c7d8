// Running an engine on the tuner's inputs, to check it or to time it. All engines share the ports'
// memory, and each gets a context only for as long as it runs, so many plans need no more scratch
// memory than the largest.
#include "engine/tune/testbed.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "graph/scalar.h"

static const double timing_seconds = 0.03;

// ---- Inputs

// Checks an example's shape, and takes the run-time sizes that no earlier example gave.
static balun_status take_sizes(balun_testbed *bed, const balun_port *port, const balun_shape *shape,
                               bool *given, balun_error *err) {
  if (shape->rank != port->shape.rank)
    return balun_fail(err, BALUN_INVALID, "the example for input '%s' has %d axes: expected %d",
                      port->name, shape->rank, port->shape.rank);

  for (int axis = 0; axis < shape->rank; axis++) {
    int size = port->sizes[axis];
    int64_t length = shape->dims[axis];
    int64_t most = size < 0 ? port->shape.dims[axis] : bed->sizes[size];
    bool is_free = size >= 0 && !given[size];
    if (length > most || length < (is_free ? 0 : most))
      return balun_fail(err, BALUN_INVALID,
                        "the example for input '%s' has length %lld on axis %d: expected %s%lld",
                        port->name, (long long)length, axis, is_free ? "0 to " : "",
                        (long long)most);
    if (is_free) {
      bed->sizes[size] = length;
      given[size] = true;
    }
  }
  return BALUN_OK;
}

static balun_status choose_sizes(balun_testbed *bed, const balun_engine_info *info,
                                 const balun_example *examples, balun_error *err) {
  for (int i = 0; i < info->n_sizes; i++)
    bed->sizes[i] = info->sizes[i].bound;

  bool given[BALUN_MAX_SIZES] = {0};
  for (int i = 0; examples && i < info->n_inputs; i++)
    if (examples[i].data)
      BALUN_TRY(take_sizes(bed, &info->inputs[i], &examples[i].shape, given, err));
  return BALUN_OK;
}

// Numbers in [-1, 1]. Integers may be indices, counts or shifts, so they are 0 to 3.
static void make_up(balun_dtype dtype, void *array, size_t size_bytes, int seed) {
  unsigned short state[3] = {0x330e, (unsigned short)seed, 0xba1};
  balun_dtype part = balun_dtype_real(dtype);
  double low = -1, width = 2;
  if (balun_dtype_is(part, BALUN_BITS)) {
    low = 0;
    width = part == BALUN_BOOL ? 2 : 4;
  }

  int64_t count = (int64_t)(size_bytes / balun_dtype_size(part));
  for (int64_t i = 0; i < count; i++) {
    double value = low + width * erand48(state);
    balun_element_store(part, array, i, balun_element_of(part, low == 0 ? floor(value) : value));
  }
}

static balun_status allocate_ports(balun_testbed *bed, const balun_engine *engine,
                                   balun_error *err) {
  BALUN_CATCH(&bed->arena, balun_pass_on(&bed->arena, err));
  bed->ports = BALUN_NEW(&bed->arena, balun_testbed_port, engine->n_ports);
  bed->n_ports = engine->n_ports;

  int64_t largest_bytes = 0;
  for (int i = 0; i < bed->n_ports; i++) {
    balun_testbed_port *port = &bed->ports[i];
    balun_shape shape = balun_engine_port_shape(engine, i, bed->sizes);
    port->size_bytes = balun_array_bytes(engine->ports[i].dtype, &shape);
    largest_bytes = balun_max(largest_bytes, (int64_t)port->size_bytes);

    BALUN_TRY(balun_memory_allocate(bed->device, port->size_bytes, &port->memory, err));
    if (i >= engine->info.n_inputs)
      port->wanted = balun_allocate(&bed->arena, port->size_bytes, 1);
  }
  bed->staging = balun_allocate(&bed->arena, (size_t)largest_bytes, 1);
  return BALUN_OK;
}

static balun_status write_inputs(balun_testbed *bed, const balun_engine_info *info,
                                 const balun_example *examples, balun_error *err) {
  for (int i = 0; i < info->n_inputs; i++) {
    const balun_testbed_port *port = &bed->ports[i];
    const void *data = examples ? examples[i].data : NULL;
    if (!data)
      make_up(info->inputs[i].dtype, bed->staging, port->size_bytes, i);
    BALUN_TRY(balun_memory_write(bed->device, port->memory, data ? data : bed->staging,
                                 port->size_bytes, err));
  }
  return BALUN_OK;
}

// ---- Running

static balun_status bind_all(const balun_testbed *bed, const balun_engine_info *info,
                             balun_context *context, balun_error *err) {
  for (int i = 0; i < info->n_sizes; i++)
    BALUN_TRY(balun_context_set_size(context, i, bed->sizes[i], err));

  const balun_testbed_port *port = bed->ports;
  for (int i = 0; i < info->n_inputs; i++, port++)
    BALUN_TRY(balun_context_bind_input(context, i, port->memory, port->size_bytes, err));
  for (int i = 0; i < info->n_outputs; i++, port++)
    BALUN_TRY(balun_context_bind_output(context, i, port->memory, port->size_bytes, err));
  return BALUN_OK;
}

// Runs once, or with `timing` many times.
static balun_status run(const balun_testbed *bed, balun_engine *engine, balun_timing *timing,
                        balun_error *err) {
  balun_context *context = NULL;
  BALUN_TRY(balun_context_create(engine, &context, err));

  balun_status status = bind_all(bed, &engine->info, context, err);
  if (status == BALUN_OK)
    status = timing ? balun_context_benchmark(context, timing_seconds, timing, err)
                    : balun_context_run(context, err);
  if (status == BALUN_OK)
    status = balun_context_wait(context, err);
  balun_context_destroy(context);
  return status;
}

balun_status balun_testbed_time(const balun_testbed *bed, balun_engine *engine, double *device_us,
                                balun_error *err) {
  balun_timing timing = {0};
  BALUN_TRY(run(bed, engine, &timing, err));
  *device_us = fmax(timing.device_us, 1e-3); // times are divided by each other
  return BALUN_OK;
}

balun_status balun_testbed_open(balun_testbed *bed, balun_engine *reference,
                                const balun_example *examples, balun_error *err) {
  bed->device = reference->info.device;
  BALUN_TRY(choose_sizes(bed, &reference->info, examples, err));
  BALUN_TRY(allocate_ports(bed, reference, err));
  BALUN_TRY(write_inputs(bed, &reference->info, examples, err));

  BALUN_TRY(run(bed, reference, NULL, err));
  for (int i = reference->info.n_inputs; i < bed->n_ports; i++) {
    const balun_testbed_port *port = &bed->ports[i];
    BALUN_TRY(balun_memory_read(bed->device, port->memory, port->wanted, port->size_bytes, err));
  }
  return BALUN_OK;
}

void balun_testbed_close(balun_testbed *bed) {
  for (int i = 0; i < bed->n_ports; i++)
    balun_memory_free(bed->device, bed->ports[i].memory);
  balun_arena_release(&bed->arena);
}

// ---- Comparing

// A few units in the last place of 16-bit floats, whose sums are done in 32 bits. The wider types
// have room for long sums and for the condition of a solve.
static double tolerance_of(balun_dtype part) {
  switch (part) {
  case BALUN_BF16:
    return 2e-2;
  case BALUN_F16:
    return 4e-3;
  case BALUN_F32:
    return 5e-4;
  default:
    return 1e-9;
  }
}

// The mean magnitude of the finite elements.
static double typical_size(balun_dtype part, const void *array, int64_t count) {
  double mean = 0;
  for (int64_t i = 0; i < count; i++) {
    double x = balun_element_load(part, array, i).re;
    mean += isfinite(x) ? fabs(x) / (double)count : 0;
  }
  return mean;
}

// An element that is small by cancellation has the error of a typical one. Integers must be equal.
static bool agree(balun_dtype dtype, const void *got, const void *wanted, size_t size_bytes) {
  balun_dtype part = balun_dtype_real(dtype);
  int64_t count = (int64_t)(size_bytes / balun_dtype_size(part));
  double tolerance = tolerance_of(part), typical = typical_size(part, wanted, count);

  for (int64_t i = 0; i < count; i++) {
    balun_element x = balun_element_load(part, got, i), y = balun_element_load(part, wanted, i);
    bool close = isfinite(y.re) ? fabs(x.re - y.re) <= tolerance * (fabs(y.re) + typical)
                                : x.re == y.re || (isnan(x.re) && isnan(y.re));
    if (!close || x.integer != y.integer)
      return false;
  }
  return true;
}

// Else a plan that left an element unwritten would pass on what the last plan wrote there.
static balun_status spoil_output(balun_testbed *bed, const balun_testbed_port *port) {
  const unsigned char *wanted = port->wanted;
  for (size_t i = 0; i < port->size_bytes; i++)
    bed->staging[i] = (unsigned char)~wanted[i];
  return balun_memory_write(bed->device, port->memory, bed->staging, port->size_bytes, NULL);
}

bool balun_testbed_accepts(balun_testbed *bed, balun_engine *engine) {
  for (int i = engine->info.n_inputs; i < bed->n_ports; i++)
    if (spoil_output(bed, &bed->ports[i]) != BALUN_OK)
      return false;
  if (run(bed, engine, NULL, NULL) != BALUN_OK)
    return false;

  for (int i = engine->info.n_inputs; i < bed->n_ports; i++) {
    const balun_testbed_port *port = &bed->ports[i];
    balun_status status =
        balun_memory_read(bed->device, port->memory, bed->staging, port->size_bytes, NULL);
    if (status != BALUN_OK ||
        !agree(engine->ports[i].dtype, bed->staging, port->wanted, port->size_bytes))
      return false;
  }
  return true;
}

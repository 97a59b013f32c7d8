// The inside of an engine. Every one is made from an image, whether that was just compiled, found
// in the cache or saved, so all three behave alike.
#ifndef BALUN_ENGINE_ENGINE_H
#define BALUN_ENGINE_ENGINE_H

#include <stdatomic.h>

#include "balun/engine.h"
#include "engine/image.h"
#include "engine/unroll.h"

// For each axis of a port, its length in terms of the run-time sizes, or NULL where it is static.
typedef struct balun_port_lengths {
  const balun_index *of_axis[BALUN_MAX_RANK];
} balun_port_lengths;

struct balun_engine {
  atomic_int references; // the user's, and one for each context
  balun_arena arena;
  balun_index_pool pool;
  balun_blob bytes;
  balun_image image; // points into `bytes`
  balun_engine_info info;
  balun_dispatch_list dispatches;

  // The inputs, then the outputs.
  int n_ports;
  balun_port *ports;
  balun_port_lengths *lengths;

  // On the device, unless it only compiles.
  int n_loaded;
  balun_executable **kernels;
  char *constants;
};

// Takes `bytes`, even if it fails, and calls them `name` in messages. The engine is not usable
// until balun_engine_prepare has succeeded.
balun_status balun_engine_decode(balun_blob bytes, const char *name, balun_device *device,
                                 balun_engine **out, balun_error *err);
// Describes the ports and loads the kernels. Fails if the image has no code that suits the device.
balun_status balun_engine_prepare(balun_engine *engine, balun_error *err);
// After that has failed, takes code for a narrower processor of the family, if the image has it.
bool balun_engine_prepare_narrower(balun_engine *engine);
// Decodes and prepares.
balun_status balun_engine_from_image(balun_blob bytes, balun_device *device, balun_engine **out,
                                     balun_error *err);

// Compiles the kernels of a program that was scheduled from `graph`, a serialized one.
balun_status balun_engine_build(balun_bytes graph, const balun_program *program,
                                balun_device *device, balun_engine **out, balun_error *err);

// Serializes a graph into the arena.
balun_status balun_portable_graph(balun_arena *arena, const balun_graph *graph, balun_bytes *out,
                                  balun_error *err);

// Gives a new engine a copy of `note` and passes it on to `out`, or destroys it.
balun_status balun_engine_with_note(balun_engine *engine, const char *note, balun_engine **out,
                                    balun_error *err);

// The shape of a port at these run-time sizes.
balun_shape balun_engine_port_shape(const balun_engine *engine, int port, const int64_t *sizes);

static inline balun_source balun_source_of(const balun_launch *launch) {
  return (balun_source){launch->name, launch->source, (size_t)launch->local_bytes,
                        .takes_offsets = true};
}

// The call of one of its kernels, but for the pointers themselves and the scalars.
balun_kernel_call balun_call_of(const balun_engine *engine, int launch);

double balun_sort_for_median(double *samples, int count);

// Zeroed memory of the device, with BALUN_SLACK_BYTES more on both sides.
balun_status balun_padded_allocate(balun_device *device, size_t size_bytes, char **out,
                                   balun_error *err);
void balun_padded_free(balun_device *device, char *memory); // NULL is fine

#endif

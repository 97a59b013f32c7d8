// The inside of a context: the user's bindings, and the command buffer that they are resolved into.
#ifndef BALUN_ENGINE_CONTEXT_H
#define BALUN_ENGINE_CONTEXT_H

#include "engine/engine.h"

typedef struct balun_binding {
  char *memory;
  size_t size_bytes;
  size_t needed_bytes; // at the present sizes
  void *staging;       // ours: where a run from the host copies the port, or NULL
} balun_binding;

// The pointers of one launch.
typedef struct balun_command {
  void **arguments;
  bool changed; // they or the sizes, since the command buffer was brought up to date
} balun_command;

struct balun_context {
  balun_engine *engine;
  balun_arena arena;
  char *scratch;
  balun_queue *queue;
  bool owns_queue;
  balun_event *event;           // for ordering against other streams
  balun_command *commands;      // of each launch
  balun_command_buffer *buffer; // with a call for each dispatch

  int64_t sizes[BALUN_MAX_SIZES];
  balun_binding *bindings; // of the inputs, then the outputs
  bool resized, rebound;   // since the command buffer was last brought up to date
  atomic_bool cancelled;
};

// Checks the bindings, and brings the command buffer up to date with them.
balun_status balun_context_update(balun_context *context, balun_error *err);

#endif

// The inside of a context: the user's bindings, and the command list that they are resolved into.
#ifndef BALUN_ENGINE_CONTEXT_H
#define BALUN_ENGINE_CONTEXT_H

#include "engine/engine.h"

typedef struct balun_binding {
  char *memory;
  size_t size_bytes;
  size_t needed_bytes; // at the present sizes
} balun_binding;

struct balun_context {
  balun_engine *engine;
  const balun_backend *backend;
  balun_arena arena;
  char *scratch;
  balun_queue *queue;
  balun_command_list list;

  int64_t sizes[BALUN_MAX_SIZES];
  balun_binding *bindings; // of the inputs, then the outputs
  bool resized, rebound;   // since the command list was last brought up to date
  atomic_bool cancelled;
};

// Checks the bindings, and brings the command list up to date with them.
balun_status balun_context_update(balun_context *context, balun_error *err);

#endif

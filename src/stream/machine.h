// An engine with its state on the device: what a stage of a stream and a flow have in common.
//
// The engine maps (states..., inputs..., parameters...) to (states..., outputs...). States and
// parameters are its variables, and are numbered in that order.
#ifndef BALUN_STREAM_MACHINE_H
#define BALUN_STREAM_MACHINE_H

#include "engine/engine.h"

typedef struct balun_variable {
  char *present, *next; // on the device. A state's two swap after each run; a parameter has one.
  size_t size_bytes;
  const char *first; // on the host
} balun_variable;

typedef struct balun_machine {
  balun_engine *engine;
  balun_queue *queue;
  balun_context *context;
  int n_states, n_variables, n_inputs, n_outputs;
  balun_variable *variables;
  char *first_values; // of all variables, end to end
  size_t values_bytes;
  char **spares; // for each input and then each output, room for its bound
} balun_machine;

// The machine keeps the engine alive. `first_values` may be NULL for zeros. Destroy the result even
// if this fails.
balun_status balun_machine_create(balun_engine *engine, balun_queue *queue, int n_inputs,
                                  int n_outputs, const void *first_values, balun_machine **out,
                                  balun_error *err);
void balun_machine_destroy(balun_machine *m); // NULL is fine

// Queues the writing of a variable's first value.
balun_status balun_machine_restart(balun_machine *m, int variable, balun_error *err);

// Takes `filled_bytes` from device memory that may be unaligned, and is `size_bytes` long.
balun_status balun_machine_bind_input(balun_machine *m, int input, const void *memory,
                                      size_t filled_bytes, size_t size_bytes, balun_error *err);
// Binds `memory`, which has room for what the run will give, or the output's spare if that is NULL
// or unaligned, and says which in `bound`.
balun_status balun_machine_bind_output(balun_machine *m, int output, void *memory, char **bound,
                                       balun_error *err);
balun_status balun_machine_run(balun_machine *m, balun_error *err);

#endif

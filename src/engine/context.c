// Binding and running. Binding only takes note; the next run checks the bindings as a whole, since
// they may clash while they are being swapped one by one, and then patches the command buffer. A
// run with nothing changed goes straight to the device.
#include "engine/context.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/ranges.h"
#include "device/layers/layers.h"

// ---- Ports. They are numbered through the inputs and on into the outputs.

static bool is_output(const balun_context *context, int port) {
  return port >= context->engine->info.n_inputs;
}

static balun_shape present_shape(const balun_context *context, int port) {
  return balun_engine_port_shape(context->engine, port, context->sizes);
}

typedef struct port_label {
  char text[512];
} port_label;

// As in "input 0 'x' (float32[4, 128])".
static port_label label(const balun_context *context, int port) {
  const balun_engine *engine = context->engine;
  balun_shape shape = present_shape(context, port);

  char dims[BALUN_MAX_RANK * 22 + 1] = "";
  for (int axis = 0, length = 0; axis < shape.rank; axis++)
    length += snprintf(dims + length, sizeof dims - (size_t)length, "%s%" PRId64, axis ? ", " : "",
                       shape.dims[axis]);

  bool output = is_output(context, port);
  port_label result;
  snprintf(result.text, sizeof result.text, "%s %d '%.100s' (%s[%s])", output ? "output" : "input",
           output ? port - engine->info.n_inputs : port, engine->ports[port].name,
           balun_dtype_name(engine->ports[port].dtype), dims);
  return result;
}

// ---- Bringing the command buffer up to date

static void apply_sizes(balun_context *context) {
  for (int port = 0; port < context->engine->n_ports; port++) {
    balun_shape shape = present_shape(context, port);
    context->bindings[port].needed_bytes =
        balun_array_bytes(context->engine->ports[port].dtype, &shape);
  }

  for (int i = 0; i < context->engine->info.n_kernels; i++)
    context->commands[i].changed = true;
}

static bool overlap(const balun_binding *a, const balun_binding *b) {
  uintptr_t x = (uintptr_t)a->memory, y = (uintptr_t)b->memory;
  return a->needed_bytes && b->needed_bytes && x < y + b->needed_bytes && y < x + a->needed_bytes;
}

static balun_status check_binding(const balun_context *context, int port, balun_error *err) {
  const balun_binding *binding = &context->bindings[port];
  if (binding->needed_bytes && !binding->memory)
    return balun_fail(err, BALUN_INVALID, "%s is not bound", label(context, port).text);
  if (binding->size_bytes < binding->needed_bytes)
    return balun_fail(err, BALUN_INVALID, "%s needs %zu bytes, but is bound to %zu",
                      label(context, port).text, binding->needed_bytes, binding->size_bytes);

  BALUN_VALIDATE(balun_validate_range(context->engine->info.device, label(context, port).text,
                                      binding->memory, binding->needed_bytes, err));

  for (int other = 0; is_output(context, port) && other < port; other++)
    if (overlap(binding, &context->bindings[other]))
      return balun_fail(err, BALUN_INVALID, "%s overlaps %s: an output needs memory of its own",
                        label(context, port).text, label(context, other).text);
  return BALUN_OK;
}

// A kernel may read a little from an empty port and discard it, so it gets memory that exists.
static void *port_memory(const balun_context *context, int64_t port) {
  const balun_binding *binding = &context->bindings[port];
  return binding->needed_bytes ? binding->memory : context->scratch;
}

static void *resolve(const balun_context *context, balun_argument argument) {
  switch (argument.kind) {
  case BALUN_MEMORY_INPUT:
    return port_memory(context, argument.at);
  case BALUN_MEMORY_OUTPUT:
    return port_memory(context, context->engine->info.n_inputs + argument.at);
  case BALUN_MEMORY_CONSTANT:
    return context->engine->constants + argument.at;
  case BALUN_MEMORY_SCRATCH:
    return context->scratch + argument.at;
  }
  return NULL;
}

static void resolve_arguments(balun_context *context) {
  const balun_program *program = &context->engine->image.program;
  for (int i = 0; i < program->n_launches; i++) {
    balun_command *command = &context->commands[i];
    for (int k = 0; k < program->launches[i].n_arguments; k++) {
      void *memory = resolve(context, program->launches[i].arguments[k]);
      if (memory != command->arguments[k]) {
        command->arguments[k] = memory;
        command->changed = true;
      }
    }
  }
}

// A kernel takes the run-time sizes, and then the steps of the repeats around it.
enum { MOST_SCALARS = BALUN_MAX_SIZES + BALUN_MAX_REPEAT_DEPTH };

static void list_scalars(const balun_context *context, const balun_dispatch *dispatch,
                         int32_t *scalars) {
  for (int i = 0; i < context->engine->info.n_sizes; i++)
    *scalars++ = (int32_t)context->sizes[i];
  for (int i = 0; i < BALUN_MAX_REPEAT_DEPTH; i++)
    *scalars++ = dispatch->steps[i];
}

static balun_status patch_calls(balun_context *context, balun_error *err) {
  const balun_dispatch_list *dispatches = &context->engine->dispatches;
  for (int i = 0; i < dispatches->count; i++) {
    const balun_command *command = &context->commands[dispatches->items[i].launch];
    if (!command->changed)
      continue;
    int32_t scalars[MOST_SCALARS];
    list_scalars(context, &dispatches->items[i], scalars);
    BALUN_TRY(balun_command_buffer_update(context->buffer, i, command->arguments, scalars, err));
  }

  for (int i = 0; i < context->engine->info.n_kernels; i++)
    context->commands[i].changed = false;
  return BALUN_OK;
}

balun_status balun_context_update(balun_context *context, balun_error *err) {
  if (context->resized)
    apply_sizes(context);
  for (int port = 0; port < context->engine->n_ports; port++)
    BALUN_TRY(check_binding(context, port, err));

  resolve_arguments(context);
  BALUN_TRY(patch_calls(context, err));
  context->resized = context->rebound = false;
  return BALUN_OK;
}

// ---- Creating and destroying

static balun_kernel_call call_of(const balun_context *context, const balun_dispatch *dispatch,
                                 int32_t *scalars) {
  list_scalars(context, dispatch, scalars);
  balun_kernel_call call = balun_call_of(context->engine, dispatch->launch);
  call.pointers = context->commands[dispatch->launch].arguments;
  call.n_scalars = context->engine->info.n_sizes + BALUN_MAX_REPEAT_DEPTH;
  call.scalars = scalars;
  return call;
}

static balun_status record(balun_context *context, balun_error *err) {
  balun_arena *arena = &context->arena;
  BALUN_CATCH(arena, balun_pass_on(arena, err));

  const balun_engine *engine = context->engine;
  const balun_program *program = &engine->image.program;
  context->bindings = BALUN_NEW(arena, balun_binding, engine->n_ports);
  context->commands = BALUN_NEW(arena, balun_command, program->n_launches);
  for (int i = 0; i < program->n_launches; i++)
    context->commands[i].arguments = BALUN_NEW(arena, void *, program->launches[i].n_arguments);
  resolve_arguments(context);

  balun_arena *brief = balun_arena_child(arena);
  int n_calls = engine->dispatches.count;
  balun_kernel_call *calls = BALUN_NEW(brief, balun_kernel_call, n_calls + 1);
  for (int i = 0; i < n_calls; i++)
    calls[i] =
        call_of(context, &engine->dispatches.items[i], BALUN_NEW(brief, int32_t, MOST_SCALARS));

  balun_status status =
      balun_command_buffer_record(context->queue, n_calls, calls, &context->buffer, err);
  balun_arena_release(brief);
  return status;
}

static balun_status prepare(balun_context *context, balun_error *err) {
  const balun_engine_info *info = &context->engine->info;
  for (int i = 0; i < info->n_sizes; i++)
    context->sizes[i] = info->sizes[i].bound;

  if (context->owns_queue)
    BALUN_TRY(balun_queue_create(info->device, &context->queue, err));
  BALUN_TRY(balun_event_create(info->device, false, &context->event, err));
  BALUN_TRY(balun_padded_allocate(info->device, info->scratch_bytes, &context->scratch, err));
  return record(context, err);
}

balun_status balun_context_create_on(balun_engine *engine, balun_queue *queue, balun_context **out,
                                     balun_error *err) {
  const balun_device *device = engine->info.device;
  BALUN_TRY(balun_device_require_hardware(device, err));
  if (queue && queue->device != device)
    return balun_fail(err, BALUN_INVALID, "the engine is on %s, but the queue is on %s",
                      device->info.name, queue->device->info.name);

  balun_context *context = malloc(sizeof *context);
  if (!context)
    return balun_no_memory(err);

  balun_ranges_attach();
  atomic_fetch_add(&engine->references, 1);
  *context =
      (balun_context){.engine = engine, .queue = queue, .owns_queue = !queue, .resized = true};

  balun_status status = prepare(context, err);
  if (status == BALUN_OK)
    *out = context;
  else
    balun_context_destroy(context);
  return status;
}

balun_status balun_context_create(balun_engine *engine, balun_context **out, balun_error *err) {
  return balun_context_create_on(engine, NULL, out, err);
}

void balun_context_destroy(balun_context *context) {
  if (!context)
    return;
  balun_command_buffer_destroy(context->buffer);
  balun_event_destroy(context->event);
  if (context->owns_queue)
    balun_queue_destroy(context->queue);

  for (int port = 0; context->bindings && port < context->engine->n_ports; port++)
    balun_memory_free(context->engine->info.device, context->bindings[port].staging);
  balun_padded_free(context->engine->info.device, context->scratch);
  balun_arena_release(&context->arena);
  balun_engine_destroy(context->engine);
  free(context);
}

// ---- Sizes and bindings

static balun_status check_number(const char *what, int number, int count, balun_error *err) {
  if (number >= 0 && number < count)
    return BALUN_OK;
  return balun_fail(err, BALUN_INVALID, "there is no %s %d: the engine has %d", what, number,
                    count);
}

balun_status balun_context_set_size(balun_context *context, int size, int64_t value,
                                    balun_error *err) {
  const balun_engine_info *info = &context->engine->info;
  BALUN_TRY(check_number("run-time size", size, info->n_sizes, err));
  if (value < info->sizes[size].least || value > info->sizes[size].bound)
    return balun_fail(
        err, BALUN_INVALID, "size '%s' is %" PRId64 ": expected %" PRId64 " to %" PRId64,
        info->sizes[size].name, value, info->sizes[size].least, info->sizes[size].bound);

  context->resized |= value != context->sizes[size];
  context->sizes[size] = value;
  return BALUN_OK;
}

balun_shape balun_context_output_shape(const balun_context *context, int output) {
  const balun_engine_info *info = &context->engine->info;
  if (check_number("output", output, info->n_outputs, NULL) != BALUN_OK)
    return (balun_shape){.rank = -1};
  return present_shape(context, info->n_inputs + output);
}

static size_t alignment_of(const balun_context *context, balun_dtype dtype) {
  size_t part_bytes = balun_dtype_size(dtype) / (dtype == BALUN_C64 || dtype == BALUN_C128 ? 2 : 1);
  size_t device_bytes = context->engine->info.device->backend->binding_alignment;
  return part_bytes > device_bytes ? part_bytes : device_bytes;
}

static balun_status bind(balun_context *context, int port, void *memory, size_t size_bytes,
                         balun_error *err) {
  if (!memory && size_bytes)
    return balun_fail(err, BALUN_INVALID, "%s: got NULL for %zu bytes", label(context, port).text,
                      size_bytes);

  size_t alignment = alignment_of(context, context->engine->ports[port].dtype);
  if (size_bytes && (uintptr_t)memory % alignment)
    return balun_fail(err, BALUN_INVALID, "%s: expected memory aligned to %zu bytes, got %p",
                      label(context, port).text, alignment, memory);

  balun_binding *binding = &context->bindings[port];
  context->rebound |= memory != binding->memory || size_bytes != binding->size_bytes;
  binding->memory = memory;
  binding->size_bytes = size_bytes;
  return BALUN_OK;
}

balun_status balun_context_bind_input(balun_context *context, int input, const void *memory,
                                      size_t size_bytes, balun_error *err) {
  BALUN_TRY(check_number("input", input, context->engine->info.n_inputs, err));
  return bind(context, input, (void *)memory, size_bytes, err);
}

balun_status balun_context_bind_output(balun_context *context, int output, void *memory,
                                       size_t size_bytes, balun_error *err) {
  const balun_engine_info *info = &context->engine->info;
  BALUN_TRY(check_number("output", output, info->n_outputs, err));
  return bind(context, info->n_inputs + output, memory, size_bytes, err);
}

// ---- The queue

// This is known before any kernel can have seen the flag, so no broken result passes for good.
balun_status balun_context_cancel(balun_context *context, balun_error *err) {
  static const char set = 1;
  context->cancelled = true;
  const balun_device *device = context->engine->info.device;
  return device->backend->copy(device->handle, NULL, context->scratch + BALUN_CANCEL_OFFSET, &set,
                               sizeof set, err);
}

// The words are those of kernel/print.c, and are in engines that were saved long ago.
bool balun_engine_has_while_loops(const balun_engine *engine) {
  for (int i = 0; i < engine->info.n_kernels; i++)
    if (strstr(engine->info.kernels[i].source, "!age && cancelled"))
      return true;
  return false;
}

static balun_status check_not_cancelled(const balun_context *context, balun_error *err) {
  return context->cancelled ? balun_fail(err, BALUN_CANCELLED, "the run was cancelled") : BALUN_OK;
}

balun_status balun_context_run(balun_context *context, balun_error *err) {
  BALUN_TRY(check_not_cancelled(context, err));
  if (context->resized || context->rebound)
    BALUN_TRY(balun_context_update(context, err));

  balun_range_begin("balun run");
  balun_status status = balun_command_buffer_replay(context->buffer, err);
  balun_range_end();
  return status == BALUN_OK ? check_not_cancelled(context, err) : status;
}

balun_status balun_context_wait(balun_context *context, balun_error *err) {
  if (balun_is_synchronous(context->queue->device))
    return check_not_cancelled(context, err);

  balun_range_begin("balun wait");
  balun_status status = balun_queue_wait(context->queue, err);
  balun_range_end();
  return status == BALUN_OK ? check_not_cancelled(context, err) : status;
}

bool balun_context_done(balun_context *context) {
  return balun_queue_done(context->queue);
}

balun_status balun_context_copy(balun_context *context, void *to, const void *from,
                                size_t size_bytes, balun_error *err) {
  return balun_queue_copy(context->queue, to, from, size_bytes, err);
}

balun_status balun_context_write(balun_context *context, void *memory, const void *host,
                                 size_t size_bytes, balun_error *err) {
  return balun_context_copy(context, memory, host, size_bytes, err);
}

balun_status balun_context_read(balun_context *context, const void *memory, void *host,
                                size_t size_bytes, balun_error *err) {
  return balun_context_copy(context, host, memory, size_bytes, err);
}

balun_queue *balun_context_queue(const balun_context *context) {
  return context->queue;
}

void *balun_context_stream(const balun_context *context) {
  return balun_queue_native(context->queue);
}

// Makes later work on stream `second` wait for what is now on `first`. A wait refers to the event's
// latest record, so one event serves for all.
static balun_status order(balun_context *context, void *first, void *second, balun_error *err) {
  const balun_device *device = context->queue->device;
  if (balun_is_synchronous(device) || first == second)
    return BALUN_OK;
  if ((!first || !second) && device->info.language == BALUN_LANGUAGE_OPENCL)
    return balun_fail(err, BALUN_INVALID, "%s has no default stream", device->info.name);

  BALUN_TRY(device->backend->record_event(device->handle, first, context->event->handle, err));
  return device->backend->await_event(device->handle, second, context->event->handle, err);
}

balun_status balun_context_wait_for_stream(balun_context *context, void *stream, balun_error *err) {
  return balun_added_work(context->queue, order(context, stream, context->queue->handle, err));
}

balun_status balun_context_signal_stream(balun_context *context, void *stream, balun_error *err) {
  return order(context, context->queue->handle, stream, err);
}

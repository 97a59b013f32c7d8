// From a pipeline to a runner. The modules are put in order, and each slot gets a buffer for every
// value and a context for every engine, bound once and for all.
#include "pipeline/runner.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/context.h"

static const double default_timeout_us = 5e6, compiling_timeout_us = 120e6,
                    longest_timeout_us = 1e12;

// ---- Checking

static balun_status check_complete(const balun_pipeline *pipeline, balun_error *err) {
  BALUN_EACH (item, pipeline->members) {
    const balun_member *member = *item;
    BALUN_TRY(balun_device_require_hardware(balun_member_device(pipeline, member), err));
    if (member->info.kind >= BALUN_MODULE_CALLBACK && !member->function)
      return balun_fail(err, BALUN_INVALID, "module '%s' has no function: bind one by its name",
                        member->info.name);
    for (int i = 0; i < member->info.n_inputs; i++)
      if (!member->values[i])
        return balun_fail(err, BALUN_INVALID, "'%s' is not connected",
                          balun_member_port_name(member, i).text);
  }
  return BALUN_OK;
}

static balun_status check_options(const balun_runner_options *options, balun_error *err) {
  if ((unsigned)options->mode > BALUN_MODE_ARMED)
    return balun_fail(err, BALUN_INVALID, "there is no mode %d", options->mode);
  if ((unsigned)options->depth > BALUN_MAX_DEPTH)
    return balun_fail(err, BALUN_INVALID, "the depth is %d: expected 1 to %d", options->depth,
                      BALUN_MAX_DEPTH);
  if (!(options->timeout_us >= 0 && options->timeout_us <= longest_timeout_us))
    return balun_fail(err, BALUN_INVALID, "the timeout is %g us: expected 0 to %g",
                      options->timeout_us, longest_timeout_us);
  return BALUN_OK;
}

// ---- Memory

static bool shares_host_memory(const balun_runner *runner, const balun_value *value) {
  return balun_value_device(runner->pipeline, value)->info.kind == BALUN_DEVICE_CPU && !value->next;
}

static balun_status make_buffer(balun_slot *slot, const balun_value *value, balun_error *err) {
  balun_runner *runner = slot->runner;
  balun_device *device = balun_value_device(runner->pipeline, value);
  balun_buffer *buffer = &slot->buffers[value->number];
  if (value->next && slot != runner->slots) {
    buffer->memory = runner->slots->buffers[value->number].memory;
    return BALUN_OK;
  }

  BALUN_TRY(balun_padded_allocate(device, value->size_bytes, &buffer->memory, err));
  if (shares_host_memory(runner, value))
    buffer->host = buffer->memory;
  if (!value->initial)
    return BALUN_OK;
  return balun_memory_write(device, buffer->memory, value->initial, value->size_bytes, err);
}

static balun_status need_on_host(balun_slot *slot, const balun_value *value, balun_error *err) {
  balun_runner *runner = slot->runner;
  void **host = (void **)&slot->buffers[value->number].host;
  if (*host)
    return BALUN_OK;
  return balun_memory_allocate_host(balun_value_device(runner->pipeline, value), value->size_bytes,
                                    host, err);
}

// ---- Queues

balun_queue *balun_runner_queue(const balun_runner *runner, const balun_device *device) {
  BALUN_EACH (queue, runner->queues)
    if ((*queue)->device == device)
      return *queue;
  return NULL;
}

static balun_status make_queues(balun_runner *runner, balun_error *err) {
  BALUN_EACH (member, runner->pipeline->members) {
    balun_device *device = balun_member_device(runner->pipeline, *member);
    if (balun_runner_queue(runner, device))
      continue;

    balun_queue *queue;
    BALUN_TRY(balun_queue_create(device, &queue, err));
    BALUN_PUSH(&runner->arena, runner->queues, queue);
    if (device->info.kind == BALUN_DEVICE_OPENCL && !device->info.is_gpu &&
        runner->has_default_timeout)
      runner->first_timeout_ns = (int64_t)(1e3 * compiling_timeout_us);
  }
  return BALUN_OK;
}

// ---- Steps

static int list_after_sources(balun_slot *slot, const balun_member *member, bool *listed,
                              int count) {
  if (!member || listed[member->number])
    return count;

  listed[member->number] = true;
  for (int i = 0; i < member->info.n_inputs; i++)
    count = list_after_sources(slot, balun_member_source(member, i), listed, count);
  slot->steps[count] = (balun_step){.slot = slot, .member = member};
  return count + 1;
}

// Inputs come first, so that no branch waits for its input behind another branch.
static void list_steps(balun_slot *slot, const balun_pipeline *pipeline) {
  bool listed[BALUN_MAX_MODULES] = {0};
  int count = 0;
  BALUN_EACH (member, pipeline->members)
    if ((*member)->info.kind == BALUN_MODULE_INPUT)
      count = list_after_sources(slot, *member, listed, count);
  BALUN_EACH (member, pipeline->members)
    count = list_after_sources(slot, *member, listed, count);
}

static balun_status bind_engine(balun_step *step, balun_error *err) {
  const balun_member *member = step->member;
  BALUN_TRY(balun_context_create_on(member->engine, step->queue, &step->context, err));

  int n_inputs = member->info.n_inputs;
  for (int i = 0; i < n_inputs; i++)
    BALUN_TRY(balun_context_bind_input(step->context, i, step->arguments[i],
                                       member->values[i]->size_bytes, err));
  for (int i = n_inputs; i < n_inputs + member->info.n_outputs; i++)
    BALUN_TRY(balun_context_bind_output(step->context, i - n_inputs, step->arguments[i],
                                        member->values[i]->size_bytes, err));
  return balun_context_update(step->context, err);
}

// A value passes from one device to another through the host, whose copy a CPU uses as it is.
static balun_status place_port(balun_step *step, int port, balun_error *err) {
  const balun_value *value = step->member->values[port];
  const balun_buffer *buffer = &step->slot->buffers[value->number];
  balun_device *device = step->queue->device;
  bool on_host = balun_member_is_on_host(step->member);
  if (!on_host && balun_value_device(step->slot->runner->pipeline, value) == device) {
    step->arguments[port] = buffer->memory;
    return BALUN_OK;
  }

  BALUN_TRY(need_on_host(step->slot, value, err));
  if (!on_host && device->info.kind != BALUN_DEVICE_CPU)
    BALUN_TRY(balun_padded_allocate(device, value->size_bytes, &step->imports[port], err));
  step->arguments[port] = step->imports[port] ? step->imports[port] : buffer->host;
  return BALUN_OK;
}

static balun_status prepare_step(balun_step *step, balun_error *err) {
  balun_runner *runner = step->slot->runner;
  const balun_module_info *info = &step->member->info;
  int n_ports = info->n_inputs + info->n_outputs;
  step->queue = balun_runner_queue(runner, balun_member_device(runner->pipeline, step->member));
  step->arguments = BALUN_NEW(&runner->arena, void *, n_ports);
  step->imports = BALUN_NEW(&runner->arena, char *, n_ports);

  for (int i = 0; i < n_ports; i++)
    BALUN_TRY(place_port(step, i, err));
  return info->kind == BALUN_MODULE_ENGINE ? bind_engine(step, err) : BALUN_OK;
}

static balun_status prepare_slot(balun_runner *runner, balun_slot *slot, balun_error *err) {
  const balun_pipeline *pipeline = runner->pipeline;
  int n_members = pipeline->members.count;
  *slot = (balun_slot){
      .runner = runner,
      .buffers = BALUN_NEW(&runner->arena, balun_buffer, pipeline->values.count),
      .steps = BALUN_NEW(&runner->arena, balun_step, n_members),
  };

  size_t flag_bytes = sizeof *slot->flags + (size_t)n_members * sizeof(void *);
  BALUN_TRY(balun_memory_allocate_host(pipeline->device, flag_bytes, (void **)&slot->flags, err));
  BALUN_EACH (value, pipeline->values)
    BALUN_TRY(make_buffer(slot, *value, err));
  BALUN_EACH (tap, pipeline->taps)
    BALUN_TRY(need_on_host(slot, tap->member->values[tap->port], err));

  list_steps(slot, pipeline);
  for (int i = 0; i < n_members; i++)
    BALUN_TRY(prepare_step(&slot->steps[i], err));
  return BALUN_OK;
}

// ---- Creating and destroying

static bool is_regular(int file) {
  struct stat status;
  return fstat(file, &status) == 0 && S_ISREG(status.st_mode);
}

static balun_status fail_to_open(const char *path, balun_error *err) {
  return balun_fail(err, BALUN_IO, "cannot write %s: %s", path, strerror(errno));
}

// Two writers would spoil each other's bytes, so each file is locked. None is emptied until all
// are open, so that a runner that is refused costs no recording.
static balun_status open_taps(balun_runner *runner, balun_error *err) {
  runner->tap_files.items = BALUN_NEW(&runner->arena, int, runner->pipeline->taps.count);
  BALUN_EACH (tap, runner->pipeline->taps) {
    int file = open(tap->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0)
      return fail_to_open(tap->path, err);
    runner->tap_files.items[runner->tap_files.count++] = file;
    if (is_regular(file) && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      return balun_fail(err, BALUN_IO,
                        "another tap writes to %s: close its runner, or choose another file",
                        tap->path);
  }

  for (int i = 0; i < runner->tap_files.count; i++) {
    int file = runner->tap_files.items[i];
    if (is_regular(file) && ftruncate(file, 0) != 0)
      return fail_to_open(runner->pipeline->taps.items[i].path, err);
  }
  return BALUN_OK;
}

static balun_status prepare(balun_runner *runner, balun_error *err) {
  BALUN_CATCH(&runner->arena, balun_pass_on(&runner->arena, err));
  BALUN_TRY(make_queues(runner, err));
  runner->slots = BALUN_NEW(&runner->arena, balun_slot, runner->depth);
  for (int i = 0; i < runner->depth; i++)
    BALUN_TRY(prepare_slot(runner, &runner->slots[i], err));
  BALUN_TRY(runner->executor->prepare(runner, err));
  return open_taps(runner, err);
}

balun_status balun_runner_create(balun_pipeline *pipeline, const balun_runner_options *options,
                                 balun_runner **out, balun_error *err) {
  balun_runner_options chosen = options ? *options : (balun_runner_options){0};
  BALUN_TRY(check_options(&chosen, err));
  BALUN_TRY(check_complete(pipeline, err));
  BALUN_TRY(balun_device_require_hardware(pipeline->device, err));

  balun_runner *runner = calloc(1, sizeof *runner);
  if (!runner)
    return balun_no_memory(err);

  atomic_fetch_add(&pipeline->references, 1);
  runner->pipeline = pipeline;
  bool is_all_cuda =
      pipeline->device->info.kind == BALUN_DEVICE_CUDA && !balun_pipeline_spans_devices(pipeline);
  runner->executor = is_all_cuda ? &balun_cuda_executor : &balun_queue_executor;
  runner->mode = chosen.mode;
  runner->depth = chosen.depth ? chosen.depth : 1;
  runner->has_default_timeout = !chosen.timeout_us;
  runner->first_timeout_ns = runner->timeout_ns =
      (int64_t)(1e3 * (chosen.timeout_us ? chosen.timeout_us : default_timeout_us));

  balun_status status = prepare(runner, err);
  if (status == BALUN_OK)
    *out = runner;
  else
    balun_runner_destroy(runner);
  return status;
}

static void release_step(const balun_step *step) {
  balun_context_destroy(step->context);
  for (int i = 0; step->imports && i < step->member->info.n_inputs; i++)
    balun_padded_free(step->queue->device, step->imports[i]);
}

static void release_slot(balun_slot *slot) {
  const balun_runner *runner = slot->runner;
  const balun_pipeline *pipeline = runner->pipeline;
  for (int i = 0; i < pipeline->members.count; i++)
    release_step(&slot->steps[i]);

  BALUN_EACH (value, pipeline->values) {
    const balun_buffer *buffer = &slot->buffers[(*value)->number];
    balun_device *device = balun_value_device(pipeline, *value);
    if (buffer->host && !shares_host_memory(runner, *value))
      balun_memory_free_host(device, buffer->host);
    if (!(*value)->next || slot == runner->slots)
      balun_padded_free(device, buffer->memory);
  }
  if (slot->flags)
    balun_memory_free_host(pipeline->device, slot->flags);
}

static bool comes_to_rest(balun_runner *runner) {
  for (uint64_t n = runner->n_ended; n < runner->n_begun; n++)
    balun_slot_give_up(&runner->slots[n % (uint64_t)runner->depth]);

  int64_t limit_ns = balun_now_ns() + runner->timeout_ns;
  while (runner->n_begun && runner->executor->busy(runner)) {
    if (balun_now_ns() > limit_ns)
      return false;
    usleep(100);
  }
  return true;
}

// The vetoes keep the user's functions from seeing what the cancelled engines leave.
static bool is_forced_to_rest(balun_runner *runner) {
  for (int i = 0; i < runner->depth; i++)
    runner->slots[i].flags->veto = BALUN_VETO_EXPIRED;
  balun_runner_cancel_engines(runner, false);
  return comes_to_rest(runner);
}

void balun_runner_destroy(balun_runner *runner) {
  if (!runner)
    return;
  BALUN_EACH (file, runner->tap_files) {
    flock(*file, LOCK_UN); // a forked process may hold the file open
    close(*file);
  }

  // A user's kernel that never ends cannot be stopped, and freeing its memory would wait for it.
  if ((runner->cancelled || !comes_to_rest(runner)) && !is_forced_to_rest(runner))
    return;

  runner->executor->release(runner);
  for (int i = 0; runner->slots && i < runner->depth && runner->slots[i].runner; i++)
    release_slot(&runner->slots[i]);
  BALUN_EACH (queue, runner->queues)
    balun_queue_destroy(*queue);
  balun_pipeline_destroy(runner->pipeline);
  balun_arena_release(&runner->arena);
  free(runner);
}

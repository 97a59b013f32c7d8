// A context on a GPU: a stream of its own, and its launches as one CUDA graph, a chain that is
// instantiated once. A run patches the nodes whose arguments changed, and replays it.
//
// Where the target overlaps launches, the links are programmatic: a kernel starts while the one
// before it still runs, and waits for it by itself before touching memory.
#include <stdlib.h>

#include "device/cuda/cuda.h"

typedef struct cuda_step {
  balun_cuda_kernel_node kernel; // its parameters point into the command list
  void *node;                    // in the queue's own chain; NULL if the grid is empty
} cuda_step;

typedef struct cuda_chain {
  void *graph, *executable;
} cuda_chain;

typedef struct cuda_queue {
  balun_queue base;
  cuda_chain chain;
  void *event; // for ordering against other streams
  cuda_step steps[];
} cuda_queue;

// ---- Chains

static balun_status add_node(void *graph, const balun_cuda_kernel_node *kernel, void *previous,
                             bool overlap, void **node, balun_error *err) {
  static const balun_cuda_edge programmatic = {
      .from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
      .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
  };

  bool plain_link = previous && !overlap;
  BALUN_CUDA_TRY(cuGraphAddKernelNode, node, graph, plain_link ? &previous : NULL, plain_link,
                 kernel);
  if (previous && overlap)
    BALUN_CUDA_TRY(cuGraphAddDependencies, graph, &previous, node, &programmatic, 1);
  return BALUN_OK;
}

// Chains steps `first` to `end` - 1, `repeats` times over. One repeat never overlaps the next.
static balun_status build_chain(cuda_queue *queue, int first, int end, int repeats,
                                cuda_chain *chain, balun_error *err) {
  bool overlaps = queue->base.device->target.overlaps_launches && balun_cuda.cuGraphAddDependencies;
  BALUN_CUDA_TRY(cuGraphCreate, &chain->graph, 0);

  void *last = NULL;
  for (int repeat = 0; repeat < repeats; repeat++) {
    const void *last_of_earlier_repeat = last;
    for (cuda_step *step = queue->steps + first; step < queue->steps + end; step++) {
      if (step->kernel.grid[0] == 0)
        continue;
      bool overlap = overlaps && last != last_of_earlier_repeat;
      BALUN_TRY(add_node(chain->graph, &step->kernel, last, overlap, &last, err));
      if (chain == &queue->chain)
        step->node = last;
    }
  }

  BALUN_CUDA_TRY(cuGraphInstantiateWithFlags, &chain->executable, chain->graph, 0);
  BALUN_CUDA_TRY(cuGraphUpload, chain->executable, queue->base.stream);
  return BALUN_OK;
}

static void destroy_chain(const cuda_chain *chain) {
  if (chain->executable)
    balun_cuda.cuGraphExecDestroy(chain->executable);
  if (chain->graph)
    balun_cuda.cuGraphDestroy(chain->graph);
}

static void destroy_event(void *event) {
  if (event)
    balun_cuda.cuEventDestroy(event);
}

// ---- Queues

static balun_status describe_step(balun_command_list *list, const balun_command *command,
                                  cuda_step *step, balun_error *err) {
  const balun_launch *launch = command->launch;
  void **parameters = calloc((size_t)launch->n_arguments + BALUN_MAX_SIZES, sizeof *parameters);
  if (!parameters)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory");

  for (int i = 0; i < launch->n_arguments; i++)
    parameters[i] = &command->arguments[i];
  for (int i = 0; i < list->n_sizes; i++)
    parameters[launch->n_arguments + i] = &list->sizes[i];

  step->kernel = (balun_cuda_kernel_node){
      .function = command->function,
      .grid = {(unsigned)launch->groups, 1, 1},
      .block = {(unsigned)launch->lanes, 1, 1},
      .shared_bytes = (unsigned)launch->local_bytes,
      .parameters = parameters,
  };
  return BALUN_OK;
}

static balun_status prepare_queue(cuda_queue *queue, balun_error *err) {
  BALUN_CUDA_ENTER(queue->base.device);
  BALUN_CUDA_TRY(cuStreamCreate, &queue->base.stream, CU_STREAM_NON_BLOCKING);
  BALUN_CUDA_TRY(cuEventCreate, &queue->event, CU_EVENT_DISABLE_TIMING);

  balun_command_list *list = queue->base.list;
  for (int i = 0; i < list->n_commands; i++)
    BALUN_TRY(describe_step(list, &list->commands[i], &queue->steps[i], err));
  return build_chain(queue, 0, list->n_commands, 1, &queue->chain, err);
}

balun_status balun_cuda_create_queue(balun_device *device, balun_command_list *list,
                                     balun_queue **out, balun_error *err) {
  cuda_queue *queue = calloc(1, sizeof *queue + (size_t)list->n_commands * sizeof *queue->steps);
  if (!queue)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory");
  queue->base = (balun_queue){.device = device, .list = list};

  balun_status status = prepare_queue(queue, err);
  if (status == BALUN_OK)
    *out = &queue->base;
  else
    balun_cuda_destroy_queue(&queue->base);
  return status;
}

void balun_cuda_destroy_queue(balun_queue *queue) {
  cuda_queue *own = (cuda_queue *)queue;
  BALUN_CUDA_ENTER(queue->device);

  if (queue->stream) {
    balun_cuda.cuStreamSynchronize(queue->stream);
    balun_cuda.cuStreamDestroy(queue->stream);
  }
  destroy_chain(&own->chain);
  destroy_event(own->event);

  for (int i = 0; i < queue->list->n_commands; i++)
    free(own->steps[i].kernel.parameters);
  free(own);
}

balun_status balun_cuda_run(balun_queue *queue, balun_error *err) {
  const cuda_queue *own = (cuda_queue *)queue;
  BALUN_CUDA_ENTER(queue->device);

  for (int i = 0; i < queue->list->n_commands; i++) {
    balun_command *command = &queue->list->commands[i];
    const cuda_step *step = &own->steps[i];
    if (command->changed && step->node)
      BALUN_CUDA_TRY(cuGraphExecKernelNodeSetParams, own->chain.executable, step->node,
                     &step->kernel);
    command->changed = false;
  }

  BALUN_CUDA_TRY(cuGraphLaunch, own->chain.executable, queue->stream);
  return BALUN_OK;
}

balun_status balun_cuda_queue_copy(balun_queue *queue, void *to, const void *from,
                                   size_t size_bytes, balun_error *err) {
  BALUN_CUDA_ENTER(queue->device);
  BALUN_CUDA_TRY(cuMemcpyAsync, to, from, size_bytes, queue->stream);
  return BALUN_OK;
}

balun_status balun_cuda_wait(balun_queue *queue, balun_error *err) {
  BALUN_CUDA_ENTER(queue->device);
  BALUN_CUDA_TRY(cuStreamSynchronize, queue->stream);
  return BALUN_OK;
}

bool balun_cuda_done(balun_queue *queue) {
  BALUN_CUDA_ENTER(queue->device);
  return balun_cuda.cuStreamQuery(queue->stream) != CUDA_ERROR_NOT_READY;
}

// A wait refers to the event's latest record, so one event serves for all.
balun_status balun_cuda_order(balun_queue *queue, void *first, void *second, balun_error *err) {
  void *event = ((cuda_queue *)queue)->event;
  BALUN_CUDA_ENTER(queue->device);
  BALUN_CUDA_TRY(cuEventRecord, event, first);
  BALUN_CUDA_TRY(cuStreamWaitEvent, second, event, 0);
  return BALUN_OK;
}

// ---- Timing

typedef struct stopwatch {
  cuda_chain chain;
  void *start, *stop;
} stopwatch;

static balun_status take_samples(cuda_queue *queue, const balun_trial *trial, stopwatch *watch,
                                 balun_error *err) {
  void *stream = queue->base.stream;
  BALUN_CUDA_TRY(cuEventCreate, &watch->start, 0);
  BALUN_CUDA_TRY(cuEventCreate, &watch->stop, 0);
  BALUN_TRY(build_chain(queue, trial->first, trial->end, trial->repeats, &watch->chain, err));

  for (int sample = 0; sample < trial->n_samples; sample++) {
    // The first launch keeps the device busy while the host queues the one that counts.
    BALUN_CUDA_TRY(cuGraphLaunch, watch->chain.executable, stream);
    BALUN_CUDA_TRY(cuEventRecord, watch->start, stream);
    BALUN_CUDA_TRY(cuGraphLaunch, watch->chain.executable, stream);
    BALUN_CUDA_TRY(cuEventRecord, watch->stop, stream);
    BALUN_CUDA_TRY(cuStreamSynchronize, stream);

    float elapsed_ms;
    BALUN_CUDA_TRY(cuEventElapsedTime, &elapsed_ms, watch->start, watch->stop);
    trial->samples_us[sample] = 1e3 * elapsed_ms / trial->repeats;
  }
  return BALUN_OK;
}

balun_status balun_cuda_time(balun_queue *queue, const balun_trial *trial, balun_error *err) {
  BALUN_CUDA_ENTER(queue->device);
  stopwatch watch = {0};
  balun_status status = take_samples((cuda_queue *)queue, trial, &watch, err);

  destroy_chain(&watch.chain);
  destroy_event(watch.start);
  destroy_event(watch.stop);
  return status;
}

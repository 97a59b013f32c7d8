// A context on a GPU: a stream of its own, and its dispatches as one CUDA graph, a chain that is
// instantiated once. A run patches the nodes whose arguments changed, and replays it.
//
// Where the target overlaps launches, the links are programmatic: a kernel starts while the one
// before it still runs, and waits for it by itself before touching memory.
#include <stdlib.h>
#include <string.h>

#include "device/cuda/cuda.h"

typedef struct cuda_chain {
  void *graph, *executable;
} cuda_chain;

typedef struct cuda_queue {
  balun_queue base;
  cuda_chain chain;
  void *event;  // for ordering against other streams
  void **nodes; // of each dispatch, in `chain`; NULL if its grid is empty
  int32_t steps[BALUN_MAX_REPEAT_DEPTH];
  balun_cuda_kernel_node kernels[]; // of each command; their parameters point into it and `steps`
} cuda_queue;

// Holds until the next call, which is enough: the driver copies the parameters that it is given.
static const balun_cuda_kernel_node *kernel_of(cuda_queue *queue, int dispatch) {
  const balun_dispatch *d = &queue->base.list->dispatches[dispatch];
  memcpy(queue->steps, d->steps, sizeof queue->steps);
  return &queue->kernels[d->launch];
}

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

// Chains dispatches `first` to `end` - 1, `passes` times over. One pass never overlaps the next.
static balun_status build_chain(cuda_queue *queue, int first, int end, int passes,
                                cuda_chain *chain, balun_error *err) {
  bool overlaps = balun_cuda_overlaps(queue->base.device);
  BALUN_CUDA_TRY(cuGraphCreate, &chain->graph, 0);

  void *last = NULL;
  for (int pass = 0; pass < passes; pass++) {
    const void *last_of_earlier_pass = last;
    for (int i = first; i < end; i++) {
      const balun_cuda_kernel_node *kernel = kernel_of(queue, i);
      if (kernel->grid[0] == 0)
        continue;
      const balun_command_list *list = queue->base.list;
      bool overlap = overlaps && last != last_of_earlier_pass &&
                     !list->commands[list->dispatches[i].launch].launch->starts_late;
      BALUN_TRY(add_node(chain->graph, kernel, last, overlap, &last, err));
      if (chain == &queue->chain)
        queue->nodes[i] = last;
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

static balun_status describe_kernel(cuda_queue *queue, int number, balun_error *err) {
  balun_command_list *list = queue->base.list;
  const balun_command *command = &list->commands[number];
  const balun_launch *launch = command->launch;

  // The driver reads only as many as the kernel has.
  size_t n_parameters = (size_t)launch->n_arguments + BALUN_MAX_SIZES + BALUN_MAX_REPEAT_DEPTH;
  void **parameters = calloc(n_parameters, sizeof *parameters);
  if (!parameters)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory");

  for (int i = 0; i < launch->n_arguments; i++)
    parameters[i] = &command->arguments[i];
  for (int i = 0; i < list->n_sizes; i++)
    parameters[launch->n_arguments + i] = &list->sizes[i];
  for (int i = 0; i < BALUN_MAX_REPEAT_DEPTH; i++)
    parameters[launch->n_arguments + list->n_sizes + i] = &queue->steps[i];

  queue->kernels[number] = (balun_cuda_kernel_node){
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
  queue->nodes = calloc((size_t)list->n_dispatches + 1, sizeof *queue->nodes);
  if (!queue->nodes)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory");

  for (int i = 0; i < list->n_commands; i++)
    BALUN_TRY(describe_kernel(queue, i, err));
  return build_chain(queue, 0, list->n_dispatches, 1, &queue->chain, err);
}

balun_status balun_cuda_create_queue(balun_device *device, balun_command_list *list,
                                     balun_queue **out, balun_error *err) {
  cuda_queue *queue = calloc(1, sizeof *queue + (size_t)list->n_commands * sizeof *queue->kernels);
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
    free(own->kernels[i].parameters);
  free(own->nodes);
  free(own);
}

static bool has_changes(const balun_command_list *list) {
  for (int i = 0; i < list->n_commands; i++)
    if (list->commands[i].changed)
      return true;
  return false;
}

static balun_status patch_nodes(cuda_queue *queue, balun_error *err) {
  balun_command_list *list = queue->base.list;
  for (int i = 0; i < list->n_dispatches; i++)
    if (list->commands[list->dispatches[i].launch].changed && queue->nodes[i])
      BALUN_CUDA_TRY(cuGraphExecKernelNodeSetParams, queue->chain.executable, queue->nodes[i],
                     kernel_of(queue, i));

  for (int i = 0; i < list->n_commands; i++)
    list->commands[i].changed = false;
  return BALUN_OK;
}

balun_status balun_cuda_run(balun_queue *queue, balun_error *err) {
  cuda_queue *own = (cuda_queue *)queue;
  BALUN_CUDA_ENTER(queue->device);

  if (has_changes(queue->list))
    BALUN_TRY(patch_nodes(own, err));
  BALUN_CUDA_TRY(cuGraphLaunch, own->chain.executable, queue->stream);
  return BALUN_OK;
}

balun_status balun_cuda_launch_each(balun_queue *queue, balun_cuda_track *track, balun_error *err) {
  const balun_command_list *list = queue->list;
  for (int i = 0; i < list->n_dispatches; i++) {
    const balun_cuda_kernel_node *kernel = kernel_of((cuda_queue *)queue, i);
    bool overlap = balun_cuda_overlaps(queue->device) &&
                   !list->commands[list->dispatches[i].launch].launch->starts_late;
    if (kernel->grid[0])
      BALUN_TRY(balun_cuda_launch(kernel, overlap, track, err));
  }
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

  // A long chain is slow to build, and this one may be there already.
  bool is_one_run =
      trial->passes == 1 && trial->end - trial->first == queue->base.list->n_dispatches;
  if (!is_one_run)
    BALUN_TRY(build_chain(queue, trial->first, trial->end, trial->passes, &watch->chain, err));
  void *executable = is_one_run ? queue->chain.executable : watch->chain.executable;

  for (int64_t began_ns = balun_now_ns(); balun_samples_wanted(trial->samples, began_ns);) {
    // The first launch keeps the device busy while the host queues the one that counts.
    BALUN_CUDA_TRY(cuGraphLaunch, executable, stream);
    BALUN_CUDA_TRY(cuEventRecord, watch->start, stream);
    BALUN_CUDA_TRY(cuGraphLaunch, executable, stream);
    BALUN_CUDA_TRY(cuEventRecord, watch->stop, stream);
    BALUN_CUDA_TRY(cuStreamSynchronize, stream);

    float elapsed_ms;
    BALUN_CUDA_TRY(cuEventElapsedTime, &elapsed_ms, watch->start, watch->stop);
    trial->samples->us[trial->samples->count++] = 1e3 * elapsed_ms / trial->passes;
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

// What can be done with any kind of work: checking it, running it, and keeping it for a graph.
#include <stdlib.h>

#include "core/internal.h"

static cudaError_t check_work(const balun_cu_work *work) {
  switch (work->type) {
  case cudaGraphNodeTypeKernel:
    return work->is_transform ? balun_cu_check_transform(&work->transform)
                              : balun_cu_check_kernel(&work->kernel);
  case cudaGraphNodeTypeMemcpy:
    return balun_cu_check_copy(&work->copy);
  case cudaGraphNodeTypeMemset:
    return balun_cu_check_fill(&work->fill);
  case cudaGraphNodeTypeHost:
    return work->host.fn ? cudaSuccess : cudaErrorInvalidValue;
  case cudaGraphNodeTypeGraph:
    return balun_cu_check(work->graph, BALUN_CU_GRAPH_EXEC);
  case cudaGraphNodeTypeEventRecord:
    return balun_cu_check(work->event, BALUN_CU_EVENT);
  case cudaGraphNodeTypeEmpty:
    break;
  }
  return cudaSuccess;
}

static cudaError_t run_on_host(cudaHostNodeParams host) {
  BALUN_CU_TRY(balun_cu_synchronize());
  balun_cu_call_unlocked(host);
  return cudaSuccess;
}

cudaError_t balun_cu_run(const balun_cu_work *work) {
  BALUN_CU_TRY(balun_cu_fault);
  BALUN_CU_TRY(check_work(work));

  switch (work->type) {
  case cudaGraphNodeTypeKernel:
    return work->is_transform ? balun_cu_run_transform(&work->transform)
                              : balun_cu_run_kernel(&work->kernel);
  case cudaGraphNodeTypeMemcpy:
    return balun_cu_run_copy(&work->copy);
  case cudaGraphNodeTypeMemset:
    return balun_cu_run_fill(&work->fill);
  case cudaGraphNodeTypeHost:
    return run_on_host(work->host);
  case cudaGraphNodeTypeGraph:
    return balun_cu_run_graph(work->graph);
  case cudaGraphNodeTypeEventRecord:
    return balun_cu_run_record(work->event);
  case cudaGraphNodeTypeEmpty:
    break;
  }
  return cudaSuccess;
}

static bool has_arguments(const balun_cu_work *work) {
  return work->type == cudaGraphNodeTypeKernel && !work->is_transform;
}

// A graph may be one that cannot be launched yet. Its copy can.
cudaError_t balun_cu_keep_work(balun_cu_work *work) {
  if (work->type == cudaGraphNodeTypeGraph)
    return balun_cu_graph_copy(work->graph, BALUN_CU_GRAPH_EXEC, &work->graph);

  BALUN_CU_TRY(check_work(work));
  return has_arguments(work) ? balun_cu_keep_arguments(&work->kernel) : cudaSuccess;
}

void balun_cu_release_work(const balun_cu_work *work) {
  if (work->type == cudaGraphNodeTypeGraph)
    balun_cu_object_destroy(work->graph);
  else if (has_arguments(work))
    free(work->kernel.extra);
}

// The life of a lane, and the bookkeeping of which of its runs are over.
#include "lane.h"

#include "interrupt.h"

static void lane_dealloc(PyObject *self) {
  balun_py_lane *lane = (balun_py_lane *)self;
  balun_context_wait(lane->context, NULL);

  for (int i = 0; lane->staging && i < lane->info->n_inputs; i++)
    balun_memory_free(lane->info->device, lane->staging[i]);
  balun_py_pool_clear(&lane->pool);
  Py_XDECREF(lane->in_use);
  PyMem_Free((void *)lane->staging);
  PyMem_Free(lane->arguments);

  balun_context_destroy(lane->context);
  pthread_mutex_destroy(&lane->mutex);
  balun_py_free(self);
}

PyType_Spec balun_py_lane_spec = {
    .name = "balun._core.Lane",
    .basicsize = sizeof(balun_py_lane),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, lane_dealloc}, {0}},
};

balun_py_lane *balun_py_lane_create(balun_engine *engine) {
  balun_context *context;
  balun_error err;
  if (balun_context_create(engine, &context, &err) != BALUN_OK)
    return balun_py_raise(&err);

  balun_py_lane *lane = (balun_py_lane *)PyType_GenericAlloc(balun_py.lane_type, 0);
  if (!lane) {
    balun_context_destroy(context);
    return NULL;
  }

  const balun_engine_info *info = balun_engine_describe(engine);
  lane->info = info;
  lane->context = context;
  lane->process = getpid();
  lane->has_while_loops = balun_engine_has_while_loops(engine);
  for (int k = 0; k < info->n_kernels; k++)
    lane->estimated_us += info->kernels[k].estimated_us * info->kernels[k].runs;
  pthread_mutex_init(&lane->mutex, NULL);
  lane->pool = (balun_py_pool){.device = info->device, .n_outputs = info->n_outputs};
  lane->in_use = PyList_New(0);
  lane->arguments = PyMem_Calloc(info->n_inputs, sizeof *lane->arguments);
  lane->staging = (void **)PyMem_Calloc(info->n_inputs, sizeof *lane->staging);
  if (!lane->in_use || !lane->arguments || !lane->staging) {
    Py_DECREF((PyObject *)lane);
    return (balun_py_lane *)PyErr_NoMemory();
  }
  return lane;
}

bool balun_py_lane_may_be_slow(const balun_py_lane *lane) {
  return (lane->has_while_loops || lane->estimated_us > BALUN_PY_SLOW_US) &&
         balun_py_is_main_thread();
}

PyThreadState *balun_py_lane_lock(balun_py_lane *lane) {
  lane->users++;
  PyThreadState *thread = PyEval_SaveThread();
  pthread_mutex_lock(&lane->mutex);
  return thread;
}

void balun_py_lane_unlock(balun_py_lane *lane, PyThreadState *thread) {
  pthread_mutex_unlock(&lane->mutex);
  PyEval_RestoreThread(thread);
  lane->users--;
}

void balun_py_lane_retire(balun_py_lane *lane, uint64_t run) {
  if (run > lane->finished)
    lane->finished = run;
  if (lane->finished < lane->started)
    return;

  balun_py_pool_trim(&lane->pool);
  if (PyList_Size(lane->in_use) > 0)
    PyList_SetSlice(lane->in_use, 0, PY_SSIZE_T_MAX, NULL);
}

// Runs are counted once they are queued, so a count read before asking the device is covered by it.
void balun_py_lane_poll(balun_py_lane *lane) {
  uint64_t started = lane->started;
  if (lane->finished == started || pthread_mutex_trylock(&lane->mutex) != 0)
    return;

  // The wait returns at once, and tells a finished run from a failed one.
  bool over = balun_context_done(lane->context) && !balun_context_wait(lane->context, NULL);
  pthread_mutex_unlock(&lane->mutex);
  if (over)
    balun_py_lane_retire(lane, started);
}

static bool is_idle(void *user) {
  balun_py_lane *lane = user;
  if (pthread_mutex_trylock(&lane->mutex) != 0)
    return false;
  bool is_done = balun_context_done(lane->context);
  pthread_mutex_unlock(&lane->mutex);
  return is_done;
}

// A run that will end by itself is left to do so.
static bool wait_for_end_or_signal(balun_py_lane *lane) {
  lane->users++;
  bool has_ended = balun_py_poll(is_idle, lane);
  lane->users--;
  if (!has_ended && lane->has_while_loops) {
    lane->is_cancelled = true;
    balun_context_cancel(lane->context, NULL);
  }
  return has_ended;
}

bool balun_py_lane_wait(balun_py_lane *lane, uint64_t run) {
  if (run <= lane->finished)
    return true;

  if (lane->process != getpid()) {
    pthread_mutex_init(&lane->mutex, NULL);
    lane->process = getpid();
  }
  if (balun_py_lane_may_be_slow(lane) && !wait_for_end_or_signal(lane))
    return false;

  balun_error err;
  uint64_t started = lane->started;
  PyThreadState *thread = balun_py_lane_lock(lane);
  balun_status status = balun_context_wait(lane->context, &err);
  balun_py_lane_unlock(lane, thread);
  if (status != BALUN_OK)
    return balun_py_raise(&err);

  balun_py_lane_retire(lane, started);
  return true;
}

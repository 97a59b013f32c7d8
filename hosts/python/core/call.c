// One call of an engine: borrow the arguments, make room for the results, and queue the run with
// the GIL released. The call waits for the run only where an argument's owner could otherwise
// change it too early; on a CPU that is always.
#include <string.h>

#include "array.h"
#include "engine.h"
#include "interrupt.h"
#include "profile.h"

#define DEVICE_ALIGNMENT 16
#define MAX_RUNS_IN_FLIGHT 64 // bounds the arguments kept alive when the host runs ahead

typedef struct call {
  balun_py_lane *lane;
  int n_borrowed;
  PyObject *results;
  balun_py_array **outputs; // the same, to be read without the GIL
  bool waits;
  double estimated_us; // at its sizes

  balun_status status; // of launching it
  balun_error err;
} call;

static balun_py_lane *claim_lane(balun_py_engine *engine) {
  for (Py_ssize_t i = 0; i < PyList_Size(engine->lanes); i++) {
    balun_py_lane *lane = (balun_py_lane *)PyList_GetItem(engine->lanes, i);
    if (lane->users == 0 && !lane->is_cancelled) {
      lane->users++;
      return lane;
    }
    if (lane->users == 0)
      return PySequence_DelItem(engine->lanes, i) == 0 ? claim_lane(engine) : NULL;
  }

  balun_py_lane *lane = balun_py_lane_create(engine->engine);
  if (!lane)
    return NULL;
  lane->users++;
  int failed = PyList_Append(engine->lanes, (PyObject *)lane);
  Py_DECREF((PyObject *)lane);
  return failed ? NULL : lane;
}

static bool needs_staging(const balun_py_lane *lane, int input) {
  const balun_py_argument *argument = &lane->arguments[input];
  bool host_engine = balun_py_is_host(lane->info->device);
  size_t alignment =
      host_engine ? balun_dtype_size(lane->info->inputs[input].dtype) : DEVICE_ALIGNMENT;
  return argument->on_host != host_engine || (uintptr_t)argument->memory % alignment != 0 ||
         !argument->memory;
}

static bool borrow_arguments(balun_py_engine *engine, PyObject *values, call *c) {
  if (PyTuple_Size(values) != engine->info->n_inputs) {
    if (!PyErr_Occurred())
      PyErr_Format(balun_py.error, "expected %d arrays, got %zd", engine->info->n_inputs,
                   PyTuple_Size(values));
    return false;
  }

  for (; c->n_borrowed < engine->info->n_inputs; c->n_borrowed++) {
    int input = c->n_borrowed;
    if (!balun_py_argument_borrow(engine, c->lane, input, PyTuple_GetItem(values, input)))
      return false;

    // Only CUDA has read the host's memory by the time that a copy is queued.
    const balun_py_argument *argument = &c->lane->arguments[input];
    c->waits |= argument->guard == BALUN_GUARD_WAIT ||
                (argument->on_host && !balun_py_is_cuda(engine->info->device));
  }
  return true;
}

// Takes each run-time size from the axes that have it.
static bool find_sizes(const balun_py_lane *lane, int64_t *values) {
  const balun_engine_info *info = lane->info;
  const char *found_in[BALUN_MAX_SIZES] = {0};
  for (int s = 0; s < info->n_sizes; s++)
    values[s] = info->sizes[s].bound;

  for (int i = 0; i < info->n_inputs; i++) {
    const balun_port *port = &info->inputs[i];
    for (int k = 0; k < port->shape.rank; k++) {
      int s = port->sizes[k];
      if (s < 0)
        continue;

      int64_t length = lane->arguments[i].shape.dims[k];
      if (found_in[s] && values[s] != length) {
        PyErr_Format(balun_py.error, "argument '%s': expected %s = %lld as in '%s', got %lld",
                     port->name, info->sizes[s].name, (long long)values[s], found_in[s],
                     (long long)length);
        return false;
      }
      values[s] = length;
      found_in[s] = port->name;
    }
  }
  return true;
}

static bool set_sizes(call *c) {
  balun_py_lane *lane = c->lane;
  int64_t values[BALUN_MAX_SIZES] = {0};
  if (lane->info->n_sizes == 0)
    return true;
  if (!find_sizes(lane, values))
    return false;

  balun_error err;
  balun_status status = BALUN_OK;
  pthread_mutex_lock(&lane->mutex);
  for (int s = 0; s < lane->info->n_sizes && status == BALUN_OK; s++) {
    status = balun_context_set_size(lane->context, s, values[s], &err);
    c->estimated_us *= (double)(values[s] + 1) / (double)(lane->info->sizes[s].bound + 1);
  }
  pthread_mutex_unlock(&lane->mutex);
  return status == BALUN_OK || balun_py_raise(&err);
}

static bool create_results(const balun_py_engine *engine, call *c) {
  int count = engine->info->n_outputs;
  c->results = PyTuple_New(count);
  c->outputs = (balun_py_array **)PyMem_Calloc(count, sizeof(balun_py_array *));
  if (!c->results || !c->outputs)
    return PyErr_NoMemory();

  for (int o = 0; o < count; o++) {
    balun_shape shape = balun_context_output_shape(c->lane->context, o);
    c->outputs[o] = balun_py_array_create(engine->array_type, c->lane, o, &shape);
    if (!c->outputs[o])
      return false;
    PyTuple_SetItem(c->results, o, (PyObject *)c->outputs[o]);
  }
  return true;
}

// After this the call has to end in finish(), whatever it returns.
static bool prepare(balun_py_engine *engine, PyObject *values, call *c) {
  memset(c, 0, offsetof(call, err));
  c->lane = claim_lane(engine);
  if (!c->lane)
    return false;

  c->estimated_us = c->lane->estimated_us;
  balun_py_lane_poll(c->lane);
  c->waits = balun_py_is_host(engine->info->device) ||
             c->lane->started - c->lane->finished >= MAX_RUNS_IN_FLIGHT;
  return borrow_arguments(engine, values, c) && set_sizes(c) && create_results(engine, c);
}

// Passes `answer` on.
static PyObject *finish(call *c, PyObject *answer) {
  for (int i = 0; i < c->n_borrowed; i++)
    balun_py_argument_release(&c->lane->arguments[i]);
  Py_XDECREF(c->results);
  PyMem_Free((void *)c->outputs);
  if (c->lane)
    c->lane->users--;
  return answer;
}

// ---- Without the GIL

static balun_status bind_input(balun_py_lane *lane, int input, balun_error *err) {
  const balun_port *port = &lane->info->inputs[input];
  const balun_py_argument *argument = &lane->arguments[input];
  size_t size_bytes = balun_array_bytes(port->dtype, &argument->shape);
  if (argument->producer && (input == 0 || argument->producer != argument[-1].producer))
    BALUN_TRY(balun_context_wait_for_stream(lane->context, argument->producer, err));
  if (!needs_staging(lane, input))
    return balun_context_bind_input(lane->context, input, argument->memory, size_bytes, err);

  void **staging = &lane->staging[input];
  size_t bound = balun_array_bytes(port->dtype, &port->shape);
  if (!*staging)
    BALUN_TRY(balun_memory_allocate(lane->info->device, bound ? bound : 1, staging, err));
  if (size_bytes > 0)
    BALUN_TRY((argument->on_host ? balun_context_write : balun_context_copy)(
        lane->context, *staging, argument->memory, size_bytes, err));
  return balun_context_bind_input(lane->context, input, *staging, size_bytes, err);
}

static balun_status bind_all(const call *c, balun_error *err) {
  for (int i = 0; i < c->n_borrowed; i++)
    BALUN_TRY(bind_input(c->lane, i, err));

  for (int o = 0; o < c->lane->info->n_outputs; o++) {
    const balun_py_block *block = c->outputs[o]->block;
    BALUN_TRY(balun_context_bind_output(c->lane->context, o, block->memory, block->capacity, err));
  }
  return BALUN_OK;
}

static balun_status launch(const call *c, balun_error *err) {
  balun_context *context = c->lane->context;
  BALUN_TRY(bind_all(c, err));
  BALUN_TRY(balun_context_run(context, err));
  if (c->waits) // here, unless it must heed signals
    return balun_py_lane_may_be_slow(c->lane) ? BALUN_OK : balun_context_wait(context, err);

  const balun_py_argument *last = NULL;
  for (int i = 0; i < c->n_borrowed; i++) {
    const balun_py_argument *argument = &c->lane->arguments[i];
    if (argument->guard != BALUN_GUARD_STREAM || (last && last->stream == argument->stream))
      continue;
    BALUN_TRY(balun_context_signal_stream(context, argument->stream, err));
    last = argument;
  }
  return BALUN_OK;
}

static void launch_in_lane(void *user) {
  call *c = user;
  pthread_mutex_lock(&c->lane->mutex);
  c->status = launch(c, &c->err);
  if (c->status != BALUN_OK)
    balun_context_wait(c->lane->context, NULL); // copies of the arguments may be under way
  pthread_mutex_unlock(&c->lane->mutex);
}

static balun_status measure(const call *c, double seconds, balun_timing *timing, double *kernel_us,
                            balun_error *err) {
  BALUN_TRY(bind_all(c, err));
  BALUN_TRY(balun_context_benchmark(c->lane->context, seconds, timing, err));
  return balun_context_benchmark_kernels(c->lane->context, seconds / 2, kernel_us, err);
}

// ---- With the GIL again

static bool keep_arguments(const call *c) {
  for (int i = 0; i < c->n_borrowed; i++)
    if (PyList_Append(c->lane->in_use, c->lane->arguments[i].owner) != 0)
      return false;
  return true;
}

// A run that may not be over keeps its arguments alive.
static PyObject *conclude(call *c) {
  if (c->status != BALUN_OK)
    return finish(c, balun_py_raise(&c->err));

  balun_py_lane *lane = c->lane;
  uint64_t run = ++lane->started;
  if (c->waits && (balun_py_is_host(lane->info->device) || !balun_py_lane_may_be_slow(lane))) {
    balun_py_lane_retire(lane, run);
  } else if (!keep_arguments(c)) {
    balun_context_wait(lane->context, NULL);
    return finish(c, NULL);
  } else if (c->waits && !balun_py_lane_wait(lane, run)) {
    return finish(c, NULL);
  }
  return finish(c, Py_NewRef(c->results));
}

// ---- Slow runs on a CPU, which may outlast the call that started them

typedef struct slow_call {
  call c;
  PyObject *engine;
} slow_call;

static void free_slow_call(slow_call *slow) {
  Py_DECREF(slow->engine);
  PyMem_Free(slow);
}

static void drop_slow_call(void *user) {
  finish(user, NULL);
  free_slow_call(user);
}

static PyObject *run_apart(PyObject *engine, call *c) {
  slow_call *slow = PyMem_Malloc(sizeof *slow);
  if (!slow)
    return finish(c, PyErr_NoMemory());

  *slow = (slow_call){*c, Py_NewRef(engine)};
  if (!balun_py_call_apart(launch_in_lane, drop_slow_call, slow)) {
    c->lane->is_cancelled = true;
    balun_context_cancel(c->lane->context, NULL);
    return NULL;
  }
  PyObject *answer = conclude(&slow->c);
  free_slow_call(slow);
  return answer;
}

// ---- The entries

PyObject *balun_py_run(PyObject *self, PyObject *values) {
  call c;
  if (!prepare((balun_py_engine *)self, values, &c))
    return finish(&c, NULL);

  bool heeds_signals = balun_py_lane_may_be_slow(c.lane) && balun_py_is_host(c.lane->info->device);
  if (heeds_signals && c.estimated_us > BALUN_PY_SLOW_US)
    return run_apart(self, &c);

  bool may_cancel = heeds_signals && c.lane->has_while_loops;
  PyThreadState *thread = PyEval_SaveThread();
  if (may_cancel)
    balun_py_cancel_on_sigint(c.lane->context);
  launch_in_lane(&c);
  bool is_cancelled = may_cancel && balun_py_leave_sigint();
  PyEval_RestoreThread(thread);
  if (!is_cancelled)
    return conclude(&c);

  // A handler that raises nothing wants the program to go on.
  c.lane->is_cancelled = true;
  finish(&c, NULL);
  return PyErr_CheckSignals() == 0 ? balun_py_run(self, values) : NULL;
}

static PyObject *timing_tuple(const balun_timing *timing, int n_kernels, const double *kernel_us) {
  PyObject *kernels = PyTuple_New(n_kernels);
  for (int k = 0; kernels && k < n_kernels; k++)
    balun_py_set_item(&kernels, k, PyFloat_FromDouble(kernel_us[k]));
  return Py_BuildValue("ddddiN", timing->device_us, timing->call_us, timing->call_min_us,
                       timing->call_p99_us, timing->runs, kernels);
}

PyObject *balun_py_benchmark(PyObject *self, PyObject *args) {
  balun_py_engine *engine = (balun_py_engine *)self;
  PyObject *values;
  double seconds;
  if (!PyArg_ParseTuple(args, "O!d", &PyTuple_Type, &values, &seconds))
    return NULL;

  call c;
  if (!prepare(engine, values, &c))
    return finish(&c, NULL);
  double *kernel_us = PyMem_Calloc(engine->info->n_kernels, sizeof *kernel_us);
  if (!kernel_us)
    return finish(&c, PyErr_NoMemory());

  balun_error err;
  balun_timing timing;
  PyThreadState *thread = balun_py_lane_lock(c.lane);
  balun_status status = measure(&c, seconds, &timing, kernel_us, &err);
  balun_context_wait(c.lane->context, NULL);
  balun_py_lane_unlock(c.lane, thread);

  PyObject *answer = status == BALUN_OK ? timing_tuple(&timing, engine->info->n_kernels, kernel_us)
                                        : balun_py_raise(&err);
  PyMem_Free(kernel_us);
  return finish(&c, answer);
}

PyObject *balun_py_profile(PyObject *self, PyObject *args) {
  PyObject *values;
  double seconds;
  if (!PyArg_ParseTuple(args, "O!d", &PyTuple_Type, &values, &seconds))
    return NULL;

  call c;
  if (!prepare((balun_py_engine *)self, values, &c))
    return finish(&c, NULL);

  balun_error err;
  balun_profile *profile = NULL;
  PyThreadState *thread = balun_py_lane_lock(c.lane);
  balun_status status = bind_all(&c, &err);
  if (status == BALUN_OK)
    status = balun_context_profile(c.lane->context, seconds, &profile, &err);
  balun_context_wait(c.lane->context, NULL);
  balun_py_lane_unlock(c.lane, thread);
  return finish(&c, status == BALUN_OK ? balun_py_wrap_profile(profile) : balun_py_raise(&err));
}
